"""Rows as sorted keys: the form in which they are built, packed and shuffled by user."""

import zlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from cofollow.common.arrays import NOTHING, Array, sort_order, split_by
from cofollow.data.ids import IdSet
from cofollow.data.shard import Layer, Shard, ShardKey
from cofollow.data.values import PackedValues, Values, pack_values, unpack_values
from cofollow.kernels.csr import Csr
from cofollow.kernels.keys import buckets_of, hash64
from cofollow.kernels.packing import (
    UNPACKED_CELLS,
    pack_sorted,
    packed_count,
    unpack_in_turn,
    unpack_sorted,
)
from cofollow.kernels.row_keys import (
    WIDEST_SPAN,
    number_users,
    partition_keys,
    rekey,
    used_accounts,
)

_SCANNED_FOR_A_ROW = 30  # accounts, in the time that sorting the row takes


class Keyed(NamedTuple):
    """user * accounts + account for each row. Only rows with values may repeat."""

    keys: Array
    values: Values


class PackedRows(NamedTuple):
    key: ShardKey
    users: bytes
    accounts: bytes
    layers: dict[str, tuple[bytes, PackedValues]]

    def unpack(self) -> "SortedRows":
        layers = {
            name: Keyed(unpack_sorted(keys), unpack_values(values))
            for name, (keys, values) in self.layers.items()
        }
        return SortedRows(self.key, IdSet.unpack(self.users), IdSet.unpack(self.accounts), layers)


