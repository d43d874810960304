"""Work out a text file's dialect from its first lines, or say which option would settle it."""

import csv
import re
from collections import Counter
from dataclasses import replace

from cofollow.errors import CofollowError
from cofollow.options import Options
from cofollow.reading import columns
from cofollow.reading.dialect import SEPARATOR_NAMES, Dialect
from cofollow.units import quoted

_SIGNS = "\t,;|"
_LONGEST_TITLE = 10
_SAMPLE_ROWS = 2000
COMMENT = re.compile(r'"?[#%]([\s,;|]|$)|sep=.$')
_EMPTY = re.compile(r'[\s,;|"]*')
_QUOTED = re.compile(r'(?<![^\s,;|])"(?:[^"]|"")*"')
_INTEGER = re.compile(r"-?\d+")


def sniff(sample: str, options: Options, name: str) -> Dialect | None:
    """None when the sample holds no rows."""
    lines = _numbered_rows(sample, options.delimiter)
    if not lines:
        return None
    found = _known_header(lines, options, name) if options.header is not False else None
    header_at, delimiter = found or (None, _delimiter([line for _, line in lines], options, name))
    rows = [_split(line, delimiter) for _, line in lines]
    if header_at is None:
        header_at = _unknown_header(rows, [number for number, _ in lines], options, name)
    first = 0 if header_at is None else header_at + 1
    start = Dialect(
        options.layout or "edges",
        delimiter,
        skipped_lines=lines[first][0] if first < len(lines) else lines[-1][0] + 1,
        titles=header_at or 0,
        header=() if header_at is None else tuple(_trimmed(rows[header_at])),
    )
    return _with_layout(start, [line for _, line in lines[first:]], rows[first:], options, name)


def _numbered_rows(sample: str, delimiter: str | None) -> list[tuple[int, str]]:
    """The rows below the opening comments, each with the number of lines above it."""
    rows: list[tuple[int, str]] = []
    physical = re.split(r"\r\n?|\n", sample.replace("\ufeff", "").replace("\xa0", " "))
    resume = 0
    for number, line in enumerate(physical):
        if number < resume or _EMPTY.fullmatch(line.replace(delimiter or ",", ",")):
            continue
        if not rows and COMMENT.match(line.lstrip().replace(delimiter or ",", ",")):
            continue
        if re.search(r'(?<![^\s,;|])"', _QUOTED.sub("q", line)):  # a line break within quotes?
            for stop in range(number + 2, min(number + 100, len(physical) + 1)):
                if '"' in physical[stop - 1]:
                    joined = " ".join(physical[number:stop])
                    if '"' not in _QUOTED.sub("q", joined):
                        line, resume = joined, stop
                        break
        rows.append((number, line))
        if len(rows) == _SAMPLE_ROWS:
            break
    return rows


def _split(line: str, delimiter: str) -> list[str]:
    if delimiter == " ":
        line = line.replace("\t", " ").strip()
    if '"' not in line or len(line) > csv.field_size_limit():
        cells = re.split(" +", line) if delimiter == " " else line.split(delimiter)
    else:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def _trimmed(row: list[str]) -> list[str]:
    last = max((place for place, cell in enumerate(row) if cell), default=-1)
    return row[: last + 1]


def _known_header(
    lines: list[tuple[int, str]], options: Options, name: str
) -> tuple[int, str] | None:
    for index, (_, line) in enumerate(lines[:_LONGEST_TITLE]):
        for delimiter in options.delimiter or _SIGNS + " ":
            names = _trimmed(_split(line, delimiter))
            if len(names) < 2 or not columns.is_header(names, options):
                continue
            below = [text for _, text in lines[index + 1 : index + 4]]
            if delimiter == " " and not options.delimiter:
                # "Follows from user to account" is a title, if the rows below are not like it.
                if any(sign in text for sign in ",;|" for text in below[:1]):
                    continue
                if below and options.layout is None and len(_split(below[0], " ")) != len(names):
                    continue
            for _, above in lines[:index]:
                cells = [cell for cell in _split(above, delimiter) if cell]
                worded = " " in "".join(cells) or ":" in above
                if len(cells) == len(names) and not worded and not options.header:
                    raise CofollowError(
                        f"{name}: {quoted(line)} looks like a header, but {quoted(above)} above it "
                        "looks like data. Pass --header to skip what is above, or --no-header."
                    )
            return index, delimiter
    return None


