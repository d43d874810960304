"""--only-pairs: count just the pairs that are asked for.

The pairs stay where they were read. The follows of the accounts that they name are shuffled once,
in stripes of users, and each task intersects followers stripe by stripe.
"""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from cofollow.common.arrays import NOTHING, Array, take
from cofollow.common.errors import CofollowError
from cofollow.common.units import format_size
from cofollow.counting.data.product import Product, Query, Side
from cofollow.counting.data.totals import add_up
from cofollow.counting.data.vocabulary import Vocabulary
from cofollow.counting.threshold.followers import FollowerCounts
from cofollow.counting.threshold.qualifying import broadcast_qualifying
from cofollow.data.interactions import Interactions
from cofollow.data.shard import Shard
from cofollow.kernels.csr import Csr, Stack
from cofollow.kernels.intersecting import Follows, add_common
from cofollow.kernels.packing import (
    pack_counts,
    pack_sorted,
    packed_bytes,
    packed_count,
    unpack_counts,
    unpack_sorted,
)
from cofollow.output.decoding import Indexed
from cofollow.spark.dataset import Dataset, Shared
from cofollow.spark.measure import begin_phase
from cofollow.spark.replicated import Replicated, Stripe, Striping
from cofollow.spark.runtime import Runtime, on_disk

_HELD_FOLLOW_BYTES = 16  # in a task: packed, both ways round, and a share of its user
_PIECES_IN_A_STRIPE = 16  # about, so that stripes come out even


class GivenPairs(NamedTuple):
    """Some of them, with their figures. An account that nobody follows has 0 followers."""

    first: Indexed
    second: Indexed
    counts: Array
    weight: Array
    followers: tuple[Array, Array]


class CountedPairs(NamedTuple):
    blocks: Dataset[GivenPairs]
    product: Product  # of the accounts that the pairs name
    disk_bytes: int  # at most, for the whole run


class _Piece(NamedTuple):
    """Some users' follows."""

    users: int
    sides: list[bytes]  # the right one, and then the left one if that differs
    degrees: bytes


