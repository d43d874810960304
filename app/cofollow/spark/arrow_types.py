"""Arrow and pandas tables in types that Spark has. A time with no zone is UTC."""

from contextlib import suppress
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from cofollow.common.errors import CofollowError
from cofollow.spark.frames import from_table


def is_local_table(value: object) -> bool:
    """A pandas, Polars or Arrow table."""
    maker = type(value).__module__.partition(".")[0]
    is_frame = maker in ("pandas", "polars") and type(value).__name__ in ("DataFrame", "LazyFrame")
    return is_frame or isinstance(value, pa.Table | pa.RecordBatch)


def local_frame(spark: SparkSession, given: Any) -> DataFrame:
    if type(given).__module__.startswith("pandas"):
        table = _from_pandas(given)
    else:
        table = pa.table(given.collect() if hasattr(given, "collect") else given)
    columns = [for_spark(_signed(column)) for column in table.columns]
    return from_table(spark, pa.table(columns, table.column_names))


def spark_type(kind: pa.DataType) -> pa.DataType:
    """Text stands in for what Spark lacks."""
    types = pa.types
    if types.is_dictionary(kind):
        return spark_type(kind.value_type)
    if types.is_timestamp(kind):
        return pa.timestamp("us", "UTC")
    if types.is_date(kind):
        return pa.date32()
    if types.is_duration(kind):
        return pa.duration("us")
    if types.is_unsigned_integer(kind):
        return pa.decimal128(20) if kind == pa.uint64() else pa.int64()
    if types.is_float16(kind):
        return pa.float32()
    if types.is_struct(kind):
        return pa.struct([(one.name, spark_type(one.type)) for one in kind])
    if types.is_map(kind):
        return pa.map_(spark_type(kind.key_type), spark_type(kind.item_type))
    if types.is_nested(kind):
        return pa.list_(spark_type(kind.value_type))
    if "binary" in str(kind) or isinstance(kind, pa.BaseExtensionType):
        return pa.binary()
    is_number = types.is_integer(kind) or types.is_floating(kind) or types.is_decimal128(kind)
    return kind if is_number or types.is_boolean(kind) else pa.string()


def for_spark(column: Any, kind: pa.DataType | None = None) -> Any:
    if pa.types.is_dictionary(column.type) and str(column.type.value_type) == "string_view":
        column = column.cast(pa.dictionary(column.type.index_type, pa.string()))
    kind = spark_type(column.type if kind is None else kind)
    return column.cast(kind, safe=False)  # nanoseconds are dropped


def _signed(column: pa.ChunkedArray) -> pa.ChunkedArray:
    try:
        return column.cast(pa.int64()) if column.type == pa.uint64() else column
    except pa.ArrowInvalid:
        return column


def _from_pandas(frame: Any) -> pa.Table:
    import pandas as pd

    if any(isinstance(kind, pd.SparseDtype) for kind in frame.dtypes):  # which Arrow lacks
        dense = [pd.Series(column.to_numpy(), name=name) for name, column in frame.items()]
        frame = pd.concat(dense, axis=1)
    try:
        table = pa.Table.from_pandas(frame, preserve_index=False)
    except (pa.ArrowException, ValueError) as error:
        raise CofollowError(f"The pandas table has a column of mixed types: {error}") from None
    for at, column in enumerate(table.columns):
        # pandas turns integers into floats where some are missing.
        if column.type == pa.float64() and column.null_count:
            with suppress(pa.ArrowInvalid):
                if frame.iloc[:, at].abs().max() < 2**53:
                    table = table.set_column(at, table.column_names[at], column.cast(pa.int64()))
    return table
