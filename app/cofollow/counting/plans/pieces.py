"""What the blocks plan shuffles: a shard's filtered follows in one stripe of accounts.

Popularity index p is in stripe p % stripes, as column p // stripes. Striding gives every stripe the
same mix of popular and rare accounts, and so the same work.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cofollow.common.arrays import NOTHING, Array, split_by
from cofollow.counting.data.product import Operands, Product, Side
from cofollow.data.shard import ShardKey
from cofollow.kernels.csr import Csr
from cofollow.kernels.packing import pack_counts, pack_sorted, unpack_counts


class StripePiece(NamedTuple):
    shard: ShardKey
    users: int  # those with a follow in this stripe
    follows: bytes
    degrees: bytes
    own_rows: bytes
    has_keys: bool = False  # as its degrees, which are then too large to pack

    def unpacked_degrees(self) -> Array:
        if self.has_keys:
            return np.frombuffer(self.degrees, np.int64).copy()
        return unpack_counts(self.degrees) if self.degrees else NOTHING


def stripe_width(side: Side, stripes: int) -> int:
    return -(-side.size // stripes)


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
        needed |= own_row >= 0 if query.wanted_rows is None else np.isin(own_row, product.rows())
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


def pack_stripes(
    shard: ShardKey,
    follows: Csr,
    degrees: Array,
    own_row: Array,
    stripes: int,
    width: int,
    has_keys: bool = False,
) -> Iterator[tuple[int, StripePiece]]:
    for stripe, own in enumerate([follows] if stripes == 1 else _by_stripe(follows, stripes)):
        present = own.lengths() > 0
        pack = np.ndarray.tobytes if has_keys else pack_counts
        packed = StripePiece(
            shard,
            int(np.count_nonzero(present)),
            pack_sorted(own.keys(width)),
            pack(degrees[present]) if len(degrees) else b"",
            pack_counts(own_row[present] + 1) if len(own_row) else b"",
            has_keys,
        )
        yield stripe, packed


def _by_stripe(follows: Csr, stripes: int) -> Iterator[Csr]:
    columns, stripe_of = np.divmod(follows.items, np.uint32(stripes))
    users = follows.row_of_item()
    for at in split_by(stripe_of, stripes):
        yield Csr.of(np.bincount(users[at], minlength=follows.row_count()), columns[at])
