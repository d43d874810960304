"""Pick the pairs with the highest llr from a stream, scoring few of them."""

from typing import NamedTuple

import numpy as np

from cofollow.common.arrays import Array, typed
from cofollow.kernels.heaps import LAST_INDEX, Heaps, floor_of, offer
from cofollow.kernels.jit import kernel, signed
from cofollow.kernels.scores import Populations, Scorer, score, scorer_of

_UNSCORED = 1e300  # for a count in order that two sets of followers could not have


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


def llr_above(
    bar: float,
    users: int,
    among: Populations,
    counts: Array,
    a: tuple[Array, Array],
    b: tuple[Array, Array],
) -> Array:
    """Each pair's llr, or -inf where that is surely below the bar.

    A side is each pair's account, and the followers of all accounts.
    """
    found, scorer = np.empty(len(counts)), Scorer.named("llr", users)
    rows, columns = typed(a[0], np.int64), typed(b[0], np.int64)
    left, right = typed(a[1], np.int32), typed(b[1], np.int32)
    _score_above(
        float(bar), scorer, among, typed(counts, np.int64), rows, left, columns, right, found
    )
    return found


@kernel
def _score_above(
    bar: float,
    scorer: Scorer,
    among: Populations,
    counts: Array,
    a: Array,
    left: Array,
    b: Array,
    right: Array,
    found: Array,
) -> None:
    for at in range(len(counts)):
        own = scorer_of(scorer, among, at)
        n, c, of_a, of_b = own.users, counts[at], signed(left[a[at]]), signed(right[b[at]])
        # G² is at most twice Pearson's chi-square, which needs no logarithm.
        excess = float(max(c * n - of_a * of_b, 0))
        if 2.0 * n * excess * excess < bar * float(of_a * of_b) * float((n - of_a) * (n - of_b)):
            found[at] = -np.inf
        else:
            llr = score(own, c, of_a, of_b, 0, 1.0)
            found[at] = llr if np.isfinite(llr) else -_UNSCORED
