"""result.xlsx: the result for people who work in a spreadsheet. It is never read back."""

import io
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from cofollow.common.record import RunRecord
from cofollow.output.formats import AND
from cofollow.report import answers
from cofollow.report.columns import ShownColumn, reader_columns

SHEET_ROWS = 1_048_575  # Excel's, less the header
_WIDTHS = (12, 60)  # of a column, in characters
_FORMATS = {"count": "#,##0", "share": "0.0%", "score": "0.000"}
_OWN_FORMATS = {"support": "0.000%", "p_value": "0.00E+00"}


def workbook(rows: pa.Table, record: RunRecord, order: str) -> bytes:
    """`order` says how the rows are sorted, as in "the strongest"."""
    import xlsxwriter  # executors do without it

    file, columns = io.BytesIO(), reader_columns(rows.column_names, record)
    # Every cell is written by its type, so no text is taken for a formula, a number or a link.
    with xlsxwriter.Workbook(file, {"constant_memory": True, "use_zip64": True}) as book:
        is_cut = len(rows) < record["rows"]
        sheet = book.add_worksheet(
            f"{order} {len(rows):,} rows".capitalize() if is_cut else "Result"
        )
        writers = []
        for at, (column, values) in enumerate(_names_first(rows, columns)):
            is_text = column.kind not in _FORMATS
            form = _OWN_FORMATS.get(column.key, _FORMATS.get(column.kind, "@"))
            longest = max(
                [len(column.heading) + 6, *(len(one or "") for one in values[:1000] if is_text)]
            )
            sheet.set_column(at, at, min(max(longest, _WIDTHS[0]), _WIDTHS[1]))
            look = {"bold": True} if is_text else {"bold": True, "align": "right", "indent": 2}
            sheet.write_string(0, at, column.heading, book.add_format(look))
            write = sheet.write_string if is_text else sheet.write_number
            writers.append((at, write, values, book.add_format({"num_format": form})))
        for row in range(len(rows)):
            for at, write, values, form in writers:
                if values[row] is not None:
                    write(row + 1, at, values[row], form)
        sheet.autofilter(0, 0, len(rows), len(writers) - 1)
        sheet.freeze_panes(1, 0)
        about = book.add_worksheet("About")
        for at, line in enumerate(_about(record, columns, len(rows), order)):
            about.write_string(at, 0, line)
    return file.getvalue()


def _about(record: RunRecord, columns: list[ShownColumn], held: int, order: str) -> Iterator[str]:
    yield answers.question(record)
    yield answers.input_line(record)
    if held < record["rows"]:
        yield f"The result has {record['rows']:,} rows. This workbook has {order} {held:,}."
    yield from (f'"{one.heading}" {one.meaning}.' for one in columns if one.meaning)


def _names_first(
    rows: pa.Table, columns: list[ShownColumn]
) -> Iterator[tuple[ShownColumn, list[Any]]]:
    """Where there are names, they take the IDs' places, and the IDs come last."""
    named = [one for one in columns if f"{one.key}_name" in rows.column_names]
    for column in columns:
        if column.kind in _FORMATS:
            yield column, rows[column.key].to_pylist()
        else:
            yield column, _texts(rows, column.key, with_names=column in named)
    for column in named:
        yield (
            column._replace(heading=f"{column.heading} ID"),
            _texts(rows, column.key, with_names=False),
        )


def _texts(rows: pa.Table, key: str, with_names: bool) -> list[str | None]:
    """An account without a name goes by its ID."""
    names = rows[f"{key}_name" if with_names else key].to_pylist()

    def spelt(one: Any, name: Any) -> str | None:
        if isinstance(one, list):
            return AND.join(
                str(own if other is None else other) for own, other in zip(one, name, strict=True)
            )
        return None if one is None else str(one if name is None else name)

    return list(map(spelt, rows[key].to_pylist(), names))
