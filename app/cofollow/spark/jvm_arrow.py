"""Arrow batches straight out of a classic DataFrame, and straight into one.

`mapInArrow` would take every byte across to Python, back, and across again. These private calls are
those of `toPandas` and of SparkR. A batch is an IPC message without its schema.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import pyarrow as pa
from pyspark.serializers import NoOpSerializer
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StructType

from cofollow.spark.internals import jvm

if TYPE_CHECKING:  # a Connect client has none
    from pyspark import RDD

_LARGE_TYPES = "spark.sql.execution.arrow.useLargeVarTypes"


def messages_of(frame: DataFrame) -> tuple[RDD[bytes], pa.Schema]:
    from pyspark import RDD

    spark = frame.sparkSession
    execution = jvm(spark.sparkContext).org.apache.spark.sql.execution
    # As in `frame.rdd`, this gives the session's settings to the tasks.
    settings = spark._jsparkSession.sessionState().conf()
    messages = execution.SQLExecutionRDD(frame._jdf.toArrowBatchRdd(), settings)
    is_large = str(spark.conf.get(_LARGE_TYPES, "false")).lower() == "true"
    schema = layout_of(spark, frame.schema, is_large)
    return RDD(messages.toJavaRDD(), spark.sparkContext, NoOpSerializer()), schema


def frame_of_messages(spark: SparkSession, messages: RDD[bytes], schema: StructType) -> DataFrame:
    """Each must have the `layout_of` the schema."""
    utilities = jvm(spark.sparkContext).org.apache.spark.sql.api.r.SQLUtils
    raw = messages._reserialize(NoOpSerializer())._jrdd
    return DataFrame(
        utilities.toDataFrame(raw, _in_jvm(spark, schema), spark._jsparkSession), spark
    )


def layout_of(spark: SparkSession, schema: StructType, is_large: bool = False) -> pa.Schema:
    """The JVM's own Arrow schema, as any other could misread the bytes."""
    java = jvm(spark.sparkContext)
    sink, zone = java.java.io.ByteArrayOutputStream(), spark.conf.get("spark.sql.session.timeZone")
    settings = [zone, False, *[is_large] * (spark.version >= "4")]
    arrow = java.org.apache.spark.sql.execution.arrow
    arrow.ArrowBatchStreamWriter(_in_jvm(spark, schema), sink, *settings)  # which starts with it
    return pa.ipc.read_schema(pa.py_buffer(bytes(sink.toByteArray())))


def _in_jvm(spark: SparkSession, schema: StructType) -> Any:
    return spark._jsparkSession.parseDataType(schema.json())
