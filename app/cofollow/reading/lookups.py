"""The small inputs beside the follows: lists of IDs, and IDs with their names or categories."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from os import PathLike
from typing import Annotated, Any, Protocol, TypeAlias

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from cofollow.common import units
from cofollow.common.errors import CofollowError
from cofollow.common.record import RunRecord
from cofollow.common.units import quoted
from cofollow.data import ids
from cofollow.data.ids import IdSet
from cofollow.data.interactions import Interactions
from cofollow.data.labels import Labels
from cofollow.options.base import Options, several
from cofollow.options.kinds import Choice, Column, ListOf, Location, Text
from cofollow.options.reading import ReadingOptions, SideOptions
from cofollow.reading.rows.exclusion import Exclusion
from cofollow.reading.rows.roles import matching
from cofollow.reading.side_tables.accounts import InputAccounts
from cofollow.reading.side_tables.cells import TextCells, read_cells
from cofollow.reading.side_tables.id_lists import ListedIds, listed_accounts, listed_users
from cofollow.reading.side_tables.labelling import Labelling, labels_of
from cofollow.spark.dataset import Shared
from cofollow.spark.runtime import Runtime

IdList: TypeAlias = str | PathLike[str] | DataFrame | Iterable[str | int]
LabelTable: TypeAlias = str | PathLike[str] | DataFrame | Mapping[Any, str]
_LABEL_TABLES = {"names": "name", "catalog": "name", "categories": "category"}  # with their roles
_ID_LISTS = ("exclude_users", "exclude_items", "only_users", "only_accounts", "candidates")


class LoadedRun(Protocol):
    """What `load` returns."""

    record: RunRecord


@dataclass(frozen=True, kw_only=True)
class LookupOptions(Options):
    exclude_users: Annotated[
        IdList | None,
        Location("leave out the users in this file, which has one ID a line", filters=True),
    ] = None
    exclude_items: Annotated[
        IdList | None,
        Location("leave out the rows of the accounts in this file, such as postage", filters=True),
    ] = None
    names: Annotated[
        LabelTable | None,
        Location("a file with each account's ID and its name, to show in the result"),
    ] = None
    name_column: Annotated[
        str | int | None,
        Column("the column of --names that has the name, or without --names that of the input"),
    ] = None
    id_column: Annotated[
        str | int | None, Column("the column with the ID, in a table of names or categories")
    ] = None
    catalog: Annotated[
        LabelTable | None,
        Location(
            "a file with the ID and name of every account: each gets a list, sold or not, and no "
            "other is listed",
            filters=True,
        ),
    ] = None
    categories: Annotated[
        LabelTable | None, Location("a file with each account's ID and its category", filters=True)
    ] = None
    category_column: Annotated[
        str | int | None, Column("the column of --categories that has the category")
    ] = None
    level: Annotated[
        str,
        Choice(
            "what to count: accounts, or in their place their --categories", ("account", "category")
        ),
    ] = "account"
    only_accounts: Annotated[
        IdList | None, Location("give results only for the accounts in this file", filters=True)
    ] = None
    only_pairs: Annotated[
        str | PathLike[str] | DataFrame | None,
        Location(
            "count only the pairs of IDs in this file, also those with a count of 0", filters=True
        ),
    ] = None
    only_users: Annotated[IdList | None, Location("give lists only to the users in this file")] = (
        None
    )
    candidates: Annotated[
        IdList | None,
        Location("list only the accounts in this file, such as what is in stock", filters=True),
    ] = None
    like: Annotated[
        str | int | Sequence[str | int],
        ListOf(
            "an account's ID or name, to start from; repeat it for several",
            Text(""),
            True,
            metavar="ACCOUNT",
        ),
    ] = ()
    from_run: Annotated[
        str | PathLike[str] | DataFrame | LoadedRun | None,
        Location(
            "count nothing, and use the lists of this stored similar or after run",
            metavar="RUN",
            flag="--from",
        ),
    ] = None

    def log_name_column(self) -> str | int | None:
        """The input's own column of names, if no other table has them."""
        return None if self.given("names", "catalog") else self.name_column

    def conflicts(self) -> Iterator[str]:
        if self.names is not None and self.catalog is not None:
            yield "--catalog gives the names, so leave out --names."
        if self.id_column is not None and not self.given(*_LABEL_TABLES):
            yield "--id-column needs a table of names or categories."
        if self.category_column is not None and self.categories is None:
            yield "--category-column needs --categories."
        if self.level == "category" and self.categories is None:
            yield "--level category needs --categories."
        if self.level == "category":
            for flag in self.given("names", "name_column", "catalog"):
                yield f"With --level category, a category is its own name. Leave out {flag}."


