"""Offer a row's counted cells to its list, while scoring few of them.

Columns run from the most followed account to the least, and equals from the largest ID to the
smallest. So among cells with one count, a later column is never worse. That allows three savings:

- Columns too popular to reach the list even with every follower in common are not counted.
- Cells with a count of 1, most of a row, are read off the ends of the users' lists.
- Once a cell fails, so do all earlier columns with no higher count.
"""

from typing import NamedTuple

import numpy as np

from cofollow.common.arrays import Array
from cofollow.kernels.csr import Csr
from cofollow.kernels.heaps import LAST_INDEX, Heaps, floor_of, offer
from cofollow.kernels.jit import helper, signed
from cofollow.kernels.row_counting import (
    SHORT_LIST,
    RowCounter,
    largest,
    list_repeated,
)
from cofollow.kernels.scores import ONE_POPULATION, Populations, Scorer, score, scorer_of
from cofollow.kernels.user_lists import UserLists, accounts_of, ask_for, weight_of

TRACKED_COUNTS = 256


class RowSide(NamedTuple):
    users: Csr  # as a `FollowerStack` gives them
    followers: Array
    own_column: Array  # or -1
    own_user: Array  # the position of the user whose follows are no neighbours, or -1
    among: Populations = ONE_POPULATION


class CellRanker(NamedTuple):
    """What a kernel needs to score a row's cells, and to tell which may enter its list."""

    scorer: Scorer
    among: Populations  # by row
    min_count: int
    min_score: float
    stretch: int
    strictly_falling: bool
    row_followers: Array
    row_damping: Array
    followers: Array
    damping: Array
    id_index: Array
    excluded: Array  # by ID index
    # Two summaries stay in the cache, and answer most questions about those long arrays.
    summary_bits: int
    step_followers: Array  # of every 2 ** summary_bits columns the first, and then the last column
    may_be_excluded: Array  # by the last bits of the ID index
    failed: Array  # for each count, the last column that failed with it


@helper
def cell_score(row: int, column: int, count: int, weight: int, ranker: CellRanker) -> float:
    damping = ranker.row_damping[row] * ranker.damping[column] if len(ranker.damping) else 1.0
    a, b = signed(ranker.row_followers[row]), _followers_of(column, ranker)
    return score(scorer_of(ranker.scorer, ranker.among, row), count, a, b, weight, damping)


@helper
def _followers_of(column: int, ranker: CellRanker) -> int:
    step = column >> ranker.summary_bits
    most, least = ranker.step_followers[np.uint64(step)], ranker.step_followers[np.uint64(step + 1)]
    return signed(most if most == least else ranker.followers[column])


@helper
def starting_floor(
    row: int, users: Array, rows: RowSide, lists: UserLists, ranker: CellRanker, best: Heaps
) -> float:
    """The score below which no cell of a row need be offered."""
    floor = floor_of(best, row, ranker.min_score)
    has_room = best.sizes[row] < best.scores.shape[1]
    if has_room and ranker.min_count == 1 and rows.own_user[row] < 0:
        floor = max(floor, _assured_score(row, users, lists, ranker, best))
    return floor


@helper
def _assured_score(
    row: int, users: Array, lists: UserLists, ranker: CellRanker, best: Heaps
) -> float:
    """A score that a full list is sure to reach, as one user's last follows would fill it."""
    assured = -np.inf
    for user in users[:4]:
        accounts, weight = accounts_of(lists, user), weight_of(lists, user)
        at = len(accounts) - best.scores.shape[1] - 1
        if at >= 0:
            assured = max(assured, cell_score(row, signed(accounts[at]), 1, weight, ranker))
    return assured


@helper
def first_in_reach(
    row: int, users: Array, lists: UserLists, ranker: CellRanker, floor: float
) -> int:
    """The columns before it would fail even with every user in common."""
    if lists.usual_length < SHORT_LIST:  # searching would cost more than counting
        return 0
    weight = 0
    if lists.is_weighted:
        for user in users:
            weight += weight_of(lists, user)
    low, high = 0, lists.counted_columns
    while low < high:
        middle = (low + high) >> 1 if low else 0  # often nothing can be ruled out
        if cell_score(row, middle, len(users), weight, ranker) < floor:
            low = middle + 1
        else:
            high = middle
    return low


@helper
def forget_failures(users: int, ranker: CellRanker) -> None:
    untracked = TRACKED_COUNTS - 1
    ranker.failed[: users + 1] = -1
    ranker.failed[: min(ranker.min_count, untracked)] = LAST_INDEX


