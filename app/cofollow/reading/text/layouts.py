"""Tell edges, lists and baskets apart in a sample, once its separator and header are known."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from cofollow.common.errors import CofollowError, Question
from cofollow.common.units import quoted
from cofollow.kernels.fields import BLANK, QUOTE
from cofollow.options.reading import ReadingOptions
from cofollow.reading.rows import columns, headings
from cofollow.reading.rows.roles import Roles
from cofollow.reading.text.dialect import Dialect
from cofollow.reading.text.first_lines import INTEGER, QUOTED, SIGNS, counts_rows, trimmed

_TRUTH_VALUES = {"true", "false", "0", "1", "0.0", "1.0", ""}
_KINDS_OF_CELL = {"date": r"\d+[-/.]\d+[-/.]\d+.*", "number": r"[-+$€£]?[\d.,]+"}


def refuse_one_hot(rows: list[list[str]], options: ReadingOptions, name: str) -> None:
    """Any other layout would take TRUE and FALSE for accounts."""
    if options.layout == "matrix" or options.columns() or len(rows) < 2 or len(rows[0]) < 3:
        return
    header = rows[0]
    if any(headings.plain(one) in headings.ACCOUNTS for one in header):
        return

    def is_flag(at: int) -> bool:
        cells = {row[at].lower() for row in rows[1:] if len(row) > at}
        return cells <= _TRUTH_VALUES and header[at].lower() not in _TRUTH_VALUES

    flags = [at for at in range(len(header)) if is_flag(at)]
    if not any(row[at] for row in rows[1:] for at in flags if len(row) > at):
        return
    if flags[1 - len(header) :] == list(range(1, len(header))) or len(flags) > len(header) / 2 + 1:
        raise Question(
            f"{name}: {len(flags):,} of its {len(header):,} columns hold only true and false. "
            "Pass --layout matrix, with --user-column if a column holds IDs.",
            layout="matrix",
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
        names = dialect.header or headings.placeholders(max(map(len, rows)))
        selection = columns.select(names, options, name, options.layout)
        return replace(
            dialect,
            layout="matrix" if options.layout == "matrix" else "edges",
            selection=selection,
            width=len(names),
        )
    if options.layout == "baskets":
        if options.columns():
            raise CofollowError(
                f"{name}: every field of a basket is read, so name no column. --ignore-column "
                "leaves one out."
            )
        return _with_forbidden_separators(_as_baskets(dialect, rows, options, name), lines, options)
    if len(dialect.header) == 1 and not (options.layout or options.columns() or partition):
        if headings.is_heading(dialect.header[0]):
            message = f"{name}: its header has one column, {quoted(dialect.header[0])}."
            raise Question(
                f"{message} If each row is a basket, pass --layout baskets.", layout="baskets"
            )
        dialect = replace(dialect, header=(), titles=dialect.titles + 1, unnamed=0)
    chosen = options.columns() or options.list_separator
    widths = Counter(len(trimmed(row)) for row in rows)
    inner = _inner_separator(dialect.delimiter, rows) if max(widths, default=0) == 2 else ""
    in_quotes = any(f'"{row[1]}"' in line for line, row in _lists(lines, rows, inner))
    if options.layout is None and inner and not chosen:
        plural_header = len(dialect.header) == 2 and headings.names_list(dialect.header[1])
        numbers = all(_all_integers(row[1], inner) for _, row in _lists(lines, rows, inner))
        classic_form = (dialect.delimiter, inner) == ("\t", ",") and not in_quotes
        if plural_header or (classic_form and not dialect.header):
            dialect = replace(dialect, layout="lists")
        elif numbers or (dialect.delimiter == "\t" and not dialect.header):
            raise Question(
                f"{name}: a field with {quoted(inner)} in it could be one account or a list. "
                "Pass --layout edges or --layout lists.",
                layout="lists",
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
    if "name" in options.columns() and options.list_separator:
        raise CofollowError(f"{name}: --name-column needs one account a row. Pass --names.")
    edges = _as_edges(dialect, rows, widths, options, name, partition)
    return edges if options.columns().keys() >= {"user", "account"} else _with_sample(edges, rows)


def _as_baskets(
    dialect: Dialect, rows: list[list[str]], options: ReadingOptions, name: str
) -> Dialect:
    """Under a header, some columns may hold no accounts, such as an index or a total."""
    names = dialect.header or headings.placeholders(max(map(len, rows), default=0))
    table = Roles(names, name, options.ignored_columns())
    free = table.free()
    odd = _odd_columns(names, free, rows) if dialect.header else []
    return replace(
        dialect,
        ignored=tuple(at for at in range(len(names)) if at not in free),
        selection=columns.ColumnRoles(tuple(names), odd_columns=tuple(map(table.spelt, odd))),
    )


def _odd_columns(names: Sequence[str], free: list[int], rows: list[list[str]]) -> list[int]:
    """Those whose headings or values are unlike the rest."""

    def kind(at: int) -> str:
        cells = [row[at] for row in rows if len(row) > at and row[at]]
        for own, pattern in _KINDS_OF_CELL.items():
            if 2 * sum(bool(re.fullmatch(pattern, cell)) for cell in cells) > len(cells):
                return own
        return "text" if cells else ""

    numbered = [at for at in free if headings.is_numbered(names[at]) or names[at].isdecimal()]
    if 2 * len(numbered) >= len(free):
        return [at for at in free if at not in numbered and kind(at)]
    kinds = {at: own for at in free if (own := kind(at))}
    counts = Counter(kinds.values())
    usual = max(counts, key=lambda own: (counts[own], own == "text"), default="")
    unfit = headings.USERS | {"id"}
    odd = [
        at
        for at, own in kinds.items()
        if own != usual or headings.is_measure(names[at]) or headings.plain(names[at]) in unfit
    ]
    return odd if len(odd) < len(kinds) else []


def _layout_question(rows: list[list[str]], widths: Counter[int], name: str) -> Question:
    """For a file without a header whose rows are not plainly a user and an account."""
    width, count = widths.most_common(1)[0]
    firsts, is_ragged = [row[0] for row in rows], count < 0.8 * len(rows)
    if max(widths) == 1:
        answer = (
            {"delimiter": "::"} if all("::" in one for one in firsts) else {"layout": "baskets"}
        )
        return Question(
            f"{name}: its rows have one field, and a follow needs a user and an account. "
            "Pass --layout baskets if each row is one, or --delimiter.",
            **answer,
        )
    later = {cell for row in rows for cell in row[1 + (not is_ragged) :]}
    has_items_first = any(one in later and not INTEGER.fullmatch(one) for one in firsts)
    answer = {"layout": "baskets" if has_items_first else "edges"}
    if is_ragged and not has_items_first:
        answer = {"layout": "lists" if len(set(firsts)) == len(firsts) else "baskets"}
    elif counts_rows(firsts):  # an index, or users who are numbered
        answer = {}
    fields = f"{width} fields" if width > 2 else "other than two fields"
    return Question(
        f"{name}: a row of {fields} could be an edge with more columns, a user's list or a "
        "basket. Pass --layout edges, --layout lists or --layout baskets.",
        **answer,
    )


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
    rows: list[list[str]],
    widths: Counter[int],
    options: ReadingOptions,
    name: str,
    partition: Sequence[str],
) -> Dialect:
    chosen = options.columns()
    width = len(dialect.header) or max(widths, key=widths.__getitem__, default=2)
    if not (dialect.header or options.layout or chosen):
        wider = sum(count for wide, count in widths.items() if wide > 2)
        is_ragged = 5 * wider > len(rows) and not options.skip_bad_rows
        if rows and (is_ragged or width > 2 or not widths[2]):
            raise _layout_question(rows, widths, name)
        # A list further down would otherwise pass for one account.
        forbidden = "," if dialect.delimiter == "\t" and not options.list_separator else ""
        dialect = replace(dialect, two_fields_assumed=True, forbidden_separators=forbidden)
        width = 2
    elif not dialect.header:  # an optional last column is common; a list read as edges is not
        width = max(width, *(wide for wide, count in widths.items() if 10 * count >= len(rows)), 2)
    own = dialect.header or headings.placeholders(width)
    names = columns.with_partition(own, partition, options)
    selection = columns.select(names, options, name, "edges")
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
