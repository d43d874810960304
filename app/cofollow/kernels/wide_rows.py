"""The top kernel for so many columns that a counter for each would not stay in the cache.

A *short* row has few entries. Nearly all of them occur once, so it needs no counters. Entries with
one hash are chained, and only chains of two or more are looked at.

A *long* row is counted in windows of columns, which all use the same counters. Each user's list is
sorted, so a cursor takes it from one window to the next.
"""

from typing import NamedTuple

import numpy as np

from cofollow.common.arrays import Array
from cofollow.kernels.heaps import LAST_INDEX, Heaps, floor_of
from cofollow.kernels.jit import copy_below, helper, kernel, prefetch, signed
from cofollow.kernels.offering import (
    CellRanker,
    RowSide,
    cell_score,
    first_in_reach,
    forget_failures,
    has_failed,
    mark_excluded,
    offer_cell,
    offer_listed,
    offer_single,
    set_excluded,
    starting_floor,
)
from cofollow.kernels.row_counting import (
    GATHERED_CELLS,
    RowCounter,
    RowUsers,
    add_and_list,
    gather,
    gather_weight,
    new_counter,
    users_of,
)
from cofollow.kernels.user_lists import (
    AHEAD,
    BLOCK,
    UserLists,
    ask_for,
    counted_length,
    first_from,
    weight_of,
)

MOST_CHAINED = 1 << 15  # entries of a short row
WINDOW_CELLS = 1 << 20
_SLOTS_FOR_AN_ENTRY = 4  # at least
_FIRST_WINDOW_SHARE, _WINDOW_GROWTH = 256, 8
_BLOCKS_AHEAD, _FAR_BLOCKS_AHEAD = 4, 16  # the processor finds a list's stream too late
_SCATTER = np.uint32(0x9E3779B1)
_CEILING = 2**32 - 1  # of a counter


class _Tables(NamedTuple):
    """Entries are numbered from 1, so that 0 is none."""

    most_chained: int
    newest: Array  # by hash: the last entry with it
    earlier: Array  # by entry: the one before it with its hash
    colliding: Array  # the entries that have one
    in_list: Array  # the ID indexes that a row's list holds
    cursors: Array  # for each user of a row: the next word of its list, and the end of that


def offer_wide_rows(
    chosen: Array, rows: RowSide, lists: UserLists, ranker: CellRanker, best: Heaps
) -> None:
    """Offer the chosen rows their neighbours."""
    counter = new_counter(lists, WINDOW_CELLS, np.uint32, MOST_CHAINED)
    room, most_users = len(counter.gathered) + 1, int(rows.users.lengths().max(initial=0))
    sizes = (2 * _SLOTS_FOR_AN_ENTRY * room, room, room, best.scores.shape[1], 2 * most_users)
    tables = _Tables(MOST_CHAINED, *(np.empty(size, np.uint32) for size in sizes))
    _offer_rows(chosen, rows, counter, tables, ranker, best)


@kernel
def _offer_rows(
    chosen: Array,
    rows: RowSide,
    counter: RowCounter,
    tables: _Tables,
    ranker: CellRanker,
    best: Heaps,
) -> None:
    lists, count_base = counter.lists, 0
    for row in chosen:
        visits = users_of(rows.users.starts, rows.users.items, row)
        users, first = visits.own, 0
        floor = starting_floor(row, users, rows, lists, ranker, best)
        set_excluded(row, rows, lists, ranker, True)
        if len(users) > 1:
            first = first_in_reach(row, users, lists, ranker, floor)
            forget_failures(len(users), ranker)
            turn = size = 0
            if len(users) * lists.usual_length <= 4 * tables.most_chained:  # or it is surely long
                turn, size = gather(visits, 0, first, tables.most_chained, counter)
            if turn == len(users):
                _offer_chains(row, size, counter, tables, ranker, floor, best)
            else:
                count_base = _offer_windows(
                    row, visits, first, counter, tables.cursors, count_base, ranker, floor, best
                )
        if ranker.min_count == 1:
            size = _exclude_listed(row, tables.in_list, ranker, best)
            offer_single(row, users, lists, counter.counts[:0], ranker, first, 0, floor, best)
            for account in tables.in_list[:size]:
                mark_excluded(account, ranker, False)
        set_excluded(row, rows, lists, ranker, False)


@helper
def _exclude_listed(row: int, in_list: Array, ranker: CellRanker, best: Heaps) -> int:
    """So that none is offered again with a count of 1. Any other that was counted would fail."""
    for slot in range(best.sizes[row]):
        in_list[slot] = LAST_INDEX - (best.keys[row, slot] & LAST_INDEX)
        mark_excluded(in_list[slot], ranker, True)
    return signed(best.sizes[row])


