"""Count what comes after each account, one row at a time.

A *visit* is one event of the row's account, with the window of that user's events that come after
it. A user counts once for a pair, at the nearest distance.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cofollow.common.arrays import Array, typed
from cofollow.kernels.cells import Cells
from cofollow.kernels.csr import Csr
from cofollow.kernels.heaps import LAST_INDEX, Heaps, floor_of, offer
from cofollow.kernels.jit import helper, kernel, prefetch, signed
from cofollow.kernels.scores import (
    Populations,
    Score,
    Scorer,
    is_below_bar,
    next_bar,
    score,
    scorer_of,
)
from cofollow.kernels.top import Floors

BARRED = 2**32 - 1  # in place of a visit's user: its window holds what is no neighbour of the row
_AHEAD = 8  # visits
_COUNT, _SUM, _USER, _ADDED = range(4)  # a cell also has its latest user, and what that one added


class Visits(NamedTuple):
    of_row: Csr  # their numbers. Those of one user are side by side
    fields: Array  # a window's start and stop, the step and the user, as four words for each
    events: Array  # a column and a step, as two words for each
    nearness: Array  # by distance in steps: a weight in fixed point


class Events(NamedTuple):
    """Some users' events, step by step."""

    accounts: Csr
    steps: Array


def add_nearest(
    left: Events, right: Events, spans: Array, segments: Array, skips_itself: bool, pairs: Array
) -> None:
    """Add each user's distinct pairs to `pairs`, by the user's segment and their least distance.

    Its first column means nothing.
    """
    left, right = (one._replace(steps=typed(one.steps, np.uint32)) for one in (left, right))
    by_account = left.accounts.order_by([left.accounts.items])
    met = np.zeros((int(right.accounts.items.max(initial=0)) + 1, 2), np.uint32)
    _find_nearest(left, right, spans, by_account, segments, skips_itself, met, pairs)


def count_ordered(visits: Visits, width: int, batch: int) -> Iterator[Cells]:
    """Yield each row's cells, about `batch` at a time. A barred cell's count is below 0."""
    cells, touched, row = np.zeros((width, 4), np.int64), np.empty(width + 1, np.uint32), 0
    while row < visits.of_row.row_count():
        out = Cells(*np.empty((4, batch + width), np.int64))
        row, size = _list_rows(visits, row, batch, cells, touched, out)
        if size:
            yield Cells(*(values[:size] for values in out))


def offer_ordered(
    visits: Visits,
    rows: Array,
    own_column: Array,
    columns: Array,
    id_index: Array,
    scorer: Scorer,
    among: Populations,
    floors: Floors,
    best: Heaps,
) -> None:
    """`rows` and `columns` are their followers. Keys are as the top kernel's."""
    rows, columns = typed(rows, np.int64), typed(columns, np.int64)
    cells, touched = np.zeros((len(id_index), 4), np.int64), np.empty(len(id_index) + 1, np.uint32)
    own_column, id_index = typed(own_column, np.int64), typed(id_index, np.int64)
    floors = Floors(int(floors.min_count), float(floors.min_score))
    _offer_rows(
        visits, rows, own_column, columns, id_index, scorer, among, floors, cells, touched, best
    )


@helper
def _count_row(visits: Visits, row: int, cells: Array, touched: Array) -> int:
    """Returns how many columns it touched."""
    numbers, fields, events, found = visits.of_row.items, visits.fields, visits.events, 0
    for at in range(visits.of_row.starts[row], visits.of_row.starts[row + 1]):
        prefetch(fields, 4 * signed(numbers[min(at + 2 * _AHEAD, len(numbers) - 1)]))
        soon = 4 * signed(numbers[min(at + _AHEAD, len(numbers) - 1)])
        prefetch(events, 2 * signed(fields[soon]))
        own = 4 * signed(numbers[at])
        step, user = signed(fields[own + 2]), signed(fields[own + 3]) + 1
        for event in range(signed(fields[own]), signed(fields[own + 1])):
            column = events[np.uint64(2 * event)]
            touched[np.uint64(found)] = column
            found += cells[column, _USER] == 0
            if user > BARRED:
                cells[column, _COUNT], cells[column, _USER] = -(2**40), user
                continue
            weight = visits.nearness[np.uint64(signed(events[np.uint64(2 * event + 1)]) - step)]
            is_new = cells[column, _USER] != user
            added = 0 if is_new else cells[column, _ADDED]
            cells[column, _COUNT] += is_new
            cells[column, _SUM] += max(weight - added, 0)
            cells[column, _USER], cells[column, _ADDED] = user, max(weight, added)
    return found


@helper
def _take(cells: Array, column: int) -> tuple[int, int]:
    """A cell's count and sum. It is left empty."""
    count, total = cells[column, _COUNT], cells[column, _SUM]
    cells[column, _COUNT] = cells[column, _SUM] = cells[column, _USER] = 0
    return count, total


@kernel
def _list_rows(
    visits: Visits, row: int, batch: int, cells: Array, touched: Array, out: Cells
) -> tuple[int, int]:
    size = 0
    while row < len(visits.of_row.starts) - 1 and size < batch:
        for column in touched[: _count_row(visits, row, cells, touched)]:
            out.row[size], out.column[size] = row, column
            out.counts[size], out.weight[size] = _take(cells, column)
            size += 1
        row += 1
    return row, size


@kernel
def _offer_rows(
    visits: Visits,
    rows: Array,
    own_column: Array,
    columns: Array,
    id_index: Array,
    scorer: Scorer,
    among: Populations,
    floors: Floors,
    cells: Array,
    touched: Array,
    best: Heaps,
) -> None:
    is_next = scorer.code == Score.NEXT
    for row in range(len(own_column)):
        own, floor, bar = scorer_of(scorer, among, row), floors.min_score, 0.0
        for column in touched[: _count_row(visits, row, cells, touched)]:
            count, total = _take(cells, column)
            if is_below_bar(own, rows[row], columns[column], total, bar):
                continue
            value = score(own, count, rows[row], columns[column], total, 1.0)
            if value >= floor and count >= floors.min_count and column != own_column[row]:
                offer(best, row, value, count << 32 | LAST_INDEX - id_index[column])
                before, floor = floor, floor_of(best, row, floor)
                if is_next and floor > before:
                    bar = next_bar(floor)


@kernel
def _find_nearest(
    left: Events,
    right: Events,
    spans: Array,
    by_account: Array,
    segments: Array,
    skips_itself: bool,
    met: Array,
    pairs: Array,
) -> None:
    """`met` has, by column, the last run of one user's account that met it, and how near."""
    accounts, run = left.accounts, 0
    for user in range(len(accounts.starts) - 1):
        account, tally = -1, pairs[segments[user]]
        for event in by_account[accounts.starts[user] : accounts.starts[user + 1]]:
            run += signed(accounts.items[event]) != account
            account, step = signed(accounts.items[event]), signed(left.steps[event])
            for later in range(np.uint64(spans[0, event]), np.uint64(spans[1, event])):
                column, distance = right.accounts.items[later], signed(right.steps[later]) - step
                earlier = signed(met[column, 1]) if met[column, 0] == run else 0
                if (earlier == 0 or distance < earlier) and not (
                    skips_itself and column == account
                ):
                    tally[earlier] -= 1
                    tally[distance] += 1
                    met[column, 0], met[column, 1] = run, distance
