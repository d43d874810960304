"""Caps on a list: walk the whole ranking, and skip an entry whose category or cause has enough.

The whole ranking is never held. A heap that replaces the worst of a full category ends as the walk
would. With a cap on causes, each cause keeps such a heap, long enough to outlast every category
that can fill up, and the walk then runs over what these heaps kept.
"""

from typing import NamedTuple

import numpy as np

from cofollow.common.arrays import Array, typed
from cofollow.kernels.heaps import (
    LAST_INDEX,
    Entries,
    Heaps,
    is_worse,
    offer,
    offer_within,
    sink,
)
from cofollow.kernels.jit import helper, kernel, signed
from cofollow.kernels.summing import (
    CLEARED,
    NO_SUM,
    History,
    NeighborLists,
    Users,
    Workspace,
    as_float,
    bar_of,
    fetch_ahead,
    needs_floats,
    plus,
    take_out_known,
    term_of,
    weight_of,
)

NO_CAP = LAST_INDEX
POPULAR = LAST_INDEX  # a filler's cause, which no cap counts
MOST_HEAP_ENTRIES = 1 << 20  # a user whose causes need more takes them in several rounds
# Of a cell. The cause is the list of the largest term << 32 | its turn in the history.
_SUM, _LARGEST, _CAUSE, _COLUMN = range(4)
_ANY_CAUSE = -1


class Cap(NamedTuple):
    most: int
    classes: Array  # by index. Without a cap it is never read
    counts: Array  # by class; left at 0

    @classmethod
    def of(cls, most: int | None, classes: Array | None = None) -> "Cap":
        if most is None or classes is None:
            return cls(NO_CAP, np.zeros(0, np.int32), np.zeros(0, np.int32))
        size = int(classes.max(initial=0)) + 1
        return cls(int(most), typed(classes, np.int32), np.zeros(size, np.int32))


class Caps(NamedTuple):
    category: Cap  # by account
    cause: Cap  # by list, and after the lists by account, for an entry that is its own cause
    lists: int

    def heap_lengths(self, causes: Array, top: int) -> Array:
        """For a user with so many causes. 0 says that they can all share one heap of `top`."""
        if self.cause.most >= top:
            return np.zeros_like(causes)
        longest = np.minimum(causes * self.cause.most, top)
        filling_up = (longest - 1).clip(0) // self.category.most
        skipped = filling_up * min(self.cause.most, self.category.most)
        # For each entry that the walk skips, it has taken one of another cause.
        return np.minimum(self.cause.most + skipped, longest)

    def room(self, causes: Array, top: int, width: int) -> Array:
        """The most entries that such a user keeps."""
        return np.clip(self.heap_lengths(causes, top) * causes, top, max(width, top))


