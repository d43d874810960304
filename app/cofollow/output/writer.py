"""Write a result table, and prove that the files hold the rows that were counted."""

import io
import shutil
import tempfile
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import cast

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from cofollow.common.arrays import Array, take, to_mask, to_numpy
from cofollow.common.errors import StorageFault
from cofollow.common.record import Row, RowKind
from cofollow.output import formats, sqlite
from cofollow.output.parsing import ID_COLUMNS
from cofollow.spark.accumulators import KeyedAccumulator
from cofollow.spark.dataset import Dataset
from cofollow.spark.frames import frame_of, from_table
from cofollow.spark.runtime import Runtime
from cofollow.storage.paths import AnyPath, files_under, literal, remove, spark_name

FIRST_ROWS = 50
ONE_FILE_BYTES = 64 << 20  # text up to here becomes one file
MOST_ROWS, _MOST_LINES = 2_000_000, 100_000  # in a file that Spark writes, for its checksum
_HEAD_ROW_BYTES = 500  # on average
_CSV: dict[str, str | bool] = {"header": True, "escape": '"', "multiLine": True}


@dataclass(frozen=True)
class ResultTable:
    """One table of a result: its name, its schema, and its rows as lazy Arrow batches."""

    name: str
    schema: pa.Schema
    batches: Dataset[pa.RecordBatch] | Iterable[pa.RecordBatch]  # the latter are made on the driver
    row: RowKind = "other"
    in_order: bool = False  # whether the second account of a row came after the first
    list_owners: pa.Array | None = None  # Mahout's format has a line for each, list or not
    sheet: "Callable[[], ResultTable] | None" = None  # what takes its place in CSV

    def rows(self) -> list[Row]:
        """Of a small table that is made on the driver."""
        return self.whole().to_pylist()

    def whole(self) -> pa.Table:
        return pa.Table.from_batches(self.batches, self.schema)

    def head(self, rows: int) -> pa.Table:
        """Up to so many rows, and fewer if they are wide, as each has its own copy of its IDs."""
        kept, room = [], rows * _HEAD_ROW_BYTES
        for batch in cast(Iterable[pa.RecordBatch], self.batches):
            kept.append(batch)
            if (room := room - batch.nbytes) <= 0:
                break
        return pa.Table.from_batches(kept, self.schema)[:rows]

    def integer_ids(self) -> list[str]:
        kinds = {one.name: getattr(one.type, "value_type", one.type) for one in self.schema}
        return [name for name in kinds if name in ID_COLUMNS and pa.types.is_integer(kinds[name])]

    def frame(self, spark: SparkSession, notes: dict[str, object] | None = None) -> DataFrame:
        if isinstance(self.batches, Dataset):
            return frame_of(spark, self.batches, self.schema, notes)
        return from_table(spark, self.whole())


@dataclass
class Written:
    """What was counted while a table was written, for the record and for checking the files."""

    rows: int = 0
    lists: int = 0  # rows of rank 1
    fillers: int = 0
    lists_of_fillers: int = 0  # with nothing else
    borrowed: int = 0  # those of them that start with a like name
    first_rows: list[Row] = field(default_factory=list)
    listed: list[pa.Array] = field(default_factory=list)  # accounts with a list, for Mahout
    files: list[str] = field(default_factory=list)

    def noting(self, batches: Iterable[pa.RecordBatch], kind: str) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            if not self.rows:
                self.first_rows = batch.slice(0, FIRST_ROWS).to_pylist()
            self.rows += len(batch)
            if "rank" in batch.schema.names:
                firsts = np.flatnonzero(to_numpy(batch["rank"]) == 1)
                self.lists += len(firsts)
                if "reason" in batch.schema.names:
                    is_filler = _fillers(batch)
                    self.fillers += int(np.count_nonzero(is_filler))
                    bare = firsts[np.logical_and.reduceat(is_filler, firsts)]
                    self.lists_of_fillers += len(bare)
                    reasons = take(batch["reason"], bare)
                    self.borrowed += reasons.to_pylist().count("alike")
                if kind == "mahout":
                    self.listed.append(take(batch["account"], firsts))
            yield formats.prepared(batch, kind)

    def coverage(self, asked: int) -> dict[str, int]:
        """Of so many accounts or users."""
        return {
            "own": self.lists - self.lists_of_fillers,
            "borrowed": self.borrowed,
            "fillers": self.lists_of_fillers - self.borrowed,
            "none": asked - self.lists,
        }

    @classmethod
    def total(cls, parts: list["Written"]) -> "Written":
        return cls(
            sum(part.rows for part in parts),
            sum(part.lists for part in parts),
            sum(part.fillers for part in parts),
            sum(part.lists_of_fillers for part in parts),
            sum(part.borrowed for part in parts),
            [row for part in parts for row in part.first_rows][:FIRST_ROWS],
            [accounts for part in parts for accounts in part.listed],
            [file for part in parts for file in part.files],
        )


