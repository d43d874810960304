"""Each account's best neighbours, exactly, while scoring few of its candidates.

Columns run from the most followed account to the least, and equals from the largest ID to the
smallest. So among cells with one count, a later column is never worse. That allows three cuts:

- Columns too popular to reach the list even with every follower in common are not counted.
- Cells with a count of 1, most of a row, are read off the ends of the users' lists.
- Once a cell fails, so do all earlier columns with the same count.
"""

from typing import NamedTuple

import numpy as np

from cofollow.kernels.heaps import LAST_PLACE, Heaps, floor_of, offer
from cofollow.kernels.jit import Array, helper, kernel
from cofollow.kernels.lists import Lists
from cofollow.kernels.scores import RP3, Scorer, powers, score

NARROW_ROW = 200  # rows with no more users than this count in single bytes
_TRACKED_COUNTS = 256


class Rows(NamedTuple):
    users: Lists
    followers: Array
    own_column: Array  # or -1
    own_user: Array  # the user whose follows are no neighbours, or -1


class Columns(NamedTuple):
    follows: Lists
    weights: Array  # for each user; empty unless the score is rp3
    followers: Array
    places: Array  # in order of ID


class Cut(NamedTuple):
    min_count: int
    min_score: float


class _Tables(NamedTuple):
    row_damping: Array
    column_damping: Array
    shared_ends: Array  # where each user's accounts with a single follower begin
    sums: Array
    repeated: Array
    barred: Array
    failed: Array  # for each count, the last column that failed with it
    strict: bool


def offer_neighbors(rows: Rows, columns: Columns, scorer: Scorer, cut: Cut, best: Heaps) -> None:
    """Offer each row its neighbours among the columns. A key is count << 32 | inverted place."""
    width = len(columns.followers)
    weighted = scorer.code == RP3
    shared_ends = np.empty(columns.follows.size(), np.int64)
    _find_ends(columns.follows, int(np.count_nonzero(columns.followers > 1)), shared_ends)
    tables = _Tables(
        powers(rows.followers, scorer.alpha) if weighted else np.empty(0),
        powers(columns.followers, scorer.beta) if weighted else np.empty(0),
        shared_ends,
        np.zeros(width if weighted else 0, np.int64),
        np.empty(width + 1, np.uint32),
        np.zeros(width, np.bool_),
        np.empty(_TRACKED_COUNTS, np.int64),
        scorer.falls_with_followers(),
    )
    lengths = rows.users.lengths()
    for dtype, fits in ((np.uint32, lengths > NARROW_ROW), (np.uint8, lengths <= NARROW_ROW)):
        chosen = np.flatnonzero(fits & (lengths >= cut.min_count))
        if len(chosen):
            counters, ceiling = np.zeros(width, dtype), int(np.iinfo(dtype).max)
            _offer_rows(chosen, rows, columns, scorer, cut, tables, counters, ceiling, best)


@kernel
def _offer_rows(
    chosen: Array,
    rows: Rows,
    columns: Columns,
    scorer: Scorer,
    cut: Cut,
    tables: _Tables,
    counters: Array,
    ceiling: int,
    best: Heaps,
) -> None:
    # A counter at or below `zero` is empty, so raising `zero` clears them all for free.
    zero = 0
    dirty_from = len(counters)
    for row in chosen:
        users = rows.users.starts[row + 1] - rows.users.starts[row]
        if zero + users > ceiling:
            for column in range(dirty_from, len(counters)):
                counters[np.uint64(column)] = 0
            zero, dirty_from = 0, len(counters)
        floor = floor_of(best, row, cut.min_score)
        if cut.min_count == 1 and rows.own_user[row] < 0:
            floor = max(floor, _assured_score(row, rows, columns, scorer, tables, best))
        _bar(row, rows, columns, tables, True)
        highest = first = 0
        if users > 1:
            first = _first_in_reach(row, rows, columns, scorer, tables, floor)
            dirty_from = min(dirty_from, first)
            found = _count(row, rows, columns, tables, first, counters, zero)
            highest = _offer_repeated(
                row, rows, columns, scorer, cut, tables, found, counters, zero, floor, best
            )
        if cut.min_count == 1:
            _offer_single(row, rows, columns, scorer, tables, first, counters, zero, floor, best)
        _bar(row, rows, columns, tables, False)
        zero += highest


@helper
def _score(
    row: int,
    column: int,
    count: int,
    weight: int,
    rows: Rows,
    columns: Columns,
    scorer: Scorer,
    tables: _Tables,
) -> float:
    weighted = scorer.code == RP3
    damping = tables.row_damping[row] * tables.column_damping[column] if weighted else 1.0
    a, b = np.int64(rows.followers[row]), np.int64(columns.followers[column])
    return score(scorer, count, a, b, weight, damping)  # type: ignore[arg-type]


@helper
def _assured_score(
    row: int, rows: Rows, columns: Columns, scorer: Scorer, tables: _Tables, best: Heaps
) -> float:
    """A score that a full list is sure to reach, as one user's last follows would fill it."""
    assured = -np.inf
    start = rows.users.starts[row]
    for place in range(start, min(rows.users.starts[row + 1], start + 4)):
        user = rows.users.items[place]
        at = columns.follows.starts[user + 1] - best.scores.shape[1] - 1
        if at >= columns.follows.starts[user]:
            weight = columns.weights[user] if len(columns.weights) else 0
            column = np.int64(columns.follows.items[at])
            assured = max(assured, _score(row, column, 1, weight, rows, columns, scorer, tables))
    return assured


