"""Each account's best neighbours, exactly, while scoring few of its candidates.

Columns run from the most followed account to the least, and equals from the largest ID to the
smallest. So among cells with one count, a later column is never worse. That allows three savings:

- Columns too popular to reach the list even with every follower in common are not counted.
- Cells with a count of 1, most of a row, are read off the ends of the users' lists.
- Once a cell fails, so do all earlier columns with no higher count.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cofollow.common.arrays import Array
from cofollow.kernels.csr import Csr
from cofollow.kernels.heaps import LAST_INDEX, Heaps, floor_of, offer
from cofollow.kernels.jit import helper, kernel, signed
from cofollow.kernels.row_counting import (
    SHORT_LIST,
    RowCounter,
    count_and_list,
    count_plainly,
    increments_of,
    largest,
    list_repeated,
    new_counter,
    users_of,
)
from cofollow.kernels.scores import Score, Scorer, powers, score
from cofollow.kernels.user_lists import UserLists, accounts_of, ask_for, weight_of

# Narrow counters stay in the cache. Each kind serves the rows with up to so many users.
# Near its ceiling, a kind would have to be cleared for every row.
COUNTERS = ((np.uint8, 192), (np.uint16, 65_535), (np.uint32, 2**31))
# With this many increments for each byte of counters, scanning a row beats listing its cells.
DENSE_SHARE = 0.05
STRETCH = 128  # columns that one test can skip together
_TRACKED_COUNTS = 256


class RowSide(NamedTuple):
    users: Csr  # as a `FollowerStack` gives them
    followers: Array
    own_column: Array  # or -1
    own_user: Array  # the position of the user whose follows are no neighbours, or -1


class ColumnSide(NamedTuple):
    lists: UserLists  # weighted if the score is rp3
    followers: Array
    id_index: Array


class Floors(NamedTuple):
    min_count: int
    min_score: float


class _Ranker(NamedTuple):
    scorer: Scorer
    min_count: int
    stretch: int
    strictly_falling: bool
    row_followers: Array
    row_damping: Array
    followers: Array
    damping: Array
    id_index: Array
    excluded: Array
    failed: Array  # for each count, the last column that failed with it


def offer_neighbors(
    rows: RowSide,
    columns: ColumnSide,
    scorer: Scorer,
    floors: Floors,
    best: Heaps,
    counters: Sequence[tuple[type, int]] = (),
) -> None:
    """Offer each row its neighbours among the columns. A key is count << 32 | inverted ID index."""
    weighted = scorer.code == Score.RP3
    ranker = _Ranker(
        scorer,
        floors.min_count,
        STRETCH,
        scorer.falls_with_followers(),
        rows.followers,
        powers(rows.followers, scorer.alpha) if weighted else np.empty(0),
        columns.followers,
        powers(columns.followers, scorer.beta) if weighted else np.empty(0),
        columns.id_index,
        np.zeros(len(columns.followers), np.bool_),
        np.empty(_TRACKED_COUNTS, np.int64),
    )
    lengths, fewest = rows.users.lengths(), floors.min_count
    for dtype, most in counters or COUNTERS:
        chosen = np.flatnonzero((lengths >= fewest) & (lengths <= most))
        if len(chosen):
            counter = new_counter(columns.lists, len(columns.followers), dtype)
            dense_increments = float(DENSE_SHARE * counter.counts.itemsize)
            floor, ceiling = float(floors.min_score), int(np.iinfo(counter.counts.dtype).max)
            _offer_rows(chosen, rows, counter, ranker, floor, ceiling, dense_increments, best)
        fewest = max(fewest, most + 1)


@kernel
def _offer_rows(
    chosen: Array,
    rows: RowSide,
    counter: RowCounter,
    ranker: _Ranker,
    min_score: float,
    ceiling: int,
    dense_increments: float,
    best: Heaps,
) -> None:
    # A counter at or below `count_base` is empty, so raising `count_base` clears them all for free.
    lists, counted = counter.lists, counter.lists.counted_columns
    count_base, dirty_from = 0, counted
    for row in chosen:
        visits = users_of(rows.users.starts, rows.users.items, row)
        users = visits.own
        floor = floor_of(best, row, min_score)
        has_room = best.sizes[row] < best.scores.shape[1]
        if has_room and ranker.min_count == 1 and rows.own_user[row] < 0:
            floor = max(floor, _assured_score(row, users, counter, ranker, best))
        _set_excluded(row, rows, lists, ranker, True)
        highest = first = 0
        if len(users) > 1:
            if lists.usual_length >= SHORT_LIST:  # or else searching costs more than counting
                first = _first_in_reach(row, users, counter, ranker, floor)
            dense = increments_of(users, lists) >= dense_increments * counted
            if dense or count_base + len(users) > ceiling:
                counter.counts[dirty_from:counted] = 0
                count_base, dirty_from = 0, counted
            dirty_from = min(dirty_from, first)
            _forget_failures(len(users), ranker)
            if dense:
                count_plainly(visits, counter, first)
                highest = _offer_stretches(row, counter, ranker, first, floor, best)
            else:
                found = count_and_list(visits, counter, first, count_base)
                highest = _offer_listed(row, counter, ranker, found, count_base, floor, best)
        if ranker.min_count == 1:
            _offer_single(row, users, counter, ranker, first, count_base, floor, best)
        _set_excluded(row, rows, lists, ranker, False)
        count_base += highest


@helper
def _score(row: int, column: int, count: int, weight: int, ranker: _Ranker) -> float:
    damping = ranker.row_damping[row] * ranker.damping[column] if len(ranker.damping) else 1.0
    a, b = signed(ranker.row_followers[row]), signed(ranker.followers[column])
    return score(ranker.scorer, count, a, b, weight, damping)


@helper
def _assured_score(
    row: int, users: Array, counter: RowCounter, ranker: _Ranker, best: Heaps
) -> float:
    """A score that a full list is sure to reach, as one user's last follows would fill it."""
    assured = -np.inf
    for user in users[:4]:
        accounts, weight = accounts_of(counter.lists, user), weight_of(counter.lists, user)
        at = len(accounts) - best.scores.shape[1] - 1
        if at >= 0:
            assured = max(assured, _score(row, signed(accounts[at]), 1, weight, ranker))
    return assured