def _delimiter(lines: list[str], options: Options, name: str) -> str:
    if options.delimiter:
        return options.delimiter
    bare = [_QUOTED.sub("q", line).strip(" ") for line in lines]
    share = {sign: sum(sign in line for line in bare) / len(bare) for sign in _SIGNS + " "}
    signs = [sign for sign in _SIGNS if share[sign]]
    if not any(line.strip("\t").count("\t") for line in bare) and (signs[1:] or share[" "]):
        signs = [sign for sign in signs if sign != "\t"]  # tabs only pad the lines
    if not signs:
        return " " if share[" "] else ","
    if options.layout != "baskets":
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
            f"{SEPARATOR_NAMES[rivals[0]]}. Pass --delimiter."
        )
    return leader


def _is_steady(counts: list[int]) -> bool:
    count, rows = Counter(counts).most_common(1)[0]
    return count > 0 and rows > 0.9 * len(counts)


def _unknown_header(
    rows: list[list[str]], numbers: list[int], options: Options, name: str
) -> int | None:
    """Where the header is, when its names are not ones that we know."""
    first = _trimmed(rows[0])
    if options.header or str in (type(options.user_column), type(options.account_column)):
        widths = [len(_trimmed(row)) for row in rows[:_LONGEST_TITLE]]
        return next((index for index, width in enumerate(widths) if width > 1), 0)
    if options.header is None and len(rows) > 1:
        below = [[cell for cell in row[:2] if cell] for row in rows[1:]]
        words_over_numbers = not any(re.match(r"[-.\d]", cell) for cell in first) and any(
            all(_INTEGER.match(row[place]) for row in below if len(row) > place)
            and sum(len(row) > place for row in below) > 1
            for place in (0, 1)
        )
        numbered = len(first) > 1 and all(re.match(r"(?i)(item|product)\W?\d", c) for c in first)
        headings = [cell for cell in first if len(cell) > 2 and columns.is_heading(cell)]
        again = {cell for row in rows[1:] for cell in row}
        gaps = [after - before for before, after in zip(numbers, numbers[1:50], strict=False)]
        set_apart = len(first) == 1 and len(gaps) > 2 and gaps[0] > max(gaps[1:])
        titled = len(first) == 1 and len(first[0].split()) > 2 and options.layout == "lists"
        if not again & set(first) and (
            words_over_numbers or numbered or headings or set_apart or titled
        ):
            raise CofollowError(
                f"{name}: the first row, {quoted(' '.join(first))}, may be a header or a title. "
                "Pass --header to skip it, or --no-header to read it as data."
            )
    return None


