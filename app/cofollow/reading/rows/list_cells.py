"""Several accounts in a row, but not as an array: a list in a cell, or a one-hot table."""

import ast
import re
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cofollow.common.arrays import Array, take, to_mask, to_numpy
from cofollow.common.times import read_numbers
from cofollow.data.ids import TEXT, text_sizes
from cofollow.reading.rows.spellings import is_text

TRUE_WORDS, FALSE_WORDS = ("true", "t", "yes", "y", "x"), ("false", "f", "no", "n", "")


def split_cells(cells: pa.Array, separator: str) -> tuple[Array, pa.Array]:
    """The accounts listed in some cells, each with the index of its cell."""
    cells = pc.utf8_trim_whitespace(cells.cast(TEXT)).fill_null("")
    if len(separator) > 1:  # such as >< in <tea><jam>
        first, last = (re.escape(one) for one in (separator[-1], separator[0]))
        cells = pc.replace_substring_regex(cells, f"(?s)^{first}(.*){last}$", r"\1")
    lists = pc.split_pattern(cells, separator)
    bracketed = pc.match_substring_regex(cells, r"^\[.*\]$")
    if pc.any(bracketed).as_py():
        spelt = [_spelt_list(cell, separator) for cell in cells.to_pylist()]
        lists = pa.array(spelt, pa.list_(TEXT))
    accounts = pc.utf8_trim_whitespace(lists.flatten())
    filled = pc.not_equal(accounts, "")
    return to_numpy(pc.list_parent_indices(lists))[to_mask(filled)], accounts.filter(filled)


def one_hot(columns: dict[str, pa.Array]) -> tuple[Array, pa.Array, Array]:
    """The row and the account of each true cell, and every cell's value: NaN if it has none."""
    values = np.column_stack([_cell_values(one).astype(np.float32) for one in columns.values()])
    rows, accounts = np.nonzero(values > 0)
    return rows, take(pa.array(list(columns), TEXT), accounts), values


def read_amounts(column: pa.Array) -> Array:
    """Weights or ratings, where true is 1 and false is 0. NaN for what is missing or neither."""
    if pa.types.is_nested(column.type) or pa.types.is_temporal(column.type):
        return np.full(len(column), np.nan)
    amounts = read_numbers(column)
    if is_text(column.type) and len(unread := np.flatnonzero(np.isnan(amounts))):
        words = unread[text_sizes(column)[unread] > 1]
        amounts = amounts.copy()
        amounts[words] = _cell_values(take(column, words).fill_null("?"))
    return amounts


def _spelt_list(cell: str, separator: str) -> list[str]:
    if not (cell.startswith("[") and cell.endswith("]")):
        return cell.split(separator)
    with suppress(ValueError, SyntaxError, TypeError, RecursionError):
        values = ast.literal_eval(cell)  # JSON's lists of IDs are Python's too
        if all(isinstance(one, str | int | None) for one in values):
            return [str(one) for one in values if one is not None]
    return [one.strip(" '\"") for one in cell[1:-1].split(separator) if one.strip() != "null"]


def _cell_values(column: pa.Array) -> Array:
    words = pc.utf8_lower(column.cast(TEXT)).fill_null("")
    is_true, is_false = (
        to_mask(pc.is_in(words, pa.array(known, TEXT))) for known in (TRUE_WORDS, FALSE_WORDS)
    )
    return np.select([is_true, is_false], [1, 0], read_numbers(words))
