"""Put a finished folder in OUTPUT's place, so that a kill at any moment loses nothing.

An object store renames by copying, file by file. So run.json leaves first and arrives last: a
folder that has it is whole. The next run undoes a swap that stopped between the two.
"""

import ctypes
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from cofollow.output.records import RECORD
from cofollow.storage.paths import AnyPath, files_under, remove

_PREVIOUS, _MOVING_IN = "previous", "moving-in"
_RENAMES_FOLDERS = ("/", "hdfs:", "viewfs:", "webhdfs:")
_AT_CURRENT_FOLDER, _RENAME_EXCHANGE = -100, 2


def swap(fresh: AnyPath, target: AnyPath, staging: AnyPath) -> None:
    if not str(target).startswith(_RENAMES_FOLDERS):
        _move_out(target, staging / _PREVIOUS)
        (staging / _MOVING_IN).write_bytes(b"")
        _move_in(fresh, target)
    elif not target.exists():
        _rename(fresh, target)
    elif not (isinstance(fresh, Path) and isinstance(target, Path) and _exchanged(fresh, target)):
        _rename(target, staging / _PREVIOUS)
        _rename(fresh, target)


def recover(target: AnyPath, staging: AnyPath) -> None:
    """Leave OUTPUT whole, and no trace of a swap."""
    previous, moving_in = staging / _PREVIOUS, staging / _MOVING_IN
    is_whole = (target / RECORD).exists()
    if not is_whole and moving_in.exists():
        remove(target)
    remove(moving_in)
    if not is_whole and (previous / RECORD).exists():
        if not target.exists() and str(target).startswith(_RENAMES_FOLDERS):
            _rename(previous, target)
        else:
            _move_back(previous, target)
    remove(previous / RECORD)
    remove(previous)


def _move_out(target: AnyPath, previous: AnyPath) -> None:
    if (target / RECORD).exists():
        previous.mkdir(parents=True, exist_ok=True)
        for name in reversed(_record_last(entry.name for entry in target.iterdir())):
            _rename(target / name, previous / name)


def _move_in(fresh: AnyPath, target: AnyPath) -> None:
    target.mkdir(parents=True, exist_ok=True)
    for name in _record_last(entry.name for entry in fresh.iterdir()):
        _rename(fresh / name, target / name)


def _move_back(previous: AnyPath, target: AnyPath) -> None:
    """By file, as a folder may be half in each place."""
    names = [path.removeprefix(f"{previous}/") for path, _, _ in files_under(previous)]
    for name in _record_last(names):
        if not (target / name).exists():
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            _rename(previous / name, target / name)


def _record_last(names: Iterable[str]) -> list[str]:
    return sorted(names, key=lambda name: name == RECORD)


def _rename(source: Any, target: AnyPath) -> None:
    """Both are of one kind, which the types cannot say."""
    source.rename(target)


def _exchanged(one: Path, other: Path) -> bool:
    """Linux can trade two folders at once, so that OUTPUT is never missing."""
    exchange = getattr(ctypes.CDLL(None), "renameat2", None)
    here = _AT_CURRENT_FOLDER
    return bool(exchange and not exchange(here, bytes(one), here, bytes(other), _RENAME_EXCHANGE))
