"""Count every pair of some accounts (rows) with others (columns)."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cofollow.common.arrays import Array, typed
from cofollow.kernels.csr import Csr
from cofollow.kernels.jit import kernel
from cofollow.kernels.row_counting import increments_of, users_of
from cofollow.kernels.user_lists import UserLists, accounts_of, ask_for, weight_of

_BUSY_SHARE = 0.05  # of an increment for each column


class Cells(NamedTuple):
    """Pairs with their counts and, where users are weighted, their summed weights."""

    row: Array
    column: Array
    counts: Array
    weight: Array

    def where(self, keep: Array) -> "Cells":
        return Cells(*(values[keep] for values in self))


def count_cells(
    followers: Csr, lists: UserLists, widths: Array, min_count: int, batch: int, row: int = 0
) -> Iterator[Cells]:
    """Yield each row's cells in the columns below its width, about `batch` cells at a time.

    `followers` is as a `FollowerStack` gives it, and each list is sorted. It starts at `row`.
    """
    widths = typed(widths, np.int64)
    widest = int(widths.max(initial=0))
    counts, sums = np.zeros(widest, np.uint32), np.zeros(widest * lists.is_weighted, np.int64)
    touched = np.empty(widest + 1, np.uint32)
    while row < len(widths):
        out = Cells(*(np.zeros(batch + widest, np.int64) for _ in Cells._fields))
        row, size = _count_rows(
            followers, lists, widths, int(min_count), row, batch, counts, sums, touched, out
        )
        if size:
            yield Cells(*(values[:size] for values in out))


@kernel
def _count_rows(
    followers: Csr,
    lists: UserLists,
    widths: Array,
    min_count: int,
    row: int,
    batch: int,
    counts: Array,
    sums: Array,
    touched: Array,
    out: Cells,
) -> tuple[int, int]:
    size = 0
    weighted = lists.is_weighted
    while row < len(widths) and size < batch:
        width, found = widths[row], 0
        users = users_of(followers.starts, followers.items, row)
        # A busy row is cleared whole, so it need list only the cells that reach the minimum.
        is_busy = min_count > 1 and _BUSY_SHARE * width < increments_of(users.own, lists)
        listed_at = min_count if is_busy else 1
        for turn in range(len(users.own)):
            ask_for(lists, users.later[turn])
            weight = weight_of(lists, users.own[turn])
            for column in accounts_of(lists, users.own[turn]):
                if column >= width:
                    break
                count = counts[column] + 1
                counts[column] = count
                # Always write, and advance only for a new cell: no branch to mispredict.
                touched[np.uint64(found)] = column
                found += count == listed_at
                if weighted:
                    sums[column] += weight
        in_order = 4 * found > width  # cheap for a dense row, and it compresses better
        for at in range(width if in_order else found):
            column = np.uint32(at) if in_order else touched[at]
            if counts[column] >= min_count:
                out.row[size], out.column[size], out.counts[size] = row, column, counts[column]
                if weighted:
                    out.weight[size] = sums[column]
                size += 1
            counts[column] = 0
            if weighted:
                sums[column] = 0
        if is_busy:
            counts[:width] = 0
            sums[:width] = 0
        row += 1
    return row, size
