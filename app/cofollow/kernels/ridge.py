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
        _gather(self, gram, np.zeros(len(gram.spans), np.uint8), np.zeros(255, np.uint32))

    def solve(self, targets: Array, diagonal: Array, penalties: Array) -> Array:
        """The w of (G + penalty) w = target. The arguments and the result are by member."""
        size, weights = int(self.members.lengths().max(initial=0)), targets.astype(np.float64)
        _solve(self, diagonal + penalties, penalties, np.empty(size * (size + 1) // 2), weights)
        return weights


@kernel
def _gather(regressions: Regressions, gram: Gram, slots: Array, hits: Array) -> None:
    starts = regressions.members.starts
    for row in range(len(starts) - 1):
        members = regressions.members.items[starts[row] : starts[row + 1]]
        cells = regressions.cells[regressions.cell_starts[row] :]
        for one in range(len(members)):
            slots[members[one]] = one + 1
            prefetch(gram.spans, 2 * signed(members[one]))
        for one in range(len(members)):
            later = members[min(one + 2, len(members) - 1)]
            for ahead in range(gram.spans[later, 0], gram.spans[later, 1], 16):
                prefetch(gram.neighbors, ahead)
            begin, end, found = gram.spans[members[one], 0], gram.spans[members[one], 1], 0
            neighbors = gram.neighbors[begin:end]
            for at in range(len(neighbors)):
                if slots[neighbors[at]]:  # few are, and their cells are far away
                    prefetch(gram.shared, begin + at)
                    hits[np.uint64(found)], found = at, found + 1
            for at in hits[:found]:
                other = signed(slots[neighbors[at]]) - 1
                cell = _below(max(one, other)) + min(one, other)
                cells[cell] = max(cells[cell], gram.shared[begin + at])
        for member in members:
            slots[member] = 0


@helper
def _below(row: int) -> int:
    """The cells below the diagonal in all earlier rows."""
    return row * (row - 1) // 2


@kernel
def _solve(
    regressions: Regressions, diagonal: Array, penalties: Array, triangle: Array, weights: Array
) -> None:
    """`weights` begin as the targets. Row r of the triangle starts at `_below(r + 1)`."""
    starts = regressions.members.starts
    for number in range(len(starts) - 1):
        first, stop = signed(starts[number]), signed(starts[number + 1])
        cells, own = regressions.cells[regressions.cell_starts[number] :], weights[first:stop]
        for row in range(len(own)):
            source, target = cells[_below(row) :], triangle[_below(row + 1) :]
            for column in range(row):
                target[column] = source[column]
            target[row] = diagonal[first + row]
        _eliminate(triangle, penalties[first:stop], own)
        for row in range(len(own)):
            line, rest = triangle[_below(row + 1) :], own[row]
            for column in range(row):
                rest -= line[column] * own[column]
            own[row] = rest / line[row]


@helper
def _eliminate(triangle: Array, penalties: Array, targets: Array) -> None:
    """Cholesky's method without its roots. The last members have most zeros, so they go first."""
    for pivot in range(len(targets) - 1, -1, -1):
        source = triangle[_below(pivot + 1) :]
        # With all of G, no pivot is below its penalty. Missing cells could make the rest explode.
        if source[pivot] < penalties[pivot] / 2:
            source[:pivot] = 0
            source[pivot], targets[pivot] = 1, 0
        for row in range(pivot):
            if source[row]:
                factor, target = source[row] / source[pivot], triangle[_below(row + 1) :]
                targets[row] -= factor * targets[pivot]
                for column in range(row + 1):
                    target[column] -= factor * source[column]