def _with_layout(
    dialect: Dialect, lines: list[str], rows: list[list[str]], options: Options, name: str
) -> Dialect:
    if options.layout == "baskets":
        if options.account_column:
            raise CofollowError(f"{name}: every field of a basket is read; drop --account-column.")
        return _with_suspects(dialect, lines, options)
    chosen = options.user_column or options.account_column
    widths = Counter(len(_trimmed(row)) for row in rows)
    inner = _inner_separator(dialect.delimiter, rows) if max(widths, default=0) == 2 else ""
    in_quotes = any(f'"{row[1]}"' in line for line, row in _lists(lines, rows, inner))
    if options.layout is None and inner and not chosen:
        plural_header = len(dialect.header) == 2 and columns.names_list(dialect.header[1])
        numbers = all(_all_integers(row[1], inner) for _, row in _lists(lines, rows, inner))
        classic_form = (dialect.delimiter, inner) == ("\t", ",") and not in_quotes
        if plural_header or (classic_form and not dialect.header):
            dialect = replace(dialect, layout="lists")
        elif numbers or (dialect.delimiter == "\t" and not dialect.header):
            example = next(line for line, _ in _lists(lines, rows, inner))
            raise CofollowError(
                f"{name}: {quoted(example)} could hold one account or a list of them. "
                "Pass --layout edges or --layout lists."
            )
    if dialect.layout == "lists":
        if options.user_column not in (None, 1, *dialect.header[:1]) or (
            len(dialect.header) == 2 and columns.find_columns(dialect.header, options, name)[0]
        ):
            raise CofollowError(f"{name}: in --layout lists, the user must come first.")
        if not inner and dialect.delimiter == "\t" and max(widths, default=0) <= 2:
            inner = ","
        if not inner and dialect.delimiter == "\t" and any("," in line for line in lines):
            inner = "," * any("," in _QUOTED.sub("", line) for line in lines)
        dialect = replace(dialect, inner=inner, quoted_lists=in_quotes)
        return _with_suspects(dialect, lines, options)
    return _as_edges(dialect, lines, widths, options, name)


def _as_edges(
    dialect: Dialect, lines: list[str], widths: Counter[int], options: Options, name: str
) -> Dialect:
    chosen = options.user_column or options.account_column
    width = len(dialect.header) or widths.most_common(1)[0][0]
    if not (dialect.header or options.layout or chosen):
        if width != 2 and not (width == 1 and widths[2] and max(widths) == 2):
            example = next(
                line for line in lines if len(_trimmed(_split(line, dialect.delimiter))) == width
            )
            raise CofollowError(
                f"{name}: {quoted(example)} could be an edge with more columns, a user's list or "
                "a basket. Pass --layout edges, --layout lists or --layout baskets."
                if width > 1
                else f"{name}: rows such as {quoted(example)} have one field, and a follow needs "
                "a user and an account. Pass --delimiter or --layout if there are more."
            )
        # A list further down would otherwise pass for one account.
        suspects = "," if dialect.delimiter == "\t" else ""
        return replace(dialect, two_fields_assumed=True, suspects=suspects)
    names = dialect.header or [f"#{place + 1}" for place in range(max(width, 2))]
    given = options if dialect.header else replace(options, layout="edges")
    user, account = columns.find_columns(names, given, name)
    if not dialect.header:  # an optional last column is common; a list read as edges is not
        width = max(width, *(wide for wide, rows in widths.items() if 10 * rows >= len(lines)), 2)
    return replace(dialect, user=user, account=account, width=width)


def _inner_separator(delimiter: str, rows: list[list[str]]) -> str:
    seconds = [row[1] for row in rows if len(row) > 1]
    for sign in ",;|":
        if sign != delimiter and any(sign in cell for cell in seconds):
            return sign
    for sign in {" ", delimiter}:
        if any(sign in cell for cell in seconds) and all(_all_integers(c, sign) for c in seconds):
            return sign
    return ""


def _lists(lines: list[str], rows: list[list[str]], inner: str) -> list[tuple[str, list[str]]]:
    pairs = zip(lines, rows, strict=True)
    return [(line, row) for line, row in pairs if inner and len(row) > 1 and inner in row[1]]


def _all_integers(cell: str, separator: str) -> bool:
    return all(_INTEGER.fullmatch(part.strip()) for part in cell.split(separator) if part.strip())


def _with_suspects(dialect: Dialect, lines: list[str], options: Options) -> Dialect:
    """A sample of single fields shows no delimiter, so any that turns up later stops the run."""
    if options.delimiter or any(dialect.delimiter in line for line in lines):
        return dialect
    return replace(dialect, suspects=_SIGNS.replace(dialect.delimiter, ""))
