"""Lookup files as text. They share the follows' tokenizer, but a name may hold any separator."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cofollow.arrays import take
from cofollow.data import ids
from cofollow.errors import CofollowError
from cofollow.kernels import fields
from cofollow.reading.rows import columns
from cofollow.reading.text.chunks import Chunk, split_text
from cofollow.reading.text.dialect import STAND_IN, Dialect
from cofollow.reading.text.first_lines import COMMENT, cells_of, trimmed
from cofollow.units import listed

_ID_HEADING = re.compile(r"(?i)(node|vertex)?[ _]?ids?|(user|account|item|product)s?")
_HEADINGS = {"name": ("name", "title", "description"), "category": ("category",)}


def text_columns(
    sample: str, chunks: Iterable[bytes], name: str, label: tuple[str, str | int | None] | None
) -> Iterator[list[pa.Array]]:
    """Rows below any comments, title and header. A missed header is only an unknown ID."""
    lines = list(enumerate(re.split(r"\r\n?|\n", sample.replace("\ufeff", ""))))
    lines = [(number, line) for number, line in lines if line.strip(' \t\xa0,;|"')]
    while lines and COMMENT.match(lines[0][1].lstrip()):
        lines.pop(0)
    if not lines:
        return
    sign = _delimiter([line for _, line in lines[:1000]], bool(label))
    if label and not sign:
        raise CofollowError(
            f"{name} has one column, and needs an ID and then a {label[0]}. "
            "If line n names ID n, number the lines first: nl -ba -w1 FILE."
        )
    rows = [_cells(line, sign) for _, line in lines[:11]]
    header_at = _header(rows, label)
    unnamed = [""] * min(len(trimmed(row)) for row in rows)
    positions = _positions(trimmed(rows[header_at]) if header_at >= 0 else unnamed, label, name)
    is_csv = sign in (",", ";", "|")
    dialect = Dialect("edges", sign if is_csv or sign == "\t" else STAND_IN)
    dialect = replace(
        dialect,
        long_delimiter="::" if sign == "::" else "",
        skipped_lines=lines[header_at][0] + 1 if header_at >= 0 else lines[0][0],
        quote=fields.QUOTE if is_csv else fields.PLAIN,  # elsewhere, quotes are mostly the name's
    )
    for chunk in split_text(chunks, dialect, at_start=True, multiline=True):
        found = _chunk_columns(chunk, positions, sign == " ", name)
        if not is_csv:
            found = list(map(_unquoted, found))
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


def _positions(
    header: list[str], label: tuple[str, str | int | None] | None, name: str
) -> list[int]:
    if not label:
        return [0]
    if header[1:] and _is_id_heading(header[1]) and label[0] in header[0].lower():
        return [1, 0]
    return [0, label_column(header, *label, name)]


def _header(rows: list[list[str]], label: tuple[str, str | int | None] | None) -> int:
    """Its index, or -1."""
    for index, row in enumerate(rows[:-1]):
        above = rows[:index]
        if any(any(title[1:]) for title in above):
            break
        named = (
            label
            and len(row) > 1
            and (
                isinstance(label[1], str)
                or (_is_id_heading(row[1]) and label[0] in row[0].lower())
                or any(cell.casefold() in _HEADINGS[label[0]] for cell in row[2:])
            )
        )
        if named or (_is_id_heading(row[0]) and (label or all(" " in one[0] for one in above))):
            return index
    return -1


def _is_id_heading(cell: str) -> bool:
    """Fewer words than in a header of follows, as "book" alone could well be an ID."""
    is_id = columns.is_heading(cell) and cell.lower().endswith(("id", "code", "key", "sku"))
    return is_id or bool(_ID_HEADING.fullmatch(cell))


def _delimiter(lines: list[str], labelled: bool) -> str:
    """The sign that ends the ID on most lines."""
    lines = [re.sub(r'"[^"\t]*"', "q", line.strip(" ")) for line in lines]
    if sum("\t" in line for line in lines) > len(lines) / 2:
        return "\t"
    if labelled and sum(bool(re.match(r"\d+ +[^\s,;|]", one)) for one in lines) > len(lines) * 0.9:
        return " "
    signs = "::|[,;|]" if labelled else "[,;|]"
    firsts = [found[0] for line in lines if (found := re.search(signs, line))]
    common = [sign for sign in set(firsts) if firsts.count(sign) > len(lines) / 2]
    if not common and labelled and all(" " in line for line in lines):
        return " "
    return common[0] if common else ""


def _cells(line: str, sign: str) -> list[str]:
    if sign in (",", ";", "|"):
        return cells_of(line, sign)
    cells = line.split(None, 1) if sign == " " else line.split(sign or "\n")
    return [cell.strip().strip('"') for cell in cells]


def _unquoted(column: pa.Array) -> pa.Array:
    enclosed = pc.match_substring_regex(column, r'^"([^"]|"")*"$')
    if not pc.any(enclosed).as_py():
        return column
    inside = pc.replace_substring(pc.utf8_slice_codeunits(column, 1, -1), '""', '"')
    return pc.if_else(enclosed, inside, column)
