"""Sparse matrices of ones in compressed sparse row form, and the loops that rearrange them."""

from collections.abc import Iterator, Sequence
from itertools import pairwise, starmap
from typing import NamedTuple

import numpy as np

from cofollow.common.arrays import Array, typed
from cofollow.kernels.jit import kernel, signed
from cofollow.kernels.row_keys import split_key

_SHORT_ROW = 24  # up to here, insertion beats NumPy's sort


class Csr(NamedTuple):
    """Row i is `items[starts[i]:starts[i + 1]]`. Unsigned items spare numba a sign check."""

    starts: Array
    items: Array

    @classmethod
    def of(cls, lengths: Array, items: Array) -> "Csr":
        starts = np.empty(len(lengths) + 1, np.int64)
        _running_total(typed(lengths, np.uint32), starts)
        return cls(starts, typed(items, np.uint32))

    @classmethod
    def from_keys(cls, keys: Array, rows: int, width: int, distinct: bool = True) -> "Csr":
        """Undo `keys`. With `distinct`, repeats are dropped."""
        matrix = cls(np.zeros(rows + 1, np.int64), np.empty(len(keys), np.uint32))
        size = _split_keys(typed(keys, np.int64), max(int(width), 1), distinct, matrix)
        return cls(matrix.starts, matrix.items[:size])

    def row_count(self) -> int:
        return len(self.starts) - 1

    def lengths(self) -> Array:
        return np.diff(self.starts)

    def rows(self, start: int, stop: int) -> "Csr":
        """A view, which keeps all the items and their positions."""
        return Csr(self.starts[start : stop + 1], self.items)

    def row_ranges(self, size: int) -> Iterator[range]:
        """Whole rows with about `size` items."""
        marks = np.arange(size, self.starts[-1], size)
        firsts = np.unique(np.searchsorted(self.starts, marks)).tolist()
        return starmap(range, pairwise([0, *firsts, self.row_count()]))

    def row_of_item(self) -> Array:
        return np.repeat(np.arange(self.row_count()), self.lengths())

    def item_counts(self, width: int) -> Array:
        """How many rows hold each item below `width`."""
        counts = np.zeros(width, np.int64)
        _count_all(self.items, counts)
        return counts

    def take(self, rows: Array) -> "Csr":
        """The given rows in their given order; -1 gives an empty row."""
        rows, starts = typed(rows, np.int64), np.empty(len(rows) + 1, np.int64)
        _measure_rows(self, rows, starts)
        taken = Csr(starts, np.empty(starts[-1], np.uint32))
        _copy_rows(self, rows, taken)
        return taken

    def positions(self, rows: Array) -> Array:
        """Where the items of `take(rows)` are in this matrix."""
        return self._replace(items=np.arange(len(self.items), dtype=np.uint32)).take(rows).items

    def where(self, kept: Array) -> "Csr":
        """Only the items that a mask keeps."""
        if kept.all():
            return self
        totals = np.zeros(len(kept) + 1, np.uint32)
        np.cumsum(kept, out=totals[1:])
        return Csr(totals[self.starts].astype(np.int64), self.items[kept])

    def first_of_each(self) -> Array:
        """A mask of the items that do not repeat the one before them in their row."""
        is_first = np.ones(len(self.items) + 1, np.bool_)
        np.not_equal(self.items[1:], self.items[:-1], out=is_first[1:-1])
        is_first[self.starts] = True
        return is_first[:-1]

    def renumbered(self, new_items: Array, sort: bool = True) -> "Csr":
        """Replace each item by its entry in `new_items`, leaving out those whose entry is -1."""
        result = Csr(np.empty_like(self.starts), np.empty(len(self.items) + 1, np.uint32))
        _renumber(self, typed(new_items, np.int32), result)
        result = Csr(result.starts, result.items[: result.starts[-1]])
        if sort:
            result.sort_rows()
        return result

    def transposed(self, width: int) -> "Csr":
        """For each item below `width`, the rows that hold it, in rising order."""
        result = Csr.of(self.item_counts(width), np.empty(len(self.items), np.uint32))
        _scatter(self, result.starts.copy(), result.items)
        return result

    def keys(self, width: int) -> Array:
        """One integer for each item, rising if the rows are sorted: row * width + item."""
        keys = np.empty(len(self.items), np.int64)
        _join_keys(self, width, keys)
        return keys

    def order_by(self, columns: Sequence[Array]) -> Array:
        """The items' positions, sorted within each row. The last column decides first."""
        order = np.arange(len(self.items))
        long_rows = np.flatnonzero(self.lengths() > _SHORT_ROW)
        for column in columns:
            _order_short_rows(self.starts, typed(column, np.int64), order)
            for start, stop in zip(self.starts[long_rows], self.starts[long_rows + 1], strict=True):
                own = order[start:stop]
                own[:] = own[np.argsort(column[own], kind="stable")]
        return order

    def sort_rows(self) -> None:
        """In place."""
        is_long = np.zeros(self.row_count(), np.bool_)
        _sort_short_rows(self, is_long)
        long_rows = np.flatnonzero(is_long)
        for start, stop in zip(self.starts[long_rows], self.starts[long_rows + 1], strict=True):
            self.items[start:stop].sort()


