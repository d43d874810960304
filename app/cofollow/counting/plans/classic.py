"""The classic plan: one record for each pair. It is the baseline, and the one that spills."""

import operator
from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np

from cofollow.counting.data.product import Product
from cofollow.counting.plans.plan import BATCH_CELLS, Plan, PlanCost, ProblemSize
from cofollow.data.shard import Shard
from cofollow.kernels.cells import Cells
from cofollow.spark.dataset import Dataset
from cofollow.spark.runtime import Runtime, on_disk

# One integer holds a pair's count, a mark for "followed" and its weight, so adding adds all three.
_FOLLOWED = 1 << 32
_WEIGHT_SHIFT = 33
_IDLE_WORKER_BYTES = 350 << 20  # Python's merger counts the whole process
_DICT_ENTRY_BYTES = 150


class ClassicPlan(Plan):
    name = "classic"

    @staticmethod
    def estimate(size: ProblemSize) -> PlanCost:
        """Only a bound, as no one knows how many pairs are distinct before they are counted."""
        records = size.increments + (size.right_follows if size.query.exclude_followed else 0)
        combined = min(size.shards * size.cells, records)
        distinct = min(size.cells, records)
        tasks = min(size.whole_rounds(distinct * _DICT_ENTRY_BYTES * 4 / size.memory), 2000)
        tasks = max(tasks, min(size.cores, size.rows))
        record_bytes = 13 if size.columns > 46_000 else 10  # the key outgrows 32 bits
        if size.query.is_weighted:
            record_bytes += 14
        shuffled = combined * record_bytes
        if _IDLE_WORKER_BYTES + distinct * _DICT_ENTRY_BYTES > 0.9 * size.memory:
            # The first spill of each task pickles and compresses its records one by one.
            first_spills = min(combined, (size.shards + tasks) * size.memory // 100)
            shuffled += (records + 2 * combined) * record_bytes
            shuffled += 2 * first_spills * (30 + record_bytes)
        obstacle = None
        if not size.query.has_one_matrix:
            obstacle = "--plan classic only pairs a matrix with itself. Use --plan blocks."
        return PlanCost(1, tasks, on_disk(shuffled, 10 * size.shards * tasks), obstacle)

    def all_cells(
        self, product: Product, shards: Dataset[Shard], runtime: Runtime
    ) -> Dataset[Cells]:
        width = product.right.size

        def to_cells(totals: Iterable[tuple[int, int]]) -> Iterator[Cells]:
            kept = (
                (*divmod(key, width), total % _FOLLOWED, total >> _WEIGHT_SHIFT)
                for key, total in totals
                if not total & _FOLLOWED
            )
            while len(batch := np.fromiter(islice(kept, BATCH_CELLS), np.dtype((np.int64, 4)))):
                yield Cells(*batch.T)

        totals = shards.flat_map(lambda shard: _records(shard, product)).reduce_by_key(
            operator.add, self.cost.tasks, task_of=lambda key: key // width, may_spill=True
        )
        return totals.map_each_task(to_cells)


def _records(shard: Shard, product: Product) -> Iterator[tuple[int, int]]:
    operands, query, width = product.operands(shard), product.query, product.right.size
    follows, weights = operands.right, product.weights(operands.degrees)
    wanted = None if query.wanted_rows is None else set(product.rows().tolist())
    triangular = query.is_triangular
    for user in range(follows.row_count()):
        accounts = follows.items[follows.starts[user] : follows.starts[user + 1]].tolist()
        amount = 1 + (int(weights[user]) << _WEIGHT_SHIFT if len(weights) else 0)
        for index, row in enumerate(accounts):
            if wanted is None or row in wanted:
                first = row * width
                for column in accounts[:index] + ([] if triangular else accounts[index + 1 :]):
                    yield first + column, amount
        own = int(operands.own_row[user]) if query.exclude_followed else -1
        if own >= 0:
            yield from ((own * width + column, _FOLLOWED) for column in accounts)
