"""A stored run's tables through Spark, from wherever the cluster can read."""

import pyarrow as pa
from pyspark.sql import DataFrame

from cofollow.common.contents import main_table
from cofollow.common.record import RunRecord
from cofollow.output.records import as_damage, check_rows
from cofollow.output.writer import read_back
from cofollow.spark.dataset import Dataset
from cofollow.spark.failures import SPARK_ERRORS
from cofollow.spark.frames import batches_of, from_table, to_table
from cofollow.spark.runtime import Runtime
from cofollow.storage.paths import AnyPath


def read_table(
    runtime: Runtime, run: AnyPath, record: RunRecord, name: str, column: str | None = None
) -> pa.Table:
    """All of it, or the distinct values of one column."""
    rows = _whole(runtime, run / name, record)
    with as_damage(run / name, *SPARK_ERRORS):
        return to_table(rows.select(column).distinct() if column else rows)


def read_ranked(
    runtime: Runtime, run: AnyPath, record: RunRecord, length: int, least_count: int
) -> Dataset[pa.RecordBatch]:
    """`account, rank, neighbor, score`. A list is in one task, in order of rank."""
    folder = run / main_table(record)["name"]
    rows = _whole(runtime, folder, record)
    rows = rows.where(f"rank <= {length} AND count >= {least_count}")  # a filler has 0
    rows = rows.select("account", "rank", "neighbor", "score").repartition(runtime.cores, "account")
    batches = batches_of(rows.sortWithinPartitions("account", "rank"))
    with as_damage(folder, *SPARK_ERRORS):
        return runtime.cache(batches, now=True)  # before a nightly run can replace them


def _whole(runtime: Runtime, folder: AnyPath, record: RunRecord) -> DataFrame:
    import pyarrow.parquet as pq

    with as_damage(folder, *SPARK_ERRORS):
        if runtime.shares_files:
            rows = read_back(runtime.spark, folder, "parquet")
        else:
            rows = from_table(runtime.spark, pq.read_table(folder))
        check_rows(folder, record, rows.count())
    return rows
