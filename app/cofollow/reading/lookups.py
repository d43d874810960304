"""The small inputs beside the follows: lists of IDs, and IDs with their names or categories."""

import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import IO, Annotated, Any, Protocol, TypeAlias

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from cofollow.common.arrays import take, to_mask
from cofollow.common.errors import CofollowError
from cofollow.common.record import RunRecord
from cofollow.common.units import format_size, quoted
from cofollow.data import ids
from cofollow.data.ids import IdSet
from cofollow.data.labels import Labels
from cofollow.options.base import Options, several
from cofollow.options.kinds import Column, ListOf, Location, Text
from cofollow.reading.id_lists import id_column, in_quotes, text_ids
from cofollow.reading.lookup_text import Label, label_column, text_labels, unquoted
from cofollow.reading.rows.exclusion import Exclusion
from cofollow.reading.sources.opening import list_files, open_table
from cofollow.reading.text import streams
from cofollow.spark.dataset import Shared
from cofollow.spark.frames import to_table
from cofollow.spark.runtime import Runtime
from cofollow.storage.paths import DataFile, resolve

LARGEST_LOOKUP = 256_000_000
IdList: TypeAlias = str | PathLike[str] | DataFrame | Iterable[str | int]
LabelTable: TypeAlias = str | PathLike[str] | DataFrame | Mapping[Any, str]
Wanted: TypeAlias = str | Label  # the IDs of a role alone, or accounts with their labels


class LoadedRun(Protocol):
    """What `load` returns."""

    record: RunRecord


