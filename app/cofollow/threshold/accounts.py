"""The broadcast table of accounts, and the filter that it drives."""

from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark import Broadcast

from cofollow.kernels.jit import Array
from cofollow.kernels.lists import Lists
from cofollow.kernels.packing import packed_bytes
from cofollow.reading import ids
from cofollow.reading.shard import Shard
from cofollow.spark.job import Job
from cofollow.threshold.followers import (
    Counted,
    Followers,
    Packed,
    add_counted,
    pack_counted,
    unpack_counted,
)

BYTES_PER_ACCOUNT = 48  # in a worker: the table, and a kernel's counters


class AccountTable:
    """An account has a *place*, in order of ID, and a *rank*, by falling popularity.

    The accounts that reach any threshold are therefore the first so many ranks.
    """

    def __init__(self, packed: Packed) -> None:
        self._packed = packed
        self.ids, followers = unpack_counted(packed)
        self.followers = followers.astype(np.int32)

    def __reduce__(self) -> tuple[Any, ...]:
        return AccountTable, (self._packed,)

    @cached_property
    def place_of(self) -> Array:
        """By rank. Between equals the larger ID comes first, which the top kernel relies on."""
        narrow = self.followers.astype(np.min_scalar_type(self.followers.max(initial=0)))
        return np.argsort(narrow, kind="stable")[::-1].astype(np.int32)

    @cached_property
    def rank_of(self) -> Array:
        """By place, with a last entry that takes -1 to -1."""
        ranks = np.full(len(self.ids) + 1, -1, np.int32)
        ranks[self.place_of] = np.arange(len(self.ids))
        return ranks

    def ranks(self, wanted: pa.Array, size: int) -> Array:
        """Each ID's rank if that is below `size`, and otherwise -1."""
        ranks = self.rank_of[ids.locate(self.ids, wanted)]
        return np.where(ranks < size, ranks, -1)

    def followers_in(self, shard: Shard, size: int) -> Lists:
        """The followed filter: for each of the first `size` ranks, its followers in a shard."""
        places = self.place_of[:size]
        if 4 * size < len(self.ids):
            return shard.followers.take(ids.locate(shard.accounts, ids.take(self.ids, places)))
        return shard.followers.take(ids.locate(shard.accounts, self.ids)[places])


def broadcast_accounts(job: Job, followers: Followers, least: int) -> Broadcast[AccountTable]:
    def reaching(counted: Counted) -> Packed:
        places = np.flatnonzero(counted[1] >= least)
        return pack_counted((ids.take(counted[0], places), counted[1][places]))

    accounts, counts = add_counted(followers.counts.map(reaching).collect())
    if accounts.type == ids.TEXT:
        order = ids.sort_order(accounts)
        accounts, counts = ids.take(accounts, order), counts[order]
    return job.broadcast(AccountTable(pack_counted((accounts, counts))))


def fits_in_worker(job: Job, followers: Followers, least: int) -> bool:
    return worker_bytes(followers, least) <= job.memory


def worker_bytes(followers: Followers, least: int) -> int:
    histogram = followers.histogram
    return BYTES_PER_ACCOUNT * histogram.accounts_from(least) + histogram.text_bytes_from(least)


def table_disk_bytes(job: Job, followers: Followers, least: int) -> int:
    """A bound on what `broadcast_accounts` writes."""
    histogram = followers.histogram
    accounts, text = histogram.accounts_from(least), histogram.text_bytes_from(least)
    spellings = packed_bytes(accounts, text if followers.id_span is None else followers.id_span)
    counts = packed_bytes(accounts, histogram.follows_from(least))
    return job.broadcast_bytes(spellings + text + counts + 400)
