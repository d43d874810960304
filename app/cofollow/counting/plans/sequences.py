"""The sequences plan: shuffle each user's filtered events once, and never a pair.

A task owns some rows. It reads every sequence, and keeps the events that come after its accounts.
On many cores, it is cheaper to send it just those.
"""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from cofollow.common.arrays import NOTHING, Array, sort_order
from cofollow.counting.data.product import Neighbors, Product
from cofollow.counting.plans.event_pieces import BATCH_ROWS, EventPiece, UnpackedEvents, batches
from cofollow.counting.plans.plan import Plan, PlanCost, ProblemSize, ranked_lists
from cofollow.data.shard import Shard
from cofollow.kernels.cells import Cells
from cofollow.kernels.csr import Csr
from cofollow.kernels.heaps import ENTRY_BYTES, Heaps
from cofollow.kernels.ordered import BARRED, Visits, count_ordered, offer_ordered
from cofollow.kernels.packing import (
    packed_bytes,
    unpack_counts,
)
from cofollow.kernels.scores import NEXT_FADING
from cofollow.kernels.top import Floors
from cofollow.kernels.windows import windows, within_windows
from cofollow.spark.dataset import Dataset
from cofollow.spark.replicated import Replicated, Stripe, Striping
from cofollow.spark.runtime import Runtime, on_disk

_VISIT_BYTES, _EVENT_BYTES = 28, 12  # while a task loads


class SequencesPlan(Plan):
    name = "sequences"

    @staticmethod
    def estimate(size: ProblemSize) -> PlanCost:
        costs = [_cost_for_all(size), *[_cost_for_each(size)] * size.may_trade_disk]
        return min(costs, key=PlanCost.price)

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
                left.followers[row_ids],
                np.where(query.is_symmetric, rows, -1),
                right.followers[column_ids],
                column_ids,
                scorer,
                product.populations(row_ids),
                Floors(query.min_count, query.min_score),
                best,
            )
            return ranked_lists(best, row_ids, batch)

        return self._loaded(product, shards, runtime).flat_map(rank)

    def _loaded(
        self, product: Product, shards: Dataset[Shard], runtime: Runtime
    ) -> Dataset[tuple[Array, Visits]]:
        """Each task's rows, with their visits."""
        tasks = self.cost.tasks

        def for_all(shard: Shard) -> Iterator[tuple[int, EventPiece]]:
            return ((0, batch.for_all()) for batch in batches(shard, product))

        def for_each(shard: Shard) -> Iterator[tuple[int, EventPiece]]:
            rows, task_of = product.rows(), np.full(product.left.size + 1, tasks, np.int32)
            task_of[rows] = np.arange(len(rows)) % tasks
            for batch in batches(shard, product):
                yield from batch.for_each(task_of, tasks)

        def loaded(number: int, pieces: Iterable[EventPiece]) -> _Loader:
            loader = _Loader(product, product.rows()[number::tasks])
            for piece in pieces:
                loader.add(piece)
            return loader

        def read_all(number: int, stripes: Iterator[Stripe[EventPiece]]) -> list[_Loader]:
            return [loaded(number, next(stripes).pieces)]

        if self.cost.is_routed:
            loaders = shards.flat_map(for_each).group_by_key(tasks).map(lambda own: loaded(*own))
        else:
            striping = Striping.of(1, self.cost.shuffle_bytes - self.cost.kept_bytes)
            sequences = Replicated.of(
                shards.flat_map(for_all), striping, runtime, on_disk=self.cost.kept_bytes > 0
            )
            loaders = sequences.read_in(tasks, read_all)
        return loaders.map(lambda loader: (loader.rows, loader.visits()))


def _cost_for_all(size: ProblemSize) -> PlanCost:
    query, tasks = size.query, _tasks(size)
    events = [size.left_follows, size.right_follows]
    sides = events[: 1 if query.has_one_matrix and not query.by_owner else 2]
    shuffled = _packed_bytes(size, size.users, sides, 1)
    written = on_disk(shuffled, 2 * _batch_count(size))
    kept = size.kept_on_disk(written)
    return PlanCost(1, tasks, written + kept, reread_bytes=shuffled * tasks, kept_bytes=kept)


def _cost_for_each(size: ProblemSize) -> PlanCost:
    tasks, excluded = _tasks(size), size.query.exclude_followed
    later = min(size.increments + excluded * size.right_follows, tasks * size.right_follows)
    users = min(size.left_follows + excluded * size.users, tasks * size.users)
    shuffled = _packed_bytes(size, users, [size.left_follows, later], tasks)
    return PlanCost(1, tasks, on_disk(shuffled, 2 * _batch_count(size) * tasks), is_routed=True)


def _packed_bytes(size: ProblemSize, users: int, sides: list[int], copies: int) -> int:
    """Of so many users and events, in pieces that span each step `copies` times."""
    query = size.query
    steps = copies * (2 * size.users if query.by_owner else size.all_follows)
    total = 8 * users * query.by_owner
    total += packed_bytes(users, users * size.left_accounts) * query.exclude_followed
    for events, width in zip(sides, (size.left_accounts, size.columns), strict=False):
        total += packed_bytes(users, events) + packed_bytes(events, steps * width)
        total += packed_bytes(events, events * query.steps)
    return total


def _batch_count(size: ProblemSize) -> int:
    return size.shards + size.all_follows // BATCH_ROWS


def _tasks(size: ProblemSize) -> int:
    def held(tasks: int) -> float:
        lists = size.rows * min(size.query.top or 0, size.columns) * ENTRY_BYTES
        events = min(size.right_follows, size.increments / tasks)
        return (lists + _VISIT_BYTES * size.left_follows) / tasks + _EVENT_BYTES * events

    tasks = max(1, math.ceil(size.busy_cores))
    while tasks < size.rows and held(tasks) > size.memory:
        tasks += 1 + tasks // 8
    return size.whole_rounds(tasks)


class _Loader:
    """Keeps the events that come after one of a task's rows."""

    def __init__(self, product: Product, rows: Array) -> None:
        self.rows, self._product = rows, product
        self._row_of = np.full(product.left.size + 1, -1, np.int32)  # the last is for -1
        self._row_of[rows] = np.arange(len(rows))
        self._rows_visited: list[Array] = []
        self._fields: list[Array] = []
        self._events: list[Array] = []
        self._owners = bytearray()
        self._users = self._kept = 0

    def add(self, piece: EventPiece) -> None:
        self._owners += piece.owners
        left = right = UnpackedEvents.unpack(piece.left, self._product.left.size)
        if piece.right:
            right = UnpackedEvents.unpack(piece.right, self._product.right.size)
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
        self,
        rows: Array,
        spans: Array,
        steps: Array | int,
        users: Array | int,
        right: UnpackedEvents,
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
