"""A stored run's tables through Spark, from wherever the cluster can read."""

import pyarrow as pa
from pyspark.sql import DataFrame

from cofollow.common.contents import LIST_COLUMNS, main_table
from cofollow.common.errors import CofollowError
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
    folder = run / main_table(record)["name"]
    rows = _whole(runtime, folder, record)
    with as_damage(folder, *SPARK_ERRORS):  # at once, before a nightly run can replace them
        return cache_ranked(runtime, rows, length, least_count)


def cache_ranked(
    runtime: Runtime, lists: object, length: int, least_count: int
) -> Dataset[pa.RecordBatch]:
    """The `LIST_COLUMNS` of a DataFrame or an Arrow table. A list is in one task, best first."""
    rows = from_table(runtime.spark, lists) if isinstance(lists, pa.Table) else lists
    if not isinstance(rows, DataFrame):
        raise CofollowError("--from takes a path, a loaded run or a DataFrame.", "usage")
    if missing := [name for name in LIST_COLUMNS if name not in rows.columns]:
        message = f"--from takes the DataFrame of similar, and this one has no column {missing[0]}."
        raise CofollowError(message, "usage")
    rows = rows.where(f"rank <= {length} AND count >= {least_count}")  # a filler has 0
    kinds = {"rank": "long", "score": "double", "count": "long"}
    rows = rows.select(*(rows[n].cast(kinds[n]) if n in kinds else n for n in LIST_COLUMNS))
    rows = rows.repartition(runtime.cores, "account")
    rows = rows.sortWithinPartitions("account", rows["score"].desc(), "rank")
    return runtime.cache(batches_of(rows), now=True)


def _whole(runtime: Runtime, folder: AnyPath, record: RunRecord) -> DataFrame:
    import pyarrow.parquet as pq

    with as_damage(folder, *SPARK_ERRORS):
        if runtime.shares_files:
            rows = read_back(runtime.spark, folder, "parquet")
        else:
            rows = from_table(runtime.spark, pq.read_table(folder))
        check_rows(folder, record, rows.count())
    return rows
