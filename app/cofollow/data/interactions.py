"""The whole input: shards by user, with what is known of their IDs."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from cofollow.common.arrays import Array
from cofollow.common.errors import Question
from cofollow.common.record import RunRecord
from cofollow.data.ids import IdSet
from cofollow.data.labels import Labels
from cofollow.data.segments import Segments
from cofollow.data.shard import FOLLOWS, Shard
from cofollow.data.time_span import TimeSpan
from cofollow.spark.dataset import Dataset, Shared
from cofollow.spark.runtime import Runtime

T = TypeVar("T")


def cached_bytes(peak_bytes: int) -> int:
    """About what shards take in the cache."""
    return peak_bytes // 5


@dataclass(frozen=True)
class IdType:
    """The type of the users' or the accounts' IDs."""

    declared: pa.DataType  # as results give it
    is_text: bool  # whether IDs sort by code point, rather than by value

    def holds(self, ids: IdSet) -> Array:
        """A column of integers has no place for text, or for a number beyond its width."""
        if not pa.types.is_integer(self.declared):
            return (ids.every_high_hash() == 0) | self.is_text
        limits = np.iinfo(str(self.declared))
        return (
            (ids.every_high_hash() == 0)
            & (ids.keys >= limits.min)
            & (ids.keys <= min(limits.max, 2**63 - 1))
        )


class HistorySizes(NamedTuple):
    """How many users have a history and how long those are, which sizes the work of summing."""

    users: int
    longest: int
    mean: float


@dataclass(frozen=True)
class Interactions:
    """The input once it is read: its shards, and what reading found out about it.

    Each user is in one shard.
    """

    shards: Dataset[Shard]
    shard_count: int  # at most
    rows: int  # follows as read, repeats included
    peak_bytes: int  # that building all the shards took
    checksum: int
    user_type: IdType
    account_type: IdType
    baskets: bool
    separate_ids: bool
    record: RunRecord  # how the input was read
    spell_user: Callable[[int], str]  # from its key, at the price of reading the input again
    layers: tuple[str, ...] = (FOLLOWS,)  # that are counted
    warnings: tuple[str, ...] = ()
    is_filtered: bool = False  # by its reader
    accepted: tuple[str, ...] = ()  # the doubts that its reader accepted
    times: TimeSpan = field(default_factory=TimeSpan)
    undecided_rows: int = 0  # that --where left out because it was null
    has_unsorted_rows: bool = False  # dislikes or empty rows, which `clean` puts in their layers
    heavy_users: Shared[IdSet] | None = None  # whom --max-follows does not count
    excludes_accounts: bool = False  # whether --exclude-users took its people out as accounts too
    keeps_heavy: bool = False  # whether the heavy users are still in the shards
    excluded_items_met: frozenset[int] = frozenset()  # of --exclude-items, by their indexes
    names: Labels | None = None  # of the accounts, if the rows gave them
    segment_values: pa.Array | None = None  # of --by, sorted
    segments: Segments | None = None  # once those are part of the accounts' IDs
    order_heading: str | None = None  # if the users are orders, as no option named a basket
    sides_look_separate: bool = False  # by the names of their columns
    sides_are_open: bool = False  # neither their names nor an option says whether IDs are shared
    has_sure_users: bool = False  # whether an option or a heading says which column they are
    user_doubt: Question | None = None  # why the users may be the wrong column
    # What the stages worked out from these very shards, for the next call. `replace` starts afresh.
    reusable: dict[Hashable, object] = field(default_factory=dict, init=False)

    def derived(self, runtime: Runtime, work: Callable[[Shard], T]) -> Dataset[T]:
        """Cached if it fits. If not, each trip to the cache would be wasted."""
        blocks = self.shards.map(work)
        return (
            runtime.cache(blocks) if runtime.fits_cache(cached_bytes(self.peak_bytes)) else blocks
        )

    def sizes(self) -> HistorySizes:
        def of_shard(shard: Shard) -> tuple[int, int, int]:
            lengths = shard.history_sizes()
            return int(np.count_nonzero(lengths)), int(lengths.max(initial=0)), int(lengths.sum())

        users, longest, entries = zip(*self.shards.map(of_shard).collect(), strict=True)
        return HistorySizes(sum(users), max(longest), sum(entries) / max(sum(users), 1))

    def has_user_among_accounts(self) -> bool:
        """Within a shard, which is where IDs that overlap by numbering will show."""
        found = self.shards.map(lambda shard: bool((shard.accounts.find(shard.users) >= 0).any()))
        return any(found.collect())

    def users_are_accounts(self) -> bool:
        return not (self.separate_ids or self.sides_look_separate)
