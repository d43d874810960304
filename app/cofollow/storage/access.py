"""Give a new result the modes, groups and access lists of the one that it will replace."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from cofollow.storage.hadoop import HadoopPath
from cofollow.storage.paths import AnyPath

_READERS = {0o040: 0o070, 0o004: 0o007}  # the group and the others: their bit to read, and all


def copy_access(source: AnyPath, target: AnyPath) -> None:
    if isinstance(source, HadoopPath) and isinstance(target, HadoopPath):
        source.copy_access_to(target)
    elif isinstance(source, Path) and isinstance(target, Path):
        own, wanted = target.stat(), source.stat()
        try:
            shutil.copystat(source, target)  # with the access list, which is an extended attribute
            os.utime(target, ns=(own.st_atime_ns, own.st_mtime_ns))
        except OSError:  # a mounted bucket or share gives all files one mode, and refuses another
            if own.st_mode != wanted.st_mode:
                raise
        try:
            if own.st_gid != wanted.st_gid:
                os.chown(target, -1, wanted.st_gid)
        except PermissionError:  # the group's rights must not pass to another group
            target.chmod(wanted.st_mode & ~0o070)


def copy_access_within(earlier: AnyPath, fresh: AnyPath, usual_file: str) -> None:
    """Each entry gets the access of its namesake, and a table's files that of its earlier ones.

    One with no namesake, as after a change of format, is as closed as any entry that goes.
    """
    before = {entry.name: entry for entry in earlier.iterdir()} if earlier.exists() else {}
    entries: list[AnyPath] = list(fresh.iterdir()) if before else []
    gone = before.keys() - {entry.name for entry in entries}
    shut_out = _shut_out([before[name] for name in gone if not name.startswith(".")])
    for entry in entries:
        usual = earlier if entry.is_dir() else before.get(usual_file)
        if source := before.get(entry.name, usual):
            copy_access(source, entry)
        if entry.name not in before:
            withdraw(entry, shut_out)
        if isinstance(entry, Path) and entry.is_dir():  # on HDFS, files take the folder's group
            parts = Path(str(earlier), entry.name).glob("part-*")
            source = min(parts, key=_mode, default=before.get(usual_file))
            for file in entry.iterdir() if source else ():
                copy_access(source or file, file)


def close_like_entries(earlier: AnyPath, staging: AnyPath) -> None:
    """While a result is written, keep out whoever may not read all of the earlier one."""
    withdraw(staging, _shut_out([one for one in earlier.iterdir() if one.name[0] != "."]))


def withdraw(path: AnyPath, rights: int) -> None:
    """Take some bits from its mode."""
    if _mode(path) & rights:
        with suppress(PermissionError):  # as on a mounted bucket
            path.chmod(_mode(path) & ~rights)


def _shut_out(entries: list[AnyPath]) -> int:
    modes = list(map(_mode, entries))
    return sum(rights for bit, rights in _READERS.items() if not all(one & bit for one in modes))


def _mode(path: AnyPath) -> int:
    return path.mode() if isinstance(path, HadoopPath) else path.stat().st_mode & 0o7777
