"""Sum the neighbour lists of what each user follows, and keep the best candidates."""

from typing import NamedTuple

import numpy as np

from cofollow.kernels.heaps import LAST_PLACE, Heaps, floor_of, offer
from cofollow.kernels.jit import Array, helper, kernel, prefetch, signed
from cofollow.kernels.lists import Lists

_LEAST = np.iinfo(np.int64).min
_ENTRIES_AHEAD = 128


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


class _Totals(NamedTuple):
    sums: Array
    reached: Array
    listed: Array


def offer_candidates(
    follows: Lists, own_place: Array, candidates: Candidates, unit: float, best: Heaps
) -> None:
    """Offer each user a group's candidates. A key is inverted place << 32 | place of the cause."""
    width = len(candidates.begins) // candidates.groups + 1
    totals = _Totals(
        np.zeros(width, np.int64), np.zeros(width, np.bool_), np.empty(width + 1, np.uint32)
    )
    slots, largest = np.zeros(width, np.uint32), np.empty(best.scores.shape[1], np.int64)
    _offer_users(follows, own_place, candidates, unit, totals, slots, largest, best)


@kernel
def _offer_users(
    follows: Lists,
    own_place: Array,
    candidates: Candidates,
    unit: float,
    totals: _Totals,
    slots: Array,
    largest: Array,
    best: Heaps,
) -> None:
    for user in range(len(own_place)):
        accounts = follows.items[follows.starts[user] : follows.starts[user + 1]]
        steps = _add_lists(accounts, candidates, totals)
        for followed in accounts:
            _leave_out(signed(followed), candidates, totals)
        if own_place[user] >= 0:
            _leave_out(own_place[user], candidates, totals)
        floor = floor_of(best, user, -np.inf)
        changed = False
        for column in totals.listed[: _list_reached(accounts, candidates, totals, steps)]:
            total, totals.sums[column] = totals.sums[column] * unit, 0
            if total >= floor:
                account = column * candidates.groups + candidates.group
                changed |= offer(best, user, total, (LAST_PLACE - account) << 32)
                floor = floor_of(best, user, floor)
        if changed:
            _explain(user, follows, candidates, slots, largest, best)


@helper
def _add_lists(accounts: Array, candidates: Candidates, totals: _Totals) -> int:
    steps = 0
    for turn in range(len(accounts)):
        if turn + 2 < len(accounts):  # each list is far from the last one
            begin, end = candidates.begins[accounts[turn + 2]], candidates.ends[accounts[turn + 2]]
            for at in range(begin, min(end, begin + _ENTRIES_AHEAD), 8):
                prefetch(candidates.amounts, at)
                prefetch(candidates.columns, at)
        begin, end = candidates.begins[accounts[turn]], candidates.ends[accounts[turn]]
        columns, amounts = candidates.columns[begin:end], candidates.amounts[begin:end]
        for at in range(len(columns)):
            totals.sums[columns[at]] += amounts[at]
            totals.reached[columns[at]] = True
        steps += len(columns)
    return steps


@helper
def _leave_out(account: int, candidates: Candidates, totals: _Totals) -> None:
    if account % candidates.groups == candidates.group:
        totals.sums[account // candidates.groups] = 0
        totals.reached[account // candidates.groups] = False


@helper
def _list_reached(accounts: Array, candidates: Candidates, totals: _Totals, steps: int) -> int:
    """By a scan of all columns, or a second walk of the lists, whichever is shorter."""
    found = 0
    if steps > len(totals.reached):
        for column in range(len(totals.reached)):
            totals.listed[np.uint64(found)] = column
            found += totals.reached[column]
        totals.reached[:] = False
        return found
    for followed in accounts:
        for column in candidates.columns[candidates.begins[followed] : candidates.ends[followed]]:
            totals.listed[np.uint64(found)] = column
            found += totals.reached[column]
            totals.reached[column] = False
    return found


@helper
def _explain(
    user: int, follows: Lists, candidates: Candidates, slots: Array, largest: Array, best: Heaps
) -> None:
    """Walk the lists again for the few winners, which is cheaper than tracking every cause."""
    for slot in range(best.sizes[user]):
        account = LAST_PLACE - (best.keys[user, slot] >> 32)
        if account % candidates.groups == candidates.group:
            slots[account // candidates.groups], largest[slot] = slot + 1, _LEAST
    for place in range(follows.starts[user], follows.starts[user + 1]):
        followed = signed(follows.items[place])
        begin = candidates.begins[followed]
        columns = candidates.columns[begin : candidates.ends[followed]]
        for at in range(len(columns)):
            if slots[columns[at]]:
                slot = slots[columns[at]] - 1
                key, amount = best.keys[user, slot], candidates.amounts[begin + at]
                smaller_id = followed < key & LAST_PLACE
                if amount > largest[slot] or (amount == largest[slot] and smaller_id):
                    largest[slot], best.keys[user, slot] = amount, key >> 32 << 32 | followed
    for slot in range(best.sizes[user]):
        slots[(LAST_PLACE - (best.keys[user, slot] >> 32)) // candidates.groups] = 0
