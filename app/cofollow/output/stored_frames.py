"""A stored run's tables through Spark, from wherever the cluster can read."""

from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa
from pyspark.sql import DataFrame

from cofollow.common.contents import main_table
from cofollow.common.record import RunRecord
from cofollow.output.records import check_rows, damaged
from cofollow.output.writer import read_back
from cofollow.spark.blocks import Blocks
from cofollow.spark.failures import SPARK_ERRORS, spark_cause
from cofollow.spark.frames import batches_of, from_table, to_table
from cofollow.spark.runtime import Runtime
from cofollow.storage.paths import AnyPath


def read_table(
    runtime: Runtime, run: AnyPath, record: RunRecord, name: str, column: str | None = None
) -> pa.Table:
    """All of it, or the distinct values of one column."""
    rows = _whole(runtime, run / name, record)
    with _as_damage(run / name):
        return to_table(rows.select(column).distinct() if column else rows)


def read_ranked(
    runtime: Runtime, run: AnyPath, record: RunRecord, length: int, least_count: int
) -> Blocks[pa.RecordBatch]:
    """`account, rank, neighbor, score`. A list is in one task, in order of rank."""
    folder = run / main_table(record)["name"]
    rows = _whole(runtime, folder, record)
    rows = rows.where(f"rank <= {length} AND count >= {least_count}")  # a filler has 0
    rows = rows.select("account", "rank", "neighbor", "score").repartition(runtime.cores, "account")
    batches = batches_of(rows.sortWithinPartitions("account", "rank"))
    with _as_damage(folder):
        return runtime.cache(batches, now=True)  # before a nightly run can replace them


def _whole(runtime: Runtime, folder: AnyPath, record: RunRecord) -> DataFrame:
    import pyarrow.parquet as pq

    with _as_damage(folder):
        if runtime.shares_files:
            rows = read_back(runtime.spark, folder, "parquet")
        else:
            rows = from_table(runtime.spark, pq.read_table(folder))
        check_rows(folder, record, rows.count())
    return rows


@contextmanager
def _as_damage(table: AnyPath) -> Iterator[None]:
    try:
        yield
    except (*SPARK_ERRORS, OSError, pa.ArrowException) as error:
        raise damaged(table, spark_cause(error)) from None
