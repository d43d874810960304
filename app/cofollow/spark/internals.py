"""The only module that touches Spark's private API."""

import sys
from collections.abc import Iterator
from typing import Any

from pyspark import RDD, SparkContext
from pyspark.serializers import BatchedSerializer, CPickleSerializer


def jvm(context: SparkContext) -> Any:
    return context._jvm


def hadoop_settings(context: SparkContext) -> Any:
    return context._jsc.hadoopConfiguration()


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


def one_per_batch(records: RDD[Any]) -> RDD[Any]:
    """`cartesian` pairs whole batches, which would interleave the records of one batch."""
    return records._reserialize(BatchedSerializer(CPickleSerializer(), 1))


def compute(records: RDD[Any]) -> None:
    """Fill the cache without sending the records back through Python."""
    records._jrdd.count()


def stage_counters(context: SparkContext, tag: str) -> dict[str, int]:
    """Spark's own counters, summed over the stages that ran under a job tag."""
    scala = context._jsc.sc()
    scala.listenerBus().waitUntilEmpty(60_000)
    tracker = context.statusTracker()
    jobs = [tracker.getJobInfo(job) for job in scala.statusTracker().getJobIdsForTag(tag)]
    totals = {"shuffle_bytes": 0, "spill_bytes": 0, "tasks": 0}
    for stage_id in {stage for job in jobs if job for stage in job.stageIds}:
        if tracker.getStageInfo(stage_id):  # Spark forgets old stages
            stage = scala.statusStore().lastStageAttempt(stage_id)
            totals["shuffle_bytes"] += stage.shuffleWriteBytes()
            totals["spill_bytes"] += stage.diskBytesSpilled()
            totals["tasks"] += stage.numCompleteTasks()
    return totals


def shuffle_handles(records: RDD[Any]) -> Iterator[str]:
    """The class of each shuffle's handle upstream, which decides the shuffle's writer."""
    pending = [records._jrdd.rdd()]
    while pending:
        dependencies = pending.pop().dependencies()
        for index in range(dependencies.size()):
            dependency = dependencies.apply(index)
            if dependency.getClass().getSimpleName() == "ShuffleDependency":
                yield dependency.shuffleHandle().getClass().getSimpleName()
            pending.append(dependency.rdd())
