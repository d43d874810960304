"""Build shards from rows as they are read, holding each distinct ID once."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from cofollow.arrays import NOTHING, Array, sort_order, take, to_arrow
from cofollow.data import ids
from cofollow.data.ids import IdSet
from cofollow.data.shard import FOLLOWS, Part, Shard, ShardKey
from cofollow.kernels.csr import join_codes
from cofollow.kernels.keys import HashTable, assign_codes

# At the peak of building a shard.
BYTES_PER_FOLLOW = 20
BYTES_PER_VALUE = 28
BYTES_PER_ID = 48


class FollowBatch(NamedTuple):
    """Follows as read: `users[i]` follows the next `lengths[i]` accounts."""

    users: pa.Array
    lengths: Array
    accounts: pa.Array
    values: Mapping[str, Array] = {}  # an entry for each follow


def build_shards(
    task: int, batches: Iterable[FollowBatch], memory: int, spell_users: bool
) -> Iterator[Shard]:
    """Cut a task's rows into shards that fit its memory."""
    builder, built = _Builder(spell_users), 0
    for batch in batches:
        if len(batch.accounts):
            builder.add(batch)
        if builder.peak_bytes() >= memory:
            yield builder.build((0, task, built))
            builder, built = _Builder(spell_users), built + 1
    if builder.follows:
        yield builder.build((0, task, built))


def peak_bytes_of(shard: Shard) -> int:
    """What building a shard of this size takes."""
    size = 0
    for part in shard.parts.values():
        size += len(part.follows.items) * (BYTES_PER_FOLLOW + BYTES_PER_VALUE * len(part.values))
    for side in (shard.users, shard.accounts):
        size += len(side) * BYTES_PER_ID + 3 * (side.text.nbytes if side.text else 0)
    return size


class _Encoder:
    """Numbers IDs as they first appear."""

    def __init__(self, keep_text: bool) -> None:
        self._keep_text, self._has_text = keep_text, False
        self._table = HashTable(np.zeros(0, np.uint32), NOTHING, NOTHING)
        self._spellings: list[pa.Array] = []
        self.size = self.text_bytes = 0

    def encode(self, batch: pa.Array) -> Array:
        listed = ids.unsorted(batch)
        self._has_text |= listed.text is not None
        self._make_room(len(batch))
        checks = listed.every_check() if self._has_text else NOTHING
        codes, new_rows = np.empty(len(batch), np.uint32), np.empty(len(batch), np.int64)
        added = assign_codes(self._table, self.size, listed.keys, checks, codes, new_rows)
        if self._keep_text and self._has_text:
            if not self._spellings:
                self._spellings.append(to_arrow(self._table.keys[: self.size]).cast(ids.TEXT))
            self._spellings.append(take(batch, new_rows[:added]).cast(ids.TEXT))
            self.text_bytes += self._spellings[-1].nbytes
        self.size += added
        return codes

    def finish(self) -> tuple[IdSet, Array]:
        """The set, and each code's index in it."""
        keys = self._table.keys[: self.size]
        checks = self._table.checks[: self.size] if self._has_text else NOTHING
        text = pa.concat_arrays(self._spellings) if self._spellings else None
        del self._table, self._spellings
        return IdSet(keys, checks, text).distinct(sort_order(keys))

    def _make_room(self, more: int) -> None:
        if self.size + more <= len(self._table.keys):
            return
        old, capacity = self._table, 2 << (self.size + more).bit_length()
        # Pages that are never written cost nothing.
        self._table = HashTable(
            np.zeros(capacity * 2, np.uint32), *np.zeros((2, capacity), np.int64)
        )
        checks = old.checks[: self.size] if self._has_text else NOTHING
        unused = np.empty(self.size, np.uint32), np.empty(self.size, np.int64)
        assign_codes(self._table, 0, old.keys[: self.size], checks, *unused)


class _Builder:
    def __init__(self, spell_users: bool) -> None:
        self._users, self._accounts = _Encoder(spell_users), _Encoder(keep_text=True)
        self._codes: list[tuple[Array, Array]] = []
        self._values: dict[str, list[Array]] = {}
        self.follows = 0

    def add(self, batch: FollowBatch) -> None:
        users, lengths = batch.users, batch.lengths
        if not lengths.all():
            users, lengths = take(users, np.flatnonzero(lengths)), lengths[lengths > 0]
        user_codes = self._users.encode(users)
        if len(user_codes) < len(batch.accounts):
            user_codes = np.repeat(user_codes, lengths)
        self._codes.append((user_codes, self._accounts.encode(batch.accounts)))
        for name, values in batch.values.items():
            self._values.setdefault(name, []).append(values)
        self.follows += len(batch.accounts)

    def peak_bytes(self) -> int:
        size = self.follows * (BYTES_PER_FOLLOW + BYTES_PER_VALUE * len(self._values))
        for side in (self._users, self._accounts):
            size += side.size * BYTES_PER_ID + 3 * side.text_bytes
        return size

    def build(self, key: ShardKey) -> Shard:
        users, user_index = self._users.finish()
        accounts, account_index = self._accounts.finish()
        keys, stop = np.empty(self.follows, np.int64), self.follows
        while self._codes:  # from the end, freeing each batch as it is used
            user, account = self._codes.pop()
            target, stop = keys[stop - len(user) : stop], stop - len(user)
            join_codes(user, user_index, account, account_index, len(accounts), target)
        values = {name: np.concatenate(self._values.pop(name)) for name in list(self._values)}
        part = Part.from_keys(keys, len(users), len(accounts), values)
        return Shard(key, users, accounts, {FOLLOWS: part})
