"""What the blocks plan shuffles: a shard's filtered follows in one group of accounts.

Popularity index p is in group p % groups, as column p // groups. Striding gives every group the
same mix of popular and rare accounts, and so the same work.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cofollow.arrays import NOTHING, Array, split_by
from cofollow.data.product import Operands, Product, Side
from cofollow.data.shard import ShardKey
from cofollow.kernels.csr import Csr
from cofollow.kernels.keys import find_sorted
from cofollow.kernels.packing import pack_counts, pack_sorted, unpack_counts, unpack_sorted


class PackedGroup(NamedTuple):
    shard: ShardKey
    users: int
    follows: bytes
    degrees: bytes
    own_rows: bytes


class ColumnGroup(NamedTuple):
    """All follows in one group, for the users who have any."""

    users: Array  # rising numbers that mean the same user in every group
    follows: Csr
    degrees: Array
    own_row: Array


def group_width(side: Side, groups: int) -> int:
    return -(-side.size // groups)


def without_idle_users(operands: Operands, product: Product) -> Operands:
    """Leave out the users who add to no wanted cell, such as those with one follow."""
    query, (left, right, degrees, own_row) = product.query, operands
    on_wanted_rows = left
    if query.wanted_rows is not None:
        is_wanted = np.full(product.left.size, -1)
        is_wanted[product.rows()] = 0
        on_wanted_rows = left.renumbered(is_wanted, sort=False)
    fewest = 2 if query.has_one_matrix else 1
    needed = (on_wanted_rows.lengths() > 0) & (right.lengths() >= fewest)
    if query.exclude_followed:
        needed |= np.isin(own_row, product.rows())
    if needed.all():
        return operands
    users = np.flatnonzero(needed)
    right = right.take(users)
    return Operands(
        right if query.has_one_matrix else left.take(users),
        right,
        degrees[users] if len(degrees) else degrees,
        own_row[users] if len(own_row) else own_row,
    )


def pack_groups(
    shard: ShardKey, follows: Csr, degrees: Array, own_row: Array, groups: int, width: int
) -> Iterator[tuple[int, PackedGroup]]:
    for group, part in enumerate([follows] if groups == 1 else _by_group(follows, groups)):
        present = part.lengths() > 0
        packed = PackedGroup(
            shard,
            part.row_count(),
            pack_sorted(part.keys(width)),
            pack_counts(degrees[present]) if len(degrees) else b"",
            pack_counts(own_row[present] + 1) if len(own_row) else b"",
        )
        yield group, packed


def unpack_group(pieces: list[PackedGroup], width: int) -> ColumnGroup:
    users, lengths, items, degrees, own_rows = [], [], [], [NOTHING], [NOTHING]
    for number, piece in enumerate(sorted(pieces, key=lambda piece: piece.shard)):
        follows = Csr.from_keys(unpack_sorted(piece.follows), piece.users, width)
        own_lengths = follows.lengths().astype(np.uint32)
        present = np.flatnonzero(own_lengths)
        lengths.append(own_lengths[present])
        users.append(present + (number << 32))
        items.append(follows.items)
        if piece.degrees:
            degrees.append(unpack_counts(piece.degrees))
        if piece.own_rows:
            own_rows.append(unpack_counts(piece.own_rows) - 1)
    follows = Csr.of(np.concatenate(lengths), np.concatenate(items))
    return ColumnGroup(
        np.concatenate(users), follows, np.concatenate(degrees), np.concatenate(own_rows)
    )


def users_of_rows(source: ColumnGroup, columns: Array, width: int, target: ColumnGroup) -> Csr:
    """For some columns of one group, their followers as numbered in another."""
    rows = np.full(width, -1, np.int32)
    rows[columns] = np.arange(len(columns))
    if source is target:
        users = np.arange(len(source.users), dtype=np.int32)
    else:
        users = find_sorted(target.users, NOTHING, source.users, NOTHING)
    return source.follows.transposed_as(users, rows, len(columns))


def _by_group(follows: Csr, groups: int) -> Iterator[Csr]:
    columns, group_of = np.divmod(follows.items, np.uint32(groups))
    users = follows.row_of_item()
    for at in split_by(group_of, groups):
        yield Csr.of(np.bincount(users[at], minlength=follows.row_count()), columns[at])
