"""Users' follows laid out for counting, so that a visit to a user costs one cache miss.

A user is a position in one array. Its length is there, its accounts come after it, and its weight
comes before. An account's followers are such positions, so a loop can ask for them early.
"""

from typing import NamedTuple

import numpy as np

from cofollow.common.arrays import NOTHING, Allocate, Array, typed
from cofollow.kernels.csr import Csr
from cofollow.kernels.jit import copy_block, helper, kernel, prefetch, signed, view_helper
from cofollow.kernels.row_keys import split_key

BLOCK = 16  # the words that `copy_block` takes, past the end of a list if need be
AHEAD = 16  # users
_SCANNED_CELLS = 1 << 15


class UserLists(NamedTuple):
    """A list is [weight, weight] [length] counted length, accounts. Brackets are optional."""

    words: Array
    size: int  # of the words in use
    header: int  # words before the counted length
    is_weighted: bool
    counted_columns: int  # the accounts from here on have one follower, and need no counting
    longest: int
    usual_length: float  # of the list that a follow is in

    @classmethod
    def of(cls, follows: Csr, weights: Array, width: int) -> tuple["UserLists", Array]:
        """Also each user's position."""
        stack = ListStack(len(follows.items) + 3 * follows.row_count(), len(weights) > 0, width)
        positions = stack.add(follows, weights)
        return stack.lists(), positions

    def take(self, positions: Array) -> Csr:
        """-1 gives an empty row."""
        lengths = np.where(positions < 0, 0, self.words[positions - self.header % 2])
        ends = np.cumsum(lengths, dtype=np.int64)
        at = np.repeat(positions + 1 - ends + lengths, lengths) + np.arange(lengths.sum(dtype=int))
        return Csr.of(lengths, self.words[at])


