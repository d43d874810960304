"""The sequences plan: shuffle each user's filtered events once, and never a pair.

A task owns some rows. It reads every sequence, and keeps the events that come after its accounts.
"""

import math
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from cofollow.common.arrays import NOTHING, Array, sort_order
from cofollow.counting.data.product import Neighbors, Product
from cofollow.counting.data.shard import Layer, Shard
from cofollow.counting.data.steps import REACH, STEP
from cofollow.counting.data.values import NO_OWNER, OWNER
from cofollow.counting.plans.plan import Plan, PlanCost, ProblemSize, ranked_lists
from cofollow.kernels.cells import Cells
from cofollow.kernels.csr import Csr
from cofollow.kernels.heaps import ENTRY_BYTES, Heaps
from cofollow.kernels.ordered import BARRED, Accounts, Visits, count_ordered, offer_ordered
from cofollow.kernels.packing import (
    pack_counts,
    pack_sorted,
    packed_bytes,
    unpack_counts,
    unpack_sorted,
)
from cofollow.kernels.scores import NEXT_FADING
from cofollow.kernels.top import Floors
from cofollow.kernels.windows import windows, within_windows
from cofollow.spark.dataset import Dataset
from cofollow.spark.runtime import Runtime, on_disk

_BATCH_ROWS = 1 << 18  # of a piece, which is unpacked at once
_RECORD_BYTES = 24 << 20
_VISIT_BYTES, _EVENT_BYTES = 28, 12  # while a task loads


class _Events(NamedTuple):
    """Some users' events, with steps from 0."""

    lengths: Array  # by user
    steps: Array
    accounts: Array
    reach: Array

    @classmethod
    def unpack(cls, packed: tuple[bytes, ...], width: int) -> "_Events":
        lengths, keys, reach = unpack_counts(packed[0]), unpack_sorted(packed[1]), packed[2]
        steps = keys // width
        keys -= steps * width
        return cls(lengths, steps.astype(np.uint32), keys, unpack_counts(reach))


class _Piece(NamedTuple):
    left: tuple[bytes, ...]
    right: tuple[bytes, ...]  # empty if it is the same
    own_rows: bytes
    owners: bytes  # where the users are baskets or sessions


class SequencesPlan(Plan):
    name = "sequences"

    @staticmethod
    def estimate(size: ProblemSize) -> PlanCost:
        query, shuffled = size.query, 0
        sides = [(size.left_follows, size.left_accounts), (size.right_follows, size.columns)]
        steps = 2 * size.users if query.by_owner else size.all_follows
        shuffled += 8 * size.users * query.by_owner
        for events, width in sides[: 1 if query.has_one_matrix and not query.by_owner else 2]:
            shuffled += packed_bytes(size.users, events)
            shuffled += packed_bytes(events, steps * width)
            shuffled += packed_bytes(events, events * query.steps)
        if query.exclude_followed:
            shuffled += packed_bytes(size.users, size.users * size.left_accounts)
        pieces, tasks = size.shards + size.all_follows // _BATCH_ROWS, _tasks(size)
        return PlanCost(1, tasks, on_disk(shuffled, 2 * pieces), reread_bytes=shuffled * tasks)

    def all_cells(
        self, product: Product, shards: Dataset[Shard], runtime: Runtime
    ) -> Dataset[Cells]:
        batch = self.size.batch

        def count(task: tuple[Array, Visits]) -> Iterator[Cells]:
            rows, visits = task
            for found in count_ordered(visits, product.right.size, batch):
                yield found._replace(row=rows[found.row])

        return self._loaded(product, shards, runtime).flat_map(count)

    def top(self, product: Product, shards: Dataset[Shard], runtime: Runtime) -> Dataset[Neighbors]:
        if product.asks_about_each_cell:
            return super().top(product, shards, runtime)
        query, scorer, batch = product.query, product.scorer, self.size.batch

        def rank(task: tuple[Array, Visits]) -> Iterator[Neighbors]:
            (rows, visits), left, right = task, product.left.vocabulary, product.right.vocabulary
            row_ids, column_ids = (
                left.by_popularity[rows],
                right.by_popularity[: product.right.size],
            )
            best = Heaps.empty(len(rows), min(query.top or 1, len(column_ids)))
            offer_ordered(
                visits,
                Accounts.of(left.followers[row_ids], scorer.alpha),
                np.where(query.is_symmetric, rows, -1),
                Accounts.of(right.followers[column_ids], scorer.beta),
                column_ids,
                scorer,
                Floors(query.min_count, query.min_score),
                best,
            )
            return ranked_lists(best, row_ids, batch)

        return self._loaded(product, shards, runtime).flat_map(rank)

    def _loaded(
        self, product: Product, shards: Dataset[Shard], runtime: Runtime
    ) -> Dataset[tuple[Array, Visits]]:
        """Each task's rows, with their visits."""
        slices, records = self.cost.tasks, math.ceil(self.cost.shuffle_bytes / _RECORD_BYTES)

        def addressed(shard: Shard) -> Iterator[tuple[int, _Piece]]:
            pieces = enumerate(_pieces(shard, product), sum(shard.key))
            return ((number % records, piece) for number, piece in pieces)

        sequences = runtime.cache(shards.flat_map(addressed).group_by_key(records), now=True)
        tally = runtime.phase_tally()

        def load(task: int, own: Iterable[Any]) -> Iterator[tuple[Array, Visits]]:
            for number, of_slice in groupby(own, lambda record: record[0]):
                loader = _Loader(product, product.rows()[number::slices])
                for _, (_, pieces) in of_slice:
                    for piece in pieces:
                        loader.add(piece)
                tally.report(task, {"fetch_bytes": loader.fetched})
                yield loader.rows, loader.visits()

        return sequences.in_one_task().sliced(slices).map_tasks(load)


