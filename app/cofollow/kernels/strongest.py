"""Score by llr only those pairs of a stream that could be among its strongest."""

import numpy as np

from cofollow.common.arrays import Array, typed
from cofollow.kernels.jit import kernel, signed
from cofollow.kernels.scores import Populations, Scorer, score, scorer_of

NO_LLR = -1e300  # for a count in order that two sets of followers could not have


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
            found[at] = llr if np.isfinite(llr) else NO_LLR