class ListStack:
    """Takes lists a few at a time. Pages that are never written cost nothing."""

    def __init__(
        self,
        words: int,
        is_weighted: bool,
        width: int,
        counted_columns: int = -1,
        empty: Allocate = np.empty,
    ) -> None:
        has_tails = 0 <= counted_columns < width
        self._lists = UserLists(
            empty(words + 2 * BLOCK, np.uint32),
            0,
            2 * is_weighted + has_tails,
            bool(is_weighted),
            counted_columns if has_tails else width,
            0,
            0.0,
        )
        self._follows = self._squares = 0

    def add(self, follows: Csr, weights: Array, kept: Array = NOTHING) -> Array:
        """Each user's position, or -1 if a mask leaves it out."""
        lists, lengths = self._lists, follows.lengths()
        needed = lists.size + len(follows.items) + len(lengths) * (lists.header + 1) + 2 * BLOCK
        if needed > len(lists.words):
            lists = lists._replace(words=np.resize(lists.words[: lists.size + 1], needed * 5 // 4))
        positions = np.empty(len(lengths), np.int64)
        size = _append(follows, weights, typed(kept, np.bool_), lists, positions)
        self._follows += len(follows.items)
        self._squares += int(lengths @ lengths)
        self._lists = lists._replace(
            size=size, longest=max(lists.longest, int(lengths.max(initial=0)))
        )
        return positions

    def lists(self) -> UserLists:
        return self._lists._replace(usual_length=self._squares / max(self._follows, 1))


class FollowerStack:
    """Each row's followers, as positions. There is room for `most` in each row."""

    def __init__(self, most: Array) -> None:
        self._room = Csr.of(most, np.empty(int(most.sum(dtype=np.int64)) + AHEAD, np.uint32))
        self._ends = self._room.starts[:-1].copy()

    def add(self, rows: Array, positions: Array) -> None:
        _add_followers(rows, positions, self._ends, self._room.items)

    def add_from(self, lists: UserLists, are_left: bool, rows: Array, slices: int) -> None:
        """All followers of some sorted accounts, which leave one remainder by `slices`.

        Lists that `are_left` have, as their weight, the position of the user's right list.
        """
        row_of = np.full(rows[-1] // slices + 2, -1, np.int32)  # the last is for all beyond
        row_of[rows // slices] = np.arange(len(rows))
        found, user = np.empty((2, _SCANNED_CELLS + lists.longest), np.int64), lists.header
        while user < lists.size:
            user, count = _scan(
                lists, user, are_left, slices, int(rows[0] % slices), row_of, *found
            )
            self.add(*found[:, :count])

    def followers(self) -> Csr:
        _close_gaps(self._room, self._ends)
        return self._room


def as_positions(followers: Csr, positions: Array) -> Csr:
    """What a `FollowerStack` gives, from users' numbers. Those at -1 are left out."""
    found = followers.renumbered(positions, sort=False)
    return Csr(found.starts, np.append(found.items, np.zeros(AHEAD, np.uint32)))


def follows_of_rows(follows: Csr, row_of: Array) -> tuple[Array, Array]:
    """The row and the user of each follow whose account's row is not -1. No list may be empty."""
    rows, users = np.empty((2, len(follows.items) + 1), np.int64)
    count = _find_follows(follows, typed(row_of, np.int32), rows, users)
    return rows[:count], users[:count]


@helper
def counted_length(lists: UserLists, user: int) -> int:
    return signed(lists.words[user])


@view_helper
def accounts_of(lists: UserLists, user: int) -> Array:
    length = signed(lists.words[np.uint64(signed(user) - (lists.header & 1))])
    return lists.words[signed(user) + 1 : signed(user) + 1 + length]


@helper
def weight_of(lists: UserLists, user: int) -> int:
    if not lists.is_weighted:
        return 0
    at = signed(user) - lists.header
    return signed(lists.words[np.uint64(at)]) << 32 | signed(lists.words[np.uint64(at + 1)])


@helper
def ask_for(lists: UserLists, user: int) -> None:
    prefetch(lists.words, signed(user) - lists.header)
    prefetch(lists.words, signed(user) + BLOCK)


@helper
def first_from(accounts: Array, column: int) -> int:
    """The first place that holds `column` or more. The search compiles without a branch."""
    low, size = 0, len(accounts)
    while size > 1:
        half = size >> 1
        low += half * (accounts[np.uint64(low + half - 1)] < column)
        size -= half
    return low + (size > 0 and accounts[low] < column)


@kernel
def _append(follows: Csr, weights: Array, kept: Array, lists: UserLists, positions: Array) -> int:
    words, size = lists.words, lists.size
    for user in range(len(positions)):
        accounts = follows.items[follows.starts[user] : follows.starts[user + 1]]
        at, counted = size + lists.header, len(accounts)
        if lists.is_weighted:
            words[size], words[size + 1] = weights[user] >> 32, weights[user] & 0xFFFFFFFF
        if lists.header & 1:
            words[at - 1], counted = len(accounts), first_from(accounts, lists.counted_columns)
        words[np.uint64(at)] = counted
        start = follows.starts[user]
        if len(accounts) <= BLOCK and start + BLOCK <= len(follows.items):
            copy_block(follows.items, start, words, at + 1)
        else:
            for offset in range(len(accounts)):
                words[np.uint64(at + 1 + offset)] = accounts[offset]
        # Always write, and advance only for a user who is kept: no branch to mispredict.
        is_kept = len(kept) == 0 or kept[user]
        positions[user] = (at + 1) * is_kept - 1
        size += (lists.header + 1 + len(accounts)) * is_kept
    return size


@kernel
def _find_follows(follows: Csr, row_of: Array, rows: Array, users: Array) -> int:
    users[:] = 0
    for start in follows.starts[1:]:
        users[np.uint64(start)] = 1
    count = user = 0
    for at in range(len(follows.items)):
        row, user = row_of[follows.items[at]], user + users[at]
        rows[np.uint64(count)], users[np.uint64(count)] = row, user
        count += row >= 0
    return count


@kernel
def _scan(
    lists: UserLists,
    user: int,
    are_left: bool,
    slices: int,
    remainder: int,
    row_of: Array,
    rows: Array,
    positions: Array,
) -> tuple[int, int]:
    """Go on from a user until `rows` is full. Returns the next user, and how many were found."""
    size = 0
    while user < lists.size and size + lists.longest < len(rows):
        accounts = accounts_of(lists, user)
        position = weight_of(lists, user) if are_left else user
        for account in accounts:
            quotient, rest = split_key(signed(account), slices)
            # Always write, and advance only for one of the slice: no branch to mispredict.
            rows[np.uint64(size)], positions[np.uint64(size)] = quotient, position
            size += signed(rest) == remainder
        user += len(accounts) + lists.header + 1
    count = 0
    for at in range(size):
        row = row_of[min(rows[at], len(row_of) - 1)]
        rows[np.uint64(count)], positions[np.uint64(count)] = row, positions[at]
        count += row >= 0
    return user, count


@kernel
def _add_followers(rows: Array, positions: Array, ends: Array, out: Array) -> None:
    for at in range(len(rows)):
        prefetch(out, ends[np.uint64(rows[min(at + AHEAD, len(rows) - 1)])])
        row = np.uint64(rows[at])
        out[np.uint64(ends[row])] = positions[at]
        ends[row] += 1


@kernel
def _close_gaps(followers: Csr, ends: Array) -> None:
    size = 0
    for row in range(len(ends)):
        start, followers.starts[row] = followers.starts[row], size
        for at in range(start, ends[row]):
            followers.items[np.uint64(size)] = followers.items[np.uint64(at)]
            size += 1
    followers.starts[len(ends)] = size
