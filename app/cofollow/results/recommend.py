"""Recommendations. The neighbour lists are shuffled once, and the users stay where they are."""

import math
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyspark import RDD

from cofollow.counting.request import Neighbors
from cofollow.counting.sizing import candidate_groups
from cofollow.kernels.heaps import ENTRY_BYTES, LAST_PLACE, Heaps
from cofollow.kernels.jit import Array
from cofollow.kernels.lists import Lists
from cofollow.kernels.suggesting import Candidates, offer_candidates
from cofollow.reading import ids
from cofollow.reading.shard import Shard
from cofollow.results.setting import Columns, ResultTable, Setting
from cofollow.spark.internals import one_per_batch
from cofollow.spark.shuffle import each_with_all, gather
from cofollow.units import plural, quoted

_Part = tuple[Array, Array, Array, Array]  # accounts, their lengths, columns and amounts


class Suggestions(NamedTuple):
    """Whole lists, best first. Users are places in the shard, and accounts in the account table."""

    shard: Shard
    user: Array
    rank: Array
    account: Array
    score: Array
    because: Array


def recommendations_table(setting: Setting, lists: RDD[Neighbors]) -> ResultTable:
    table, shards = setting.request.table, _wanted_shards(setting)

    def fill(block: Suggestions) -> Columns:
        return {
            "user": ids.take(block.shard.users, block.user),
            "rank": block.rank,
            "account": ids.take(table.value.ids, block.account),
            "score": block.score,
            "because": ids.take(table.value.ids, block.because),
        }

    fields = {"user": "user", "rank": pa.int32(), "account": "account"}
    fields |= {"score": pa.float64(), "because": "account"}
    return setting.table("recommendations", suggest(setting, shards, lists), fields, fill)


def suggest(setting: Setting, shards: RDD[Shard], lists: RDD[Neighbors]) -> RDD[Suggestions]:
    job, request, load = setting.job, setting.request, setting.threshold.chosen.load
    unit = setting.fixed_point_unit(setting.followers.most_follows)
    groups = candidate_groups(load.most_results, load.accounts, job.memory)
    parts = setting.highlights.watch(lists).flatMap(lambda block: _parts(block, groups, unit))
    length = max(1, min(setting.options.top, load.accounts))
    lists_bytes = load.users / load.shards * length * ENTRY_BYTES
    slices = math.ceil(max(lists_bytes / (job.memory / 8), job.cores / load.shards))
    separate_ids, step = setting.follows.separate_ids, max(1, setting.plan.layout.batch // length)

    def suggest_for(shard: Shard, number: int, records: Iterable[Any]) -> Iterator[Suggestions]:
        table, users = request.table.value, np.arange(number, len(shard.users), slices)
        ranks = table.followers_in(shard, request.accounts).inverted(len(shard.users)).take(users)
        follows = Lists.of(ranks.lengths(), table.place_of[ranks.items])
        own = np.full(len(users), -1)
        if not separate_ids:
            own = ids.locate(table.ids, ids.take(shard.users, users))
        best = Heaps.empty(len(users), length)
        for _, (group, own_parts) in records:
            candidates = _joined(own_parts, len(table.ids), group, groups)
            offer_candidates(follows, own, candidates, unit, best)
        for start in range(0, len(users), step):
            row, rank, score, key = best.ranked(start, start + step)
            account, because = LAST_PLACE - (key >> 32), key & LAST_PLACE
            yield Suggestions(shard, users[row], rank, account, score, because)

    def suggest_task(records: Iterable[Any]) -> Iterator[Suggestions]:
        latest: list[Any] = []

        def whose(record: Any) -> Any:
            latest[:] = record[0]
            return record[0][1].key

        for _, own_records in groupby(records, whose):
            yield from suggest_for(latest[1], latest[0], own_records)

    tasks = each_with_all(slices, one_per_batch(shards), gather(parts, groups))
    return tasks.mapPartitions(suggest_task)


def _parts(block: Neighbors, groups: int, unit: float) -> Iterator[tuple[int, _Part]]:
    columns, group_of = np.divmod(block.neighbor.astype(np.uint32), np.uint32(groups))
    amounts = np.rint(block.score / unit).astype(np.int64)
    for group, at in enumerate(ids.split_by(group_of, groups)):
        if len(at):
            accounts = block.account[at]
            firsts = np.flatnonzero(np.diff(accounts, prepend=-1))
            lengths = np.diff(firsts, append=len(at)).astype(np.int32)
            yield group, (accounts[firsts], lengths, columns[at], amounts[at])


def _joined(parts: list[_Part], places: int, group: int, groups: int) -> Candidates:
    accounts, lengths, columns, amounts = map(np.concatenate, zip(*parts, strict=True))
    parts.clear()
    begins, ends = np.zeros(places, np.int64), np.zeros(places, np.int64)
    ends[accounts] = np.cumsum(lengths)
    begins[accounts] = ends[accounts] - lengths
    return Candidates(begins, ends, columns, amounts, group, groups)


def _wanted_shards(setting: Setting) -> RDD[Shard]:
    shards, only = setting.follows.shards, setting.only_users
    setting.facts["users_asked"] = setting.followers.users
    if only is None:
        return shards
    known = shards.map(lambda shard: ids.locate(shard.users, only.value) >= 0).reduce(np.logical_or)
    unknown = ids.take(only.value, np.flatnonzero(~known))
    setting.facts.update(users_asked=int(known.sum()), unknown_users=len(unknown))
    if len(unknown):
        examples = ", ".join(map(quoted, unknown[:5].to_pylist()))
        setting.warnings.append(
            f"--only-users has {plural(len(unknown), 'user')} with no follows here: {examples}."
        )
    return shards.map(lambda shard: shard.keep_users(ids.locate(only.value, shard.users) >= 0))
