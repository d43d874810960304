"""Read JSON Lines. Arrow's reader cannot: it stops where an ID turns from a number into text."""

import json
import re
import shlex
from collections import ChainMap
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa

from cofollow.common.errors import CofollowError
from cofollow.data import ids
from cofollow.options.reading import ID_ROLES, ReadingOptions, SideOptions
from cofollow.reading.rows import read_stats as bad
from cofollow.reading.rows.columns import CELL, is_asked_for
from cofollow.reading.rows.nested import Path, inner_fields, is_list
from cofollow.reading.rows.read_stats import Example, ReadStats
from cofollow.reading.rows.row_checks import RawRows
from cofollow.reading.rows.table_columns import TableColumns, table_columns
from cofollow.reading.text.streams import check_utf8

_OPENING = re.compile(r'\{\s*("|$)|\[\s*([{\["]|$)')
_SAMPLED_RECORDS = 1000
_ABSENT = object()


def looks_like_json(sample: str) -> bool:
    lines = filter(None, map(str.strip, sample.splitlines()))
    first = next((line for line in lines if not line.startswith(("#", "//", "```"))), "")
    return bool(_OPENING.match(first))


def json_columns(
    sample: str, options: ReadingOptions, name: str, partition: Sequence[str]
) -> TableColumns:
    first, *others = re.split(r"[\r\n]", sample.lstrip())
    if re.match(r"\s*\[\s*\{", sample):
        raise CofollowError(
            f"{name} is one JSON array, and not JSON Lines. Convert it: python3 -c 'import json, "
            "sys; [print(json.dumps(row)) for row in json.load(sys.stdin)]' "
            f"<{shlex.quote(name)} >rows.jsonl"
        )
    try:
        record = dict(json.loads(first).items())
        fields = dict(zip(record, map(_type_of, record.values()), strict=True))
    except (ValueError, AttributeError, RecursionError):
        raise CofollowError(
            f"{name} looks like JSON, but not JSON Lines. Write one object a line, such as "
            '{"user": 1, "account": 2}, or pass --delimiter if it is plain text.'
        ) from None
    # What options name may be missing from the first record.
    if options.where or options.columns() or isinstance(options, SideOptions):
        for line in others[:_SAMPLED_RECORDS]:
            with suppress(ValueError, AttributeError, RecursionError):
                _add_asked_for(json.loads(line), fields, options)
    table = table_columns(pa.schema(fields), options, name, partition)
    arrays = {role: kind for role, kind in table.tested.items() if is_list(kind)}
    return replace(table, id_types={}, tested=dict.fromkeys(arrays, pa.list_(ids.TEXT)))


def parse_json(
    chunks: Iterable[bytes], table: TableColumns, name: str, start: int, stats: ReadStats
) -> Iterator[RawRows]:
    paths = {role: (name,) for role, name in table.selection.named().items()} | table.paths
    number = 0
    for chunk in chunks:
        check_utf8(chunk)
        rows, numbers = [], []
        for raw in chunk.splitlines():
            number += 1
            try:
                if line := raw.decode("utf-8-sig").strip():
                    rows.append(_values(json.loads(line), paths, table))
                    numbers.append(number)
            except (ValueError, TypeError, AttributeError, RecursionError):
                stats.rows += 1
                stats.note_bad(bad.NOT_JSON, 1, Example(name, number, start))
        stats.lines[name, start] = number
        if rows:
            columns = {role: _column([row[role] for row in rows]) for role in paths}
            yield RawRows(columns, name, True, partial(_locate, name, numbers, start))


def _locate(name: str, numbers: list[int], start: int, row: int) -> Example:
    return Example(name, numbers[row], start)


def _type_of(value: object) -> pa.DataType:
    """Only its shape: all single values are text."""
    if isinstance(value, dict):
        return pa.struct({key: _type_of(one) for key, one in value.items()})
    if isinstance(value, list):
        objects = [one for one in value if isinstance(one, dict)]
        return pa.list_(_type_of(dict(ChainMap(*objects))) if objects else ids.TEXT)
    return ids.TEXT


def _add_asked_for(
    record: dict[str, object], fields: dict[str, pa.DataType], options: ReadingOptions
) -> None:
    for key, value in record.items():
        if key not in fields and any(key.lower() == one.lower() for one in fields):
            continue
        field = pa.field(key, _type_of(value))
        if (is_asked_for(key, options) or isinstance(options, SideOptions)) and value is not None:
            known = fields.get(key, ids.TEXT)
            fields[key] = field.type if known == ids.TEXT else known
        for path, _ in inner_fields([field]):
            if is_asked_for(".".join(path), options):
                fields[key] = _merged(fields.get(key, ids.TEXT), field.type)


def _merged(one: pa.DataType, other: pa.DataType) -> pa.DataType:
    if is_list(one) and is_list(other):
        return pa.list_(_merged(one.value_type, other.value_type))
    if not (pa.types.is_struct(one) and pa.types.is_struct(other)):
        return other if one == ids.TEXT else one
    fields = {field.name: field.type for field in one}
    return pa.struct(fields | {f.name: _merged(fields.get(f.name, f.type), f.type) for f in other})


def _at(value: Any, path: Path) -> Any:
    """Keys match in any letter case."""
    for depth, key in enumerate(path):
        if isinstance(value, list) and depth:
            return [
                None if (found := _at(one, path[depth:])) is _ABSENT else found for one in value
            ]
        if depth and not isinstance(value, dict):
            return _ABSENT
        found = value.get(key, _ABSENT)
        if found is _ABSENT:
            found = next((v for k, v in value.items() if k.casefold() == key.casefold()), _ABSENT)
        value = found
    return value


def _values(record: object, paths: dict[str, Path], table: TableColumns) -> dict[str, object]:
    values: dict[str, object] = {}
    for role, path in paths.items():
        value = _at(record, path)
        if role == "account" and (value is _ABSENT or (value is None and table.layout == "edges")):
            value = ""  # a bad row, where a null list is only an empty one
        if isinstance(value, list) and (role == "account" or role in table.tested):
            values[role] = [_single(one, role) for one in value]
        else:
            values[role] = _single(None if value is _ABSENT else value, role)
    return values


def _single(value: object, role: str) -> object:
    if isinstance(value, str):
        value.encode()  # JSON can spell half a character
    elif isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return int(value) if role in ID_ROLES or role.startswith(CELL) else json.dumps(value)
    elif value is not None and type(value) is not int:
        if role in ID_ROLES:
            raise TypeError
        return json.dumps(value)
    return value


def _column(values: Sequence[object]) -> pa.Array:
    if any(isinstance(value, list) for value in values):
        lists = [value if isinstance(value, list) else [value] for value in values]
        offsets = pa.array([0, *map(len, lists)]).to_numpy().cumsum()
        nulls = pa.array([value is None for value in values])
        inside = _column([value for one in lists for value in one])
        return pa.LargeListArray.from_arrays(offsets, inside, mask=nulls)
    if all(value is None or (type(value) is int and -(2**63) <= value < 2**63) for value in values):
        return pa.array(values, ids.INTEGER)
    return pa.array([None if value is None else str(value) for value in values], ids.TEXT)
