"""A shard: everything about some users, as sparse user-by-account matrices."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from cofollow.common.arrays import NOTHING, Array, narrowed
from cofollow.data.ids import IdSet
from cofollow.data.values import PackedValues, Values, pack_values, unpack_values
from cofollow.kernels.csr import Csr
from cofollow.kernels.packing import pack_sorted, unpack_sorted

FOLLOWS = "follows"  # the layer that reading gives
TEST = "test"  # the layer that evaluation holds out
BARRED = "barred"  # the layer with what must never be suggested to a user
EMPTY = "empty"  # the layer with the rows that list no account. Its items mean nothing
NO_ACCOUNT = -0x6B1D_53C7_9E2F_84A5  # what such a row follows, until it is put there
ShardKey = tuple[int, ...]


@dataclass(frozen=True)
class Layer:
    """A shard's follows of one kind, such as one action, with their times or weights.

    One matrix, with sorted rows. Only a layer with values may hold a follow more than once.
    """

    follows: Csr
    values: Values = field(default_factory=dict)  # an entry for each item

    def __reduce__(self) -> tuple[object, ...]:
        # The narrowest integers that fit, since the JVM caches these bytes.
        lengths, items = narrowed(self.follows.lengths()), narrowed(self.follows.items)
        return _restored_layer, (lengths, items, pack_values(self.values))

    @classmethod
    def empty(cls, users: int) -> "Layer":
        return cls(Csr.of(np.zeros(users, np.uint32), NOTHING))

    @classmethod
    def stacked(cls, pieces: Sequence["Layer"]) -> "Layer":
        """One below the other. An empty piece need have no values."""
        lengths = np.concatenate([one.follows.lengths() for one in pieces])
        items = np.concatenate([one.follows.items for one in pieces])
        valued = [one.values for one in pieces if one.values]
        names = valued[0] if valued else ()
        return cls(
            Csr.of(lengths, items), {n: np.concatenate([v[n] for v in valued]) for n in names}
        )

    def in_pieces(self, size: int) -> Iterator["Layer"]:
        """Whole users with about `size` follows, as views."""
        return map(self.of_users, self.follows.row_ranges(size))

    def of_users(self, users: range) -> "Layer":
        """As a view."""
        starts = self.follows.starts[users.start : users.stop + 1]
        span = slice(starts[0], starts[-1])
        values = {name: column[span] for name, column in self.values.items()}
        return Layer(Csr(starts - starts[0], self.follows.items[span]), values)

    def distinct(self) -> Csr:
        return self.follows.where(self.follows.first_of_each()) if self.values else self.follows

    def where(self, kept: Array) -> "Layer":
        if kept.all():
            return self
        values = {name: column[kept] for name, column in self.values.items()}
        return Layer(self.follows.where(kept), values)

    def in_order(self, order: Array) -> "Layer":
        """With each user's rows moved as `Csr.order_by` says."""
        values = {name: column[order] for name, column in self.values.items()}
        return Layer(self.follows._replace(items=self.follows.items[order]), values)

    def renumbered(self, new_items: Array) -> "Layer":
        """Leave out the items whose entry is -1. The others stay in their order."""
        values = self.values
        if values and new_items.min(initial=0) < 0:
            kept = (new_items >= 0)[self.follows.items]
            values = {name: own[kept] for name, own in values.items()}
        return Layer(self.follows.renumbered(new_items, sort=False), values)

    def take(self, users: Array) -> "Layer":
        positions = self.follows.positions(users) if self.values else NOTHING
        values = {name: column[positions] for name, column in self.values.items()}
        return Layer(self.follows.take(users), values)


@dataclass(frozen=True)
class Shard:
    """Some users with all of their follows: the unit that is cached, and that a task works on.

    All layers number their rows by `users` and their items by `accounts`.

    Both are sorted, so a shard that Spark computes again is numbered as before. Either may hold IDs
    that have no follow in a layer. Where sessions are counted, a user is there once for each. The
    key is unique among the shards of one input.
    """

    key: ShardKey
    users: IdSet
    accounts: IdSet
    layers: Mapping[str, Layer]

    def layer(self, name: str = FOLLOWS) -> Layer:
        return self.layers.get(name) or Layer.empty(len(self.users))

    def matrix(self, name: str = FOLLOWS) -> Csr:
        return self.layer(name).follows

    def history_sizes(self) -> Array:
        lengths = [layer.follows.lengths() for name, layer in self.layers.items() if name != TEST]
        return np.asarray(sum(lengths, np.zeros(len(self.users), np.int64)))

    def with_layers(self, layers: Mapping[str, Layer]) -> "Shard":
        return replace(self, layers=layers)

    def take_users(self, users: Array) -> "Shard":
        """The shard of some users, by rising index, with just the accounts that they follow."""
        layers = {name: layer.take(users) for name, layer in self.layers.items()}
        used = np.zeros(len(self.accounts), np.bool_)
        for layer in layers.values():
            used |= layer.follows.item_counts(len(used)) > 0
        new_index = np.cumsum(used, dtype=np.uint32) - np.uint32(1)
        for layer in layers.values():
            np.take(new_index, layer.follows.items, out=layer.follows.items, mode="clip")
        accounts = self.accounts.take(np.flatnonzero(used))
        return Shard(self.key, self.users.take(users), accounts, layers)

    def keep_users(self, kept: Array) -> "Shard":
        return self if kept.all() else self.take_users(np.flatnonzero(kept))

    def __reduce__(self) -> tuple[object, ...]:
        # The JVM caches these bytes, and sends them to Python for every pass.
        return _restored, (
            self.key,
            pack_sorted(self.users.keys),
            self.users.high_hashes,
            self.users.text,
            self.accounts,
            self.layers,
        )


def _restored(
    key: ShardKey,
    keys: bytes,
    high_hashes: Array,
    text: Any,
    accounts: IdSet,
    layers: Mapping[str, Layer],
) -> Shard:
    return Shard(key, IdSet(unpack_sorted(keys), high_hashes, text), accounts, layers)


def _restored_layer(lengths: Array, items: Array, values: PackedValues) -> Layer:
    return Layer(Csr.of(lengths, items), unpack_values(values))
