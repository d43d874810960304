"""Sum the neighbour lists of each user's history, and keep the best candidates.

One walk over the lists adds them up. A second offers each sum and clears it. Lists of scores fall
so slowly that a bound could skip few entries, so both walks are kept free of branches instead.

Sums are in fixed point. That would round away the terms of a row that weighs very little, so a user
who has one gets floats. Their bits are kept in the same integers, in an order that compares alike.
"""

from typing import NamedTuple

import numpy as np

from cofollow.common.arrays import Array
from cofollow.kernels.csr import Csr
from cofollow.kernels.heaps import LAST_INDEX, Heaps, offer
from cofollow.kernels.jit import helper, kernel, prefetch, signed

NO_WEIGHTS, NO_DETAILS = np.empty(0), np.empty((0, 3), np.uint16)
WHOLE_SHARE = 65_535
NO_SUM = np.iinfo(np.int64).min
_LEAST = NO_SUM + 1
_FAINT_WEIGHT = 2.0**-12


class NeighborLists(NamedTuple):
    """The entries of all lists that fall in one stripe of accounts, best first in each list.

    The account with ID index i is in stripe i % stripes, as column i // stripes.
    """

    spans: Array  # each list's first entry, and the one after its last
    columns: Array
    amounts: Array  # scores in units of `unit`: int64, or float32 where that holds them exactly
    unit: float
    stripe: int
    stripes: int
    details: Array = NO_DETAILS  # for a learned ranker: a count, a rank and a share of the best


class Users(NamedTuple):
    history: Csr  # the lists to sum
    weights: Array  # of those, at most 1; empty if all are 1
    known: Csr  # ID indexes of what the user has, which the heaps do not get
    known_totals: Array  # gets their sums, unless it is empty
    own_account: Array  # or -1


class History(NamedTuple):
    lists: Array
    weights: Array
    in_floats: bool


class Workspace(NamedTuple):
    """Left clean after each user, so that one serves a whole task."""

    sums: Array  # by column
    slots: Array  # by column
    cells: Array  # by slot, and only for caps

    @classmethod
    def of(cls, width: int) -> "Workspace":
        size = width + 1
        return cls(np.full(size, NO_SUM), np.zeros(size, np.uint32), np.zeros((size, 4), np.int64))


def offer_candidates(users: Users, lists: NeighborLists, space: Workspace, best: Heaps) -> None:
    """A key is inverted ID index << 32 | the list that added most."""
    _offer_users(users, lists, space, np.empty(best.scores.shape[1], np.int64), best)


@kernel
def _offer_users(
    users: Users, lists: NeighborLists, space: Workspace, largest: Array, best: Heaps
) -> None:
    starts, sums = users.history.starts, space.sums
    for user in range(len(users.own_account)):
        begin, end = starts[user], starts[user + 1]
        in_floats = needs_floats(users.weights[begin:end])
        history = History(users.history.items[begin:end], users.weights[begin:end], in_floats)
        entries = 0
        for turn in range(end - begin):
            fetch_ahead(users.history.items, begin + turn + 1, lists)
            entries += add_list(history, turn, lists, sums)
        if not entries:
            continue
        take_out_known(user, users, lists, sums, space.slots[:0], in_floats)
        bar = bar_of(best, user, best.scores.shape[1], lists.unit, in_floats)
        if entries > 2 * len(sums):
            for column in range(len(sums)):
                bar = _offer_sum(np.uint32(column), bar, user, lists, sums, best, in_floats)
        else:
            for one in history.lists:
                for column in lists.columns[lists.spans[one, 0] : lists.spans[one, 1]]:
                    bar = _offer_sum(column, bar, user, lists, sums, best, in_floats)
        if best.sizes[user]:
            _explain(user, history, lists, space.slots, largest, best)


@helper
def needs_floats(weights: Array) -> bool:
    found = False
    for weight in weights:
        found |= weight < _FAINT_WEIGHT
    return found


@helper
def term_of(amount: int, weight: float, in_floats: bool) -> int:
    """What an entry adds, in a form that compares as sums do."""
    return _as_bits(amount * weight) if in_floats else _weighed(amount, weight)


@helper
def plus(total: int, term: int, in_floats: bool) -> int:
    return _as_bits(as_float(total, True) + as_float(term, True)) if in_floats else total + term


@helper
def weight_of(history: History, turn: int) -> float:
    return history.weights[turn] if len(history.weights) else 1.0


@helper
def _weighed(amount: int, weight: float) -> int:
    """A weight of 1 keeps every bit."""
    return signed(amount) if weight == 1.0 else signed(amount * weight)


@helper
def _as_bits(value: float) -> int:
    bits = signed(np.float64(value).view(np.int64))
    return bits ^ (bits >> 63) & ~NO_SUM


@helper
def as_float(total: int, in_floats: bool) -> float:
    return np.int64(total ^ (total >> 63) & ~NO_SUM).view(np.float64) if in_floats else total


