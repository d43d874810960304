"""Get this package to executors that do not have it."""

from __future__ import annotations

import subprocess
import sys
import tempfile
from functools import cache
from typing import TYPE_CHECKING

from cofollow.common.errors import CofollowError
from cofollow.common.package_files import ZIP_NAME, is_zipped, write_zip
from cofollow.spark import internals

if TYPE_CHECKING:  # a Connect client has none
    from pyspark import SparkContext

_ZIP_BYTES = 400_000
_PROBE = "import importlib.util as u; print(*filter(u.find_spec, ['cofollow', 'numba', 'pyarrow']))"


def ship_package(context: SparkContext, is_local: bool) -> int:
    """Send the package unless the workers have it. Returns a bound on the bytes of a copy."""
    submitted = context.getConf().get("spark.submit.pyFiles", "")
    is_sent = is_zipped() or ZIP_NAME in submitted or ZIP_NAME in internals.shipped_files(context)
    if not is_sent:
        if is_local and _importable(internals.worker_python(context)):
            return 0
        context.addPyFile(zip_file())
    return _ZIP_BYTES


@cache
def _importable(python: str) -> bool:
    """A notebook may have found the package through sys.path, which workers do not inherit."""
    found = subprocess.run([python, "-c", _PROBE], capture_output=True, text=True).stdout.split()
    if not {"numba", "pyarrow"} <= set(found):
        raise CofollowError(
            f"Spark's workers run {python}, which lacks numba or pyarrow. "
            f"Set PYSPARK_PYTHON={sys.executable} before the session starts."
        )
    return "cofollow" in found


def zip_file() -> str:
    return _zip_file()[1]


@cache
def _zip_file() -> tuple[tempfile.TemporaryDirectory[str], str]:
    folder = tempfile.TemporaryDirectory(prefix="cofollow-")
    return folder, str(write_zip(folder.name))