class SortedRows(NamedTuple):
    key: ShardKey
    users: IdSet
    accounts: IdSet
    layers: dict[str, Keyed]

    @classmethod
    def sorting(
        cls, key: ShardKey, users: IdSet | int, accounts: IdSet, layers: dict[str, Keyed]
    ) -> "SortedRows":
        """Sort in place. If `users` is a number, the one layer's keys hold IDs less that."""
        layers = {name: _sorted(layer) for name, layer in layers.items()}
        if isinstance(users, int):
            [(name, (keys, values))] = layers.items()
            offsets, keys = number_users(keys, len(accounts), distinct=not values)
            offsets += users
            users, layers = IdSet(offsets, NOTHING), {name: Keyed(keys, values)}
        return cls(key, users, accounts, layers)

    @classmethod
    def of(cls, rows: Shard | PackedRows) -> "SortedRows":
        if isinstance(rows, PackedRows):
            return rows.unpack()
        width = len(rows.accounts)
        layers = {
            name: Keyed(one.follows.keys(width), one.values) for name, one in rows.layers.items()
        }
        return cls(rows.key, rows.users, rows.accounts, layers)

    def shard(self) -> Shard:
        shape = len(self.users), len(self.accounts)
        layers = {
            name: Layer(Csr.from_keys(keys, *shape, distinct=not values), values)
            for name, (keys, values) in self.layers.items()
        }
        return Shard(self.key, self.users, self.accounts, layers)

    def pack(self) -> PackedRows:
        layers = {
            name: (pack_sorted(one.keys), pack_values(one.values))
            for name, one in self.layers.items()
        }
        return PackedRows(self.key, self.users.pack(), self.accounts.pack(), layers)

    def partition(self, buckets: int) -> Iterator[tuple[int, PackedRows]]:
        """Pack the users into buckets by their hashes."""
        width = len(self.accounts)
        bucket_of, number_of = buckets_of(self.users.keys, buckets)
        partitioned, numbers = {}, np.empty(width, np.uint32)
        for name, (keys, values) in self.layers.items():
            rows = split_by(bucket_of[keys // width], buckets) if values else []
            partitioned[name] = *partition_keys(keys, width, bucket_of, number_of, buckets), rows
        for bucket, users in enumerate(split_by(bucket_of, buckets)):
            layers = {
                name: Keyed(
                    keys[bounds[bucket] : bounds[bucket + 1]],
                    {role: one[rows[bucket]] for role, one in self.layers[name].values.items()},
                )
                for name, (keys, bounds, rows) in partitioned.items()
            }
            if len(users):
                own = SortedRows(self.key, self.users.take(users), self.accounts, layers)
                yield bucket, own._without_idle_accounts(numbers).pack()

    def checksum(self) -> int:
        """The same for the same rows, in whatever order they were read."""
        arrays = [
            self.users.keys,
            self.users.high_hashes,
            self.accounts.keys,
            self.accounts.high_hashes,
        ]
        for keys, values in self.layers.values():
            arrays.append(keys)
            for column in values.values():
                spans = (
                    slice(at, at + UNPACKED_CELLS) for at in range(0, len(keys), UNPACKED_CELLS)
                )
                sums = [hash64(column[span].view(np.int64) ^ keys[span]).sum() for span in spans]
                arrays.append(np.sum(sums, keepdims=True))
        checksum = 0
        for array in arrays:
            checksum = zlib.crc32(np.ascontiguousarray(array).data, checksum)
        return checksum

    def _without_idle_accounts(self, numbers: Array) -> "SortedRows":
        """`numbers` has room for every account. A few rows take no look at all of those."""
        width, every = len(self.accounts), [layer.keys for layer in self.layers.values()]
        if _SCANNED_FOR_A_ROW * sum(map(len, every)) < width:
            found = np.sort(np.concatenate(every) % width)
            found = found[np.diff(found, prepend=-1) > 0]
        else:
            used = np.zeros(width, np.bool_)
            for keys in every:
                used_accounts(keys, width, used)
            found = np.flatnonzero(used)
        if len(found) >= 0.98 * width:
            return self
        numbers[found] = np.arange(len(found))
        for keys in every:
            rekey(keys, width, 0, numbers, len(found), keys)
        return self._replace(accounts=self.accounts.take(found))


def as_shard(rows: Shard | PackedRows) -> Shard:
    return rows.unpack().shard() if isinstance(rows, PackedRows) else rows


def merge_rows(key: ShardKey, packed: Sequence[PackedRows]) -> SortedRows:
    """Their users may overlap."""
    accounts, account_indexes = IdSet.union([IdSet.unpack(one.accounts) for one in packed])
    names = sorted({name for one in packed for name in one.layers})
    own_users, width = [IdSet.unpack(one.users) for one in packed], len(accounts)
    lowest = min(int(one.keys[0]) for one in own_users)
    span = max(int(one.keys[-1]) for one in own_users) - lowest + 1
    users: IdSet | int = lowest
    is_too_wide = span > WIDEST_SPAN or span * width >= 2**63
    if names[1:] or is_too_wide or any(len(one.high_hashes) for one in own_users):
        users, numbers = IdSet.union(own_users)
    else:  # the IDs fit in the keys, so the one sort numbers the users too
        numbers = [np.subtract(one.keys, lowest, out=one.keys) for one in own_users]
    layers = {}
    for name in names:
        pieces = [(one.layers[name], at) for at, one in enumerate(packed) if name in one.layers]
        keys, size = np.empty(sum(packed_count(piece[0]) for piece, _ in pieces), np.int64), 0
        for (own_keys, _), at in pieces:
            own_numbers, own_accounts = (
                numbers[at].astype(np.int64, copy=False),
                account_indexes[at],
            )
            for some in unpack_in_turn(own_keys, UNPACKED_CELLS):
                rekey(some, len(own_accounts), own_numbers, own_accounts, width, keys[size:])
                size += len(some)
        values = [unpack_values(piece[1]) for piece, _ in pieces]
        layers[name] = Keyed(
            keys, {r: np.concatenate([one.pop(r) for one in values]) for r in list(values[0])}
        )
    del own_users, numbers, keys
    return SortedRows.sorting(key, users, accounts, layers)


def _sorted(layer: Keyed) -> Keyed:
    keys, values = layer
    order = sort_order(keys) if values else NOTHING
    keys.sort()
    return Keyed(keys, {name: column[order] for name, column in values.items()})
