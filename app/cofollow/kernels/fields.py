"""Cut UTF-8 text into rows and fields, and read IDs from the fields.

Arrow's CSV reader cannot stand in. It needs rows of one width, which lists and baskets are not. It
keeps the quotes of `1, "20"` as part of the ID, and one unclosed quote swallows the rows below it.
"""

from typing import NamedTuple

import numpy as np

from cofollow.common.arrays import Array, read_only, typed
from cofollow.kernels.jit import helper, kernel

# What each byte is to the splitter. A gap is a separator that may come in runs.
PLAIN, QUOTE, BLANK, GAP, SEPARATOR, NEWLINE = range(6)
SOUND, UNCLOSED_QUOTE, STRAY_QUOTE = range(3)
_QUOTE_BYTE, _MINUS, _ZERO = b'"-0'


class Fields(NamedTuple):
    """Spans of the text, without padding or enclosing quotes."""

    starts: Array
    ends: Array
    closers: Array  # the byte that ended each field
    in_quotes: Array
    row_starts: Array  # each row's first field, and one more entry
    row_offsets: Array  # each row's first byte, and one more entry
    row_faults: Array


def split_fields(text: Array, kinds: Array, multiline: bool, final: bool) -> Fields:
    """Split text that ends in a newline. Unless `final`, stop before a quote that is still open."""
    room = len(text) + 1  # pages that are never written cost nothing
    types = (np.int32, np.int32, np.uint8, np.bool_, np.int32, np.int32, np.uint8)
    out = Fields(*(np.empty(room, dtype) for dtype in types))
    rows = _split(text, kinds, multiline, final, out)
    sizes = [out.row_starts[rows]] * 4 + [rows + 1, rows + 1, rows]
    return Fields(*(values[:size] for values, size in zip(out, sizes, strict=True)))


def read_integers(text: Array, starts: Array, ends: Array) -> tuple[Array, Array]:
    """Each span's value, and whether it is a 64-bit integer in its plain spelling."""
    values, plain = np.empty(len(starts), np.int64), np.empty(len(starts), np.bool_)
    _read_integers(read_only(text), typed(starts, np.int64), typed(ends, np.int64), values, plain)
    return values, plain


def copy_spans(text: Array, starts: Array, ends: Array, in_quotes: Array) -> tuple[Array, Array]:
    """Offsets and bytes of the spans laid end to end, with doubled quotes undone."""
    offsets, data = np.zeros(len(starts) + 1, np.int64), np.empty((ends - starts).sum(), np.uint8)
    _copy(text, typed(starts, np.int64), typed(ends, np.int64), in_quotes, offsets, data)
    return offsets, data


@kernel
def _split(text: Array, kinds: Array, multiline: bool, final: bool, out: Fields) -> int:
    at = row = field = 0
    while at < len(text):
        out.row_offsets[row], out.row_starts[row] = at, field
        fault = SOUND
        while True:
            at = _skip_padding(text, kinds, at)
            start = at
            in_quotes = kinds[text[at]] == QUOTE
            if in_quotes:
                start, end = at + 1, _closing_quote(text, kinds, at + 1, multiline)
                if end == len(text) and not final:
                    return row
                if end == len(text) or text[end] != _QUOTE_BYTE:
                    fault = UNCLOSED_QUOTE
                    break
                at = end + 1
                while kinds[text[at]] == BLANK:
                    at += 1
                if kinds[text[at]] < GAP:
                    fault = STRAY_QUOTE
                    break
            else:
                while kinds[text[np.uint64(at)]] < GAP:
                    at += 1
                end = _trim_end(text, kinds, start, at)
            out.starts[field], out.ends[field] = start, end
            out.closers[field], out.in_quotes[field] = text[at], in_quotes
            field += 1
            if kinds[text[at]] == NEWLINE:
                break
            at += 1
        if fault:
            # Give up this line alone, so that one stray quote cannot swallow good rows.
            at, field = out.row_offsets[row], out.row_starts[row]
            while kinds[text[at]] != NEWLINE:
                at += 1
        out.row_faults[row] = fault
        at += 1
        row += 1
    out.row_offsets[row], out.row_starts[row] = at, field
    return row


@helper
def _skip_padding(text: Array, kinds: Array, at: int) -> int:
    while True:
        byte = text[at]
        if kinds[byte] == BLANK or kinds[byte] == GAP:
            at += 1
        elif byte == 0xC2 and text[at + 1] == 0xA0:  # a no-break space
            at += 2
        elif byte == 0xEF and text[at + 1] == 0xBB and text[at + 2] == 0xBF:  # a byte order mark
            at += 3
        else:
            return at


@helper
def _trim_end(text: Array, kinds: Array, start: int, end: int) -> int:
    while end > start:
        if kinds[text[end - 1]] == BLANK:
            end -= 1
        elif text[end - 1] == 0xA0 and text[end - 2] == 0xC2:
            end -= 2
        else:
            break
    return end


@helper
def _closing_quote(text: Array, kinds: Array, at: int, multiline: bool) -> int:
    while at < len(text) and (multiline or kinds[text[at]] != NEWLINE):
        if text[at] == _QUOTE_BYTE:
            if text[at + 1] != _QUOTE_BYTE:
                break
            at += 1
        at += 1
    return at


@kernel
def _read_integers(text: Array, starts: Array, ends: Array, values: Array, plain: Array) -> None:
    for index in range(len(starts)):
        start, end = starts[index], ends[index]
        negative = end > start and text[start] == _MINUS
        start += negative
        valid = 0 < end - start <= 19 and (text[start] != _ZERO or end - start == 1 - negative)
        size = np.uint64(0)
        for at in range(start, end if valid else start):
            digit = np.uint64(text[np.uint64(at)]) - np.uint64(_ZERO)
            valid &= digit <= np.uint64(9)
            size = size * np.uint64(10) + digit
        plain[index] = valid and size <= np.uint64(2**63 - 1) + np.uint64(negative)
        values[index] = -np.int64(size) if negative else np.int64(size)


@kernel
def _copy(
    text: Array, starts: Array, ends: Array, in_quotes: Array, offsets: Array, data: Array
) -> None:
    size = 0
    for index in range(len(starts)):
        at = starts[index]
        while at < ends[index]:
            data[size] = text[at]
            size += 1
            at += 2 if in_quotes[index] and text[at] == _QUOTE_BYTE else 1
        offsets[index + 1] = size
