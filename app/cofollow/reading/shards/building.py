"""Turn rows into keys as they are read, and sort them once.

A row is one integer. An ID that is too wide for its share of that is first given a small number, by
a hash table. Rows that did not come grouped by user become shards only after the shuffle.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from cofollow.common.arrays import NOTHING, Array, sort_order, take, to_arrow, to_numpy
from cofollow.data import ids
from cofollow.data.ids import IdSet
from cofollow.data.shard import FOLLOWS, Shard, ShardKey
from cofollow.kernels.keys import HashTable, assign_codes
from cofollow.kernels.row_keys import rekey
from cofollow.reading.shards.sorted_rows import Keyed, SortedRows

# At the peak of building a shard.
BYTES_PER_FOLLOW = 20
BYTES_PER_VALUE = 28
BYTES_PER_ID = 48
# A key has 27 bits for an account's code, and 36 for a user. One batch adds under 2^26 accounts.
_WIDTH, _REACH = 1 << 27, 1 << 36
_MOST_ACCOUNTS = 1 << 26
_UNSET = 2**63


class FollowBatch(NamedTuple):
    """Follows as read: `users[i]` follows the next `lengths[i]` accounts."""

    users: pa.Array
    lengths: Array
    accounts: pa.Array
    values: Mapping[str, Array] = {}  # an entry for each follow


def sort_rows(
    task: int, batches: Iterable[FollowBatch], memory: int, spell_users: bool
) -> Iterator[tuple[SortedRows, bool]]:
    """Cut a task's rows into shards that fit its memory. Each says if it came grouped by user."""
    builder, built = _Builder(spell_users, memory), 0
    for batch in batches:
        if len(batch.accounts):
            builder.add(batch)
        if builder.peak_bytes() >= memory or builder.accounts.size > _MOST_ACCOUNTS:
            yield builder.build((0, task, built))
            builder, built = _Builder(spell_users, memory), built + 1
    if builder.follows:
        yield builder.build((0, task, built))


def peak_bytes_of(rows: SortedRows | Shard) -> int:
    """What building a shard of this size takes."""
    size = 0
    for layer in rows.layers.values():
        follows = len(layer.keys if isinstance(layer, Keyed) else layer.follows.items)
        size += follows * (BYTES_PER_FOLLOW + BYTES_PER_VALUE * len(layer.values))
    for side in (rows.users, rows.accounts):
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
        high_hashes = listed.every_high_hash() if self._has_text else NOTHING
        codes, new_rows = np.empty(len(batch), np.uint32), np.empty(len(batch), np.int64)
        added = assign_codes(self._table, self.size, listed.keys, high_hashes, codes, new_rows)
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
        high_hashes = self._table.high_hashes[: self.size] if self._has_text else NOTHING
        text = pa.concat_arrays(self._spellings) if self._spellings else None
        del self._table, self._spellings
        return IdSet(keys, high_hashes, text).distinct(sort_order(keys))

    def _make_room(self, more: int) -> None:
        if self.size + more <= len(self._table.keys):
            return
        old, capacity = self._table, 2 << (self.size + more).bit_length()
        # Pages that are never written cost nothing.
        self._table = HashTable(
            np.zeros(capacity * 2, np.uint32), *np.zeros((2, capacity), np.int64)
        )
        high_hashes = old.high_hashes[: self.size] if self._has_text else NOTHING
        unused = np.empty(self.size, np.uint32), np.empty(self.size, np.int64)
        assign_codes(self._table, 0, old.keys[: self.size], high_hashes, *unused)


class _Builder:
    """Collects one task's rows as integer keys, and sorts them into a shard.

    A row is one key. Integer users within reach of the first need no table of their own.
    """

    def __init__(self, spell_users: bool, memory: int) -> None:
        self.accounts, self.follows = _Encoder(keep_text=True), 0
        self._users = _Encoder(spell_users)
        self._origin: int | None = _UNSET  # the ID of user 0, or None once users have codes
        self._keys = np.empty(min(memory // BYTES_PER_FOLLOW, 1 << 26), np.int64)
        self._values: dict[str, list[Array]] = {}
        self._runs = 0  # of rows with one user

    def add(self, batch: FollowBatch) -> None:
        users, lengths = batch.users, batch.lengths
        if not lengths.all():
            users, lengths = take(users, np.flatnonzero(lengths)), lengths[lengths > 0]
        numbers = self._numbers(users)
        self._runs += 1 + int(np.count_nonzero(numbers[1:] != numbers[:-1]))
        if len(numbers) < len(batch.accounts):
            numbers = np.repeat(numbers, lengths)
        start, self.follows = self.follows, self.follows + len(numbers)
        if self.follows > len(self._keys):
            self._keys = np.resize(self._keys[: start + 1], 2 * self.follows)
        keys = self._keys[start : self.follows]
        np.multiply(numbers, _WIDTH, out=keys, dtype=np.int64)
        keys += self.accounts.encode(batch.accounts)
        for name, values in batch.values.items():
            self._values.setdefault(name, []).append(values)

    def peak_bytes(self) -> int:
        size = self.follows * (BYTES_PER_FOLLOW + BYTES_PER_VALUE * len(self._values))
        for side in (self._users, self.accounts):
            size += side.size * BYTES_PER_ID + 3 * side.text_bytes
        return size

    def build(self, key: ShardKey) -> tuple[SortedRows, bool]:
        keys, (accounts, indexes) = self._keys[: self.follows], self.accounts.finish()
        users: IdSet | int
        if self._origin is None:
            users, numbers = self._users.finish()
            rekey(keys, _WIDTH, numbers, indexes, len(accounts), keys)
        else:
            lowest = int(keys.min()) // _WIDTH
            users = self._origin + lowest
            rekey(keys, _WIDTH, -lowest, indexes, len(accounts), keys)
        values = {name: np.concatenate(self._values.pop(name)) for name in list(self._values)}
        del self._keys
        rows = SortedRows.sorting(key, users, accounts, {FOLLOWS: Keyed(keys, values)})
        return rows, self._runs < 1.1 * len(rows.users) + self.follows / 1000

    def _numbers(self, users: pa.Array) -> Array:
        if self._origin is not None and users.type == ids.INTEGER:
            values = to_numpy(users)
            if self._origin == _UNSET:
                self._origin = max(int(values[0]) - _REACH // 2, -(2**63))
            if self._origin <= int(values.min()) and int(values.max()) < self._origin + _REACH:
                return values - self._origin
        if self._origin is not None and self.follows:  # the rows so far need codes too
            earlier, accounts = np.divmod(self._keys[: self.follows], _WIDTH)
            codes = self._users.encode(to_arrow(earlier + self._origin))
            self._keys[: self.follows] = codes.astype(np.int64) * _WIDTH + accounts
        self._origin = None
        return self._users.encode(users)
