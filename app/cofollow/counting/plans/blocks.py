"""The blocks plan: shuffle the filtered follows once, and never a pair.

A task owns some rows. It loads one stripe of columns at a time, and sees every user of its rows
there, so its counts are final and the kernel can filter and rank them. On many cores the stripes
are dealt into groups, a task reads one group, and the groups' top lists are merged.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from cofollow.common.arrays import NOTHING, Array
from cofollow.counting.data.product import Neighbors, Product
from cofollow.counting.plans.layout import cheapest_layout, is_alone
from cofollow.counting.plans.pieces import (
    StripePiece,
    pack_stripes,
    stripe_width,
    without_idle_users,
)
from cofollow.counting.plans.plan import Plan, PlanCost, ProblemSize, best_lists, ranked_lists
from cofollow.counting.plans.unpacking import ColumnLoader, Factors, unpack_rows
from cofollow.data.shard import Shard
from cofollow.kernels.cells import Cells, count_cells
from cofollow.kernels.heaps import Heaps
from cofollow.kernels.top import ColumnSide, Floors, RowSide, offer_neighbors
from cofollow.kernels.user_lists import ListStack
from cofollow.spark.dataset import Dataset
from cofollow.spark.runtime import Runtime

_RECORD_BYTES = 24 << 20
_PACKED_BYTES = 3  # about, for each follow


class BlocksPlan(Plan):
    name = "blocks"

    @staticmethod
    def estimate(size: ProblemSize) -> PlanCost:
        return cheapest_layout(size)

    def all_cells(
        self, product: Product, shards: Dataset[Shard], runtime: Runtime
    ) -> Dataset[Cells]:
        stripes, batch, min_count = self.cost.stripes, self.size.batch, product.query.min_count
        loading = self._loading(product)

        def count_task(records: Iterable[Any]) -> Iterator[Cells]:
            for rows, stripe, factors in loading.each_stripe(records):
                widths, width = (
                    (product.widths(rows) - stripe + stripes - 1) // stripes,
                    product.right.size,
                )
                followed = factors.lists.take(factors.own_users).keys(width)
                for found in count_cells(
                    factors.followers, factors.lists, widths, min_count, batch
                ):
                    if len(followed):
                        found.counts[np.isin(found.row * width + found.column, followed)] = 0
                    yield found._replace(
                        row=rows[found.row], column=found.column * stripes + stripe
                    )
                del factors  # before the next stripe arrives

        return self._tasks(product, shards, runtime).map_each_task(count_task)

    def top(self, product: Product, shards: Dataset[Shard], runtime: Runtime) -> Dataset[Neighbors]:
        lists = self._top_of_each_task(product, shards, runtime)
        return lists if self.cost.groups == 1 else self._merged(lists, product)

    def factors(
        self, product: Product, shards: Dataset[Shard], runtime: Runtime
    ) -> Callable[[], Dataset[tuple[Array, int, Factors]]]:
        """Shuffle once, for work that then loads each task's rows and stripes several times."""
        tasks, loading = self._shuffled(product, shards, runtime), self._loading(product)
        return lambda: self._weighed(tasks, product, runtime).map_each_task(loading.each_stripe)

    def _merged(self, lists: Dataset[Neighbors], product: Product) -> Dataset[Neighbors]:
        """A row's best entries are among those of its groups, also under a cap."""
        tasks, batch = self.cost.tasks, self.size.batch

        def addressed(block: Neighbors) -> Iterator[tuple[int, tuple[Array, ...]]]:
            task_of = product.left.vocabulary.popularity_index[block.account] % tasks
            for task in np.unique(task_of).tolist():
                account, _, neighbor, score, counts = (one[task_of == task] for one in block)
                yield (
                    task,
                    (account.astype("i4"), neighbor.astype("i4"), score, counts.astype("i4")),
                )

        pieces: Dataset[Any] = lists.flat_map(addressed).group_by_key(tasks).values()
        return pieces.flat_map(lambda own: best_lists(own, product, batch))

    def _top_of_each_task(
        self, product: Product, shards: Dataset[Shard], runtime: Runtime
    ) -> Dataset[Neighbors]:
        if product.asks_about_each_cell:
            return super().top(product, shards, runtime)
        length, batch = min(product.query.top or 1, product.right.size), self.size.batch
        loading = self._loading(product)

        def rank_task(records: Iterable[Any]) -> Iterator[Neighbors]:
            best = None
            for rows, stripe, factors in loading.each_stripe(records):
                best = best or Heaps.empty(len(rows), length)
                _offer(rows, stripe, factors, product, loading.stripes, best)
                del factors  # before the next stripe arrives
            if best:
                yield from ranked_lists(best, product.left.vocabulary.by_popularity[rows], batch)

        return self._tasks(product, shards, runtime).map_each_task(rank_task)

    def _slices(self) -> int:
        return self.cost.tasks // (self.cost.stripes * self.cost.groups)

    def _loading(self, product: Product) -> "_Loading":
        size, stripes = self.size, self.cost.stripes
        words = min(4 * size.right_follows, size.memory // 4)
        return _Loading(product, stripes, self._slices(), size.users, words)

    def _tasks(self, product: Product, shards: Dataset[Shard], runtime: Runtime) -> Dataset[Any]:
        return self._weighed(self._shuffled(product, shards, runtime), product, runtime)

    def _shuffled(self, product: Product, shards: Dataset[Shard], runtime: Runtime) -> Dataset[Any]:
        stripes, slices = self.cost.stripes, self._slices()
        is_one = is_alone(product.query, stripes)
        # A task reads a lone stripe in several records, and keeps only the users that it needs.
        records = math.ceil(self.size.right_follows * _PACKED_BYTES / _RECORD_BYTES)
        records = min(max(records, 1), self.size.shards) if is_one else stripes

        def right_pieces(shard: Shard) -> Iterator[tuple[int, StripePiece]]:
            _, right, degrees, own_row = without_idle_users(product.operands(shard), product)
            width = stripe_width(product.right, stripes)
            for stripe, piece in pack_stripes(shard.key, right, degrees, own_row, stripes, width):
                yield sum(shard.key) % records if is_one else stripe, piece

        def left_pieces(shard: Shard) -> Iterator[tuple[int, StripePiece]]:
            left = without_idle_users(product.operands(shard), product).left
            width = stripe_width(product.left, stripes)
            return pack_stripes(shard.key, left, NOTHING, NOTHING, stripes, width)

        left = right = runtime.cache_for_counting(
            shards.flat_map(right_pieces).group_by_key(records), self.cost.kept_bytes > 0
        )
        if not product.query.has_one_matrix:
            left = runtime.cache_for_counting(
                shards.flat_map(left_pieces).group_by_key(stripes), self.cost.kept_bytes > 0
            )
        return (
            right.in_one_task().sliced(slices)
            if is_one
            else left.sliced(slices).cartesian(right, self.cost.groups)
        )

    def _weighed(self, tasks: Dataset[Any], product: Product, runtime: Runtime) -> Dataset[Any]:
        tally, is_one = runtime.phase_tally(), is_alone(product.query, self.cost.stripes)

        def weigh(task: int, records: Iterable[Any]) -> Iterator[Any]:
            fetched: Counter[str] = Counter()
            tally.report(task, fetched)
            for own, other in records:
                if not (is_one or fetched):
                    fetched["fetch_bytes"] += _size(own[1][1])
                fetched["fetch_bytes"] += _size(other[1])
                yield own, other

        return tasks.map_tasks(weigh)


class _Loading(NamedTuple):
    product: Product
    stripes: int
    slices: int
    users: int
    words: int  # that a task's lists are likely to take

    def each_stripe(self, records: Iterable[Any]) -> Iterator[tuple[Array, int, Factors]]:
        """The task's rows, with each stripe of columns in turn."""
        product, stripes, followers = self.product, self.stripes, None
        row_width, width = stripe_width(product.left, stripes), stripe_width(product.right, stripes)
        if is_alone(product.query, stripes):
            for number, own in groupby(records, lambda record: record[0]):
                if len(rows := self._rows(0, number)):
                    pieces = (piece for _, (_, some) in own for piece in some)
                    yield rows, 0, self._loader(rows, 0).alone(pieces, width)
            return
        for (number, (own_stripe, own_pieces)), (stripe, pieces) in records:
            if len(rows := self._rows(own_stripe, number)):
                followers = followers or unpack_rows(own_pieces, row_width, rows // stripes)
                own_pieces.clear()  # they come again with every stripe
                yield rows, stripe, self._loader(rows, stripe).beside(followers, pieces, width)

    def _rows(self, stripe: int, number: int) -> Array:
        return self.product.rows(stripe, self.stripes)[number :: self.slices].copy()

    def _loader(self, rows: Array, stripe: int) -> ColumnLoader:
        right = self.product.right
        followers = right.vocabulary.followers[
            right.vocabulary.by_popularity[stripe : right.size : self.stripes]
        ]
        counted = int(np.count_nonzero(followers > 1))
        # Leaving out the columns with one follower pays only if the average user has some.
        if len(followers) - counted <= self.users:
            counted = len(followers)
        stack = ListStack(self.words, self.product.query.is_weighted, len(followers), counted)
        return ColumnLoader(self.product, rows, stack)


def _size(pieces: list[StripePiece]) -> int:
    return sum(len(one.follows) + len(one.degrees) + len(one.own_rows) for one in pieces)


def _offer(
    rows: Array, stripe: int, factors: Factors, product: Product, stripes: int, best: Heaps
) -> None:
    query, left, right = product.query, product.left.vocabulary, product.right.vocabulary
    row_ids = left.by_popularity[rows]
    column_ids = right.by_popularity[stripe : product.right.size : stripes].copy()
    own_column = np.where((rows % stripes == stripe) & query.is_symmetric, rows // stripes, -1)
    offer_neighbors(
        RowSide(factors.followers, left.followers[row_ids], own_column, factors.own_users),
        ColumnSide(factors.lists, right.followers[column_ids], column_ids),
        product.scorer,
        Floors(query.min_count, query.min_score),
        best,
    )
