"""With --by, each segment is counted as a data set of its own, in one run.

A segment is made part of each account's ID, and a user is there once for each segment. No two
segments then have an account or a user in common, so every plan counts them apart by itself.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import pyarrow as pa

from cofollow.common.arrays import NOTHING, Array, take, to_numpy
from cofollow.data.shard import Layer, Shard
from cofollow.data.values import SEGMENT
from cofollow.kernels.csr import Csr
from cofollow.kernels.keys import hash64
from cofollow.spark.dataset import Shared

MOST_SEGMENTS = 100_000


class HasIds(Protocol):
    ids: pa.Array  # sorted


@dataclass(frozen=True)
class Segments:
    """An account in a segment has an integer as its ID, which sorts by segment, then account."""

    values: Shared[pa.Array]  # sorted
    accounts: Shared[HasIds]  # of the whole input
    account_type: pa.DataType  # as results give those
    count: int
    width: int  # the number of those accounts

    def joined(self, segments: Array, accounts: Array) -> Array:
        """From indexes among the values and the accounts. No ID is 0, which might be a stand-in."""
        return (segments.astype(np.int64) + 1) * self.width + accounts

    def segment_of(self, joined: Array) -> Array:
        return joined // self.width - 1

    def account_of(self, joined: Array) -> Array:
        return joined % self.width

    def own_ids(self, joined: pa.Array) -> pa.Array:
        """The accounts' IDs as the input has them."""
        return take(self.accounts.value.ids, self.account_of(to_numpy(joined)))

    def of_users(self, shard: Shard, layers: tuple[str, ...]) -> Array:
        """Each user's segment, or 0 for one who has no row in these layers."""
        found = np.zeros(len(shard.users), np.int64)
        for matrix in map(shard.matrix, layers):
            has_rows = matrix.lengths() > 0
            firsts = matrix.items[matrix.starts[:-1][has_rows]]
            found[has_rows] = self.segment_of(shard.accounts.keys[firsts])
        return found


def one_segment_each(shard: Shard, layers: Mapping[str, tuple[Layer, Array]], count: int) -> Shard:
    """Cut up each user's rows. A layer comes with each row's segment, which rises within a user."""
    cells, sizes = {}, {}
    for name, (layer, segments) in layers.items():
        is_first = layer.follows._replace(items=segments).first_of_each()
        firsts = np.flatnonzero(is_first)
        cells[name] = layer.follows.row_of_item()[firsts] * count + segments[firsts]
        sizes[name] = np.diff(firsts, append=len(is_first))
    first, *others = cells.values()
    every = np.unique(np.concatenate([first, *others])) if others else first
    cut = {}
    for name, (layer, _) in layers.items():
        lengths = np.zeros(len(every), np.uint32)
        lengths[np.searchsorted(every, cells[name]) if others else slice(None)] = sizes[name]
        cut[name] = Layer(Csr.of(lengths, layer.follows.items), layer.values)
    return replace(shard, users=shard.users.without_text().take(every // count), layers=cut)


def users_apart(shard: Shard) -> Shard:
    """The same for rows as they were read, which have their segments' keys among their values."""
    [(name, rows)] = shard.layers.items()
    keys, segments = np.unique(rows.values.get(SEGMENT, NOTHING), return_inverse=True)
    order = rows.follows.order_by([segments])
    return one_segment_each(shard, {name: (rows.in_order(order), segments[order])}, len(keys) or 1)


def key_within(users: Array, segments: Array) -> Array:
    """One key for a user in a segment, from the keys of both."""
    return hash64(users ^ hash64(segments))
