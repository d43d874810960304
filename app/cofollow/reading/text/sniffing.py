"""Work out a text file's dialect from its first lines, or say which option would settle it."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from cofollow.common.errors import CofollowError
from cofollow.options.reading import ReadingOptions
from cofollow.reading.rows import columns
from cofollow.reading.text.dialect import SEPARATOR_NAMES, STAND_IN, Dialect
from cofollow.reading.text.first_lines import (
    INTEGER,
    LONGEST_TITLE,
    QUOTED,
    SIGNS,
    cells_of,
    numbered_rows,
    trimmed,
)
from cofollow.reading.text.layouts import refuse_one_hot, with_layout


def sniff(
    sample: str, options: ReadingOptions, name: str, partition: Sequence[str]
) -> Dialect | None:
    """None when the sample holds no rows."""
    long_delimiter = options.delimiter if len(options.delimiter or "") > 1 else None
    sign = STAND_IN if long_delimiter else options.delimiter
    lines = numbered_rows(sample.replace(long_delimiter or STAND_IN, STAND_IN), sign)
    if not lines:
        return None
    if sample.startswith("%%MatrixMarket"):
        return _matrix_market(sample, lines[0][0], options, name)
    found, texts = None, [text for _, text in lines]
    cure, are_baskets = "Pass --delimiter.", options.layout == "baskets"
    if options.header is not False and options.layout not in ("baskets", "matrix"):
        found = _known_header(lines, sign, options, name, partition)
    header_at, delimiter = found or (None, sign or separator(texts, name, cure, are_baskets))
    rows = [cells_of(line, delimiter) for _, line in lines]
    if header_at is None:
        refuse_one_hot(rows, options, name)
        header_at = _unknown_header(rows, [number for number, _ in lines], options, name)
    first = 0 if header_at is None else header_at + 1
    start = Dialect(
        options.layout or "edges",
        delimiter,
        long_delimiter or "",
        skipped_lines=lines[first][0] if first < len(lines) else lines[-1][0] + 1,
        titles=header_at or 0,
        header=() if header_at is None else tuple(trimmed(rows[header_at])),
        unnamed=0 if header_at is None else len(rows[header_at]) - len(trimmed(rows[header_at])),
    )
    below = [line for _, line in lines[first:]]
    return with_layout(start, below, rows[first:], options, name, partition)


def _matrix_market(sample: str, size_line: int, options: ReadingOptions, name: str) -> Dialect:
    banner = sample.splitlines()[0].lower()
    if "coordinate" not in banner:
        raise CofollowError(f"{name} is a dense Matrix Market file. Save it in coordinate form.")
    if "general" not in banner and not options.undirected:
        raise CofollowError(f"{name} holds half of a symmetric matrix. Pass --undirected.")
    selection = columns.select(["_c0", "_c1", "_c2"], options, name, "edges")
    if "pattern" not in banner and 2 not in selection.roles.values():  # then rows have a value
        selection = replace(selection, roles=selection.roles | {columns.QUANTITY: 2})
    return Dialect("edges", " ", skipped_lines=size_line + 1, selection=selection, width=4)


def _known_header(
    lines: list[tuple[int, str]],
    sign: str | None,
    options: ReadingOptions,
    name: str,
    partition: Sequence[str],
) -> tuple[int, str] | None:
    for index, (number, line) in enumerate(lines[:LONGEST_TITLE]):
        for delimiter in sign or SIGNS + " ":
            names = trimmed(cells_of(line, delimiter))
            with_folders = columns.with_partition(names, partition, options)
            if len(names) < 2 or not columns.is_header(with_folders, options):
                continue
            below = [text for _, text in lines[index + 1 : index + 4]]
            if delimiter == " " and not options.delimiter:
                # "Follows from user to account" is a title, if the rows below are not like it.
                if any(other in text for other in ",;|" for text in below[:1]):
                    continue
                if below and options.layout is None and len(cells_of(below[0], " ")) != len(names):
                    continue
            for _, above in lines[:index]:
                cells = [cell for cell in cells_of(above, delimiter) if cell]
                worded = " " in "".join(cells) or ":" in above
                if len(cells) == len(names) and not worded and not options.header:
                    raise CofollowError(
                        f"{name}: line {number + 1} looks like a header, but a line above it "
                        "looks like data. Pass --header to skip what is above, or --no-header."
                    )
            return index, delimiter
    return None


def separator(lines: list[str], name: str, cure: str, are_baskets: bool = False) -> str:
    bare = [QUOTED.sub("q", line).strip(" ") for line in lines]
    share = {sign: sum(sign in line for line in bare) / len(bare) for sign in SIGNS + " "}
    signs = [sign for sign in SIGNS if share[sign]]
    if not any(line.strip("\t").count("\t") for line in bare) and (signs[1:] or share[" "]):
        signs = [sign for sign in signs if sign != "\t"]  # tabs only pad the lines
    if not signs:
        return " " if share[" "] else ","
    if not are_baskets:
        # The sign that ends the user's ID, as in `id<TAB>a,b`.
        firsts = Counter(re.findall(r"(?m)^[^\t,;|\n]*([\t,;|])", "\n".join(bare)))
        if signs[0] == "\t" and share["\t"] > 0.5:
            return "\t"
        if signs == ["\t"] and all(" " in line or "\t" in line for line in bare):
            return " "  # which takes tabs too
        spaced = sum(bool(re.match(r"-?\d+ +[^\s,;|]", line)) for line in bare)
        if spaced > 0.9 * len(bare) and share[" "] >= max(share.values()):
            return " "
        steady = [sign for sign in signs if _is_steady([line.count(sign) for line in bare])]
        if len(steady) == 1:
            return steady[0]
        if firsts.most_common(1)[0][1] > 0.9 * len(bare):
            return str(firsts.most_common(1)[0][0])
    leader = max(signs, key=lambda sign: share[sign])
    rivals = [sign for sign in signs if sign != leader and share[sign] > share[leader] / 4]
    if share[" "] > 4 * share[leader]:
        rivals.append(" ")
    if rivals:
        raise CofollowError(
            f"{name}: the separator could be {SEPARATOR_NAMES[leader]} or "
            f"{SEPARATOR_NAMES[rivals[0]]}. {cure}"
        )
    return leader


def _is_steady(counts: list[int]) -> bool:
    count, rows = Counter(counts).most_common(1)[0]
    return count > 0 and rows > 0.9 * len(counts)


def _unknown_header(
    rows: list[list[str]], numbers: list[int], options: ReadingOptions, name: str
) -> int | None:
    """Where the header is, when its names are not ones that we know."""
    first = trimmed(rows[0])
    by_name = any(isinstance(column, str) for column in options.columns().values())
    if options.header or by_name or options.layout == "matrix":
        if options.layout in ("lists", "baskets"):  # where one field is no sign of a title
            return 0
        widths = [len(trimmed(row)) for row in rows[:LONGEST_TITLE]]
        return next((index for index, width in enumerate(widths) if width > 1), 0)
    if options.header is None and len(rows) > 1:
        below = [[cell for cell in row[:2] if cell] for row in rows[1:]]
        words_over_numbers = not any(re.match(r"[-.\d]", cell) for cell in first) and any(
            all(INTEGER.match(row[at]) for row in below if len(row) > at)
            and sum(len(row) > at for row in below) > 1
            for at in (0, 1)
        )
        numbered = len(first) > 1 and all(re.match(r"(?i)(item|product)\W?\d", c) for c in first)
        headings = [cell for cell in first if len(cell) > 2 and columns.is_heading(cell)]
        again = {cell for row in rows[1:] for cell in row}
        gaps = [after - before for before, after in zip(numbers, numbers[1:50], strict=False)]
        set_apart = len(first) == 1 and len(gaps) > 2 and gaps[0] > max(gaps[1:])
        titled = len(first) == 1 and len(first[0].split()) > 2 and options.layout == "lists"
        is_words = options.layout in (None, "edges") and len(first) > 1
        is_words &= all(re.fullmatch(r"[^\W\d]{2}([^\W\d]| )*", cell) for cell in first)
        if not again & set(first) and (
            words_over_numbers or numbered or headings or set_apart or titled or is_words
        ):
            raise CofollowError(
                f"{name}: the first row may be a header or a title. "
                "Pass --header to skip it, or --no-header to read it as data."
            )
    return None
