"""Tell edges, lists and baskets apart in a sample, once its separator and header are known."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from cofollow.common.errors import CofollowError
from cofollow.common.units import quoted
from cofollow.kernels.fields import BLANK, QUOTE
from cofollow.options.reading import ReadingOptions
from cofollow.reading.rows import columns
from cofollow.reading.text.dialect import Dialect
from cofollow.reading.text.first_lines import INTEGER, QUOTED, SIGNS, trimmed

_TRUTH_VALUES = {"true", "false", "0", "1", "0.0", "1.0", ""}


def refuse_one_hot(rows: list[list[str]], options: ReadingOptions, name: str) -> None:
    """Any other layout would take TRUE and FALSE for accounts."""
    if options.layout == "matrix" or options.columns() or len(rows) < 2 or len(rows[0]) < 3:
        return
    cells = {cell.lower() for row in rows[1:] for cell in row[1:]}
    if (
        cells - {""}
        and cells <= _TRUTH_VALUES
        and not {c.lower() for c in rows[0][1:]} & _TRUTH_VALUES
    ):
        raise CofollowError(
            f"{name}: below the first row are only true and false. Pass --layout "
            "matrix, with --user-column if a column holds IDs."
        )


def with_layout(
    dialect: Dialect,
    lines: list[str],
    rows: list[list[str]],
    options: ReadingOptions,
    name: str,
    partition: Sequence[str],
) -> Dialect:
    is_in_one_cell = options.list_separator and "account" in options.columns()
    if options.layout == "matrix" or (options.layout == "baskets" and is_in_one_cell):
        names = dialect.header or [f"_c{at}" for at in range(max(map(len, rows)))]
        selection = columns.select(names, options, name, options.layout)
        return replace(
            dialect,
            layout="matrix" if options.layout == "matrix" else "edges",
            selection=selection,
            width=len(names),
        )
    if options.layout == "baskets":
        if options.columns():
            raise CofollowError(f"{name}: every field of a basket is read, so name no column.")
        return _with_forbidden_separators(dialect, lines, options)
    chosen = options.columns() or options.list_separator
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
            raise CofollowError(
                f"{name}: a field with {quoted(inner)} in it could be one account or a list. "
                "Pass --layout edges or --layout lists."
            )
    if dialect.layout == "lists":
        if options.user_column not in (None, 1, *dialect.header[:1]) or (
            len(dialect.header) == 2
            and columns.select(dialect.header, options, name, "lists").roles["user"]
        ):
            raise CofollowError(f"{name}: in --layout lists, the user must come first.")
        if options.columns().keys() - {"user", "account"}:
            raise CofollowError(f"{name}: rows of --layout lists have no other columns.")
        if not inner and dialect.delimiter == "\t" and max(widths, default=0) <= 2:
            inner = ","
        if not inner and dialect.delimiter == "\t" and any("," in line for line in lines):
            inner = "," * any("," in QUOTED.sub("", line) for line in lines)
        dialect = replace(dialect, list_separator=inner, quote=BLANK if in_quotes else QUOTE)
        return _with_forbidden_separators(dialect, lines, options)
    edges = _as_edges(dialect, lines, widths, options, name, partition)
    return edges if options.columns().keys() >= {"user", "account"} else _with_sample(edges, rows)


def _with_sample(dialect: Dialect, rows: list[list[str]]) -> Dialect:
    places = dialect.own_roles()
    users, accounts = (
        [row[places[role]] for row in rows if len(row) > places.get(role, len(row))]
        for role in ("user", "account")
    )
    return replace(
        dialect, accounts=frozenset(accounts), has_one_row_each=len(set(users)) == len(users) > 1
    )


def _as_edges(
    dialect: Dialect,
    lines: list[str],
    widths: Counter[int],
    options: ReadingOptions,
    name: str,
    partition: Sequence[str],
) -> Dialect:
    chosen = options.columns()
    width = len(dialect.header) or widths.most_common(1)[0][0]
    if not (dialect.header or options.layout or chosen):
        if width != 2 and not (width == 1 and widths[2] and max(widths) == 2):
            raise CofollowError(
                f"{name}: a row of {width} fields could be an edge with more columns, a user's "
                "list or a basket. Pass --layout edges, --layout lists or --layout baskets."
                if width > 1
                else f"{name}: its rows have one field, and a follow needs "
                "a user and an account. Pass --layout baskets if each row is one, or --delimiter."
            )
        # A list further down would otherwise pass for one account.
        forbidden = "," if dialect.delimiter == "\t" and not options.list_separator else ""
        dialect = replace(dialect, two_fields_assumed=True, forbidden_separators=forbidden)
        width = 2
    elif not dialect.header:  # an optional last column is common; a list read as edges is not
        width = max(width, *(wide for wide, rows in widths.items() if 10 * rows >= len(lines)), 2)
    own = dialect.header or [f"_c{at}" for at in range(width)]
    names = columns.with_partition(own, partition, options)
    selection = columns.select(names, options, name, options.layout if dialect.header else "edges")
    if selection.roles["account"] == width - 1 and not options.layout:  # a list may run on
        dialect = replace(dialect, unnamed=0)
    return replace(dialect, selection=selection, width=width)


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


def _with_forbidden_separators(
    dialect: Dialect, lines: list[str], options: ReadingOptions
) -> Dialect:
    """A sample of single fields shows no delimiter, so any that turns up later stops the run."""
    if options.delimiter or any(dialect.delimiter in line for line in lines):
        return dialect
    return replace(dialect, forbidden_separators=SIGNS.replace(dialect.delimiter, ""))
