"""The innermost loops of the top kernel: count one row's cells into a reusable counter.

The lists of the row's users are first copied end to end. Counting them one by one would mispredict
a branch and wait for memory at every short list.
"""

from typing import Any, NamedTuple

import numpy as np

from cofollow.common.arrays import Array
from cofollow.kernels.jit import copy_block, helper, prefetch, signed
from cofollow.kernels.user_lists import (
    AHEAD,
    BLOCK,
    UserLists,
    ask_for,
    counted_length,
    first_from,
    weight_of,
)

SHORT_LIST = 32
GATHERED_CELLS = 1024  # they stay in the first cache
_WORDS_AHEAD, _COUNTERS_AHEAD = 512, 2 * BLOCK
_CACHED_COUNTERS = 1 << 18  # more than these are asked for before their turn


class RowUsers(NamedTuple):
    own: Array
    later: Array  # for each of them, a user whose turn comes soon, perhaps in the next row


class RowCounter(NamedTuple):
    lists: UserLists
    counts: Array
    sums: Array  # of weights; valid only where the count is not empty
    listed: Array
    gathered: Array
    gathered_weights: Array


def new_counter(lists: UserLists, columns: int, dtype: Any, most_gathered: int = 0) -> RowCounter:
    room = max(most_gathered, GATHERED_CELLS) + lists.longest + max(BLOCK, _COUNTERS_AHEAD)
    counted = min(columns, lists.counted_columns)
    return RowCounter(
        lists,
        np.zeros(columns, dtype),
        np.zeros(counted * lists.is_weighted, np.int64),
        np.empty(counted + 1, np.uint32),
        np.empty(room, np.uint32),
        np.empty(room * lists.is_weighted, np.int64),
    )


@helper
def users_of(starts: Array, positions: Array, row: int) -> RowUsers:
    own = positions[starts[row] : starts[row + 1]]
    return RowUsers(own, positions[starts[row] + AHEAD : starts[row + 1] + AHEAD])


@helper
def increments_of(users: Array, lists: UserLists) -> float:
    """For short lists an estimate, as a look at each would cost as much as counting it."""
    if lists.usual_length < SHORT_LIST:
        return len(users) * lists.usual_length
    increments = 0
    for user in users:
        increments += counted_length(lists, user)
    return float(increments)


@helper
def count_plainly(users: RowUsers, counter: RowCounter, first: int) -> None:
    """Count from column `first`, into counters that are all 0."""
    counts, turn = counter.counts, 0
    counter.sums[first:] = 0
    while turn < len(users.own):
        turn, size = gather(users, turn, first, GATHERED_CELLS, counter)
        columns = counter.gathered[:size]
        for at in range(0, size - 3, 4):
            four = columns[at : at + 4]
            counts[four[0]] += 1
            counts[four[1]] += 1
            counts[four[2]] += 1
            counts[four[3]] += 1
        for column in columns[size & ~3 :]:
            counts[column] += 1
        if len(counter.sums):
            for at in range(size):
                counter.sums[columns[at]] += counter.gathered_weights[at]


@helper
def count_and_list(users: RowUsers, counter: RowCounter, first: int, count_base: int) -> int:
    """Count from column `first`, above `count_base`, and list the cells that reach 2."""
    found = turn = 0
    while turn < len(users.own):
        turn, size = gather(users, turn, first, GATHERED_CELLS, counter)
        found = add_and_list(counter, size, 0, count_base, 2, found)
    return found


@helper
def add_and_list(
    counter: RowCounter, size: int, first_column: int, count_base: int, least: int, found: int
) -> int:
    """Count what was gathered, and list the counters that reach `least`, after `found` others."""
    counts, sums, listed = counter.counts, counter.sums, counter.listed
    for at in range(size):
        if len(counts) > _CACHED_COUNTERS:
            prefetch(counts, signed(counter.gathered[at + _COUNTERS_AHEAD]) - first_column)
        cell = np.uint32(counter.gathered[at] - np.uint32(first_column))
        before = max(signed(counts[cell]), count_base)
        counts[cell] = before + 1
        if len(sums):
            sums[cell] = sums[cell] * (before > count_base) + counter.gathered_weights[at]
        if before == count_base + least - 1:
            listed[np.uint64(found)] = cell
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
def gather(
    users: RowUsers, turn: int, first: int, most: int, counter: RowCounter
) -> tuple[int, int]:
    """Copy about `most` columns from `first` on. Returns the next turn, and how many there are."""
    lists, size = counter.lists, 0
    while turn < len(users.own) and size < most:
        ask_for(lists, users.later[turn])
        user = users.own[turn]
        start, length = signed(user) + 1, counted_length(lists, user)
        turn += 1
        if length > SHORT_LIST and turn < len(users.own):
            for at in range(0, min(counted_length(lists, users.own[turn]), _WORDS_AHEAD), BLOCK):
                prefetch(lists.words, signed(users.own[turn]) + at)
        if first:
            skipped = first_from(lists.words[start : start + length], first)
            start, length = start + skipped, length - skipped
        for block in range(0, length, BLOCK):
            copy_block(lists.words, start + block, counter.gathered, size + block)
        gather_weight(user, size, length, counter)
        size += length
    return turn, size


@helper
def gather_weight(user: int, start: int, length: int, counter: RowCounter) -> None:
    if counter.lists.is_weighted:
        weight = weight_of(counter.lists, user)
        for block in range(start, start + length, BLOCK):
            for offset in range(BLOCK):
                counter.gathered_weights[np.uint64(block + offset)] = weight
