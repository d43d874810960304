"""One small table, for the terminal, Jupyter and the report."""

from collections.abc import Sequence
from dataclasses import dataclass

from cofollow.units import printable


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    text_columns: Sequence[int] = ()  # the others hold figures, and are set flush right

    def cells(self) -> list[list[str]]:
        return [[_cell(value) for value in row] for row in self.rows]

    def text(self, form: str = "plain") -> str:
        """`form` may also be "html"."""
        from tabulate import tabulate  # executors do without it

        sides = ["left" if at in self.text_columns else "right" for at in range(len(self.header))]
        header = list(map(printable, self.header))
        aligned = sides if self.rows else None
        return str(tabulate(self.cells(), header, form, disable_numparse=True, colalign=aligned))


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1e4 else f"{value:.4g}"
    if value is None:
        return ""
    return f"{value:,}" if isinstance(value, int) else printable(str(value))