def _fillers(lists: pa.RecordBatch) -> Array:
    """Quicker than by the text of their reason."""
    if "because" in lists.schema.names:
        return to_mask(lists["because"].is_null())
    return np.asarray(to_numpy(lists["count"]) == 0)


def write_tables(
    runtime: Runtime, tables: list[ResultTable], root: AnyPath, kind: str
) -> list[Written]:
    """Tasks write SQLite's tables as Parquet first, since only one process can fill its file."""
    own = "parquet" if kind == "sqlite" else kind
    written = [
        _write_table(runtime, table, root, formats.format_of(own, is_result=not at))
        for at, table in enumerate(tables)
    ]
    if kind == "sqlite":
        _into_database(tables, root, runtime.driver_scratch())
    return written


def _into_database(tables: list[ResultTable], root: AnyPath, scratch: str) -> None:
    """It is built in scratch, as a mounted bucket allows no writes in the middle of a file."""
    long = {name for one in tables for name in _long_ids(root / one.name, one.integer_ids())}
    as_text = long | set(ID_COLUMNS) - {"user"} if long - {"user"} else long
    parts = (sqlite.SqliteTable(one.name, one.row, _used_up(root / one.name)) for one in tables)
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        sqlite.write_database(file := Path(folder, sqlite.FILE_NAME), parts, as_text)
        with file.open("rb") as source, (root / sqlite.FILE_NAME).open("wb") as target:
            shutil.copyfileobj(source, target)


def _long_ids(folder: AnyPath, columns: list[str]) -> Iterator[str]:
    """Those of some columns of integers that hold one which JavaScript would round."""
    import pyarrow.compute as pc
    import pyarrow.parquet as pq

    for name in part_files(folder) if columns else ():
        with (folder / name).open("rb") as file:
            table = pq.ParquetFile(file).read(columns, use_threads=False)
        for column in columns:
            is_list = pa.types.is_list(table[column].type)
            ends = pc.min_max(pc.list_flatten(table[column]) if is_list else table[column]).as_py()
            if any(abs(one or 0) > sqlite.LARGEST_NUMBER for one in ends.values()):
                yield column


def _used_up(folder: AnyPath) -> Iterator[pa.Table]:
    import pyarrow.parquet as pq

    for name in part_files(folder):
        file = pq.ParquetFile(pa.BufferReader((folder / name).read_bytes()))
        yield file.schema_arrow.empty_table()
        yield from (pa.Table.from_batches([batch]) for batch in file.iter_batches())
    remove(folder)


def _write_table(runtime: Runtime, table: ResultTable, root: AnyPath, kind: str) -> Written:
    table = table.sheet() if table.sheet and kind == "csv" else table
    folder, schema = root / table.name, table.schema
    owners = table.list_owners if kind == "mahout" else None
    if owners is not None:
        formats.refuse_unless_mahout_holds(owners)
    if not isinstance(table.batches, Dataset):
        return _from_driver(table.batches, schema, folder, kind)
    if not runtime.shares_files:
        written = _from_driver(table.batches.in_turn(), schema, folder, kind)
    elif runtime.is_local and isinstance(folder, Path):
        written = _directly(table.batches, schema, folder, kind)
    else:
        written = _through_spark(runtime, table.batches, schema, folder, kind)
    parts = part_files(folder)
    if not written.rows or (kind != "parquet" and sum(parts.values()) <= ONE_FILE_BYTES):
        skipped = len(formats.header(schema, kind))
        bodies = [(folder / name).read_bytes()[skipped:] for name in parts if written.rows]
        for name in parts:
            remove(folder / name)
        _write_one(folder, 0, _encoded([], schema, kind) + b"".join(bodies), kind)
    if owners is not None:
        _add_lone_accounts(folder, owners, written)
    return written


def read_back(spark: SparkSession, folder: AnyPath, kind: str) -> DataFrame:
    reader = spark.read.format("text" if kind in formats.LINE_FORMATS else kind)
    return reader.options(**_CSV if kind == "csv" else {}).load(literal(folder))


