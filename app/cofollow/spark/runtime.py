"""The session that a run uses, with its memory, its cores and the scratch disk spent so far."""

from __future__ import annotations

import logging
import math
import os
import pickle
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from pyspark.sql import DataFrame, SparkSession

from cofollow.common.errors import CofollowError
from cofollow.common.units import format_size, plural
from cofollow.spark import internals
from cofollow.spark.accumulators import KeyedAccumulator
from cofollow.spark.conf import is_dynamic, is_local_master, planned_cores
from cofollow.spark.dataset import Dataset, Shared
from cofollow.spark.executor_memory import (
    Container,
    executor_heap,
    given_overhead,
    room_on_a_machine,
    tasks_of_an_executor,
    this_machine,
)
from cofollow.spark.failures import SPARK_ERRORS
from cofollow.spark.host_copy import can_share_memory
from cofollow.spark.measure import phase_tally
from cofollow.spark.rdd_dataset import RddDataset
from cofollow.spark.shipping import ship_package
from cofollow.spark.versions import check_version

if TYPE_CHECKING:  # a Connect client has none
    from pyspark import SparkContext

T = TypeVar("T")
BLOCK_OVERHEAD = 300  # bytes of headers, framing and index for each shuffled block
_SPARKS_OWN_FILES = 20_000
_FIRST_CORES, _BYTES_FOR_A_CORE = 16, 32 << 20
_MOST_BORROWED = 3  # times the worker memory
_HEAP_FOR_A_CACHED_BYTE = 2
_CORES_FOR_A_COPY, _MOST_COPIES = 128, 8
_CACHED: list[tuple[SparkContext, Callable[[bool], None]]] = []
LOG = logging.getLogger("cofollow")


def on_disk(payload: float, blocks: int = 0) -> int:
    """Packed bytes do not compress, and the codec's framing adds a little."""
    return int(payload * 1.01) + blocks * BLOCK_OVERHEAD


def release(spark: SparkSession) -> None:
    context = spark.sparkContext
    for owner, free in _CACHED:
        if owner is context:
            free(True)
    _CACHED[:] = [entry for entry in _CACHED if entry[0] is not context]