@helper
def _first_in_reach(
    row: int, users: Array, counter: RowCounter, ranker: _Ranker, floor: float
) -> int:
    weight = 0
    if counter.lists.is_weighted:
        for user in users:
            weight += weight_of(counter.lists, user)
    low, high = 0, counter.lists.counted_columns
    while low < high:
        middle = (low + high) >> 1 if low else 0  # often nothing can be ruled out
        if _score(row, middle, len(users), weight, ranker) < floor:
            low = middle + 1
        else:
            high = middle
    return low


@helper
def _forget_failures(users: int, ranker: _Ranker) -> None:
    untracked = _TRACKED_COUNTS - 1
    ranker.failed[: users + 1] = -1
    ranker.failed[: min(ranker.min_count, untracked)] = LAST_INDEX


@helper
def _offer_stretches(
    row: int, counter: RowCounter, ranker: _Ranker, first: int, floor: float, best: Heaps
) -> int:
    """Skip each stretch of columns that fails even with its highest count in its best column."""
    highest = 1
    stretches = (counter.lists.counted_columns - first + ranker.stretch - 1) // ranker.stretch
    for turn in range(stretches):
        # The most popular columns first, to raise the floor, and then from the rare end.
        start = first + (stretches - turn if turn else 0) * ranker.stretch
        stop = min(start + ranker.stretch, counter.lists.counted_columns)
        count = largest(counter.counts[start:stop])
        highest = max(highest, count)
        if count < 2 or stop - 1 <= ranker.failed[min(count, _TRACKED_COUNTS - 1)]:
            continue
        weight = largest(counter.sums[start:stop])
        if _score(row, stop - 1, count, weight, ranker) >= floor:
            _offer_listed(row, counter, ranker, list_repeated(counter, start, stop), 0, floor, best)
            floor = floor_of(best, row, floor)
        elif count < _TRACKED_COUNTS - 1 and not weight:
            ranker.failed[count] = stop - 1
    return highest


@helper
def _offer_listed(
    row: int,
    counter: RowCounter,
    ranker: _Ranker,
    found: int,
    count_base: int,
    floor: float,
    best: Heaps,
) -> int:
    """Offer the listed cells, whose counts are above 1, and return the highest count."""
    weighted, untracked = len(counter.sums) > 0, _TRACKED_COUNTS - 1
    highest = 1
    for at in range(found - 1, -1, -1):  # rare columns first, as they score higher
        listed = counter.listed[np.uint64(at)]
        column, count = signed(listed), counter.counts[listed] - count_base
        highest = max(highest, count)
        if column <= ranker.failed[np.uint64(min(count, untracked))] or count < ranker.min_count:
            continue
        value = _score(row, column, count, counter.sums[column] if weighted else 0, ranker)
        if value >= floor:
            if ranker.excluded[column]:
                continue
            if offer(best, row, value, count << 32 | LAST_INDEX - ranker.id_index[column]):
                floor = floor_of(best, row, floor)
                continue
        if (value < floor or ranker.strictly_falling) and count < untracked and not weighted:
            ranker.failed[count] = column
    return highest


@helper
def _offer_single(
    row: int,
    users: Array,
    counter: RowCounter,
    ranker: _Ranker,
    first: int,
    count_base: int,
    floor: float,
    best: Heaps,
) -> None:
    """Walk each user's follows backwards until a count of 1 no longer gets in."""
    floor, lists = floor_of(best, row, floor), counter.lists
    weighted, failed = lists.is_weighted, first - 1
    if not weighted and _score(row, len(ranker.followers) - 1, 1, 0, ranker) < floor:
        return
    for turn in range(len(users)):
        ask_for(lists, users[min(turn + 8, len(users) - 1)])
        accounts, weight = accounts_of(lists, users[turn]), weight_of(lists, users[turn])
        for at in range(len(accounts) - 1, -1, -1):
            column = signed(accounts[np.uint64(at)])
            if column <= failed:
                break
            value = _score(row, column, 1, weight, ranker)
            if value < floor:
                failed = failed if weighted else column
                break
            if counter.counts[column] > count_base + 1 or ranker.excluded[column]:
                continue
            if offer(best, row, value, 1 << 32 | LAST_INDEX - ranker.id_index[column]):
                floor = floor_of(best, row, floor)
            elif ranker.strictly_falling:
                failed = failed if weighted else column
                break


@helper
def _set_excluded(
    row: int, rows: RowSide, lists: UserLists, ranker: _Ranker, excluded: bool
) -> None:
    if rows.own_column[row] >= 0:
        ranker.excluded[rows.own_column[row]] = excluded
    user = rows.own_user[row]
    if user >= 0:
        for column in accounts_of(lists, user):
            ranker.excluded[column] = excluded
