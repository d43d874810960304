"""The checks that each cell of a row passes, whatever its source."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from cofollow.common.arrays import Array, take, to_arrow, to_mask, to_numpy
from cofollow.common.errors import CofollowError
from cofollow.common.units import listed, quoted
from cofollow.data import ids
from cofollow.data.events import MOST_ACTIONS, action_codes
from cofollow.data.ids import IdSet
from cofollow.data.segments import key_within
from cofollow.data.values import NO_OWNER
from cofollow.kernels import fields
from cofollow.options.base import several
from cofollow.options.reading import ID_ROLES, HistoryOptions
from cofollow.reading.rows import read_stats as bad
from cofollow.reading.rows import spellings, watching
from cofollow.reading.rows.columns import CELL, QUANTITY, RATING
from cofollow.reading.rows.exclusion import Exclusion
from cofollow.reading.rows.nested import is_list
from cofollow.reading.rows.periods import periods_of
from cofollow.reading.rows.read_stats import Example, ReadStats
from cofollow.where.condition import KEPT

_SAMPLED_FLOATS = 1000
_SAMPLED_BASKET_ROWS = 2000


class RawRows(NamedTuple):
    """A batch of rows as its source read them, before any check.

    Columns by role. An account may be an array of them.
    """

    columns: dict[str, pa.Array]
    file: str
    typed: bool  # or else text that spells integers is integers
    locate: Callable[[int], Example] | None = None  # finds a row's line
    points_may_group: bool = False  # as where a spreadsheet separates fields by semicolons


class Rows:
    """One batch, with a mask of the rows that have passed every check so far."""

    def __init__(self, raw: RawRows, options: HistoryOptions, stats: ReadStats) -> None:
        self.raw, self.options, self.stats = raw, options, stats
        self.columns = {
            role: column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
            for role, column in raw.columns.items()
        }
        self._not_whole: dict[str, Array] = {}
        for role, column in self.columns.items():
            if role in ID_ROLES:
                column, self._not_whole[role] = spellings.whole_numbers(column)
            if role in (*ID_ROLES, "action", "name", "segment", RATING) or role.startswith(CELL):
                self.columns[role] = spellings.blanked(column, options.missing_words(role))
        self.good = np.ones(len(next(iter(self.columns.values()))), np.bool_)
        self.is_disliked = np.zeros(len(self.good), np.bool_)  # by its weight or its rating
        self._excluded_items: IdSet | None = None
        stats.rows += len(self.good)
        if KEPT in self.columns:
            verdicts = self.columns.pop(KEPT)
            stats.undecided += verdicts.null_count
            self._leave_out(~(to_mask(verdicts) & to_mask(verdicts.is_valid())), "where")
        if "weight" in self.columns:
            least = -np.inf if options.min_weight is None else options.min_weight
            self.is_disliked = (self._weights == 0) | (self._weights < least)

    def leave_out_users(self, users: IdSet, segments: Array | None) -> None:
        """With `segments`, they are listed by their keys within those."""
        column = _as_ids(self.columns["user"])
        if segments is not None:
            column = to_arrow(key_within(self.user_keys(), segments))
        self.good &= ~_is_among(column, users)

    def exclude_items(self, items: IdSet) -> None:
        """A row of one account goes at once, so that nothing else in it can be at fault."""
        self._excluded_items = items
        if self.options.undirected and "user" in self.columns:  # who would become an account
            self._leave_out(self._is_excluded(self.columns["user"]), "excluded_item")
        column = self.columns.get("account")
        if column is not None and not (is_list(column.type) or self.options.list_separator):
            self._leave_out(self._is_excluded(column), "excluded_item")

    def _is_excluded(self, accounts: pa.Array) -> Array:
        assert self._excluded_items is not None
        accounts = _as_ids(accounts)
        at = np.where(_is_missing(accounts), -1, self._excluded_items.locate(accounts))
        self.stats.excluded_items_met.update(np.unique(at[at >= 0]).tolist())
        return at >= 0

    def _without_excluded(self, row_of: Array, accounts: pa.Array) -> tuple[Array, pa.Array]:
        """Out of lists. A list of nothing else is as if it had never been there."""
        is_excluded = self._is_excluded(accounts)
        self.stats.removed["excluded_item_rows"] += int((is_excluded & self.good[row_of]).sum())
        self.good[np.setdiff1d(row_of[is_excluded], row_of[~is_excluded])] = False
        return row_of[~is_excluded], take(accounts, np.flatnonzero(~is_excluded))

    def judge_ratings(self, is_liked: Callable[[pa.Array], pa.Array]) -> None:
        """A row whose rating fails the test is a dislike, and one that has none is left out."""
        column, ratings = self.columns[RATING], self.ratings()
        if spellings.is_text(column.type):
            self._refuse(np.isnan(ratings) & ~_is_missing(column), bad.NOT_RATING)
        verdicts = is_liked(pa.array(ratings, mask=np.isnan(ratings)))
        self.stats.undecided += int((self.good & to_mask(verdicts.is_null())).sum())
        is_unliked = ~to_mask(verdicts.fill_null(False))
        self._leave_out(is_unliked & np.isnan(ratings), "where")
        self.is_disliked = is_unliked

    def ratings(self) -> Array:
        from cofollow.reading.rows.list_cells import read_amounts  # slow to import

        return read_amounts(self.columns[RATING])

    @cached_property
    def _weights(self) -> Array:
        from cofollow.reading.rows.list_cells import read_amounts

        return read_amounts(self.columns["weight"])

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
        self._leave_out(((times < since) | (times >= until)) & ~self.is_barring(), "time")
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
        """A dislike weighs 0."""
        weights = np.where(self.is_barring(), ~self.is_disliked, self._weights)  # never weighed
        self._refuse(~((weights >= 0) & (weights < 1e200)), bad.NOT_WEIGHT)
        self._refuse_grouped(self.columns["weight"])
        return weights

    def count_returns(self) -> None:
        """A view or a return that is known as one may have any quantity."""
        is_return = spellings.not_above_zero(self.columns[QUANTITY]) & self.good
        is_return &= ~self.is_disliked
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

    def segments(self, times: Array | None) -> tuple[Array, pa.DictionaryArray]:
        """Each row's segment, as a key and as text."""
        if period := self.options.period():
            assert times is not None
            coded = periods_of(np.where(self.good, times, 0), period)
        else:
            column = self.columns["segment"]
            if pa.types.is_nested(column.type):
                raise CofollowError(f"{self.raw.file}: --by needs one value in each row.")
            if self.raw.typed and spellings.is_text(column.type):
                self.stats.text_roles.add("segment")
            coded = column.dictionary_encode("encode")
            texts = coded.dictionary.cast(ids.TEXT).fill_null("")
            coded = pa.DictionaryArray.from_arrays(coded.indices, texts)
        indexes, sizes = to_numpy(coded.indices), ids.text_sizes(coded.dictionary)
        if not sizes.all() or sizes.max(initial=0) > ids.LONGEST_ID:
            self._refuse((sizes == 0)[indexes], "no segment")
            self._refuse((sizes > ids.LONGEST_ID)[indexes], bad.TOO_LONG)
        return ids.unsorted(coded.dictionary).keys[indexes], coded

    def note_segments(self, coded: pa.DictionaryArray) -> None:
        """Those of the rows that are kept."""
        used = np.flatnonzero(np.bincount(to_numpy(coded.indices)[self.good]))
        self.stats.segments.update(take(coded.dictionary, used).to_pylist())
        self.stats.check_segments()

    def owners(self, role: str, first_basket: int) -> pa.Array:
        """Each row's user or basket. Rows without either are numbered from `first_basket`."""
        if role not in self.columns:
            return to_arrow(first_basket + np.arange(len(self.good)))
        if role == "user" and "basket" in self.columns:  # such a row counts for the model alone
            self.good &= ~_is_missing(self.columns[role])
        owners = self._ids(self.columns[role], None, role)
        if role == "basket" and self.options.baskets_per_user:
            return self._of_each_user(owners)
        if (
            role == "basket"
            and self.options.baskets_per_user is None
            and not self.stats.basket_rows
        ):
            self._look_for_shared_baskets(owners)
        return owners

    def basket_keys(self) -> Array:
        """As the reading by basket will have them."""
        baskets = _as_ids(self.columns["basket"])
        return ids.unsorted(
            self._of_each_user(baskets) if self.options.baskets_per_user else baskets
        ).keys

    def _of_each_user(self, baskets: pa.Array) -> pa.Array:
        import pyarrow.compute as pc

        parts = [one.cast(ids.TEXT).fill_null("") for one in (self.columns["user"], baskets)]
        return pc.binary_join_element_wise(*parts, pa.scalar("\0", ids.TEXT))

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
            row_of, accounts, values = one_hot(cells)
            watching.note_cells(list(cells), values[self.good], self.stats)
            self._refuse(np.asarray(np.isnan(values).any(axis=1)), bad.NOT_CELL)
        elif is_list(accounts.type):
            lengths = accounts.value_lengths()
            lengths = to_numpy(lengths.fill_null(0) if lengths.null_count else lengths)
            row_of, accounts = np.repeat(np.arange(len(lengths)), lengths), accounts.flatten()
            accounts, is_unfit = spellings.whole_numbers(accounts)
            self._refuse(is_unfit, bad.NOT_WHOLE, row_of)
            row_of, accounts = self._without_missing(row_of, accounts)
        if self.options.list_separator:
            from cofollow.reading.rows.list_cells import split_cells

            listed = split_cells(accounts, self.options.list_separator)
            cell_of, accounts = self._without_missing(*listed)
            row_of = cell_of if row_of is None else row_of[cell_of]
        if row_of is not None and self._excluded_items is not None:
            row_of, accounts = self._without_excluded(row_of, accounts)
        return row_of, self._ids(accounts, row_of, "account")

    def settled(self, column: pa.Array, role: str) -> pa.Array:
        """Only the rows that are kept decide whether IDs are text."""
        if column.type == ids.INTEGER:
            return column
        spans, source = ids.spans(column), self.raw.columns.get(role)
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

    def is_barring(self) -> Array:
        """A mask of the rows that count for nothing, but keep their account out of a list."""
        return self.is_disliked | self._has_action(several(self.options.exclude_action))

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
        if role in self._not_whole:
            self._refuse(self._not_whole[role], bad.NOT_WHOLE)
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
    kind = kind.value_type if is_list(kind) or pa.types.is_dictionary(kind) else kind
    return bool(pa.types.is_integer(kind) or pa.types.is_decimal(kind))