def _add_lone_accounts(folder: AnyPath, accounts: pa.Array, written: Written) -> None:
    """In Mahout's format, an account without neighbours stands alone on its line."""
    listed = {str(account) for part in written.listed for account in part.to_pylist()}
    lines = "".join(f"{one}\n" for one in accounts.to_pylist() if str(one) not in listed)
    if lines:
        last = folder / max(part_files(folder))
        last.write_bytes(last.read_bytes() + lines.encode())


def _directly(
    batches: Dataset[pa.RecordBatch], schema: pa.Schema, folder: Path, kind: str
) -> Written:
    """In local mode, workers write the files. That saves a third of a run or more: Spark's own
    writer must load Spark SQL, and turn every Arrow batch into rows."""
    folder.mkdir(parents=True)

    def write_task(own: Iterable[pa.RecordBatch]) -> Iterator[Written]:
        written = Written()
        pending = written.noting(own, kind)
        for first in pending:
            written.files.append(f".{uuid.uuid4().hex}")  # an attempt that fails leaves it hidden
            with (folder / written.files[-1]).open("wb") as sink:
                formats.write_file(sink, chain([first], pending), schema, kind)
        yield written

    written = Written.total(batches.map_each_task(write_task).collect())
    for number, name in enumerate(written.files):
        (folder / name).rename(folder / _file_name(number, kind))
    for leftover in folder.glob(".*"):
        leftover.unlink()
    (folder / "_SUCCESS").touch()
    return written


def _through_spark(
    runtime: Runtime,
    batches: Dataset[pa.RecordBatch],
    schema: pa.Schema,
    folder: AnyPath,
    kind: str,
) -> Written:
    counted: KeyedAccumulator[Written] = runtime.accumulator()

    def note_task(task: int, own: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        written = Written()
        counted.report(task, written)
        return written.noting(own, kind)

    def count_task(own: Iterable[pa.RecordBatch]) -> Iterator[Written]:
        written = Written()
        deque(written.noting(own, kind), 0)
        yield written

    noted = batches.map_tasks(note_task)
    writer = frame_of(
        runtime.spark, noted, formats.LINES if kind in formats.LINE_FORMATS else schema
    ).write.option("maxRecordsPerFile", _MOST_LINES if kind in formats.LINE_FORMATS else MOST_ROWS)
    if kind == "parquet":
        writer.parquet(spark_name(folder))
    elif kind == "csv":
        as_it_is = {"ignoreLeadingWhiteSpace": False, "ignoreTrailingWhiteSpace": False}
        writer.options(**_CSV, **as_it_is, compression="none").format("csv").save(
            spark_name(folder)
        )
    else:
        writer.text(spark_name(folder), compression="none")
    found_by_tasks = counted.values()
    if len(found_by_tasks) < noted.tasks:  # Spark may lose the report of a task that it retried
        found_by_tasks = batches.map_each_task(count_task).collect()
    written = Written.total(found_by_tasks)
    expected = written.lists if kind in formats.LINE_FORMATS else written.rows
    found = read_back(runtime.spark, folder, kind).count() if part_files(folder) else 0
    if found != expected:
        raise StorageFault(
            f"The executors wrote {expected:,} rows, and the driver finds {found:,} of them. "
            "OUTPUT must be on storage that they all share, such as hdfs:// or s3a://."
        )
    return written


def _from_driver(
    batches: Iterable[pa.RecordBatch], schema: pa.Schema, folder: AnyPath, kind: str
) -> Written:
    written = Written()
    pending = written.noting(batches, kind)
    folder.mkdir(parents=True, exist_ok=True)
    _write_one(folder, 0, _encoded(pending, schema, kind), kind)
    for number, first in enumerate(pending, 1):
        _write_one(folder, number, _encoded(chain([first], pending), schema, kind), kind)
    return written


def _encoded(batches: Iterable[pa.RecordBatch], schema: pa.Schema, kind: str) -> bytes:
    sink = io.BytesIO()
    formats.write_file(sink, batches, schema, kind)
    return sink.getvalue()


def _write_one(folder: AnyPath, number: int, content: bytes, kind: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _file_name(number, kind)).write_bytes(content)


def part_files(folder: AnyPath) -> dict[str, int]:
    found = sorted(files_under(folder)) if folder.exists() else []
    sizes = {path.rpartition("/")[2]: size for path, size, _ in found}
    return {name: size for name, size in sizes.items() if name.startswith("part-")}


def _file_name(number: int, kind: str) -> str:
    return f"part-{number:05}.{formats.EXTENSIONS[kind]}"
