"""Sum the neighbour lists of each user's history, and keep the best candidates.

Lists are sorted, so most of each is a *tail* of entries too small to matter alone. With h lists and
a floor that the last winner is sure to reach, an account needs floor / h from at least one list.
Only the heads above that name candidates. The tails just complete those candidates' sums.
"""

from typing import NamedTuple

import numpy as np

from cofollow.arrays import Array
from cofollow.kernels.csr import Csr
from cofollow.kernels.heaps import LAST_INDEX, Heaps, floor_of, offer
from cofollow.kernels.jit import helper, kernel, prefetch, signed

_LEAST = np.iinfo(np.int64).min
_UNSEEN, _CANDIDATE, _KNOWN = range(3)


class NeighborLists(NamedTuple):
    """The entries of all lists that fall in one group of accounts, best first in each list.

    The account with ID index i is in group i % groups, as column i // groups.
    """

    spans: Array  # each list's first entry, and the one after its last
    columns: Array
    amounts: Array  # scores in units of `unit`
    unit: float
    may_be_negative: bool
    group: int
    groups: int


class Users(NamedTuple):
    history: Csr  # the lists to sum
    weights: Array  # of those, at most 1; empty if all are 1
    known: Csr  # ID indexes of what the user has, which the heaps do not get
    known_totals: Array  # gets their sums, unless it is empty
    own_account: Array  # or -1


class _History(NamedTuple):
    lists: Array
    weights: Array


class Workspace(NamedTuple):
    """Left clean after each user, so that one serves a whole task."""

    sums: Array
    states: Array
    slots: Array
    listed: Array

    @classmethod
    def of(cls, width: int) -> "Workspace":
        kinds = (np.int64, np.uint8, np.uint32, np.uint32)
        return cls(*(np.zeros(width + 1, kind) for kind in kinds))


def offer_candidates(users: Users, lists: NeighborLists, space: Workspace, best: Heaps) -> None:
    """A key is inverted ID index << 32 | the list that added most."""
    head_ends = np.empty(users.history.lengths().max(initial=0), np.int64)
    largest = np.empty(best.scores.shape[1], np.int64)
    _offer_users(users, lists, space, head_ends, largest, best)


@kernel
def _offer_users(
    users: Users,
    lists: NeighborLists,
    space: Workspace,
    head_ends: Array,
    largest: Array,
    best: Heaps,
) -> None:
    starts = users.history.starts
    for user in range(len(users.own_account)):
        begin, end = starts[user], starts[user + 1]
        if begin == end:
            continue
        history = _History(users.history.items[begin:end], users.weights[begin:end])
        _fetch_ahead(users.history.items, end, end - begin, lists)
        _mark_known(user, users, lists, space, _KNOWN)
        floor = floor_of(best, user, -np.inf)
        cut = _smallest_head_amount(history, lists, space, floor, best.scores.shape[1])
        found = _add_heads(history, lists, space, cut, head_ends)
        if (found and end - begin > 1) or len(users.known_totals):
            _add_tails(history, lists, space, head_ends)
        if len(users.known_totals):
            _keep_known_totals(user, users, lists, space)
        _mark_known(user, users, lists, space, _UNSEEN)
        changed = False
        for column in space.listed[:found]:
            total = space.sums[column] * lists.unit
            space.sums[column], space.states[column] = 0, _UNSEEN
            if total >= floor:
                account = column * lists.groups + lists.group
                changed |= offer(best, user, total, (LAST_INDEX - account) << 32)
                floor = floor_of(best, user, floor)
        if changed:
            _explain(user, history, lists, space.slots, head_ends, largest, best)


@helper
def _weight(history: _History, turn: int) -> float:
    return history.weights[turn] if len(history.weights) else 1.0


@helper
def _weighed(amount: int, weight: float) -> int:
    """A weight of 1 keeps every bit."""
    return amount if weight == 1.0 else signed(amount * weight)


@helper
def _keep_known_totals(user: int, users: Users, lists: NeighborLists, space: Workspace) -> None:
    for at in range(users.known.starts[user], users.known.starts[user + 1]):
        column, group = divmod(users.known.items[at], np.uint32(lists.groups))
        if group == lists.group:
            users.known_totals[at] = space.sums[column] * lists.unit


@helper
def _fetch_ahead(histories: Array, start: int, count: int, lists: NeighborLists) -> None:
    """The next user's lists are far from this one's."""
    for at in range(start, min(start + min(count, 8), len(histories))):
        begin = lists.spans[histories[at], 0]
        prefetch(lists.columns, begin)
        prefetch(lists.amounts, begin)
        prefetch(lists.amounts, begin + 8)


