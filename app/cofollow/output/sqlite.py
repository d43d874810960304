"""A result as one indexed SQLite file, which any language can serve from."""

import json
import sqlite3
import weakref
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from cofollow.common.errors import StorageFault
from cofollow.common.record import TableEntry
from cofollow.output.parsing import typed, with_lists

FILE_NAME = "result.sqlite"
LARGEST_NUMBER = 2**53 - 1  # JavaScript rounds an integer past this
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


class SqliteTable(NamedTuple):
    name: str
    row: str  # what a row is
    parts: Iterable[pa.Table]  # at least one


def write_database(file: Path, tables: Iterable[SqliteTable], as_text: Collection[str]) -> None:
    """`file` is in a folder of its own in scratch. `as_text` are columns of integers."""
    scratch = file.parent.parent
    try:
        with closing(sqlite3.connect(file)) as database, database:
            database.execute("PRAGMA journal_mode = OFF")  # a failed run publishes nothing
            # Where indexes are sorted. Should that folder go, SQLite takes its usual one again.
            quoted = str(scratch).replace("'", "''")
            database.execute(f"PRAGMA temp_store_directory = '{quoted}'")
            for table in tables:
                _add_table(database, table, as_text)
    except sqlite3.OperationalError as error:
        raise StorageFault(
            f"{FILE_NAME} cannot be built in the scratch folder {scratch}: {error}."
        ) from None


class Database:
    """A stored file, opened in place. It stays open when a later run replaces it."""

    def __init__(self, file: Path) -> None:
        self.file = file.open("rb")
        address = f"{file.absolute().as_uri()}?mode=ro&immutable=1"
        self._connection = sqlite3.connect(address, uri=True, check_same_thread=False)
        weakref.finalize(self, self.file.close)
        weakref.finalize(self, self._connection.close)

    def rows(self, table: TableEntry, wanted: Mapping[str, list[object]]) -> Iterator[pa.Table]:
        """Those with the `wanted` values, in parts, of which there is at least one."""
        # As text, a value is compared by the column's own type, and can use its index.
        tests = [f'"{one}" IN (SELECT CAST(value AS TEXT) FROM json_each(?))' for one in wanted]
        query = f'SELECT * FROM "{table["name"]}"'
        query += f" WHERE {' AND '.join(tests)} ORDER BY +rowid" * bool(tests)
        try:
            values = list(map(json.dumps, wanted.values()))
            cursor = self._connection.execute(query, values)
            names = [one[0] for one in cursor.description]
            yield typed(pa.table(dict.fromkeys(names, pa.nulls(0))), table)
            while rows := cursor.fetchmany(_FETCHED_ROWS):
                columns = list(map(pa.array, zip(*rows, strict=True)))
                yield typed(with_lists(pa.table(columns, names), json.loads), table)
        except sqlite3.DatabaseError as error:
            raise OSError(str(error)) from None


def _add_table(database: sqlite3.Connection, table: SqliteTable, as_text: Collection[str]) -> None:
    name = table.name
    for part in table.parts:
        part = part.cast(
            pa.schema(_as_text(one) if one.name in as_text else one for one in part.schema)
        )
        columns = ", ".join(f'"{one.name}" {_declared(one.type)}' for one in part.schema)
        database.execute(f'CREATE TABLE IF NOT EXISTS "{name}" ({columns})')
        insert = f'INSERT INTO "{name}" VALUES ({", ".join("?" * part.num_columns)})'
        for batch in part.to_batches(_FETCHED_ROWS):
            database.executemany(insert, zip(*map(_values, batch.columns), strict=True))
    for number, columns in enumerate(_INDEXES.get(table.row, ()), 1):
        columns = f"segment, {columns}" if "segment" in part.column_names else columns
        database.execute(f'CREATE INDEX "{name}_{number}" ON "{name}" ({columns})')


def _as_text(field: pa.Field) -> pa.Field:
    return field.with_type(pa.list_(pa.string()) if pa.types.is_list(field.type) else pa.string())


def _declared(kind: pa.DataType) -> str:
    if pa.types.is_integer(kind):
        return "INTEGER"
    return "REAL" if pa.types.is_floating(kind) else "TEXT"


def _values(column: pa.Array) -> list[object]:
    if pa.types.is_list(column.type):
        spell = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=str).encode
        return list(map(spell, column.to_pylist()))
    return (column.cast(pa.string()) if _declared(column.type) == "TEXT" else column).to_pylist()
