"""Give a new folder the mode, group and access list of the one that it will replace."""

import os
import shutil
from pathlib import Path

from cofollow.storage.hadoop import HadoopPath
from cofollow.storage.paths import AnyPath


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


def copy_access_within(folder: AnyPath, file: AnyPath, target: AnyPath) -> None:
    """To all that is in `target`. On HDFS, that has taken its group from the folder already."""
    if isinstance(target, Path) and file.exists():
        for entry in target.rglob("*"):
            copy_access(folder if entry.is_dir() else file, entry)
