"""`reduceByKey`, with a count of the records that pass through it."""

import operator
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from pyspark import RDD

from cofollow.spark import internals
from cofollow.spark.measure import count_records_in_phase
from cofollow.spark.tally import Tally

Record = tuple[int, Any]


def reduce_records(
    records: RDD[Record],
    combine: Callable[[Any, Any], Any],
    partitions: int,
    *,
    place: Callable[[int], int] = int,
    may_spill: bool = False,
) -> RDD[Record]:
    """Combine by key, into partition `place(key) % partitions`."""
    tally = Tally(records.context)
    count_records_in_phase(tally)
    on_map_side: Counter[str] = Counter()  # each task has its own copy, which both closures share

    def count_mapped(task: int, mapped: Iterable[Record]) -> Iterator[Record]:
        tally.report(("map", task), on_map_side)
        count = 0
        for record in mapped:
            count += 1
            yield record
        on_map_side["mapped"] = count

    def place_combined(key: int) -> int:
        on_map_side["combined"] += 1
        return place(key)

    def count_reduced(task: int, reduced: Iterable[Record]) -> Iterator[Record]:
        count = 0
        for record in reduced:
            count += 1
            yield record
        tally.report(("reduce", task), {"reduced": count})

    mapped = records.mapPartitionsWithIndex(count_mapped)
    if not may_spill:
        internals.never_spill(mapped)
    reduced = mapped.reduceByKey(combine, partitions, place_combined)
    return reduced.mapPartitionsWithIndex(count_reduced)


def gather(blocks: RDD[Record], partitions: int) -> RDD[tuple[int, list[Any]]]:
    """Bring together the blocks of each key. Key k lands in partition k."""
    return reduce_records(blocks.mapValues(lambda block: [block]), operator.iadd, partitions)


def cached(records: RDD[Any]) -> RDD[Any]:
    """Compute once and keep in memory. What does not fit is computed again, never written."""
    internals.compute(records.cache())
    return records


def each_with_all(slices: int, left: RDD[Any], right: RDD[Any] | None = None) -> RDD[Any]:
    """A task for each slice of each left partition, which meets every right record in turn.

    Records are `((slice, left), right)`, or `(slice, left)` alone. Tasks read the same
    partitions again, so nothing is shuffled twice.
    """
    sliced = left.context.parallelize(range(slices), slices).cartesian(left)
    return sliced if right is None else sliced.cartesian(right.coalesce(1))
