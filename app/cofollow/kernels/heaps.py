"""One bounded list of best entries for each row, kept as a heap with the worst on top."""

from typing import NamedTuple

import numpy as np

from cofollow.common.arrays import Array, typed
from cofollow.kernels.jit import helper, kernel

LAST_INDEX = 2**31 - 1
ENTRY_BYTES = 16


class Entries(NamedTuple):
    """Lists of any length, row by row, and in no order within a row."""

    rows: Array
    scores: Array
    keys: Array

    @classmethod
    def none(cls) -> "Entries":
        return cls(np.empty(0, np.int64), np.empty(0), np.empty(0, np.int64))


class Heaps(NamedTuple):
    """A higher score is better. Between equal scores, a higher key is."""

    scores: Array
    keys: Array
    sizes: Array

    @classmethod
    def empty(cls, rows: int, length: int) -> "Heaps":
        shape = (rows, max(length, 1))
        return cls(np.empty(shape), np.empty(shape, np.int64), np.zeros(rows, np.int64))

    def with_room(self, rows: int) -> "Heaps":
        if rows <= len(self.sizes):
            return self
        grown = Heaps.empty(2 * rows, self.scores.shape[1])
        for new, old in zip(grown, self, strict=True):
            new[: len(old)] = old
        return grown

    def entries(self) -> Entries:
        filled = np.arange(self.scores.shape[1]) < self.sizes[:, None]
        return Entries(np.nonzero(filled)[0], self.scores[filled], self.keys[filled])

    def ranked(self, start: int, stop: int) -> tuple[Array, Array, Array, Array]:
        """Use up the heaps of some rows: each entry's row, rank from 1, score and key."""
        part = Heaps(*(values[start:stop] for values in self))
        size = int(part.sizes.sum())
        rows, ranks, scores, keys = (np.empty(size, kind) for kind in ("i8", "i8", "f8", "i8"))
        _take_in_order(part, rows, ranks, scores, keys)
        return rows + start, ranks, scores, keys


@helper
def offer(heaps: Heaps, row: int, score: float, key: int) -> bool:
    """Add an entry if there is room or it beats the worst."""
    return offer_within(heaps, row, heaps.scores.shape[1], score, key)


@helper
def offer_within(heaps: Heaps, row: int, length: int, score: float, key: int) -> bool:
    size = heaps.sizes[row]
    if size == length:
        if is_worse(score, key, heaps.scores[row, 0], heaps.keys[row, 0]):
            return False
        sink(heaps, row, size, 0, score, key)
        return True
    at = size
    while at:
        parent = (at - 1) >> 1
        if not is_worse(score, key, heaps.scores[row, parent], heaps.keys[row, parent]):
            break
        heaps.scores[row, at] = heaps.scores[row, parent]
        heaps.keys[row, at] = heaps.keys[row, parent]
        at = parent
    heaps.scores[row, at], heaps.keys[row, at] = score, key
    heaps.sizes[row] = size + 1
    return True


@helper
def floor_of(heaps: Heaps, row: int, floor: float) -> float:
    """The score below which an entry cannot get in."""
    full = heaps.sizes[row] == heaps.scores.shape[1]
    return max(floor, heaps.scores[row, 0]) if full else floor


@helper
def is_worse(score: float, key: int, other_score: float, other_key: int) -> bool:
    return (score < other_score) | ((score == other_score) & (key < other_key))


@helper
def sink(heaps: Heaps, row: int, size: int, at: int, score: float, key: int) -> None:
    """Replace an entry by one that is no worse."""
    scores, keys = heaps.scores[row], heaps.keys[row]
    child = 2 * at + 1
    while child < size:
        if child + 1 < size:
            one, other = np.uint64(child), np.uint64(child + 1)
            child += is_worse(scores[other], keys[other], scores[one], keys[one])
        one, here = np.uint64(child), np.uint64(at)
        if not is_worse(scores[one], keys[one], score, key):
            break
        scores[here], keys[here] = scores[one], keys[one]
        at, child = child, 2 * child + 1
    scores[at], keys[at] = score, key


@kernel
def _take_in_order(heaps: Heaps, rows: Array, ranks: Array, scores: Array, keys: Array) -> None:
    first = 0
    for row in range(len(heaps.sizes)):
        for last in range(heaps.sizes[row] - 1, -1, -1):
            at = np.uint64(first + last)
            rows[at], ranks[at] = row, last + 1
            scores[at], keys[at] = heaps.scores[row, 0], heaps.keys[row, 0]
            sink(heaps, row, last, 0, heaps.scores[row, last], heaps.keys[row, last])
        first += heaps.sizes[row]


def neighbor_and_count(keys: Array) -> tuple[Array, Array]:
    """Unpack the top kernel's keys."""
    return LAST_INDEX - (keys & LAST_INDEX), keys >> 32


def account_and_cause(keys: Array) -> tuple[Array, Array]:
    """Unpack the summing kernel's keys."""
    return LAST_INDEX - (keys >> 32), keys & LAST_INDEX


def offer_all(heaps: Heaps, rows: Array, scores: Array, keys: Array) -> None:
    _offer_all(heaps, typed(rows, np.int64), typed(scores, np.float64), typed(keys, np.int64))


@kernel
def _offer_all(heaps: Heaps, rows: Array, scores: Array, keys: Array) -> None:
    for at in range(len(rows)):
        offer(heaps, rows[at], scores[at], keys[at])


def neighbor_key(neighbors: Array, counts: Array) -> Array:
    return counts.astype(np.int64) << 32 | (LAST_INDEX - neighbors)
