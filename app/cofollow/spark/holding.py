"""A process that keeps an executor's copy in memory while its workers come and go.

It is run from its source, so it imports only the standard library. It has inherited the copy, and
does nothing but stay alive. Workers lock a claim file for as long as they use the copy.
"""

import fcntl
import os
import sys
import time

_IDLE_SECONDS = 10  # longer than it takes to start the next task's worker
_LOOKS_A_SECOND = 20


def is_unused(claim: str) -> bool:
    with open(claim) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return True


def hold(claim: str) -> None:
    """Until the claim file is deleted, or has long been unused."""
    last_used = time.monotonic()
    try:
        while time.monotonic() - last_used < _IDLE_SECONDS:
            time.sleep(1 / _LOOKS_A_SECOND)
            if not is_unused(claim):
                last_used = time.monotonic()
        os.unlink(claim)
    except FileNotFoundError:
        pass


if __name__ == "__main__":
    hold(sys.argv[1])
