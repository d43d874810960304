"""The innermost loops of the top kernel: count one row's cells into a reusable counter."""

from typing import Any, NamedTuple

import numpy as np

from cofollow.arrays import Array
from cofollow.kernels.csr import Csr
from cofollow.kernels.jit import helper, kernel, prefetch, signed

_ITEMS_IN_A_CACHE_LINE = 16
_ITEMS_AHEAD = 512


class RowCounter(NamedTuple):
    follows: Csr
    weights: Array
    counted_columns: int  # the columns past these have one follower, and need no counting
    counted_ends: Array  # where those begin in each user's follows
    counts: Array
    sums: Array  # of weights; valid only where the count is not empty
    listed: Array


def new_counter(follows: Csr, weights: Array, followers: Array, dtype: Any) -> RowCounter:
    counted_columns, ends = len(followers), follows.starts[1:]
    # Leaving out the columns with one follower pays only if the average user has some.
    if np.count_nonzero(followers == 1) > follows.row_count():
        counted_columns, ends = int(np.count_nonzero(followers > 1)), np.empty_like(ends)
        _find_ends(follows, counted_columns, ends)
    sums = np.zeros(counted_columns if len(weights) else 0, np.int64)
    listed = np.empty(counted_columns + 1, np.uint32)
    return RowCounter(
        follows, weights, counted_columns, ends, np.zeros(len(followers), dtype), sums, listed
    )


@helper
def steps_of(users: Array, starts: Array, ends: Array) -> int:
    steps = 0
    for user in users:
        steps += ends[user] - starts[user]
    return steps


@helper
def count_plainly(users: Array, counter: RowCounter, first: int) -> None:
    """Count from column `first`, into counters that are all 0."""
    counts = counter.counts
    counter.sums[first:] = 0
    for turn in range(len(users)):
        start, stop = _span_from(first, users, turn, counter)
        columns = counter.follows.items[start:stop]
        for at in range(0, len(columns) - 3, 4):
            four = columns[at : at + 4]
            counts[four[0]] += 1
            counts[four[1]] += 1
            counts[four[2]] += 1
            counts[four[3]] += 1
        for column in columns[len(columns) & ~3 :]:
            counts[column] += 1
        if len(counter.sums):
            weight = counter.weights[users[turn]]
            for column in columns:
                counter.sums[column] += weight


@helper
def count_and_list(users: Array, counter: RowCounter, first: int, count_base: int) -> int:
    """Count from column `first`, above `count_base`, and list the cells that reach 2."""
    counts, sums, listed = counter.counts, counter.sums, counter.listed
    found = 0
    for turn in range(len(users)):
        start, stop = _span_from(first, users, turn, counter)
        columns = counter.follows.items[start:stop]
        if len(sums):
            weight = counter.weights[users[turn]]
            for column in columns:
                sums[column] = sums[column] * (counts[column] > count_base) + weight
        for column in columns:
            before = max(signed(counts[column]), count_base)
            counts[column] = before + 1
            if before == count_base + 1:
                listed[np.uint64(found)] = column
                found += 1
    return found


@helper
def list_repeated(counter: RowCounter, start: int, stop: int) -> int:
    found = 0
    for column in range(start, stop):
        counter.listed[np.uint64(found)] = column
        found += counter.counts[np.uint64(column)] > 1
    return found


@helper
def largest(values: Array) -> int:
    result = values.dtype.type(0)
    for at in range(len(values)):
        result = max(result, values[at])
    return signed(result)


@helper
def _span_from(first: int, users: Array, turn: int, counter: RowCounter) -> tuple[int, int]:
    follows, user = counter.follows, users[turn]
    if turn + 1 < len(users):  # each user's follows are far from the last one's
        start, stop = follows.starts[users[turn + 1]], counter.counted_ends[users[turn + 1]]
        for at in range(start, min(stop, start + _ITEMS_AHEAD), _ITEMS_IN_A_CACHE_LINE):
            prefetch(follows.items, at)
    start, stop = follows.starts[user], counter.counted_ends[user]
    return _search(follows.items, start, stop, first) if first else start, stop


@helper
def _search(items: Array, low: int, high: int, column: int) -> int:
    """The first position that holds `column` or more. The steps compile without a branch."""
    size = high - low
    while size > 1:
        half = size >> 1
        low += half * (items[np.uint64(low + half - 1)] < column)
        size -= half
    return low + (size > 0 and items[low] < column)


@kernel
def _find_ends(follows: Csr, column: int, ends: Array) -> None:
    for user in range(len(ends)):
        ends[user] = _search(follows.items, follows.starts[user], follows.starts[user + 1], column)
