"""Encode result batches as whole files: Parquet, CSV or Mahout's lists."""

from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from cofollow.errors import CofollowError
from cofollow.reading import ids
from cofollow.units import quoted

EXTENSIONS = {"parquet": "parquet", "csv": "csv", "mahout": "tsv"}
ENDINGS = {"parquet": "PAR1", "csv": "\n", "mahout": "\n"}
_FILE_BYTES = 24 << 20  # the JVM holds a few copies of a file as it writes it


def encode_files(
    batches: Iterable[pa.RecordBatch], schema: pa.Schema, kind: str
) -> Iterator[bytes]:
    batches = iter(batches)
    for first in batches:
        yield encode_file(first, batches, schema, kind)


def encode_file(
    batch: pa.RecordBatch | None, more: Iterator[pa.RecordBatch], schema: pa.Schema, kind: str
) -> bytes:
    """One file, which takes further batches until it is large enough."""
    sink = pa.BufferOutputStream()
    writer = _WRITERS[kind](sink, schema)
    while batch is not None:
        writer.write_batch(_spreadsheet_safe(batch) if kind == "csv" else batch)
        batch = next(more, None) if sink.tell() < _FILE_BYTES else None
    writer.close()
    return sink.getvalue().to_pybytes()


def refuse_unless_mahout_holds(accounts: pa.Array) -> None:
    if pa.types.is_string(accounts.type):
        unfit = accounts.filter(pc.match_substring_regex(accounts, r"[\s:]"))
        if len(unfit):
            raise CofollowError(
                f"--format mahout cannot hold the ID {quoted(unfit[0].as_py())}, as it separates "
                "with spaces, tabs and colons. Use --format csv or parquet."
            )


def _parquet_writer(sink: pa.NativeFile, schema: pa.Schema) -> pq.ParquetWriter:
    return pq.ParquetWriter(sink, schema, store_schema=False)


class _MahoutWriter:
    def __init__(self, sink: pa.NativeFile, schema: pa.Schema) -> None:
        self._sink = sink

    def write_batch(self, batch: pa.RecordBatch) -> None:
        account, neighbor, score = (
            batch[column].cast(pa.string()) for column in ("account", "neighbor", "score")
        )
        firsts = np.flatnonzero(ids.to_numpy(batch["rank"]) == 1)
        entries = pc.binary_join_element_wise(neighbor, score, ":")
        lists = pc.binary_join(pa.ListArray.from_arrays([*firsts, len(batch)], entries), " ")
        lines = pc.binary_join_element_wise(ids.take(account, firsts), lists, "\t")
        self._sink.write("".join(f"{line}\n" for line in lines.to_pylist()).encode())

    def close(self) -> None:
        """Nothing is buffered."""


def _spreadsheet_safe(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Put an apostrophe before text that would run as a formula. Removing one undoes it."""
    columns = [
        pc.replace_substring_regex(column, r"^('*([=+@\t\r]|-.*\D|-$))", r"'\1", max_replacements=1)
        if pa.types.is_string(column.type)
        else column
        for column in batch.columns
    ]
    return pa.RecordBatch.from_arrays(columns, schema=batch.schema)


def _csv_writer(sink: pa.NativeFile, schema: pa.Schema) -> pyarrow.csv.CSVWriter:
    sink.write(f"{','.join(schema.names)}\n".encode())
    headless = pyarrow.csv.WriteOptions(include_header=False)
    return pyarrow.csv.CSVWriter(sink, schema, write_options=headless)


_WRITERS = {"parquet": _parquet_writer, "csv": _csv_writer, "mahout": _MahoutWriter}
