"""A dataset as an RDD, with a count of the records that pass through `reduceByKey`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar, cast

from pyspark import StorageLevel

from cofollow.spark import internals
from cofollow.spark.conf import is_local_master
from cofollow.spark.dataset import Dataset
from cofollow.spark.measure import phase_tally

if TYPE_CHECKING:  # a Connect client has none
    from pyspark import RDD

T = TypeVar("T")
U = TypeVar("U")


@dataclass(frozen=True)
class RddDataset(Dataset[T]):
    rdd: RDD[Any]

    @property
    def tasks(self) -> int:
        return self.rdd.getNumPartitions()

    def map_tasks(self, work: Callable[[int, Iterable[T]], Iterable[U]]) -> Dataset[U]:
        return RddDataset(self.rdd.mapPartitionsWithIndex(work))

    def collect(self, tasks: Sequence[int] | None = None) -> list[T]:
        if tasks is None:
            return self.rdd.collect()
        return self.rdd.context.runJob(self.rdd, iter, list(tasks))

    def union(self, *others: Dataset[Any]) -> Dataset[T]:
        return (
            RddDataset(self.rdd.context.union([self.rdd, *map(rdd_of, others)])) if others else self
        )

    def in_one_task(self) -> Dataset[T]:
        return RddDataset(internals.one_per_batch(self.rdd).coalesce(1))

    def reduce_by_key(
        self,
        combine: Callable[[U, U], U],
        tasks: int,
        *,
        task_of: Callable[[int], int] = int,
        may_spill: bool = False,
    ) -> Dataset[tuple[int, U]]:
        tally = phase_tally(self.rdd.context)
        on_map_side: Counter[str] = Counter()  # each task has a copy, which both closures share

        def count_mapped(task: int, mapped: Iterable[Any]) -> Iterator[Any]:
            tally.report(("map", task), on_map_side)
            count = 0
            for record in mapped:
                count += 1
                yield record
            on_map_side["records_mapped"] = count

        def count_combined(key: int) -> int:
            on_map_side["records_combined"] += 1
            return task_of(key)

        def count_reduced(task: int, reduced: Iterable[Any]) -> Iterator[Any]:
            count = 0
            for record in reduced:
                count += 1
                yield record
            tally.report(("reduce", task), {"records_reduced": count})

        mapped = self.rdd.mapPartitionsWithIndex(count_mapped)
        if not may_spill:
            internals.never_spill(mapped)
        reduced = mapped.reduceByKey(combine, tasks, count_combined)
        return RddDataset(reduced.mapPartitionsWithIndex(count_reduced))

    def sliced(self, slices: int) -> Dataset[tuple[int, T]]:
        numbers = self.rdd.context.parallelize(range(slices), slices)
        return RddDataset(numbers.cartesian(internals.one_per_batch(self.rdd)))

    def cartesian(self, other: Dataset[U], groups: int = 1) -> Dataset[tuple[T, U]]:
        return RddDataset(
            self.rdd.cartesian(internals.one_per_batch(rdd_of(other)).coalesce(groups))
        )

    def keep(
        self, now: bool, on_disk: bool = False, copies: int = 1
    ) -> tuple[Dataset[T], Callable[[bool], None]]:
        """What does not fit in memory is computed again, never written unasked."""
        # The JVM gets pickles. `cache()` would serialise them again, and copy them for every read.
        level = StorageLevel(on_disk, not on_disk, False, not on_disk, copies)
        kept = internals.one_per_batch(self.rdd).persist(level)
        if now:
            internals.compute(kept)
        if on_disk and is_local_master(str(kept.context.master)):  # where no executor is ever lost
            kept.cleanShuffleDependencies(blocking=True)
        return RddDataset(kept), partial(internals.unpersist, kept.context, kept.id())

    def drop(self) -> None:
        self.rdd.unpersist()


def rdd_of(blocks: Dataset[T]) -> RDD[T]:
    return cast(RddDataset[T], blocks).rdd