def count_given(
    given: Interactions, followers: FollowerCounts, query: Query, runtime: Runtime
) -> CountedPairs:
    begin_phase("pairs")
    rows = followers.follows
    product = Product.of(query, _named_accounts(given, followers, runtime), followers.users)
    sides = [product.right] if query.has_one_matrix else [product.right, product.left]
    follows = [int(side.vocabulary.followers.sum()) for side in sides]
    stripes = max(1, math.ceil(_HELD_FOLLOW_BYTES * sum(follows) / runtime.memory))
    piece_follows = math.ceil(sum(follows) / stripes / _PIECES_IN_A_STRIPE) + 1
    size = sum(
        packed_bytes(own, followers.users * side.size)
        for own, side in zip(follows, sides, strict=True)
    )
    size += packed_bytes(followers.users, rows.rows**2) * query.is_weighted
    disk = runtime.spent() + on_disk(size, 3 * (rows.shard_count + stripes * _PIECES_IN_A_STRIPE))
    if runtime.max_disk and disk > runtime.max_disk:
        message = f"These pairs may take {format_size(disk)} of scratch, and --max-disk is "
        raise CofollowError(f"{message}{format_size(runtime.max_disk)}. Raise it.", "over_budget")

    def pieces(task: int, shards: Iterable[Shard]) -> Iterator[tuple[int, _Piece]]:
        every = (one for shard in shards for one in _pieces(shard, product, piece_follows))
        return ((turn % stripes, piece) for turn, piece in enumerate(every, task))

    slices = math.ceil(runtime.cores / max(given.shards.tasks, 1))

    def count(number: int, shard: Shard, every: Iterator[Stripe[_Piece]]) -> Iterator[GivenPairs]:
        users = len(shard.users)
        return _counted(
            shard, range(users * number // slices, users * (number + 1) // slices), product, every
        )

    shuffled = Replicated.of(rows.shards.map_tasks(pieces), Striping.of(stripes, size), runtime)
    return CountedPairs(
        shuffled.read_for(given.shards, slices, lambda one: one.key, count), product, disk
    )


def _named_accounts(
    given: Interactions, followers: FollowerCounts, runtime: Runtime
) -> dict[str, Shared[Vocabulary]]:
    """By layer. Only their follows matter."""

    def named(every: Shared[Vocabulary]) -> Shared[Vocabulary]:
        def marks(shard: Shard) -> Array:
            return (every.value.among(shard.users) | every.value.among(shard.accounts)).astype(
                np.int64
            )

        accounts = every.value
        kept = np.flatnonzero(
            add_up(given.shards.map(marks), given.shard_count, len(accounts), runtime)
        )
        if len(kept) == len(accounts):
            return every
        return runtime.broadcast(Vocabulary(take(accounts.ids, kept), accounts.followers[kept]))

    return {layer: named(one) for layer, one in broadcast_qualifying(followers, 1, runtime).items()}


def _pieces(shard: Shard, product: Product, size: int) -> Iterator[_Piece]:
    left, right, degrees, _ = product.operands(shard)
    busy = np.flatnonzero((left.lengths() > 0) & (right.lengths() > 0))
    sides = [(right, product.right), (left, product.left)][
        : 1 if product.query.has_one_matrix else 2
    ]
    turns = np.cumsum(sum(own.lengths()[busy] for own, _ in sides)) // size
    for users in np.split(busy, np.flatnonzero(np.diff(turns)) + 1) if len(busy) else ():
        packed = [pack_sorted(own.take(users).keys(side.size)) for own, side in sides]
        yield _Piece(len(users), packed, pack_counts(degrees[users]) if len(degrees) else b"")


def _unpacked(pieces: list[_Piece], product: Product) -> Follows:
    def matrix(at: int, side: Side) -> Csr:
        follows = sum(packed_count(one.sides[at]) for one in pieces)
        stack = Stack(sum(one.users for one in pieces), follows)
        for one in pieces:
            stack.add(Csr.from_keys(unpack_sorted(one.sides[at]), one.users, side.size))
        return stack.matrix()

    right = matrix(0, product.right)
    left_followers = followers = right.transposed(product.right.size)
    if not product.query.has_one_matrix:
        left_followers = matrix(1, product.left).transposed(product.left.size)
    degrees = np.concatenate(
        [NOTHING, *(unpack_counts(one.degrees) for one in pieces if one.degrees)]
    )
    return Follows(left_followers, followers, right, product.weights(degrees))


def _counted(
    shard: Shard, own: range, product: Product, stripes: Iterator[Stripe[_Piece]]
) -> Iterator[GivenPairs]:
    """The pairs whose first accounts are some of the shard's users."""
    pairs = shard.layer().of_users(own).follows
    rows = product.left.indexes(shard.users)[own.start : own.stop]
    firsts = pairs.row_of_item()
    a, b = rows[firsts], product.right.indexes(shard.accounts)[pairs.items]
    is_known = (a >= 0) & (b >= 0)
    wanted = pairs._replace(items=b.astype(np.uint32)).where(is_known)
    found = np.zeros((2, len(wanted.items)), np.int64)
    for stripe in stripes:
        pieces = list(stripe.pieces)
        if pieces and len(wanted.items):
            add_common(np.maximum(rows, 0), wanted, _unpacked(pieces, product), *found)
    counts, weight = np.zeros((2, len(a)), np.int64)
    counts[is_known], weight[is_known] = found
    ids = shard.users.ids(), shard.accounts.ids()
    followers = _followers(product.left, a), _followers(product.right, b)
    if len(a):
        yield GivenPairs(
            Indexed(ids[0], firsts + own.start),
            Indexed(ids[1], pairs.items.astype(np.int64)),
            counts,
            weight,
            followers,
        )


def _followers(side: Side, accounts: Array) -> Array:
    """By popularity index, or -1."""
    vocabulary = side.vocabulary
    return np.append(vocabulary.followers[vocabulary.by_popularity], 0)[accounts]
