"""All the files of a local result at one moment, so that a nightly run may replace it meanwhile."""

import io
import os
from contextlib import suppress
from pathlib import Path

import pyarrow as pa

from cofollow.common.errors import CofollowError
from cofollow.output import sqlite
from cofollow.output.records import RECORD, check_keys, parse_record
from cofollow.output.run_files import RunFiles

# Past this, files are mapped. On a network disk, a mapped file does not outlive its deletion.
_MOST_COPIED_BYTES = 1 << 30


class Snapshot(RunFiles):
    """It holds the result as it was when it was opened, whatever happens to the folder later."""

    reach = "driver"

    def __init__(self, folder: Path) -> None:
        self._files, self._database = _at_one_moment(folder)
        record = parse_record(bytes(self._files.get(RECORD, b"")), folder)
        if record is None:
            message = f"{folder} is not a cofollow result: it has no run.json of ours."
            raise CofollowError(message, "missing_input")
        check_keys(folder, record)
        super().__init__(folder, record)

    def paths(self, name: str) -> list[str]:
        held = [*self._files, *[sqlite.FILE_NAME] * bool(self._database)]
        return sorted(one for one in held if one.partition("/")[0] == name)

    def _bytes(self, path: str) -> pa.Buffer:
        return self._files[path]

    def _opened(self) -> sqlite.Database:
        assert self._database
        return self._database


def _at_one_moment(folder: Path) -> tuple[dict[str, pa.Buffer], sqlite.Database | None]:
    """Files go by their paths within the folder. One that is no result has none."""
    while True:
        try:
            handle = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        except (FileNotFoundError, NotADirectoryError):
            return {}, None
        try:
            files, database = _files(handle), None
            with suppress(FileNotFoundError):
                database = sqlite.Database(folder / sqlite.FILE_NAME)
            # A folder that was replaced is deleted next, so some of its files may have been gone.
            if folder.exists() and os.path.samestat(os.fstat(handle), folder.stat()):
                return files, database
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
            if name.startswith("part-") or (place == "." and name.endswith((".json", ".npz"))):
                try:
                    file = os.open(name, os.O_RDONLY, dir_fd=handle)
                except FileNotFoundError:
                    continue
                with open(file, "rb") as stream:
                    room -= (size := os.fstat(file).st_size)
                    is_copied = room >= 0 or not size
                    content = _copied(stream, size) if is_copied else _mapped(file)
                files[os.path.normpath(f"{place}/{name}")] = content
    return files


def _copied(stream: io.BufferedReader, size: int) -> pa.Buffer:
    """Into Arrow's own memory. A thread of Arrow's that frees Python's can abort it as it exits."""
    content = pa.allocate_buffer(size)
    return content.slice(0, stream.readinto(memoryview(content).cast("B")) if size else 0)


def _mapped(file: int) -> pa.Buffer:
    with pa.memory_map(f"/dev/fd/{file}") as whole:
        return whole.read_buffer()
