"""Unpack the blocks plan's pieces into the two sides that a task multiplies.

Pieces are read a few users at a time, so that a task never holds a stripe twice.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from cofollow.common.arrays import NOTHING, Allocate, Array
from cofollow.counting.data.product import Product
from cofollow.counting.plans.pieces import StripePiece
from cofollow.data.shard import ShardKey
from cofollow.kernels.csr import Csr, Stack, filled_rows
from cofollow.kernels.keys import find_sorted
from cofollow.kernels.packing import UNPACKED_CELLS, packed_count, unpack_counts, unpack_in_turn
from cofollow.kernels.top import ColumnSide
from cofollow.kernels.user_lists import (
    FollowerStack,
    ListStack,
    UserLists,
    as_positions,
    follows_of_rows,
)


class Factors(NamedTuple):
    """A task's rows against one stripe of columns."""

    followers: Csr  # of each row
    lists: UserLists
    own_users: Array  # for each row, the user whose follows are no neighbours of it, or -1
    columns: ColumnSide | None = None  # if the executor has them already


class RowFollowers(NamedTuple):
    """The users who follow a task's rows, numbered shard after shard."""

    of_row: Csr
    in_shard: dict[ShardKey, tuple[int, Array]]  # its first number, and which of its users they are
    total: int


class _Users(NamedTuple):
    shard: ShardKey
    numbers: Array  # as the shard has them
    follows: Csr
    degrees: Array
    own_row: Array


class ColumnLoader:
    """Keeps only the users who follow one of a task's rows, or who are one of them."""

    def __init__(self, product: Product, rows: Array, stack: ListStack) -> None:
        self._product, self._rows, self._stack = product, rows, stack
        self._own_users = np.full(len(rows), -1)

    def alone(self, pieces: Iterable[StripePiece], width: int) -> Factors:
        """Where one stripe is both sides."""
        accounts, row_of = self._product.left.vocabulary, _numbers(self._rows, width)
        stack = FollowerStack(accounts.followers[accounts.by_popularity[self._rows]])
        for users in unpacked_users(pieces, width):
            rows, followers = follows_of_rows(users.follows, row_of)
            follows_a_row = np.zeros(len(users.numbers), np.bool_)
            follows_a_row[followers] = True
            stack.add(rows, self._add(users, follows_a_row)[followers])
        return Factors(stack.followers(), self._stack.lists(), self._own_users)

    def beside(self, followers: RowFollowers, pieces: Iterable[StripePiece], width: int) -> Factors:
        positions = np.full(followers.total, -1, np.int32)
        for users in unpacked_users(pieces, width):
            first, known = followers.in_shard.get(users.shard, (0, NOTHING))
            start, stop = np.searchsorted(
                known, (users.numbers[[0, -1]] + (0, 1)).astype(known.dtype)
            )
            found = find_sorted(known[start:stop].astype(np.int64), NOTHING, users.numbers, NOTHING)
            follows = found >= 0
            positions[first + start + found[follows]] = self._add(users, follows)[follows]
        return Factors(
            as_positions(followers.of_row, positions), self._stack.lists(), self._own_users
        )

    def _add(self, users: _Users, follows_a_row: Array) -> Array:
        owners, kept = NOTHING, follows_a_row
        if len(users.own_row):
            is_row = np.isin(users.own_row, self._rows)
            owners, kept = np.flatnonzero(is_row), kept | is_row
        positions = self._stack.add(users.follows, self._product.weights(users.degrees), kept)
        self._own_users[np.searchsorted(self._rows, users.own_row[owners])] = positions[owners]
        return positions


def column_side(product: Product, lists: UserLists, stripe: int, stripes: int) -> ColumnSide:
    accounts = product.right.vocabulary
    ids = accounts.by_popularity[stripe : product.right.size : stripes].copy()
    return ColumnSide.of(lists, accounts.followers[ids], ids, product.scorer)


def list_stack(
    product: Product, stripe: int, stripes: int, users: int, words: int, empty: Allocate = np.empty
) -> ListStack:
    """For one stripe of the right side, with room for so many words at first."""
    accounts = product.right.vocabulary
    followers = accounts.followers[accounts.by_popularity[stripe : product.right.size : stripes]]
    counted = int(np.count_nonzero(followers > 1))
    # Leaving out the columns with one follower pays only if the average user has some.
    if len(followers) - counted <= users:
        counted = len(followers)
    return ListStack(words, product.query.is_weighted, len(followers), counted, empty)


def unpack_rows(pieces: list[StripePiece], width: int, rows: Array) -> RowFollowers:
    """`rows` are as their stripe numbers them."""
    follows = sum(packed_count(piece.follows) for piece in pieces)
    stack, row_of = Stack(sum(piece.users for piece in pieces), follows), _numbers(rows, width)
    found: dict[ShardKey, tuple[int, list[Array]]] = {}
    for users in unpacked_users(_emptying(pieces), width):
        own = users.follows.renumbered(row_of, sort=False)
        kept = np.flatnonzero(own.lengths())
        found.setdefault(users.shard, (stack.rows, []))[1].append(
            users.numbers[kept].astype(np.uint32)
        )
        stack.add(own.take(kept))
    in_shard = {shard: (first, np.concatenate(own)) for shard, (first, own) in found.items()}
    return RowFollowers(stack.matrix().transposed(len(rows)), in_shard, stack.rows)


def _emptying(pieces: list[StripePiece]) -> Iterator[StripePiece]:
    while pieces:
        yield pieces.pop()


def unpacked_users(pieces: Iterable[StripePiece], width: int) -> Iterator[_Users]:
    for piece in pieces:
        degrees = piece.unpacked_degrees()
        own_rows = unpack_counts(piece.own_rows) - 1 if piece.own_rows else NOTHING
        done = 0
        for keys in _whole_users(piece.follows, width):
            numbers, follows = filled_rows(keys, width)
            span, done = slice(done, done + len(numbers)), done + len(numbers)
            yield _Users(piece.shard, numbers, follows, degrees[span], own_rows[span])


def _whole_users(packed: bytes, width: int) -> Iterator[Array]:
    waiting = NOTHING
    for keys in unpack_in_turn(packed, UNPACKED_CELLS):
        keys = np.concatenate([waiting, keys])
        last = np.searchsorted(keys, keys[-1] - keys[-1] % width)
        keys, waiting = keys[:last], keys[last:]
        if len(keys):
            yield keys
    if len(waiting):
        yield waiting


def _numbers(rows: Array, width: int) -> Array:
    numbers = np.full(width, -1, np.int32)
    numbers[rows] = np.arange(len(rows))
    return numbers
