"""What the blocks plan shuffles: a shard's filtered follows in one group of accounts.

Popularity index p is in group p % groups, as column p // groups. Striding gives every group the
same mix of popular and rare accounts, and so the same work.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cofollow.common.arrays import Array, split_by
from cofollow.counting.data.product import Operands, Product, Side
from cofollow.counting.data.shard import ShardKey
from cofollow.kernels.csr import Csr
from cofollow.kernels.packing import pack_counts, pack_sorted


class GroupPiece(NamedTuple):
    shard: ShardKey
    users: int  # those with a follow in this group
    follows: bytes
    degrees: bytes
    own_rows: bytes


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
) -> Iterator[tuple[int, GroupPiece]]:
    for group, part in enumerate([follows] if groups == 1 else _by_group(follows, groups)):
        present = part.lengths() > 0
        packed = GroupPiece(
            shard,
            int(np.count_nonzero(present)),
            pack_sorted(part.keys(width)),
            pack_counts(degrees[present]) if len(degrees) else b"",
            pack_counts(own_row[present] + 1) if len(own_row) else b"",
        )
        yield group, packed


def _by_group(follows: Csr, groups: int) -> Iterator[Csr]:
    columns, group_of = np.divmod(follows.items, np.uint32(groups))
    users = follows.row_of_item()
    for at in split_by(group_of, groups):
        yield Csr.of(np.bincount(users[at], minlength=follows.row_count()), columns[at])
