"""Turn the rows of any source into follows, once they have passed their checks."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from cofollow.common.arrays import Array, take, to_arrow
from cofollow.data.ids import IdSet
from cofollow.data.shard import NO_ACCOUNT
from cofollow.data.time_span import TimeSpan
from cofollow.data.values import ACTION, BASKET, FRACTION, ORDER, OWNER, SEGMENT, TIME, VALUE
from cofollow.options.reading import HistoryOptions
from cofollow.reading.rows import columns, log_names, watching
from cofollow.reading.rows.exclusion import Exclusion
from cofollow.reading.rows.read_stats import ReadStats
from cofollow.reading.rows.row_checks import RawRows, Rows
from cofollow.reading.shards.building import FollowBatch
from cofollow.spark.dataset import Shared

_THE_ONE_USER = 1


@dataclass(frozen=True)
class RowReader:
    """What each task does with a batch of rows."""

    options: HistoryOptions
    owner: str = "user"  # the role that follows are grouped by; it may be "basket"
    month_first: bool = False
    left_out: Shared[IdSet] | None = None  # users
    named_actions: tuple[str, ...] = ()
    excluded: Shared[Exclusion] | None = None
    excluded_items: Shared[IdSet] | None = None
    users_are_accounts: bool = False
    keeps_owners: bool = False  # of baskets
    has_one_user: bool = False
    is_liked: Callable[[pa.Array], pa.Array] | None = None  # the test of --where on ratings

    def follows(self, raw: RawRows, stats: ReadStats, first_basket: int) -> Iterator[FollowBatch]:
        """Rows without a user are baskets, numbered from `first_basket`."""
        rows = Rows(raw, self.options, stats)
        if self.excluded_items is not None:
            rows.exclude_items(self.excluded_items.value)
        if self.excluded is not None:
            rows.exclude_users(self.excluded.value)
        if self.left_out is not None and self.options.by is None:
            rows.leave_out_users(self.left_out.value, None)
        if self.is_liked and columns.RATING in raw.columns:
            rows.judge_ratings(self.is_liked)
        values = {} if "time" not in raw.columns else {TIME: rows.times(self.month_first)}
        if self.options.by is not None:
            values[SEGMENT], segments = rows.segments(values.get(TIME))
            if self.left_out is not None:
                rows.leave_out_users(self.left_out.value, values[SEGMENT])
        if self.has_one_user:
            users = to_arrow(np.full(len(rows.good), _THE_ONE_USER))
        else:
            users = rows.owners(self.owner, first_basket)
        row_of, accounts = rows.accounts()
        is_empty = None if row_of is None else np.bincount(row_of, minlength=len(users)) == 0
        if self.excluded is not None and self.users_are_accounts:
            is_theirs = rows.excluded(accounts, self.excluded.value)
            others = np.flatnonzero(~is_theirs)
            is_theirs &= rows.good if row_of is None else rows.good[row_of]
            stats.removed += {"excluded_follows": int(is_theirs.sum())}
            row_of, accounts = others if row_of is None else row_of[others], take(accounts, others)
        values |= self._values(rows)
        self._watch(rows, stats)
        if self.options.by is not None:
            rows.note_segments(segments)
        if is_empty is not None:
            stats.listing_rows += int(rows.good.sum())
            yield from self._empty(rows, users, values, is_empty & rows.good & ~rows.is_barring())
        kept = rows.good if row_of is None else rows.good[row_of]
        if not kept.any():
            return
        lengths: Array = np.ones(len(users), np.int32)
        if row_of is not None:
            lengths = np.bincount(row_of, minlength=len(users))
            values = {name: column[row_of] for name, column in values.items()}
        if not rows.good.all():
            users, lengths = take(users, np.flatnonzero(rows.good)), lengths[rows.good]
            accounts = take(accounts, np.flatnonzero(kept))
            values = {name: column[kept] for name, column in values.items()}
        users, accounts = rows.settled(users, self.owner), rows.settled(accounts, "account")
        if "name" in raw.columns:
            named = np.flatnonzero(rows.good) if row_of is None else row_of[kept]
            names = take(rows.columns["name"], named)
            stats.names = log_names.with_tally(stats.names, accounts, names)
        self._count(len(accounts), values, stats)
        yield FollowBatch(users, lengths, accounts, values)
        if self.options.undirected:
            followers = take(users, np.repeat(np.arange(len(users)), lengths))
            yield FollowBatch(accounts, np.ones(len(accounts), np.int32), followers, values)

    def _values(self, rows: Rows) -> dict[str, Array]:
        """What each row has besides its IDs and its time."""
        values, has = {}, rows.columns.keys()
        if self.keeps_owners:
            values[OWNER] = rows.user_keys()
        if self.owner == "user" and "basket" in has and self.options.purpose.holds_out_last:
            values[BASKET] = rows.basket_keys()
        if "order" in has:
            values[ORDER], values[FRACTION] = rows.orders()
        if "weight" in has:
            values[VALUE] = rows.weights()
        elif self.is_liked:
            values[VALUE] = np.where(rows.is_disliked, 0.0, 1.0)
        if "action" in has:
            values[ACTION] = rows.actions()
        return values

    def _watch(self, rows: Rows, stats: ReadStats) -> None:
        """The doubts look only at the rows that will count."""
        if columns.QUANTITY in rows.columns:
            rows.count_returns()
        if columns.RATING in rows.columns and not self.is_liked:
            watching.note_ratings(rows.ratings()[rows.good & ~rows.is_barring()], stats)
        if columns.ACTION in rows.columns:
            counting = np.flatnonzero(rows.good & ~rows.is_barring())
            watching.note_actions(rows.columns[columns.ACTION], counting, stats)

    def _empty(
        self, rows: Rows, users: pa.Array, values: dict[str, Array], is_empty: Array
    ) -> Iterator[FollowBatch]:
        """A user or a basket that lists no account still counts among the users."""
        if count := int(is_empty.sum()):
            rows.stats.empty_rows += count
            yield FollowBatch(
                rows.settled(take(users, np.flatnonzero(is_empty)), self.owner),
                np.ones(count, np.int32),
                to_arrow(np.full(count, NO_ACCOUNT)),
                {name: column[is_empty] for name, column in values.items()},
            )

    def _count(self, follows: int, values: dict[str, Array], stats: ReadStats) -> None:
        ways = 1 + self.options.undirected
        stats.follows += follows * ways
        if VALUE in values:
            stats.dislikes += int(np.count_nonzero(values[VALUE] == 0)) * ways
        if TIME in values:
            stats.times += TimeSpan.of(values[TIME])
            if self.options.exclude_action or VALUE in values:
                since, until = self.options.window()
                beyond = np.count_nonzero((values[TIME] < since) | (values[TIME] >= until))
                stats.beyond_window += int(beyond) * ways
