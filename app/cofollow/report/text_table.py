"""One small table, for the terminal, Jupyter and the report."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal

from cofollow.common.units import printable, shortened

_TEXT_LENGTHS = (80, 72, 64, 56, 48, 40, 34)


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    text_columns: Sequence[int] = ()  # the others hold figures, and are set flush right
    marked: Sequence[int] = ()  # the rows that a shortened table keeps
    highlighted: int | None = None  # a row, on the page
    group_columns: Sequence[int] = ()  # which hold a group's number, and get its colour

    def cells(self) -> list[list[str]]:
        """A column keeps one notation."""
        columns = zip(*self.rows, strict=True)
        are_tiny = [any(isinstance(x, float) and 0 < abs(x) < 1e-7 for x in one) for one in columns]
        return [list(map(cell, row, are_tiny)) for row in self.rows]

    def text(self, form: str = "plain") -> str:
        """`form` may also be "html"."""
        from tabulate import tabulate  # executors do without it

        sides = ["left" if at in self.text_columns else "right" for at in range(len(self.header))]
        header = list(map(printable, self.header))
        aligned = sides if self.rows else None
        return str(tabulate(self.cells(), header, form, disable_numparse=True, colalign=aligned))

    def within(self, width: int) -> "Table":
        """With shorter texts, and then without its last figures, if it is too wide."""
        table = self
        for longest in _TEXT_LENGTHS:
            if table._width() > width:
                table = replace(self, rows=[_shortened(row, longest) for row in self.rows])
        while table._width() > width and len(table.header) - 2 > max(self.text_columns, default=0):
            table = replace(table, header=table.header[:-1], rows=[row[:-1] for row in table.rows])
        return table

    def without_last_row(self) -> "Table":
        """The last that is not marked."""
        last = max(set(range(len(self.rows))) - set(self.marked))
        rows = [row for at, row in enumerate(self.rows) if at != last]
        return replace(self, rows=rows, marked=[at - (at > last) for at in self.marked])

    def _width(self) -> int:
        return max(map(len, self.text().splitlines()))


def _shortened(row: Sequence[object], longest: int) -> list[object]:
    return [shortened(one, longest) if isinstance(one, str) else one for one in row]


def cell(value: object, with_exponent: bool = False) -> str:
    if isinstance(value, float):
        if with_exponent:
            return f"{value:.3e}"
        return f"{value:,.0f}" if abs(value) >= 1e4 else f"{Decimal(f'{value:.4g}'):f}"
    if value is None:
        return ""
    return f"{value:,}" if isinstance(value, int) else printable(str(value))
