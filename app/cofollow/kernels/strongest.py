"""Pick the pairs with the highest llr from a stream, scoring few of them."""

from typing import NamedTuple

import numpy as np

from cofollow.common.arrays import Array, typed
from cofollow.kernels.heaps import LAST_INDEX, Heaps, floor_of, offer
from cofollow.kernels.jit import kernel, signed
from cofollow.kernels.scores import Populations, Scorer, score, scorer_of


class Accounts(NamedTuple):
    """One side of the pairs."""

    of_pair: Array
    followers: Array
    slots: Array


def offer_by_llr(
    users: int, among: Populations, a: Accounts, b: Accounts, count: Array, best: Heaps
) -> None:
    """Offer pair i, with key i, to the last heap, and to the heaps of its accounts' slots.

    An account's keys are as the top kernel's. A slot past the heaps takes nothing. Accounts past
    the slots have the last.
    """
    a, b = (side._replace(of_pair=typed(side.of_pair, np.int64)) for side in (a, b))
    _offer_all(Scorer.named("llr", users), among, a, b, typed(count, np.int64), best)


@kernel
def _offer_all(
    scorer: Scorer, among: Populations, left: Accounts, right: Accounts, count: Array, best: Heaps
) -> None:
    a, b = left.of_pair, right.of_pair
    last = len(best.sizes) - 1
    for at in range(len(count)):
        own = scorer_of(scorer, among, at)
        n = own.users
        slot_a = min(left.slots[min(a[at], len(left.slots) - 1)], last)
        slot_b = min(right.slots[min(b[at], len(right.slots) - 1)], last)
        floor = floor_of(best, last, -np.inf)
        if min(slot_a, slot_b) < last:
            floor = min(floor, floor_of(best, slot_a, -np.inf), floor_of(best, slot_b, -np.inf))
        c, of_a, of_b = count[at], signed(left.followers[a[at]]), signed(right.followers[b[at]])
        # G² is at most twice Pearson's chi-square, which needs no logarithm.
        excess = float(max(c * n - of_a * of_b, 0))
        if 2.0 * n * excess * excess < floor * float(of_a * of_b) * float((n - of_a) * (n - of_b)):
            continue
        llr = score(own, c, of_a, of_b, 0, 1.0)
        offer(best, last, llr, at)
        if slot_a < last:
            offer(best, slot_a, llr, c << 32 | LAST_INDEX - b[at])
        if slot_b < last:
            offer(best, slot_b, llr, c << 32 | LAST_INDEX - a[at])
