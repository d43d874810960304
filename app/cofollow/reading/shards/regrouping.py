"""Bring together the users who appear in more than one shard.

Where rows come grouped by user, only the few users at the edges of tasks are shuffled. A scan
for duplicates finds them, at one hash a user. A sample of those hashes first shows if that pays.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from cofollow.common.arrays import NOTHING, Array
from cofollow.data.interactions import cached_bytes
from cofollow.data.shard import Shard, ShardKey
from cofollow.kernels.keys import hash64
from cofollow.kernels.packing import pack_sorted, unpack_sorted
from cofollow.reading.shards.building import peak_bytes_of
from cofollow.reading.shards.sorted_rows import PackedRows, SortedRows, as_shard, merge_rows
from cofollow.spark.dataset import Dataset, Shared
from cofollow.spark.runtime import Runtime

_HASH_BITS = 40  # a collision only moves a user who could have stayed
MOST_NAMED = 200_000  # past this many split users, or a third of all users, everyone moves
SAMPLED_HASHES = 1 << 18  # from all tasks together
Rows = Shard | PackedRows  # as a task leaves them
Bucket = tuple[int, list[PackedRows]]
BRINGING_TOGETHER = "Bringing each user's rows together"


class ShardSummary(NamedTuple):
    """What the driver learns of a shard, to tell whether shards share users or have changed."""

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
    runtime: Runtime,
    rows: Dataset[Rows],
    summaries: list[ShardSummary],
    baskets: bool,
    drop_rows: Callable[[], None],
) -> tuple[Dataset[Shard], int]:
    """The shards with each user in one of them, and a bound on their number."""
    shards, count = rows.map(as_shard), len(summaries)
    total = sum(one.peak_bytes for one in summaries)
    split = NOTHING if baskets or count == 1 else _split_users(runtime, shards, summaries)
    if split is None:
        shards, count = group_by_user(runtime, rows, total, BRINGING_TOGETHER)
    else:
        if len(split):
            shards, added = _joining(runtime, shards, runtime.broadcast(split))
            count += added
        is_as_cached = not (len(split) or any(one.is_packed for one in summaries))
        if is_as_cached or not runtime.fits_cache(cached_bytes(total)):
            return shards, count
        shards = runtime.cache(shards, now=True)
    drop_rows()
    return shards, count


def group_by_user(
    runtime: Runtime, shards: Dataset[Rows], peak_bytes: int, purpose: str
) -> tuple[Dataset[Shard], int]:
    """Shuffle everyone, into shards that fit a worker."""
    buckets = buckets_for(runtime, peak_bytes)
    return merged_shards(runtime, _shuffled(runtime, shards, buckets, purpose), peak_bytes), buckets


def buckets_for(runtime: Runtime, peak_bytes: int) -> int:
    return math.ceil(peak_bytes / runtime.memory / runtime.cores) * runtime.cores


def merged_shards(runtime: Runtime, buckets: Dataset[Bucket], peak_bytes: int) -> Dataset[Shard]:
    """Merging takes several times as long as unpacking, so it is done once."""
    merged = buckets.map(_merged)
    if runtime.fits_cache(cached_bytes(peak_bytes)):
        return runtime.cache(merged.map(SortedRows.shard), now=True)
    return runtime.keep_on_disk(merged.map(SortedRows.pack)).map(as_shard)


def is_scattered(summaries: Sequence[ShardSummary]) -> bool:
    """Whether the samples show that many users are in several shards."""
    split, users, limit = _sampled(summaries)
    return len(split) > min(users / 3, MOST_NAMED * limit / (1 << _HASH_BITS) + 3)


def _joining(
    runtime: Runtime, shards: Dataset[Shard], split: Shared[Array]
) -> tuple[Dataset[Shard], int]:
    """Move the split users into shards of their own. Also says how many that adds."""

    def moves(shard: Shard) -> Array:
        return np.isin(_hashes(shard), split.value)

    moving = shards.map(lambda shard: shard.keep_users(moves(shard)))
    buckets = math.ceil(sum(moving.map(peak_bytes_of).collect()) / runtime.memory)
    merged = _shuffled(runtime, moving, buckets, BRINGING_TOGETHER).map(_merged)
    staying = shards.map(lambda shard: shard.keep_users(~moves(shard)))
    staying = staying.filter(lambda shard: len(shard.users) > 0)
    return staying.union(merged.map(SortedRows.shard)), buckets


def _shuffled(
    runtime: Runtime, shards: Dataset[Rows], buckets: int, purpose: str
) -> Dataset[Bucket]:
    partitioned = shards.flat_map(lambda shard: SortedRows.of(shard).partition(buckets))
    return runtime.group_within_budget(partitioned, buckets, purpose)


def _merged(bucket: Bucket) -> SortedRows:
    return merge_rows((1, bucket[0]), bucket[1])


def _split_users(
    runtime: Runtime, shards: Dataset[Shard], summaries: Sequence[ShardSummary]
) -> Array | None:
    """The hashes of the users who are in several shards, or None if they are many."""
    if is_scattered(summaries):
        return None
    split, _, limit = _sampled(summaries)
    return _scan_for_duplicates(runtime, shards) if limit < 1 << _HASH_BITS else split


def _sampled(summaries: Sequence[ShardSummary]) -> tuple[Array, int, int]:
    """The split users and the number of all, among the hashes up to a limit that samples reach."""
    samples = [unpack_sorted(one.lowest_hashes) for one in summaries]
    cut_short = [s[-1] for s, one in zip(samples, summaries, strict=True) if len(s) < one.users]
    limit = int(min(cut_short, default=1 << _HASH_BITS))
    return *_repeated([sample[sample <= limit] for sample in samples]), limit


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
