"""Find the header among a text file's first rows, or ask whether the first row is one."""

import re

from cofollow.common.errors import Question
from cofollow.options.reading import ReadingOptions, SideOptions
from cofollow.reading.rows import columns, headings
from cofollow.reading.text.first_lines import (
    INTEGER,
    LONGEST_TITLE,
    SIGNS,
    Lines,
    cells_of,
    counts_rows,
    trimmed,
)


def header_cells(lines: Lines, at: int, delimiter: str) -> list[str]:
    """R's write.table leaves out the heading of its row names, which would shift the others."""
    cells = cells_of(lines[at][1], delimiter)
    below = [text for _, text in lines[at + 1 : at + 20]]
    is_quoted = all(text.startswith('"') for text in [lines[at][1], *below])
    rows = [cells_of(text, delimiter) for text in below] if is_quoted else []
    if rows and all(len(row) == len(cells) + 1 and row[0].isdecimal() for row in rows):
        return ["", *cells]
    return cells


def known_header(
    lines: Lines, sign: str | None, options: ReadingOptions, name: str, partition: list[str]
) -> tuple[int, str] | None:
    """The first row that has known headings, and its delimiter."""
    fewest = 1 if isinstance(options, SideOptions) and options.is_list else 2
    for at, (number, line) in enumerate(lines[:LONGEST_TITLE]):
        below = [text for _, text in lines[at + 1 : at + 4]]
        signs = sign or "".join(one for one in SIGNS + " " if one in line) or ","
        for delimiter in signs:
            names = trimmed(header_cells(lines, at, delimiter))
            if len(names) < fewest:
                continue
            if not columns.is_header(columns.with_partition(names, partition, options), options):
                continue
            if delimiter == " " and not sign and not _is_spaced_header(names, below, options):
                if fewest > 1 or not columns.is_header([line.strip('" ')], options):
                    continue
                names, delimiter = [line], ","  # such as "Customer ID", above a list
            if any(_is_data(text, delimiter, names, options) for _, text in lines[:at]):
                if isinstance(options, SideOptions):
                    return None
                if not options.header:
                    raise Question(
                        f"{name}: line {number + 1} looks like a header, but a line above it "
                        "looks like data. Pass --header to skip what is above, or --no-header.",
                        header=True,
                    )
            return at, delimiter
    return None


def _is_spaced_header(names: list[str], below: list[str], options: ReadingOptions) -> bool:
    """ "Follows from user to account" is a title, if the rows below are not like it."""
    if not below:
        return not isinstance(options, SideOptions)
    if any(sign in below[0] for sign in ",;|"):
        return False
    if isinstance(options, SideOptions) and not options.is_list and len(names) == 2:
        return True  # the rest of a line is its name
    return options.layout is not None or len(cells_of(below[0], " ")) == len(names)


def _is_data(line: str, delimiter: str, names: list[str], options: ReadingOptions) -> bool:
    """Of a line above the header, which may be a title."""
    cells = [cell for cell in cells_of(line, delimiter) if cell]
    is_worded = " " in "".join(cells) or ":" in line
    if not isinstance(options, SideOptions):
        return len(cells) == len(names) and not is_worded
    if not options.is_list:
        return len(cells) >= len(list(filter(None, names))) > 1  # as names have words too
    return not is_worded and (len(names) == 1 or any(map(columns.looks_like_value, cells)))


def index_header(rows: list[list[str]]) -> int | None:
    """pandas and R start a header with an empty cell, above the numbers of the rows."""
    for at, row in enumerate(rows[:LONGEST_TITLE]):
        if len(trimmed(row)) > 1:
            numbers = [one[0] for one in rows[at + 1 :]]
            is_index = all(map(str.isdecimal, numbers)) and len(set(numbers)) == len(numbers) > 0
            is_sure = counts_rows(numbers) or not any(map(INTEGER.match, row))
            return at if not row[0] and all(trimmed(row)[1:]) and is_index and is_sure else None
    return None


def unknown_header(
    rows: list[list[str]], numbers: list[int], options: ReadingOptions, name: str
) -> int | None:
    """Where a log's header is, when its headings are not ones that we know."""
    named = [*options.columns().values(), *options.ignored_columns()]
    if any(isinstance(one, str) for one in named) or options.layout == "matrix":
        return _below_titles(rows, options)
    if options.header is False:
        return None
    if (at := index_header(rows)) is not None:
        return at
    if options.header:
        at = _below_titles(rows, options)
        return 0 if at and _is_like_the_rest(rows, at) else at
    for at in sorted({0, _below_titles(rows, options)}):
        if len(rows) > at + 1 and _may_be_header(rows[at:], numbers[at:], options):
            row = f"line {numbers[at] + 1}" if at else "the first row"
            raise Question(
                f"{name}: {row} may be a header or a title. "
                "Pass --header to skip it, or --no-header to read it as data.",
                header=True,
            )
    return None


def _below_titles(rows: list[list[str]], options: ReadingOptions) -> int:
    if options.layout in ("lists", "baskets"):  # where one field is no sign of a title
        return 0
    widths = [len(trimmed(row)) for row in rows[:LONGEST_TITLE]]
    return next((at for at, width in enumerate(widths) if width > 1), 0)


def _is_like_the_rest(rows: list[list[str]], at: int) -> bool:
    """Whether a row below a single cell is data, so that the cell is all the header there is."""
    own, later = set(filter(None, rows[at])), {cell for row in rows[at + 1 :] for cell in row}
    is_repeated = rows[at] in rows[at + 1 :] and any(map(headings.is_heading, own))
    is_data = bool(own & later) or all(map(INTEGER.fullmatch, own))
    return headings.is_heading(rows[0][0]) or (is_data and not is_repeated)


def _may_be_header(rows: list[list[str]], numbers: list[int], options: ReadingOptions) -> bool:
    first, below = trimmed(rows[0]), rows[1:]
    if set(first) & {cell for row in below if row != rows[0] or len(row) < 3 for cell in row}:
        return False

    def holds_numbers(at: int) -> bool:
        cells = [row[at] for row in below if len(row) > at and row[at]]
        return len(cells) > 1 and all(map(INTEGER.match, cells))

    has_no_number = not any(re.match(r"[-.\d]", cell) for cell in first)
    if has_no_number and any(map(holds_numbers, range(max(len(first), 2)))):
        return True
    if any(len(cell) > 2 and headings.is_heading(cell) for cell in first):
        return True
    if len(first) == 1:
        gaps = [after - before for before, after in zip(numbers, numbers[1:50], strict=False)]
        is_set_apart = len(gaps) > 2 and gaps[0] > max(gaps[1:])
        return is_set_apart or (len(first[0].split()) > 2 and options.layout == "lists")
    if sum(map(headings.is_numbered, first)) > max(1, len(first) - 3):
        return True
    is_words = all(re.fullmatch(r"[^\W\d]{2}([^\W\d]| )*", cell) for cell in first)
    return is_words and options.layout in (None, "edges")
