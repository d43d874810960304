"""Count the work at each candidate threshold, without making any pair."""

from dataclasses import dataclass

import numpy as np
from pyspark import Broadcast

from cofollow.kernels.jit import Array
from cofollow.kernels.lists import occurrences_added
from cofollow.reading.follows import Follows
from cofollow.reading.shard import Shard
from cofollow.spark.job import Job
from cofollow.threshold.accounts import AccountTable, broadcast_accounts
from cofollow.threshold.followers import Followers

HEAD_ACCOUNTS = 40


@dataclass(frozen=True)
class Survey:
    table: Broadcast[AccountTable]
    occurrences: dict[int, int]  # by threshold
    head_counts: Array  # among the most followed accounts, for the report's heat map


def survey_work(job: Job, follows: Follows, followers: Followers, rungs: list[int]) -> Survey:
    """The histogram cannot tell the work, since it does not know who follows much."""
    table = broadcast_accounts(job, followers, min(rungs))
    sizes = [followers.histogram.accounts_from(rung) for rung in rungs]

    def survey_shard(shard: Shard) -> tuple[list[int], Array]:
        kept = table.value.followers_in(shard, max(sizes))
        running = np.append(0, np.cumsum(occurrences_added(kept, len(shard.users))))
        head = np.zeros((min(HEAD_ACCOUNTS, max(sizes)), len(shard.users)), np.bool_)
        for rank, row in enumerate(head):
            row[kept.items[kept.starts[rank] : kept.starts[rank + 1]]] = True
        bits = np.packbits(head, axis=1)
        common = [np.bitwise_count(bits & row).sum(axis=1, dtype=np.int64) for row in bits]
        return running[sizes].tolist(), np.array(common)

    work, head_counts = follows.shards.map(survey_shard).reduce(
        lambda one, other: ([*map(sum, zip(one[0], other[0], strict=True))], one[1] + other[1])
    )
    return Survey(table, dict(zip(rungs, work, strict=True)), head_counts)
