"""Bring together the users who appear in more than one shard.

Where rows come grouped by user, only the few users at the edges of tasks are shuffled. A scan
for duplicates finds them, at one hash a user. A sample of those hashes first shows if that pays.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from cofollow.common.arrays import NOTHING, Array
from cofollow.counting.data.building import peak_bytes_of
from cofollow.counting.data.shard import Shard, ShardKey
from cofollow.counting.data.sorted_rows import PackedRows, SortedRows, as_shard, merge_rows
from cofollow.kernels.keys import hash64
from cofollow.kernels.packing import pack_sorted, unpack_sorted
from cofollow.spark.dataset import Dataset
from cofollow.spark.runtime import Runtime

_HASH_BITS = 40  # a collision only moves a user who could have stayed
MOST_NAMED = 200_000  # past this many split users, or a third of all users, everyone moves
SAMPLED_HASHES = 1 << 18  # from all tasks together
Rows = Shard | PackedRows  # as a task leaves them


class ShardSummary(NamedTuple):
    key: ShardKey
    checksum: int
    users: int
    peak_bytes: int
    lowest_hashes: bytes
    is_packed: bool


def sample_size(tasks: int) -> int:
    return max(SAMPLED_HASHES // tasks, min(SAMPLED_HASHES, 64))


def summarize(rows: SortedRows, count: int, is_packed: bool) -> ShardSummary:
    hashes = _hashes(rows)
    hashes.partition(min(count, len(hashes) - 1))
    lowest = pack_sorted(np.sort(hashes[:count]))
    return ShardSummary(
        rows.key, rows.checksum(), len(hashes), peak_bytes_of(rows), lowest, is_packed
    )


def regroup(
    runtime: Runtime, rows: Dataset[Rows], summaries: list[ShardSummary], baskets: bool
) -> tuple[Dataset[Shard], int]:
    """The shards with each user in one of them, and a bound on their number."""
    shards = rows.map(as_shard)
    split = NOTHING if baskets or len(summaries) == 1 else _split_users(runtime, shards, summaries)
    if split is None:
        total = sum(one.peak_bytes for one in summaries)
        return group_by_user(runtime, rows, total, "Bringing each user's rows together")
    if not len(split):
        is_packed = any(one.is_packed for one in summaries)
        return runtime.cache(shards, now=True) if is_packed else shards, len(summaries)
    named = runtime.broadcast(split)

    def moves(shard: Shard) -> Array:
        return np.isin(_hashes(shard), named.value)

    moving = shards.map(lambda shard: shard.keep_users(moves(shard)))
    buckets = math.ceil(sum(moving.map(peak_bytes_of).collect()) / runtime.memory)
    merged = _merged(runtime, moving, buckets, "Bringing each user's rows together")
    staying = shards.map(lambda shard: shard.keep_users(~moves(shard)))
    regrouped = staying.filter(lambda shard: len(shard.users) > 0).union(merged)
    return runtime.cache(regrouped, now=True), len(summaries) + buckets


def group_by_user(
    runtime: Runtime, shards: Dataset[Rows], peak_bytes: int, purpose: str
) -> tuple[Dataset[Shard], int]:
    """Shuffle everyone, into shards that fit a worker."""
    buckets = math.ceil(peak_bytes / runtime.memory / runtime.cores) * runtime.cores
    return runtime.cache(_merged(runtime, shards, buckets, purpose), now=True), buckets


def _merged(runtime: Runtime, shards: Dataset[Rows], buckets: int, purpose: str) -> Dataset[Shard]:
    def merge(record: tuple[int, list[PackedRows]]) -> Shard:
        return merge_rows((1, record[0]), record[1])

    partitioned = shards.flat_map(lambda shard: SortedRows.of(shard).partition(buckets))
    return runtime.group_within_budget(partitioned, buckets, purpose).map(merge)


def _split_users(
    runtime: Runtime, shards: Dataset[Shard], summaries: Sequence[ShardSummary]
) -> Array | None:
    """The hashes of the users who are in several shards, or None if they are many."""
    samples = [unpack_sorted(one.lowest_hashes) for one in summaries]
    cut_short = [s[-1] for s, one in zip(samples, summaries, strict=True) if len(s) < one.users]
    limit = int(min(cut_short, default=1 << _HASH_BITS))  # up to here, every user is in the sample
    split, users = _repeated([sample[sample <= limit] for sample in samples])
    if len(split) > min(users / 3, MOST_NAMED * limit / (1 << _HASH_BITS) + 3):
        return None
    return _scan_for_duplicates(runtime, shards) if cut_short else split


def _scan_for_duplicates(runtime: Runtime, shards: Dataset[Shard]) -> Array | None:
    tasks = shards.tasks
    buckets = max(min(tasks, runtime.cores), tasks // 8)

    def hashes_by_bucket(shard: Shard) -> Iterator[tuple[int, bytes]]:
        hashes = np.sort(_hashes(shard))
        bounds = np.searchsorted(hashes, (np.arange(1, buckets) << _HASH_BITS) // buckets)
        return enumerate(map(pack_sorted, np.split(hashes, bounds)))

    def find_split(blocks: list[bytes]) -> Array:
        return _repeated([unpack_sorted(block) for block in blocks])[0][: MOST_NAMED + 1]

    hashes = shards.flat_map(hashes_by_bucket)
    grouped = runtime.group_within_budget(hashes, buckets, "Finding repeated users")
    split = np.concatenate(grouped.values().map(find_split).collect())
    return split if len(split) <= MOST_NAMED else None


def _repeated(blocks: list[Array]) -> tuple[Array, int]:
    """The values that occur twice or more, and how many distinct ones there are."""
    values = np.sort(np.concatenate(blocks))
    again = values[1:][values[1:] == values[:-1]]
    return np.unique(again), len(values) - len(again)


def _hashes(rows: Shard | SortedRows) -> Array:
    hashes = hash64(rows.users.keys)
    hashes >>= 63 - _HASH_BITS
    return hashes
