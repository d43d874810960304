"""Tell edges, lists and baskets apart in a sample, once its separator and header are known."""

from collections import Counter
from dataclasses import replace

from cofollow.errors import CofollowError
from cofollow.options import Options
from cofollow.reading import columns
from cofollow.reading.dialect import Dialect
from cofollow.reading.sample import INTEGER, QUOTED, SIGNS, cells_of, trimmed
from cofollow.units import quoted


def with_layout(
    dialect: Dialect, lines: list[str], rows: list[list[str]], options: Options, name: str
) -> Dialect:
    if options.layout == "baskets":
        if options.account_column:
            raise CofollowError(f"{name}: every field of a basket is read; drop --account-column.")
        return _with_suspects(dialect, lines, options)
    chosen = options.user_column or options.account_column
    widths = Counter(len(trimmed(row)) for row in rows)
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
            inner = "," * any("," in QUOTED.sub("", line) for line in lines)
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
                line for line in lines if len(trimmed(cells_of(line, dialect.delimiter))) == width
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
    return all(INTEGER.fullmatch(part.strip()) for part in cell.split(separator) if part.strip())


def _with_suspects(dialect: Dialect, lines: list[str], options: Options) -> Dialect:
    """A sample of single fields shows no delimiter, so any that turns up later stops the run."""
    if options.delimiter or any(dialect.delimiter in line for line in lines):
        return dialect
    return replace(dialect, suspects=SIGNS.replace(dialect.delimiter, ""))