def _tasks(size: ProblemSize) -> int:
    def held(tasks: int) -> float:
        lists = size.rows * min(size.query.top or 0, size.columns) * ENTRY_BYTES
        events = min(size.right_follows, size.increments / tasks)
        return (lists + _VISIT_BYTES * size.left_follows) / tasks + _EVENT_BYTES * events

    tasks = max(1, math.ceil(size.busy_cores))
    while tasks < size.rows and held(tasks) > size.memory:
        tasks += 1 + tasks // 8
    return size.whole_rounds(tasks)


def _pieces(shard: Shard, product: Product) -> Iterator[_Piece]:
    query, layers, owners = product.query, _sides(shard, product), shard.layer(OWNER).values
    sides = list(zip(layers, (product.left.size, product.right.size), strict=False))
    own_rows = product.left.indexes(shard.users) if query.exclude_followed else NOTHING
    both = Csr(np.add.reduce([layer.follows.starts for layer, _ in sides]), NOTHING)
    for users in both.row_ranges(_BATCH_ROWS * len(sides)):
        busy = np.flatnonzero(both.rows(users.start, users.stop).lengths())
        own_sides = [(layer.of_users(users), width) for layer, width in sides]
        steps = [int(layer.values[STEP][0]) for layer, _ in own_sides if len(layer.follows.items)]
        if steps:
            packed = [_packed(layer, busy, width, min(steps)) for layer, width in own_sides]
            own = pack_counts(own_rows[users.start + busy] + 1) if len(own_rows) else b""
            keys = owners[OWNER][users.start + busy].tobytes() if query.by_owner else b""
            yield _Piece(packed[0], packed[1] if packed[1:] else (), own, keys)


def _sides(shard: Shard, product: Product) -> list[Layer]:
    """The left events, and the right ones unless they are the same."""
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


def _packed(layer: Layer, users: Array, width: int, first_step: int) -> tuple[bytes, ...]:
    keys = (layer.values[STEP].astype(np.int64) - first_step) * width + layer.follows.items
    keys.sort()  # only within a step, whose events all have one reach
    lengths = layer.follows.lengths()[users]
    return pack_counts(lengths), pack_sorted(keys), pack_counts(layer.values[REACH])


class _Loader:
    """Keeps the events that come after one of a task's rows."""

    def __init__(self, product: Product, rows: Array) -> None:
        self.rows, self.fetched, self._product = rows, 0, product
        self._row_of = np.full(product.left.size + 1, -1, np.int32)  # the last is for -1
        self._row_of[rows] = np.arange(len(rows))
        self._rows_visited: list[Array] = []
        self._fields: list[Array] = []
        self._events: list[Array] = []
        self._owners = bytearray()
        self._users = self._kept = 0

    def add(self, piece: _Piece) -> None:
        self.fetched += sum(map(len, (*piece.left, *piece.right, piece.own_rows, piece.owners)))
        self._owners += piece.owners
        left = right = _Events.unpack(piece.left, self._product.left.size)
        if piece.right:
            right = _Events.unpack(piece.right, self._product.right.size)
        rows = self._row_of[left.accounts]
        own = np.flatnonzero((rows >= 0) & (left.reach > 0))
        users = np.repeat(np.arange(len(left.lengths)) + self._users, left.lengths)
        steps = left.steps[own]
        self._users += len(left.lengths)
        self._visit(
            rows[own], windows(steps, left.reach[own], right.steps), steps, users[own], right
        )
        if piece.own_rows:
            rows = self._row_of[unpack_counts(piece.own_rows) - 1]
            own, ends = np.flatnonzero(rows >= 0), np.cumsum(right.lengths)
            spans = np.stack((ends - right.lengths, ends))[:, own]
            self._visit(rows[own], spans, 0, BARRED, right)

    def visits(self) -> Visits:
        product = self._product
        rows, fields, order = _joined(self._rows_visited), _joined(self._fields), NOTHING
        if self._owners:  # one user's baskets came from anywhere, and must be side by side
            owners = np.unique(np.frombuffer(self._owners, np.int64), return_inverse=True)[1]
            fields[3::4] = owners[fields[3::4]]
            order = sort_order(fields[3::4].astype(np.int64))
            rows = rows[order]
        of_row = Csr.of(np.ones(len(rows), np.uint32), rows).transposed(len(self.rows))
        if len(order):
            of_row.items[:] = order[of_row.items]
        del rows, order
        distances = np.maximum(np.arange(product.query.steps + 1), 1)
        nearness = product.scorer.user_weights(distances, NEXT_FADING)
        return Visits(of_row, fields, _joined(self._events), nearness)

    def _visit(
        self, rows: Array, spans: Array, steps: Array | int, users: Array | int, right: _Events
    ) -> None:
        events, spans = within_windows(spans, right.accounts, right.steps)
        spans += self._kept
        fields = np.empty((len(rows), 4), np.uint32)
        fields[:, 0], fields[:, 1], fields[:, 2], fields[:, 3] = *spans, steps, users
        self._kept += len(events)
        self._rows_visited.append(rows.astype(np.uint32))
        self._fields.append(fields.ravel())
        self._events.append(events.ravel())


def _joined(pieces: list[Array]) -> Array:
    """Each piece is freed once it is in."""
    stop = sum(map(len, pieces))
    whole = np.empty(stop, np.uint32)
    while pieces:
        piece = pieces.pop()
        whole[stop - len(piece) : stop], stop = piece, stop - len(piece)
    return whole
