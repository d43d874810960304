"""What the sequences plan shuffles: some users' filtered events, for all tasks or for one."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cofollow.common.arrays import NOTHING, Array, split_by
from cofollow.counting.data.product import Product
from cofollow.data.shard import Layer, Shard
from cofollow.data.steps import REACH, STEP
from cofollow.data.values import NO_OWNER, OWNER
from cofollow.kernels.csr import Csr
from cofollow.kernels.packing import pack_counts, pack_sorted, unpack_counts, unpack_sorted
from cofollow.kernels.windows import windows

BATCH_ROWS = 1 << 18  # of a piece, which is unpacked at once


class UnpackedEvents(NamedTuple):
    """Some users' events, with steps from 0."""

    lengths: Array  # by user
    steps: Array
    accounts: Array
    reach: Array

    @classmethod
    def unpack(cls, packed: tuple[bytes, ...], width: int) -> "UnpackedEvents":
        lengths, keys, reach = unpack_counts(packed[0]), unpack_sorted(packed[1]), packed[2]
        steps = keys // width
        keys -= steps * width
        return cls(lengths, steps.astype(np.uint32), keys, unpack_counts(reach))


class EventPiece(NamedTuple):
    left: tuple[bytes, ...]
    right: tuple[bytes, ...]  # empty if it is the same
    own_rows: bytes
    owners: bytes  # where the users are baskets or sessions


class Batch(NamedTuple):
    """Some users of a shard."""

    sides: list[Layer]  # the left events, and the right ones unless they are the same
    widths: tuple[int, int]
    own_rows: Array  # empty unless follows are excluded
    owners: Array  # empty unless users are counted by owner

    def for_all(self) -> EventPiece:
        busy = np.flatnonzero(sum(side.follows.lengths() for side in self.sides))
        return self._piece(self.sides, busy)

    def for_each(self, task_of: Array, tasks: int) -> Iterator[tuple[int, EventPiece]]:
        """A task gets the events of its own rows, and those that come after them."""
        left, right = self.sides[0], self.sides[-1]
        spans = windows(left.values[STEP], left.values[REACH], right.values[STEP]).astype(np.int64)
        of_events = np.where(spans[0] < spans[1], task_of[left.follows.items], tasks)
        whole = np.stack((right.follows.starts[:-1], right.follows.starts[1:]))
        by_task = split_by(of_events, tasks + 1), split_by(task_of[self.own_rows], tasks + 1)
        for task, own, excluding in zip(range(tasks), *by_task, strict=False):
            later = _covered(np.hstack((spans[:, own], whole[:, excluding])))
            if len(later):
                users = np.union1d(_users_of(left, own), _users_of(right, later))
                sides = [_some(left, own, users), _some(right, later, users)]
                yield task, self._piece(sides, users, are_taken=True)

    def _piece(self, sides: list[Layer], users: Array, are_taken: bool = False) -> EventPiece:
        first = min(int(side.values[STEP][0]) for side in sides if len(side.follows.items))
        packed = [
            _packed(side, slice(None) if are_taken else users, width, first)
            for side, width in zip(sides, self.widths, strict=False)
        ]
        own_rows = pack_counts(self.own_rows[users] + 1) if len(self.own_rows) else b""
        owners = self.owners[users].tobytes() if len(self.owners) else b""
        return EventPiece(packed[0], packed[1] if packed[1:] else (), own_rows, owners)


def batches(shard: Shard, product: Product) -> Iterator[Batch]:
    query, sides = product.query, _sides(shard, product)
    own_rows = product.left.indexes(shard.users) if query.exclude_followed else NOTHING
    owners = shard.layer(OWNER).values[OWNER] if query.by_owner else NOTHING
    both = Csr(np.add.reduce([side.follows.starts for side in sides]), NOTHING)
    for users in both.row_ranges(BATCH_ROWS * len(sides)):
        if both.starts[users.start] < both.starts[users.stop]:
            span, widths = slice(users.start, users.stop), (product.left.size, product.right.size)
            yield Batch(
                [one.of_users(users) for one in sides], widths, own_rows[span], owners[span]
            )


def _sides(shard: Shard, product: Product) -> list[Layer]:
    query = product.query
    if not query.by_owner:
        left = [product.left.filtered_events(shard)]
        if query.has_one_matrix:
            return left
        return [*left, product.right.filtered_events(shard, query.allowed_columns)]
    has_owner = shard.layer(OWNER).values[OWNER] != NO_OWNER
    both = product.left.filtered(shard), product.right.filtered(shard, query.allowed_columns)
    sides, numbers = [], np.cumsum(both[0].lengths() + both[1].lengths() > 0)
    for step, follows in enumerate(both):
        follows = follows.where(has_owner[follows.row_of_item()])
        steps = 2 * numbers[follows.row_of_item()] + step
        sides.append(Layer(follows, {STEP: steps, REACH: np.full(len(steps), 1 - step)}))
    return sides


def _packed(layer: Layer, users: Array | slice, width: int, first_step: int) -> tuple[bytes, ...]:
    keys = (layer.values[STEP].astype(np.int64) - first_step) * width + layer.follows.items
    keys.sort()  # only within a step, whose events all have one reach
    lengths = layer.follows.lengths()[users]
    return pack_counts(lengths), pack_sorted(keys), pack_counts(layer.values[REACH])


def _covered(spans: Array) -> Array:
    """The positions in any of some spans."""
    starts, stops = spans[:, np.argsort(spans[0], kind="stable")]
    starts[1:] = np.maximum(starts[1:], np.maximum.accumulate(stops)[:-1])
    sizes = np.maximum(stops - starts, 0)
    return np.asarray(np.repeat(starts - np.cumsum(sizes) + sizes, sizes) + np.arange(sizes.sum()))


def _users_of(layer: Layer, events: Array) -> Array:
    return np.searchsorted(layer.follows.starts, events, "right") - 1


def _some(layer: Layer, events: Array, users: Array) -> Layer:
    lengths = np.bincount(np.searchsorted(users, _users_of(layer, events)), minlength=len(users))
    values = {name: layer.values[name][events] for name in (STEP, REACH)}
    return Layer(Csr.of(lengths, layer.follows.items[events]), values)
