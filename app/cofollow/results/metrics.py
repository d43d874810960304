"""Recall, NDCG and coverage of recommendations. Tasks count integers, so order cannot matter."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark import RDD

from cofollow.counting.request import Neighbors
from cofollow.errors import CofollowError
from cofollow.kernels.jit import Array
from cofollow.reading import ids
from cofollow.reading.follows import Follows
from cofollow.results.holdout import SplitShard
from cofollow.results.recommend import suggest
from cofollow.results.setting import Setting
from cofollow.spark.job import Job
from cofollow.threshold.accounts import broadcast_accounts
from cofollow.threshold.followers import Followers

METRICS_SCHEMA = pa.schema(
    {"model": pa.string(), "min_followers": pa.int64()}
    | dict.fromkeys(("recall", "ndcg", "coverage"), pa.float64())
    | {"test_users": pa.int64(), "users_with_list": pa.int64()}
)
_BASELINE_CELLS = 1 << 22


@dataclass
class _Hits:
    by_size_and_rank: Counter[tuple[int, int]] = field(default_factory=Counter)
    accounts: Array = field(default_factory=lambda: np.empty(0, np.int64))
    users: int = 0

    def __add__(self, other: "_Hits") -> "_Hits":
        hits = self.by_size_and_rank + other.by_size_and_rank
        return _Hits(hits, np.union1d(self.accounts, other.accounts), self.users + other.users)


def count_test_users(split: RDD[SplitShard]) -> int:
    users = int(split.map(lambda shard: len(shard.test.users)).sum())
    if not users:
        raise CofollowError("The split held out no follows. Raise --holdout, or pass --test FILE.")
    return users


def judge_lists(setting: Setting, lists: RDD[Neighbors], test_users: int) -> dict[str, Any]:
    table = setting.request.table

    def judge(block: Any) -> _Hits:
        test = block.shard.test
        users = ids.locate(test.users, block.shard.users)[block.user]
        return _judge(block.shard, users, block.rank, block.account, table.value.ids)

    hits = suggest(setting, setting.follows.shards, lists).map(judge).fold(_Hits(), _Hits.__add__)
    row = {"model": setting.options.score[0], "min_followers": setting.threshold.chosen.threshold}
    return row | _metrics(hits, setting.followers, setting.options.top, test_users)


def judge_baseline(
    job: Job,
    train: Follows,
    followers: Followers,
    split: RDD[SplitShard],
    top: int,
    test_users: int,
) -> dict[str, Any]:
    """Give every test user the most followed accounts that they do not follow."""
    enough = top + followers.most_follows + 1
    table = broadcast_accounts(job, followers, followers.histogram.followers_at(enough))
    separate_ids = train.separate_ids

    def judge_shard(shard: SplitShard) -> Iterator[_Hits]:
        accounts, users = table.value, shard.test.users
        places = np.argsort(-accounts.followers, kind="stable")[:enough]
        popular = ids.take(accounts.ids, places)
        followed = shard.followers.take(ids.locate(shard.accounts, popular))
        follows = followed.inverted(len(shard.users)).take(ids.locate(shard.users, users))
        own = ids.locate(popular.cast(ids.TEXT), users)
        step = max(1, _BASELINE_CELLS // len(places))
        for start in range(0, len(users), step):
            chosen = np.arange(start, min(start + step, len(users)))
            part = follows.take(chosen)
            free = np.ones((len(chosen), len(places) + 1), np.bool_)  # -1 lands in the last column
            free[part.owners(), part.items] = False
            free[np.arange(len(chosen)), -1 if separate_ids else own[chosen]] = False
            ranks = np.cumsum(free[:, :-1], axis=1, dtype=np.int32)
            row, column = np.nonzero(free[:, :-1] & (ranks <= top))
            yield _judge(shard, chosen[row], ranks[row, column], places[column], accounts.ids)

    hits = split.flatMap(judge_shard).fold(_Hits(), _Hits.__add__)
    return {"model": "most followed", "min_followers": 1} | _metrics(
        hits, followers, top, test_users
    )


def _judge(shard: SplitShard, user: Array, rank: Array, place: Array, table: pa.Array) -> _Hits:
    """Users are places among the test users, or -1."""
    test = shard.test
    user, rank, place = (values[user >= 0] for values in (user, rank, place))
    distinct, at = np.unique(place, return_inverse=True)
    account = ids.locate(test.accounts, ids.take(table, distinct))[at]
    hit = np.isin(account * len(test.users) + user, test.followers.keys(len(test.users)))
    sizes = test.follow_counts()[user[hit]]
    hits = Counter(zip(sizes.tolist(), rank[hit].tolist(), strict=True))
    return _Hits(hits, distinct, int(np.count_nonzero(rank == 1)))


def _metrics(hits: _Hits, followers: Followers, top: int, test_users: int) -> dict[str, Any]:
    gains = 1 / np.log2(np.arange(2, top + 2))
    ideal = np.cumsum(gains)
    recall = ndcg = 0.0
    for (size, rank), count in sorted(hits.by_size_and_rank.items()):
        recall += count / size
        ndcg += float(count * gains[rank - 1] / ideal[min(size, top) - 1])
    return {
        "recall": recall / test_users,
        "ndcg": ndcg / test_users,
        "coverage": len(hits.accounts) / followers.histogram.accounts_from(1),
        "test_users": test_users,
        "users_with_list": hits.users,
    }
