"""Scratch folders for one local run. The next run removes those of a run that was killed."""

import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from os import environ
from pathlib import Path

from filelock import FileLock

from cofollow.common.errors import CofollowError

_PREFIX = "cofollow-scratch-"


@contextmanager
def own_scratch(configured: str | None) -> Iterator[str]:
    """A folder inside each of Spark's scratch folders, as a comma list."""
    roots = environ.get("SPARK_LOCAL_DIRS") or configured or tempfile.gettempdir()
    with ExitStack() as cleanup:
        folders = []
        for root in map(Path, roots.split(",")):
            try:
                root.mkdir(parents=True, exist_ok=True)
                _sweep(root)
                folders.append(Path(tempfile.mkdtemp(prefix=_PREFIX, dir=root)).absolute())
                cleanup.enter_context(FileLock(folders[-1] / "lock"))
            except OSError as error:
                message = f"Cannot write scratch files in {root}: {error.strerror}."
                raise CofollowError(
                    f"{message} Pass --conf spark.local.dir=FOLDER.", "usage"
                ) from None
            cleanup.callback(shutil.rmtree, folders[-1], ignore_errors=True)
        yield ",".join(map(str, folders))


def _sweep(root: Path) -> None:
    for folder in root.glob(f"{_PREFIX}*"):
        with suppress(OSError):  # a lock that is held times out as one
            if not _may_be_starting(folder):
                with FileLock(folder / "lock", timeout=0):
                    shutil.rmtree(folder, ignore_errors=True)


def _may_be_starting(folder: Path) -> bool:
    """Whether the folder's run may be about to take its lock. Spark writes only after that."""
    unused = all(one.name == "lock" for one in folder.iterdir())
    return unused and time.time() - folder.stat().st_mtime < 2
