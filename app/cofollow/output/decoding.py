"""Decode blocks of indexes into Arrow batches, in the input's own ID types and with names."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeVar, cast

import numpy as np
import pyarrow as pa

from cofollow.common.arrays import Array, take, to_arrow, to_numpy
from cofollow.common.record import RowKind
from cofollow.counting.data.product import Neighbors
from cofollow.counting.data.vocabulary import Vocabulary
from cofollow.data import ids
from cofollow.data.ids import IdSet
from cofollow.data.interactions import Interactions
from cofollow.data.labels import Labels
from cofollow.data.segments import Segments
from cofollow.output.writer import ResultTable
from cofollow.spark.dataset import Dataset, Shared
from cofollow.spark.runtime import Runtime

Block = TypeVar("Block")
# In a table's fields, these stand for the types of those IDs. The last is a list.
ACCOUNT, USER, ACCOUNTS = "account", "user", "accounts"
Fields = Mapping[str, pa.DataType | str]

LIST_FIELDS = {
    "account": ACCOUNT,
    "rank": pa.int32(),
    "neighbor": ACCOUNT,
    "score": pa.float64(),
    "count": pa.int64(),
}


class Indexed(NamedTuple):
    """`values[indexes]`, not yet decoded. An index of -1 is null.

    With two dimensions, each row of indexes is a list, and -1 is no part of it.
    """

    values: pa.Array
    indexes: Array


Columns = Mapping[str, Array | Indexed]


def list_columns(block: Neighbors, left: Vocabulary, right: Vocabulary) -> Columns:
    return {
        "account": Indexed(left.ids, block.account),
        "rank": block.rank,
        "neighbor": Indexed(right.ids, block.neighbor),
        "score": block.score,
        "count": block.counts,
    }


@dataclass(frozen=True)
class _Again:
    """Batches that the driver decodes each time that they are wanted."""

    batches: Callable[[], Iterator[pa.RecordBatch]]

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        return self.batches()


@dataclass(frozen=True)
class IdDecoder:
    """Makes result tables of blocks of indexes, by turning those back into IDs and names."""

    id_types: Mapping[str, pa.DataType]
    names: Shared[Labels] | None
    named: tuple[str, ...]  # the kinds of ID that have names
    batch_bytes: int
    segments: Segments | None = None  # then a table of accounts starts with a `segment`

    @classmethod
    def of(
        cls,
        runtime: Runtime,
        follows: Interactions,
        names: Labels | None,
        accounts: list[pa.Array] | None,
    ) -> "IdDecoder":
        """Only the names of `accounts` are broadcast, unless that is None."""
        segments = follows.segments
        if names and accounts is not None:
            joined = pa.concat_arrays(accounts)
            names = names.only(segments.own_ids(joined).unique() if segments else joined)
        account = segments.account_type if segments else follows.account_type.declared
        return cls(
            {ACCOUNT: account, USER: follows.user_type.declared, ACCOUNTS: pa.list_(account)},
            runtime.broadcast(names) if names else None,
            (ACCOUNT, ACCOUNTS, USER) if follows.users_are_accounts() else (ACCOUNT, ACCOUNTS),
            runtime.memory // 16,
            segments,
        )

    def table(
        self,
        name: str,
        fields: Fields,
        blocks: Dataset[Block] | list[Block],
        columns_of: Callable[[Block], Columns],
        row: RowKind = "other",
        last: Mapping[str, pa.DataType] | None = None,
    ) -> ResultTable:
        """Any names come after the `fields`, and before those that are `last`.

        Lists end with a `reason`, and each batch of them starts at a rank of 1.
        """
        are_lists = row in ("neighbor", "suggestion")
        named = {
            f"{column}_name": pa.list_(pa.string()) if str(kind) == ACCOUNTS else pa.string()
            for column, kind in fields.items()
            if self.names and str(kind) in self.named
        }
        leading = [("segment", shown_type(self.segments.values.value))] if self.segments else []
        schema = pa.schema(
            leading
            + [
                (column, self.id_types[kind] if isinstance(kind, str) else kind)
                for column, kind in fields.items()
            ]
            + [*named.items(), *(last or {}).items()]
            + [("reason", pa.string())] * are_lists
        )

        def batches(own: Iterable[Block]) -> Iterator[pa.RecordBatch]:
            spelling = _Decoding(self, schema)
            for block in own:
                columns = columns_of(block)
                if self.segments:
                    columns = _apart(columns, fields, self.segments)
                yield from spelling.batches(columns, are_lists)

        return ResultTable(
            name,
            schema,
            blocks.map_each_task(batches)
            if isinstance(blocks, Dataset)
            else _Again(lambda: batches(blocks)),
            row,
        )

    def accounts_table(
        self,
        accounts: Vocabulary,
        name: str = "accounts",
        among: IdSet | None = None,
        figures: Mapping[str, Array] | None = None,
    ) -> ResultTable:
        """`figures` are more columns, of floats."""
        by_account = {"followers": accounts.followers, **(figures or {})}

        def columns(_: None) -> Columns:
            rows = (
                np.arange(len(accounts)) if among is None else np.flatnonzero(accounts.among(among))
            )
            own = {name: column[rows] for name, column in by_account.items()}
            return {"account": Indexed(accounts.ids, rows), **own}

        fields = {"account": ACCOUNT, "followers": pa.int64()}
        fields |= dict.fromkeys(figures or (), pa.float64())
        return self.table(name, fields, [None], columns, "account")


def shown_type(values: pa.Array) -> pa.DataType:
    return pa.string() if values.type == ids.TEXT else values.type


def _apart(columns: Columns, fields: Fields, segments: Segments) -> Columns:
    """With the segment taken out of each account's ID."""
    apart = dict(columns)
    for name in (name for name, kind in fields.items() if str(kind) in (ACCOUNT, ACCOUNTS)):
        values, indexes = cast(Indexed, columns[name])
        joined = to_numpy(values)[indexes]
        own = np.where(indexes < 0, -1, segments.account_of(joined))
        apart[name] = Indexed(segments.accounts.value.ids, own)
        if indexes.ndim == 1 and "segment" not in apart:
            apart["segment"] = Indexed(segments.values.value, segments.segment_of(joined))
    return apart


