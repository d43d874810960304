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
FORMULA = r"'*([=+@\t\r]|-.*\D|-$)"  # what a spreadsheet would run, after any apostrophes
AND = " + "  # between the parts of a list in CSV
RULE_FIGURES = ("confidence", "lift", "count", "support", "users", "sample_size")  # for a reader
FILE_BYTES = 128 << 20


def format_of(kind: str, is_result: bool) -> str:
    """A table beside the result holds no lists."""
    return "csv" if kind in LINE_FORMATS and not is_result else kind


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
        pc.replace_substring_regex(column, f"^({FORMULA})", r"'\1", max_replacements=1)
        if pa.types.is_string(column.type)
        else column
        for column in (_in_one_cell(batch, name) for name in batch.schema.names)
    ]
    return pa.RecordBatch.from_arrays(columns, batch.schema.names)


def _in_one_cell(batch: pa.RecordBatch, name: str) -> pa.Array:
    """A list becomes `a + b`, and a part with + or " is quoted. An ID stands for no name."""
    import pyarrow.compute as pc

    if not pa.types.is_list(batch[name].type):
        return batch[name]
    sides = (batch[one].flatten().cast(pa.string()) for one in (name, name.removesuffix("_name")))
    parts = pc.replace_substring(pc.coalesce(*sides), '"', '""')
    parts = pc.replace_substring_regex(parts, '(?s)^(.*[+"].*)$', r'"\1"')
    ends = np.append(0, np.cumsum(pc.list_value_length(batch[name]).to_numpy()))
    return pc.binary_join(pa.ListArray.from_arrays(ends, parts), AND)


def rule_sheet(rules: pa.RecordBatch) -> pa.RecordBatch:
    """For a reader: any names come first, and figures have four digits."""
    import pyarrow.compute as pc

    columns = {name: rules[name] for name in ("antecedent", "consequent")}
    first = {name: rules[name] for name in rules.schema.names if name == "segment"}
    figures = {name: rules[name] for name in RULE_FIGURES if name in rules.schema.names}
    for name in figures.keys() - {"count", "users"}:
        figures[name] = pa.array(np.char.mod("%.4g", rules[name].to_numpy()).astype(np.float64))
    if "consequent_name" not in rules.schema.names:
        return pa.RecordBatch.from_pydict(first | columns | figures)
    then = pc.coalesce(rules["consequent_name"], rules["consequent"].cast(pa.string()))
    names = {"antecedent_name": rules["antecedent_name"], "consequent_name": then}
    # Only some runs have these. They come last, so that the other columns have fixed places.
    last = {name: figures.pop(name) for name in ("users", "sample_size") if name in figures}
    return pa.RecordBatch.from_pydict(first | names | figures | columns | last)
