"""Stage 1: count each account's followers."""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar, cast

import numpy as np
import pyarrow as pa

from cofollow.common.arrays import NOTHING, Array, narrowed, split_by, take, to_arrow
from cofollow.common.doubts import STAND_INS, Standing
from cofollow.common.errors import CofollowError
from cofollow.counting.threshold.histogram import Histogram
from cofollow.data import ids
from cofollow.data.ids import IdSet
from cofollow.data.interactions import Interactions
from cofollow.data.segments import Segments
from cofollow.data.shard import EMPTY, Shard
from cofollow.kernels.keys import buckets_of
from cofollow.kernels.packing import pack_counts, unpack_counts
from cofollow.options.counting import LARGEST_COUNT
from cofollow.spark.dataset import Dataset
from cofollow.spark.measure import begin_phase
from cofollow.spark.runtime import Runtime

T = TypeVar("T")
_BYTES_TO_MERGE = 24  # for each follow, as most accounts have several
SENT_WITH_SUMMARIES = 12 << 20  # up to here, the accounts come along and save a Spark job


class AccountCounts(NamedTuple):
    """Some accounts, each with its number of followers."""

    ids: pa.Array
    followers: dict[str, Array]  # by layer

    def __reduce__(self) -> tuple[object, ...]:
        counts = {layer: pack_counts(own) for layer, own in self.followers.items()}
        return _restored, (ids.pack_ids(self.ids), counts)

    def reaching(self, least: int) -> "AccountCounts":
        kept = np.flatnonzero(np.maximum.reduce(list(self.followers.values())) >= least)
        return AccountCounts(take(self.ids, kept), {p: f[kept] for p, f in self.followers.items()})


def _restored(accounts: bytes, counts: dict[str, bytes]) -> AccountCounts:
    return AccountCounts(ids.unpack_ids(accounts), {k: unpack_counts(v) for k, v in counts.items()})


class _Users(NamedTuple):
    """Totals over some users, which travel to the driver beside the accounts' counts."""

    number: int = 0
    most_follows: int = 0
    standing: Standing = Standing()
    sizes: Mapping[int, int] = {}
    by_segment: Mapping[int, int] = {}

    @classmethod
    def total(cls, partials: Sequence["_Users"]) -> "_Users":
        numbers, most, standings, *tallies = zip(*partials, strict=True)
        return cls(sum(numbers), max(most), Standing.total(standings), *map(_added, tallies))


def _added(tallies: Sequence[Mapping[int, int]]) -> Counter[int]:
    total: Counter[int] = Counter()
    for own in tallies:
        total.update(own)
    return total


class _Block(NamedTuple):
    """One shard's counts for the accounts of one bucket. The first bucket also gets its users."""

    accounts: bytes
    followers: list[bytes]
    users: _Users


class _Summary(NamedTuple):
    """What the driver collects of one bucket of accounts."""

    histograms: dict[str, Histogram]
    users: _Users
    accounts: Standing
    id_ends: list[int]
    examples: list[str]
    whole: AccountCounts | None


@dataclass(frozen=True)
class FollowerCounts:
    """The result of stage 1: each account's followers, and the statistics that stage 2 needs."""

    follows: Interactions
    counts: Dataset[AccountCounts]
    held: list[AccountCounts] | None  # the same, if they are few
    histograms: dict[str, Histogram]
    users: int
    most_follows: int  # of one user
    id_span: int | None  # from the smallest integer ID to the largest; None for text
    examples: list[str]  # of accounts
    shuffled_bytes: int
    user_standing: Standing
    account_standing: Standing
    sizes: Mapping[int, int]  # how many users have each number of follows
    segment_users: Array  # by segment, if there are any

    def collect(self, reduce: Callable[[AccountCounts], T]) -> list[T]:
        return list(map(reduce, self.held)) if self.held else self.counts.map(reduce).collect()


def count_followers(follows: Interactions, runtime: Runtime) -> FollowerCounts:
    begin_phase("followers")
    return reused(follows, runtime, "followers", lambda: _count(follows, runtime))


def reused(follows: Interactions, runtime: Runtime, key: Hashable, compute: Callable[[], T]) -> T:
    """Work out a thing once for these follows. A disk budget must not depend on earlier calls."""
    key = key, runtime if runtime.max_disk or runtime.ends_its_blocks else None
    if key not in follows.reusable:
        follows.reusable[key] = compute()
    return cast(T, follows.reusable[key])


