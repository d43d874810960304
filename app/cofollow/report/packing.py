"""Pack a result's rows and its accounts into the page. templates/data.js unpacks them."""

import base64
import json
import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from cofollow.common.arrays import Array, narrowed, take, to_mask, to_numpy
from cofollow.data import ids
from cofollow.report.columns import ShownColumn

PAGE_ROWS, PAGE_BYTES = 300_000, 10_000_000
_MOST_TEXT_BYTES = 3 * PAGE_BYTES  # of IDs and names, past which packing them is not worth trying
Known = tuple[str, str | None, int | None]  # an ID, its name and its followers


class Packed(NamedTuple):
    text: str  # base64
    rows: int  # that fitted
    accounts: int  # likewise


def packed(
    rows: pa.Table, columns: list[ShownColumn], accounts: pa.Table, first: Sequence[Known]
) -> Packed:
    """As many of the first rows and accounts as fit. The `first` accounts keep their places."""
    share = min(1.0, _MOST_TEXT_BYTES / max(_text_bytes(rows), _text_bytes(accounts), 1))
    while True:
        kept = whole_lists(rows, int(len(rows) * share)), accounts[: int(len(accounts) * share)]
        text = base64.b64encode(zlib.compress(_content(kept[0], columns, kept[1], first), 1))
        if len(text) <= PAGE_BYTES or not any(map(len, kept)):
            return Packed(text.decode(), *map(len, kept))
        share *= 0.95 * PAGE_BYTES / len(text)


def whole_lists(rows: pa.Table, most: int) -> pa.Table:
    """The first rows, without a list that they would cut short."""
    if len(rows) > most and "neighbor" in rows.column_names:
        most = int(np.flatnonzero(to_numpy(_column(rows[: most + 1], "rank")) == 1)[-1])
    return rows[:most]


def _text_bytes(table: pa.Table) -> int:
    """An account's text is packed once, however many rows have it."""
    texts = (one for one in table.columns if one.type == pa.string())
    return max((one.unique().nbytes for one in texts if one.nbytes > _MOST_TEXT_BYTES), default=0)


def _content(
    rows: pa.Table, columns: list[ShownColumn], accounts: pa.Table, first: Sequence[Known]
) -> bytes:
    """A line of JSON, and then the arrays that it describes."""
    keys = [one.key for one in columns if one.kind == "id"]
    own = ids.from_texts([one[0] for one in first]), ids.from_texts([one[1] or "" for one in first])
    sides = [own, _ids_and_names(accounts, "account"), *(_ids_and_names(rows, one) for one in keys)]
    coded = pa.concat_arrays([one for one, _ in sides]).dictionary_encode()
    codes, count = to_numpy(coded.indices), len(coded.dictionary)
    places = np.split(codes, np.cumsum([len(one) for one, _ in sides[:-1]]))
    firsts, followers = np.zeros(count, np.int64), np.zeros(count, np.int64)
    firsts[codes[::-1]] = np.arange(len(codes))[::-1]
    followers[places[0]] = [one[2] or 0 for one in first]
    followers[places[1]] = to_numpy(_column(accounts, "followers"))
    names = take(pa.concat_arrays([one for _, one in sides]), firsts)

    arrays, described = [narrowed(followers)], []
    for column in columns:
        values, entry = _column(rows, column.key), column._asdict()
        if column.kind == "id":
            array = _members(values, places[2 + keys.index(column.key)])
            entry["width"] = array.shape[1]
        elif column.kind == "text":
            distinct = values.cast(ids.TEXT).dictionary_encode()
            array, entry["texts"] = (
                narrowed(to_numpy(distinct.indices)),
                distinct.dictionary.to_pylist(),
            )
        elif column.kind == "count":  # 0 stands for the group of an account that has none
            array = narrowed(np.where(to_mask(values.is_valid()), to_numpy(values), 0))
        else:  # a p-value can be too small for 32 bits
            array = np.where(to_mask(values.is_valid()), to_numpy(values).view(np.float64), np.nan)
            array = array.astype(np.float64 if column.key == "p_value" else np.float32)
        arrays.append(array.ravel())
        described.append(entry)
    head: dict[str, Any] = {
        "ids": coded.dictionary.to_pylist(),
        "rows": len(rows),
        "columns": described,
    }
    head["names"] = names.to_pylist() if ids.text_sizes(names).any() else []
    head["arrays"] = [(one.dtype.name, len(one)) for one in arrays]
    # Byte by byte, as the high bytes of numbers are much alike.
    planes = (one.view(np.uint8).reshape(-1, one.itemsize).T.tobytes() for one in arrays)
    return b"".join([json.dumps(head, separators=(",", ":")).encode(), b"\n", *planes])


def _column(table: pa.Table, key: str) -> pa.Array:
    chunks = table[key].chunks
    return pa.concat_arrays(chunks) if chunks else pa.nulls(0, table[key].type)


def _ids_and_names(table: pa.Table, key: str) -> tuple[pa.Array, pa.Array]:
    """As text, with the lists of a column taken apart. No name is an empty one."""

    def flat(name: str) -> pa.Array:
        values = _column(table, name)
        return (values.flatten() if pa.types.is_list(values.type) else values).cast(ids.TEXT)

    own = flat(key)
    if f"{key}_name" not in table.column_names:
        return own, ids.from_bytes(np.zeros(len(own) + 1, np.int64), b"")
    return own, flat(f"{key}_name").fill_null(ids.from_texts([""])[0])


def _members(values: pa.Array, places: Array) -> Array:
    """For each row, its accounts' places plus 1. A shorter list ends with zeros."""
    if not pa.types.is_list(values.type):
        return narrowed(places + 1)[:, None]
    lengths = to_numpy(values.value_lengths())
    members = np.zeros((len(values), int(lengths.max(initial=1))), np.int64)
    members[np.arange(members.shape[1]) < lengths[:, None]] = places + 1
    return narrowed(members)
