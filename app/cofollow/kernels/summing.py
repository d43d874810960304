"""Sum the neighbour lists of each user's history, and keep the best candidates.

One walk over the lists adds them up, and notes each sum that reaches a bar which the best are sure
to pass. Only those are offered. No walk clears the sums: the next user's start above them all.

Sums are in fixed point. That would round away the terms of a row that weighs very little, so a user
who has one gets floats. Their bits are kept in the same integers, in an order that compares alike.
"""

from typing import NamedTuple

import numpy as np

from cofollow.common.arrays import Array
from cofollow.kernels.csr import Csr
from cofollow.kernels.heaps import LAST_INDEX, Heaps, offer
from cofollow.kernels.jit import helper, kernel, mask_if_below, prefetch, signed

NO_WEIGHTS, NO_DETAILS = np.empty(0), np.empty((0, 3), np.uint16)
WHOLE_SHARE = 65_535
NO_SUM = np.iinfo(np.int64).min
_LEAST = NO_SUM + 1
_FIRST_BASE = NO_SUM + 2**32  # the values below it mark the slots of a list
_FAINT_WEIGHT = 2.0**-12
_LISTS_AHEAD, _SUMS_AHEAD = 6, 24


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
    """A batch of users, with the histories whose lists are to be summed."""

    history: Csr  # the lists to sum
    weights: Array  # of those, at most 1; empty if all are 1
    known: Csr  # ID indexes of what the user has, which the heaps do not get
    known_totals: Array  # gets their sums, unless it is empty
    own_account: Array  # or -1


class History(NamedTuple):
    """One user's lists to sum, with their weights."""

    lists: Array
    weights: Array
    in_floats: bool


class Workspace(NamedTuple):
    """The arrays in which sums are kept. One serves a whole task."""

    sums: Array  # by column. Those below `base[0]` are empty
    base: Array
    cleared_sums: Array  # for a user whose sums cannot start from a base. Left at NO_SUM
    noted: Array  # columns
    slots: Array  # only for caps: by column, and left at 0
    cells: Array  # by slot

    @classmethod
    def of(cls, width: int) -> "Workspace":
        size = width + 1
        return cls(
            np.full(size, NO_SUM),
            np.array([_FIRST_BASE]),
            np.full(size, NO_SUM),
            np.empty(size, np.uint32),
            np.zeros(size, np.uint32),
            np.zeros((size, 4), np.int64),
        )


class Origin(NamedTuple):
    """How to read a user's sums."""

    base: int  # those below it are empty
    zero: int


CLEARED = Origin(_LEAST, 0)


def offer_candidates(users: Users, lists: NeighborLists, space: Workspace, best: Heaps) -> None:
    """A key is inverted ID index << 32 | the list that added most."""
    _offer_users(users, lists, space, np.empty(best.scores.shape[1], np.int64), best)


@kernel
def _offer_users(
    users: Users, lists: NeighborLists, space: Workspace, largest: Array, best: Heaps
) -> None:
    starts, length = users.history.starts, best.scores.shape[1]
    for user in range(len(users.own_account)):
        begin, end = starts[user], starts[user + 1]
        in_floats = needs_floats(users.weights[begin:end])
        history = History(users.history.items[begin:end], users.weights[begin:end], in_floats)
        skipped = users.known.starts[user + 1] - users.known.starts[user] + 1
        entries, lowest, highest, assured = _bounds(users, begin, history, lists, length + skipped)
        if not entries:
            continue
        bar = bar_of(best, user, length, lists.unit, in_floats)
        # Each time that the base nears the top, all sums are cleared. That must be rare enough.
        if in_floats or (highest - lowest) * 2.0**-64 * len(space.sums) > entries:
            sums, origin, noted_from = space.cleared_sums, CLEARED, _LEAST
        else:
            sums, origin = space.sums, _raise_base(space, lowest, highest)
            noted_from = origin.base
            if not lowest:  # then no sum falls again
                noted_from += max(0, min(max(bar, _less_a_margin(assured)), highest))
        found = 0
        for turn in range(end - begin):
            fetch_ahead(users.history.items, begin + turn + 1, lists)
            found = _add_list(history, turn, lists, sums, origin, noted_from, space.noted, found)
        take_out_known(user, users, lists, sums, origin, space.slots[:0], in_floats)
        for column in space.noted[:found]:
            total, sums[column] = sums[column], NO_SUM
            if total != NO_SUM and total - origin.zero >= bar:
                account = signed(column) * lists.stripes + lists.stripe
                score = as_float(total - origin.zero, in_floats) * lists.unit
                offer(best, user, score, (LAST_INDEX - account) << 32)
                bar = bar_of(best, user, length, lists.unit, in_floats)
        if best.sizes[user]:
            _explain(user, history, lists, sums, largest, best)


