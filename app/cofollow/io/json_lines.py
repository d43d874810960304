"""Read JSON Lines. Arrow's reader cannot: it stops where an ID turns from a number into text."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import pyarrow as pa

from cofollow.data import ids
from cofollow.errors import CofollowError
from cofollow.io import read_stats as bad
from cofollow.io.read_stats import ReadStats
from cofollow.io.rows import RawRows
from cofollow.io.streams import check_utf8
from cofollow.io.tables import TableColumns, table_columns
from cofollow.options.reading import ReadingOptions

_OPENING = re.compile(r'\{\s*("|$)|\[\s*([{\["]|$)')
_ID_ROLES = ("user", "account", "basket")


def looks_like_json(sample: str) -> bool:
    lines = filter(None, map(str.strip, sample.splitlines()))
    first = next((line for line in lines if not line.startswith(("#", "//", "```"))), "")
    return bool(_OPENING.match(first))


def json_columns(
    sample: str, options: ReadingOptions, name: str, partition: Sequence[str]
) -> TableColumns:
    first = re.split(r"[\r\n]", sample.lstrip(), maxsplit=1)[0]
    try:
        record = dict(json.loads(first).items())
    except (ValueError, AttributeError, RecursionError):
        raise CofollowError(
            f"{name} looks like JSON, but not JSON Lines. Write one object a line, such as "
            '{"user": 1, "account": 2}, or pass --delimiter if it is plain text.'
        ) from None
    kinds = {key: pa.list_(ids.TEXT) if type(v) is list else ids.TEXT for key, v in record.items()}
    return replace(table_columns(pa.schema(kinds), options, name, partition), id_types={})


def parse_json(
    chunks: Iterable[bytes], table: TableColumns, name: str, stats: ReadStats
) -> Iterator[RawRows]:
    keys = table.selection.named()
    for chunk in chunks:
        check_utf8(chunk)
        rows, lines = [], []
        for line in filter(None, (one.decode("utf-8-sig").strip() for one in chunk.splitlines())):
            try:
                rows.append(_values(json.loads(line), keys, table.layout))
                lines.append(line)
            except (ValueError, TypeError, AttributeError, RecursionError):
                stats.rows += 1
                stats.note_bad(bad.NOT_JSON, 1, name, line)
        if rows:
            columns = {role: _column([row[role] for row in rows]) for role in keys}
            yield RawRows(columns, name, True, lines.__getitem__)


def _values(record: dict[str, object], keys: dict[str, str], layout: str) -> dict[str, object]:
    record = {key.casefold(): value for key, value in record.items()} | record
    values = {role: record.get(key, record.get(key.casefold())) for role, key in keys.items()}
    if values.get("account", "") is None and (layout == "edges" or keys["account"] not in record):
        values["account"] = ""  # a bad row, where a null list is only an empty one
    for role, value in values.items():
        for one in value if isinstance(value, list) and role == "account" else [value]:
            if isinstance(one, str):
                one.encode()  # JSON can spell half a character
            elif role in _ID_ROLES and one is not None and type(one) is not int:
                raise TypeError
        if role not in _ID_ROLES and not isinstance(value, str | None):
            values[role] = json.dumps(value)
    return values


def _column(values: Sequence[object]) -> pa.Array:
    if any(isinstance(value, list) for value in values):
        lists = [value if isinstance(value, list) else [value] for value in values]
        offsets = pa.array([0, *map(len, lists)]).to_numpy().cumsum()
        return pa.LargeListArray.from_arrays(offsets, _column([v for one in lists for v in one]))
    if all(value is None or (type(value) is int and -(2**63) <= value < 2**63) for value in values):
        return pa.array(values, ids.INTEGER)
    return pa.array([None if value is None else str(value) for value in values], ids.TEXT)
