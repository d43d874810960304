"""A stored table in CSV, JSON Lines or SQLite, read back as Parquet would give it."""

import io
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

import pyarrow as pa

from cofollow.common.contents import LIST_COLUMNS
from cofollow.common.record import TableEntry
from cofollow.output.formats import AND, ENTRIES, FORMULA

ID_COLUMNS = """user account account_a account_b neighbor because antecedent consequent accounts
    segment""".split()
BATCH_ROWS = 1 << 18
_SETS = ("antecedent", "antecedent_name", "accounts", "accounts_name")
_COUNTS = ("count", "users", "followers", "followers_a", "followers_b")
_PART = re.compile(rf'(?:"((?:[^"]|"")*)"|([^+"]*)){re.escape(AND)}')
_Choice = Callable[[Iterable[str]], list[str]]  # of some columns, those to read
_SUGGESTION = ["user", "rank", "account", "score", "because"]


def read_part(
    content: bytes | pa.Buffer, kind: str, table: TableEntry, wanted: Sequence[str] = ()
) -> pa.Table:
    """One file of a table. It may leave out the columns that are not `wanted`."""

    def chosen(names: Iterable[str]) -> list[str]:
        return [one for one in names if one in wanted or not wanted]

    if kind == "parquet":
        import pyarrow.parquet as pq

        file = pq.ParquetFile(pa.BufferReader(content))
        return file.read(chosen(file.schema_arrow.names))
    rows = _csv(content, chosen) if kind == "csv" else _json_lines(content, table, chosen)
    return typed(rows, table)


def part_batches(
    content: bytes, kind: str, table: TableEntry, columns: Sequence[str]
) -> Iterator[pa.RecordBatch]:
    """Some columns of one file, in at least one batch."""
    if kind == "parquet":
        import pyarrow.parquet as pq

        file = pq.ParquetFile(pa.BufferReader(content))
        schema = file.schema_arrow
        batches = file.iter_batches(BATCH_ROWS, columns=columns, use_threads=False)
    else:
        rows = read_part(content, kind, table, columns)
        schema, batches = rows.schema, rows.combine_chunks().to_batches(BATCH_ROWS)
    empty = pa.RecordBatch.from_pylist([], schema)
    return (batch.select(columns) for batch in chain([empty], batches))


def typed(rows: pa.Table, table: TableEntry) -> pa.Table:
    """A column's type follows from its name. IDs are text, unless the record says otherwise."""

    def kind_of(name: str) -> pa.DataType:
        kind = pa.int64() if name in table.get("integer_ids", ()) else _plain_type(name)
        return pa.list_(kind) if name in _SETS else kind

    return rows.cast(pa.schema((name, kind_of(name)) for name in rows.column_names))


def with_lists(rows: pa.Table, parse: Callable[[str], list[Any]]) -> pa.Table:
    for at, name in enumerate(rows.column_names):
        if name in _SETS:
            rows = rows.set_column(at, name, pa.array(map(parse, rows[name].to_pylist())))
    return rows


def _plain_type(name: str) -> pa.DataType:
    if name in (*ID_COLUMNS, "reason") or name.endswith("_name"):
        return pa.string()
    if name in ("rank", "group"):
        return pa.int32()
    return pa.int64() if name in _COUNTS else pa.float64()


def _csv(content: bytes | pa.Buffer, chosen: _Choice) -> pa.Table:
    import pyarrow.compute as pc
    from pyarrow import csv

    names = chosen(bytes(content[:4096]).partition(b"\n")[0].decode().split(","))
    converting = csv.ConvertOptions(
        include_columns=names,
        column_types={name: _plain_type(name) for name in names},
        null_values=[""],
        strings_can_be_null=True,
    )
    parsing = csv.ParseOptions(newlines_in_values=True)
    columns = [
        pc.replace_substring_regex(one, f"^'({FORMULA})", r"\1") if one.type == pa.string() else one
        for one in csv.read_csv(pa.BufferReader(content), None, parsing, converting).columns
    ]
    return with_lists(pa.table(columns, names), _parts)


def _parts(cell: str) -> list[str]:
    return [bare or quoted.replace('""', '"') for quoted, bare in _PART.findall(cell + AND)]


def _json_lines(content: bytes | pa.Buffer, table: TableEntry, chosen: _Choice) -> pa.Table:
    import pyarrow.compute as pc
    from pyarrow import json as reader

    if not len(content):
        names = [*(LIST_COLUMNS if table["row"] == "neighbor" else _SUGGESTION), "reason"]
        return pa.table(dict.fromkeys(names, pa.nulls(0)))
    first = json.loads(io.BufferedReader(pa.BufferReader(content)).readline())
    entry = {name: _plain_type(name) for name in chosen(first.pop(ENTRIES)[0])}
    schema = pa.schema({**dict.fromkeys(first, pa.string()), ENTRIES: pa.list_(pa.struct(entry))})
    parsing = reader.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore")
    lines = reader.read_json(
        pa.BufferReader(content), reader.ReadOptions(block_size=1 << 27), parsing
    )
    owners = lines.select(list(first)).take(pc.list_parent_indices(lines[ENTRIES]))
    columns = [*owners.columns, *pc.list_flatten(lines[ENTRIES]).flatten()]
    rows = pa.table(columns, [*first, *entry])
    return rows.select(sorted(rows.column_names, key=lambda n: (n == "reason", "_name" in n)))
