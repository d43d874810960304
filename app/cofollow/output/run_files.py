"""The files of a stored run, in any format. Whatever is read from them is held to its record."""

import shutil
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import IO, TYPE_CHECKING, Literal

import pyarrow as pa

from cofollow.common.contents import contents, main_table
from cofollow.common.errors import CofollowError
from cofollow.common.record import RunRecord, TableEntry
from cofollow.output import sqlite
from cofollow.output.formats import format_of
from cofollow.output.parsing import read_part
from cofollow.output.records import as_damage, check_file, check_names, check_rows

if TYPE_CHECKING:  # `show` and `load` do without PySpark
    from cofollow.storage.paths import AnyPath


class RunFiles:
    """It reads the folder as it is at each moment. A `Snapshot` does not."""

    reach: Literal["all", "driver", "tasks"] = "all"  # who can read its files

    def __init__(self, folder: "AnyPath", record: RunRecord, scratch: str | None = None) -> None:
        self.folder, self.record, self._scratch = folder, record, scratch

    def entry(self, name: str) -> TableEntry:
        return {one["name"]: one for one in contents(self.record)}[name]

    def format_of(self, name: str) -> str:
        kind = format_of(self.record["options"]["format"], name == main_table(self.record)["name"])
        if kind == "mahout":
            message = f"{self.folder} is in Mahout's format, which has no counts to look up."
            raise CofollowError(f"{message} Open its files directly.", "usage")
        return kind

    def tables(self, name: str, columns: Sequence[str] = ()) -> Iterator[pa.Table]:
        """A table in parts, of which there is at least one. It may have more than `columns`."""
        with as_damage(self.folder / name):
            kind, entry, rows = self.format_of(name), self.entry(name), 0
            if kind == "sqlite":
                parts = self.database.rows(entry, {})
            else:
                parts = (read_part(one, kind, entry, columns) for one in self.parts(name))
            for part in parts:
                rows += len(part)
                yield part
        check_rows(self.folder / name, self.record, rows)

    def parts(self, name: str) -> Iterator[pa.Buffer]:
        """The files of a table, or one file."""
        with as_damage(self.folder / name):
            paths = self.paths(name)
            check_names(self.folder, self.record, name, paths)
            for path in paths:
                yield self._content(path)

    def paths(self, name: str) -> list[str]:
        """Those of `parts`, within the folder."""
        own = self.folder / name
        if not own.is_dir():
            return [name] * own.exists()
        return sorted(f"{name}/{one.name}" for one in own.iterdir() if one.name.startswith("part-"))

    @cached_property
    def database(self) -> sqlite.Database:
        with as_damage(self.folder / sqlite.FILE_NAME):
            check_names(self.folder, self.record, sqlite.FILE_NAME, self.paths(sqlite.FILE_NAME))
            database = self._opened()
            database.file.seek(0)
            check_file(self.folder, self.record, sqlite.FILE_NAME, checksum_of(database.file))
        return database

    def _content(self, path: str) -> pa.Buffer:
        content = self._bytes(path)
        check_file(self.folder, self.record, path, [len(content), zlib.crc32(content)])
        return content

    def _bytes(self, path: str) -> pa.Buffer:
        return pa.py_buffer((self.folder / path).read_bytes())

    def _opened(self) -> sqlite.Database:
        file = self.folder / sqlite.FILE_NAME
        if isinstance(file, Path):
            return sqlite.Database(file)
        with tempfile.NamedTemporaryFile(dir=self._scratch) as copy, file.open() as remote:
            shutil.copyfileobj(remote, copy, 1 << 22)
            copy.flush()
            return sqlite.Database(Path(copy.name))


def checksum_of(file: IO[bytes]) -> list[int]:
    """Its size and its CRC-32."""
    size = crc = 0
    while block := file.read(1 << 20):
        size, crc = size + len(block), zlib.crc32(block, crc)
    return [size, crc]
