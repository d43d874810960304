"""The pieces that the summary, the report and `show` are made of."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

from cofollow.common.record import Row, RunRecord
from cofollow.common.units import shortened
from cofollow.output.formats import AND, RULE_FIGURES
from cofollow.output.parsing import ID_COLUMNS
from cofollow.report.text_table import Table
from cofollow.report.words import Words


class Named(str):
    """Text that remembers the IDs and names in it, so that a page can index whatever it prints."""

    members: tuple[tuple[str, str | None], ...] = ()

    @classmethod
    def of(cls, text: str, row: Row, column: str) -> "Named":
        named = cls(text)
        if row[column] is not None:
            named.members = ((str(row[column]), row.get(f"{column}_name")),)
        return named

    @classmethod
    def joined(cls, sign: str, parts: Sequence["Named"]) -> "Named":
        named = cls(sign.join(parts))
        named.members = tuple(one for part in parts for one in part.members)
        return named


class Section(NamedTuple):
    title: str
    text: str
    table: Table | None = None
    command: str = ""  # for the reader to copy
    explanation: str = ""  # only the report has room for it
    in_summary: bool = True
    is_of_result: bool = False  # whether its table is just some rows of the result


def rows_table(rows: Sequence[Row], words: Words, with_ids: bool = True) -> Table:
    """Result rows. A name stands beside its ID, or else alone where no other ID has it."""
    columns = [column for column in rows[0] if not column.endswith("_name")]
    if "antecedent" in columns:  # a sheet has them in another order
        shown = ("segment", "antecedent", "consequent", *RULE_FIGURES[:-1])
        columns = [one for one in shown if one in columns]
    if all(row.get("reason") == "related" for row in rows):
        columns.remove("reason")
    ids = [one for one in columns if one in ID_COLUMNS]
    named = {
        tuple(one.values())
        for row in rows
        for column in ids
        if column != "segment"
        for one in members(row, column)
    }
    names = [name for _, name in named]

    def spelt_member(one: Row) -> Named:
        is_clear = not with_ids and names.count(one["account_name"]) == 1
        return name_or_id(one, "account") if is_clear else label(one, "account")

    def spelt(row: Row, column: str) -> object:
        if column not in ids or column == "segment":
            return str(row[column]) if column == "segment" else row[column]
        return Named.joined(AND, list(map(spelt_member, members(row, column))))

    texts = [at for at, one in enumerate(columns) if one in ids or one == "reason"]
    cells = [[spelt(row, column) for column in columns] for row in rows]
    return Table([words.heading(one, "antecedent" in columns) for one in columns], cells, texts)


def members(row: Row, column: str) -> list[Row]:
    """The one ID of a cell, or each of its list, as `account` and `account_name`."""
    ids, names = row[column], row.get(f"{column}_name")
    pairs = zip_longest(ids, names or ()) if isinstance(ids, list) else [(ids, names)]
    return [{"account": one, "account_name": name} for one, name in pairs]


def count_floor(record: RunRecord, needed: int = 1) -> list[str]:
    """The run's --min-count, if it asks for more than a pair needs anyway."""
    least = record["options"].get("min_count", 1)
    return [f"--min-count {least}"] if least > needed else []


def label(row: Row, column: str) -> Named:
    name = row.get(f"{column}_name")
    key = "" if row[column] is None else shortened(str(row[column]))
    return Named.of(f"{shortened(name)} ({key})" if name else key, row, column)


def name_or_id(row: Row, column: str) -> Named:
    name = row.get(f"{column}_name")
    return Named.of(shortened(name), row, column) if name else label(row, column)
