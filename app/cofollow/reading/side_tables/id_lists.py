"""Find the IDs in a list of users or accounts."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from cofollow.common.arrays import Array, take
from cofollow.common.errors import CofollowError
from cofollow.data import ids
from cofollow.reading.rows import columns, headings
from cofollow.reading.rows.roles import Roles, matching
from cofollow.reading.side_tables.accounts import InputAccounts
from cofollow.reading.side_tables.cells import TextCells, unquoted
from cofollow.reading.text.first_lines import SIGNS, counts_rows

_COUNTED_ROWS = 1000


class ListedIds(NamedTuple):
    ids: pa.Array
    may_be_rows: Array  # a mask of those that are whole lines, which could be several cells


def listed_users(cells: TextCells, heading: str) -> ListedIds:
    """`heading` is that of the input's users, or "" if it is not known."""
    names = cells.names()

    def find(free: list[int]) -> list[int]:
        alike = [at for at in matching(names, heading) if at in free] if heading else []
        users = [
            at for at in columns.users_among(names, free) if not headings.names_list(names[at])
        ]
        people = [at for at in users if headings.plain(names[at]) not in headings.BASKETS]
        return alike or people or headings.headed(names, "person", free) or users

    return _listed(cells, "user", heading, find)


def listed_accounts(cells: TextCells, accounts: InputAccounts) -> ListedIds:
    names, every = cells.names(), list(range(len(cells.columns)))
    users = [at for at in columns.users_among(names, every) if not headings.names_list(names[at])]
    if users and (own := columns.accounts_among(names, every)):
        raise CofollowError(
            f"{cells.name} has users beside its accounts, but is one list for everyone. Keep only "
            f"{Roles(names, cells.name).listed(own[:1])}."
        )
    return _listed(
        cells, "account", accounts.heading, lambda free: accounts.id_columns(cells, free)
    )


def _listed(
    cells: TextCells, role: str, heading: str, find: Callable[[list[int]], list[int]]
) -> ListedIds:
    if cells.has_whole_lines:
        return _lines(cells, heading)
    table = Roles(cells.names(), cells.name)
    if len(table.names) == 1:
        table.given[role] = 0
    table.give_found({role: find})
    table.give_left_over()
    if table.open:
        rivals = table.listed(table.open[role] or range(len(table.names)))
        raise CofollowError(f"{cells.name}: the {role}s could be any of {rivals}. Keep one column.")
    column = cells.columns[table.given[role]]
    column = take(column, np.flatnonzero(ids.text_sizes(column)))
    return ListedIds(column, np.zeros(len(column), np.bool_))


def _lines(cells: TextCells, heading: str) -> ListedIds:
    """A line is one ID, whatever signs it holds."""
    [lines] = cells.columns
    if len(lines) and heading and not cells.header and matching(cells.first_row(), heading):
        lines = lines[1:]
    split = [re.split(f"[{SIGNS}]", one, maxsplit=1) for one in lines[:_COUNTED_ROWS].to_pylist()]
    if split[1:] and all(one[1:] for one in split) and counts_rows([one[0] for one in split]):
        raise CofollowError(
            f"{cells.name} numbers its rows, and has no header. Add one, or keep only the IDs."
        )
    spelt = unquoted(lines)
    return ListedIds(spelt, ids.text_sizes(spelt) == ids.text_sizes(lines))