class Stack:
    """Matrices put one below the other, without a second copy of them all."""

    def __init__(self, most_rows: int, most_items: int) -> None:
        self._starts = np.zeros(most_rows + 1, np.int64)
        self._items = np.empty(most_items, np.uint32)
        self.rows = 0

    def add(self, matrix: Csr) -> None:
        size, first = self._starts[self.rows], self.rows + 1
        self.rows += matrix.row_count()
        np.add(matrix.starts[1:], size, out=self._starts[first : self.rows + 1])
        self._items[size : size + len(matrix.items)] = matrix.items

    def matrix(self) -> Csr:
        return Csr(self._starts[: self.rows + 1], self._items[: self._starts[self.rows]])


def filled_rows(keys: Array, width: int) -> tuple[Array, Csr]:
    """Undo `Csr.keys` for the rows that are not empty: their numbers, and their matrix."""
    rows = np.empty(len(keys) + 1, np.int64)
    matrix = Csr(np.empty(len(keys) + 1, np.int64), np.empty(len(keys), np.uint32))
    count = _split_filled(keys, width, rows, matrix)
    return rows[:count], Csr(matrix.starts[: count + 1], matrix.items)


@kernel
def _running_total(lengths: Array, starts: Array) -> None:
    total = starts[0] = 0
    for row in range(len(lengths)):
        total += signed(lengths[row])
        starts[row + 1] = total


@kernel
def _measure_rows(matrix: Csr, rows: Array, starts: Array) -> None:
    total = starts[0] = 0
    for index in range(len(rows)):
        if rows[index] >= 0:
            total += matrix.starts[rows[index] + 1] - matrix.starts[rows[index]]
        starts[index + 1] = total


@kernel
def _copy_rows(matrix: Csr, rows: Array, taken: Csr) -> None:
    for index in range(len(rows)):
        source, target = matrix.starts[rows[index]], taken.starts[index]
        for offset in range(taken.starts[index + 1] - target):
            taken.items[np.uint64(target + offset)] = matrix.items[np.uint64(source + offset)]


@kernel
def _renumber(matrix: Csr, new_items: Array, result: Csr) -> None:
    size = result.starts[0] = 0
    for row in range(len(matrix.starts) - 1):
        for at in range(matrix.starts[row], matrix.starts[row + 1]):
            item = new_items[matrix.items[np.uint64(at)]]
            result.items[np.uint64(size)] = item
            size += item >= 0
        result.starts[row + 1] = size


@kernel
def _sort_short_rows(matrix: Csr, is_long: Array) -> None:
    items = matrix.items
    for row in range(len(is_long)):
        start, stop = matrix.starts[row], matrix.starts[row + 1]
        if stop - start > _SHORT_ROW:
            is_long[row] = True
            continue
        for end in range(start + 1, stop):
            item = items[np.uint64(end)]
            for at in range(start, end):  # carry the largest along: no branch to mispredict
                other = items[np.uint64(at)]
                items[np.uint64(at)], item = min(item, other), max(item, other)
            items[np.uint64(end)] = item


@kernel
def _order_short_rows(starts: Array, keys: Array, order: Array) -> None:
    for row in range(len(starts) - 1):
        if starts[row + 1] - starts[row] > _SHORT_ROW:
            continue
        for end in range(starts[row] + 1, starts[row + 1]):
            moving, at = order[end], end
            while at > starts[row] and keys[order[at - 1]] > keys[moving]:
                order[at] = order[at - 1]
                at -= 1
            order[at] = moving


@kernel
def _count_all(items: Array, counts: Array) -> None:
    for item in items:
        counts[item] += 1


@kernel
def _scatter(matrix: Csr, ends: Array, out: Array) -> None:
    for row in range(len(matrix.starts) - 1):
        for item in matrix.items[matrix.starts[row] : matrix.starts[row + 1]]:
            out[np.uint64(ends[item])] = row
            ends[item] += 1


@kernel
def _join_keys(matrix: Csr, width: int, keys: Array) -> None:
    for row in range(len(matrix.starts) - 1):
        for at in range(matrix.starts[row], matrix.starts[row + 1]):
            keys[np.uint64(at)] = row * width + signed(matrix.items[np.uint64(at)])


@kernel
def _split_keys(keys: Array, width: int, distinct: bool, matrix: Csr) -> int:
    size, previous = 0, -1
    for key in keys:
        row, item = split_key(key, width)
        matrix.items[np.uint64(size)] = item
        size += key != previous or not distinct
        matrix.starts[row + np.uint64(1)], previous = size, key
    for at in range(1, len(matrix.starts)):  # an empty row ends where the one before it does
        matrix.starts[at] = max(matrix.starts[at], matrix.starts[at - 1])
    return size


@kernel
def _split_filled(keys: Array, width: int, rows: Array, matrix: Csr) -> int:
    count, previous = 0, -1
    for at in range(len(keys)):
        number, matrix.items[at] = split_key(keys[at], width)
        row = signed(number)
        # Always write, and advance only for a new row: no branch to mispredict.
        rows[np.uint64(count)], matrix.starts[np.uint64(count)] = row, at
        count += row != previous
        previous = row
    matrix.starts[count] = len(keys)
    return count
