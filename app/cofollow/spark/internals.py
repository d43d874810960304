"""The uses of Spark's private API, but for those of `plan_sources` and of the worker daemon."""

from __future__ import annotations

import atexit
import sys
import threading
from collections.abc import Callable
from subprocess import Popen
from typing import IO, TYPE_CHECKING, Any, TypeVar

import pyarrow as pa
from pyspark.serializers import BatchedSerializer, CPickleSerializer
from pyspark.sql import SparkSession
from pyspark.sql.pandas import types
from pyspark.sql.types import DataType, StructType, TimestampType

from cofollow.spark.kind import is_connect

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


def at_exit(action: Callable[[], None]) -> None:
    """Sooner than `atexit`, by which time a Connect client's threads can no longer send."""
    threading._register_atexit(action)  # type: ignore[attr-defined]


def leave_checkpoints_at_exit() -> None:
    """A Connect client frees each by a call, which hangs once Python has stopped its threads.

    The server frees them with the session.
    """
    from pyspark.sql.connect.plan import CachedRemoteRelation

    atexit.register(setattr, CachedRemoteRelation, "__del__", lambda _: None)


class LazySession(SparkSession):
    """Starts Spark SQL at its first use. That saves a quarter of a small run on local files."""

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


def default_file_system(spark: SparkSession) -> str | None:
    """None if this process cannot reach the cluster's storage, and has only its own disk."""
    if is_connect(spark):
        return None
    return str(spark.sparkContext._jsc.hadoopConfiguration().get("fs.defaultFS"))


def session_hadoop_settings(spark: SparkSession) -> Any:
    """With what `spark.conf.set` has added, as Spark's own readers see them."""
    return spark._jsparkSession.sessionState().newHadoopConf()


def worker_memory(context: SparkContext) -> int:
    """spark.python.worker.memory in bytes, read as PySpark's own merger reads it."""
    return int(context.emptyRDD()._memory_limit()) << 20


def cache_bytes(context: SparkContext) -> int:
    """The most that the present executors can cache."""
    statuses, total = context._jsc.sc().getExecutorMemoryStatus().valuesIterator(), 0
    while statuses.hasNext():
        total += statuses.next()._1()
    return total


def memory_beside_heap(context: SparkContext) -> int:
    """Of the driver's machine, or of its container, whose limit Java knows."""
    java = jvm(context)
    system = java.java.lang.management.ManagementFactory.getOperatingSystemMXBean()
    # Py4J finds no method of a class that Java hides, even one of its public interface.
    reflection = java.org.apache.commons.lang3.reflect.MethodUtils
    total = reflection.invokeMethod(system, "getTotalPhysicalMemorySize")
    return int(total - java.java.lang.Runtime.getRuntime().maxMemory())


def scratch_folders(context: SparkContext) -> list[str]:
    utils = jvm(context).org.apache.spark.util.Utils
    return list(utils.getConfiguredLocalDirs(context._jsc.sc().conf()))


def temporary_folder(context: SparkContext) -> str:
    return str(context._temp_dir)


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
