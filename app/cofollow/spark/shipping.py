"""Get this package to executors that do not have it."""

import os
import subprocess
import tempfile
from functools import cache

from pyspark import SparkContext

from cofollow.bundle import ZIP_NAME, write_zip
from cofollow.spark import internals

_ZIP_BYTES = 150_000


def ship_package(context: SparkContext, is_local: bool) -> int:
    """Send the package unless the workers have it. Returns a bound on the scratch bytes."""
    if ZIP_NAME not in internals.shipped_files(context):
        if is_local and _importable(context.pythonExec):
            return 0
        context.addPyFile(_zip_file()[1])
    return _ZIP_BYTES * (2 + context.defaultParallelism)


@cache
def _importable(python: str) -> bool:
    """A notebook may have found the package through sys.path, which workers do not inherit."""
    if "COFOLLOW_LAUNCHER_PID" in os.environ:
        return True
    return not subprocess.run([python, "-c", "import cofollow"], capture_output=True).returncode


@cache
def _zip_file() -> tuple[tempfile.TemporaryDirectory[str], str]:
    folder = tempfile.TemporaryDirectory(prefix="cofollow-")
    return folder, str(write_zip(folder.name))
