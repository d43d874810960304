"""A result as one indexed SQLite file, which any language can serve from."""

import json
import sqlite3
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from cofollow.common.errors import StorageFault
from cofollow.common.record import TableEntry
from cofollow.output.parsing import typed, with_lists

if TYPE_CHECKING:  # `show` and `load` do without PySpark
    from cofollow.storage.paths import AnyPath

FILE_NAME = "result.sqlite"
_INDEXES = {
    "account": ["account", "followers DESC, account"],
    "pair": ["account_a", "account_b"],
    "link": ["account_a", "account_b"],
    "neighbor": ["account, rank"],
    "suggestion": ["user, rank"],
    "user": ["rank", "user"],
    "member": ["account", '"group", rank'],
    "rule": ["consequent", "antecedent"],
}
_FETCHED_ROWS = 100_000


def write_database(
    target: "AnyPath", tables: Iterable[tuple[str, str, Iterable[pa.Table]]]
) -> None:
    """Each table is its name, what a row is, and at least one part."""
    with tempfile.TemporaryDirectory() as folder:
        local = target if isinstance(target, Path) else Path(folder, FILE_NAME)
        try:
            with closing(sqlite3.connect(local)) as database, database:
                database.execute("PRAGMA journal_mode = OFF")  # a failed run publishes nothing
                for name, row, parts in tables:
                    _add_table(database, name, row, parts)
        except sqlite3.OperationalError as error:
            raise StorageFault(f"{FILE_NAME} cannot be written: {error}.") from None
        if local is not target:
            target.write_bytes(local.read_bytes())


def read_table(content: bytes | pa.Buffer, table: TableEntry) -> Iterator[pa.Table]:
    """In parts, of which there is at least one."""
    with closing(sqlite3.connect(":memory:")) as database:
        try:
            database.deserialize(content)
            cursor = database.execute(f'SELECT * FROM "{table["name"]}"')
            names = [one[0] for one in cursor.description]
            yield typed(pa.table(dict.fromkeys(names, pa.nulls(0))), table)
            while rows := cursor.fetchmany(_FETCHED_ROWS):
                columns = list(map(pa.array, zip(*rows, strict=True)))
                yield typed(with_lists(pa.table(columns, names), json.loads), table)
        except sqlite3.DatabaseError as error:
            raise OSError(str(error)) from None


def _add_table(
    database: sqlite3.Connection, name: str, row: str, parts: Iterable[pa.Table]
) -> None:
    for part in parts:
        columns = ", ".join(f'"{one.name}" {_declared(one.type)}' for one in part.schema)
        database.execute(f'CREATE TABLE IF NOT EXISTS "{name}" ({columns})')
        insert = f'INSERT INTO "{name}" VALUES ({", ".join("?" * part.num_columns)})'
        for batch in part.to_batches(_FETCHED_ROWS):
            database.executemany(insert, zip(*map(_values, batch.columns), strict=True))
    for number, columns in enumerate(_INDEXES.get(row, ()), 1):
        database.execute(f'CREATE INDEX "{name}_{number}" ON "{name}" ({columns})')


def _declared(kind: pa.DataType) -> str:
    if pa.types.is_integer(kind):
        return "INTEGER"
    return "REAL" if pa.types.is_floating(kind) else "TEXT"


def _values(column: pa.Array) -> list[object]:
    if pa.types.is_list(column.type):
        spell = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=str).encode
        return list(map(spell, column.to_pylist()))
    return (column.cast(pa.string()) if _declared(column.type) == "TEXT" else column).to_pylist()
