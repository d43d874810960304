"""The classic plan: one record for each pair. It is the baseline, and the one that spills."""

import operator
from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np
from pyspark import RDD

from cofollow.counting.request import Request
from cofollow.counting.sizing import Layout
from cofollow.kernels.cells import Cells
from cofollow.reading.shard import Shard
from cofollow.spark.shuffle import Record, reduce_records

# One integer holds a pair's count, a mark for "followed" and its weight, so adding adds all three.
_FOLLOWED = 1 << 32
_WEIGHT_SHIFT = 33
_BATCH = 1 << 18


def count_pairs(shards: RDD[Shard], request: Request, layout: Layout) -> RDD[Cells]:
    width = request.accounts

    def to_cells(records: Iterable[Record]) -> Iterator[Cells]:
        kept = (
            (*divmod(key, width), total % _FOLLOWED, total >> _WEIGHT_SHIFT)
            for key, total in records
            if total % _FOLLOWED >= request.min_count and not total & _FOLLOWED
        )
        # Ranking needs whole rows, and a partition has them.
        size = None if request.top else _BATCH
        while len(batch := np.fromiter(islice(kept, size), np.dtype((np.int64, 4)))):
            yield Cells(*batch.T)

    records = shards.flatMap(lambda shard: _records(shard, request))
    totals = reduce_records(
        records, operator.add, layout.tasks, place=lambda key: key // width, may_spill=True
    )
    return totals.mapPartitions(to_cells)


def _records(shard: Shard, request: Request) -> Iterator[Record]:
    filtered = request.filter(shard)
    follows, weights = filtered.follows, request.weights(filtered.degrees)
    only = None if request.only is None else set(request.rows().tolist())
    whole_rows, width = request.whole_rows, request.accounts
    for user in range(follows.size()):
        accounts = follows.items[follows.starts[user] : follows.starts[user + 1]].tolist()
        amount = 1 + (int(weights[user]) << _WEIGHT_SHIFT if len(weights) else 0)
        for index, row in enumerate(accounts):
            if only is None or row in only:
                first = row * width
                for column in accounts[:index] + (accounts[index + 1 :] if whole_rows else []):
                    yield first + column, amount
        own = int(filtered.own_rank[user]) if request.exclude_followed else -1
        if own >= 0:
            yield from ((own * width + column, _FOLLOWED) for column in accounts)
