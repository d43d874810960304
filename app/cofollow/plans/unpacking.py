"""Unpack the blocks plan's pieces into the two sides that a task multiplies.

Pieces are taken off their list as they are read, so that a task never holds a group twice.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cofollow.arrays import NOTHING, Array
from cofollow.data.shard import ShardKey
from cofollow.kernels.csr import Csr, Stack, filled_rows
from cofollow.kernels.keys import find_sorted
from cofollow.kernels.packing import packed_count, unpack_counts, unpack_sorted
from cofollow.plans.pieces import PackedGroup


class Factors(NamedTuple):
    """A task's rows against one group of columns, with one numbering of the users."""

    followers: Csr  # of each row
    follows: Csr  # of each user
    degrees: Array
    own_row: Array


class Followers(NamedTuple):
    """The users who follow a task's rows, numbered shard after shard."""

    of_row: Csr
    in_shard: dict[ShardKey, tuple[int, Array]]  # its first number, and which of its users they are
    total: int


class _Piece(NamedTuple):
    shard: ShardKey
    users: Array  # as the shard numbers them
    follows: Csr
    degrees: Array
    own_row: Array

    def take(self, kept: Array) -> "_Piece":
        degrees, own_row = (one[kept] if len(one) else one for one in (self.degrees, self.own_row))
        return _Piece(self.shard, self.users[kept], self.follows.take(kept), degrees, own_row)


def unpack_alone(pieces: list[PackedGroup], width: int, rows: Array) -> Factors:
    """Where one group is both sides."""
    stack = _stack_for(pieces)
    follows, degrees, own_row = _joined(_unpacked(pieces, width), stack)
    return Factors(
        follows.transposed_as(_numbers(rows, width), len(rows)), follows, degrees, own_row
    )


def unpack_rows(pieces: list[PackedGroup], width: int, rows: Array) -> Followers:
    """`rows` are as their group numbers them."""
    stack, numbers, in_shard = _stack_for(pieces), _numbers(rows, width), {}
    for piece in _unpacked(pieces, width):
        follows = piece.follows.renumbered(numbers, sort=False)
        kept = np.flatnonzero(follows.lengths())
        in_shard[piece.shard] = stack.rows, piece.users[kept].astype(np.uint32)
        stack.add(follows.take(kept))
    return Followers(stack.matrix().transposed(len(rows)), in_shard, stack.rows)


def unpack_columns(
    pieces: list[PackedGroup], width: int, rows: Array, followers: Followers
) -> Factors:
    """Only the users who follow one of the rows, or who are one of them, are kept."""
    stack, numbers = _stack_for(pieces), np.full(followers.total, -1, np.int32)

    def needed(piece: _Piece) -> _Piece:
        first, known = followers.in_shard[piece.shard]
        found = find_sorted(known.astype(np.int64), NOTHING, piece.users, NOTHING)
        is_needed = found >= 0
        if len(piece.own_row):
            is_needed |= np.isin(piece.own_row, rows)
        kept = np.flatnonzero(is_needed)
        following = np.flatnonzero(found[kept] >= 0)
        numbers[first + found[kept[following]]] = stack.rows + following
        return piece.take(kept)

    follows, degrees, own_row = _joined(map(needed, _unpacked(pieces, width)), stack)
    return Factors(followers.of_row.renumbered(numbers, sort=False), follows, degrees, own_row)


def _unpacked(pieces: list[PackedGroup], width: int) -> Iterator[_Piece]:
    pieces.sort(key=lambda piece: piece.shard, reverse=True)
    while pieces:
        shard, users, follows, degrees, own_rows = pieces.pop()
        yield _Piece(
            shard,
            *filled_rows(unpack_sorted(follows), users, width),
            unpack_counts(degrees) if degrees else NOTHING,
            unpack_counts(own_rows) - 1 if own_rows else NOTHING,
        )


def _stack_for(pieces: list[PackedGroup]) -> Stack:
    follows = sum(packed_count(piece.follows) for piece in pieces)
    return Stack(sum(piece.users for piece in pieces), follows)


def _joined(pieces: Iterator[_Piece], stack: Stack) -> tuple[Csr, Array, Array]:
    degrees, own_rows = [], []
    for piece in pieces:
        stack.add(piece.follows)
        degrees.append(piece.degrees)
        own_rows.append(piece.own_row)
    return stack.matrix(), np.concatenate(degrees), np.concatenate(own_rows)


def _numbers(rows: Array, width: int) -> Array:
    numbers = np.full(width, -1, np.int32)
    numbers[rows] = np.arange(len(rows))
    return numbers