@helper
def _mark_known(
    user: int, users: Users, lists: NeighborLists, space: Workspace, state: int
) -> None:
    for at in range(users.known.starts[user], users.known.starts[user + 1]):
        _mark(signed(users.known.items[at]), lists, space, state)
    if users.own_account[user] >= 0:
        _mark(users.own_account[user], lists, space, state)


@helper
def _mark(account: int, lists: NeighborLists, space: Workspace, state: int) -> None:
    column, group = divmod(np.uint32(account), np.uint32(lists.groups))
    if group == lists.group:
        space.sums[column], space.states[column] = 0, state


@helper
def _smallest_head_amount(
    history: _History, lists: NeighborLists, space: Workspace, floor: float, top: int
) -> int:
    if lists.may_be_negative:
        return _LEAST
    assured = signed(max(floor, 0.0) / lists.unit)
    for turn in range(min(len(history.lists), 16)):
        begin, end = lists.spans[history.lists[turn], 0], lists.spans[history.lists[turn], 1]
        weight = _weight(history, turn)
        if end - begin >= top and _weighed(lists.amounts[begin + top - 1], weight) > assured:
            missing = top
            for at in range(begin, end):
                missing -= space.states[lists.columns[np.uint64(at)]] != _KNOWN
                if not missing:
                    assured = max(assured, _weighed(lists.amounts[at], weight))
                    break
    margin = assured >> 40  # sums that differ by less may round to one float, and tie
    return (assured - margin) // len(history.lists)


@helper
def _add_heads(
    history: _History, lists: NeighborLists, space: Workspace, cut: int, head_ends: Array
) -> int:
    found = 0
    for turn in range(len(history.lists)):
        if turn + 2 < len(history.lists):
            begin = lists.spans[history.lists[turn + 2], 0]
            for ahead in range(0, 48, 8):
                prefetch(lists.amounts, begin + ahead)
                prefetch(lists.columns, begin + ahead)
        at, end = lists.spans[history.lists[turn], 0], lists.spans[history.lists[turn], 1]
        weight = _weight(history, turn)
        while at < end and _weighed(lists.amounts[np.uint64(at)], weight) >= cut:
            column = lists.columns[np.uint64(at)]
            state = space.states[column]
            # Always write, and advance only for a new candidate: no branch to mispredict.
            space.listed[np.uint64(found)] = column
            found += state == _UNSEEN
            space.states[column] = max(state, _CANDIDATE)
            space.sums[column] += _weighed(lists.amounts[np.uint64(at)], weight)
            at += 1
        head_ends[turn] = at
    return found


@helper
def _add_tails(history: _History, lists: NeighborLists, space: Workspace, head_ends: Array) -> None:
    for turn in range(len(history.lists)):
        begin, end = head_ends[turn], lists.spans[history.lists[turn], 1]
        columns, amounts = lists.columns[begin:end], lists.amounts[begin:end]
        for at in range(len(columns)):
            if space.states[columns[at]]:
                space.sums[columns[at]] += _weighed(amounts[at], _weight(history, turn))


@helper
def _explain(
    user: int,
    history: _History,
    lists: NeighborLists,
    slots: Array,
    head_ends: Array,
    largest: Array,
    best: Heaps,
) -> None:
    """Walk the heads again for the few winners, which is cheaper than tracking every cause."""
    groups = np.uint32(lists.groups)
    for slot in range(best.sizes[user]):
        column, group = divmod(np.uint32(LAST_INDEX - (best.keys[user, slot] >> 32)), groups)
        if group == lists.group:
            slots[column], largest[slot] = slot + 1, _LEAST
    for turn in range(len(history.lists)):
        cause = signed(history.lists[turn])
        begin = lists.spans[cause, 0]
        columns = lists.columns[begin : head_ends[turn]]
        for at in range(len(columns)):
            if slots[columns[at]]:
                slot = slots[columns[at]] - 1
                key = best.keys[user, slot]
                amount = _weighed(lists.amounts[begin + at], _weight(history, turn))
                smaller_id = cause < key & LAST_INDEX
                if amount > largest[slot] or (amount == largest[slot] and smaller_id):
                    largest[slot], best.keys[user, slot] = amount, key >> 32 << 32 | cause
    for slot in range(best.sizes[user]):
        slots[np.uint32(LAST_INDEX - (best.keys[user, slot] >> 32)) // groups] = 0
