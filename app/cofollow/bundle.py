"""The files that travel with the package: the Spark defaults, main.py and the package as a zip."""

import zipfile
from importlib import resources
from importlib.resources.abc import Traversable
from pathlib import Path

ZIP_NAME = "cofollow-package.zip"
LAUNCHER_PID = "COFOLLOW_LAUNCHER_PID"  # set where the launcher has placed all of these
_PACKAGE = Path(__file__).resolve().parent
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
