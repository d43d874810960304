"""Let one of a host's processes do what all of them need."""

import fcntl
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path


@contextmanager
def taking_turns(lock: Path) -> Iterator[None]:
    """Where no lock can be had, each process does the work for itself."""
    with ExitStack() as held:
        with suppress(OSError):
            fcntl.flock(held.enter_context(lock.open("a")), fcntl.LOCK_EX)
        yield
