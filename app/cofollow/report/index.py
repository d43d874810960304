"""The one index of a page. Its tables, its pictures and its search box all name things by it."""

from collections.abc import Iterable, Mapping
from typing import Any

from cofollow.report.packing import Known
from cofollow.report.sections import Named
from cofollow.report.text_table import Table


def page_index(
    first: list[Known], tables: Mapping[str, Table], heat: Iterable[str], others: Iterable[str]
) -> dict[str, Any]:
    """The `first` accounts and all others that are printed. By title, the tables that name any."""
    known = list(first)
    places = {key: at for at, (key, _, _) in enumerate(known)}

    def named_in(cells: Iterable[object]) -> list[int]:
        members = [one for cell in cells if isinstance(cell, Named) for one in cell.members]
        for key, name in members:
            if places.setdefault(key, len(known)) == len(known):
                known.append((key, name, None))
        return [places[key] for key, _ in members]

    indexed = [
        {
            "title": title,
            "header": table.header,
            "texts": table.text_columns,
            "rows": list(zip(table.cells(), members, strict=True)),
        }
        for title, table in tables.items()
        if any(members := list(map(named_in, table.rows)))
    ]
    named_in(others)
    return {"known": known, "tables": indexed, "heated": named_in(heat)}
