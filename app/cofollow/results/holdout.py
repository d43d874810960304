"""Split follows into training and test, with each user's two halves in the same record."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from pyspark import RDD

from cofollow.errors import CofollowError
from cofollow.reading import ids
from cofollow.reading.follows import Follows
from cofollow.reading.shard import BYTES_PER_FOLLOW, PackedShard, Shard, merge_shards
from cofollow.spark.job import Job
from cofollow.spark.shuffle import cached


@dataclass(frozen=True)
class SplitShard(Shard):
    """Training follows, which carry the test follows of the same users."""

    test: Shard

    @classmethod
    def of(cls, train: Shard, test: Shard) -> "SplitShard":
        return cls(train.key, train.users, train.accounts, train.followers, test)

    def __reduce__(self) -> tuple[Any, ...]:
        return SplitShard.of, (
            Shard(self.key, self.users, self.accounts, self.followers),
            self.test,
        )


def split_by_seed(follows: Follows, share: float, seed: int) -> RDD[SplitShard]:
    """A follow's fate depends on its two IDs and the seed, not on where it was read."""

    def split(shard: Shard) -> SplitShard:
        users = ids.mix(ids.fingerprints(shard.users) ^ ids.mix(np.array([seed])))
        accounts = np.repeat(ids.fingerprints(shard.accounts), shard.followers.lengths())
        held_out = ids.mix(users[shard.followers.items] + accounts) < int(share * 2**63)
        return SplitShard.of(shard.keep(~held_out), shard.keep(held_out))

    return cached(follows.shards.map(split))


def join_with_test(job: Job, train: Follows, test: Follows) -> RDD[SplitShard]:
    follows = train.found.follows + test.found.follows
    buckets = max(job.cores, math.ceil(follows * BYTES_PER_FOLLOW / job.memory))

    def parts(shard: Shard, is_test: bool) -> Iterator[tuple[int, tuple[bool, PackedShard]]]:
        for bucket, part in shard.split_users(ids.fingerprints(shard.users) % buckets, buckets):
            yield bucket, (is_test, part.pack())

    def join(record: tuple[int, list[tuple[bool, PackedShard]]]) -> SplitShard:
        halves = (
            [part for side, part in record[1] if side == is_test] for is_test in (False, True)
        )
        return SplitShard.of(*(merge_shards((2, record[0]), half) for half in halves))

    both = train.shards.flatMap(lambda shard: parts(shard, False)).union(
        test.shards.flatMap(lambda shard: parts(shard, True))
    )
    return cached(job.gather(both, buckets, "Matching test users with their follows").map(join))


def training_follows(follows: Follows, split: RDD[SplitShard]) -> Follows:
    shards: RDD[Any] = split.filter(lambda shard: len(shard.users) > 0)
    count = shards.count()
    if not count:
        raise CofollowError("The split left no follows to train on. Lower --holdout.")
    return replace(follows, shards=shards, shard_count=count)
