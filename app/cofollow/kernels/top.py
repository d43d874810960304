"""Each account's best neighbours, exactly: count its row, and offer the cells to its list."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cofollow.common.arrays import Array
from cofollow.kernels.heaps import Heaps
from cofollow.kernels.jit import kernel
from cofollow.kernels.offering import (
    TRACKED_COUNTS,
    CellRanker,
    RowSide,
    first_in_reach,
    forget_failures,
    offer_listed,
    offer_single,
    offer_stretches,
    set_excluded,
    starting_floor,
)
from cofollow.kernels.row_counting import (
    RowCounter,
    count_and_list,
    count_plainly,
    increments_of,
    new_counter,
    users_of,
)
from cofollow.kernels.scores import Score, Scorer, powers
from cofollow.kernels.user_lists import UserLists
from cofollow.kernels.wide_rows import offer_wide_rows

# Narrow counters stay in the cache. Each kind serves the rows with up to so many users.
# Near its ceiling, a kind would have to be cleared for every row.
COUNTERS = ((np.uint8, 192), (np.uint16, 65_535), (np.uint32, 2**31))
# With this many increments for each byte of counters, scanning a row beats listing its cells.
DENSE_SHARE = 0.05
MOST_DIRECT_COLUMNS = 1 << 22  # that get a counter each. `wide_rows` takes more
STRETCH = 128  # columns that one test can skip together
SUMMARY_BITS = 12  # see `CellRanker`


class ColumnSide(NamedTuple):
    """The accounts that may be neighbours: each user's list of them, and what their scores need."""

    lists: UserLists  # weighted if the score is rp3
    followers: Array
    id_index: Array
    damping: Array  # empty unless they are

    @classmethod
    def of(
        cls, lists: UserLists, followers: Array, id_index: Array, scorer: Scorer
    ) -> "ColumnSide":
        damping = powers(followers, scorer.beta) if lists.is_weighted else np.empty(0)
        return cls(lists, followers, id_index, damping)


class Floors(NamedTuple):
    """The least count and score with which a pair may enter a list."""

    min_count: int
    min_score: float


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
    ranker = CellRanker(
        scorer,
        rows.among,
        floors.min_count,
        float(floors.min_score),
        STRETCH,
        scorer.falls_with_followers(),
        rows.followers,
        powers(rows.followers, scorer.alpha) if weighted else np.empty(0),
        columns.followers,
        columns.damping,
        columns.id_index,
        np.zeros(int(columns.id_index.max(initial=0)) + 1, np.bool_),
        SUMMARY_BITS,
        np.append(columns.followers[:: 1 << SUMMARY_BITS], columns.followers[-1:]),
        np.zeros(1 << SUMMARY_BITS, np.bool_),
        np.empty(TRACKED_COUNTS, np.int64),
    )
    lengths, fewest = rows.users.lengths(), floors.min_count
    if columns.lists.counted_columns > MOST_DIRECT_COLUMNS:
        offer_wide_rows(np.flatnonzero(lengths >= fewest), rows, columns.lists, ranker, best)
        return
    for dtype, most in counters or COUNTERS:
        chosen = np.flatnonzero((lengths >= fewest) & (lengths <= most))
        if len(chosen):
            counter = new_counter(columns.lists, len(columns.followers), dtype)
            dense_increments = float(DENSE_SHARE * counter.counts.itemsize)
            ceiling = int(np.iinfo(counter.counts.dtype).max)
            _offer_rows(chosen, rows, counter, ranker, ceiling, dense_increments, best)
        fewest = max(fewest, most + 1)


@kernel
def _offer_rows(
    chosen: Array,
    rows: RowSide,
    counter: RowCounter,
    ranker: CellRanker,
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
        floor = starting_floor(row, users, rows, lists, ranker, best)
        set_excluded(row, rows, lists, ranker, True)
        highest = first = 0
        if len(users) > 1:
            first = first_in_reach(row, users, lists, ranker, floor)
            dense = increments_of(users, lists) >= dense_increments * counted
            if dense or count_base + len(users) > ceiling:
                counter.counts[dirty_from:counted] = 0
                count_base, dirty_from = 0, counted
            dirty_from = min(dirty_from, first)
            forget_failures(len(users), ranker)
            if dense:
                count_plainly(visits, counter, first)
                highest = offer_stretches(row, counter, ranker, first, floor, best)
            else:
                found = count_and_list(visits, counter, first, count_base)
                highest = offer_listed(row, counter, ranker, found, count_base, 0, floor, best)
        if ranker.min_count == 1:
            offer_single(row, users, lists, counter.counts, ranker, first, count_base, floor, best)
        set_excluded(row, rows, lists, ranker, False)
        count_base += highest
