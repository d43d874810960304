"""An Excel workbook. The driver turns each sheet into CSV, which is then read as any text is.

So titles, headers, times and --where follow one set of rules, and executors need no package.
"""

import io
import re
import zipfile
import zlib
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from cofollow.common.errors import CofollowError, first_line
from cofollow.common.units import format_size, quoted
from cofollow.data import ids
from cofollow.reading.rows.spellings import matches
from cofollow.reading.text.first_lines import LONGEST_TITLE
from cofollow.storage.paths import DataFile

LARGEST_WORKBOOK = 1_000_000_000  # bytes, unpacked
LARGEST_SHEET = 50_000_000  # cells, as the library holds the empty ones too
_LONG_NUMBER = r"^-?\d{16,}$"  # Excel keeps 15 digits


class Sheet(NamedTuple):
    """One sheet of a workbook, as compressed CSV."""

    file: DataFile  # its name ends as that of a compressed file
    content: bytes
    text_bytes: int


def is_workbook(file: DataFile) -> bool:
    return file.path.lower().endswith((".xlsx", ".xlsm"))


def sheets_of(file: DataFile, content: bytes) -> list[Sheet]:
    """Those that have any cell. They must all have one header."""
    import fastexcel

    found: dict[str, list[pa.Array]] = {}
    try:
        _check_size(file, content)
        book = fastexcel.read_excel(content)
        for title in book.sheet_names:
            if columns := _columns(book, title):
                found[title] = columns
                _check_headers(file, found)
    except (zipfile.BadZipFile, zlib.error, EOFError, fastexcel.FastExcelError) as error:
        cause = first_line(error)
        raise CofollowError(f"{file.name} is damaged, locked or no workbook: {cause}.") from None
    sheets = []
    for at, (title, columns) in enumerate(found.items()):
        name = f"{file.name}, sheet {quoted(title)}" if len(found) > 1 else file.name
        text = _as_csv(columns)
        packed = pa.Codec("zstd", 1).compress(text, asbytes=True)
        own = DataFile(f"{file.path}.{at}.zst", name, len(packed), file.modified)
        sheets.append(Sheet(own, packed, len(text)))
    return sheets


def _check_size(file: DataFile, content: bytes) -> None:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if sum(one.file_size for one in archive.infolist()) > LARGEST_WORKBOOK:
            limit = f"{format_size(LARGEST_WORKBOOK)}, unpacked"
        elif any(_cells(archive, one) > LARGEST_SHEET for one in archive.namelist()):
            limit = f"{LARGEST_SHEET:,} cells in a sheet, empty ones included"
        else:
            return
    message = f"{file.name} is past the limit for a workbook: {limit}. Save it as CSV."
    raise CofollowError(message, "over_budget")


def _cells(archive: zipfile.ZipFile, name: str) -> int:
    """As far as a sheet says that it reaches."""
    with archive.open(name) as part:
        corner = re.search(rb'dimension ref="\w+:([A-Z]+)(\d+)"', part.read(4096))
    if not corner:
        return 0
    return reduce(lambda width, letter: 26 * width + letter - 64, corner[1], 0) * int(corner[2])


def _columns(book: Any, title: str) -> list[pa.Array]:
    """As text, in which a row is one line."""
    import pyarrow.compute as pc

    sheet = book.load_sheet(title, header_row=None, skip_rows=0, dtypes="string", eager=True)
    columns = []
    for at, column in enumerate(sheet.columns):
        column = pc.replace_substring_regex(column.cast(ids.TEXT).fill_null(""), r"[\r\n]+", " ")
        column = pc.utf8_trim_whitespace(column)
        is_long = matches(column, _LONG_NUMBER)
        if is_long.any() and _is_number(book, title, int(is_long.argmax()), at):
            # Spelt as Excel shows them, they raise the doubt about IDs that went through a float.
            spelt = [f"{float(one):.16E}" for one in column.filter(is_long).to_pylist()]
            column = pc.replace_with_mask(column, pa.array(is_long), pa.array(spelt, ids.TEXT))
        columns.append(column)
    return columns if any(ids.text_sizes(one).any() for one in columns) else []


def _is_number(book: Any, title: str, row: int, column: int) -> bool:
    cell = book.load_sheet(
        title, header_row=None, skip_rows=row, n_rows=1, use_columns=[column], eager=True
    )
    return not pa.types.is_string(cell.schema.types[0])


def _check_headers(file: DataFile, sheets: dict[str, list[pa.Array]]) -> None:
    def header(title: str) -> list[str]:
        """Titles have fewer cells."""
        rows = zip(*(one[: LONGEST_TITLE + 1].to_pylist() for one in sheets[title]), strict=True)
        fullest = max(rows, key=lambda row: len(list(filter(None, row))))
        return [cell.casefold() for cell in fullest if cell]

    first, *others = sheets
    if others and header(others[-1]) != header(first):
        raise CofollowError(
            f"{file.name}: the sheets {quoted(first)} and {quoted(others[-1])} have different "
            "headers. Save the one that you mean as a file of its own."
        )


def _as_csv(columns: list[pa.Array]) -> bytes:
    import pyarrow.compute as pc

    def spelt(column: pa.Array) -> pa.Array:
        doubled = pc.replace_substring(column, '"', '""')
        return pc.replace_substring_regex(doubled, '^(.*[,"].*)$', r'"\1"')

    comma, end, nothing = (pa.scalar(one, ids.TEXT) for one in (",", "\n", ""))
    lines = pc.binary_join_element_wise(*map(spelt, columns), comma)
    text, starts, ends = ids.spans(pc.binary_join_element_wise(lines, end, nothing))
    return np.asarray(text[starts[0] : ends[-1]]).tobytes()
