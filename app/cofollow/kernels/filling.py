"""Fill short lists with the most followed accounts."""

import numpy as np

from cofollow.arrays import Array, typed
from cofollow.kernels.csr import Csr
from cofollow.kernels.heaps import LAST_INDEX, Heaps, offer
from cofollow.kernels.jit import helper, kernel, signed

FILLER_SCORE = -1e250  # times its position, so that fillers come last and keep their order


def fill_lists(
    best: Heaps, popular: Array, excluded: Csr, own_account: Array, marks: Array, cause: int
) -> None:
    """Keys are as the summing kernel's. `marks` has a False for each account, and one more."""
    _fill(best, typed(popular, np.int64), excluded, typed(own_account, np.int64), marks, cause)


@kernel
def _fill(
    best: Heaps, popular: Array, excluded: Csr, own_account: Array, marks: Array, cause: int
) -> None:
    length = best.scores.shape[1]
    for user in range(len(best.sizes)):
        if best.sizes[user] == length:
            continue
        _mark(user, best, excluded, own_account, marks, True)
        for position in range(len(popular)):
            if best.sizes[user] == length:
                break
            if not marks[popular[position]]:
                key = (LAST_INDEX - popular[position]) << 32 | cause
                offer(best, user, FILLER_SCORE * (position + 1), key)
        _mark(user, best, excluded, own_account, marks, False)


@helper
def _mark(
    user: int, best: Heaps, excluded: Csr, own_account: Array, marks: Array, on: bool
) -> None:
    marks[own_account[user]] = on
    for at in range(excluded.starts[user], excluded.starts[user + 1]):
        marks[signed(excluded.items[at])] = on
    for slot in range(best.sizes[user]):
        marks[LAST_INDEX - (best.keys[user, slot] >> 32)] = on