class _Decoding:
    """One task's work. It casts and names each array of IDs once, however many blocks use it."""

    def __init__(self, decoder: IdDecoder, schema: pa.Schema) -> None:
        self.decoder, self.schema = decoder, schema
        self.latest: dict[str, tuple[pa.Array, pa.Array, int]] = {}

    def batches(self, given: Columns, whole_lists: bool) -> Iterator[pa.RecordBatch]:
        columns, row_bytes = [], 8 * len(self.schema)
        for field in self.schema:
            column = given[field.name if field.name in given else field.name.removesuffix("_name")]
            if isinstance(column, Indexed):
                values, longest = self._prepared(field, column.values, field.name not in given)
                row_bytes += longest * math.prod(column.indexes.shape[1:])
                column = Indexed(values, column.indexes)
            columns.append(column)
        size, start = len(columns[0].indexes if isinstance(columns[0], Indexed) else columns[0]), 0
        while start < size:
            stop = min(size, start + max(1, self.decoder.batch_bytes // row_bytes))
            while whole_lists and stop < size and given["rank"][stop] != 1:
                stop += 1
            arrays = [
                _sliced(one, start, stop, kind)
                for one, kind in zip(columns, self.schema.types, strict=True)
            ]
            yield pa.RecordBatch.from_arrays(arrays, schema=self.schema)
            start = stop

    def _prepared(self, field: pa.Field, values: pa.Array, as_names: bool) -> tuple[pa.Array, int]:
        if field.name not in self.latest or self.latest[field.name][0] is not values:
            spelt = (
                self.decoder.names.value.of(values) if as_names and self.decoder.names else values
            )
            longest = (
                0 if pa.types.is_floating(spelt.type) else int(ids.text_sizes(spelt).max(initial=0))
            )
            kind = field.type.value_type if pa.types.is_list(field.type) else field.type
            self.latest[field.name] = values, ids.as_type(spelt, kind), longest
        return self.latest[field.name][1:]


def _sliced(column: Array | Indexed, start: int, stop: int, kind: pa.DataType) -> pa.Array:
    if not isinstance(column, Indexed):
        return to_arrow(column[start:stop]).cast(kind)
    indexes = column.indexes[start:stop]
    if indexes.ndim > 1:
        ends = np.append(0, np.cumsum((indexes >= 0).sum(axis=1))).astype(np.int32)
        return pa.ListArray.from_arrays(to_arrow(ends), take(column.values, indexes[indexes >= 0]))
    has_nulls = indexes.min() < 0
    return column.values.take(
        pa.array(indexes, mask=indexes < 0) if has_nulls else to_arrow(indexes)
    )
