"""Add up arrays that have an entry for each account, and that every task has one of."""

from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any, TypeVar

import numpy as np

from cofollow.common.arrays import Array
from cofollow.kernels.packing import pack_sorted, packed_bytes, unpack_sorted
from cofollow.spark.dataset import Dataset
from cofollow.spark.runtime import Runtime, on_disk

T = TypeVar("T")
MOST_COLLECTED_BYTES = 64 << 20  # past this, the driver would drown in them as tasks are added
_PARTS_FOR_A_TASK = 8


def add_up(partials: Dataset[Array], parts: int, length: int, runtime: Runtime) -> Array:
    """There are at most `parts` tasks that have any. The order of adding must not matter."""
    return add_up_beside(partials.map(lambda one: (0, one)), max, parts, length, runtime)[1]


def add_up_beside(
    partials: Dataset[tuple[T, Array]],
    combine: Callable[[T, T], T],
    parts: int,
    length: int,
    runtime: Runtime,
) -> tuple[T | None, Array]:
    """Each array comes with a small value, and those are combined in the same pass."""

    def plus(one: tuple[Any, Array], other: tuple[Any, Array]) -> tuple[Any, Array]:
        return _combined(combine, [one[0], other[0]]), one[1] + other[1]

    nothing: tuple[T | None, Array] = None, np.zeros(length, np.int64)
    if _is_collected(parts, length):
        return reduce(plus, partials.reduce_in_tasks(plus).collect(), nothing)
    tasks = _tasks(parts)
    bounds = np.arange(tasks + 1) * length // tasks

    def cut(partial: tuple[T, Array]) -> Iterator[tuple[int, Any]]:
        small, whole = partial
        for task, own in enumerate(np.split(whole, bounds[1:-1])):
            at = np.flatnonzero(own)
            yield task, (None if task else small, pack_sorted(at), own[at])

    def total(record: tuple[int, list[Any]]) -> tuple[T | None, Array]:
        task, pieces = record
        sums = np.zeros(bounds[task + 1] - bounds[task], pieces[0][2].dtype)
        for _, at, values in pieces:
            sums[unpack_sorted(at)] += values
        return _combined(combine, [piece[0] for piece in pieces]), sums

    pieces = partials.reduce_in_tasks(plus).flat_map(cut)
    found = runtime.group_within_budget(pieces, tasks, "Adding up by account").map(total).collect()
    if not found:
        return nothing
    return found[0][0], np.concatenate([sums for _, sums in found])


def adding_disk(parts: int, length: int, most_entries: int) -> int:
    """A bound on what `add_up` writes, if all arrays together have so many that are not 0."""
    if _is_collected(parts, length):
        return 0
    entries = min(parts * length, most_entries)
    return on_disk(8 * entries + packed_bytes(entries, parts * length), 3 * parts * _tasks(parts))


def _is_collected(parts: int, length: int) -> bool:
    return 8 * parts * length <= MOST_COLLECTED_BYTES


def _tasks(parts: int) -> int:
    return 1 + parts // _PARTS_FOR_A_TASK


def _combined(combine: Callable[[T, T], T], values: list[T | None]) -> T | None:
    present = [one for one in values if one is not None]
    return reduce(combine, present) if present else None
