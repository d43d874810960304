"""Paths on this machine. Nothing here needs a JVM."""

import glob
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias, Union

from cofollow.errors import CofollowError

if TYPE_CHECKING:
    from cofollow.storage.hadoop import HadoopPath

AnyPath: TypeAlias = Union[Path, "HadoopPath"]
_MARKERS = re.compile(r"\..*|_SUCCESS|_temporary|_(common_|spark_)?metadata|_(started|committed).*")


def has_scheme(location: str) -> bool:
    return bool(re.match(r"[A-Za-z][\w+.-]+:/", location))


def local_path(location: str) -> Path | None:
    """The path that a plain name or a file: URI means. None for other URIs."""
    if location.startswith("file:/"):
        return Path(re.sub(r"^file:(//(localhost)?(?=/))?", "", location))
    return None if has_scheme(location) else Path(os.path.expanduser(location)).absolute()


def matches(path: AnyPath) -> list[AnyPath]:
    """A name that exists is taken as it is, even if it looks like a glob."""
    if path.exists():
        return [path]
    if not isinstance(path, Path):
        return list(path.glob())
    # Only the part that does not exist can be a pattern.
    root = next(parent for parent in path.parents if parent.exists())
    patterns = _without_braces(str(path.relative_to(root)))
    found = {name for one in patterns for name in glob.glob(one, root_dir=root, recursive=True)}
    return [root / name for name in sorted(found) if not _MARKERS.fullmatch(Path(name).name)]


def data_files(path: AnyPath, location: str) -> list[AnyPath]:
    """The files of a file, folder or glob, without hidden files and writers' markers."""
    found = matches(path)
    if not found:
        raise CofollowError(f"{location}: no such file or folder.")
    files = {str(file): file for one in found for file in _walk(one)}
    if not files:
        raise CofollowError(f"{location}: the folder holds no data files.")
    return list(files.values())


def children(folder: AnyPath) -> list[AnyPath]:
    found: list[AnyPath] = [*folder.iterdir()]
    return sorted(found, key=str)


def _walk(path: AnyPath) -> Iterator[AnyPath]:
    if path.is_dir():
        for child in children(path):
            if not _MARKERS.fullmatch(child.name):
                yield from _walk(child)
    elif isinstance(path, Path) and not path.is_file():
        raise CofollowError(f"{path} is not a regular file. Save the data to a file first.")
    else:
        yield path


def _without_braces(pattern: str) -> list[str]:
    """Hadoop's globs know {a,b}, and Python's do not."""
    match = re.search(r"\{([^{}]*)\}", pattern)
    if not match:
        return [pattern]
    before, after = pattern[: match.start()], pattern[match.end() :]
    return [one for word in match[1].split(",") for one in _without_braces(before + word + after)]
