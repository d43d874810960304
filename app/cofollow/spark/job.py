"""The session that a run uses, with its memory, its cores and the scratch disk spent so far."""

import logging
import os
import pickle
import shutil
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from pyspark import RDD, Broadcast
from pyspark.sql import SparkSession

from cofollow.errors import CofollowError
from cofollow.spark import internals
from cofollow.spark.measure import context_of
from cofollow.spark.shipping import ship_package
from cofollow.spark.shuffle import Record, gather
from cofollow.spark.tally import Tally
from cofollow.units import format_size

BLOCK_OVERHEAD = 300  # bytes of headers, framing and index for each shuffled block
_SPARKS_OWN_FILES = 20_000
_LOG = logging.getLogger("cofollow")


def on_disk(payload: float, blocks: int = 0) -> int:
    """Packed bytes do not compress, and the codec's framing adds a little."""
    return int(payload * 1.01) + blocks * BLOCK_OVERHEAD


class Job:
    def __init__(
        self,
        spark: SparkSession,
        max_disk: int | None = None,
        announce: Callable[[str], None] = _LOG.info,
    ) -> None:
        self.spark, self.context = spark, context_of(spark)
        self.max_disk, self.announce = max_disk, announce
        self.memory = internals.worker_memory(self.context)
        self.cores: int = self.context.defaultParallelism
        master = str(self.context.master)
        self.is_local = master == "local" or master.startswith("local[")
        self._written = _SPARKS_OWN_FILES + ship_package(self.context, self.is_local)
        self._shuffles: list[Tally] = []

    def spent(self) -> int:
        """An upper bound on the scratch bytes written so far."""
        return self._written + sum(sum(map(sum, tally.values())) for tally in self._shuffles)

    def charge(self, size: int) -> None:
        self._written += size

    def free_scratch(self) -> int | None:
        """Only in local mode can the driver see the executors' disks."""
        if not self.is_local:
            return None
        folders = internals.scratch_folders(self.context)
        # Spark deals files out evenly, so the fullest disk sets the limit.
        disks = {shutil.disk_usage(folder).free for folder in folders if os.path.isdir(folder)}
        return min(disks) * len(disks) if disks else None

    def broadcast(self, value: Any) -> Broadcast[Any]:
        """Broadcast a value that pickles cheaply, and count its file."""
        self.charge(self.broadcast_bytes(len(pickle.dumps(value, 5))))
        return self.context.broadcast(value)

    def broadcast_bytes(self, size: int) -> int:
        """The driver writes a copy, and so does each executor. There is at most one a core."""
        return on_disk(size, 1) * (1 if self.is_local else 1 + self.cores)

    def gather(self, blocks: RDD[Record], partitions: int, purpose: str) -> RDD[Any]:
        """Gather blocks that precede the prediction, within --max-disk, and note their size."""
        if self.max_disk:
            needed = self.spent() + blocks.map(_block_bytes).sum()
            if needed > self.max_disk:
                raise CofollowError(
                    f"{purpose} takes the scratch disk to {format_size(needed)} at any threshold, "
                    f"and --max-disk is {format_size(self.max_disk)}. Raise it."
                )
        tally = Tally(self.context)
        self._shuffles.append(tally)

        def weigh(task: int, records: Iterable[Record]) -> Iterator[Record]:
            sizes = [8 * partitions]
            tally.report(task, sizes)
            for record in records:
                sizes[0] += _block_bytes(record)
                yield record

        return gather(blocks.mapPartitionsWithIndex(weigh), partitions)


def _block_bytes(record: Record) -> int:
    return on_disk(len(pickle.dumps(record, 5)), 1)