@helper
def offer_stretches(
    row: int, counter: RowCounter, ranker: CellRanker, first: int, floor: float, best: Heaps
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
        if count < 2 or stop - 1 <= ranker.failed[min(count, TRACKED_COUNTS - 1)]:
            continue
        weight = largest(counter.sums[start:stop])
        if cell_score(row, stop - 1, count, weight, ranker) >= floor:
            found = list_repeated(counter, start, stop)
            offer_listed(row, counter, ranker, found, 0, 0, floor, best)
            floor = floor_of(best, row, floor)
        elif count < TRACKED_COUNTS - 1 and not weight:
            ranker.failed[count] = stop - 1
    return highest


@helper
def offer_listed(
    row: int,
    counter: RowCounter,
    ranker: CellRanker,
    found: int,
    count_base: int,
    first_column: int,
    floor: float,
    best: Heaps,
) -> int:
    """Offer the listed counters, of which the first is for `first_column`.

    Their counts are above 1. It returns the highest.
    """
    highest = 1
    for at in range(found - 1, -1, -1):  # rare columns first, as they score higher
        listed = counter.listed[np.uint64(at)]
        column, count = first_column + signed(listed), counter.counts[listed] - count_base
        highest = max(highest, count)
        if not has_failed(column, count, ranker):
            weight = counter.sums[listed] if len(counter.sums) else 0
            floor = offer_cell(row, column, count, weight, ranker, floor, best)
    return highest


@helper
def has_failed(column: int, count: int, ranker: CellRanker) -> bool:
    tracked = np.uint64(min(count, TRACKED_COUNTS - 1))
    return column <= ranker.failed[tracked] or count < ranker.min_count


@helper
def offer_cell(
    row: int, column: int, count: int, weight: int, ranker: CellRanker, floor: float, best: Heaps
) -> float:
    """Returns the new floor."""
    value = cell_score(row, column, count, weight, ranker)
    if value >= floor:
        if _is_excluded(column, ranker):
            return floor
        if offer(best, row, value, count << 32 | LAST_INDEX - ranker.id_index[column]):
            return floor_of(best, row, floor)
    is_weighted = len(ranker.damping) > 0
    if (
        (value < floor or ranker.strictly_falling)
        and count < TRACKED_COUNTS - 1
        and not is_weighted
    ):
        ranker.failed[count] = column
    return floor


@helper
def offer_single(
    row: int,
    users: Array,
    lists: UserLists,
    counts: Array,
    ranker: CellRanker,
    first: int,
    count_base: int,
    floor: float,
    best: Heaps,
) -> None:
    """Walk each user's follows backwards until a count of 1 no longer gets in.

    The columns with a higher count must be in `counts`, or be excluded if they are in the list.
    """
    floor = floor_of(best, row, floor)
    weighted, failed = lists.is_weighted, first - 1
    if not weighted and cell_score(row, len(ranker.followers) - 1, 1, 0, ranker) < floor:
        return
    for turn in range(len(users)):
        ask_for(lists, users[min(turn + 8, len(users) - 1)])
        accounts, weight = accounts_of(lists, users[turn]), weight_of(lists, users[turn])
        for at in range(len(accounts) - 1, -1, -1):
            column = signed(accounts[np.uint64(at)])
            if column <= failed:
                break
            value = cell_score(row, column, 1, weight, ranker)
            if value < floor:
                failed = failed if weighted else column
                break
            if len(counts) and counts[column] > count_base + 1:
                continue
            if _is_excluded(column, ranker):
                continue
            if offer(best, row, value, 1 << 32 | LAST_INDEX - ranker.id_index[column]):
                floor = floor_of(best, row, floor)
            elif ranker.strictly_falling:
                failed = failed if weighted else column
                break


@helper
def set_excluded(
    row: int, rows: RowSide, lists: UserLists, ranker: CellRanker, excluded: bool
) -> None:
    if rows.own_column[row] >= 0:
        mark_excluded(ranker.id_index[rows.own_column[row]], ranker, excluded)
    user = rows.own_user[row]
    if user >= 0:
        for column in accounts_of(lists, user):
            mark_excluded(ranker.id_index[column], ranker, excluded)


@helper
def mark_excluded(account: int, ranker: CellRanker, excluded: bool) -> None:
    """Accounts share the summary's marks, so all of a row's must be cleared together."""
    ranker.excluded[account] = excluded
    ranker.may_be_excluded[account & len(ranker.may_be_excluded) - 1] = excluded


@helper
def _is_excluded(column: int, ranker: CellRanker) -> bool:
    account = ranker.id_index[column]
    is_likely = ranker.may_be_excluded[account & len(ranker.may_be_excluded) - 1]
    return bool(is_likely and ranker.excluded[account])