@helper
def fetch_ahead(histories: Array, at: int, lists: NeighborLists) -> None:
    """The next list is far from this one."""
    if at + 1 < len(histories):
        prefetch(lists.spans, 2 * signed(histories[at + 1]))
        begin = lists.spans[histories[at], 0]
        for ahead in range(0, 64, 8):
            prefetch(lists.amounts, begin + ahead)
            prefetch(lists.columns, begin + 2 * ahead)


@helper
def add_list(history: History, turn: int, lists: NeighborLists, sums: Array) -> int:
    begin, end = lists.spans[history.lists[turn], 0], lists.spans[history.lists[turn], 1]
    columns, amounts = lists.columns[begin:end], lists.amounts[begin:end]
    weight = weight_of(history, turn)
    if history.in_floats:
        for at in range(len(columns)):
            so_far = as_float(sums[columns[at]] * (sums[columns[at]] != NO_SUM), True)
            sums[columns[at]] = _as_bits(so_far + amounts[at] * weight)
        return end - begin
    for at in range(len(columns)):
        # Doubling makes 0 of NO_SUM, and leaves room for every real sum.
        earlier = (sums[columns[at]] << 1) >> 1
        sums[columns[at]] = earlier + _weighed(amounts[at], weight)
    return end - begin


@helper
def take_out_known(
    user: int, users: Users, lists: NeighborLists, sums: Array, slots: Array, in_floats: bool
) -> None:
    """Sums are by column, or by slot if there are any."""
    stripes = np.uint32(lists.stripes)
    for at in range(users.known.starts[user], users.known.starts[user + 1]):
        column, stripe = divmod(users.known.items[at], stripes)
        if stripe == lists.stripe:
            place = slots[column] if len(slots) else column
            if len(users.known_totals) and sums[place] != NO_SUM:
                users.known_totals[at] = as_float(sums[place], in_floats) * lists.unit
            sums[place] = NO_SUM
    if users.own_account[user] >= 0:
        column, stripe = divmod(np.uint32(users.own_account[user]), stripes)
        if stripe == lists.stripe:
            sums[slots[column] if len(slots) else column] = NO_SUM


@helper
def _worst_sum(best: Heaps, user: int, unit: float) -> int:
    """Less a margin, since sums that differ by little may round to one float, and tie."""
    worst = signed(best.scores[user, 0] / unit)
    return worst - (abs(worst) >> 40)


@helper
def bar_of(best: Heaps, user: int, length: int, unit: float, in_floats: bool) -> int:
    """A smaller sum cannot get in."""
    if best.sizes[user] < length:
        return _LEAST
    return _as_bits(best.scores[user, 0] / unit) if in_floats else _worst_sum(best, user, unit)


@helper
def _offer_sum(
    column: np.uint32,
    bar: int,
    user: int,
    lists: NeighborLists,
    sums: Array,
    best: Heaps,
    in_floats: bool,
) -> int:
    """Returns the new bar."""
    total, sums[column] = sums[column], NO_SUM
    if total < bar:
        return bar
    account = signed(column) * lists.stripes + lists.stripe
    offer(best, user, as_float(total, in_floats) * lists.unit, (LAST_INDEX - account) << 32)
    return bar_of(best, user, best.scores.shape[1], lists.unit, in_floats)


@helper
def _explain(
    user: int, history: History, lists: NeighborLists, slots: Array, largest: Array, best: Heaps
) -> None:
    """Find each winner's largest term. It is no less than the mean, so it is in a list's head."""
    stripes = np.uint32(lists.stripes)
    for slot in range(best.sizes[user]):
        column, stripe = divmod(np.uint32(LAST_INDEX - (best.keys[user, slot] >> 32)), stripes)
        if stripe == lists.stripe:
            slots[column], largest[slot] = slot + 1, NO_SUM
    worst = _worst_sum(best, user, lists.unit)
    least = min(worst, worst // len(history.lists))
    if history.in_floats:
        lowest = best.scores[user, 0] / lists.unit
        least = _as_bits(min(lowest, lowest / len(history.lists)) - abs(lowest) * 1e-9)
    for turn in range(len(history.lists)):
        cause, weight = signed(history.lists[turn]), weight_of(history, turn)
        begin, end = lists.spans[cause, 0], lists.spans[cause, 1]
        columns, amounts = lists.columns[begin:end], lists.amounts[begin:end]
        for at in range(len(columns)):
            amount = term_of(amounts[at], weight, history.in_floats)
            if amount < least:
                break
            if slots[columns[at]]:
                slot = slots[columns[at]] - 1
                key = best.keys[user, slot]
                smaller_id = cause < key & LAST_INDEX
                if amount > largest[slot] or (amount == largest[slot] and smaller_id):
                    largest[slot], best.keys[user, slot] = amount, key >> 32 << 32 | cause
    for slot in range(best.sizes[user]):
        slots[np.uint32(LAST_INDEX - (best.keys[user, slot] >> 32)) // stripes] = 0
