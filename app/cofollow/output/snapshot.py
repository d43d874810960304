"""All the files of a local result at one moment, so that a nightly run may replace it meanwhile."""

import os
from pathlib import Path

import pyarrow as pa

from cofollow.output.records import RECORD

# Past this, files are mapped. On a network disk, a mapped file does not outlive its deletion.
_MOST_COPIED_BYTES = 1 << 30


def snapshot(folder: Path) -> dict[str, pa.Buffer]:
    """By their paths within it. A folder that is no result has none."""
    while True:
        try:
            handle = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        except (FileNotFoundError, NotADirectoryError):
            return {}
        try:
            files = _files(handle)
            # A folder that was replaced is deleted next, so some of its files may have been gone.
            if folder.exists() and os.path.samestat(os.fstat(handle), folder.stat()):
                return files
        finally:
            os.close(handle)


def _files(folder: int) -> dict[str, pa.Buffer]:
    files, room = {}, _MOST_COPIED_BYTES
    for place, inner, names, handle in os.fwalk(dir_fd=folder, follow_symlinks=True):
        if place != ".":
            inner.clear()
        elif RECORD not in names:  # then it may be any folder, and of any size
            break
        for name in names:
            if name.startswith("part-") or (
                place == "." and name.endswith((".json", ".npz", ".sqlite"))
            ):
                try:
                    file = os.open(name, os.O_RDONLY, dir_fd=handle)
                except FileNotFoundError:
                    continue
                with open(file, "rb") as stream:
                    room -= (size := os.fstat(file).st_size)
                    is_copied = room >= 0 or not size
                    content = pa.py_buffer(stream.read()) if is_copied else _mapped(file)
                files[os.path.normpath(f"{place}/{name}")] = content
    return files


def _mapped(file: int) -> pa.Buffer:
    with pa.memory_map(f"/dev/fd/{file}") as whole:
        return whole.read_buffer()