@helper
def _offer_chains(
    row: int,
    size: int,
    counter: RowCounter,
    tables: _Tables,
    ranker: CellRanker,
    floor: float,
    best: Heaps,
) -> None:
    """Offer the columns that were gathered twice or more."""
    columns, earlier, bits = counter.gathered, tables.earlier, 1
    while 1 << bits < _SLOTS_FOR_AN_ENTRY * size:
        bits += 1
    tables.newest[: 1 << bits] = 0
    shift, found = np.uint32(32 - bits), 0
    for at in range(size):
        slot = np.uint32(columns[at] * _SCATTER) >> shift
        earlier[at + 1], tables.newest[slot] = tables.newest[slot], at + 1
        # Always write, and advance only for a collision: no branch to mispredict.
        tables.colliding[np.uint64(found)] = at + 1
        found += earlier[at + 1] > 0
    for turn in range(found - 1, -1, -1):
        last = tables.colliding[np.uint64(turn)]
        column, count, entry = columns[last - 1], 1, earlier[last]
        if column == LAST_INDEX:  # it was counted with a later entry
            continue
        weight = counter.gathered_weights[last - 1] if counter.lists.is_weighted else 0
        while entry:
            if columns[entry - 1] == column:
                columns[entry - 1], count = LAST_INDEX, count + 1
                if counter.lists.is_weighted:
                    weight += counter.gathered_weights[entry - 1]
            entry = earlier[entry]
        if count > 1 and not has_failed(signed(column), count, ranker):
            floor = offer_cell(row, signed(column), count, weight, ranker, floor, best)


@helper
def _offer_windows(
    row: int,
    visits: RowUsers,
    first: int,
    counter: RowCounter,
    cursors: Array,
    count_base: int,
    ranker: CellRanker,
    floor: float,
    best: Heaps,
) -> int:
    """Returns the new `count_base`, at or below which a counter is empty."""
    lists, users, heaviest = counter.lists, visits.own, 0
    for turn in range(len(users)):
        ask_for(lists, visits.later[turn])
        start = signed(users[turn]) + 1
        stop = start + counted_length(lists, users[turn])
        if first:
            start += first_from(lists.words[start:stop], first)
        cursors[2 * turn], cursors[2 * turn + 1] = start, stop
        heaviest = max(heaviest, weight_of(lists, users[turn]))
    start, width = first, len(counter.counts)
    while _is_any_in_reach(row, len(users), heaviest, start, width, lists, ranker, floor):
        stop = _window_end(start, width, lists)
        least = _least_count(row, len(users), heaviest, stop - 1, ranker, floor)
        if count_base + len(users) > _CEILING:
            counter.counts[:] = count_base = 0
        found = turn = 0
        while turn < len(users):
            turn, size = _gather_window(users, turn, stop, cursors, counter)
            found = add_and_list(counter, size, start, count_base, least, found)
        highest = offer_listed(row, counter, ranker, found, count_base, start, floor, best)
        count_base += max(highest, least - 1)
        start, floor = stop, floor_of(best, row, floor)
    return count_base


@helper
def _window_end(start: int, width: int, lists: UserLists) -> int:
    """The first windows are narrow, as followers fall fast there and the bounds would be loose."""
    stop = max(width // _FIRST_WINDOW_SHARE + 1, _WINDOW_GROWTH * start)
    return min(stop, start + width, lists.counted_columns)


@helper
def _is_any_in_reach(
    row: int,
    users: int,
    heaviest: int,
    start: int,
    width: int,
    lists: UserLists,
    ranker: CellRanker,
    floor: float,
) -> bool:
    """From a column on. No count exceeds the column's followers."""
    while start < lists.counted_columns:
        most, start = min(users, signed(ranker.followers[start])), _window_end(start, width, lists)
        is_enough = most >= max(2, ranker.min_count)
        if is_enough and cell_score(row, start - 1, most, most * heaviest, ranker) >= floor:
            return True
    return False


@helper
def _least_count(
    row: int, users: int, heaviest: int, column: int, ranker: CellRanker, floor: float
) -> int:
    """That a column needs, and so every column before it. It is at most `users`."""
    low, high = min(max(2, ranker.min_count), users), users
    while low < high:
        middle = min(2 * low, (low + high) >> 1)  # it is usually small
        if cell_score(row, column, middle, middle * heaviest, ranker) < floor:
            low = middle + 1
        else:
            high = middle
    return low


@helper
def _gather_window(
    users: Array, turn: int, stop: int, cursors: Array, counter: RowCounter
) -> tuple[int, int]:
    """As `gather`, from each user's cursor up to column `stop`."""
    words, size = counter.lists.words, 0
    while turn < len(users) and size < GATHERED_CELLS:
        ahead = signed(cursors[np.uint64(2 * min(turn + AHEAD, len(users) - 1))])
        for block in range(_BLOCKS_AHEAD):
            prefetch(words, ahead + block * BLOCK)
        at, end = signed(cursors[np.uint64(2 * turn)]), signed(cursors[np.uint64(2 * turn + 1)])
        begin, taken = size, BLOCK
        while taken == BLOCK:
            prefetch(words, at + _BLOCKS_AHEAD * BLOCK)
            prefetch(words, at + _FAR_BLOCKS_AHEAD * BLOCK)
            taken = copy_below(words, at, end - at, stop, counter.gathered, size)
            at, size = at + taken, size + taken
        gather_weight(users[turn], begin, size - begin, counter)
        cursors[np.uint64(2 * turn)] = at
        turn += 1
    return turn, size
