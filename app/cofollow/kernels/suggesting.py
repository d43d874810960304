"""Sum the neighbour lists of what each user follows, and keep the best candidates."""

from typing import NamedTuple

import numpy as np

from cofollow.kernels.heaps import LAST_PLACE, Heaps, floor_of, offer
from cofollow.kernels.jit import Array, helper, kernel, signed
from cofollow.kernels.lists import Lists

_UNTOUCHED = np.iinfo(np.int64).min


class Candidates(NamedTuple):
    """The entries of all neighbour lists that fall in one group of accounts.

    The account at place p is in group p % groups, as column p // groups.
    """

    begins: Array  # of each account's entries
    ends: Array
    columns: Array
    amounts: Array  # scores in fixed point
    group: int
    groups: int


def offer_candidates(
    follows: Lists, own_place: Array, candidates: Candidates, unit: float, best: Heaps
) -> None:
    """Offer each user a group's candidates. A key is inverted place << 32 | place of the cause."""
    width = len(candidates.begins) // candidates.groups + 1
    sums, touched = np.full(width, _UNTOUCHED), np.empty(width + 1, np.uint32)
    slots, largest = np.zeros(width, np.uint32), np.empty(best.scores.shape[1], np.int64)
    _offer_users(follows, own_place, candidates, unit, sums, touched, slots, largest, best)


@kernel
def _offer_users(
    follows: Lists,
    own_place: Array,
    candidates: Candidates,
    unit: float,
    sums: Array,
    touched: Array,
    slots: Array,
    largest: Array,
    best: Heaps,
) -> None:
    for user in range(len(own_place)):
        found = 0
        for place in range(follows.starts[user], follows.starts[user + 1]):
            followed = follows.items[place]
            for at in range(candidates.begins[followed], candidates.ends[followed]):
                column = candidates.columns[np.uint64(at)]
                known = sums[column] != _UNTOUCHED
                sums[column] = sums[column] * known + candidates.amounts[np.uint64(at)]
                touched[np.uint64(found)] = column
                found += 1 - known
        for place in range(follows.starts[user], follows.starts[user + 1]):
            _leave_out(signed(follows.items[place]), candidates, sums)
        if own_place[user] >= 0:
            _leave_out(own_place[user], candidates, sums)
        floor = floor_of(best, user, -np.inf)
        changed = False
        for at in range(found):
            column = touched[at]
            total, sums[column] = sums[column], _UNTOUCHED
            if total * unit >= floor and total != _UNTOUCHED:
                account = column * candidates.groups + candidates.group
                changed |= offer(best, user, total * unit, (LAST_PLACE - account) << 32)
                floor = floor_of(best, user, floor)
        if changed:
            _explain(user, follows, candidates, slots, largest, best)


@helper
def _leave_out(account: int, candidates: Candidates, sums: Array) -> None:
    if account % candidates.groups == candidates.group:
        sums[account // candidates.groups] = _UNTOUCHED


@helper
def _explain(
    user: int, follows: Lists, candidates: Candidates, slots: Array, largest: Array, best: Heaps
) -> None:
    """Walk the lists again for the few winners, which is cheaper than tracking every cause."""
    for slot in range(best.sizes[user]):
        account = LAST_PLACE - (best.keys[user, slot] >> 32)
        if account % candidates.groups == candidates.group:
            slots[account // candidates.groups], largest[slot] = slot + 1, _UNTOUCHED
    for place in range(follows.starts[user], follows.starts[user + 1]):
        followed = signed(follows.items[place])
        for at in range(candidates.begins[followed], candidates.ends[followed]):
            if slots[candidates.columns[np.uint64(at)]]:
                slot = slots[candidates.columns[at]] - 1
                key, amount = best.keys[user, slot], candidates.amounts[at]
                smaller_id = followed < key & LAST_PLACE
                if amount > largest[slot] or (amount == largest[slot] and smaller_id):
                    largest[slot], best.keys[user, slot] = amount, key >> 32 << 32 | followed
    for slot in range(best.sizes[user]):
        slots[(LAST_PLACE - (best.keys[user, slot] >> 32)) // candidates.groups] = 0
