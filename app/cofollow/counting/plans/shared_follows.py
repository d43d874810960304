"""An executor's one copy of all the filtered follows, for the blocks plan.

A task only looks through it for the followers of its own rows. It unpacks nothing.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from cofollow.common.arrays import Allocate, Array
from cofollow.counting.data.product import Product
from cofollow.counting.plans.partitioning import copy_words
from cofollow.counting.plans.pieces import StripePiece
from cofollow.counting.plans.plan import ProblemSize
from cofollow.counting.plans.unpacking import Factors, column_side, list_stack, unpacked_users
from cofollow.kernels.top import ColumnSide
from cofollow.kernels.user_lists import FollowerStack, ListStack, UserLists

Sides = list[StripePiece]  # a shard's right side, and then its left one if that differs


class Room(NamedTuple):
    """What tasks must know of a `ProblemSize` to make the copy."""

    users: int
    right_words: int
    left_words: int

    @classmethod
    def of(cls, size: ProblemSize) -> "Room":
        return cls(size.users, *copy_words(size))


class SharedFollows(NamedTuple):
    columns: ColumnSide
    left: UserLists | None  # each has the position of its user's right list as its weight
    own_users: Array  # by row: the position of the user who is that account, where that matters

    @classmethod
    def unpack(
        cls, product: Product, room: Room, shards: Iterable[Sides], empty: Allocate
    ) -> "SharedFollows":
        right = list_stack(product, 0, 1, room.users, room.right_words, empty)
        left = ListStack(room.left_words, True, product.left.size, empty=empty)
        own_users = np.full(product.left.size * product.query.exclude_followed, -1)
        for of_right, *of_left in shards:
            numbers, positions = [], []
            for users in unpacked_users([of_right], product.right.size):
                placed = right.add(users.follows, product.weights(users.degrees))
                is_row = np.flatnonzero(users.own_row >= 0)
                own_users[users.own_row[is_row]] = placed[is_row]
                if of_left:
                    numbers.append(users.numbers.copy())
                    positions.append(placed)
            if numbers:
                known, placed = np.concatenate(numbers), np.concatenate(positions)
                for users in unpacked_users(of_left, product.left.size):
                    at = np.minimum(np.searchsorted(known, users.numbers), len(known) - 1)
                    left.add(users.follows, placed[at], known[at] == users.numbers)
        columns = column_side(product, right.lists(), 0, 1)
        return cls(columns, None if product.query.has_one_matrix else left.lists(), own_users)

    def factors(self, product: Product, rows: Array, slices: int) -> Factors:
        """`rows` leave one remainder by `slices`."""
        accounts, lists = product.left.vocabulary, self.columns.lists
        stack = FollowerStack(accounts.followers[accounts.by_popularity[rows]])
        stack.add_from(self.left or lists, self.left is not None, rows, slices)
        own_users = self.own_users[rows] if len(self.own_users) else np.full(len(rows), -1)
        return Factors(stack.followers(), lists, own_users, self.columns)
