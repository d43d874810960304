"""Cut delimited text in a known dialect into columns, and note the rows that do not fit it."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np
import pyarrow as pa

from cofollow.common.arrays import Array, to_arrow
from cofollow.data import ids
from cofollow.kernels import fields
from cofollow.options.reading import ID_ROLES
from cofollow.reading.rows import read_stats as bad
from cofollow.reading.rows.read_stats import Example, ReadStats
from cofollow.reading.rows.row_checks import RawRows
from cofollow.reading.text.dialect import STAND_IN, Dialect
from cofollow.reading.text.streams import LONGEST_LINE, check_utf8


def split_text(
    chunks: Iterable[bytes], dialect: Dialect, at_start: bool, multiline: bool
) -> Iterator["Chunk"]:
    """With `multiline`, quotes may span lines."""
    kinds, open_row = dialect.byte_kinds(), b""
    to_skip, lines = dialect.skipped_lines if at_start else 0, 0
    for chunk in _then_nothing(chunks):
        check_utf8(chunk)
        final = not chunk or len(open_row) > LONGEST_LINE
        if to_skip:
            ends = [end.end() for end in islice(re.finditer(rb"\r\n?|\n", chunk), to_skip)]
            chunk, to_skip = chunk[ends[-1] if ends else 0 :], to_skip - len(ends)
            lines += len(ends)
        if dialect.long_delimiter:
            chunk = chunk.replace(dialect.long_delimiter.encode(), STAND_IN.encode())
        text = np.frombuffer(bytearray(open_row + chunk), np.uint8)
        split = fields.split_fields(text, kinds, multiline, final)
        open_row = text[split.row_offsets[-1] :].tobytes()
        if len(split.starts) or split.row_faults.any():
            found = Chunk(text, split, dialect, lines)
            lines = found.lines_so_far
            yield found


def _then_nothing(chunks: Iterable[bytes]) -> Iterator[bytes]:
    yield from filter(None, chunks)
    yield b""


class Chunk:
    """Whole rows, with a mask of those that are neither empty nor refused."""

    def __init__(
        self, text: Array, split: fields.Fields, dialect: Dialect, lines_above: int
    ) -> None:
        self.text, self.split, self.dialect = text, split, dialect
        self._lines_above, self._line_end = lines_above, text[-1]
        self.lines_so_far = self.line_number(-1) - 1
        self.firsts, self.widths = split.row_starts[:-1], np.diff(split.row_starts)
        self.sizes = split.ends - split.starts
        self.filled = self.sizes > 0
        self.good = self._rows_with(self.filled) | (split.row_faults > 0)

    def rows(self, name: str, start: int, stats: ReadStats) -> RawRows | None:
        """`start` is the byte of the file from which lines were counted."""

        def locate(row: int) -> Example:
            return Example(name, self.line_number(row), start)

        self._skip_repeated_headers()
        for reason, faulty in self._faults():
            faulty = faulty & self.good
            if faulty.any():
                stats.rows += int(faulty.sum())
                stats.note_bad(reason, int(faulty.sum()), locate(int(faulty.argmax())))
                self.good &= ~faulty
        if not self.good.any():
            return None
        rows = np.flatnonzero(self.good)
        if self.dialect.layout in ("lists", "baskets"):
            columns = self._lists(rows)
        else:
            columns = {role: self.column(at, rows) for role, at in self.dialect.own_roles().items()}
        has_semicolons = self.dialect.delimiter == ";"
        return RawRows(columns, name, False, lambda row: locate(rows[row]), has_semicolons)

    def has_odd_quotes(self) -> bool:
        """A field with a line break leaves a quote open on one line, and closes it on another."""
        return bool((self.split.row_faults == fields.UNCLOSED_QUOTE).any())

    def swallowing_row(self) -> int | None:
        """The first row whose quotes take in what seem to be other rows."""
        offsets, is_break = self.split.row_offsets, np.isin(self.text, list(b"\r\n"))
        breaks = np.flatnonzero(is_break[: offsets[-1]])
        for row in np.flatnonzero(np.diff(np.searchsorted(breaks, offsets)) > 1):
            first = self.firsts[row]
            spans = zip(
                *(one[first : first + self.widths[row]] for one in self.split[:2]), strict=True
            )
            cells = [self.text[start:end].tobytes() for start, end in spans]
            lines = self.text[offsets[row] : offsets[row + 1]].tobytes().splitlines()
            if _swallows(cells, list(filter(None, lines[1:])), self.dialect):
                return int(row)
        return None

    def column(self, position: int, rows: Array) -> pa.Array:
        """Empty where a row is too short."""
        return self._values(self._field(position)[rows], self.widths[rows] > position)

    def line_number(self, row: int) -> int:
        above = self.text[: self.split.row_offsets[row]]
        return self._lines_above + int(np.count_nonzero(above == self._line_end)) + 1

    def _faults(self) -> Iterator[tuple[str, Array]]:
        dialect = self.dialect
        yield bad.UNCLOSED, self.split.row_faults == fields.UNCLOSED_QUOTE
        yield bad.STRAY, self.split.row_faults == fields.STRAY_QUOTE
        if not self.good.any():
            return
        marked = self._equals(0, b"#") | self._equals(0, b"%")
        yield bad.LATE_COMMENT, marked & ~self.split.in_quotes[self._field(0)]
        if dialect.forbidden_separators or dialect.list_separator:
            yield bad.OTHER_SEPARATOR, self._with_other_separator()
        if dialect.layout in ("lists", "baskets"):
            return
        if self.widths.max() > dialect.width:
            is_beyond = self._positions() >= dialect.width + dialect.unnamed
            too_wide = self._rows_with(self.filled & is_beyond)
            yield bad.NOT_TWO_FIELDS if dialect.two_fields_assumed else bad.WRONG_WIDTH, too_wide
        if dialect.header and dialect.delimiter == " ":  # a missing field shifts those after it
            yield bad.WRONG_WIDTH, self.widths < dialect.width

    def _lists(self, rows: Array) -> dict[str, pa.Array]:
        is_account, columns = self.filled & np.repeat(self.good, self.widths), {}
        if self.dialect.layout == "lists":
            is_account[self.firsts[rows]] = False
            columns["user"] = self.column(0, rows)
        if self.dialect.ignored:
            is_account &= ~np.isin(self._positions(), self.dialect.ignored)
        accounts = np.flatnonzero(is_account)
        offsets = np.append(np.searchsorted(accounts, self.firsts[rows]), len(accounts))
        values = self._values(accounts, np.True_)
        return columns | {"account": pa.LargeListArray.from_arrays(to_arrow(offsets), values)}

    def _values(self, chosen: Array, present: Array | np.bool_) -> pa.Array:
        starts = self.split.starts[chosen]
        ends = np.where(present, self.split.ends[chosen], starts)
        values, plain = fields.read_integers(self.text, starts, ends)
        if plain.all():
            return to_arrow(values)
        in_quotes = self.split.in_quotes[chosen]
        words = ids.from_bytes(*fields.copy_spans(self.text, starts, ends, in_quotes))
        if self.dialect.long_delimiter and in_quotes.any():
            import pyarrow.compute as pc

            return pc.replace_substring(words, STAND_IN, self.dialect.long_delimiter)
        return words

    def _with_other_separator(self) -> Array:
        closers, dialect = self.split.closers, self.dialect
        wrong = np.isin(closers, list(dialect.forbidden_separators.encode()))
        if dialect.list_separator not in ("", dialect.delimiter) and dialect.delimiter != " ":
            followed = np.append(self.filled[1:], False)
            wrong |= (closers == ord(dialect.delimiter)) & followed
            firsts = self.firsts[self.widths > 0]
            wrong[firsts] = (closers[firsts] == ord(dialect.list_separator)) & followed[firsts]
        return self._rows_with(wrong)

    def _skip_repeated_headers(self) -> None:
        """Files joined with `cat` keep their headers."""
        header = self.dialect.header
        if len(header) > 1 and self.dialect.width > 1:
            repeated = np.ones(len(self.good), np.bool_)
            for position in list(self.dialect.own_roles().values())[:2] or (0, 1):
                repeated &= self._equals(position, header[position].encode())
            self.good &= ~repeated

    def _positions(self) -> Array:
        """Each field's place in its row."""
        return np.arange(len(self.sizes)) - np.repeat(self.firsts, self.widths)

    def _field(self, position: int) -> Array:
        return np.minimum(self.firsts + position, len(self.sizes) - 1)

    def _equals(self, position: int, word: bytes) -> Array:
        """For each row, whether a field is this word, in any letter case."""
        equal = np.zeros(len(self.good), np.bool_)
        if len(self.sizes):
            field = self._field(position)
            rows = np.flatnonzero((self.sizes[field] == len(word)) & (self.widths > position))
            for offset, letter in enumerate(word):
                spelt = self.text[self.split.starts[field[rows]] + offset]
                other_case = bytes([letter]).swapcase()[0]
                rows = rows[(spelt == letter) | (spelt == other_case)]
            equal[rows] = True
        return equal

    def _rows_with(self, chosen_fields: Array) -> Array:
        if chosen_fields.all():
            return np.asarray(self.widths > 0)
        counts = np.append(0, np.cumsum(chosen_fields, dtype=np.int32))
        return np.diff(counts[self.split.row_starts]) > 0


def _swallows(cells: list[bytes], later_lines: list[bytes], dialect: Dialect) -> bool:
    """An address or a review may span lines, but those lines hardly have a row's width and IDs."""
    places = [at for role, at in dialect.own_roles().items() if role in ID_ROLES]
    own_ids = [cells[at] for at in places if at < len(cells)]
    if dialect.layout in ("lists", "baskets"):
        own_ids = cells
    if any(len(one.splitlines()) > 1 for one in own_ids):
        return True

    def shape(row: list[bytes]) -> list[tuple[bool, bool]] | None:
        if len(row) < dialect.width:
            return None
        return [(row[at].strip().isdigit(), b" " in row[at].strip()) for at in places or [0]]

    sign = None if dialect.delimiter == " " else dialect.delimiter.encode()
    rows = (line.split(sign) for line in later_lines)
    alike = sum(len(row) == dialect.width and shape(row) == shape(cells) for row in rows)
    return 2 * alike > len(later_lines)
