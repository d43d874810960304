"""Find the values of a column that are spelt in some way, after a cheap test on their bytes."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from cofollow.common.arrays import Array, take, to_arrow, to_mask, to_numpy
from cofollow.data import ids

EXPONENT = r"^\d(\.\d+)?[eE]\+\d+$|^\d\.\d+E\d+$"  # as Excel, R and Java print large floats
_POINT_ZERO = r"^(0|[1-9]\d{0,17})\.0$"
# Accountants write -1 as (1) or 1- too.
_NOT_ABOVE_ZERO = r"^\s*([-−–(]\s*[\d.,].*|[\d.,]+\s*-|[0.,]*0[0.,]*([eE].*)?)\s*$"
GROUPED = r"^\s*-?[1-9]\d{0,2}\.\d{3}\s*$"  # 1.200 may be 1200
_LONGEST_FLOAT = 24


def is_text(kind: pa.DataType) -> bool:
    return str(kind) in ("string", "large_string", "string_view")


def matches(column: pa.Array, pattern: str) -> Array:
    import pyarrow.compute as pc  # slow to import

    found = pc.match_substring_regex(column.cast(ids.TEXT), pattern)
    return to_mask(found) & to_mask(column.is_valid())


def blanked(column: pa.Array, words: Sequence[str]) -> pa.Array:
    """With a null in place of each of the words."""
    is_word = np.zeros(len(column), np.bool_)
    if pa.types.is_integer(column.type):
        for word in words:
            if word.lstrip("-").isdecimal() and word == str(int(word)):
                is_word |= to_numpy(column) == int(word)
    elif is_text(column.type) and words:
        column = column.cast(ids.TEXT)
        text, starts, ends = ids.spans(column)
        could_be = np.zeros(256, np.bool_)
        could_be[[word.encode()[0] for word in words]] = True
        rows = np.flatnonzero((ends > starts) & (ends - starts <= 4 * max(map(len, words))))
        rows = rows[could_be[text[starts[rows]]]]
        if len(rows):
            is_word[rows] = ids.IdSet.of(ids.from_texts(words))[0].locate(take(column, rows)) >= 0
    if not is_word.any():
        return column
    import pyarrow.compute as pc

    return pc.if_else(
        to_arrow(is_word.view(np.int8)).cast(pa.bool_()), pa.nulls(len(column), column.type), column
    )


def whole_numbers(column: pa.Array) -> tuple[pa.Array, Array]:
    """Floats and decimals as the IDs that they stand for, and a mask of those that are none.

    NaN is missing, as pandas has it. Any other column comes back as it is.
    """
    kind = column.type
    if not (pa.types.is_floating(kind) or (pa.types.is_decimal(kind) and kind.scale)):
        return column, np.zeros(len(column), np.bool_)
    import pyarrow.compute as pc

    if pa.types.is_decimal(kind):
        whole = pc.round(column, round_mode="towards_zero")
        is_unfit = to_mask(pc.not_equal(whole, column).fill_null(False))
        return whole.cast(pa.decimal256(76, 0)).cast(ids.TEXT), is_unfit
    values = column.to_numpy(zero_copy_only=False)
    is_missing, exact_below = np.isnan(values), 2.0 ** (np.finfo(values.dtype).nmant + 1)
    is_whole = (np.abs(values) < exact_below) & (values == np.rint(values))
    integers = pa.array(np.where(is_whole, values, 0).astype(np.int64), mask=is_missing)
    return integers, ~(is_whole | is_missing)


def loosely(texts: pa.Array) -> pa.Array:
    """Without what a spreadsheet or a typist may have changed: case, leading zeros and a .0."""
    import pyarrow.compute as pc

    lower = pc.utf8_lower(pc.utf8_trim_whitespace(texts))
    return pc.replace_substring_regex(lower, r"^0*(\d+)(\.0+)?$", r"\1")


def floats_among(column: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Of text IDs that are not empty: those with an exponent, and those such as 7.0."""
    text, starts, ends = ids.spans(column)
    rows = np.flatnonzero((ends - starts > 2) & (ends - starts <= _LONGEST_FLOAT))
    second, last_but_one = text[starts[rows] + 1], text[ends[rows] - 2]
    has_sign = (second == ord(".")) | (text[starts[rows] + 2] == ord("+"))
    likely = take(column, rows[has_sign | (last_but_one == ord("."))])
    if not len(likely):
        return likely, likely
    exponents, zeros = (np.flatnonzero(matches(likely, one)) for one in (EXPONENT, _POINT_ZERO))
    return take(likely, exponents), take(likely, zeros)


def not_above_zero(column: pa.Array) -> Array:
    """What is no number is not."""
    kind = column.type
    if pa.types.is_signed_integer(kind):
        return (to_numpy(column) <= 0) & to_mask(column.is_valid())
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        return np.asarray(column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False) <= 0)
    return matches(column, _NOT_ABOVE_ZERO) if is_text(kind) else np.zeros(len(column), np.bool_)
