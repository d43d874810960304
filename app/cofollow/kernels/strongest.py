"""Pick the pairs with the highest llr from a stream, scoring few of them."""

import numpy as np

from cofollow.kernels.heaps import Heaps, floor_of, offer
from cofollow.kernels.jit import Array, kernel, signed, typed
from cofollow.kernels.scores import Scorer, score


def offer_by_llr(
    users: int, pairs: tuple[Array, Array, Array], followers: Array, slots: Array, best: Heaps
) -> None:
    """Offer pair i, with key i, to the last heap, and to the heaps of its accounts' slots.

    An account's key is count << 32 | other account. A slot past the heaps takes nothing.
    """
    a, b, count = (typed(values, np.int64) for values in pairs)
    _offer_all(Scorer.named("llr", users), a, b, count, followers, slots, best)


@kernel
def _offer_all(
    scorer: Scorer, a: Array, b: Array, count: Array, followers: Array, slots: Array, best: Heaps
) -> None:
    last, n = len(best.sizes) - 1, scorer.users
    for at in range(len(count)):
        slot_a, slot_b = min(slots[a[at]], last), min(slots[b[at]], last)
        floor = floor_of(best, last, -np.inf)
        if min(slot_a, slot_b) < last:
            floor = min(floor, floor_of(best, slot_a, -np.inf), floor_of(best, slot_b, -np.inf))
        c, of_a, of_b = count[at], signed(followers[a[at]]), signed(followers[b[at]])
        # G² is at most twice Pearson's chi-square, which needs no logarithm.
        excess = float(max(c * n - of_a * of_b, 0))
        if 2.0 * n * excess * excess < floor * float(of_a * of_b) * float((n - of_a) * (n - of_b)):
            continue
        llr = score(scorer, c, of_a, of_b, 0, 1.0)
        offer(best, last, llr, at)
        if slot_a < last:
            offer(best, slot_a, llr, c << 32 | b[at])
        if slot_b < last:
            offer(best, slot_b, llr, c << 32 | a[at])
