"""Score rows with small decision trees, many rows at a time and without a branch.

A split that sends a row right rules out the leaves to its left. The leftmost leaf that is not ruled
out is the row's own. This is QuickScorer's idea (Lucchese et al., 2015). With the library's own
`predict`, scoring is most of a run, and every worker needs the library.
"""

from typing import NamedTuple

import numpy as np

from cofollow.common.arrays import Array
from cofollow.kernels.jit import kernel, trailing_zeros

LEAVES = 15
_ROWS_AT_ONCE = 256


class Trees(NamedTuple):
    """A row for each tree. A split that a tree does not use rules out nothing."""

    features: Array  # by split
    thresholds: Array  # a value above it goes right
    leaves_left: Array  # a bit for each leaf, from the left, that is still possible then
    values: Array  # by leaf

    @classmethod
    def empty(cls, count: int) -> "Trees":
        shape = count, LEAVES - 1
        every_leaf = np.full(shape, 2**LEAVES - 1, np.uint32)
        values = np.zeros((count, LEAVES))
        return cls(np.zeros(shape, np.int64), np.zeros(shape, np.float32), every_leaf, values)

    def scores(self, rows: Array) -> Array:
        out = np.zeros(len(rows))
        columns = np.zeros((rows.shape[1], _ROWS_AT_ONCE), np.float32)
        _score(self, rows, columns, np.empty(_ROWS_AT_ONCE, np.uint32), out)
        return out


@kernel
def _score(trees: Trees, rows: Array, columns: Array, possible: Array, out: Array) -> None:
    every_leaf = np.uint32(2**LEAVES - 1)
    for start in range(0, len(rows), len(possible)):
        totals = out[start : start + len(possible)]
        for row in range(len(totals)):
            for feature in range(len(columns)):
                columns[feature, row] = rows[start + row, feature]
        for tree in range(len(trees.values)):
            possible[:] = every_leaf
            for split in range(LEAVES - 1):
                column = columns[trees.features[tree, split]]
                threshold, left = trees.thresholds[tree, split], trees.leaves_left[tree, split]
                for row in range(len(possible)):
                    possible[row] &= left if column[row] > threshold else every_leaf
            values = trees.values[tree]
            for row in range(len(totals)):
                totals[row] += values[trailing_zeros(np.uint64(possible[row]))]
