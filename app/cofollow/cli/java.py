"""Find Java, and make a local JVM start quickly."""

import hashlib
import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cofollow.cache import cache_folder
from cofollow.errors import CofollowError

_OLDEST_JAVA = 17
_KEPT_ARCHIVES = 3
_INSTALL = (
    f"Install Java {_OLDEST_JAVA} or 21 (openjdk-17-jre-headless on Debian), or set JAVA_HOME."
)
# The JVM only moves bytes for this job, so the optimising compiler costs more than it gains.
# A small young generation keeps the process small. Survivor spaces count against Spark's minimum.
_QUICK_START = (
    "-XX:TieredStopAtLevel=1 -XX:+UseParallelGC -XX:-UsePerfData "
    "-Xmn192m -XX:MinSurvivorRatio=16 -XX:InitialSurvivorRatio=16"
)


def find_java() -> Path:
    """The Java that spark-submit will pick."""
    home = os.environ.get("JAVA_HOME")
    found = shutil.which(os.path.join(home, "bin", "java") if home else "java")
    if not found:
        raise CofollowError(
            f"Spark needs Java{', and JAVA_HOME has none' * bool(home)}. {_INSTALL}"
        )
    answer = subprocess.run([found, "-version"], capture_output=True, text=True, errors="replace")
    version = re.search(r'version "(?:1\.)?(\d+)', answer.stderr + answer.stdout)
    if not version or int(version[1]) < _OLDEST_JAVA:
        problem = f"Java {version[1]} is too old" if version else f"{found} does not run"
        raise CofollowError(f"{problem}. {_INSTALL}")
    return Path(found).resolve()


class QuickStart:
    """Flags for a local JVM, with a class-data archive that the first run saves as it exits."""

    def __init__(self, java: Path, spark_home: Path, may_save: bool = False) -> None:
        stamps = [(str(path), path.stat().st_mtime_ns) for path in (java, spark_home / "jars")]
        name = hashlib.sha256(repr(stamps).encode()).hexdigest()[:16]
        self._archive = cache_folder() / f"classes-{name}.jsa"
        self._unfinished = self._archive.with_suffix(f".{os.getpid()}.part")
        with suppress(OSError):
            cache_folder().mkdir(parents=True, exist_ok=True)
        self.is_saving = (
            may_save and not self._archive.exists() and os.access(cache_folder(), os.W_OK)
        )

    def flags(self) -> str:
        if self.is_saving:
            return f'{_QUICK_START} "-XX:ArchiveClassesAtExit={self._unfinished}"'
        return f'{_QUICK_START} "-XX:SharedArchiveFile={self._archive}"'

    @contextmanager
    def saving(self) -> Iterator[None]:
        try:
            yield
        finally:
            self._unfinished.unlink(missing_ok=True)

    def keep(self) -> None:
        """Call after a run that succeeded, and so loaded the classes that later ones need."""
        with suppress(OSError):
            self._unfinished.rename(self._archive)
            archives = sorted(cache_folder().glob("classes-*"), key=lambda f: f.stat().st_mtime)
            for stale in archives[:-_KEPT_ARCHIVES]:
                stale.unlink()
