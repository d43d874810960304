"""Move Arrow batches between DataFrames and blocks, crossing the JVM's border once."""

from collections.abc import Iterable, Iterator
from importlib.util import find_spec
from itertools import chain
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StructField, StructType

from cofollow.common.errors import CofollowError
from cofollow.spark.connect.frame_dataset import FrameDataset
from cofollow.spark.dataset import Dataset
from cofollow.spark.internals import from_arrow_schema, java_version, to_arrow_type
from cofollow.spark.jvm_arrow import frame_of_messages, layout_of, messages_of
from cofollow.spark.kind import is_connect
from cofollow.spark.rdd_dataset import RddDataset, rdd_of

_BATCH_ROWS = 1 << 18
_JOINED_BYTES = 2 << 20


def rows_of(frame: DataFrame) -> Dataset[tuple[Any, ...]]:
    """For rows that are large already, such as whole files."""
    return RddDataset(frame.rdd.map(tuple))


def batches_of(frame: DataFrame) -> Dataset[pa.RecordBatch]:
    if is_connect(frame):
        return FrameDataset.of_batches(frame)
    _check_arrow(frame.sparkSession)
    messages, schema = messages_of(frame)
    own: Dataset[bytes] = RddDataset(messages)
    return own.map(lambda one: pa.ipc.read_record_batch(one, schema)).map_each_task(_joined)


def _joined(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Spark's are so small that the work for each batch would outweigh that for its rows."""
    waiting: list[pa.RecordBatch] = []
    rows = size = 0
    for batch in chain(batches, [None]):
        if waiting and (batch is None or rows >= _BATCH_ROWS or size >= _JOINED_BYTES):
            yield from pa.Table.from_batches(waiting).combine_chunks().to_batches()
            waiting, rows, size = [], 0, 0
        if batch is not None:
            waiting.append(batch)
            rows, size = rows + len(batch), size + batch.get_total_buffer_size()


def frame_of(
    spark: SparkSession,
    batches: Dataset[pa.RecordBatch],
    schema: pa.Schema,
    notes: dict[str, Any] | None = None,
) -> DataFrame:
    """The notes go on its first column, and stay in the plan of any frame that is made of it."""

    if isinstance(batches, FrameDataset):
        return batches.as_frame(from_arrow_schema(schema))

    _check_arrow(spark)
    fields = from_arrow_schema(schema)
    layout = layout_of(spark, fields)

    def message(batch: pa.RecordBatch) -> bytes:
        columns = [one.cast(kind) for one, kind in zip(batch.columns, layout.types, strict=True)]
        return bytes(pa.RecordBatch.from_arrays(columns, layout.names).serialize())

    # By number, as a name may have dots or come twice.
    own = [StructField(f"c{at}", one.dataType) for at, one in enumerate(fields)]
    own[0].metadata = notes or {}
    return frame_of_messages(spark, rdd_of(batches.map(message)), StructType(own)).toDF(
        *schema.names
    )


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
