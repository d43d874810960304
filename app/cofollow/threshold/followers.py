"""Step 1: count each account's followers."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyspark import RDD

from cofollow.errors import CofollowError
from cofollow.kernels.jit import Array
from cofollow.kernels.packing import pack_counts, unpack_counts
from cofollow.reading import ids
from cofollow.reading.follows import Follows
from cofollow.reading.shard import Shard
from cofollow.spark.job import Job
from cofollow.spark.measure import begin_phase
from cofollow.spark.tally import Tally
from cofollow.threshold.histogram import Histogram

_BYTES_TO_MERGE = 24  # for each follow, as most accounts have several
Counted = tuple[pa.Array, Array]
Packed = tuple[bytes, bytes]


@dataclass(frozen=True)
class Followers:
    counts: RDD[Counted]
    histogram: Histogram
    users: int
    most_follows: int  # of one user
    id_span: int | None  # from the smallest integer ID to the largest; None for text


def count_followers(job: Job, follows: Follows) -> Followers:
    """A shard already lists its accounts' followers, so it sends a few packed blocks."""
    begin_phase("followers")
    kind = ids.TEXT if follows.text_accounts else ids.INTEGER
    by_size = math.ceil(follows.found.follows * _BYTES_TO_MERGE / job.memory)
    buckets = max(min(follows.shard_count, job.cores), by_size)
    users = Tally(job.context)

    def blocks(shard: Shard) -> Iterator[tuple[int, Packed]]:
        users.report(shard.key, (len(shard.users), int(shard.follow_counts().max())))
        accounts, counts = shard.accounts.cast(kind), shard.followers.lengths()
        for bucket, at in enumerate(ids.split_by(ids.fingerprints(accounts) % buckets, buckets)):
            if len(at):
                yield bucket, pack_counted((ids.take(accounts, at), counts[at]))

    gathered = job.gather(follows.shards.flatMap(blocks), buckets, "Counting followers")
    counts = gathered.values().map(add_counted).cache()
    parts = counts.map(_summarize).collect()
    if not parts:
        raise CofollowError("No follows are left after --max-follows and --drop-self-follows.")
    ends = [end for _, own_ends in parts for end in own_ends]
    return Followers(
        counts,
        Histogram.total([histogram for histogram, _ in parts]),
        users=sum(count for count, _ in users.values()),
        most_follows=max(most for _, most in users.values()),
        id_span=max(ends) - min(ends) if ends else None,
    )


def pack_counted(counted: Counted) -> Packed:
    return ids.pack_ids(counted[0]), pack_counts(counted[1] - 1)


def unpack_counted(packed: Packed) -> Counted:
    return ids.unpack_ids(packed[0]), unpack_counts(packed[1]) + 1


def add_counted(blocks: list[Packed]) -> Counted:
    parts = [unpack_counted(block) for block in blocks]
    if len(parts) == 1:
        return parts[0]
    accounts = ids.concat([accounts for accounts, _ in parts])
    counts = np.concatenate([counts for _, counts in parts])
    if accounts.type == ids.TEXT:
        distinct, places = ids.encode(accounts)
        return distinct, np.bincount(places, counts).astype(np.int64)
    order = np.argsort(ids.to_numpy(accounts), kind="stable")  # a merge of sorted runs
    values = ids.to_numpy(accounts)[order]
    lasts = np.flatnonzero(np.append(values[1:] != values[:-1], len(values) > 0))
    return ids.to_arrow(values[lasts]), np.diff(np.cumsum(counts[order])[lasts], prepend=0)


def _summarize(counted: Counted) -> tuple[Histogram, list[int]]:
    accounts, counts = counted
    text_bytes, ends = np.zeros(0), []
    if accounts.type == ids.TEXT:
        _, starts, stops = ids.spans(accounts)
        text_bytes = stops - starts
    else:
        ends = ids.to_numpy(accounts)[[0, -1]].tolist()
    with_count = np.bincount(counts)
    distinct = np.flatnonzero(with_count)
    sizes = np.bincount(counts, text_bytes)[distinct] if len(text_bytes) else 0 * distinct
    return Histogram(distinct, with_count[distinct], sizes), ends