@dataclass(frozen=True, kw_only=True)
class LookupOptions(Options):
    exclude_users: Annotated[
        IdList | None,
        Location("leave out the users in this file, which has one ID a line", filters=True),
    ] = None
    names: Annotated[
        LabelTable | None,
        Location("a file with each account's ID and its name, to show in the result"),
    ] = None
    name_column: Annotated[str | int | None, Column("the column of --names that has the name")] = (
        None
    )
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
    only_accounts: Annotated[
        IdList | None, Location("give results only for the accounts in this file", filters=True)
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
            "an account to start from; repeat it for several", Text(""), True, metavar="ACCOUNT"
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

    def conflicts(self) -> Iterator[str]:
        if self.names is not None and self.catalog is not None:
            yield "--catalog gives the names, so leave out --names."
        if self.name_column is not None and self.names is None and self.catalog is None:
            yield "--name-column needs --names."
        if self.category_column is not None and self.categories is None:
            yield "--category-column needs --categories."


@dataclass(frozen=True)
class Lookups:
    excluded: Shared[Exclusion] | None
    names: Labels | None
    categories: Labels | None
    accounts: Shared[IdSet] | None  # the wanted rows
    users: Shared[IdSet] | None
    candidates: Shared[IdSet] | None
    catalog: IdSet | None = None  # the wanted rows and the candidates are then among these

    @classmethod
    def read(cls, runtime: Runtime, options: LookupOptions, encoding: str) -> "Lookups":
        spark, excluded = runtime.spark, None
        if options.exclude_users is not None:
            excluded = runtime.broadcast(read_exclusion(spark, options.exclude_users, encoding))

        def labels(given: LabelTable | None, label: Label) -> Labels | None:
            return None if given is None else read_labels(spark, given, encoding, label)

        def listed(given: IdList | None, role: str) -> Shared[IdSet] | None:
            if given is None:
                return None
            found = read_ids(spark, given, encoding, role)
            if excluded and role == "user":
                found = found.take(np.flatnonzero(excluded.value.listed.find(found) < 0))
            return runtime.broadcast(found)

        def accounts(given: IdList | None) -> Shared[IdSet] | None:
            if catalog is None:
                return listed(given, "account")
            own = catalog if given is None else read_ids(spark, given, encoding, "account")
            return runtime.broadcast(catalog.take(np.flatnonzero(own.find(catalog) >= 0)))

        name, catalog = Label("name", options.name_column), None
        names = labels(options.names, name)
        if options.catalog is not None:
            keys, texts = _label_rows(spark, options.catalog, encoding, name)
            names, catalog = _labels(keys, texts, name), IdSet.of(keys)[0]
        return cls(
            excluded,
            names,
            labels(options.categories, Label("category", options.category_column)),
            accounts(several(options.like) or options.only_accounts),
            listed(options.only_users, "user"),
            accounts(options.candidates),
            catalog,
        )


def read_ids(spark: SparkSession, given: IdList, encoding: str, role: str) -> IdSet:
    entries = _entries(spark, given, encoding, role)
    if not len(entries) and isinstance(given, str | PathLike):
        raise CofollowError(f"{given} is empty.", "missing_input")
    return IdSet.of(unquoted(entries))[0]


def read_exclusion(spark: SparkSession, given: IdList, encoding: str) -> Exclusion:
    """It may be empty, until someone has asked to be deleted."""
    entries = _entries(spark, given, encoding, "user")
    spelt = unquoted(entries)
    return Exclusion.of(spelt, ids.text_sizes(spelt) == ids.text_sizes(entries))


def _entries(spark: SparkSession, given: IdList, encoding: str, role: str) -> pa.Array:
    """The IDs of users or of accounts. Those that are known to be whole stand in quotes."""
    if not isinstance(given, str | PathLike | DataFrame):
        return in_quotes(pa.array(list(map(ids.spelling, given)), ids.TEXT))
    parts = [column for [column] in _parts(spark, given, encoding, role)]
    return pa.concat_arrays([ids.from_texts([]), *parts])


def read_labels(spark: SparkSession, given: LabelTable, encoding: str, label: Label) -> Labels:
    """Each ID's name or category."""
    return _labels(*_label_rows(spark, given, encoding, label), label)


def _label_rows(
    spark: SparkSession, given: LabelTable, encoding: str, label: Label
) -> tuple[pa.Array, pa.Array]:
    if isinstance(given, Mapping):
        keys = pa.array(list(map(ids.spelling, given)), ids.TEXT)
        labels = pa.array([str(one or "") for one in given.values()], ids.TEXT)
    else:
        parts = _parts(spark, given, encoding, label)
        if not any(len(part[0]) for part in parts) and not isinstance(given, DataFrame):
            raise CofollowError(f"{given} is empty.", "missing_input")
        keys, labels = map(pa.concat_arrays, zip(*parts, strict=True))
    return keys, labels


def _labels(keys: pa.Array, labels: pa.Array, label: Label) -> Labels:
    if not (filled := ids.text_sizes(labels) > 0).all():
        keys, labels = (take(one, np.flatnonzero(filled)) for one in (keys, labels))
    distinct, indexes = IdSet.of(keys, keep_text=False)
    row_of = np.empty(len(distinct), np.int64)
    row_of[indexes] = np.arange(len(keys))
    for row in np.flatnonzero(row_of[indexes] != np.arange(len(keys))):
        one, other = labels[row].as_py(), labels[row_of[indexes[row]]].as_py()
        if one != other:
            raise CofollowError(
                f"The ID {quoted(keys[row].as_py())} has more than one {label.noun}: "
                f"{quoted(one)} and {quoted(other)}. Keep one."
            )
    return Labels(distinct, take(labels, row_of))


def _parts(
    spark: SparkSession, given: str | PathLike[str] | DataFrame, encoding: str, wanted: Wanted
) -> list[list[pa.Array]]:
    name = "the DataFrame" if isinstance(given, DataFrame) else str(given)
    frame = given if isinstance(given, DataFrame) else open_table(spark, name)
    if frame is not None:
        return [_typed(to_table(frame), name, wanted)]
    files = list_files(spark, name)
    if sum(file.size for file in files) > LARGEST_LOOKUP:
        raise _too_large(name)
    parts: list[list[pa.Array]] = []
    for file in files:
        path = resolve(spark, file.path if ":/" in file.path else f"file:{file.path}")
        with streams.as_user_error(file.name, encoding):
            parts += file_columns(file, io.BytesIO(path.read_bytes()), encoding, wanted)
    return parts


def file_columns(
    file: DataFile, raw: IO[bytes], encoding: str, wanted: Wanted
) -> Iterator[list[pa.Array]]:
    if streams.is_parquet(raw, file.name):
        import pyarrow.parquet as pq

        yield _typed(pq.read_table(raw), file.name, wanted)
        return
    sample, _ = streams.read_text(raw, file, encoding, 1 << 17)
    raw.seek(0)
    chunks, size = streams.whole_lines(streams.decoded(raw, file.path, encoding), file.name), 0
    if isinstance(wanted, Label):
        parts = text_labels(sample, chunks, file.name, wanted)
    else:
        parts = ([column] for column in text_ids(sample, chunks, file.name, wanted))
    for columns in parts:
        size += sum(int(ids.text_sizes(column).sum()) for column in columns)
        if size > LARGEST_LOOKUP:
            raise _too_large(file.name)
        yield columns


def _typed(table: pa.Table, name: str, wanted: Wanted) -> list[pa.Array]:
    if not isinstance(wanted, Label):
        column = table.column(id_column(table.column_names, wanted, name))
        return [in_quotes(column.combine_chunks().cast(ids.TEXT).drop_null())]
    if table.num_columns < 2:
        raise CofollowError(f"{name} needs an ID and a {wanted.noun} in its first two columns.")
    chosen = [0, label_column(table.column_names, *wanted, name)]
    columns = [table.column(at).combine_chunks().cast(ids.TEXT) for at in chosen]
    rows = np.flatnonzero(to_mask(columns[0].is_valid()))
    return [take(column, rows).fill_null("") for column in columns]


def _too_large(name: str) -> CofollowError:
    limit = format_size(LARGEST_LOOKUP)
    return CofollowError(f"{name} is past the limit of {limit} for a lookup file.", "over_budget")
