"""What every plan offers, and the sizes that its cost model works from."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from cofollow.common.arrays import NOTHING, Array
from cofollow.counting.data.product import Neighbors, Product, Query
from cofollow.data.shard import Shard
from cofollow.kernels.caps import offer_all_capped
from cofollow.kernels.cells import Cells
from cofollow.kernels.heaps import Heaps, neighbor_and_count, neighbor_key
from cofollow.spark.dataset import Dataset
from cofollow.spark.runtime import Runtime

BATCH_CELLS = 1 << 18
_DISK_WEIGHT = 20  # a byte of scratch must save so many of traffic
_INCREMENTS_FOR_A_TASK = 5e6  # less work than this is not worth another core


@dataclass(frozen=True)
class ProblemSize:
    """The size of a product at one threshold, and of the machines that compute it."""

    query: Query
    users: int
    all_accounts: int  # that qualify on the left, even with fewer followers than a pair needs
    left_accounts: int
    rows: int  # those of them that are wanted
    columns: int
    left_follows: int  # with order, these three are events
    right_follows: int
    all_follows: int  # before the threshold
    increments: int  # of cells, in all
    list_entries: int | None  # a bound on the entries of all lists, where one was measured
    shards: int
    memory: int
    cores: int
    may_trade_disk: bool = False  # for less traffic
    cache_room: float = math.inf
    spare_memory: Callable[[], int] = int  # for a task, beside its `memory`. Asking takes time
    room_for_a_copy: Callable[[], int] = int  # that an executor's workers share. Likewise
    executors: int = 1

    def kept_on_disk(self, shuffled: int) -> int:
        """The scratch for a copy of what every task reads, if that does not fit the cache."""
        return shuffled if shuffled > self.cache_room else 0

    @property
    def cells(self) -> int:
        return math.comb(self.columns, 2) if self.query.is_triangular else self.rows * self.columns

    @property
    def most_results(self) -> int:
        most = min(self.cells, self.increments)
        if self.query.top:
            most = min(most, self.rows * self.query.top)
        return most if self.list_entries is None else min(most, self.list_entries)

    def summed_entries(self, length: int) -> int:
        """The most that `recommend` would add up: a list of that length for each follow."""
        return self.left_follows * min(length, self.columns)

    @property
    def batch(self) -> int:
        """Result rows handled at a time."""
        return max(1, min(self.memory // 2048, BATCH_CELLS))

    @property
    def busy_cores(self) -> float:
        return min(self.increments / _INCREMENTS_FOR_A_TASK, self.cores)

    def whole_rounds(self, tasks: float) -> int:
        """Round up, so that no core idles in the last round."""
        if tasks > self.cores:
            tasks = math.ceil(tasks / self.cores) * self.cores
        return max(1, min(math.ceil(tasks), self.rows))


@dataclass(frozen=True)
class PlanCost:
    """How a plan would cut up a product, and the most that it would write."""

    stripes: int  # tiles, or stripes of columns
    tasks: int
    shuffle_bytes: int
    obstacle: str | None = None  # why it cannot run
    reread_bytes: int = 0  # what tasks fetch from the cache, after the shuffle
    groups: int = 1  # of column stripes. With several, the tasks form a grid
    kept_bytes: int = 0  # of the shuffle bytes, a copy on disk in place of the cache
    is_routed: bool = False  # whether each task is sent only what it needs
    is_shared: bool = False  # whether each executor has one copy of the follows, for all its tasks

    @property
    def fetch_bytes(self) -> int:
        return self.shuffle_bytes - self.kept_bytes + self.reread_bytes

    def price(self) -> int:
        return self.reread_bytes + _DISK_WEIGHT * self.shuffle_bytes


class Plan(ABC):
    """A way to compute one product of a given size."""

    name: ClassVar[str]

    def __init__(self, size: ProblemSize) -> None:
        self.size = size
        self.cost = self.estimate(size)

    @staticmethod
    @abstractmethod
    def estimate(size: ProblemSize) -> PlanCost: ...

    @abstractmethod
    def all_cells(
        self, product: Product, shards: Dataset[Shard], runtime: Runtime
    ) -> Dataset[Cells]:
        """By popularity index, with a count of 0 for what `exclude_followed` leaves out.

        A plan may skip cells below the minimum count. For lists, a task has whole rows,
        unless the plan merges them.
        """

    def cells(self, product: Product, shards: Dataset[Shard], runtime: Runtime) -> Dataset[Cells]:
        return self.all_cells(product, shards, runtime).map(product.filtered)

    def top(self, product: Product, shards: Dataset[Shard], runtime: Runtime) -> Dataset[Neighbors]:
        """Each row's best cells."""
        batch = self.size.batch

        def rank_task(blocks: Iterable[Cells]) -> Iterator[Neighbors]:
            scored = ((one.row, one.column, product.scores(one), one.counts) for one in blocks)
            return best_lists(scored, product, batch)

        return self.cells(product, shards, runtime).map_each_task(rank_task)


def best_lists(
    entries: Iterable[tuple[Array, Array, Array, Array]], product: Product, batch: int
) -> Iterator[Neighbors]:
    """From blocks of accounts, neighbours, scores and counts, in any order."""
    accounts, heap_of = NOTHING, np.full(len(product.left.vocabulary), -1, np.int32)
    best = Heaps.empty(0, min(product.query.top or 1, product.right.size))
    cap = product.cap()
    for account, neighbor, scores, counts in entries:
        new = np.unique(account[heap_of[account] < 0])
        heap_of[new] = np.arange(len(new)) + len(accounts)
        accounts, best = np.append(accounts, new), best.with_room(len(accounts) + len(new))
        offer_all_capped(best, heap_of[account], scores, neighbor_key(neighbor, counts), cap)
    return ranked_lists(best, accounts, batch)


def ranked_lists(best: Heaps, accounts: Array, batch: int) -> Iterator[Neighbors]:
    """Use up the heaps of some accounts, about `batch` entries at a time."""
    stride = max(1, batch // best.scores.shape[1])
    for start in range(0, len(accounts), stride):
        row, rank, score, key = best.ranked(start, start + stride)
        neighbor, count = neighbor_and_count(key)
        yield Neighbors(accounts[row], rank, neighbor, score, count)
