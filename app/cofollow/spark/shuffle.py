"""`reduceByKey`, with a count of the records that pass through it."""

import operator
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from pyspark import RDD

from cofollow.spark import internals
from cofollow.spark.measure import phase_tally

T = TypeVar("T")


def reduce_records(
    records: RDD[tuple[int, T]],
    combine: Callable[[T, T], T],
    partitions: int,
    *,
    partition_of: Callable[[int], int] = int,
    may_spill: bool = False,
) -> RDD[tuple[int, T]]:
    """Combine by key, into partition `partition_of(key) % partitions`."""
    tally = phase_tally(records.context)
    on_map_side: Counter[str] = Counter()  # each task has its own copy, which both closures share

    def count_mapped(task: int, mapped: Iterable[tuple[int, T]]) -> Iterator[tuple[int, T]]:
        tally.report(("map", task), on_map_side)
        count = 0
        for record in mapped:
            count += 1
            yield record
        on_map_side["records_mapped"] = count

    def count_combined(key: int) -> int:
        on_map_side["records_combined"] += 1
        return partition_of(key)

    def count_reduced(task: int, reduced: Iterable[tuple[int, T]]) -> Iterator[tuple[int, T]]:
        count = 0
        for record in reduced:
            count += 1
            yield record
        tally.report(("reduce", task), {"records_reduced": count})

    mapped = records.mapPartitionsWithIndex(count_mapped)
    if not may_spill:
        internals.never_spill(mapped)
    reduced = mapped.reduceByKey(combine, partitions, count_combined)
    return reduced.mapPartitionsWithIndex(count_reduced)


def group_blocks(
    blocks: RDD[tuple[int, T]], partitions: int, keys_per_partition: int = 1
) -> RDD[tuple[int, list[T]]]:
    """Bring together the blocks of each key. Keys count from 0, and fill partitions in order."""
    return reduce_records(
        blocks.mapValues(lambda block: [block]),
        operator.iadd,
        partitions,
        partition_of=lambda key: key // keys_per_partition,
    )


def sliced_cartesian(slices: int, left: RDD[Any], right: RDD[Any] | None = None) -> RDD[Any]:
    """A task for each slice of each left partition, which meets every right record in turn.

    Records are `((slice, left), right)`, or `(slice, left)` alone. Tasks read the same
    partitions again, so nothing is shuffled twice.
    """
    sliced = left.context.parallelize(range(slices), slices).cartesian(left)
    return sliced if right is None else sliced.cartesian(right.coalesce(1))
