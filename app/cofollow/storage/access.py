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
        own = target.stat()
        shutil.copystat(source, target)  # with the access list, which is an extended attribute
        os.utime(target, ns=(own.st_atime_ns, own.st_mtime_ns))
        try:
            os.chown(target, -1, source.stat().st_gid)
        except PermissionError:  # the group's rights must not pass to another group
            target.chmod(source.stat().st_mode & ~0o070)


def copy_access_within(folder: AnyPath, file: AnyPath, target: AnyPath) -> None:
    """To all that is in `target`. On HDFS, that has taken its group from the folder already."""
    if isinstance(target, Path) and file.exists():
        for entry in target.rglob("*"):
            copy_access(folder if entry.is_dir() else file, entry)
