"""Fill short lists with the most followed accounts, or let those compete for every place."""

from typing import NamedTuple

import numpy as np

from cofollow.common.arrays import NOTHING, Array, typed
from cofollow.kernels.caps import NO_CAP, POPULAR, Cap, count_in, is_full, offer_capped
from cofollow.kernels.csr import Csr
from cofollow.kernels.heaps import LAST_INDEX, Heaps, is_worse, offer, sink
from cofollow.kernels.jit import helper, kernel, signed

FILLER_SCORE = -1e250  # times its position, so that fillers come last and keep their order
_ALL = np.empty((0, 2), np.int64)


class Fillers(NamedTuple):
    popular: Array
    cap: Cap  # by category
    marks: Array  # by account, and one more; left at False

    @classmethod
    def of(cls, popular: Array, width: int, cap: Cap, most_skipped: int) -> "Fillers":
        """A list skips at most `most_skipped` accounts, so no more of a category are in reach."""
        if cap.most != NO_CAP:
            classes = cap.classes[popular]
            order = np.argsort(classes, kind="stable")
            place = np.arange(len(order)) - np.searchsorted(classes[order], classes[order])
            popular = popular[np.sort(order[place < cap.most + most_skipped])]
        return cls(typed(popular, np.int64), cap, np.zeros(width + 1, np.bool_))

    def fill(
        self,
        best: Heaps,
        excluded: Csr,
        own_account: Array,
        skipped: Array = NOTHING,
        spans: Array = _ALL,
    ) -> None:
        """Keys are as the summing kernel's.

        For each row, `skipped` may give a category to do without, and `spans` the start and the
        stop of the fillers that it may have.
        """
        _fill(best, self, excluded, typed(own_account, np.int64), typed(skipped, np.int64), spans)

    def compete(self, best: Heaps, scores: Array, excluded: Csr, own_account: Array) -> None:
        """Each takes any place that its score earns. `popular` must go by falling `scores`."""
        _compete(best, self, scores, excluded, typed(own_account, np.int64))


@kernel
def _compete(
    best: Heaps, fillers: Fillers, scores: Array, excluded: Csr, own_account: Array
) -> None:
    length, (popular, cap, marks) = best.scores.shape[1], fillers
    for user in range(len(best.sizes)):
        _mark_excluded(user, marks, excluded, own_account, True)
        for account in popular:
            score, key = scores[account], (LAST_INDEX - account) << 32 | POPULAR
            size, slot = best.sizes[user], 0
            if size == length and is_worse(score, key, best.scores[user, 0], best.keys[user, 0]):
                break
            while slot < size and best.keys[user, slot] >> 32 != key >> 32:
                slot += 1
            if marks[account]:
                continue
            if slot == size:
                offer_capped(best, user, length, score, key, 32, cap, cap.most)
            elif score > best.scores[user, slot]:
                sink(best, user, size, slot, score, key)
        _mark_excluded(user, marks, excluded, own_account, False)


@kernel
def _fill(
    best: Heaps, fillers: Fillers, excluded: Csr, own_account: Array, skipped: Array, spans: Array
) -> None:
    length, (popular, cap, marks) = best.scores.shape[1], fillers
    for user in range(len(best.sizes)):
        if best.sizes[user] == length:
            continue
        _mark(user, best, fillers, excluded, own_account, True)
        start, stop = (spans[user, 0], spans[user, 1]) if len(spans) else (0, len(popular))
        for position in range(start, stop):
            account = popular[position]
            if marks[account] or is_full(cap, account):
                continue
            if len(skipped) and cap.classes[account] == skipped[user]:
                continue
            offer(best, user, FILLER_SCORE * (position + 1), (LAST_INDEX - account) << 32 | POPULAR)
            count_in(cap, account, 1)
            if best.sizes[user] == length:
                break
        _mark(user, best, fillers, excluded, own_account, False)


@helper
def _mark(
    user: int, best: Heaps, fillers: Fillers, excluded: Csr, own_account: Array, on: bool
) -> None:
    _mark_excluded(user, fillers.marks, excluded, own_account, on)
    for slot in range(best.sizes[user]):
        account = LAST_INDEX - (best.keys[user, slot] >> 32)
        fillers.marks[account] = on
        count_in(fillers.cap, account, 1 if on else -1)


@helper
def _mark_excluded(user: int, marks: Array, excluded: Csr, own_account: Array, on: bool) -> None:
    marks[own_account[user]] = on
    for at in range(excluded.starts[user], excluded.starts[user + 1]):
        marks[signed(excluded.items[at])] = on