@dataclass(frozen=True)
class Lookups:
    """What the tables beside the log say, ready for the stages."""

    excluded: Shared[Exclusion] | None = None
    excluded_items: Shared[IdSet] | None = None
    names: Labels | None = None
    categories: Labels | None = None
    accounts: Shared[IdSet] | None = None  # the wanted rows
    users: Shared[IdSet] | None = None
    candidates: Shared[IdSet] | None = None
    catalog: IdSet | None = None  # the wanted rows and the candidates are then among these
    liked: tuple[str, ...] = ()  # the ID for each --like


class SideTables:
    """The tables beside the log.

    They are read first, as that is quick to refuse. Their columns get their roles later, once the
    input's accounts can show which has the IDs. Only the two exclusions are needed before that.
    """

    def __init__(self, runtime: Runtime, options: LookupOptions, reading: ReadingOptions) -> None:
        self._runtime, self._options, self._reading = runtime, options, reading
        self._tables = {
            name: self._read(name)
            for name in (*_ID_LISTS, *_LABEL_TABLES)
            if getattr(options, name) is not None
        }
        self.excluded: Shared[Exclusion] | None = None
        if "exclude_users" in self._tables:
            heading = reading.user_column if isinstance(reading.user_column, str) else ""
            listed = _users(self._tables.pop("exclude_users"), heading)
            self.excluded = runtime.broadcast(Exclusion.of(*listed))
        self.excluded_items: Shared[IdSet] | None = None
        if "exclude_items" in self._tables:
            column = reading.columns().get("account")
            unread = InputAccounts(column if isinstance(column, str) else "", ids.from_texts([]))
            self.excluded_items = runtime.broadcast(
                IdSet.of(self._listed("exclude_items", unread))[0]
            )

    def matched(self, rows: Interactions, accounts_of: Callable[[], pa.Array]) -> Lookups:
        """`accounts_of` gives the input's accounts, and is called only if they are needed."""
        runtime, headings = self._runtime, rows.record["columns"]
        needs_accounts = self._tables.keys() - {"only_users"} or (rows.names and self._options.like)
        known = accounts_of() if needs_accounts else ids.from_texts([])
        accounts = InputAccounts(headings.get("account", ""), known.cast(ids.TEXT))
        labels, catalog = {"name": rows.names}, None
        for name, role in _LABEL_TABLES.items():
            if name in self._tables:
                keys, texts = self._labelled(name, accounts)
                labels[role] = labels_of(keys, texts, role)
                catalog = IdSet.of(keys)[0] if name == "catalog" else catalog

        if catalog is not None and self.excluded_items is not None:
            catalog = catalog.take(np.flatnonzero(self.excluded_items.value.find(catalog) < 0))

        def among_catalog(listed: IdSet | None) -> Shared[IdSet] | None:
            if catalog is not None:
                is_listed = (catalog if listed is None else listed).find(catalog) >= 0
                listed = catalog.take(np.flatnonzero(is_listed))
            return None if listed is None else runtime.broadcast(listed)

        wanted = self._accounts("only_accounts", accounts)
        liked = tuple(
            _id_of(str(one), labels["name"], accounts) for one in several(self._options.like)
        )
        if liked:
            wanted = IdSet.of(ids.from_texts(liked))[0]
        if self.excluded_items is not None and "exclude_items" in self._tables:
            items = self.excluded_items.value
            unmet = np.delete(np.arange(len(items)), list(rows.excluded_items_met))
            accounts.refuse_near_misses(items.take(unmet).ids().cast(ids.TEXT), "--exclude-items")
        return Lookups(
            self.excluded,
            self.excluded_items,
            labels["name"],
            labels.get("category"),
            among_catalog(wanted),
            self._only_users(headings.get("user", "")),
            among_catalog(self._accounts("candidates", accounts)),
            catalog,
            liked,
        )

    def take_categories(self, rows: Interactions, accounts_of: Callable[[], pa.Array]) -> Labels:
        """For --level category. The other tables will then be matched with the categories."""
        own = copy(self)
        own._tables = {
            name: self._tables.pop(name)
            for name in ("categories", "exclude_items")
            if name in self._tables
        }
        categories = own.matched(rows, accounts_of).categories
        assert categories is not None
        return categories

    def _read(self, name: str) -> list[TextCells]:
        given, options = getattr(self._options, name), self._options
        is_list = name in _ID_LISTS
        if isinstance(given, Mapping) and not is_list:
            labels = [str(one or "") for one in given.values()]
            columns = [ids.from_texts(list(map(ids.spelling, given))), ids.from_texts(labels)]
            return [TextCells("the dict", (), columns, False)]
        if not isinstance(given, str | PathLike | DataFrame):
            return [
                TextCells("the list", (), [ids.from_texts(list(map(ids.spelling, given)))], False)
            ]
        named = [options.id_column, options.name_column, options.category_column]
        if is_list:
            named = [self._reading.user_column, self._reading.columns().get("account")]
        side = SideOptions(
            encoding=self._reading.encoding,
            headings=tuple(one for one in named if isinstance(one, str)),
            is_list=is_list,
        )
        tables = read_cells(self._runtime.spark, given, side)
        may_be_empty = name.startswith("exclude_")  # nobody may have asked to be deleted yet
        if not (any(map(len, tables)) or isinstance(given, DataFrame) or may_be_empty):
            raise CofollowError(f"{given} is empty.", "missing_input")
        return tables

    def _labelled(self, name: str, accounts: InputAccounts) -> tuple[pa.Array, pa.Array]:
        options, role = self._options, _LABEL_TABLES[name]
        missing = self._reading.missing_words(role)
        column = options.name_column if role == "name" else options.category_column
        wanted = Labelling(
            role, self._id_column(name), column, accounts, missing, name == "catalog"
        )
        if isinstance(getattr(options, name), Mapping):
            wanted = replace(wanted, id_column=1, label_column=2)
        *columns, described = zip(*map(wanted.read, self._tables[name]), strict=True)
        keys, texts = map(pa.concat_arrays, columns)
        accounts.refuse_near_misses(keys, options.flag(name))
        share = 1000 * int(accounts.found_in(keys).sum()) // max(len(accounts.ids), 1) / 10
        self._runtime.announce(
            f"{self._tables[name][0].name}: {'; '.join(described)}. It has {share:g}% of the "
            "input's accounts."
        )
        return keys, texts

    def _id_column(self, name: str) -> str | int | None:
        """Names and categories share the option, and only one of the tables may need it."""
        asked = self._options.id_column

        def has_heading(table: str) -> bool:
            rows = (one.header or one.first_row() for one in self._tables.get(table, ()))
            return any(matching(row, str(asked)) for row in rows)

        is_for_another = any(map(has_heading, _LABEL_TABLES)) and not has_heading(name)
        return None if isinstance(asked, str) and is_for_another else asked

    def _accounts(self, name: str, accounts: InputAccounts) -> IdSet | None:
        if name not in self._tables:
            return None
        listed = self._listed(name, accounts)
        accounts.refuse_near_misses(listed, self._options.flag(name))
        return IdSet.of(listed)[0]

    def _listed(self, name: str, accounts: InputAccounts) -> pa.Array:
        return _joined([listed_accounts(one, accounts) for one in self._tables[name]]).ids

    def _only_users(self, heading: str) -> Shared[IdSet] | None:
        if "only_users" not in self._tables:
            return None
        users = IdSet.of(_users(self._tables["only_users"], heading).ids)[0]
        if self.excluded is not None:
            users = users.take(np.flatnonzero(self.excluded.value.listed.find(users) < 0))
        return self._runtime.broadcast(users)


def _id_of(liked: str, names: Labels | None, accounts: InputAccounts) -> str:
    """A name serves where it is no account's ID, and only one account of the input has it."""
    if names is None or accounts.has(liked):
        return liked
    import pyarrow.compute as pc

    found = accounts.ids.filter(pc.equal(names.of(accounts.ids), liked)).to_pylist()
    if len(found) > 1:
        raise CofollowError(
            f"--like {quoted(liked)} is the name of {len(found):,} accounts: "
            f"{units.listed(found, 20)}. Pass one of those IDs."
        )
    return str(found[0]) if found else liked


def read_users(spark: SparkSession, frame: DataFrame) -> IdSet:
    return IdSet.of(_users(read_cells(spark, frame, SideOptions(is_list=True)), "").ids)[0]


def _users(tables: list[TextCells], heading: str) -> ListedIds:
    return _joined([listed_users(one, heading) for one in tables])


def _joined(lists: list[ListedIds]) -> ListedIds:
    every = [ListedIds(ids.from_texts([]), np.empty(0, np.bool_)), *lists]
    listed, masks = zip(*every, strict=True)
    return ListedIds(pa.concat_arrays(listed), np.concatenate(masks))
