"""Rows cross between a DataFrame and Arrow unchanged, whatever the session's settings."""

from contextlib import contextmanager
from datetime import UTC, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from cofollow.spark.frames import batches_of, frame_of
from cofollow.spark.runtime import Runtime

MAY = datetime(2024, 5, 1, 3, tzinfo=UTC)
ROWS = [
    {"a.b": n, "text": f"é{n}" if n % 3 else None, "price": Decimal(n), "at": MAY}
    | {"cart": [{"sku": str(n), "at": MAY}] * (n % 3)}
    for n in range(40)
]


@contextmanager
def setting(spark, key, value):
    spark.conf.set(f"spark.sql.{key}", value)
    try:
        yield
    finally:
        spark.conf.unset(f"spark.sql.{key}")


@pytest.mark.parametrize(
    "chosen",
    [
        ("execution.arrow.maxRecordsPerBatch", 3),
        ("execution.arrow.useLargeVarTypes", "true"),
        ("execution.arrow.compression.codec", "zstd"),
        ("session.timeZone", "America/Chicago"),
    ],
)
def test_there_and_back(spark, chosen):
    table = pa.Table.from_pylist(ROWS)
    table = table.set_column(1, "text", table["text"].cast(pa.large_string()))
    with setting(spark, *chosen):
        batches = Runtime(spark).distribute(table.to_batches(7), 2)
        frame = frame_of(spark, batches, table.schema)
        assert frame.columns == table.column_names
        assert [row.text for row in frame.collect()] == table["text"].to_pylist()
        assert [row for one in batches_of(frame).collect() for row in one.to_pylist()] == ROWS
