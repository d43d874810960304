"""Read delimited text in a known dialect into follows, and note the rows that do not fit it."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np
import pyarrow as pa

from cofollow.kernels import fields
from cofollow.kernels.jit import Array
from cofollow.reading import findings as bad
from cofollow.reading import ids
from cofollow.reading.dialect import Dialect
from cofollow.reading.findings import Findings
from cofollow.reading.shard import Rows
from cofollow.reading.streams import LONGEST_LINE, check_utf8


def parse_text(
    chunks: Iterable[bytes],
    dialect: Dialect,
    name: str,
    id_type: str | None,
    found: Findings,
    *,
    at_start: bool,
    multiline: bool,
) -> Iterator[Rows]:
    """Rows of baskets come without users. With `multiline`, quotes may span lines."""
    kinds = dialect.byte_kinds()
    to_skip = dialect.skipped_lines if at_start else 0
    open_row = b""
    for chunk in _then_nothing(chunks):
        check_utf8(chunk)
        if to_skip:
            ends = [end.end() for end in islice(re.finditer(rb"\r\n?|\n", chunk), to_skip)]
            chunk, to_skip = chunk[ends[-1] if ends else 0 :], to_skip - len(ends)
        text = np.frombuffer(bytearray(open_row + chunk), np.uint8)
        final = not chunk or len(open_row) > LONGEST_LINE
        split = fields.split_fields(text, kinds, multiline, final)
        open_row = text[split.row_offsets[-1] :].tobytes()
        if len(split.starts) or split.row_faults.any():
            yield _Chunk(text, split, dialect, name, found).rows(id_type)


def _then_nothing(chunks: Iterable[bytes]) -> Iterator[bytes]:
    yield from filter(None, chunks)
    yield b""


class _Chunk:
    def __init__(
        self, text: Array, split: fields.Fields, dialect: Dialect, name: str, found: Findings
    ) -> None:
        self.text, self.split, self.dialect = text, split, dialect
        self.name, self.found = name, found
        self.firsts = split.row_starts[:-1]
        self.widths = np.diff(split.row_starts)
        self.sizes = split.ends - split.starts
        self.filled = self.sizes > 0
        self.good = self._rows_with(self.filled) | (split.row_faults > 0)

    def rows(self, id_type: str | None) -> Rows:
        split, layout = self.split, self.dialect.layout
        self._skip_repeated_headers()
        self.found.rows += int(self.good.sum())
        self._refuse(split.row_faults == fields.UNCLOSED_QUOTE, bad.UNCLOSED)
        self._refuse(split.row_faults == fields.STRAY_QUOTE, bad.STRAY)
        if not self.good.any():
            return Rows(pa.nulls(0, ids.INTEGER), np.empty(0, np.int64), pa.nulls(0, ids.INTEGER))
        self._refuse(self._equals(0, b"#") | self._equals(0, b"%"), bad.LATE_COMMENT, True)
        self._check_separators()
        user = self._column(self.dialect.user)
        if layout != "baskets":
            self._refuse(~self._has(self.dialect.user), bad.NO_USER)
        is_account = self._edge_accounts() if layout == "edges" else self.filled.copy()
        is_id = is_account.copy()
        if layout != "baskets":
            is_account[user[self.good]], is_id[user[self.good]] = False, True
        if self.sizes.max() > ids.LONGEST_ID:
            self._refuse(self._rows_with(is_id & (self.sizes > ids.LONGEST_ID)), bad.TOO_LONG)
        values, plain = fields.read_integers(self.text, split.starts, split.ends)
        if id_type == "integer":
            self._refuse(self._rows_with(is_id & ~plain), bad.NOT_INTEGER)
        plain &= id_type != "text"
        is_account &= np.repeat(self.good, self.widths)
        accounts = np.flatnonzero(is_account)
        if layout == "edges":
            lengths = np.ones(len(accounts), np.int32)
        else:
            lengths = np.diff(np.searchsorted(accounts, split.row_starts))[self.good]
        users = user[self.good] if layout != "baskets" else user[:0]
        users, accounts = (self._ids(chosen, values, plain) for chosen in (users, accounts))
        return Rows(users, lengths, accounts)

    def _edge_accounts(self) -> Array:
        dialect = self.dialect
        if self.widths.max() > dialect.width:
            places = np.arange(len(self.sizes)) - np.repeat(self.firsts, self.widths)
            too_wide = self._rows_with(self.filled & (places >= dialect.width))
            self._refuse(
                too_wide, bad.NOT_TWO_FIELDS if dialect.two_fields_assumed else bad.WRONG_WIDTH
            )
        self._refuse(~self._has(dialect.account), bad.NO_ACCOUNT)
        if dialect.header and dialect.delimiter == " ":  # a missing field shifts those after it
            self._refuse(~self._has(dialect.width - 1), bad.WRONG_WIDTH)
        is_account = np.zeros(len(self.sizes), np.bool_)
        is_account[self._column(dialect.account)[self.good]] = True
        return is_account

    def _check_separators(self) -> None:
        closers, dialect = self.split.closers, self.dialect
        if not (dialect.suspects or dialect.inner):
            return
        wrong = np.isin(closers, list(dialect.suspects.encode()))
        if dialect.inner and dialect.inner != dialect.delimiter and dialect.delimiter != " ":
            followed = np.append(self.filled[1:], False)
            wrong |= (closers == ord(dialect.delimiter)) & followed
            firsts = self.firsts[self.widths > 0]
            wrong[firsts] = (closers[firsts] == ord(dialect.inner)) & followed[firsts]
        self._refuse(self._rows_with(wrong), bad.OTHER_SEPARATOR)

    def _skip_repeated_headers(self) -> None:
        """Files joined with `cat` keep their headers."""
        if len(self.dialect.header) > 1:
            repeated = np.ones(len(self.good), np.bool_)
            for place in (self.dialect.user, self.dialect.account):
                repeated &= self._equals(place, self.dialect.header[place].encode())
            self.good &= ~repeated

    def _column(self, place: int) -> Array:
        return np.minimum(self.firsts + place, len(self.sizes) - 1)

    def _has(self, place: int) -> Array:
        return np.asarray((self.widths > place) & self.filled[self._column(place)])

    def _equals(self, place: int, word: bytes) -> Array:
        """For each row, whether a field is this word, in any letter case."""
        equal = np.zeros(len(self.good), np.bool_)
        if len(self.sizes):
            field = self._column(place)
            rows = np.flatnonzero((self.sizes[field] == len(word)) & (self.widths > place))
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

    def _refuse(self, rows: Array, reason: str, unless_quoted: bool = False) -> None:
        rows = rows & self.good
        if unless_quoted:
            rows &= ~self.split.in_quotes[self._column(0)]
        if rows.any():
            start, stop = self.split.row_offsets[rows.argmax() :][:2]
            example = self.text[start : min(stop - 1, start + 400)].tobytes()
            self.found.note_bad(reason, int(rows.sum()), self.name, example.decode(errors="ignore"))
            self.good &= ~rows

    def _ids(self, chosen: Array, values: Array, plain: Array) -> pa.Array:
        if plain[chosen].all():
            return ids.to_arrow(values[chosen])
        split = self.split
        spans = split.starts[chosen], split.ends[chosen], split.in_quotes[chosen]
        words = ids.from_bytes(*fields.copy_spans(self.text, *spans))
        if plain[chosen].mean() > 0.9:  # a stray header, or a spreadsheet's 1.2E+15
            self.found.odd_id = words[int(plain[chosen].argmin())].as_py()
        return words
