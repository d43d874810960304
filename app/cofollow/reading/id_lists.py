"""Lists of IDs. A line is one ID, whatever signs it holds, unless a header names columns."""

import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from cofollow.common.arrays import take
from cofollow.common.errors import CofollowError
from cofollow.common.units import listed
from cofollow.data import ids
from cofollow.reading.lookup_text import delimited_columns, filled_lines, is_id_heading
from cofollow.reading.rows import columns
from cofollow.reading.text.first_lines import LONGEST_TITLE, SIGNS, cells_of, trimmed


def id_column(names: Sequence[str], role: str, name: str) -> int:
    """Which of a list's columns holds its users, or its accounts."""
    if len(names) == 1:
        return 0
    users = [at for at in columns.named_for(names, "user") if not columns.names_list(names[at])]
    accounts = columns.named_for(names, "account")
    if role == "account" and users and accounts:
        raise CofollowError(
            f"{name} has users beside its accounts, but is one list for everyone. Keep only "
            f"{listed([names[accounts[0]]])}."
        )
    found = users if role == "user" else accounts
    found = found or [
        at for at, one in enumerate(names) if re.fullmatch("(?i)id|account|e-?mail", one)
    ]
    if len(found) != 1:
        raise CofollowError(
            f"{name}: the {role}s could be any of {listed(names)}. Keep one column."
        )
    return found[0]


def text_ids(sample: str, chunks: Iterable[bytes], name: str, role: str) -> Iterator[pa.Array]:
    """Below any comments, title and header. An ID on a line of its own keeps its quotes."""
    lines = filled_lines(sample)
    is_below_titles = True
    for number, line in lines[:LONGEST_TITLE]:
        sign = max(SIGNS, key=line.count)
        names = trimmed(cells_of(line, sign))
        if _is_header(names) and names[1:]:
            place = [id_column(names, role, name)]
            found = delimited_columns(chunks, sign, number + 1, place, name)
            return (in_quotes(column) for [column] in found)
        if _is_header(names) and is_below_titles:
            return _whole_lines(chunks, number + 1)
        is_below_titles &= " " in line.strip()
    return _whole_lines(chunks, lines[0][0]) if lines else iter(())


def _is_header(names: list[str]) -> bool:
    """email|5f3a9c is one ID."""
    return any(map(is_id_heading, names)) and not any(
        re.search(r"@|\d.*\d|^\d", one) for one in names
    )


def in_quotes(column: pa.Array) -> pa.Array:
    import pyarrow.compute as pc

    return pc.replace_substring_regex(
        pc.replace_substring(column, '"', '""'), "(?s)^(.*)$", r'"\1"'
    )


def _whole_lines(chunks: Iterable[bytes], skipped: int) -> Iterator[pa.Array]:
    import pyarrow.compute as pc

    for chunk in chunks:
        lines = pc.split_pattern_regex(ids.from_texts([chunk.decode()]), r"\r\n?|\n").flatten()[:-1]
        lines, skipped = lines[skipped:], max(skipped - len(lines), 0)
        # A spreadsheet ends a line with the signs of its empty columns.
        lines = pc.replace_substring_regex(lines, f'([{SIGNS}]("")?)+$', "")
        lines = pc.utf8_trim(lines, " \t\xa0\ufeff")
        yield take(lines, np.flatnonzero(ids.text_sizes(pc.utf8_trim(lines, '"' + SIGNS))))
