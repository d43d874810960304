"""One small ridge regression for each account, over its nearest neighbours.

G(a, b) is the summed weight of the users whom a and b share. All sums are in a fixed order, so
every machine gives the same bits.
"""

from typing import NamedTuple

import numpy as np

from cofollow.common.arrays import Array
from cofollow.kernels.csr import Csr
from cofollow.kernels.jit import helper, kernel, prefetch, signed


class Gram(NamedTuple):
    """Some accounts' rows of G. A cell that is in neither of its two rows counts as 0."""

    spans: Array  # by account: its first entry, and the one after its last
    neighbors: Array
    shared: Array


class Regressions(NamedTuple):
    """Each has up to 255 members, and the cells of G below the diagonal among them."""

    members: Csr
    cell_starts: Array
    cells: Array

    @classmethod
    def over(cls, members: Csr) -> "Regressions":
        sizes = members.lengths().astype(np.int64)
        starts = np.append(0, np.cumsum(sizes * (sizes - 1) // 2))
        return cls(members, starts, np.zeros(starts[-1], np.float32))

    def gather(self, gram: Gram) -> None:
        _gather(self, gram, np.zeros(len(gram.spans), np.uint8), np.zeros(256, np.float32))

    def solve(self, targets: Array, diagonal: Array, penalties: Array) -> Array:
        """The w of (G + penalty) w = target. The arguments and the result are by member."""
        size, weights = int(self.members.lengths().max(initial=0)), np.empty(len(targets))
        _solve(self, targets, diagonal, penalties, np.empty((size, size + 1)), weights)
        return weights


@kernel
def _gather(regressions: Regressions, gram: Gram, slots: Array, line: Array) -> None:
    starts = regressions.members.starts
    for row in range(len(starts) - 1):
        members = regressions.members.items[starts[row] : starts[row + 1]]
        cells = regressions.cells[regressions.cell_starts[row] :]
        for one in range(len(members)):
            slots[members[one]] = one + 1
            prefetch(gram.spans, 2 * signed(members[one]))
        for one in range(len(members)):
            later = gram.spans[members[min(one + 1, len(members) - 1)], 0]
            for ahead in range(0, 64, 16):
                prefetch(gram.neighbors, later + ahead)
                prefetch(gram.shared, later + ahead)
            begin, end = gram.spans[members[one], 0], gram.spans[members[one], 1]
            neighbors, shared = gram.neighbors[begin:end], gram.shared[begin:end]
            for at in range(len(neighbors)):  # slot 0 takes all who are no members, with no branch
                line[slots[neighbors[at]]] = shared[at]
            for other in range(len(members) if end > begin else 0):
                if line[other + 1]:
                    cell = _cell(min(one, other), max(one, other))
                    cells[cell], line[other + 1] = max(cells[cell], line[other + 1]), 0
        for member in members:
            slots[member] = 0


@helper
def _cell(low: int, high: int) -> int:
    return high * (high - 1) // 2 + low


@kernel
def _solve(
    regressions: Regressions,
    targets: Array,
    diagonal: Array,
    penalties: Array,
    matrix: Array,
    weights: Array,
) -> None:
    starts = regressions.members.starts
    for row in range(len(starts) - 1):
        first, size = signed(starts[row]), signed(starts[row + 1] - starts[row])
        cells = regressions.cells[regressions.cell_starts[row] :]
        for high in range(size):
            for low in range(high):
                matrix[low, high] = cells[_cell(low, high)]
            matrix[high, high] = diagonal[first + high] + penalties[first + high]
            matrix[high, size] = targets[first + high]
        _eliminate(matrix, penalties[first : first + size])
        for one in range(size - 1, -1, -1):
            rest = matrix[one, size]
            for other in range(one + 1, size):
                rest -= matrix[one, other] * weights[first + other]
            weights[first + one] = rest / matrix[one, one]


@helper
def _eliminate(matrix: Array, penalties: Array) -> None:
    """Cholesky's method without its roots, on the upper triangle and the target beside it."""
    size = len(penalties)
    for pivot in range(size):
        # With all of G, no pivot is below its penalty. Missing cells could make the rest explode.
        if matrix[pivot, pivot] < penalties[pivot] / 2:
            matrix[pivot, pivot : size + 1] = 0
            matrix[pivot, pivot] = 1
        for row in range(pivot + 1, size):
            if matrix[pivot, row]:
                factor = matrix[pivot, row] / matrix[pivot, pivot]
                source, target = matrix[pivot, row : size + 1], matrix[row, row : size + 1]
                for at in range(len(target)):
                    target[at] -= factor * source[at]
