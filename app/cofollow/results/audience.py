"""Audience expansion: the users most drawn to some accounts that they do not follow yet."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark import RDD

from cofollow.kernels.cells import Cells
from cofollow.kernels.jit import Array
from cofollow.reading import ids
from cofollow.reading.shard import Shard
from cofollow.results.setting import Columns, ResultTable, Setting

_Scored = tuple[pa.Array, Array]


def audience_table(setting: Setting, counts: RDD[Cells]) -> ResultTable:
    """`counts` holds the rows of the given accounts."""
    request, top = setting.request, setting.options.top
    unit = setting.fixed_point_unit(setting.followers.most_follows * len(setting.options.like))
    kind = ids.TEXT if setting.follows.text_users else ids.INTEGER
    pull = setting.job.context.broadcast(_pull(setting, counts, unit))
    liked = pa.array(setting.options.like, ids.TEXT)

    def best_in(shard: Shard) -> _Scored:
        ranks, amounts = pull.value
        followers = request.table.value.followers_in(shard, request.accounts).take(ranks)
        totals = np.zeros(len(shard.users), np.int64)
        np.add.at(totals, followers.items, np.repeat(amounts, followers.lengths()))
        drawn = followers.item_counts(len(totals)) > 0
        drawn[shard.followers.take(ids.locate(shard.accounts, liked)).items] = False
        users = np.flatnonzero(drawn)
        return _best(top, (ids.take(shard.users, users).cast(kind), totals[users] * unit))

    def fill(scored: _Scored) -> Columns:
        return {"rank": np.arange(1, len(scored[1]) + 1), "user": scored[0], "score": scored[1]}

    best = setting.follows.shards.map(best_in).reduce(lambda *both: _best(top, *both))
    blocks = setting.job.context.parallelize([best], 1)
    fields = {"rank": pa.int32(), "user": "user", "score": pa.float64()}
    return setting.table("audience", blocks, fields, fill)


def _pull(setting: Setting, counts: RDD[Cells], unit: float) -> tuple[Array, Array]:
    """The ranks of the accounts that lead to a given one, and their summed scores."""
    request = setting.request

    def scored(cells: Cells) -> Cells:
        table = request.table.value
        cells = cells._replace(row=table.place_of[cells.row], column=table.place_of[cells.column])
        seen_from, given = table.followers[cells.column], table.followers[cells.row]
        scores = request.scorer.of(cells.counts, seen_from, given, cells.weight)
        amounts = np.rint(scores / unit).astype(np.int64)
        return cells._replace(weight=amounts).where(scores >= request.min_score)

    def added(*parts: tuple[Array, Array]) -> tuple[Array, Array]:
        places, at = np.unique(np.concatenate([part[0] for part in parts]), return_inverse=True)
        sums = np.zeros(len(places), np.int64)
        np.add.at(sums, at, np.concatenate([part[1] for part in parts]))
        return places, sums

    nothing = np.empty(0, np.int64)
    parts = setting.highlights.watch(counts.map(scored)).map(
        lambda cells: (cells.column, cells.weight)
    )
    places, sums = parts.fold((nothing, nothing), added)
    return request.table.value.rank_of[places], sums


def _best(top: int, *parts: _Scored) -> _Scored:
    users = ids.concat([users for users, _ in parts])
    scores = np.concatenate([scores for _, scores in parts])
    batch = pa.RecordBatch.from_arrays([ids.to_arrow(scores), users], ["score", "user"])
    order = pc.sort_indices(batch, [("score", "descending"), ("user", "ascending")])[:top]
    return users.take(order), scores[ids.to_numpy(order.cast(ids.INTEGER))]
