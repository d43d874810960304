"""Work out a text file's dialect from its first lines, or say which option would settle it."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from cofollow.common.errors import CofollowError, Question
from cofollow.kernels.fields import PLAIN, QUOTE
from cofollow.options.reading import ReadingOptions, SideOptions
from cofollow.reading.rows import columns, headings
from cofollow.reading.text.dialect import SEPARATOR_NAMES, STAND_IN, Dialect
from cofollow.reading.text.first_lines import QUOTED, SIGNS, Lines, cells_of, numbered_rows, trimmed
from cofollow.reading.text.header_row import (
    header_cells,
    index_header,
    known_header,
    unknown_header,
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
    if isinstance(options, SideOptions):
        return _of_side_table(lines, options, name)
    found, texts = None, [text for _, text in lines]
    cure, are_baskets = "Pass --delimiter.", options.layout == "baskets"
    if options.header is not False and options.layout not in ("baskets", "matrix"):
        found = known_header(lines, sign, options, name, list(partition))
    header_at, delimiter = found or (None, sign or separator(texts, name, cure, are_baskets))
    rows = [cells_of(line, delimiter) for line in texts]
    if not options.layout or header_at is None:
        refuse_one_hot(rows[header_at:], options, name)
    if header_at is None:
        header_at = unknown_header(rows, [number for number, _ in lines], options, name)
    start = _below(lines, header_at, delimiter, options.layout or "edges")
    first = 0 if header_at is None else header_at + 1
    start = replace(start, long_delimiter=long_delimiter or "")
    return with_layout(start, texts[first:], rows[first:], options, name, partition)


def _below(lines: Lines, header_at: int | None, delimiter: str, layout: str) -> Dialect:
    """The dialect, as far as a file's opening lines decide it."""
    if header_at is None:
        return Dialect(layout, delimiter, skipped_lines=lines[0][0])
    cells, has_rows = header_cells(lines, header_at, delimiter), header_at + 1 < len(lines)
    return Dialect(
        layout,
        delimiter,
        skipped_lines=lines[header_at + 1][0] if has_rows else lines[-1][0] + 1,
        titles=header_at,
        header=tuple(trimmed(cells)),
        unnamed=len(cells) - len(trimmed(cells)),
    )


def _of_side_table(lines: Lines, options: SideOptions, name: str) -> Dialect:
    """Every column is read. Where a line is one cell, its quotes are kept."""
    texts, sign, long_delimiter = [text for _, text in lines], options.delimiter, ""
    if not (sign or options.is_list) and all(re.match(r"[^\t,;|]*::", one) for one in texts):
        lines = [(number, text.replace("::", STAND_IN)) for number, text in lines]
        sign, long_delimiter = STAND_IN, "::"
    found = known_header(lines, sign, options, name, [])
    if not (found or sign) and options.is_list:
        sign = max(SIGNS, key=texts[0].count)
    header_at, sign = found or (None, sign or separator(texts, name, "Save it with tabs."))
    rows = [cells_of(text, sign) for _, text in lines]
    if header_at is None:
        header_at = index_header(rows)
    start = _below(lines, header_at, sign, "edges")
    width = len(start.header) or max(len(trimmed(row)) for row in rows)
    # With spaces between an ID and its name, the name is the rest of the line.
    is_spaced = sign == " " and len(start.header) < 3 and "" not in start.header
    if is_spaced or (options.is_list and len(start.header) < 2):
        whole_lines = replace(start, delimiter=STAND_IN, quote=PLAIN, width=1, unnamed=0)
        return replace(whole_lines, selection=columns.every_column(["line"]))
    selection = columns.every_column(start.header or headings.placeholders(width))
    return replace(
        start,
        long_delimiter=long_delimiter,
        selection=selection,
        width=width,
        quote=PLAIN if options.has_stray_quotes or long_delimiter else QUOTE,
    )


def _matrix_market(sample: str, size_line: int, options: ReadingOptions, name: str) -> Dialect:
    banner = sample.splitlines()[0].lower()
    if "coordinate" not in banner:
        raise CofollowError(f"{name} is a dense Matrix Market file. Save it in coordinate form.")
    if "general" not in banner and not options.undirected:
        message = f"{name} holds half of a symmetric matrix. Pass --undirected."
        raise Question(message, undirected=True)
    selection = columns.select(headings.placeholders(3), options, name, "edges")
    if "pattern" not in banner:  # then rows have a value
        selection = replace(selection, roles=selection.roles | {columns.QUANTITY: 2})
    return Dialect("edges", " ", skipped_lines=size_line + 1, selection=selection, width=4)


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
