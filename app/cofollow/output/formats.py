"""The forms of a result table: Parquet, CSV, and a line for each list in JSON or as Mahout's."""

from collections.abc import Iterable, Iterator
from json.encoder import encode_basestring
from typing import IO

import numpy as np
import pyarrow as pa

from cofollow.common.arrays import take, to_numpy
from cofollow.common.errors import CofollowError
from cofollow.common.units import quoted

EXTENSIONS = {"parquet": "parquet", "csv": "csv", "jsonl": "jsonl", "mahout": "tsv"}
LINE_FORMATS = ("jsonl", "mahout")
ENTRIES = "entries"  # the key of a list in its line of JSON
LINES = pa.schema({"line": pa.string()})
_FORMULA = r"'*([=+@\t\r]|-.*\D|-$)"  # what a spreadsheet would run, after any apostrophes
FILE_BYTES = 128 << 20


def prepared(batch: pa.RecordBatch, kind: str) -> pa.RecordBatch:
    """The values as the form holds them."""
    if kind == "parquet":
        return batch
    return {"csv": _spreadsheet_safe, "jsonl": _json_lines, "mahout": _mahout_lines}[kind](batch)


def write_file(
    sink: IO[bytes], batches: Iterable[pa.RecordBatch], schema: pa.Schema, kind: str
) -> None:
    """Take prepared batches until the file is large enough."""

    def until_full() -> Iterator[pa.RecordBatch]:
        for batch in batches:
            yield batch
            if sink.tell() >= FILE_BYTES:
                return

    if kind == "parquet":
        import pyarrow.parquet as pq

        # Scores and users hardly repeat, so trying a dictionary for them only costs time.
        coded = [one.name for one in schema if one.type != pa.float64() and one.name != "user"]
        with pq.ParquetWriter(sink, schema, store_schema=False, use_dictionary=coded) as writer:
            for batch in until_full():
                writer.write_batch(batch)
    elif kind == "csv":
        from pyarrow import csv

        sink.write(header(schema, kind))
        for batch in until_full():
            csv.write_csv(batch, sink, csv.WriteOptions(include_header=False))
    else:
        for batch in until_full():
            sink.write("".join(f"{line}\n" for line in batch["line"].to_pylist()).encode())


def read_columns(content: bytes, kind: str, key: str, wanted: list[str]) -> pa.Table:
    """Those of the wanted columns that one file has. `key` is the table's first."""
    import pyarrow.compute as pc

    source, as_text = pa.BufferReader(content), dict.fromkeys(wanted, pa.string())
    if kind == "parquet":
        import pyarrow.parquet as pq

        file = pq.ParquetFile(source)
        return file.read([name for name in wanted if name in file.schema_arrow.names])
    if not content:
        return pa.schema(as_text).empty_table()
    if kind == "csv":
        from pyarrow import csv

        chosen = csv.ConvertOptions(
            column_types=as_text, include_columns=wanted, include_missing_columns=True
        )
        table = csv.read_csv(source, None, csv.ParseOptions(newlines_in_values=True), chosen)
        plain = (pc.replace_substring_regex(one, f"^'({_FORMULA})", r"\1") for one in table.columns)
        return pa.table(list(plain), table.column_names)
    from pyarrow import json

    entry = pa.struct({name: kind for name, kind in as_text.items() if name != key})
    schema = pa.schema({key: pa.string(), ENTRIES: pa.list_(entry)})
    chosen = json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore")
    lines = json.read_json(source, json.ReadOptions(block_size=1 << 27), chosen)
    rows = pa.table(pc.list_flatten(lines[ENTRIES]).flatten(), [one.name for one in entry])
    return rows.append_column(key, lines[key].take(pc.list_parent_indices(lines[ENTRIES])))


def header(schema: pa.Schema, kind: str) -> bytes:
    return f"{','.join(schema.names)}\n".encode() if kind == "csv" else b""


def refuse_unless_mahout_holds(accounts: pa.Array) -> None:
    import pyarrow.compute as pc

    unfit = accounts.filter(pc.match_substring_regex(accounts.cast(pa.string()), r"[\s:]"))
    if len(unfit):
        raise CofollowError(
            f"--format mahout cannot hold the ID {quoted(unfit[0].as_py())}, as it separates "
            "with spaces, tabs and colons. Use --format csv or parquet."
        )


def _mahout_lines(batch: pa.RecordBatch) -> pa.RecordBatch:
    import pyarrow.compute as pc

    account, neighbor, score = (
        batch[column].cast(pa.string()) for column in ("account", "neighbor", "score")
    )
    refuse_unless_mahout_holds(neighbor)
    firsts = np.flatnonzero(to_numpy(batch["rank"]) == 1)
    entries = pc.binary_join_element_wise(neighbor, score, ":")
    lists = pc.binary_join(pa.ListArray.from_arrays([*firsts, len(batch)], entries), " ")
    lines = pc.binary_join_element_wise(take(account, firsts), lists, "\t")
    return pa.record_batch([lines], schema=LINES)


def _json_lines(batch: pa.RecordBatch) -> pa.RecordBatch:
    """The first column is the list's key. IDs are strings, as JavaScript rounds long integers."""
    import pyarrow.compute as pc

    key, *others = batch.schema.names
    firsts = np.flatnonzero(to_numpy(batch["rank"]) == 1)
    own = [name for name in (key, f"{key}_name") if name in batch.schema.names]

    def members(rows: pa.RecordBatch, names: list[str]) -> pa.Array:
        parts = [part for name in names for part in (f',"{name}":', _json_values(rows[name], name))]
        return pc.binary_join_element_wise(f'{{"{names[0]}":', *parts[1:], "")

    entries = members(batch, [name for name in others if name not in own])
    lists = pc.binary_join(pa.ListArray.from_arrays([*firsts, len(batch)], entries), "},")
    heads = members(batch.take(firsts), own)
    lines = pc.binary_join_element_wise(heads, f',"{ENTRIES}":[', lists, "}]}", "")
    return pa.record_batch([lines], schema=LINES)


def _json_values(column: pa.Array, name: str) -> pa.Array:
    if name in ("rank", "count") or pa.types.is_floating(column.type):
        return column.cast(pa.string()).fill_null("null")
    distinct = column.cast(pa.string()).dictionary_encode()
    spelt = [encode_basestring(text) for text in distinct.dictionary.to_pylist()]
    return pa.array(spelt, pa.string()).take(distinct.indices).fill_null("null")


def _spreadsheet_safe(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Put an apostrophe before text that would run as a formula. Removing one undoes it."""
    import pyarrow.compute as pc

    columns = [
        pc.replace_substring_regex(column, f"^({_FORMULA})", r"'\1", max_replacements=1)
        if pa.types.is_string(column.type)
        else column
        for column in batch.columns
    ]
    return pa.RecordBatch.from_arrays(columns, schema=batch.schema)
