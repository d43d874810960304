"""Let one run at a time write an OUTPUT, on any file system.

No lock is common to them all, but each lists a file once it is written. So a run writes its lease,
and goes on only if it then sees no other. It renews the lease under a new name, which shows that it
is alive without comparing clocks. A run that was taken for dead finds its claim gone, and fails.
"""

import os
import random
import re
import socket
import threading
import time
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from cofollow.common.errors import CofollowError, StorageFault
from cofollow.storage.paths import AnyPath, remove

RENEWAL_SECONDS, EXPIRY_SECONDS = 2.0, 60.0
PREFIX = "lease."  # then the run's name, a dot, and the number of the renewal
_CLAIM = "claim"
_ATTEMPTS = 8


@dataclass(frozen=True)
class Lease:
    staging: AnyPath
    name: str  # of the run: its host, its process and a random part
    output: AnyPath

    @property
    def folder(self) -> AnyPath:
        """For this run alone to write in."""
        return self.staging / self.name

    def is_held(self) -> bool:
        return (self.folder / _CLAIM).exists()

    def check(self) -> None:
        if not self.is_held():
            raise in_use(self.output)

    def file(self, renewal: int) -> AnyPath:
        return self.staging / f"{PREFIX}{self.name}.{renewal}"


@contextmanager
def leased(staging: AnyPath, output: AnyPath) -> Iterator[Lease]:
    """Whoever holds it clears the folders in `staging`, as one may hold the earlier result."""
    lease = Lease(staging, f"{_host()}-{os.getpid()}-{uuid.uuid4().hex[:12]}", output)
    is_over = threading.Event()
    renewing = threading.Thread(target=_renew, args=(lease, is_over), daemon=True)
    try:
        _take(lease, output)
        renewing.start()
        yield lease
    finally:
        is_over.set()
        if renewing.is_alive():
            renewing.join()
        with suppress(OSError, StorageFault):  # another run's files may be in it by now
            _end(staging, lease.name)
            staging.rmdir()


def in_use(output: AnyPath) -> CofollowError:
    return CofollowError(f"Another run is writing OUTPUT {output}. Wait for it.", "output_exists")


def _take(lease: Lease, output: AnyPath) -> None:
    for attempts_left in reversed(range(_ATTEMPTS)):
        try:
            _wait_until_free(lease.staging, output)
            lease.folder.mkdir(parents=True, exist_ok=True)
            lease.file(0).write_bytes(b"")
            if _renewals(lease.staging).keys() == {lease.name}:
                (lease.folder / _CLAIM).write_bytes(b"")
                return
            _end(lease.staging, lease.name)
            remove(lease.folder)
        except OSError as error:
            # Another run may just have removed the folder, as it ended.
            if not (attempts_left and isinstance(error, FileNotFoundError)):
                message = f"Cannot write OUTPUT {output}: {error.strerror}."
                raise CofollowError(message, "usage") from None
        time.sleep(random.random() * RENEWAL_SECONDS / 2)  # so that one of two goes first
    raise in_use(output)


def _wait_until_free(staging: AnyPath, output: AnyPath) -> None:
    first_seen: dict[str, tuple[int, float]] = {}
    while others := _renewals(staging):
        for name, renewal in others.items():
            first, since = first_seen.setdefault(name, (renewal, time.monotonic()))
            if renewal > first:
                raise in_use(output)
            if _has_died_here(name) or time.monotonic() - since > EXPIRY_SECONDS:
                _end(staging, name)
        time.sleep(RENEWAL_SECONDS / 10)


def _renew(lease: Lease, is_over: threading.Event) -> None:
    for renewal in count(1):
        if is_over.wait(RENEWAL_SECONDS):
            return
        with suppress(Exception):  # if the store stays away, the run itself will say so
            if lease.is_held():
                lease.file(renewal).write_bytes(b"")
                remove(lease.file(renewal - 1))


def _end(staging: AnyPath, name: str) -> None:
    """The claim goes first, so that its run cannot publish once another may begin."""
    remove(staging / name / _CLAIM)
    for lease in _leases(staging):
        if lease.startswith(f"{PREFIX}{name}."):
            remove(staging / lease)


def _renewals(staging: AnyPath) -> dict[str, int]:
    """The latest of each run that has a lease."""
    found = (re.fullmatch(rf"{PREFIX}(\w+-\d+-\w+)\.(\d+)", one) for one in _leases(staging))
    return dict(sorted((one[1], int(one[2])) for one in found if one))


def _leases(staging: AnyPath) -> list[str]:
    try:
        return [entry.name for entry in staging.iterdir() if entry.name.startswith(PREFIX)]
    except (FileNotFoundError, NotADirectoryError):
        return []


def _has_died_here(name: str) -> bool:
    """On its own host, a run that was killed need not be waited for."""
    import psutil  # executors do without it

    host, process, _ = name.split("-")
    try:
        return host == _host() and psutil.Process(int(process)).status() == psutil.STATUS_ZOMBIE
    except psutil.Error as error:
        return isinstance(error, psutil.NoSuchProcess)


def _host() -> str:
    """Names one table of processes. Containers can share a host's name, and not its table."""
    marks = [socket.gethostname()]
    with suppress(OSError):  # only Linux has these
        marks.append(Path("/proc/sys/kernel/random/boot_id").read_text())
        marks.append(os.readlink("/proc/self/ns/pid"))
    return f"{zlib.crc32(' '.join(marks).encode()):08x}"
