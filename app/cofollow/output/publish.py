"""Make OUTPUT appear whole or not at all, and replace nothing but our own earlier result."""

import ctypes
import fcntl
import fnmatch
import json
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path, PurePosixPath
from typing import Any

from cofollow.errors import CofollowError
from cofollow.storage.local import AnyPath, matches

FORMAT_VERSION = 1
_TABLES = ("accounts", "pairs", "similar", "recommendations", "audience")
_OURS = {*_TABLES, "run.json", "report.html"}
_AT_CURRENT_FOLDER, _RENAME_EXCHANGE = -100, 2


def read_run(output: AnyPath) -> dict[str, Any] | None:
    """The run.json of one of our results, or None."""
    try:
        run = json.loads((output / "run.json").read_bytes())
    except (OSError, ValueError):
        return None
    if not isinstance(run, dict) or run.get("tool") != "cofollow":
        return None
    if run["format_version"] > FORMAT_VERSION:
        raise CofollowError(f"{output} was written by a newer cofollow. Upgrade to use it.")
    return run


def check_output(output: AnyPath, inputs: Iterable[AnyPath], overwrite: bool) -> None:
    target = PurePosixPath(str(output.resolve()))
    for given in inputs:
        sources = [PurePosixPath(str(path.resolve())) for path in matches(given)]
        caught = not given.exists() and fnmatch.fnmatch(str(target), str(given.resolve()))
        if any(one.is_relative_to(target) or target.is_relative_to(one) for one in sources) or (
            caught and len(target.parts) == len(PurePosixPath(str(given.resolve())).parts)
        ):
            raise CofollowError(f"OUTPUT {output} overlaps the input {given}. Pick another place.")
    if not output.exists():
        return
    if not output.is_dir():
        raise CofollowError(f"OUTPUT {output} is a file, and a result is a folder.")
    if isinstance(output, Path) and output.resolve().is_mount():
        raise CofollowError(f"OUTPUT {output} is a mount point. Name a folder inside it.")
    if not any(output.iterdir()):
        return
    if read_run(output) is None:
        raise CofollowError(
            f"OUTPUT {output} exists and is not a cofollow result, so it is never replaced. "
            "Pick another place."
        )
    if not overwrite:
        raise CofollowError(f"OUTPUT {output} holds a result. Pass --overwrite to replace it.")
    for stranger in _strangers(output):
        raise CofollowError(
            f"--overwrite would delete {stranger}, which is not ours. Move it first."
        )


@contextmanager
def publishing(output: AnyPath, overwrite: bool) -> Iterator[AnyPath]:
    """Yield a folder beside OUTPUT, which takes OUTPUT's place if the block succeeds."""
    target = output.resolve()
    workshop = _workshop(target)
    with _locked(workshop, target) if isinstance(workshop, Path) else nullcontext():
        _recover(workshop, target)
        check_output(target, (), overwrite)
        fresh = workshop / uuid.uuid4().hex
        fresh.mkdir(parents=True)
        try:
            yield fresh
            check_output(target, (), overwrite)
            _swap(fresh, target, workshop / "previous")
        finally:
            _recover(workshop, target)
            remove(fresh)
            if not isinstance(workshop, Path) and not any(workshop.iterdir()):
                remove(workshop)


def tidy(output: Path) -> None:
    """Clear up after a killed run. Also proves that OUTPUT is writable and not in use."""
    target = output.resolve()
    with _locked(_workshop(target), target):
        pass


def remove(path: AnyPath) -> None:
    if not isinstance(path, Path):
        path.remove()
    elif path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def _workshop(target: Any) -> Any:
    return target.parent / f".{target.name}.cofollow"


def _strangers(output: AnyPath) -> Iterator[AnyPath]:
    for entry in output.iterdir():
        if entry.name in _TABLES and entry.is_dir():
            inside = entry.iterdir()
            yield from (f for f in inside if not f.name.startswith(("part-", "_SUCCESS", ".")))
        elif entry.name not in _OURS and not entry.name.endswith((".crc", ".DS_Store")):
            yield entry


@contextmanager
def _locked(workshop: Path, target: AnyPath) -> Iterator[None]:
    """The system drops the lock with its process, so a killed run blocks no one."""
    try:
        workshop.mkdir(parents=True, exist_ok=True)
        handle = os.open(workshop, os.O_RDONLY)
    except OSError as error:
        raise CofollowError(f"Cannot write OUTPUT {target}: {error.strerror}.") from None
    try:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if not os.path.samestat(os.fstat(handle), workshop.stat()):
                raise BlockingIOError
        except (BlockingIOError, FileNotFoundError):
            raise CofollowError(f"Another run is writing OUTPUT {target}. Wait for it.") from None
        try:
            yield
        finally:
            _recover(workshop, target)
            remove(workshop)
    finally:
        os.close(handle)


def _swap(fresh: Any, target: Any, previous: Any) -> None:
    if target.exists():
        if isinstance(target, Path) and _exchanged(fresh, target):
            return
        target.rename(previous)
    fresh.rename(target)


def _recover(workshop: Any, target: Any) -> None:
    """Finish or undo a swap by two renames."""
    previous = workshop / "previous"
    if previous.exists():
        if target.exists():
            remove(previous)
        else:
            previous.rename(target)


def _exchanged(one: Path, other: Path) -> bool:
    """Linux can trade two folders in one step, so that OUTPUT is never missing."""
    exchange = getattr(ctypes.CDLL(None), "renameat2", None)
    here = _AT_CURRENT_FOLDER
    return bool(exchange and not exchange(here, bytes(one), here, bytes(other), _RENAME_EXCHANGE))
