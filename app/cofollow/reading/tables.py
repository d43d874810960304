"""Read typed rows into follows: Parquet, DataFrames and JSON Lines."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cofollow.errors import CofollowError
from cofollow.kernels import fields
from cofollow.kernels.jit import Array
from cofollow.options import Options
from cofollow.reading import columns, ids
from cofollow.reading import findings as bad
from cofollow.reading.findings import Findings
from cofollow.reading.shard import Rows
from cofollow.reading.streams import check_utf8
from cofollow.units import quoted


@dataclass(frozen=True)
class Shape:
    """Which named columns hold the follows. Baskets have no user."""

    layout: str
    user: str | None
    account: str
    user_type: pa.DataType | None = None
    account_type: pa.DataType | None = None

    def names(self) -> list[str]:
        return [self.account] if self.user is None else [self.user, self.account]

    def describe(self) -> str:
        user = "" if self.user is None else f", user in column {quoted(self.user)}"
        return f"{self.layout}{user}, account in column {quoted(self.account)}"


def shape_of(schema: pa.Schema, options: Options, name: str) -> Shape:
    if options.layout == "baskets" or (len(schema) == 1 and _is_list(schema[0].type)):
        user, account = None, schema[columns.find_account_column(schema.names, options, name)]
    else:
        user, account = (schema[at] for at in columns.find_columns(schema.names, options, name))
    listed = _is_list(account.type)
    layout = "baskets" if user is None else "lists" if listed else "edges"
    if (user is None and not listed) or options.layout not in (None, layout):
        raise CofollowError(
            f"{name}: column {quoted(account.name)} holds {'arrays' if listed else 'single IDs'}, "
            f"which does not fit --layout {options.layout}."
        )
    account_type = _id_type(account.type.value_type if listed else account.type, account.name, name)
    if user is None:
        return Shape(layout, None, account.name, None, account_type)
    return Shape(
        layout, user.name, account.name, _id_type(user.type, user.name, name), account_type
    )


def json_shape(sample: str, options: Options, name: str) -> Shape:
    first = re.split(r"[\r\n]", sample.lstrip(), maxsplit=1)[0]
    try:
        record = dict(json.loads(first).items())
    except (ValueError, AttributeError, RecursionError):
        raise CofollowError(
            f"{name} looks like JSON, but not JSON Lines. Write one object a line, such as "
            '{"user": 1, "account": 2}, or pass --delimiter if it is plain text.'
        ) from None
    kinds = {key: pa.list_(ids.TEXT) if type(v) is list else ids.TEXT for key, v in record.items()}
    shape = shape_of(pa.schema(kinds), options, name)
    return Shape(shape.layout, shape.user, shape.account)


def parse_json(
    chunks: Iterable[bytes], shape: Shape, name: str, id_type: str | None, found: Findings
) -> Iterator[Rows]:
    for chunk in chunks:
        check_utf8(chunk)
        users, accounts = [], []
        for line in chunk.splitlines():
            text = line.decode("utf-8-sig").strip()
            if not text:
                continue
            try:
                user, listed = _json_follows(json.loads(text), shape)
            except (ValueError, TypeError, AttributeError, RecursionError):
                found.rows += 1
                found.note_bad(bad.NOT_JSON, 1, name, text)
                continue
            users.append(user)
            accounts.append(listed)
        flat = _json_ids([account for listed in accounts for account in listed])
        offsets = np.cumsum([0, *map(len, accounts)])
        table = {shape.account: pa.LargeListArray.from_arrays(offsets, flat)}
        if shape.user is not None:
            table[shape.user] = _json_ids(users)
        yield parse_batch(pa.record_batch(table), shape, name, id_type, found)


def parse_batch(
    batch: pa.RecordBatch, shape: Shape, name: str, id_type: str | None, found: Findings
) -> Rows:
    found.rows += len(batch)
    accounts, lengths = batch[shape.account], np.ones(len(batch), np.int64)
    if _is_list(accounts.type):
        lengths = pc.list_value_length(accounts).fill_null(0).to_numpy().astype(np.int64)
        accounts = accounts.flatten()
    row_of = np.repeat(np.arange(len(batch)), lengths)
    good = np.ones(len(batch), np.bool_)

    def checked(column: pa.Array, rows: Array, missing: str) -> pa.Array:
        column, faults = _as_ids(column, id_type, missing)
        for reason, faulty in faults.items():
            newly = np.unique(rows[faulty & good[rows]])
            if len(newly):
                example = batch.select(shape.names()).slice(newly[0], 1).to_pylist()[0]
                found.note_bad(reason, len(newly), name, json.dumps(example, default=str))
                good[newly] = False
        return column

    users = pa.nulls(0, ids.INTEGER)
    if shape.user is not None:
        users = checked(batch[shape.user], np.arange(len(batch)), bad.NO_USER)
    accounts = checked(accounts, row_of, bad.NO_ACCOUNT)
    if not good.all():
        users = users.filter(good) if len(users) else users
        accounts, lengths = accounts.filter(good[row_of]), lengths[good]
    return Rows(users, lengths, accounts)


def _as_ids(
    column: pa.Array, id_type: str | None, missing: str
) -> tuple[pa.Array, dict[str, Array]]:
    """IDs as int64 or text, and for each fault the entries that have it."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if pa.types.is_signed_integer(column.type) and id_type != "text":
        absent = column.is_null().to_numpy(zero_copy_only=False)
        return column.cast(ids.INTEGER).fill_null(0), {missing: absent}
    numeric = pa.types.is_integer(column.type) or pa.types.is_decimal(column.type)
    column = column.cast(ids.TEXT).fill_null("")
    text, starts, ends = ids.spans(column)
    faults = {missing: ends == starts, bad.TOO_LONG: ends - starts > ids.LONGEST_ID}
    if id_type == "integer" or (numeric and id_type is None):
        values, plain = fields.read_integers(text, starts, ends)
        if id_type == "integer" or (plain | faults[missing]).all():
            return ids.to_arrow(values), {**faults, bad.NOT_INTEGER: ~plain}
    return column, faults


def _is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _id_type(kind: pa.DataType, column: str, name: str) -> pa.DataType | None:
    """The type that results keep. None leaves it to the values."""
    if pa.types.is_dictionary(kind):
        kind = kind.value_type
    if pa.types.is_signed_integer(kind) or (pa.types.is_decimal(kind) and kind.scale == 0):
        return kind
    if kind in (pa.string(), pa.large_string(), pa.string_view()):
        return pa.string()
    if pa.types.is_unsigned_integer(kind) or pa.types.is_null(kind):
        return None
    raise CofollowError(
        f"{name}: column {quoted(column)} holds {kind}, and IDs must be integers or strings. "
        "Cast it, or pass --user-column and --account-column."
    )


def _json_follows(record: dict[str, Any], shape: Shape) -> tuple[Any, list[Any]]:
    values = {key.casefold(): value for key, value in record.items()} | record
    user, account = (
        values.get(key, values.get(key.casefold())) for key in (shape.user or "", shape.account)
    )
    listed = account if type(account) is list else [account]
    if account is None and shape.layout != "edges" and shape.account in values:
        listed = []
    for value in (user, *listed):
        if type(value) is str:
            value.encode()  # JSON can spell half a character
        elif value is not None and type(value) is not int:
            raise TypeError
    return user, listed


def _json_ids(values: list[Any]) -> pa.Array:
    if all(value is None or (type(value) is int and -(2**63) <= value < 2**63) for value in values):
        return pa.array(values, ids.INTEGER)
    return pa.array([None if value is None else str(value) for value in values], ids.TEXT)
