"""Bring together the users who appear in more than one shard, and move no one else.

A `distinct` over all follows would shuffle the whole input. The census shuffles one hash a user.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from pyspark import RDD

from cofollow.kernels.jit import Array
from cofollow.kernels.packing import pack_sorted, unpack_sorted
from cofollow.reading import ids
from cofollow.reading.shard import BYTES_PER_FOLLOW, PackedShard, Shard, merge_shards
from cofollow.spark.job import Job
from cofollow.spark.shuffle import cached

_HASH_BITS = 40  # a collision only moves a user who could have stayed
_MOST_NAMED = 200_000  # past this many split users, or half of all users, everyone moves


@dataclass(frozen=True)
class Census:
    shards: int
    split_users: Array | None  # their hashes, or None for everyone


def take_census(job: Job, shards: RDD[Shard], baskets: bool) -> Census:
    """Also runs the read itself."""
    if baskets:
        return Census(shards.count(), np.empty(0, np.int64))
    tasks = shards.getNumPartitions()
    buckets = max(min(tasks, job.cores), tasks // 8)

    def hashes_by_bucket(shard: Shard) -> Iterator[tuple[int, bytes]]:
        hashes = np.sort(_hashes(shard))
        bounds = np.searchsorted(hashes, (np.arange(1, buckets) << _HASH_BITS) // buckets)
        return enumerate(map(pack_sorted, np.split(hashes, bounds)))

    def find_split(blocks: list[bytes]) -> tuple[int, Array | None]:
        hashes = np.concatenate([unpack_sorted(block) for block in blocks])
        hashes, counts = np.unique(hashes, return_counts=True)
        split = hashes[counts > 1] if len(blocks) > 1 else hashes[:0]
        few = len(split) <= min(_MOST_NAMED // buckets, len(hashes) // 2)
        return len(blocks), split if few else None

    if tasks == 1 and shards.count() <= 1:
        return Census(1, np.empty(0, np.int64))
    gathered = job.gather(shards.flatMap(hashes_by_bucket), buckets, "Finding repeated users")
    found = gathered.values().map(find_split).collect()
    named = [split for _, split in found if split is not None]
    everyone = len(named) < len(found)
    split_users = None if everyone else np.concatenate([np.empty(0, np.int64), *named])
    return Census(found[0][0] if found else 0, split_users)


def regroup(job: Job, shards: RDD[Shard], census: Census, follows: int) -> tuple[RDD[Shard], int]:
    """The shards with each user in one of them, and a bound on their number."""
    if census.split_users is not None and not len(census.split_users):
        return shards, census.shards
    named = None if census.split_users is None else job.broadcast(census.split_users)

    def moves(shard: Shard) -> Array:
        return np.isin(_hashes(shard), named.value) if named else np.ones(len(shard.users), bool)

    if named:
        follows = shards.map(lambda shard: int(shard.follow_counts()[moves(shard)].sum())).sum()
    buckets = math.ceil(follows * BYTES_PER_FOLLOW / job.memory)
    if not named:
        buckets = math.ceil(buckets / job.cores) * job.cores

    def leaving(shard: Shard) -> Iterator[tuple[int, PackedShard]]:
        bucket_of = np.where(moves(shard), _hashes(shard) % buckets, buckets)
        return ((bucket, part.pack()) for bucket, part in shard.split_users(bucket_of, buckets))

    gathered = job.gather(shards.flatMap(leaving), buckets, "Bringing each user's rows together")
    regrouped = gathered.map(lambda record: merge_shards((1, record[0]), record[1]))
    if named:
        staying = shards.map(lambda shard: shard.keep_users(~moves(shard)))
        regrouped = staying.filter(lambda shard: len(shard.users) > 0).union(regrouped)
    cached(regrouped)
    shards.unpersist()
    return regrouped, buckets + (census.shards if named else 0)


def _hashes(shard: Shard) -> Array:
    return ids.fingerprints(shard.users) >> (63 - _HASH_BITS)
