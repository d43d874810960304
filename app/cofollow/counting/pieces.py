"""What the blocks plan shuffles: a shard's filtered follows in one group of accounts.

Rank r is in group r % groups, as column r // groups. Striding gives every group the same mix of
popular and rare accounts, and so the same work.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cofollow.counting.request import Request
from cofollow.kernels.jit import Array
from cofollow.kernels.lists import Lists, group_keys
from cofollow.kernels.packing import pack_counts, pack_sorted, unpack_counts, unpack_sorted
from cofollow.reading import ids
from cofollow.reading.shard import Shard, ShardKey

Piece = tuple[ShardKey, bytes, bytes, bytes]


class Block(NamedTuple):
    """All follows in one group, for the users who have any."""

    users: Array  # rising numbers that mean the same user in every block
    follows: Lists
    degrees: Array
    own_rank: Array


def group_width(request: Request, groups: int) -> int:
    return -(-request.accounts // groups)


def cut_pieces(shard: Shard, request: Request, groups: int) -> Iterator[tuple[int, Piece]]:
    filtered = request.filter(shard)
    follows = filtered.follows
    if request.only is not None:  # users who follow none of the rows add nothing to them
        rows = request.rows()
        needed = filtered.followers.take(rows).item_counts(follows.size()) > 0
        if request.exclude_followed:
            needed |= np.isin(filtered.own_rank, rows)
        follows = follows.take(np.where(needed, np.arange(follows.size()), -1))
    for group, part in enumerate([follows] if groups == 1 else _by_group(follows, groups)):
        present = part.lengths() > 0
        degrees, own_rank = (
            pack_counts(values[present] + 1) if len(values) else b""
            for values in (filtered.degrees, filtered.own_rank)
        )
        keys = pack_sorted(part.keys(group_width(request, groups)))
        yield group, (shard.key, keys, degrees, own_rank)


def join_pieces(pieces: list[Piece], width: int) -> Block:
    users, lengths, items, degrees, own_ranks = [], [], [], [], []
    for number, (_, keys, *extras) in enumerate(sorted(pieces, key=lambda piece: piece[0])):
        names, follows = group_keys(unpack_sorted(keys), width)
        users.append(names + (number << 32))
        lengths.append(follows.lengths())
        items.append(follows.items)
        degree, own_rank = (unpack_counts(packed) - 1 if packed else names[:0] for packed in extras)
        degrees.append(degree)
        own_ranks.append(own_rank)
    follows = Lists.of(np.concatenate(lengths), np.concatenate(items))
    return Block(np.concatenate(users), follows, np.concatenate(degrees), np.concatenate(own_ranks))


def users_of_rows(source: Block, columns: Array, width: int, target: Block) -> Lists:
    """For some columns of one block, their followers as numbered in another."""
    rows = np.full(width, -1, np.int32)
    rows[columns] = np.arange(len(columns))
    users = ids.locate(ids.to_arrow(target.users), ids.to_arrow(source.users))
    return source.follows.inverted_as(users, rows, len(columns))


def _by_group(follows: Lists, groups: int) -> Iterator[Lists]:
    columns, group_of = np.divmod(follows.items, np.uint32(groups))
    owners = follows.owners()
    for at in ids.split_by(group_of, groups):
        yield Lists.of(np.bincount(owners[at], minlength=follows.size()), columns[at])