def _count(follows: Interactions, runtime: Runtime) -> FollowerCounts:
    by_size = math.ceil(follows.rows * _BYTES_TO_MERGE / runtime.memory)
    buckets = max(min(follows.shard_count, runtime.cores), by_size)
    layers, is_text, spent = follows.layers, follows.account_type.is_text, runtime.spent()
    segments = follows.segments
    blocks = follows.shards.flat_map(lambda shard: _blocks(shard, layers, buckets, segments))
    grouped = runtime.group_within_budget(blocks, buckets, "Counting followers").values()
    merged = runtime.cache(grouped.map(lambda own: _merged(own, layers, is_text)))
    most_sent = SENT_WITH_SUMMARIES // buckets
    summaries = merged.map(lambda one: _summarize(*one, most_sent)).collect()
    users = _Users.total([one.users for one in summaries])
    if not users.most_follows:
        raise CofollowError("No follows are left to count after the filters.", "empty_result")
    if users.number > LARGEST_COUNT:
        message = (
            f"There are {users.number:,} users or baskets, and counts end at {LARGEST_COUNT:,}."
        )
        raise CofollowError(f"{message} Count some of them, by --where or --recent.", "over_budget")
    ends = [end for one in summaries for end in one.id_ends]
    held = [one.whole for one in summaries if one.whole]
    examples = [example for one in summaries for example in one.examples]
    segment_users = np.zeros(segments.count if segments else 0, np.int64)
    if segments:
        spelt = segments.own_ids(to_arrow(np.array(examples, np.int64)))
        examples = list(map(str, spelt.to_pylist()))
        segment_users[list(users.by_segment)] = list(users.by_segment.values())
    return FollowerCounts(
        follows,
        merged.map(lambda one: one[0]),
        held if len(held) == len(summaries) else None,
        {layer: Histogram.total([one.histograms[layer] for one in summaries]) for layer in layers},
        users=users.number,
        most_follows=users.most_follows,
        id_span=max(ends) - min(ends) if ends else None,
        examples=examples,
        shuffled_bytes=runtime.spent() - spent,
        user_standing=Standing() if follows.baskets else users.standing,  # baskets are our numbers
        account_standing=Standing.total([one.accounts for one in summaries]),
        sizes=users.sizes,
        segment_users=segment_users,
    )


def _blocks(
    shard: Shard, layers: tuple[str, ...], buckets: int, segments: Segments | None
) -> Iterator[tuple[int, _Block]]:
    counts = [shard.matrix(layer).item_counts(len(shard.accounts)) for layer in layers]
    follows = np.add.reduce([shard.matrix(layer).lengths() for layer in layers])
    most = int(follows.max(initial=0))
    listed = follows + shard.matrix(EMPTY).lengths() if EMPTY in shard.layers else follows
    users = _Users(
        int(np.count_nonzero(listed)), most, _standing(shard.users, follows), _tally(follows)
    )
    if segments:
        users = users._replace(
            by_segment=_tally(segments.of_users(shard, (*layers, EMPTY))[listed > 0])
        )
    accounts, counts = shard.accounts, list(map(narrowed, counts))
    if not (is_followed := np.logical_or.reduce(counts)).all():
        accounts = accounts.take(np.flatnonzero(is_followed))
        counts = [own[is_followed] for own in counts]
    for bucket, at in enumerate(split_by(buckets_of(accounts.keys, buckets)[0], buckets)):
        packed = [pack_counts(own[at]) for own in counts]
        yield bucket, _Block(accounts.take(at).pack(), packed, _Users() if bucket else users)


def _tally(values: Array) -> dict[int, int]:
    """How often each occurs."""
    counts = np.bincount(values, minlength=1)
    met = np.flatnonzero(counts)
    return dict(zip(met.tolist(), counts[met].tolist(), strict=True))


def _merged(
    blocks: list[_Block], layers: tuple[str, ...], is_text: bool
) -> tuple[AccountCounts, _Users, Standing]:
    accounts, indexes = IdSet.union([IdSet.unpack(block.accounts) for block in blocks])
    totals = np.zeros((len(layers), len(accounts)), np.int64)
    for block, at in zip(blocks, indexes, strict=True):
        for total, packed in zip(totals, block.followers, strict=True):
            total[at] += unpack_counts(packed)
    spelt = accounts.ids().cast(ids.TEXT) if is_text else to_arrow(accounts.keys)
    counts = AccountCounts(spelt, dict(zip(layers, totals, strict=True)))
    users = _Users.total([one.users for one in blocks])
    return counts, users, _standing(accounts, totals.sum(axis=0))


def _standing(owners: IdSet, follows: Array) -> Standing:
    """Where sessions are counted, a user is among the owners once for each."""
    is_first = np.append(True, owners.keys[1:] != owners.keys[:-1])
    if not is_first.all():
        firsts = np.flatnonzero(is_first)
        owners, follows = owners.without_text().take(firsts), np.add.reduceat(follows, firsts)
    places = owners.locate(ids.from_texts(STAND_INS))
    found = {word: int(follows[at]) for word, at in zip(STAND_INS, places, strict=True) if at >= 0}
    return Standing(found, int(np.delete(follows, places[places >= 0]).max(initial=0)))


def _summarize(
    counts: AccountCounts, users: _Users, accounts: Standing, most_sent: int
) -> _Summary:
    sizes, ends = ids.text_sizes(counts.ids), NOTHING
    if counts.ids.type == ids.INTEGER and len(counts.ids):
        ends = ids.unsorted(counts.ids).keys[[0, -1]]
    histograms = {layer: Histogram.counted(own, sizes) for layer, own in counts.followers.items()}
    is_small = counts.ids.nbytes + 8 * len(counts.ids) * len(histograms) <= most_sent
    examples = [str(one) for one in counts.ids[:20].to_pylist()]
    whole = counts if is_small else None
    return _Summary(histograms, users, accounts, ends.tolist(), examples, whole)
