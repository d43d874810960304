"""Move Arrow batches between DataFrames and blocks, as a few large rows."""

from collections.abc import Iterable, Iterator
from importlib.util import find_spec
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import BinaryType, StructField, StructType

from cofollow.common.errors import CofollowError
from cofollow.spark.connect.frame_dataset import FrameDataset
from cofollow.spark.dataset import Dataset
from cofollow.spark.internals import from_arrow_schema, java_version, to_arrow_type
from cofollow.spark.kind import is_connect
from cofollow.spark.rdd_dataset import RddDataset, rdd_of

_BATCH_ROWS = 1 << 18
_JVM_BATCH_BYTES = 64 << 20


def rows_of(frame: DataFrame) -> Dataset[tuple[Any, ...]]:
    """For rows that are large already, such as whole files."""
    return RddDataset(frame.rdd.map(tuple))


def batches_of(frame: DataFrame) -> Dataset[pa.RecordBatch]:
    if is_connect(frame):
        return FrameDataset.of_batches(frame)
    _check_arrow(frame.sparkSession)

    def to_rows(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            yield pa.record_batch([pa.array([_serialized(batch)], pa.binary())], ["data"])

    return rows_of(frame.mapInArrow(to_rows, "data binary")).map(lambda row: _batch(row[0]))


def frame_of(
    spark: SparkSession,
    batches: Dataset[pa.RecordBatch],
    schema: pa.Schema,
    notes: dict[str, Any] | None = None,
) -> DataFrame:
    """The notes stay in the plan of every frame that is made from this one."""

    if isinstance(batches, FrameDataset):
        return batches.as_frame(from_arrow_schema(schema))

    def from_rows(rows: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for row in rows:
            yield from (_batch(data.as_buffer()) for data in row.column(0).drop_null())

    def to_rows(batch: pa.RecordBatch) -> list[tuple[bytes | None]]:
        data = _serialized(batch)
        return [(data,), *[(None,)] * (most_rows * len(data) // _JVM_BATCH_BYTES)]

    _check_arrow(spark)
    # Spark 3.5 cuts batches by rows alone, so empty rows make a large value weigh more.
    most_rows = _rows_in_a_batch(spark) if spark.version < "4" else 0
    rows: Any = rdd_of(batches.flat_map(to_rows))
    data = StructType([StructField("data", BinaryType(), metadata=notes)])
    blobs = spark.createDataFrame(rows, data, verifySchema=False)
    return blobs.mapInArrow(from_rows, from_arrow_schema(schema))


def _rows_in_a_batch(spark: SparkSession) -> int:
    return min(int(str(spark.conf.get("spark.sql.execution.arrow.maxRecordsPerBatch"))), 100_000)


def _check_arrow(spark: SparkSession) -> None:
    """What Spark 3.5 needs for Arrow. Local files do without."""
    if spark.version >= "4":
        return
    if not find_spec("distutils"):
        message = "On Python 3.12 or later, Spark 3.5 needs setuptools, on the workers too."
        raise CofollowError(f"{message} Install it.", "usage")
    if java_version(spark.sparkContext) >= 21:
        message = "Spark 3.5 cannot pass DataFrames to Python on Java 21 or later."
        raise CofollowError(f"{message} Use Java 17, or Spark 4.", "usage")


def _serialized(batch: pa.RecordBatch) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    return bytes(sink.getvalue())


def _batch(data: Any) -> pa.RecordBatch:
    return pa.ipc.open_stream(data).read_next_batch()


def to_table(frame: DataFrame) -> pa.Table:
    if hasattr(type(frame), "toArrow"):
        return frame.toArrow()
    # Spark 3.5 has no `toArrow`, and no `createDataFrame` of an Arrow table.
    batches = batches_of(frame.toDF(*(f"c{at}" for at in range(len(frame.columns))))).collect()
    empty = pa.schema(
        (field.name, to_arrow_type(field.dataType)) for field in frame.schema
    ).empty_table()
    return pa.Table.from_batches(batches).rename_columns(frame.columns) if batches else empty


def from_table(spark: SparkSession, table: pa.Table) -> DataFrame:
    if hasattr(DataFrame, "toArrow"):
        return spark.createDataFrame(table)
    plain = table.rename_columns([f"c{at}" for at in range(table.num_columns)])
    batches = plain.to_batches(_BATCH_ROWS)
    tasks = max(1, min(len(batches), spark.sparkContext.defaultParallelism))
    blocks: Dataset[pa.RecordBatch] = RddDataset(
        spark.sparkContext.parallelize(list(map(_serialized, batches)), tasks).map(_batch)
    )
    return frame_of(spark, blocks, plain.schema).toDF(*table.column_names)
