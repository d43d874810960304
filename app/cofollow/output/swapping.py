"""Put a finished folder in OUTPUT's place, so that a kill at any moment loses nothing.

An object store renames by copying, file by file, and so does a bucket that is mounted as a disk.
So run.json leaves first and arrives last: a folder that has it is whole. The earlier result waits
in the run's own folder, from which the next run undoes a swap that stopped half way.
"""

import ctypes
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from cofollow.common.errors import StorageFault
from cofollow.output.lease import Lease
from cofollow.output.records import METADATA, RECORD
from cofollow.storage.paths import AnyPath, files_under, remove

FRESH, PREVIOUS, _MOVING_IN = "result", "previous", "moving-in"  # in a run's own folder
_MARKS = (METADATA, RECORD)  # of a whole folder. A saved model may have only the first
_RENAMES_FOLDERS = ("hdfs:", "viewfs:", "webhdfs:")
_AT_CURRENT_FOLDER, _RENAME_EXCHANGE = -100, 2


def swap(target: AnyPath, lease: Lease) -> None:
    fresh, previous = lease.folder / FRESH, lease.folder / PREVIOUS
    if _renames_folders(lease.folder):
        if target.exists() and not isinstance(target, Path):
            _set_aside(target, previous, lease)
        if not target.exists():
            return _rename(fresh, target)
        if _exchanged(fresh, target):
            return
    lease.check()
    previous.mkdir(exist_ok=True)
    for name in reversed(_marks_last(target)):
        _set_aside(target / name, previous / name, lease)
    (lease.folder / _MOVING_IN).write_bytes(b"")
    target.mkdir(parents=True, exist_ok=True)
    names = _marks_last(fresh)
    lease.check()
    for name in names:
        _rename(fresh / name, target / name)


def recover(target: AnyPath, folder: AnyPath) -> None:
    """Leave OUTPUT whole, and no trace of a swap in the `folder` of a run that has ended."""
    previous, moving_in = folder / PREVIOUS, folder / _MOVING_IN
    if (folder / FRESH).exists() and _renames_folders(folder):
        with suppress(OSError, StorageFault):  # or its run could wake, and publish it half deleted
            _rename(folder / FRESH, folder / "ended")
    is_whole = (target / RECORD).exists()
    if not is_whole and moving_in.exists():
        for name in reversed(_marks_last(target)):
            remove(target / name)
    remove(moving_in)
    if not is_whole and any((previous / one).exists() for one in _MARKS):
        _move_back(previous, target)
    for name in _MARKS:
        remove(previous / name)
    remove(previous)


def _set_aside(entry: AnyPath, place: AnyPath, lease: Lease) -> None:
    """A run that stalled just here may have taken what a later run has published."""
    lease.check()
    _rename(entry, place)
    if not lease.is_held() and place.exists() and not entry.exists():
        _rename(place, entry)
    lease.check()


def _move_back(previous: AnyPath, target: AnyPath) -> None:
    if not target.exists() and _renames_folders(previous.parent):
        return _rename(previous, target)
    target.mkdir(parents=True, exist_ok=True)
    for name in _marks_last(previous):
        names: Iterable[str] = [name]
        if (target / name).is_dir():  # it may be half in each place
            names = [one[0].removeprefix(f"{previous}/") for one in files_under(previous / name)]
        for one in names:
            if not (target / one).exists():
                _rename(previous / one, target / one)


def _marks_last(folder: AnyPath) -> list[str]:
    names = [entry.name for entry in folder.iterdir()] if folder.exists() else []
    return sorted(names, key=lambda name: [name == one for one in reversed(_MARKS)])


def _rename(source: Any, target: AnyPath) -> None:
    """Both are of one kind, which the types cannot say."""
    source.rename(target)


def _renames_folders(folder: AnyPath) -> bool:
    """In one step. A local path may be a mounted bucket, which cannot exchange two folders."""
    if not isinstance(folder, Path):
        return str(folder).startswith(_RENAMES_FOLDERS)
    probes = [folder / "probe-1", folder / "probe-2"]
    with suppress(OSError):
        for probe in probes:
            probe.mkdir(exist_ok=True)
    return _exchanged(*probes)


def _exchanged(one: AnyPath, other: AnyPath) -> bool:
    """Linux can trade two folders at once, so that OUTPUT is never missing."""
    if not (isinstance(one, Path) and isinstance(other, Path)):
        return False
    exchange = getattr(ctypes.CDLL(None), "renameat2", None)
    here = _AT_CURRENT_FOLDER
    return bool(exchange and not exchange(here, bytes(one), here, bytes(other), _RENAME_EXCHANGE))
