"""Bring a stored table to the tasks, so that they no longer need its folder."""

import io
import zlib
from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from cofollow.common.contents import LIST_COLUMNS
from cofollow.common.errors import CofollowError
from cofollow.output.parsing import part_batches
from cofollow.output.records import as_damage, check_file, check_names, check_rows
from cofollow.output.run_files import RunFiles
from cofollow.output.writer import part_files
from cofollow.spark.dataset import Dataset
from cofollow.spark.failures import SPARK_ERRORS
from cofollow.spark.frames import batches_of, from_table
from cofollow.spark.runtime import Runtime
from cofollow.storage.paths import literal

_MOST_DRIVER_BYTES = 256 << 20  # past this, tasks read the files, and keep them on their disks


def stored_batches(
    runtime: Runtime, files: RunFiles, name: str, columns: Sequence[str]
) -> Dataset[pa.RecordBatch]:
    """Every file is checked before this returns."""
    kind, entry, place = files.format_of(name), files.entry(name), str(files.folder / name)
    if kind == "sqlite":
        kind, parts = "parquet", _sent(runtime, map(_as_parquet, files.tables(name)))
    elif files.reach == "tasks" or (runtime.shares_files and _is_large(files, name)):
        parts = _read_by_tasks(runtime, files, name)
    else:
        parts = _sent(runtime, map(bytes, files.parts(name)))

    def decoded(content: bytes) -> Iterator[pa.RecordBatch]:
        with as_damage(place):
            yield from part_batches(content, kind, entry, columns)

    batches = parts.flat_map(decoded)
    if "checksums" not in files.record:
        check_rows(files.folder / name, files.record, sum(batches.map(len).collect()))
    return batches


def list_batches(lists: object) -> Dataset[pa.RecordBatch]:
    """The `LIST_COLUMNS` of what should be the DataFrame of `similar`."""
    if not isinstance(lists, DataFrame):
        raise CofollowError("--from takes a path, a loaded run or a DataFrame.", "usage")
    if missing := [name for name in LIST_COLUMNS if name not in lists.columns]:
        message = f"--from takes the DataFrame of similar, and this one has no column {missing[0]}."
        raise CofollowError(message, "usage")
    if "segment" in lists.columns:
        message = "--from takes the lists of one segment. Filter them, and drop that column."
        raise CofollowError(message, "usage")
    kinds = {"rank": "long", "score": "double", "count": "long"}
    return batches_of(
        lists.select(*(lists[n].cast(kinds[n]) if n in kinds else n for n in LIST_COLUMNS))
    )


def whole_files(spark: SparkSession, folder: object) -> DataFrame:
    """The `path, length, content` of a table's files."""
    reader = spark.read.format("binaryFile").option("pathGlobFilter", "part-*")
    return reader.load(literal(str(folder)))


def _is_large(files: RunFiles, name: str) -> bool:
    sizes = part_files(files.folder / name) if files.reach == "all" else {}
    return sum(sizes.values()) > _MOST_DRIVER_BYTES


def _sent(runtime: Runtime, contents: Iterable[bytes]) -> Dataset[bytes]:
    parts = list(contents)
    if runtime.shares_files:
        return runtime.distribute(parts, min(len(parts), 2 * runtime.cores))
    frame = from_table(runtime.spark, pa.table({"content": parts}))  # too large for a closure
    return batches_of(frame).flat_map(lambda batch: batch["content"].to_pylist())


def _read_by_tasks(runtime: Runtime, files: RunFiles, name: str) -> Dataset[bytes]:
    folder, record = str(files.folder), files.record

    def checked(batch: pa.RecordBatch) -> Iterator[tuple[str, bytes]]:
        for path, content in zip(*(one.to_pylist() for one in batch.columns), strict=True):
            own = f"{name}/{path.rpartition('/')[2]}"
            check_file(folder, record, own, [len(content), zlib.crc32(content)])
            yield own, content

    with as_damage(files.folder / name, *SPARK_ERRORS):
        frame = whole_files(runtime.spark, files.folder / name).select("path", "content")
        parts = runtime.hold(batches_of(frame).flat_map(checked))
    check_names(folder, record, name, parts.keys().collect())
    return parts.values()


def _as_parquet(table: pa.Table) -> bytes:
    import pyarrow.parquet as pq

    pq.write_table(table, sink := io.BytesIO())
    return sink.getvalue()
