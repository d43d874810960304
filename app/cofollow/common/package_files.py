"""The files that travel with the package, and the folder where it caches what it compiles."""

import os
import zipfile
from importlib import resources
from importlib.resources.abc import Traversable
from pathlib import Path

ZIP_NAME = "cofollow-package.zip"
_PACKAGE = Path(__file__).resolve().parents[1]
_IN_CHECKOUT = {"main.py": "app/main.py", "spark-defaults.conf": "conf/spark-defaults.conf"}


def bundled(name: str) -> Traversable:
    """A wheel or zip holds a copy of the checkout's file."""
    copy = resources.files("cofollow") / "_bundled" / name
    return copy if copy.is_file() else _PACKAGE.parents[1] / _IN_CHECKOUT[name]


def write_zip(folder: str | Path) -> Path:
    target = Path(folder) / ZIP_NAME
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for path in sorted(_PACKAGE.rglob("*")):
            if path.is_file() and not {"__pycache__", "_bundled"} & set(path.parts[-2:]):
                archive.write(path, path.relative_to(_PACKAGE.parent))
        defaults = bundled("spark-defaults.conf").read_bytes()
        archive.writestr("cofollow/_bundled/spark-defaults.conf", defaults)
    return target


def is_zipped() -> bool:
    """Whether spark-submit shipped the package to this process, and so to the executors too."""
    return not _PACKAGE.is_dir()


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")) / "cofollow"
