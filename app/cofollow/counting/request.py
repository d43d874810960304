"""What a plan is asked to count, and the shapes in which plans answer."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyspark import Broadcast

from cofollow.kernels.cells import Cells
from cofollow.kernels.jit import Array
from cofollow.kernels.lists import Lists
from cofollow.kernels.scores import RP3, Scorer
from cofollow.reading.shard import Shard
from cofollow.threshold.accounts import AccountTable


class Neighbors(NamedTuple):
    """Whole neighbour lists, best first. Accounts are places in the account table."""

    account: Array
    rank: Array
    neighbor: Array
    score: Array
    counts: Array


class Filtered(NamedTuple):
    """One shard after the followed filter. Accounts are ranks."""

    followers: Lists
    follows: Lists
    degrees: Array  # each user's follows before the filter; empty unless users are weighted
    own_rank: Array  # each user's rank as an account, or -1; empty unless follows are excluded


@dataclass(frozen=True)
class Request:
    """Pairs are cells of a matrix whose rows and columns are the first `accounts` ranks."""

    table: Broadcast[AccountTable]
    accounts: int
    scorer: Scorer
    min_count: int
    min_score: float
    top: int | None  # the length of neighbour lists, if those are wanted
    only: Broadcast[pa.Array] | None  # the IDs of the rows wanted
    exclude_followed: bool

    @property
    def weighted(self) -> bool:
        return self.scorer.code == RP3

    @property
    def whole_rows(self) -> bool:
        """Otherwise the cells below the diagonal are enough."""
        return self.top is not None or self.only is not None

    def rows(self) -> Array:
        if self.only is None:
            return np.arange(self.accounts)
        ranks = self.table.value.ranks(self.only.value, self.accounts)
        return np.sort(ranks[ranks >= 0]).astype(np.int64)

    def widths(self, rows: Array) -> Array:
        return np.full(len(rows), self.accounts) if self.whole_rows else rows

    def weights(self, degrees: Array) -> Array:
        return self.scorer.user_weights(degrees)

    def filter(self, shard: Shard) -> Filtered:
        table, nothing = self.table.value, np.empty(0, np.int64)
        followers = table.followers_in(shard, self.accounts)
        return Filtered(
            followers,
            followers.inverted(len(shard.users)),
            shard.follow_counts() if self.weighted else nothing,
            table.ranks(shard.users, self.accounts) if self.exclude_followed else nothing,
        )

    def best_of(self, cells: Cells) -> Neighbors:
        """Rank whole rows by sorting, for plans whose kernel does not."""
        table = self.table.value
        account, neighbor = table.place_of[cells.row], table.place_of[cells.column]
        followers = table.followers[account], table.followers[neighbor]
        scores = self.scorer.of(cells.counts, *followers, cells.weight)
        order = np.lexsort((neighbor, -cells.counts, -scores, cells.row))
        order = order[scores[order] >= self.min_score]
        rows = cells.row[order]
        rank = np.arange(1, len(order) + 1) - np.searchsorted(rows, rows)
        kept = rank <= (self.top or 0)
        order, rank = order[kept], rank[kept]
        return Neighbors(account[order], rank, neighbor[order], scores[order], cells.counts[order])
