"""Files of names or categories. They share the follows' tokenizer, but a name may hold any sign."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import dropwhile
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cofollow.common.arrays import take
from cofollow.common.errors import CofollowError
from cofollow.common.units import listed
from cofollow.data import ids
from cofollow.kernels import fields
from cofollow.reading.rows import columns
from cofollow.reading.text.chunks import Chunk, split_text
from cofollow.reading.text.dialect import STAND_IN, Dialect
from cofollow.reading.text.first_lines import COMMENT, cells_of, trimmed
from cofollow.reading.text.sniffing import separator

_ID_HEADING = re.compile(r"(?i)(node|vertex)?[ _]?ids?|(user|account|item|product)s?|e-?mail")
_HEADINGS = {"name": ("name", "title", "description"), "category": ("category",)}


class Label(NamedTuple):
    noun: str  # name or category
    column: str | int | None  # if an option gives it


def filled_lines(sample: str) -> list[tuple[int, str]]:
    """Below the opening comments, each with the number of lines above it."""
    lines = list(enumerate(re.split(r"\r\n?|\n", sample.replace("\ufeff", ""))))
    lines = [(number, line) for number, line in lines if line.strip(' \t\xa0,;|"')]
    return list(dropwhile(lambda one: COMMENT.match(one[1].lstrip()), lines))


def text_labels(
    sample: str, chunks: Iterable[bytes], name: str, label: Label
) -> Iterator[list[pa.Array]]:
    """Rows below any comments, title and header. A missed header is only an unknown ID."""
    if not (lines := filled_lines(sample)):
        return
    texts = [line for _, line in lines[:1000]]
    is_long = all(re.match(r"[^\t,;|]*::", line) for line in texts)
    sign = "::" if is_long else separator(texts, name, "Save it with tabs.")
    if sum(sign in line.strip(" ") for line in texts) <= len(texts) / 2:
        raise CofollowError(
            f"{name} has one column, and needs an ID and then a {label.noun}. "
            "If line n names ID n, number the lines first: nl -ba -w1 FILE."
        )
    rows = [_cells(line, sign) for _, line in lines[:11]]
    header_at = _header(rows, label)
    header = (
        trimmed(rows[header_at]) if header_at >= 0 else [""] * min(map(len, map(trimmed, rows)))
    )
    is_swapped = header[1:] and is_id_heading(header[1]) and label.noun in header[0].lower()
    positions = [1, 0] if is_swapped else [0, label_column(header, *label, name)]
    skipped = lines[header_at][0] + 1 if header_at >= 0 else lines[0][0]
    yield from delimited_columns(chunks, sign, skipped, positions, name)


def delimited_columns(
    chunks: Iterable[bytes], sign: str, skipped_lines: int, positions: list[int], name: str
) -> Iterator[list[pa.Array]]:
    """Of the rows in which the first is filled."""
    is_csv = sign in (",", ";", "|")
    dialect = Dialect(
        "edges",
        sign if is_csv or sign == "\t" else STAND_IN,
        long_delimiter="::" if sign == "::" else "",
        skipped_lines=skipped_lines,
        quote=fields.QUOTE if is_csv else fields.PLAIN,  # elsewhere, quotes are mostly the name's
    )
    for chunk in split_text(chunks, dialect, at_start=True, multiline=True):
        found = _chunk_columns(chunk, positions, sign == " ", name)
        if not is_csv:
            found = list(map(unquoted, found))
        rows_with_id = np.flatnonzero(ids.text_sizes(found[0]))
        yield [take(column, rows_with_id) for column in found]


def label_column(header: Sequence[str], noun: str, asked: str | int | None, name: str) -> int:
    """`header` has empty names for the columns of a file without one."""
    if isinstance(asked, int):
        return asked - 1
    plain = [one.casefold() for one in header]
    if asked is not None and asked.casefold() not in plain:
        raise CofollowError(f"{name}: --{noun}-column {asked} is not among {listed(header)}.")
    for word in _HEADINGS[noun] if asked is None else [asked.casefold()]:
        if word in plain[1:]:
            return plain.index(word, 1)
    if noun == "category":  # which, unlike a name, changes the result
        others = [at for at, one in enumerate(plain) if at and not one.endswith(_HEADINGS["name"])]
        if others[1:]:
            raise CofollowError(f"{name} has {len(plain)} columns. Pass --category-column.")
        return others[0] if others else 1
    is_id = len(plain) > 2 and plain[1].endswith("id")
    return next((at for at, one in enumerate(plain) if at and is_id and one.endswith(noun)), 1)


def _chunk_columns(chunk: Chunk, positions: list[int], at_blank: bool, name: str) -> list[pa.Array]:
    if chunk.split.row_faults.any():
        line = chunk.line_number(int(chunk.split.row_faults.argmax()))
        raise CofollowError(
            f"{name}: the quotes in line {line:,} do not match. Fix them, or save it with tabs."
        )
    rows = np.flatnonzero(chunk.good)
    if not at_blank:
        return [chunk.column(at, rows).cast(ids.TEXT) for at in positions]
    both = pc.extract_regex(chunk.column(0, rows).cast(ids.TEXT), r"^(?P<a>\S*)\s*(?P<b>.*)")
    return [both.field(min(at, 1)) for at in positions]


def _header(rows: list[list[str]], label: Label) -> int:
    """Its index, or -1."""
    for index, row in enumerate(rows[:-1]):
        if any(any(title[1:]) for title in rows[:index]):
            break
        is_named = len(row) > 1 and (
            isinstance(label.column, str)
            or (is_id_heading(row[1]) and label.noun in row[0].lower())
            or any(cell.casefold() in _HEADINGS[label.noun] for cell in row[2:])
        )
        if is_named or is_id_heading(row[0]):
            return index
    return -1


def is_id_heading(cell: str) -> bool:
    """Fewer words than in a header of follows, as "book" alone could well be an ID."""
    is_id = columns.is_heading(cell) and cell.lower().endswith(("id", "code", "key", "sku"))
    return is_id or bool(_ID_HEADING.fullmatch(cell))


def _cells(line: str, sign: str) -> list[str]:
    if sign in (",", ";", "|"):
        return cells_of(line, sign)
    cells = line.split(None, 1) if sign == " " else line.split(sign)
    return [cell.strip().strip('"') for cell in cells]


def unquoted(column: pa.Array) -> pa.Array:
    enclosed = pc.match_substring_regex(column, r'^"([^"]|"")*"$')
    if not pc.any(enclosed).as_py():
        return column
    inside = pc.replace_substring(pc.utf8_slice_codeunits(column, 1, -1), '""', '"')
    return pc.if_else(enclosed, inside, column)
