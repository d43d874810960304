"""A large value that an executor's workers map from one file, so that they share its memory."""

import mmap
import os
import pickle
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar, cast

from cofollow.common.locking import taking_turns

T = TypeVar("T")
_ALIGNMENT = 64
_KEPT_COPIES = 4  # of a long session's. A worker that wants an older one makes it again


def host_copy(name: str, build: Callable[[], T]) -> T:
    """In a worker. Spark deletes the executor's scratch folder when the application ends."""
    folder = Path(os.environ["SPARK_LOCAL_DIRS"].split(",")[0])
    with taking_turns(folder / "cofollow.lock"):
        if not (file := folder / f"{name}.shared").exists():
            others = sorted(folder.glob("*.shared"), key=os.path.getmtime, reverse=True)
            for old in others[_KEPT_COPIES - 1 :]:
                old.unlink(missing_ok=True)
            _write(build(), unfinished := folder / uuid.uuid4().hex)
            unfinished.rename(file)
        return cast(T, _mapped(file))


def _write(value: object, file: Path) -> None:
    buffers: list[pickle.PickleBuffer] = []
    skeleton = pickle.dumps(value, 5, buffer_callback=buffers.append)
    with file.open("wb") as out:
        pickle.dump((skeleton, [one.raw().nbytes for one in buffers]), out)
        for one in buffers:
            out.write(bytes(-out.tell() % _ALIGNMENT))
            out.write(one.raw())


def _mapped(file: Path) -> object:
    with file.open("rb") as stream:
        skeleton, sizes = pickle.load(stream)
        # As if writable, or numba would compile each kernel again.
        whole = memoryview(mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_COPY))
        buffers, stop = [], stream.tell()
    for size in sizes:
        start = stop + -stop % _ALIGNMENT
        buffers.append(whole[start : (stop := start + size)])
    return pickle.loads(skeleton, buffers=buffers)
