"""The only module that touches Spark's private API, but for the launcher's worker daemon."""

from __future__ import annotations

import atexit
import sys
from collections.abc import Callable, Iterator
from itertools import islice
from subprocess import Popen
from typing import IO, TYPE_CHECKING, Any, TypeVar

import pyarrow as pa
from pyspark.serializers import BatchedSerializer, CPickleSerializer
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas import types
from pyspark.sql.types import DataType, StructType, TimestampType

if TYPE_CHECKING:  # a Connect client has none
    from pyspark import RDD, SparkContext

T = TypeVar("T")


def start_jvm(output: IO[bytes] | int, meanwhile: Callable[[], None]) -> Popen[bytes]:
    """Run spark-submit with PYSPARK_SUBMIT_ARGS. Its JVM ends when this process does."""
    from pyspark import SparkContext, java_gateway

    def launch(*arguments: Any, **settings: Any) -> Popen[bytes]:
        process = Popen(*arguments, **settings)
        meanwhile()  # PySpark would only wait
        return process

    vars(java_gateway)["Popen"] = launch
    try:
        gateway = java_gateway.launch_gateway(popen_kwargs={"stdout": output, "stderr": output})
    finally:
        vars(java_gateway)["Popen"] = Popen
    SparkContext._ensure_initialized(gateway=gateway)
    process: Popen[bytes] = gateway.proc
    return process


def submitted_settings() -> dict[str, str]:
    """What spark-submit was given, before there is a context."""
    from pyspark import SparkConf, SparkContext

    SparkContext._ensure_initialized()
    return dict(SparkConf().getAll())


def leave_checkpoints_at_exit() -> None:
    """A Connect client frees each by a call, which hangs once Python has stopped its threads.

    The server frees them with the session.
    """
    from pyspark.sql.connect.plan import CachedRemoteRelation

    atexit.register(setattr, CachedRemoteRelation, "__del__", lambda _: None)


class LazySession(SparkSession):
    """Starts Spark SQL at its first use. That takes a second, and local files never need it."""

    def __init__(self, context: SparkContext) -> None:
        self._sc = context

    def __getattr__(self, name: str) -> Any:
        if "_jsc" in vars(self):
            raise AttributeError(name)
        SparkSession.__init__(self, self._sc)
        return getattr(self, name)


def hush_accumulator_server(context: SparkContext) -> None:
    """It prints a traceback when the JVM is killed."""
    context._accumulatorServer.handle_error = lambda *_: None  # type: ignore[method-assign]


def to_arrow_type(kind: DataType) -> pa.DataType:
    """Binary stands in for what Arrow cannot hold, since the column may go unused."""
    if isinstance(kind, TimestampType):  # PySpark's versions differ in how they ask for the zone
        return pa.timestamp("us", "UTC")
    try:
        return types.to_arrow_type(kind)
    except (TypeError, AssertionError):
        return pa.binary()


def from_arrow_schema(schema: pa.Schema) -> StructType:
    return types.from_arrow_schema(schema)


def worker_python(context: SparkContext) -> str:
    return context.pythonExec


def jvm(context: SparkContext) -> Any:
    return context._jvm


def java_version(context: SparkContext) -> int:
    version = jvm(context).java.lang.System.getProperty("java.specification.version")
    return int(version.removeprefix("1."))


def hadoop_settings(context: SparkContext) -> Any:
    return context._jsc.hadoopConfiguration()


def session_hadoop_settings(spark: SparkSession) -> Any:
    """With what `spark.conf.set` has added, as Spark's own readers see them."""
    return spark._jsparkSession.sessionState().newHadoopConf()


def worker_memory(context: SparkContext) -> int:
    """spark.python.worker.memory in bytes, read as PySpark's own merger reads it."""
    return int(context.emptyRDD()._memory_limit()) << 20


