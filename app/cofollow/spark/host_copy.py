"""One copy of a large value on each executor, which all its workers map.

The first worker that wants the value builds it, while the others wait. What one phase reads is kept
in memory. What the whole run reads is a file in scratch, which the system may page out.
"""

import fcntl
import inspect
import math
import mmap
import os
import pickle
import subprocess
import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, TypeVar, cast

import numpy as np

from cofollow.common.arrays import Allocate, Array
from cofollow.common.locking import taking_turns
from cofollow.spark import holding

T = TypeVar("T")
_ALIGNMENT = 64
_KEPT_COPIES = 4  # of a long session's. A worker that wants an older one makes it again


def can_share_memory() -> bool:
    """Only Linux has memory that is freed with its last user, and that other processes can open."""
    return hasattr(os, "memfd_create")


def copy_in_scratch(name: str, build: Callable[[], T]) -> T:
    """In a worker. Spark deletes the executor's scratch folder when the application ends."""
    folder = _scratch_folder()
    with taking_turns(folder / "cofollow.lock"):
        if not (path := folder / f"{name}.shared").exists():
            others = sorted(folder.glob("*.shared"), key=os.path.getmtime, reverse=True)
            for old in others[_KEPT_COPIES - 1 :]:
                old.unlink(missing_ok=True)
            with (unfinished := folder / uuid.uuid4().hex).open("w+b") as file:
                _CopyWriter(file).finish(build())
            unfinished.rename(path)
        with path.open("rb") as file:
            return cast(T, _mapped(file))


@contextmanager
def copy_in_memory(name: str, build: Callable[[Allocate], T]) -> Iterator[T]:
    """In a worker. The arrays that `build` allocates are shared as they are, and others copied."""
    path = _scratch_folder() / f"{name}.claim"
    with ExitStack() as claims:
        with taking_turns(path.with_name("claims.lock")):
            try:
                value = _claimed(path, claims)
            except OSError:  # nobody has made it, or its holder has ended
                claims.close()
                _free_unused_copies()
                _hand_to_holder(path, build)
                value = _claimed(path, claims)
        yield cast(T, value)


def _free_unused_copies() -> None:
    """In a worker that is about to need their memory."""
    for path in _scratch_folder().glob("*.claim"):
        with suppress(FileNotFoundError):
            if holding.is_unused(str(path)):
                path.unlink()


def _scratch_folder() -> Path:
    return Path(os.environ["SPARK_LOCAL_DIRS"].split(",")[0])


def _claimed(path: Path, claims: ExitStack) -> object:
    claim = claims.enter_context(path.open())
    fcntl.flock(claim, fcntl.LOCK_SH)
    if path.stem not in os.readlink(held := claim.read()):  # another process has that number now
        raise FileNotFoundError(held)
    with open(held, "rb") as file:
        return _mapped(file)


def _hand_to_holder(path: Path, build: Callable[[Allocate], object]) -> None:
    with open(os.memfd_create(path.stem), "w+b") as file:
        writer = _CopyWriter(file)
        writer.finish(build(writer.empty))
        with path.open("w") as claim:
            fcntl.flock(claim, fcntl.LOCK_SH)
            holder = subprocess.Popen(
                [sys.executable, "-I", "-S", "-c", inspect.getsource(holding), path],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[file.fileno()],
            )
            claim.write(f"/proc/{holder.pid}/fd/{file.fileno()}")


class _CopyWriter:
    """The file has the arrays, then a pickle that refers to them, and last where that begins."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._size = file, 0
        self._allocated: list[tuple[Array, int]] = []  # each with its place in the file

    def empty(self, shape: Any, dtype: Any) -> Array:
        """Pages that are never written cost nothing."""
        size = math.prod(np.ravel(shape).tolist()) * np.dtype(dtype).itemsize
        if not size:
            return np.empty(shape, dtype)
        start = self._reserve(size, mmap.ALLOCATIONGRANULARITY)
        self._file.truncate(self._size)
        array = np.frombuffer(mmap.mmap(self._file.fileno(), size, offset=start), dtype)
        self._allocated.append((array, start))
        return array.reshape(shape)

    def finish(self, value: object) -> None:
        buffers: list[pickle.PickleBuffer] = []
        skeleton = pickle.dumps(value, 5, buffer_callback=buffers.append)
        places = [self._place(np.frombuffer(one.raw(), np.uint8)) for one in buffers]
        self._file.seek(self._size)
        pickle.dump((skeleton, places), self._file)
        self._file.write(self._size.to_bytes(8))
        self._file.flush()

    def _place(self, content: Array) -> slice:
        for array, start in self._allocated:
            if 0 <= (offset := content.ctypes.data - array.ctypes.data) < array.nbytes:
                return slice(start + offset, start + offset + len(content))
        self._file.seek(start := self._reserve(len(content), _ALIGNMENT))
        self._file.write(content.data)
        return slice(start, self._size)

    def _reserve(self, size: int, alignment: int) -> int:
        start = self._size + -self._size % alignment
        self._size = start + size
        return start


def _mapped(file: BinaryIO) -> object:
    # As if writable, or numba would compile each kernel again.
    whole = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
    skeleton, places = pickle.loads(whole[int.from_bytes(whole[-8:]) :])
    return pickle.loads(skeleton, buffers=[whole[place] for place in places])
