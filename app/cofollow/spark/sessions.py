"""The runtime that suits a session: classic Spark, or Spark Connect."""

from collections.abc import Callable

from pyspark.sql import SparkSession

from cofollow.spark import runtime
from cofollow.spark.connect import runtime as connect
from cofollow.spark.kind import is_connect
from cofollow.spark.runtime import LOG, Runtime


def start_runtime(
    spark: SparkSession,
    max_disk: int | None = None,
    announce: Callable[[str], None] = LOG.info,
    work_dir: str | None = None,
) -> Runtime:
    if is_connect(spark):
        return connect.ConnectRuntime(spark, max_disk, announce, work_dir)
    return Runtime(spark, max_disk, announce)


def release(spark: SparkSession) -> None:
    """Free what cofollow has cached in a session.

    Results stay valid, and are computed again when they are next used. The files of broadcasts may
    stay until the session ends. Under Spark Connect it removes the blocks in `work_dir`, and
    results that need those can no longer be read.

    Args:
        spark: The session.
    """
    (connect if is_connect(spark) else runtime).release(spark)