def scratch_folders(context: SparkContext) -> list[str]:
    utils = jvm(context).org.apache.spark.util.Utils
    return list(utils.getConfiguredLocalDirs(context._jsc.sc().conf()))


def shipped_files(context: SparkContext) -> list[str]:
    return list(context._python_includes or ())


def never_spill(records: RDD[Any]) -> None:
    """Keep `records.reduceByKey` in memory, for blocks that are already sized to fit.

    The merger compares the whole process with its limit, and only after it has read its input.
    """
    records._memory_limit = lambda: sys.maxsize  # type: ignore[method-assign]


def one_per_batch(records: RDD[T]) -> RDD[T]:
    """`cartesian` pairs whole batches, which would interleave the records of one batch."""
    return records._reserialize(BatchedSerializer(CPickleSerializer(), 1))


def compute(records: RDD[Any]) -> None:
    """Fill the cache without sending the records back through Python."""
    records._jrdd.count()


def unpersist(context: SparkContext, rdd_id: int, wait: bool) -> None:
    context._jsc.sc().unpersistRDD(rdd_id, wait)


def plan_sources(frame: DataFrame) -> Iterator[tuple[str, str]]:
    """Each "table", "path" and "schema" that a frame reads, behind any views and subqueries."""
    plan = frame._jdf.queryExecution().analyzed()
    for part in [plan, *_each(plan.subqueriesAll())]:
        for leaf in _each(part.collectLeaves()):
            kind = leaf.getClass().getSimpleName()
            if kind == "LogicalRelation":
                yield from (("table", one.qualifiedName()) for one in _each(leaf.catalogTable()))
                if leaf.relation().getClass().getSimpleName() == "HadoopFsRelation":
                    roots = leaf.relation().location().rootPaths()
                    yield from (("path", root.toString()) for root in _each(roots))
            elif kind == "HiveTableRelation":
                yield "table", leaf.tableMeta().qualifiedName()
                yield (
                    "path",
                    jvm(frame.sparkSession.sparkContext)
                    .org.apache.hadoop.fs.Path(leaf.tableMeta().location())
                    .toString(),
                )
            elif kind == "DataSourceV2Relation":
                yield "table", leaf.table().name()
                if location := leaf.table().properties().get("location"):
                    yield "path", location
            elif kind == "LogicalRDD":
                yield "schema", leaf.schema().json()
                yield from (("path", path) for path in _scanned_files(leaf.rdd()))


def _scanned_files(records: Any) -> Iterator[str]:
    pending = [records]
    while pending:
        one = pending.pop()
        if one.getClass().getSimpleName() == "FileScanRDD":
            for partition in islice(_each(one.filePartitions()), 20):
                yield partition.files()[0].toPath().toString()
        pending += [dependency.rdd() for dependency in _each(one.dependencies())]


def _each(values: Any) -> Iterator[Any]:
    """Of a Scala collection or option."""
    remaining = values.iterator()
    while remaining.hasNext():
        yield remaining.next()


def stage_counters(context: SparkContext, tag: str) -> dict[str, int]:
    """Spark's own counters, summed over the stages that ran under a job tag."""
    scala = context._jsc.sc()
    scala.listenerBus().waitUntilEmpty(10_000)
    tracker = context.statusTracker()
    jobs = [tracker.getJobInfo(job) for job in scala.statusTracker().getJobIdsForTag(tag)]
    totals = {"shuffle_bytes": 0, "spill_bytes": 0, "fetch_bytes": 0, "tasks": 0}
    for stage_id in {stage for job in jobs if job for stage in job.stageIds}:
        if tracker.getStageInfo(stage_id):  # Spark forgets old stages
            stage = scala.statusStore().lastStageAttempt(stage_id)
            totals["shuffle_bytes"] += stage.shuffleWriteBytes()
            totals["spill_bytes"] += stage.diskBytesSpilled()
            totals["fetch_bytes"] += stage.shuffleReadBytes()
            totals["tasks"] += stage.numCompleteTasks()
    return totals
