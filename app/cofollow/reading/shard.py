"""A shard: the distinct follows of some users, listed by account."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from cofollow.kernels.jit import Array
from cofollow.kernels.lists import Lists, group_keys
from cofollow.kernels.packing import pack_sorted, unpack_sorted
from cofollow.reading import ids

BYTES_PER_FOLLOW = 48  # while a shard is being built
ShardKey = tuple[int, ...]
PackedShard = tuple[bytes, bytes, bytes]


class Rows(NamedTuple):
    """Follows as read: `users[i]` follows the next `lengths[i]` accounts."""

    users: pa.Array
    lengths: Array
    accounts: pa.Array


@dataclass(frozen=True)
class Shard:
    """Every user and account in it has a follow. The key is unique within a run.

    Users are sorted, so a shard that Spark computes again numbers them as before.
    """

    key: ShardKey
    users: pa.Array
    accounts: pa.Array
    followers: Lists

    def __reduce__(self) -> tuple[Any, ...]:
        # The narrowest integers that fit, since the JVM caches these bytes.
        lengths = self.followers.lengths()
        lengths = lengths.astype(np.min_scalar_type(lengths.max(initial=0)))
        items = self.followers.items.astype(np.min_scalar_type(len(self.users)))
        return _restore, (self.key, self.users, self.accounts, lengths, items)

    def follow_counts(self) -> Array:
        return self.followers.item_counts(len(self.users))

    def keep(self, follows: Array) -> "Shard":
        """The shard of the follows that a mask keeps."""
        return _from_places(
            self.key,
            self.users,
            self.accounts,
            self.followers.items[follows],
            self.followers.owners()[follows],
        )

    def keep_users(self, users: Array) -> "Shard":
        return self if users.all() else self.keep(users[self.followers.items])

    def split_users(self, buckets: Array, count: int) -> Iterator[tuple[int, "Shard"]]:
        """A shard for each bucket of users. Users in bucket `count` are left out."""
        users, accounts = self.followers.items, self.followers.owners()
        for bucket, at in enumerate(ids.split_by(buckets[users], count + 1)[:count]):
            if len(at):
                yield bucket, _from_places((), self.users, self.accounts, users[at], accounts[at])

    def pack(self) -> PackedShard:
        keys = self.followers.keys(len(self.users))
        return ids.pack_ids(self.users), ids.pack_ids(self.accounts), pack_sorted(keys)


def build_shards(task: int, batches: Iterable[Rows], memory: int) -> Iterator[Shard]:
    """Cut a task's rows into shards that fit its memory."""
    pending: list[Rows] = []
    size = built = 0
    for rows in batches:
        if len(rows.accounts):
            pending.append(rows)
            size += len(rows.accounts) * (BYTES_PER_FOLLOW - 16)
            size += rows.accounts.nbytes * 2 + rows.users.nbytes
        if size >= memory:
            yield _from_rows((0, task, built), pending)
            size, built = 0, built + 1
    if pending:
        yield _from_rows((0, task, built), pending)


def merge_shards(key: ShardKey, packed: Sequence[PackedShard]) -> Shard:
    """One shard of packed ones, whose users may overlap."""
    if not packed:
        nothing = np.empty(0, np.int64)
        return Shard(key, ids.to_arrow(nothing), ids.to_arrow(nothing), Lists.of(nothing, nothing))
    user_sets = [ids.unpack_ids(users) for users, _, _ in packed]
    users, user_places = ids.encode(ids.concat(user_sets), sort_text=True)
    places, accounts = [], []
    first = 0
    for own_users, (_, own_accounts, keys) in zip(user_sets, packed, strict=True):
        account, user = np.divmod(unpack_sorted(keys), len(own_users))
        places.append(user_places[first + user])
        accounts.append(ids.take(ids.unpack_ids(own_accounts), account))
        first += len(own_users)
    return _from_follows(key, users, np.concatenate(places), accounts)


def _from_rows(key: ShardKey, batches: list[Rows]) -> Shard:
    """Empties `batches` as it goes, to free their memory."""
    lengths = np.concatenate([rows.lengths for rows in batches])
    users = ids.concat([rows.users for rows in batches])
    if not lengths.all():
        users, lengths = ids.take(users, np.flatnonzero(lengths)), lengths[lengths > 0]
    users, places = ids.encode(users, sort_text=True)
    accounts = [rows.accounts for rows in batches]
    batches.clear()
    return _from_follows(key, users, np.repeat(places, lengths), accounts)


def _from_follows(key: ShardKey, users: pa.Array, places: Array, parts: list[pa.Array]) -> Shard:
    """One sort both groups the follows by account and finds their repeats."""
    distinct, lowest = None, 0
    integers = all(part.type == ids.INTEGER for part in parts)
    if integers:
        keys = np.concatenate([ids.to_numpy(part) for part in parts])
        lowest = int(keys.min())
    if not integers or (int(keys.max()) - lowest + 1) * len(users) >= 2**63:
        distinct, codes = ids.encode(ids.concat(parts))
        keys, lowest = codes.astype(np.int64), 0
    parts.clear()
    keys -= lowest
    keys *= len(users)
    keys += places
    keys.sort()
    names, followers = group_keys(keys, len(users))
    if distinct is None:
        distinct = ids.to_arrow(names + lowest)
    return Shard(key, users, distinct, followers)


def _from_places(
    key: ShardKey, users: pa.Array, accounts: pa.Array, user: Array, account: Array
) -> Shard:
    present = np.zeros(len(users), np.bool_)
    present[user] = True
    width = max(int(present.sum()), 1)
    names, followers = group_keys(account * width + (np.cumsum(present) - 1)[user], width)
    kept_users = ids.take(users, np.flatnonzero(present))
    return Shard(key, kept_users, ids.take(accounts, names), followers)


def _restore(
    key: ShardKey, users: pa.Array, accounts: pa.Array, lengths: Array, items: Array
) -> Shard:
    return Shard(key, users, accounts, Lists.of(lengths, items))
