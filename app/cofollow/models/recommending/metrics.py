"""The quality of recommendations. Tasks count integers, so order cannot matter."""

import math
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from cofollow.common.arrays import NOTHING, Array
from cofollow.common.errors import CofollowError
from cofollow.common.record import Row
from cofollow.counting.data.totals import add_up_beside
from cofollow.counting.data.vocabulary import Vocabulary
from cofollow.data.interactions import HistorySizes, Interactions
from cofollow.data.shard import TEST, Shard
from cofollow.kernels.keys import hash64
from cofollow.models.recommending.holdout import already_had
from cofollow.models.recommending.suggestions import Suggestions
from cofollow.spark.dataset import Dataset, Shared
from cofollow.spark.runtime import Runtime

MOST_PAIRED_USERS = 2_000_000  # past this, the spread of a margin is taken from a sample


@dataclass
class Hits:
    counts: Counter[tuple[bool, int, int]] = field(default_factory=Counter)  # known, size, rank
    first_ranks: Counter[int] = field(default_factory=Counter)  # of each user's first hit
    users_with_list: int = 0
    recalls: list[tuple[Array, Array]] = field(default_factory=list)  # users' keys, and theirs
    listed: Array = field(default_factory=lambda: NOTHING)  # by account: its lists, once all are in

    def __add__(self, other: "Hits") -> "Hits":
        return Hits(
            self.counts + other.counts,
            self.first_ranks + other.first_ranks,
            self.users_with_list + other.users_with_list,
            self.recalls + other.recalls,
        )


class TestUsers(NamedTuple):
    """The users with something to hit. A known one has a history."""

    count: int  # type: ignore[assignment]
    known: int
    unreachable: int  # test follows that are in the history too
    history_sizes: HistorySizes

    @property
    def stride(self) -> int:
        return math.ceil(self.count / MOST_PAIRED_USERS)


def test_histories(histories: Interactions, target: str, drop_had: bool) -> Dataset[Shard]:
    def of_test_users(shard: Shard) -> Shard:
        if drop_had:
            test = shard.layer(TEST).where(~already_had(shard, target))
            shard = shard.with_layers({**shard.layers, TEST: test})
        return shard.keep_users(shard.matrix(TEST).lengths() > 0)

    return histories.shards.map(of_test_users)


def count_test_users(histories: Interactions, target: str, drop_had: bool) -> TestUsers:
    def count(shard: Shard) -> tuple[int, ...]:
        had, sizes = already_had(shard, target), shard.history_sizes()
        test = shard.matrix(TEST).where(~had) if drop_had else shard.matrix(TEST)
        tested = test.lengths() > 0
        known = tested & (sizes > 0)
        found = tested.sum(), known.sum(), had.sum(), sizes.max(initial=0), sizes[tested].sum()
        return tuple(map(int, found))

    users, known, had, longest, entries = zip(*histories.shards.map(count).collect(), strict=True)
    if not sum(users):
        raise CofollowError(
            "The split left no follows to test. Check --holdout, --test or --test-from.",
            "empty_result",
        )
    sizes = HistorySizes(sum(users), max(longest), sum(entries) / sum(users))
    return TestUsers(sum(users), sum(known), sum(had), sizes)


def judge(
    suggestions: Dataset[Suggestions],
    accounts: Shared[Vocabulary],
    users: TestUsers,
    runtime: Runtime,
) -> Hits:
    width = len(accounts.value)

    def judge_block(block: Suggestions) -> Hits:
        shard, first = block.shard, int(block.user[0])
        test = shard.matrix(TEST).take(np.arange(first, block.user[-1] + 1))
        wanted = test.renumbered(accounts.value.find(shard.accounts)).keys(width)
        is_hit = np.isin((block.user - first) * width + block.account, wanted)
        user = block.user[is_hit]
        known = (shard.history_sizes()[user] > 0).tolist()
        sizes = test.lengths()[user - first].tolist()
        hit, firsts, counts = np.unique(user, return_index=True, return_counts=True)
        sampled = hash64(shard.users.keys[hit]) % users.stride == 0
        recalls = shard.users.keys[hit][sampled], (counts / test.lengths()[hit - first])[sampled]
        return Hits(
            Counter(zip(known, sizes, block.rank[is_hit].tolist(), strict=True)),
            Counter(block.rank[is_hit][firsts].tolist()),
            int(np.count_nonzero(block.rank == 1)),
            [recalls],
        )

    judged = suggestions.filter(lambda block: len(block.user) > 0).map(
        lambda block: (judge_block(block), np.bincount(block.account, minlength=width))
    )
    hits, listed = add_up_beside(judged, Hits.__add__, suggestions.tasks, width, runtime)
    return replace(hits or Hits(), listed=listed)


def figures(hits: Hits, users: TestUsers, top: int, accounts: int) -> Row:
    gains = 1 / np.log2(np.arange(2, top + 2))
    ideal, recall, ndcg = np.cumsum(gains), {False: 0.0, True: 0.0}, 0.0
    for (known, size, rank), count in sorted(hits.counts.items()):
        recall[known] += count / size
        ndcg += float(count * gains[rank - 1] / ideal[min(size, top) - 1])
    new_users = users.count - users.known
    return {
        "recall": (recall[True] + recall[False]) / users.count,
        "ndcg": ndcg / users.count,
        "coverage": int(np.count_nonzero(hits.listed)) / accounts,
        "test_users": users.count,
        "users_with_list": hits.users_with_list,
        "known_users": users.known,
        "recall_known": recall[True] / users.known if users.known else None,
        "recall_new": recall[False] / new_users if new_users else None,
        "top_account_share": int(hits.listed.max(initial=0)) / max(hits.users_with_list, 1),
        "hit_rate": hits.first_ranks.total() / users.count,
        "mrr": sum(count / rank for rank, count in sorted(hits.first_ranks.items())) / users.count,
    }


def margin_error(one: Hits, other: Hits, users: TestUsers) -> float:
    """Half the 95% interval of the mean difference in recall, paired by user."""
    signed = [*one.recalls, *((keys, -recalls) for keys, recalls in other.recalls)]
    keys = np.concatenate([NOTHING, *(keys for keys, _ in signed)])
    recalls = np.concatenate([NOTHING, *(recalls for _, recalls in signed)])
    differences = np.bincount(np.unique(keys, return_inverse=True)[1], recalls)
    sample = users.count / users.stride
    spread = (np.sum(differences**2) - np.sum(differences) ** 2 / sample) / max(sample - 1, 1)
    return 1.96 * math.sqrt(max(spread, 0) / users.count)
