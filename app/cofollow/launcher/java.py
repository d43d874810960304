"""Find Java, and make a local JVM start quickly. The archive alone saves 30% of a small run."""

import hashlib
import os
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from cofollow.common.errors import CofollowError
from cofollow.common.package_files import cache_folder
from cofollow.launcher.site import conf_folder, spark_home

_KEPT_ARCHIVES = 3
_SECONDS_TO_SAVE = 30
_INSTALL = "Install Java 17 (openjdk-17-jre-headless on Debian), or set JAVA_HOME."
# The JVM only moves bytes for this job, so the optimising compiler costs more than it gains.
# A small young generation and a heap that is collected before it grows keep the process small.
# Survivor spaces count against Spark's minimum.
_QUICK_START = (
    "-XX:TieredStopAtLevel=1 -XX:+UseParallelGC -XX:-UsePerfData "
    "-Xmn192m -XX:MinSurvivorRatio=16 -XX:InitialSurvivorRatio=16 "
    "-XX:MinHeapFreeRatio=10 -XX:MaxHeapFreeRatio=30"
)
if sys.platform == "linux":
    _QUICK_START += " -XX:+UseTransparentHugePages"


class Java(NamedTuple):
    path: Path
    has_base_archive: bool


def find_java(oldest: int = 17) -> Java:
    """The Java that spark-submit will pick."""
    home = os.environ.get("JAVA_HOME")
    found = shutil.which(os.path.join(home, "bin", "java") if home else "java")
    if not found:
        problem = "Spark needs Java, and JAVA_HOME has none" if home else "Spark needs Java"
        raise CofollowError(f"{problem}. {_INSTALL}", "usage")
    answer = subprocess.run([found, "-version"], capture_output=True, text=True, errors="replace")
    version = re.search(r'version "(?:1\.)?(\d+)', answer.stderr + answer.stdout)
    if not version or int(version[1]) < oldest:
        problem = f"Java {version[1]} is too old" if version else f"{found} does not run"
        raise CofollowError(f"{problem}. {_INSTALL}", "usage")
    return Java(Path(found).resolve(), "sharing" in answer.stderr and int(version[1]) >= 17)


def _stamp(archive: Path) -> int:
    """The time that a whole archive is given, which any later write changes.

    A checksum of it would take much of the time that it saves.
    """
    return archive.stat().st_size


class QuickStart:
    """Flags for a local JVM, with a class-data archive that the first run saves as it exits."""

    def __init__(self, java: Java, may_save: bool) -> None:
        stamps = [
            (str(path), path.stat().st_mtime_ns) for path in (java.path, spark_home() / "jars")
        ]
        name = hashlib.sha256(repr(stamps).encode()).hexdigest()[:16]
        self._archive = cache_folder() / f"classes-{name}.jsa"
        self._unfinished = self._archive.with_suffix(f".{os.getpid()}.part")
        with suppress(OSError):
            cache_folder().mkdir(parents=True, exist_ok=True)
            if self._archive.stat().st_mtime != _stamp(self._archive):  # Java would crash on it
                self._archive.unlink()
        # Java archives nothing from a class path with a folder, such as a site's settings.
        has_folder = conf_folder().exists() or any(
            map(os.getenv, ("HADOOP_CONF_DIR", "YARN_CONF_DIR"))
        )
        can_save = java.has_base_archive and not has_folder and os.access(cache_folder(), os.W_OK)
        self.is_saving = may_save and can_save and not self._archive.exists()

    def flags(self) -> str:
        if self.is_saving:
            return f'{_QUICK_START} "-XX:ArchiveClassesAtExit={self._unfinished}"'
        return f'{_QUICK_START} "-XX:SharedArchiveFile={self._archive}"'

    def save(self, jvm: "subprocess.Popen[bytes]") -> None:
        """Call after a run that succeeded, and so loaded the classes that later ones need."""
        print("Saving a cache that makes later runs start sooner.", file=sys.stderr)
        with suppress(OSError, subprocess.TimeoutExpired):
            jvm.communicate(timeout=_SECONDS_TO_SAVE)  # it exits when its input closes
            if not jvm.returncode:
                with self._unfinished.open("rb") as archive:
                    os.fsync(archive)
                os.utime(self._unfinished, (0, _stamp(self._unfinished)))
                self._unfinished.rename(self._archive)
            archives = sorted(cache_folder().glob("classes-*"), key=lambda f: f.stat().st_ctime)
            for stale in archives[:-_KEPT_ARCHIVES]:
                stale.unlink()

    def discard(self) -> None:
        with suppress(OSError):
            self._unfinished.unlink()
