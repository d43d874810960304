"""One small table, for the terminal, Jupyter and the report."""

import html
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from cofollow.units import printable


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[Any]]
    text_columns: Sequence[int] = ()  # the others hold figures, and are set flush right
    marked: int | None = None

    def text(self) -> str:
        lines = [list(self.header), *([_cell(value) for value in row] for row in self.rows)]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        return "\n".join(
            ("* " if index - 1 == self.marked else "  ")
            + "  ".join(
                cell.ljust(width) if column in self.text_columns else cell.rjust(width)
                for column, (cell, width) in enumerate(zip(line, widths, strict=True))
            ).rstrip()
            for index, line in enumerate(lines)
        )

    def html(self) -> str:
        rows = "".join(
            self._html_row(row, "td", index == self.marked) for index, row in enumerate(self.rows)
        )
        return f"<table><thead>{self._html_row(self.header, 'th')}</thead>{rows}</table>"

    def _html_row(self, row: Sequence[Any], tag: str, marked: bool = False) -> str:
        cells = "".join(
            f'<{tag} style="text-align:{"left" if column in self.text_columns else "right"}">'
            f"{html.escape(_cell(value))}</{tag}>"
            for column, value in enumerate(row)
        )
        style = ' style="font-weight:bold;background:#f59e0b33"' if marked else ""
        return f"<tr{style}>{cells}</tr>"


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1e4 else f"{value:.4g}"
    return f"{value:,}" if isinstance(value, int) else printable(str(value))
