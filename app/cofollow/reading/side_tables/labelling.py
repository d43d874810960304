"""Find the IDs and their labels in a table of names or categories, or in a catalog."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from cofollow.common.arrays import take, to_mask
from cofollow.common.errors import CofollowError, Question, placeholder
from cofollow.common.units import quoted
from cofollow.data import ids
from cofollow.data.ids import IdSet
from cofollow.data.labels import Labels
from cofollow.reading.rows import headings
from cofollow.reading.rows.columns import ColumnRoles
from cofollow.reading.rows.roles import Roles, matching
from cofollow.reading.rows.spellings import blanked, matches
from cofollow.reading.side_tables.accounts import InputAccounts
from cofollow.reading.side_tables.cells import TextCells
from cofollow.reading.text.first_lines import LONGEST_TITLE

_SAMPLE_ROWS = 2000


@dataclass(frozen=True)
class Labelling:
    """What is wanted of a table: an ID and a label in each row."""

    role: str  # of the label: name or category
    id_column: str | int | None  # as options give them
    label_column: str | int | None
    accounts: InputAccounts
    missing: Sequence[str]  # the words that stand for an empty cell
    is_catalog: bool = False  # then a header that is taken for a row would become an account

    def read(self, cells: TextCells) -> tuple[pa.Array, pa.Array, str]:
        """The IDs, their labels, and which columns those were."""
        if len(cells.columns) < 2:
            raise CofollowError(
                f"{cells.name} has one column, and needs an ID and then a {self.role}. "
                "If line n names ID n, number the lines first: nl -ba -w1 FILE."
            )
        cells = self._below_titles(cells)
        table = self._roles(cells)
        if cells.is_text and "id" in table.given:
            at = table.given["id"]
            if (
                cells.header
                and self.accounts.has(cells.header[at])
                and not self._is_named(cells.header)
            ):
                cells = cells.without_header()
                table = self._roles(cells)
            elif not (cells.header or self.accounts.has(cells.first_row()[at])):
                self._check_first_row(cells, table)
        if table.open:
            raise self._question(cells, table)
        keys, labels = (
            blanked(cells.columns[table.given[role]], self.missing).fill_null("")
            for role in ("id", self.role)
        )
        rows = np.flatnonzero(ids.text_sizes(keys))
        given = {"ID": table.given["id"], self.role: table.given[self.role]}
        return (
            take(keys, rows),
            take(labels, rows),
            ColumnRoles(tuple(table.names), given).describe(),
        )

    def _below_titles(self, cells: TextCells) -> TextCells:
        """With its header, if an option or the input has one of the headings."""
        if cells.header or not cells.is_text:
            return cells
        for _ in range(min(LONGEST_TITLE, len(cells) - 1)):
            filled = list(filter(None, cells.first_row()))
            if filled[1:] or " " not in filled[0] or self.accounts.has(filled[0]):
                break
            cells = cells.without_first_row()
        first = cells.first_row()
        is_like_input = bool(self.accounts.heading and matching(first, self.accounts.heading))
        return cells.with_header() if is_like_input or self._is_named(first) else cells

    def _is_named(self, row: Sequence[str]) -> bool:
        named = (one for one in (self.id_column, self.label_column) if isinstance(one, str))
        return any(matching(row, one) for one in named)

    def _roles(self, cells: TextCells) -> Roles:
        table = Roles(cells.names(), cells.name)
        table.give_named({"id": self.id_column, self.role: self.label_column})
        table.give_found(
            {
                "id": partial(self.accounts.id_columns, cells),
                self.role: partial(self._label_columns, table),
            }
        )
        table.give_left_over()
        return table

    def _label_columns(self, table: Roles, free: list[int]) -> list[int]:
        found, own = headings.headed(table.names, self.role, free), table.given.get("id")
        if found or own is None or not headings.headed(table.names, self.role, [own]):
            return found
        # The log has the names as its IDs.
        return [own] if free[1:] or headings.headed(table.names, "id", free) else []

    def _check_first_row(self, cells: TextCells, table: Roles) -> None:
        """Its ID is no account, and none of its cells is a known heading."""
        at = table.given["id"]
        if not self.accounts.found_in(cells.columns[at]).any():
            return  # a table that matches no account is refused for that
        first, *others = cells.columns[at][:_SAMPLE_ROWS].to_pylist()
        is_like_others = _shape(first) in map(_shape, others) or any(map(str.isdigit, first))
        if is_like_others and (not self.is_catalog or isinstance(self.id_column, int)):
            return
        if not (self.is_catalog or table.open):
            return  # a header that is taken for a row only gives a name to an unknown ID
        answers: dict[str, object] = {"id_column": at + 1}
        as_data = f"pass --id-column {at + 1}"
        if not is_like_others:
            headed = replace(self, id_column=at + 1)._roles(with_header := cells.with_header())
            answers = self._question(with_header, headed).answers if headed.open else {}
            answers["id_column"], as_data = headed.spelt(at), "put a header above it"
        elif not any(map(str.isdigit, first)) and first != first.lower():
            answers["id_column"] = placeholder("id")  # a word among words could be either
        raise Question(
            f"{cells.name}: its first row starts with {quoted(first)}, which is no account of the "
            f"input. If that row is a header, pass --id-column {quoted(first)}. If not, {as_data}.",
            **answers,
        )

    def _question(self, cells: TextCells, table: Roles) -> Question:
        guesses: dict[str, int | None] = {}
        if rivals := table.open.get("id"):
            guesses["id"] = _only(headings.headed(table.names, "id", rivals))
        if self.role in table.open:
            free = table.open[self.role] or table.free()
            if self.role == "category":
                free = [at for at in free if not headings.headed(table.names, "name", [at])]
            worded = (matches(cells.columns[at][:_SAMPLE_ROWS], r"\pL\pL").mean() for at in free)
            guesses[self.role] = _only(
                [at for at, own in zip(free, worded, strict=True) if own > 0.5]
            )
        more = ""
        if table.open.get("id") == [] and len(self.accounts.ids):
            example = quoted(self.accounts.ids[0].as_py())
            more = f". No column has an account of the input, such as {example}"
        return table.question(guesses, more)


def labels_of(keys: pa.Array, labels: pa.Array, role: str) -> Labels:
    """An ID may come again, with the same label or with none."""
    if not (filled := ids.text_sizes(labels) > 0).all():
        keys, labels = (take(one, np.flatnonzero(filled)) for one in (keys, labels))
    distinct, indexes = IdSet.of(keys, keep_text=False)
    row_of = np.empty(len(distinct), np.int64)
    row_of[indexes] = np.arange(len(keys))
    if len(distinct) < len(keys):
        import pyarrow.compute as pc

        others = take(labels, row_of[indexes])
        for row in np.flatnonzero(to_mask(pc.not_equal(labels, others)))[:1]:
            raise CofollowError(
                f"The ID {quoted(keys[row].as_py())} has more than one {role}: "
                f"{quoted(labels[row].as_py())} and {quoted(others[row].as_py())}. Keep one."
            )
    return Labels(distinct, take(labels, row_of))


def _shape(text: str) -> str:
    """Such as Aa-a for Green-tea."""
    return re.sub("[A-Z]+", "A", re.sub(r"[^\WA-Z\d]+", "a", text))


def _only(columns: list[int]) -> int | None:
    return columns[0] if len(columns) == 1 else None