@helper
def _bounds(
    users: Users, first: int, history: History, lists: NeighborLists, place: int
) -> tuple[int, int, int, int]:
    """A user's entries, the lowest and highest possible sum, and the best term at a place."""
    entries = lowest = highest = assured = 0
    every = users.history.items
    for turn in range(len(history.lists)):
        if first + turn + 2 * _LISTS_AHEAD < len(every):
            prefetch(lists.spans, 2 * signed(every[first + turn + 2 * _LISTS_AHEAD]))
            soon = every[first + turn + _LISTS_AHEAD]
            prefetch(lists.amounts, lists.spans[soon, 0])
            prefetch(lists.amounts, lists.spans[soon, 0] + place)
            prefetch(lists.amounts, lists.spans[soon, 1] - 1)
        begin, end = lists.spans[history.lists[turn], 0], lists.spans[history.lists[turn], 1]
        entries, weight = entries + end - begin, weight_of(history, turn)
        if end > begin:
            highest += max(0, _weighed(lists.amounts[begin], weight))
            lowest += min(0, _weighed(lists.amounts[end - 1], weight))
        if end - begin >= place:
            assured = max(assured, _weighed(lists.amounts[begin + place - 1], weight))
    return entries, lowest, highest, assured


@helper
def _raise_base(space: Workspace, lowest: int, highest: int) -> Origin:
    """Take the next range of values for one user's sums."""
    if space.base[0] >= ~NO_SUM - (highest - lowest):
        space.sums[:], space.base[0] = NO_SUM, _FIRST_BASE
    origin = Origin(space.base[0], space.base[0] - lowest)
    space.base[0] = origin.zero + highest + 1
    return origin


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
def _add_list(
    history: History,
    turn: int,
    lists: NeighborLists,
    sums: Array,
    origin: Origin,
    noted_from: int,
    noted: Array,
    found: int,
) -> int:
    """Note the columns whose sums get to `noted_from`, after `found` others. Returns how many."""
    begin, end = lists.spans[history.lists[turn], 0], lists.spans[history.lists[turn], 1]
    columns, amounts = lists.columns[begin:end], lists.amounts[begin:end]
    weight = weight_of(history, turn)
    if history.in_floats:
        for at in range(len(columns)):
            before, noted[np.uint64(found)] = sums[columns[at]], columns[at]
            so_far = as_float(before * (before != NO_SUM), True)
            sums[columns[at]] = _as_bits(so_far + amounts[at] * weight)
            found += before == NO_SUM
        return found
    for at in range(len(columns)):
        column = columns[at]
        prefetch(sums, columns[np.uint64(min(at + _SUMS_AHEAD, len(columns) - 1))])
        before = sums[column]
        is_empty = mask_if_below(before, origin.base)
        total = (before ^ (before ^ origin.zero) & is_empty) + _weighed(amounts[at], weight)
        sums[column] = total
        if total >= noted_from:
            noted[np.uint64(found)] = column
            found += before < noted_from
    return found


@helper
def take_out_known(
    user: int,
    users: Users,
    lists: NeighborLists,
    sums: Array,
    origin: Origin,
    slots: Array,
    in_floats: bool,
) -> None:
    """Sums are by column, or by slot if there are any."""
    stripes = np.uint32(lists.stripes)
    for at in range(users.known.starts[user], users.known.starts[user + 1]):
        column, stripe = divmod(users.known.items[at], stripes)
        if stripe == lists.stripe:
            place = slots[column] if len(slots) else column
            if len(users.known_totals) and sums[place] >= origin.base:
                users.known_totals[at] = as_float(sums[place] - origin.zero, in_floats) * lists.unit
            sums[place] = NO_SUM
    if users.own_account[user] >= 0:
        column, stripe = divmod(np.uint32(users.own_account[user]), stripes)
        if stripe == lists.stripe:
            sums[slots[column] if len(slots) else column] = NO_SUM


@helper
def _worst_sum(best: Heaps, user: int, unit: float) -> int:
    return _less_a_margin(signed(best.scores[user, 0] / unit))


@helper
def _less_a_margin(total: int) -> int:
    """Sums that differ by little may round to one float, and tie."""
    return total - (abs(total) >> 40)


@helper
def bar_of(best: Heaps, user: int, length: int, unit: float, in_floats: bool) -> int:
    """A smaller sum cannot get in."""
    if best.sizes[user] < length:
        return _LEAST
    return _as_bits(best.scores[user, 0] / unit) if in_floats else _worst_sum(best, user, unit)


@helper
def _explain(
    user: int, history: History, lists: NeighborLists, sums: Array, largest: Array, best: Heaps
) -> None:
    """Find each winner's largest term. It is no less than the mean, so it is in a list's head.

    The winners are marked in `sums`, which are in the cache by now.
    """
    stripes = np.uint32(lists.stripes)
    for slot in range(best.sizes[user]):
        column, stripe = divmod(np.uint32(LAST_INDEX - (best.keys[user, slot] >> 32)), stripes)
        if stripe == lists.stripe:
            sums[column], largest[slot] = _LEAST + slot, NO_SUM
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
            if np.uint64(sums[columns[at]] - _LEAST) < np.uint64(len(largest)):
                slot = sums[columns[at]] - _LEAST
                key = best.keys[user, slot]
                smaller_id = cause < key & LAST_INDEX
                if amount > largest[slot] or (amount == largest[slot] and smaller_id):
                    largest[slot], best.keys[user, slot] = amount, key >> 32 << 32 | cause
    for slot in range(best.sizes[user]):
        sums[np.uint32(LAST_INDEX - (best.keys[user, slot] >> 32)) // stripes] = NO_SUM
