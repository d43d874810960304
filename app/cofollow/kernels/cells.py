"""Count every pair of some accounts (rows) with others (columns)."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cofollow.arrays import Array, typed
from cofollow.kernels.csr import Csr
from cofollow.kernels.jit import kernel


class Cells(NamedTuple):
    """Pairs with their counts and, where users are weighted, their summed weights."""

    row: Array
    column: Array
    counts: Array
    weight: Array

    def where(self, keep: Array) -> "Cells":
        return Cells(*(values[keep] for values in self))


def count_cells(
    followers: Csr, follows: Csr, weights: Array, widths: Array, min_count: int, batch: int
) -> Iterator[Cells]:
    """Yield each row's cells in the columns below its width, about `batch` cells at a time.

    `followers` lists each row's users and `follows` each user's columns, sorted.
    `weights` has one entry a user, or none.
    """
    widths = typed(widths, np.int64)
    widest = int(widths.max(initial=0))
    counts, sums = np.zeros(widest, np.uint32), np.zeros(widest, np.int64)
    touched = np.empty(widest + 1, np.uint32)
    row = 0
    while row < len(widths):
        out = Cells(*(np.zeros(batch + widest, np.int64) for _ in Cells._fields))
        row, size = _count_rows(
            followers, follows, weights, widths, min_count, row, batch, counts, sums, touched, out
        )
        if size:
            yield Cells(*(values[:size] for values in out))


@kernel
def _count_rows(
    followers: Csr,
    follows: Csr,
    weights: Array,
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
    weighted = len(weights) > 0
    while row < len(widths) and size < batch:
        width = widths[row]
        found = 0
        for position in range(followers.starts[row], followers.starts[row + 1]):
            user = followers.items[position]
            for at in range(follows.starts[user], follows.starts[user + 1]):
                column = follows.items[np.uint64(at)]
                if column >= width:
                    break
                # Always write, and advance only for a new cell: no branch to mispredict.
                touched[np.uint64(found)] = column
                found += counts[column] == 0
                counts[column] += 1
                if weighted:
                    sums[column] += weights[user]
        in_order = 4 * found > width  # cheap for a dense row, and it compresses better
        for at in range(width if in_order else found):
            column = np.uint32(at) if in_order else touched[at]
            if counts[column] >= min_count:
                out.row[size], out.column[size], out.counts[size] = row, column, counts[column]
                if weighted:
                    out.weight[size] = sums[column]
                size += 1
            counts[column] = sums[column] = 0
        row += 1
    return row, size
