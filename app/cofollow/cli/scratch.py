"""Scratch folders for one local run, which do not outlive it even when it is killed."""

import fcntl
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from cofollow.errors import CofollowError

_PREFIX = "cofollow-scratch-"


@contextmanager
def own_scratch(configured: str | None) -> Iterator[str]:
    """A folder inside each of Spark's scratch folders, as a comma list."""
    roots = os.environ.get("SPARK_LOCAL_DIRS") or configured or tempfile.gettempdir()
    with ExitStack() as cleanup:
        folders = []
        for root in map(Path, roots.split(",")):
            try:
                root.mkdir(parents=True, exist_ok=True)
                _sweep(root)
                folders.append(os.path.abspath(tempfile.mkdtemp(prefix=_PREFIX, dir=root)))
            except OSError as error:
                raise CofollowError(
                    f"Cannot write scratch files in {root}: {error.strerror}. "
                    "Pass --conf spark.local.dir=FOLDER."
                ) from None
            cleanup.enter_context(_owned(folders[-1]))
        yield ",".join(folders)


@contextmanager
def _owned(folder: str | Path) -> Iterator[None]:
    """Lock a folder, and remove it afterwards."""
    handle = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        try:
            yield
        finally:
            shutil.rmtree(folder, ignore_errors=True)
    finally:
        os.close(handle)


def _sweep(root: Path) -> None:
    """Remove the folders of dead runs. A new one may be just about to take its lock."""
    for folder in root.glob(f"{_PREFIX}*"):
        with suppress(OSError):
            if time.time() - folder.stat().st_mtime > 2:
                with _owned(folder):
                    pass
