"""Check rows from any source by the same rules, and turn them into follows."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from cofollow.common.arrays import Array, take, to_arrow, to_mask, to_numpy
from cofollow.common.errors import CofollowError
from cofollow.common.units import listed, quoted
from cofollow.data import ids
from cofollow.data.events import MOST_ACTIONS, action_codes
from cofollow.data.ids import IdSet
from cofollow.data.time_span import TimeSpan
from cofollow.data.values import ACTION, FRACTION, NO_OWNER, ORDER, OWNER, TIME, VALUE
from cofollow.kernels import fields
from cofollow.options.base import several
from cofollow.options.reading import ID_ROLES, HistoryOptions
from cofollow.reading.rows import read_stats as bad
from cofollow.reading.rows import spellings
from cofollow.reading.rows.columns import CELL, QUANTITY
from cofollow.reading.rows.exclusion import Exclusion
from cofollow.reading.rows.nested import is_list
from cofollow.reading.rows.read_stats import Example, ReadStats
from cofollow.reading.shards.building import FollowBatch
from cofollow.spark.dataset import Shared
from cofollow.where.condition import KEPT

_SAMPLED_FLOATS = 1000
_SAMPLED_BASKET_ROWS = 2000


class RawRows(NamedTuple):
    """Columns by role. An account may be an array of them."""

    columns: dict[str, pa.Array]
    file: str
    typed: bool  # or else text that spells integers is integers
    locate: Callable[[int], Example] | None = None  # finds a row's line
    points_may_group: bool = False  # as where a spreadsheet separates fields by semicolons


@dataclass(frozen=True)
class RowReader:
    options: HistoryOptions
    owner: str = "user"  # the role that follows are grouped by; it may be "basket"
    month_first: bool = False
    left_out: IdSet | None = None  # users
    named_actions: tuple[str, ...] = ()
    excluded: Shared[Exclusion] | None = None
    users_are_accounts: bool = False

    def follows(self, raw: RawRows, stats: ReadStats, first_basket: int) -> Iterator[FollowBatch]:
        """Rows without a user are baskets, numbered from `first_basket`."""
        rows = _Rows(raw, self.options, stats)
        if self.excluded is not None:
            rows.exclude_users(self.excluded.value)
        if self.left_out is not None:
            rows.good &= ~_is_among(rows.columns["user"], self.left_out)
        values = {} if "time" not in raw.columns else {TIME: rows.times(self.month_first)}
        users = rows.owners(self.owner, first_basket)
        row_of, accounts = rows.accounts()
        if self.excluded is not None and self.users_are_accounts:
            is_theirs = rows.excluded(accounts, self.excluded.value)
            others = np.flatnonzero(~is_theirs)
            is_theirs &= rows.good if row_of is None else rows.good[row_of]
            stats.removed += {"excluded_follows": int(is_theirs.sum())}
            row_of, accounts = others if row_of is None else row_of[others], take(accounts, others)
        if self.owner == "basket" and self.options.min_users > 1:
            values[OWNER] = rows.user_keys()
        if "order" in raw.columns:
            values[ORDER], values[FRACTION] = rows.orders()
        if "weight" in raw.columns:
            values[VALUE] = rows.weights()
        if "action" in raw.columns:
            values[ACTION] = rows.actions()
        if QUANTITY in raw.columns:
            rows.count_returns()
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
        if TIME in values:
            stats.times += TimeSpan.of(values[TIME])
            if self.options.exclude_action:
                since, until = self.options.window()
                beyond = np.count_nonzero((values[TIME] < since) | (values[TIME] >= until))
                stats.beyond_window += int(beyond) * (1 + self.options.undirected)
        stats.follows += len(accounts)
        yield FollowBatch(users, lengths, accounts, values)
        if self.options.undirected:
            stats.follows += len(accounts)
            followers = take(users, np.repeat(np.arange(len(users)), lengths))
            yield FollowBatch(accounts, np.ones(len(accounts), np.int32), followers, values)


class _Rows:
    """One batch, with a mask of the rows that have passed every check so far."""

    def __init__(self, raw: RawRows, options: HistoryOptions, stats: ReadStats) -> None:
        self.raw, self.options, self.stats = raw, options, stats
        self.columns = {
            role: column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
            for role, column in raw.columns.items()
        }
        for role, column in self.columns.items():
            if role in (*ID_ROLES, "action") or role.startswith(CELL):
                self.columns[role] = spellings.blanked(column, options.missing_words(role))
        self.good = np.ones(len(next(iter(self.columns.values()))), np.bool_)
        stats.rows += len(self.good)
        if KEPT in self.columns:
            verdicts = self.columns.pop(KEPT)
            stats.undecided += verdicts.null_count
            self._leave_out(~(to_mask(verdicts) & to_mask(verdicts.is_valid())), "where")

    def exclude_users(self, exclusion: Exclusion) -> None:
        self._leave_out(self.excluded(self.columns["user"], exclusion), "excluded")

    def excluded(self, column: pa.Array, exclusion: Exclusion) -> Array:
        column = _as_ids(column)
        is_listed, filled = np.zeros(len(column), np.bool_), np.flatnonzero(~_is_missing(column))
        is_listed[filled] = exclusion.among(take(column, filled), self.stats)
        return is_listed

    def user_keys(self) -> Array:
        column = _as_ids(self.columns["user"])
        return np.where(_is_missing(column), NO_OWNER, ids.unsorted(column).keys)

    def times(self, month_first: bool) -> Array:
        from cofollow.common.times import (  # slow to import
            FIRST_TIME,
            LAST_TIME,
            NO_TIME,
            read_times,
        )

        spelling = self.options.time_format
        times = read_times(self.columns["time"], spelling, month_first, self.stats.day_order)
        self._refuse(times == NO_TIME, bad.NOT_TIME)
        since, until = self.options.window()
        self._leave_out(((times < since) | (times >= until)) & ~self._is_barring(), "time")
        self._refuse((times < FIRST_TIME) | (times > LAST_TIME), bad.NOT_YEAR)
        return times

    def orders(self) -> tuple[Array, Array]:
        """Whole numbers are exact at any length. A fraction is in units of 2^-62."""
        from cofollow.common.times import read_numbers

        column = self.columns["order"]
        if pa.types.is_signed_integer(column.type):
            self._refuse(_is_missing(column), bad.NOT_ORDER)
            return to_numpy(column).astype(np.int64), np.zeros(len(column), np.int64)
        wholes, fractions = np.zeros((2, len(column)), np.int64)
        others = np.arange(len(column))
        if not pa.types.is_floating(column.type):
            column = column.cast(ids.TEXT).fill_null("")
            wholes, is_plain = fields.read_integers(*ids.spans(column))
            others = others[~is_plain]
        numbers, is_bad = read_numbers(take(column, others)), np.zeros(len(column), np.bool_)
        is_bad[others] = ~(np.abs(numbers) < 2**63)
        self._refuse(is_bad, bad.NOT_ORDER)
        self._refuse_grouped(self.columns["order"])
        wholes[others], rest = np.divmod(np.where(is_bad[others], 0, numbers), 1)
        fractions[others] = rest * 2**62
        return wholes, fractions

    def weights(self) -> Array:
        from cofollow.common.times import read_numbers

        weights = read_numbers(self.columns["weight"])
        weights = np.where(self._is_barring(), 1, weights)  # such a row is never weighed
        self._refuse(~((weights >= 0) & (weights < 1e200)), bad.NOT_WEIGHT)
        self._refuse_grouped(self.columns["weight"])
        self.stats.zero_weights += int((self.good & (weights == 0)).sum())
        return weights

    def count_returns(self) -> None:
        """A view or a return that is known as one may have any quantity."""
        is_return = spellings.not_above_zero(self.columns[QUANTITY]) & self.good
        if "action" in self.columns:
            is_return &= self._has_action([str(self.options.target_action)])
        self.stats.returns += int(is_return.sum())

    def actions(self) -> Array:
        encoded = self.columns["action"].cast(ids.TEXT).fill_null("").dictionary_encode()
        names, indexes = encoded.dictionary.to_pylist(), to_numpy(encoded.indices)
        self._refuse((ids.text_sizes(encoded.dictionary) == 0)[indexes], "no action")
        counts = np.bincount(indexes[self.good], minlength=len(names)).tolist()
        self.stats.actions += dict(zip(names, counts, strict=True))
        if len(self.stats.actions) > MOST_ACTIONS:
            raise CofollowError(
                f"{self.raw.file}: --action-column holds more than the limit of {MOST_ACTIONS} "
                f"actions: {listed(list(self.stats.actions))}. Is it the right column?"
            )
        return action_codes(names)[indexes]

    def owners(self, role: str, first_basket: int) -> pa.Array:
        if role not in self.columns:
            return to_arrow(first_basket + np.arange(len(self.good)))
        if role == "user" and "basket" in self.columns:  # such a row counts for the model alone
            self.good &= ~_is_missing(self.columns[role])
        owners = self._ids(self.columns[role], None, role)
        if role == "basket" and self.options.baskets_per_user:
            import pyarrow.compute as pc

            parts = [one.cast(ids.TEXT).fill_null("") for one in (self.columns["user"], owners)]
            return pc.binary_join_element_wise(*parts, pa.scalar("\0", ids.TEXT))
        if (
            role == "basket"
            and self.options.baskets_per_user is None
            and not self.stats.basket_rows
        ):
            self._look_for_shared_baskets(owners)
        return owners

    def example(self, row: int) -> Example:
        own = {role: column for role, column in self.raw.columns.items() if ":" not in role}
        own.pop(KEPT, None)
        fields = ", ".join(f"{role} {quoted(_spelt(own[role], row), 40)}" for role in own)
        place = self.raw.locate(row) if self.raw.locate else Example(self.raw.file)
        return place._replace(fields=fields)

    def accounts(self) -> tuple[Array | None, pa.Array]:
        """The accounts, and the row of each unless every row has one."""
        accounts, row_of = self.columns.get("account"), None
        if accounts is None:
            from cofollow.reading.rows.list_cells import one_hot

            cells = {r.removeprefix(CELL): c for r, c in self.columns.items() if r.startswith(CELL)}
            row_of, accounts, unreadable = one_hot(cells)
            self._refuse(unreadable, bad.NOT_CELL)
        elif is_list(accounts.type):
            lengths = accounts.value_lengths()
            lengths = to_numpy(lengths.fill_null(0) if lengths.null_count else lengths)
            row_of, accounts = np.repeat(np.arange(len(lengths)), lengths), accounts.flatten()
            row_of, accounts = self._without_missing(row_of, accounts)
        if self.options.list_separator:
            from cofollow.reading.rows.list_cells import split_cells

            listed = split_cells(accounts, self.options.list_separator)
            cell_of, accounts = self._without_missing(*listed)
            row_of = cell_of if row_of is None else row_of[cell_of]
        return row_of, self._ids(accounts, row_of, "account")

    def settled(self, column: pa.Array, role: str) -> pa.Array:
        """Only the rows that are kept decide whether IDs are text."""
        if column.type == ids.INTEGER:
            return column
        spans, source = ids.spans(column), self.columns.get(role)
        is_numeric = source is not None and _is_numeric(source.type)
        if is_numeric or not self.raw.typed or self.options.id_type == "integer":
            values, plain = fields.read_integers(*spans)
            if plain.all():
                return to_arrow(values)
        self.stats.text_roles.add(role)
        exponents, zeros = spellings.floats_among(column)
        if len(exponents):
            self.stats.exponents.setdefault(role, exponents[0].as_py())
        if len(zeros) and sum(one == role for one, _ in self.stats.point_zeros) < _SAMPLED_FLOATS:
            some = zeros.unique()[:_SAMPLED_FLOATS].to_pylist()
            self.stats.point_zeros |= {(role, int(one.removesuffix(".0"))) for one in some}
        return column

    def _without_missing(self, row_of: Array, accounts: pa.Array) -> tuple[Array, pa.Array]:
        """In a list, a missing account is only padding."""
        accounts = spellings.blanked(accounts, self.options.missing_words("account"))
        if not accounts.null_count:
            return row_of, accounts
        return row_of[to_mask(accounts.is_valid())], accounts.drop_null()

    def _is_barring(self) -> Array:
        return self._has_action(several(self.options.exclude_action))

    def _has_action(self, actions: Sequence[str]) -> Array:
        if not actions:
            return np.zeros(len(self.good), np.bool_)
        return _is_among(self.columns["action"], IdSet.of(ids.from_texts(actions))[0])

    def _refuse_grouped(self, column: pa.Array) -> None:
        if self.raw.points_may_group and column.type == ids.TEXT:
            self._refuse(spellings.matches(column, spellings.GROUPED), bad.GROUPED)

    def _look_for_shared_baskets(self, baskets: pa.Array) -> None:
        if "user" not in self.columns:
            return
        rows = np.flatnonzero(self.good)[:_SAMPLED_BASKET_ROWS]
        pairs = zip(
            *(take(one, rows).to_pylist() for one in (baskets, self.columns["user"])), strict=True
        )
        owned = [(basket, user) for basket, user in pairs if user not in (None, "")]
        users_of = Counter(basket for basket, _ in set(owned))
        self.stats.basket_rows = len(owned)
        self.stats.shared_basket_rows = sum(users_of[basket] > 1 for basket, _ in owned)

    def _ids(self, column: pa.Array, row_of: Array | None, role: str) -> pa.Array:
        """As int64 or text."""
        if not pa.types.is_signed_integer(column.type):
            column = column.cast(ids.TEXT)
            self._refuse(ids.text_sizes(column) > ids.LONGEST_ID, bad.TOO_LONG, row_of)
        self._refuse(_is_missing(column), f"no {role}", row_of)
        if column.type != ids.TEXT:
            return column if column.type == ids.INTEGER else column.cast(ids.INTEGER)
        if self.options.id_type == "integer":
            self._refuse(~fields.read_integers(*ids.spans(column))[1], bad.NOT_INTEGER, row_of)
        return column

    def _refuse(self, faulty: Array, reason: str, row_of: Array | None = None) -> None:
        if not faulty.any():
            return
        rows = np.flatnonzero(faulty) if row_of is None else np.unique(row_of[faulty])
        rows = rows[self.good[rows]]
        if len(rows):
            self.stats.note_bad(reason, len(rows), self.example(rows[0]))
            self.good[rows] = False

    def _leave_out(self, rows: Array, cause: str) -> None:
        if count := int((rows & self.good).sum()):
            self.stats.removed[f"{cause}_rows"] += count
            self.good &= ~rows


def _spelt(column: pa.Array, row: int) -> str:
    """Python's times end with the year 9999."""
    one = column.slice(row, 1)
    value = (one.cast(pa.string()) if pa.types.is_temporal(one.type) else one)[0].as_py()
    return "" if value is None else str(value)


def _as_ids(column: pa.Array) -> pa.Array:
    return column.cast(ids.INTEGER if pa.types.is_signed_integer(column.type) else ids.TEXT)


def _is_among(column: pa.Array, wanted: IdSet) -> Array:
    column = _as_ids(column)
    return ~_is_missing(column) & (wanted.locate(column) >= 0)


def _is_missing(column: pa.Array) -> Array:
    missing = to_mask(column.is_null()) if column.null_count else np.zeros(len(column), np.bool_)
    if pa.types.is_signed_integer(column.type):
        return missing
    return missing | (ids.text_sizes(column) == 0)


def _is_numeric(kind: pa.DataType) -> bool:
    kind = kind.value_type if is_list(kind) else kind
    return bool(pa.types.is_integer(kind) or pa.types.is_decimal(kind))