def shortlist(
    users: Users, lists: NeighborLists, space: Workspace, caps: Caps, top: int, earlier: Entries
) -> Entries:
    """The entries that the walk may take, of this stripe's sums and of the `earlier` stripes'."""
    causes, width = causes_of(users), len(space.slots) * lists.stripes
    lengths, room = caps.heap_lengths(causes, top), int(caps.room(causes, top, width).sum())
    out = Entries(np.empty(room, np.int64), np.empty(room), np.empty(room, np.int64))
    rows = min(int(causes.max(initial=0)), MOST_HEAP_ENTRIES // max(top, 1))
    heaps = Heaps.empty(max(rows, 1), top)
    bars = np.empty_like(heaps.sizes)
    size = _gather(users, lists, space, caps, lengths, int(top), earlier, heaps, bars, out)
    return Entries(*(column[:size].copy() for column in out))


def causes_of(users: Users) -> Array:
    """What a user has is its own cause, if it may be suggested."""
    return users.history.lengths() + (users.known.lengths() if len(users.known_totals) else 0)


def walk(entries: Entries, caps: Caps, best: Heaps) -> None:
    """Keys are as the summing kernel's. A cause past the lists stands for the account itself."""
    rows, keys = typed(entries.rows, np.int64), typed(entries.keys, np.int64)
    ranking = Heaps.empty(1, int(np.bincount(rows).max(initial=0)))
    _walk(Entries(rows, typed(entries.scores, np.float64), keys), caps, ranking, best)


def offer_all_capped(heaps: Heaps, rows: Array, scores: Array, keys: Array, cap: Cap) -> None:
    """Keys are as the top kernel's."""
    _offer_all(heaps, typed(rows, np.int64), typed(scores, np.float64), typed(keys, np.int64), cap)


@helper
def is_full(cap: Cap, index: int) -> bool:
    return cap.most != NO_CAP and cap.counts[cap.classes[index]] >= cap.most


@helper
def count_in(cap: Cap, index: int, change: int) -> None:
    if cap.most != NO_CAP:
        cap.counts[cap.classes[index]] += change


@helper
def offer_capped(
    heaps: Heaps, row: int, length: int, score: float, key: int, shift: int, cap: Cap, most: int
) -> None:
    """The account is in the key's bits from `shift` on."""
    size, scores, keys = heaps.sizes[row], heaps.scores[row], heaps.keys[row]
    if size == length and is_worse(score, key, scores[0], keys[0]):
        return
    if cap.most != NO_CAP and size >= most:
        own, count, worst = cap.classes[LAST_INDEX - (key >> shift & LAST_INDEX)], 0, 0
        for at in range(size):
            if cap.classes[np.uint64(LAST_INDEX - (keys[at] >> shift & LAST_INDEX))] == own:
                if not count or is_worse(scores[at], keys[at], scores[worst], keys[worst]):
                    worst = at
                count += 1
        if count >= most:
            if is_worse(scores[worst], keys[worst], score, key):
                sink(heaps, row, size, worst, score, key)
            return
    offer_within(heaps, row, length, score, key)


@kernel
def _offer_all(heaps: Heaps, rows: Array, scores: Array, keys: Array, cap: Cap) -> None:
    for at in range(len(rows)):
        offer_capped(heaps, rows[at], heaps.scores.shape[1], scores[at], keys[at], 0, cap, cap.most)


@helper
def _add_with_causes(
    history: History, turn: int, lists: NeighborLists, space: Workspace, used: int, in_floats: bool
) -> int:
    """Columns get slots from 1 as they come, so a user's cells lie together. Returns the last."""
    one, weight, cells = signed(history.lists[turn]), weight_of(history, turn), space.cells
    begin, end, own = lists.spans[one, 0], lists.spans[one, 1], one << 32 | turn
    columns, amounts = lists.columns[begin:end], lists.amounts[begin:end]
    for at in range(len(columns)):
        term, column = term_of(amounts[at], weight, in_floats), columns[at]
        known = signed(space.slots[column])
        is_new = known == 0
        used += is_new
        slot = space.slots[column] = np.uint64(known | used & -signed(is_new))
        cell = cells[slot]
        cause, largest = cell[_CAUSE], cell[_LARGEST]
        wins = -signed(is_new | (term > largest - (own < cause)))  # the lower list wins a tie
        cell[_SUM] = plus(cell[_SUM] & (is_new - 1), term, in_floats)
        cell[_CAUSE] = cause ^ (cause ^ own) & wins
        cell[_LARGEST] = largest ^ (largest ^ term) & wins
        cell[_COLUMN] = column
    return used


@helper
def _offer_earlier(
    earlier: Entries, at: int, user: int, cause: int, heaps: Heaps, row: int, length: int
) -> int:
    """The entries from `at` on that have this user and cause. Returns where they end."""
    while at < len(earlier.rows) and earlier.rows[at] == user:
        if cause != _ANY_CAUSE and earlier.keys[at] & LAST_INDEX != cause:
            break
        offer_within(heaps, row, length, earlier.scores[at], earlier.keys[at])
        at += 1
    return at


@helper
def _empty_heap(heaps: Heaps, row: int, user: int, out: Entries, size: int) -> int:
    """Into `out`, whose new size it returns."""
    for at in range(heaps.sizes[row]):
        out.rows[size], out.scores[size] = user, heaps.scores[row, at]
        out.keys[size] = heaps.keys[row, at]
        size += 1
    heaps.sizes[row] = 0
    return size


@kernel
def _gather(
    users: Users,
    lists: NeighborLists,
    space: Workspace,
    caps: Caps,
    lengths: Array,
    top: int,
    earlier: Entries,
    heaps: Heaps,
    bars: Array,
    out: Entries,
) -> int:
    size = met = 0
    cells, most = space.cells, min(caps.category.most, caps.cause.most)
    cells[0, _SUM] = NO_SUM  # for the columns without a slot
    for user in range(len(lengths)):
        begin, end = users.history.starts[user], users.history.starts[user + 1]
        in_floats, used = needs_floats(users.weights[begin:end]), 0
        history = History(users.history.items[begin:end], users.weights[begin:end], in_floats)
        for turn in range(end - begin):
            fetch_ahead(users.history.items, begin + turn + 1, lists)
            if in_floats:  # each call compiles to a loop of its own
                used = _add_with_causes(history, turn, lists, space, used, True)
            else:
                used = _add_with_causes(history, turn, lists, space, used, False)
        take_out_known(user, users, lists, cells[:, _SUM], CLEARED, space.slots, in_floats)
        is_shared = lengths[user] == 0
        length, needed = (top, min(end - begin, 1)) if is_shared else (lengths[user], end - begin)
        for first in range(0, needed, len(bars)):
            rows = min(len(bars), needed - first)
            for row in range(rows):
                own = _ANY_CAUSE if is_shared else signed(history.lists[first + row])
                met = _offer_earlier(earlier, met, user, own, heaps, row, length)
                bars[row] = bar_of(heaps, row, length, lists.unit, in_floats)
            for slot in range(1, used + 1):
                total, cause = cells[slot, _SUM], cells[slot, _CAUSE]
                row = 0 if is_shared else (cause & LAST_INDEX) - first
                if 0 <= row < rows and total >= bars[row]:
                    account = cells[slot, _COLUMN] * lists.stripes + lists.stripe
                    key = (LAST_INDEX - account) << 32 | cause >> 32
                    score = as_float(total, in_floats) * lists.unit
                    offer_capped(heaps, row, length, score, key, 32, caps.category, most)
                    bars[row] = bar_of(heaps, row, length, lists.unit, in_floats)
            for row in range(rows):
                size = _empty_heap(heaps, row, user, out, size)
        for slot in range(1, used + 1):
            space.slots[np.uint64(cells[slot, _COLUMN])] = 0
    return size


@helper
def _account_and_cause(key: int, caps: Caps) -> tuple[int, int]:
    account, cause = LAST_INDEX - (key >> 32), key & LAST_INDEX
    return account, cause if cause < caps.lists else caps.lists + account


@kernel
def _walk(entries: Entries, caps: Caps, ranking: Heaps, best: Heaps) -> None:
    at = 0
    while at < len(entries.rows):
        row, ranking.sizes[0] = entries.rows[at], 0
        while at < len(entries.rows) and entries.rows[at] == row:
            offer(ranking, 0, -entries.scores[at], -entries.keys[at])  # so the best is on top
            at += 1
        for last in range(ranking.sizes[0] - 1, -1, -1):
            score, key = -ranking.scores[0, 0], -ranking.keys[0, 0]
            sink(ranking, 0, last, 0, ranking.scores[0, last], ranking.keys[0, last])
            account, cause = _account_and_cause(key, caps)
            has_cause = key & LAST_INDEX != POPULAR
            if not (is_full(caps.category, account) or (has_cause and is_full(caps.cause, cause))):
                count_in(caps.category, account, 1)
                count_in(caps.cause, cause, signed(has_cause))
                offer(best, row, score, key)
                if best.sizes[row] == best.scores.shape[1]:
                    break
        for key in best.keys[row, : best.sizes[row]]:
            account, cause = _account_and_cause(key, caps)
            count_in(caps.category, account, -1)
            count_in(caps.cause, cause, -signed(key & LAST_INDEX != POPULAR))