@helper
def _first_in_reach(
    row: int, rows: Rows, columns: Columns, scorer: Scorer, tables: _Tables, floor: float
) -> int:
    start, stop = rows.users.starts[row], rows.users.starts[row + 1]
    weight = 0
    if len(columns.weights):
        for place in range(start, stop):
            weight += columns.weights[rows.users.items[place]]
    low, high = 0, len(columns.followers)
    while low < high:
        middle = (low + high) >> 1
        if _score(row, middle, stop - start, weight, rows, columns, scorer, tables) < floor:
            low = middle + 1
        else:
            high = middle
    return low


@helper
def _count(
    row: int, rows: Rows, columns: Columns, tables: _Tables, first: int, counters: Array, zero: int
) -> int:
    """Count the row's cells from column `first`, and list those that reach 2."""
    items, repeated, sums = columns.follows.items, tables.repeated, tables.sums
    found = 0
    for place in range(rows.users.starts[row], rows.users.starts[row + 1]):
        user = rows.users.items[place]
        start, stop = columns.follows.starts[user], tables.shared_ends[user]
        if first:
            start = _search(items, start, stop, first)
        if len(sums):
            weight = columns.weights[user]
            for at in range(start, stop):
                column = items[np.uint64(at)]
                sums[column] = sums[column] * (counters[column] > zero) + weight
        for at in range(start, stop):
            column = items[np.uint64(at)]
            before = max(np.int64(counters[column]), zero)
            counters[column] = before + 1
            repeated[np.uint64(found)] = column
            found += before == zero + 1
    return found


@helper
def _offer_repeated(
    row: int,
    rows: Rows,
    columns: Columns,
    scorer: Scorer,
    cut: Cut,
    tables: _Tables,
    found: int,
    counters: Array,
    zero: int,
    floor: float,
    best: Heaps,
) -> int:
    """Offer the cells with a count above 1, and return the highest count."""
    weighted = scorer.code == RP3
    users = rows.users.starts[row + 1] - rows.users.starts[row]
    untracked = _TRACKED_COUNTS - 1
    for count in range(min(users, untracked) + 1):
        tables.failed[count] = LAST_PLACE if count < min(cut.min_count, untracked) else -1
    highest = 1
    for at in range(found):
        column = np.int64(tables.repeated[np.uint64(at)])
        count = counters[np.uint64(column)] - zero
        highest = max(highest, count)
        if column <= tables.failed[np.uint64(min(count, untracked))] or count < cut.min_count:
            continue
        weight = tables.sums[column] if weighted else 0
        value = _score(row, column, count, weight, rows, columns, scorer, tables)
        if value >= floor:
            if tables.barred[column]:
                continue
            if offer(best, row, value, count << 32 | LAST_PLACE - columns.places[column]):
                floor = floor_of(best, row, floor)
                continue
        if (value < floor or tables.strict) and count < untracked and not weighted:
            tables.failed[count] = column
    return highest


@helper
def _offer_single(
    row: int,
    rows: Rows,
    columns: Columns,
    scorer: Scorer,
    tables: _Tables,
    first: int,
    counters: Array,
    zero: int,
    floor: float,
    best: Heaps,
) -> None:
    """Walk each user's follows backwards until a count of 1 no longer gets in."""
    floor = floor_of(best, row, floor)
    for place in range(rows.users.starts[row], rows.users.starts[row + 1]):
        user = rows.users.items[place]
        weight = columns.weights[user] if len(columns.weights) else 0
        for at in range(columns.follows.starts[user + 1] - 1, columns.follows.starts[user] - 1, -1):
            column = np.int64(columns.follows.items[at])
            value = _score(row, column, 1, weight, rows, columns, scorer, tables)
            if value < floor or column < first:
                break
            if counters[column] > zero + 1 or tables.barred[column]:
                continue
            if offer(best, row, value, 1 << 32 | LAST_PLACE - columns.places[column]):
                floor = floor_of(best, row, floor)
            elif tables.strict:
                break


@helper
def _bar(row: int, rows: Rows, columns: Columns, tables: _Tables, barred: bool) -> None:
    if rows.own_column[row] >= 0:
        tables.barred[rows.own_column[row]] = barred
    user = rows.own_user[row]
    if user >= 0:
        for at in range(columns.follows.starts[user], columns.follows.starts[user + 1]):
            tables.barred[columns.follows.items[at]] = barred


@helper
def _search(items: Array, low: int, high: int, column: int) -> int:
    while low < high:
        middle = (low + high) >> 1
        if items[np.uint64(middle)] < column:
            low = middle + 1
        else:
            high = middle
    return low


@kernel
def _find_ends(follows: Lists, column: int, ends: Array) -> None:
    for user in range(len(ends)):
        ends[user] = _search(follows.items, follows.starts[user], follows.starts[user + 1], column)
