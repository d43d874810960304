"""Make OUTPUT appear whole or not at all, and replace nothing but our own earlier result."""

import fnmatch
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from cofollow.common.errors import CofollowError, StorageFault
from cofollow.common.record import RunRecord
from cofollow.output import sqlite
from cofollow.output.lease import PREFIX, Lease, leased
from cofollow.output.records import (
    METADATA,
    MODEL_TABLES,
    RECORD,
    REPORT,
    SPARE,
    WORKBOOK,
    is_our_metadata,
    read_record,
)
from cofollow.output.swapping import FRESH, PREVIOUS, recover, swap
from cofollow.output.writer import part_files
from cofollow.storage.access import close_like_entries, copy_access, copy_access_within, withdraw
from cofollow.storage.hadoop import HadoopPath
from cofollow.storage.paths import AnyPath, matches, real_path, remove

_FORMAT_1_TABLES = ("accounts", "pairs", "similar", "recommendations", "audience")
_IN_A_TABLE = re.compile(r"part-.*|_SUCCESS|\..*|_(started|committed)_.*")


def overlaps(place: AnyPath, given: AnyPath) -> bool:
    """Whether either holds the other, under any spelling. `given` may be a glob."""
    target, pattern = real_path(place), real_path(given)
    if len(target.parts) == len(pattern.parts) and fnmatch.fnmatch(str(target), str(pattern)):
        return True
    sources = map(real_path, matches(given))
    return any(one.is_relative_to(target) or target.is_relative_to(one) for one in sources)


def check_overlap(output: AnyPath, inputs: Iterable[AnyPath]) -> None:
    for given in inputs:
        if overlaps(output, given):
            message = f"OUTPUT {output} overlaps the input {given}. Pick another place."
            raise CofollowError(message, "usage")


def check_replaceable(output: AnyPath, overwrite: bool) -> None:
    problem = _why_not_replaceable(output, overwrite) if output.exists() else None
    if problem:
        raise CofollowError(f"OUTPUT {output} {problem}", "output_exists")


class Draft(NamedTuple):
    """The hidden folder that a run writes into, until it takes OUTPUT's place."""

    folder: AnyPath
    check: Callable[[], None]  # that it may still take OUTPUT's place


@contextmanager
def publishing(output: AnyPath, overwrite: bool) -> Iterator[Draft]:
    """Yield a folder beside OUTPUT, which takes OUTPUT's place if the block succeeds."""
    target = output.resolve()
    with _staging(target) as lease:
        fresh = lease.folder / FRESH

        def check() -> None:
            lease.check()
            check_replaceable(target, overwrite)

        check()
        fresh.mkdir()
        if target.exists():  # before there is anything in it to protect
            copy_access(target, fresh)
            close_like_entries(target, lease.folder)
        try:
            yield Draft(fresh, check)
            check()
            copy_access_within(target, fresh, RECORD)
            if (database := fresh / sqlite.FILE_NAME).exists():  # or a server could turn on WAL
                withdraw(database, 0o222)
            swap(target, lease)
        except (OSError, StorageFault):
            lease.check()  # the run that took over has removed this one's folder
            raise


def tidy(output: AnyPath) -> None:
    """Clear up after a killed run. Also prove that OUTPUT is writable and not in use."""
    with _staging(output.resolve()):
        pass


def _why_not_replaceable(output: AnyPath, overwrite: bool) -> str | None:
    if not output.is_dir():
        return "is a file, and a result is a folder."
    if isinstance(output, Path) and output.resolve().is_mount():
        return "is a mount point. Name a folder inside it."
    if isinstance(output, HadoopPath) and output.is_zone_root():
        return "is the root of an encryption zone. Name a folder inside it."
    if not any(output.iterdir()):
        return None
    record = _of_saved_model(output) or read_record(output)
    if record is None:
        return "exists and is not a cofollow result, so it is never replaced. Pick another place."
    if not overwrite:
        return "holds a result. Pass --overwrite to replace it."
    foreign = next(_foreign_files(output, record), None)
    return foreign and f"holds {foreign}, which is not ours, and --overwrite would delete it."


def _of_saved_model(output: AnyPath) -> RunRecord | None:
    """What is ours in it. Spark may have written it, and then it has no run.json."""
    metadata = output / METADATA
    if not any(is_our_metadata((metadata / one).read_bytes()) for one in part_files(metadata)):
        return None
    own = [one.name for one in output.iterdir() if _IN_A_TABLE.fullmatch(one.name)]
    return RunRecord(tables=[*MODEL_TABLES, METADATA, SPARE], files=own)


def _foreign_files(output: AnyPath, record: RunRecord) -> Iterator[str]:
    tables = record.get("tables", _FORMAT_1_TABLES)
    files = [RECORD, REPORT, WORKBOOK, ".DS_Store", *record.get("files", ())]
    if sqlite.FILE_NAME in files:  # a server that has it open may have made these
        files += [f"{sqlite.FILE_NAME}-{one}" for one in ("wal", "shm", "journal")]
    for entry in output.iterdir():
        if entry.name in tables and entry.is_dir():
            inside = (file.name for file in entry.iterdir())
            yield from (
                f"{entry.name}/{name}" for name in inside if not _IN_A_TABLE.fullmatch(name)
            )
        elif entry.name not in files and not entry.name.endswith(".crc"):
            yield entry.name


def staging_of(target: AnyPath) -> AnyPath:
    return target.parent / f".{target.name}.cofollow"


@contextmanager
def _staging(target: AnyPath) -> Iterator[Lease]:
    staging = staging_of(target)
    with leased(staging, target) as lease:
        recover(target, staging)  # where earlier releases left the result that they replaced
        for entry in staging.iterdir():  # what killed runs left
            if entry.name != lease.name and not entry.name.startswith(f"{PREFIX}{lease.name}."):
                lease.check()
                if entry.is_dir():
                    recover(target, entry)
                remove(entry)
        try:
            yield lease
        finally:
            if lease.is_held():
                recover(target, lease.folder)
            if not (lease.folder / PREVIOUS).exists():  # or else the next run needs it
                remove(lease.folder)
