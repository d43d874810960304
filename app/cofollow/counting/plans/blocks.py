"""The blocks plan: shuffle the filtered follows once, and never a pair.

A task owns some rows. It loads one stripe of columns at a time, and sees every user of its rows
there, so its counts are final and the kernel can filter and rank them. Follows that outgrow a
worker but fit its executor need no stripes, as its tasks share one copy. On many cores the stripes
are dealt into groups, a task reads one group, and the groups' top lists are merged.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from cofollow.common.arrays import NOTHING, Array
from cofollow.counting.data.product import Neighbors, Operands, Product
from cofollow.counting.plans.partitioning import cheapest_partitioning, is_alone
from cofollow.counting.plans.pieces import (
    StripePiece,
    pack_stripes,
    stripe_width,
    without_idle_users,
)
from cofollow.counting.plans.plan import Plan, PlanCost, ProblemSize, best_lists, ranked_lists
from cofollow.counting.plans.shared_follows import Room, SharedFollows, Sides
from cofollow.counting.plans.unpacking import (
    ColumnLoader,
    Factors,
    column_side,
    list_stack,
    unpack_rows,
)
from cofollow.data.shard import Shard, ShardKey
from cofollow.kernels.cells import Cells, count_cells
from cofollow.kernels.heaps import Heaps
from cofollow.kernels.offering import RowSide
from cofollow.kernels.top import Floors, offer_neighbors
from cofollow.spark.dataset import Dataset
from cofollow.spark.replicated import Record, Replicated, Stripe, Striping
from cofollow.spark.runtime import Runtime

_PACKED_BYTES = 3  # about, for each follow
Loaded = tuple[Array, int, Factors]  # a task's rows, against the stripe of that number
Work = Callable[[Iterable[Loaded]], Iterable[Any]]  # for one task
_Pieces = Iterator[tuple[int, StripePiece]]  # each with its stripe's number


class BlocksPlan(Plan):
    """Counts a product by rows: a task owns some accounts, and reads their users' follows."""

    name = "blocks"

    @staticmethod
    def estimate(size: ProblemSize) -> PlanCost:
        return cheapest_partitioning(size)

    def all_cells(
        self, product: Product, shards: Dataset[Shard], runtime: Runtime
    ) -> Dataset[Cells]:
        stripes, batch, min_count = self.cost.stripes, self.size.batch, product.query.min_count

        def count_task(loaded: Iterable[Loaded]) -> Iterator[Cells]:
            for rows, stripe, factors in loaded:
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

        return self.shuffled(product, shards, runtime)(count_task)

    def top(self, product: Product, shards: Dataset[Shard], runtime: Runtime) -> Dataset[Neighbors]:
        lists = self._top_of_each_task(product, shards, runtime)
        return lists if self.cost.groups == 1 else self._merged(lists, product)

    def shuffled(
        self, product: Product, shards: Dataset[Shard], runtime: Runtime
    ) -> Callable[[Work], Dataset[Any]]:
        """Shuffle once. Each call then loads every task's rows and stripes for some work."""
        size, (stripes, groups) = self.size, (self.cost.stripes, self.cost.groups)
        slices = self.cost.tasks // (stripes * groups)
        words = min(4 * size.right_follows, size.memory // 4)
        loading = _Loading(product, stripes, slices, Room.of(size), words)

        def operands(shard: Shard) -> Operands:
            return without_idle_users(product.operands(shard), product)

        def right_pieces(key: ShardKey, own: Operands) -> _Pieces:
            width, has_keys = stripe_width(product.right, stripes), product.query.carries_owners
            return pack_stripes(key, own.right, own.degrees, own.own_row, stripes, width, has_keys)

        def left_pieces(key: ShardKey, own: Operands) -> _Pieces:
            width = stripe_width(product.left, stripes)
            return pack_stripes(key, own.left, NOTHING, NOTHING, stripes, width)

        def both_sides(shard: Shard) -> tuple[int, Sides]:
            makers = [right_pieces] if product.query.has_one_matrix else [right_pieces, left_pieces]
            own = operands(shard)
            return 0, [piece for make in makers for _, piece in make(shard.key, own)]

        def replicated(
            make: Callable[[ShardKey, Operands], _Pieces], striping: Striping
        ) -> Replicated[StripePiece]:
            pieces = shards.flat_map(lambda shard: make(shard.key, operands(shard)))
            return Replicated.of(pieces, striping, runtime, on_disk=self.cost.kept_bytes > 0)

        if self.cost.is_shared:
            striping = Striping.of(1, self.cost.shuffle_bytes, is_shared=True)
            sides = Replicated.of(shards.map(both_sides), striping, runtime)
            return lambda work: sides.read_in(slices, lambda *own: work(loading.shared(*own)))
        if is_alone(product.query, stripes):
            # A task reads a lone stripe in several records, and keeps only the users that it needs.
            striping = Striping.of(1, size.right_follows * _PACKED_BYTES)
            whole = replicated(right_pieces, striping)
            return lambda work: whole.read_in(slices, lambda *own: work(loading.alone(*own)))
        left = right = replicated(right_pieces, Striping(stripes))
        if not product.query.has_one_matrix:
            left = replicated(left_pieces, Striping(stripes))
        return lambda work: right.read_beside(
            left, slices, groups, lambda *own: work(loading.beside(*own))
        )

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
        stripes = self.cost.stripes

        def rank_task(loaded: Iterable[Loaded]) -> Iterator[Neighbors]:
            best = None
            for rows, stripe, factors in loaded:
                best = best or Heaps.empty(len(rows), length)
                _offer(rows, stripe, factors, product, stripes, best)
                del factors  # before the next stripe arrives
            if best:
                yield from ranked_lists(best, product.left.vocabulary.by_popularity[rows], batch)

        return self.shuffled(product, shards, runtime)(rank_task)


class _Loading(NamedTuple):
    """How a task unpacks the shuffled follows that it counts."""

    product: Product
    stripes: int
    slices: int
    room: Room
    words: int  # that a task's lists are likely to take

    def shared(self, number: int, stripes: Iterator[Stripe[Sides]]) -> Iterator[Loaded]:
        if len(rows := self.product.rows(number, self.slices)):
            copy = next(stripes).unpacked(partial(SharedFollows.unpack, self.product, self.room))
            yield rows, 0, copy.factors(self.product, rows, self.slices)

    def alone(self, number: int, stripes: Iterator[Stripe[StripePiece]]) -> Iterator[Loaded]:
        """Where one stripe is both sides."""
        if len(rows := self._rows(0, number)):
            width = self.product.right.size
            yield rows, 0, self._loader(rows, 0).alone(next(stripes).pieces, width)

    def beside(
        self, own: tuple[int, Record[StripePiece]], stripes: Iterator[Stripe[StripePiece]]
    ) -> Iterator[Loaded]:
        """A slice of one stripe's rows, with each stripe of columns in turn."""
        number, (own_stripe, own_pieces) = own
        left, right = self.product.left, self.product.right
        if len(rows := self._rows(own_stripe, number)):
            row_width, width = stripe_width(left, self.stripes), stripe_width(right, self.stripes)
            followers = unpack_rows(own_pieces, row_width, rows // self.stripes)
            for stripe, pieces, _ in stripes:
                yield rows, stripe, self._loader(rows, stripe).beside(followers, pieces, width)

    def _rows(self, stripe: int, number: int) -> Array:
        return self.product.rows(stripe, self.stripes)[number :: self.slices].copy()

    def _loader(self, rows: Array, stripe: int) -> ColumnLoader:
        stack = list_stack(self.product, stripe, self.stripes, self.room.users, self.words)
        return ColumnLoader(self.product, rows, stack)


def _offer(
    rows: Array, stripe: int, factors: Factors, product: Product, stripes: int, best: Heaps
) -> None:
    query, left = product.query, product.left.vocabulary
    row_ids = left.by_popularity[rows]
    own_column = np.where((rows % stripes == stripe) & query.is_symmetric, rows // stripes, -1)
    among = product.populations(row_ids)
    offer_neighbors(
        RowSide(factors.followers, left.followers[row_ids], own_column, factors.own_users, among),
        factors.columns or column_side(product, factors.lists, stripe, stripes),
        product.scorer,
        Floors(query.min_count, query.min_score),
        best,
    )