class Runtime:
    """On classic Spark. `ConnectRuntime` replaces what needs a SparkContext."""

    shares_files = True  # whether tasks can read and write at the paths of this process
    has_rdds = True  # whether `cartesian` takes groups, and `collect` tasks
    ends_its_blocks = False  # whether what it has kept cannot be computed again after `close`
    container: Container | None = None

    def __init__(
        self,
        spark: SparkSession,
        max_disk: int | None = None,
        announce: Callable[[str], None] = LOG.info,
    ) -> None:
        self.spark, self.max_disk, self.announce = spark, max_disk, announce
        self.headings: dict[str, str] = {}  # of the input's columns, whose words errors use
        self._written, self._package_bytes = _SPARKS_OWN_FILES, 0
        self._cached: list[Callable[[bool], None]] = []
        self._for_counting: list[Dataset[Any]] = []
        self._weights: list[KeyedAccumulator[list[int]]] = []
        self.notes: list[str] = []
        self._start()

    def _start(self) -> None:
        self.context = self.spark.sparkContext
        check_version(self.context.version, "This session")
        self.memory = internals.worker_memory(self.context)
        self.is_local = is_local_master(str(self.context.master))
        self.cores: int = self.context.defaultParallelism
        self._most_cores = self.cores
        if not self.is_local:  # executors may still be on their way
            settings = self.settings()
            self.cores = self._most_cores = planned_cores(settings) or self.cores
            if is_dynamic(settings):  # its maximum is a ceiling, and may be thousands
                self.cores = min(self.cores, _FIRST_CORES)
            self.container = Container.of(settings)
        if self.container and (fitting := self.container.worker_memory(self.memory)) < self.memory:
            self.notes.append(
                f"Tasks are sized for {format_size(fitting)}, as the executors have little memory "
                f"beside their heap. For more, pass {self.container.fitting_overhead(self.memory)}."
            )
            self.memory = fitting
        self._package_bytes = ship_package(self.context, self.is_local)

    def grow_for(self, input_bytes: int) -> None:
        """Plan for as many of the cores that may come as this input can keep busy."""
        self.cores = max(self.cores, min(self._most_cores, input_bytes // _BYTES_FOR_A_CORE))

    def close(self) -> None:
        """Free what this run has cached. Executors that hold blocks are never given back."""
        with suppress(*SPARK_ERRORS, OSError):  # a dead JVM must not hide what killed it
            for free in self._cached:
                free(False)
        _CACHED[:] = [entry for entry in _CACHED if entry[1] not in self._cached]

    def distribute(self, blocks: Sequence[T], tasks: int = 1) -> Dataset[T]:
        return RddDataset(self.context.parallelize(blocks, tasks))

    def cache(self, blocks: Dataset[T], now: bool = False) -> Dataset[T]:
        return self._owning(*blocks.keep(now))

    @property
    def is_free_to_trade_disk(self) -> bool:
        """For time or for traffic."""
        return self.has_rdds and not self.max_disk

    def fits_cache(self, size: float) -> bool:
        """If not, blocks that are dear to make go on disk."""
        return size <= self.cache_room()

    def cache_room(self) -> float:
        if not self.is_free_to_trade_disk:
            return math.inf
        return self._cache_per_core * max(self.cores, self.context.defaultParallelism)

    @cached_property
    def _cache_per_core(self) -> float:
        return internals.cache_bytes(self.context) / self.context.defaultParallelism

    @cached_property
    def spare_memory(self) -> int:
        """For each core. Only in local mode is it known, and each core may run two workers."""
        if not self.is_local:
            return 0
        share = internals.memory_beside_heap(self.context) // (2 * self.cores)
        return max(0, min(share, _MOST_BORROWED * self.memory) - self.memory)

    @cached_property
    def room_for_a_copy(self) -> int:
        """The memory that an executor's workers can share. Asking may take a job."""
        if not self.has_rdds:
            return 0
        if self.container:
            return self.container.room_for_a_copy(self.memory)
        settings = self.settings()
        if self.is_local:
            beside_heap, cores = internals.memory_beside_heap(self.context), self.cores
            can_share = can_share_memory()
        else:
            asked = self.distribute([None]).map(lambda _: (*this_machine(), can_share_memory()))
            [(memory, all_cores, can_share)] = asked.collect()
            cores = min(int(settings.get("spark.executor.cores", all_cores)), all_cores)
            beside_heap = memory * cores // all_cores - executor_heap(settings)
        beside_heap = min(beside_heap, given_overhead(settings) or beside_heap)
        return room_on_a_machine(beside_heap, cores, self.memory) if can_share else 0

    @property
    def executors(self) -> int:
        """At most, when all the planned cores have come."""
        return 1 if self.is_local else math.ceil(self.cores / self._tasks_of_an_executor)

    @cached_property
    def _tasks_of_an_executor(self) -> int:
        return tasks_of_an_executor(self.settings())

    def check_container(self, cached: int) -> None:
        """Workers that outgrow the overhead must fit in the heap that the cache leaves unused."""
        if not (container := self.container):
            return
        used = min(container.heap, _HEAP_FOR_A_CACHED_BYTE * cached // self.executors)
        if container.spare(self.memory) + container.heap - used < 0:
            raise CofollowError(
                f"An executor has {format_size(container.overhead + container.python)} beside its "
                "heap, which is too little for the Python workers of "
                f"{plural(container.cores, 'core')}. "
                f"Pass {container.fitting_overhead(internals.worker_memory(self.context))}.",
                "over_budget",
            )

    def keep_on_disk(self, blocks: Dataset[T]) -> Dataset[T]:
        """At once, and counted as scratch."""
        return self._owning(*self._weighed(blocks).keep(now=True, on_disk=True))

    def hold(self, blocks: Dataset[T]) -> Dataset[T]:
        """At once and on disk, for blocks whose source may go. `release` leaves them."""
        kept, free = blocks.keep(now=True, on_disk=True)
        self._cached.append(free)
        return kept

    def hold_rows(self, frame: DataFrame) -> DataFrame:
        """Read at once, and never again. Spark frees them when no frame refers to them."""
        return frame.localCheckpoint()

    def may_cache(self) -> bool:
        return True

    def _owning(self, kept: Dataset[T], free: Callable[[bool], None]) -> Dataset[T]:
        _CACHED.append((self.context, free))
        self._cached.append(free)
        return kept

    def cache_for_counting(self, blocks: Dataset[T], on_disk: bool = False) -> Dataset[T]:
        """At once, and only until `end_counting`."""
        self._for_counting.append(kept := self.cache_for_all(blocks, on_disk))
        return kept

    def cache_for_all(self, blocks: Dataset[T], on_disk: bool = False) -> Dataset[T]:
        """At once. Every task reads them, so a large cluster has several copies to serve."""
        copies = 1 if on_disk or self.is_local else 1 + self.cores // _CORES_FOR_A_COPY
        return self._owning(*blocks.keep(True, on_disk, min(copies, _MOST_COPIES)))

    def end_counting(self) -> None:
        while self._for_counting:
            self._for_counting.pop().drop()

    def accumulator(self) -> KeyedAccumulator[Any]:
        return KeyedAccumulator(self.context)

    def phase_tally(self) -> KeyedAccumulator[Mapping[str, int]]:
        return phase_tally(self.context)

    def settings(self) -> dict[str, str]:
        return dict(self.context.getConf().getAll())

    def spent(self) -> int:
        """An upper bound on the scratch bytes written so far."""
        shuffled = sum(size for one in self._weights for [size] in one.values())
        return self._written + shuffled + self._package_bytes * (2 + self.cores)

    def charge(self, size: int) -> None:
        self._written += size

    def driver_scratch(self) -> str:
        """A folder of this process, which Spark removes when the session ends."""
        return internals.temporary_folder(self.context)

    def free_scratch(self) -> int | None:
        """Only in local mode can the driver see the executors' disks."""
        if not self.is_local:
            return None
        folders = list(filter(os.path.isdir, internals.scratch_folders(self.context)))
        disks = [os.stat(folder).st_dev for folder in folders]
        # Spark deals files evenly to the folders, so the disk that fills first sets the limit.
        limits = [
            shutil.disk_usage(folder).free * len(folders) // disks.count(disk)
            for folder, disk in zip(folders, disks, strict=True)
        ]
        return min(limits, default=None)

    def broadcast(self, value: T) -> Shared[T]:
        """Broadcast a value that pickles cheaply, and count its file."""
        self.charge(self.broadcast_bytes(len(pickle.dumps(value, 5))))
        return self.context.broadcast(value)

    def broadcast_bytes(self, size: int) -> int:
        """The driver writes a copy, and so does each executor. There is at most one a core."""
        return on_disk(size, 1) * (1 if self.is_local else 1 + self.cores)

    def group_within_budget(
        self, blocks: Dataset[tuple[int, T]], partitions: int, purpose: str
    ) -> Dataset[tuple[int, list[T]]]:
        """Group blocks that precede the prediction, within --max-disk, and note their size."""
        if self.max_disk:
            needed = self.spent() + sum(blocks.map(_block_bytes).collect())
            if needed > self.max_disk:
                raise CofollowError(
                    f"{purpose} takes the scratch disk to {format_size(needed)} at any threshold, "
                    f"and --max-disk is {format_size(self.max_disk)}. Raise it.",
                    "over_budget",
                )
        return self._weighed(blocks, 8 * partitions).group_by_key(partitions)

    def _weighed(self, blocks: Dataset[T], index_bytes: int = 0) -> Dataset[T]:
        sizes: KeyedAccumulator[list[int]] = self.accumulator()
        self._weights.append(sizes)

        def weigh(task: int, records: Iterable[T]) -> Iterator[T]:
            size = [index_bytes]
            sizes.report(task, size)
            for record in records:
                size[0] += _block_bytes(record)
                yield record

        return blocks.map_tasks(weigh)


def _block_bytes(record: Any) -> int:
    return on_disk(len(pickle.dumps(record, 5)), 1)
