"""A shard: everything about some users, as sparse user-by-account matrices."""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from cofollow.arrays import NOTHING, Array, narrowed, sort_order, split_by
from cofollow.data.ids import IdSet
from cofollow.kernels.csr import Csr, join_codes
from cofollow.kernels.keys import mixed
from cofollow.kernels.packing import pack_sorted, unpack_sorted

FOLLOWS = "follows"  # the part that reading gives
ShardKey = tuple[int, ...]
Values = Mapping[str, Array]


@dataclass(frozen=True)
class Part:
    """One matrix, with sorted rows. Only a part with values may hold a follow more than once."""

    follows: Csr
    values: Values = field(default_factory=dict)  # an entry for each item

    @classmethod
    def from_keys(
        cls, keys: Array, users: int, accounts: int, values: Values, in_runs: bool = False
    ) -> "Part":
        """From user * accounts + account, in any order. It may sort `keys` in place."""
        if not values:
            keys.sort(kind="stable" if in_runs else "quicksort")
            return cls(Csr.from_keys(keys, users, accounts))
        order = np.argsort(keys, kind="stable") if in_runs else sort_order(keys)
        follows = Csr.from_keys(keys[order], users, accounts, distinct=False)
        return cls(follows, {name: column[order] for name, column in values.items()})

    def __reduce__(self) -> tuple[object, ...]:
        # The narrowest integers that fit, since the JVM caches these bytes.
        lengths, items = narrowed(self.follows.lengths()), narrowed(self.follows.items)
        return _restored_part, (lengths, items, self.values)

    def distinct(self) -> Csr:
        return self.follows.where(self.follows.first_of_each()) if self.values else self.follows

    def where(self, kept: Array) -> "Part":
        values = {name: column[kept] for name, column in self.values.items()}
        return Part(self.follows.where(kept), values)

    def take(self, users: Array) -> "Part":
        positions = self.follows.positions(users) if self.values else NOTHING
        values = {name: column[positions] for name, column in self.values.items()}
        return Part(self.follows.take(users), values)


class PackedShard(NamedTuple):
    users: bytes
    accounts: bytes
    parts: dict[str, tuple[bytes, Values]]


@dataclass(frozen=True)
class Shard:
    """All parts number their rows by `users` and their items by `accounts`.

    Both are sorted, so a shard that Spark computes again is numbered as before. Either may hold IDs
    that have no follow in a part. The key is unique among the shards of one input.
    """

    key: ShardKey
    users: IdSet
    accounts: IdSet
    parts: Mapping[str, Part]

    def part(self, name: str = FOLLOWS) -> Part:
        return self.parts.get(name) or Part(Csr.of(np.zeros(len(self.users), np.uint32), NOTHING))

    def matrix(self, name: str = FOLLOWS) -> Csr:
        return self.part(name).follows

    def with_parts(self, parts: Mapping[str, Part]) -> "Shard":
        return replace(self, parts=parts)

    def take_users(self, users: Array) -> "Shard":
        """The shard of some users, by rising index, with just the accounts that they follow."""
        parts = {name: part.take(users) for name, part in self.parts.items()}
        used = np.zeros(len(self.accounts), np.bool_)
        for part in parts.values():
            used |= part.follows.item_counts(len(used)) > 0
        new_index = np.cumsum(used, dtype=np.uint32) - np.uint32(1)
        for part in parts.values():
            np.take(new_index, part.follows.items, out=part.follows.items, mode="clip")
        accounts = self.accounts.take(np.flatnonzero(used))
        return Shard(self.key, self.users.take(users), accounts, parts)

    def keep_users(self, kept: Array) -> "Shard":
        return self if kept.all() else self.take_users(np.flatnonzero(kept))

    def deal(self, buckets: int) -> Iterator[tuple[int, PackedShard]]:
        """Pack the users into buckets by their hashes."""
        for bucket, users in enumerate(split_by(mixed(self.users.keys) % buckets, buckets)):
            if len(users):
                yield bucket, self.take_users(users).pack()

    def pack(self) -> PackedShard:
        parts = {
            name: (pack_sorted(part.follows.keys(len(self.accounts))), part.values)
            for name, part in self.parts.items()
        }
        return PackedShard(self.users.pack(), self.accounts.pack(), parts)

    def checksum(self) -> int:
        """The same for the same rows, in whatever order they were read."""
        arrays = [self.users.keys, self.users.checks, self.accounts.keys, self.accounts.checks]
        for part in self.parts.values():
            arrays += part.follows
            for column in part.values.values():
                bits = column.astype(np.float64).view(np.int64)
                arrays.append(
                    mixed(bits ^ part.follows.keys(len(self.accounts))).sum(keepdims=True)
                )
        checksum = 0
        for array in arrays:
            checksum = zlib.crc32(np.ascontiguousarray(array).data, checksum)
        return checksum


def merge_shards(key: ShardKey, packed: Sequence[PackedShard]) -> Shard:
    """One shard of packed ones, whose users may overlap."""
    users, user_indexes = IdSet.union([IdSet.unpack(one.users) for one in packed])
    accounts, account_indexes = IdSet.union([IdSet.unpack(one.accounts) for one in packed])
    parts = {}
    for name in sorted({name for one in packed for name in one.parts}):
        runs, values = [], []
        for one, new_users, new_accounts in zip(packed, user_indexes, account_indexes, strict=True):
            if name in one.parts:
                keys = unpack_sorted(one.parts[name][0])
                follows = Csr.from_keys(keys, len(new_users), len(new_accounts), distinct=False)
                user = np.repeat(np.arange(len(new_users), dtype=np.uint32), follows.lengths())
                join_codes(user, new_users, follows.items, new_accounts, len(accounts), keys)
                runs.append(keys)
                values.append(one.parts[name][1])
        keys = np.concatenate(runs)
        del runs
        joined = {column: np.concatenate([own[column] for own in values]) for column in values[0]}
        parts[name] = Part.from_keys(keys, len(users), len(accounts), joined, len(values) <= 4)
    return Shard(key, users, accounts, parts)


def _restored_part(lengths: Array, items: Array, values: Values) -> Part:
    return Part(Csr.of(lengths, items), values)
