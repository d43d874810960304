"""How the input is read."""

import codecs
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from functools import cache
from typing import Annotated, NamedTuple

from cofollow.common.doubts import DOUBTS, LIST_COMMANDS, USUAL_MISSING
from cofollow.common.units import parse_iso_time, parse_span, quoted
from cofollow.options.base import EVENTS, READING, Options, several
from cofollow.options.counting import MinUsers
from cofollow.options.kinds import Choice, Column, Int, ListOf, Real, Sql, Switch, Text
from cofollow.where.condition import Condition

_SIGN_WORDS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "pipe": "|"}
ID_ROLES = ("user", "account", "basket")
PERIODS = ("week", "month", "quarter", "year")
SPAN = Text("", parse=parse_span)


def _separator(text: str) -> str:
    signs = _SIGN_WORDS.get(text.lower(), text)
    if not signs or not signs.isascii() or any(one.isalnum() or one in '"\r\n' for one in signs):
        raise ValueError(f'must be ASCII signs such as ";" or "::", or tab or space, not {text!r}.')
    return signs


def _encoding(name: str) -> str:
    try:
        "a".encode(name)
    except LookupError:
        raise ValueError(f'"{name}" is unknown. Try cp1252 or utf-16.') from None
    return codecs.lookup(name).name


def _named(**asked: str | int | None) -> dict[str, str | int]:
    return {role: column for role, column in asked.items() if column is not None}


@cache
def _moment(text: str, spelling: str | None) -> int | None:
    """In ISO 8601, or as the time column is spelt."""
    if not text.isdecimal() or len(text) == 8:  # Python finds a date in some longer numbers
        with suppress(ValueError):
            return parse_iso_time(text)
    from cofollow.common.times import read_time  # Arrow's compute is slow to import

    time = read_time(text, spelling)
    # A bare 2011 is more likely a year than a second of 1970.
    return None if text.isdecimal() and len(text) < 8 and not spelling else time


class Purpose(NamedTuple):
    """What the reader must know of the command that it reads for."""

    command: str = ""
    repeats: bool = False  # whether lists may hold what a user has already
    name_column: str | int | None = None  # if the log itself has the accounts' names
    holds_out_last: bool = False  # whether each user's last step will be a test
    describes_purchases: bool = False  # for a ranker, or for a baseline that counts them
    counts_owners: bool = False  # whether it asks for the users behind baskets, if there are any

    def makes_lists(self) -> bool:
        """For users, from their histories."""
        return self.command in LIST_COMMANDS


@dataclass(frozen=True, kw_only=True)
class ReadingOptions(Options):
    heading = READING

    purpose: Purpose = Purpose()  # the command sets it, so it is no option
    layout: Annotated[
        str | None,
        Choice(
            "what a row holds, if it cannot be inferred: a user and one account (edges), a user "
            "and many (lists), only accounts (baskets), or a cell for each account (matrix)",
            ("edges", "lists", "baskets", "matrix"),
        ),
    ] = None
    delimiter: Annotated[
        str | None,
        Text("what separates the fields, such as ; or tab or space", _separator, metavar="SIGNS"),
    ] = None
    list_separator: Annotated[
        str | None,
        Text("split the account cell into a list at this sign", _separator, metavar="SIGN"),
    ] = None
    header: Annotated[
        bool | None, Switch("whether the first row names the columns", negatable=True)
    ] = None
    encoding: Annotated[str, Text("the encoding of text files", _encoding, metavar="NAME")] = (
        "utf-8"
    )
    user_column: Annotated[
        str | int | None,
        Column("the column with the user or customer, by name or by position from 1"),
    ] = None
    account_column: Annotated[
        str | int | None, Column("the column with the account or product")
    ] = None
    item_column: Annotated[str | int | None, Column("the same as --account-column")] = None
    ignore_column: Annotated[
        str | int | Sequence[str | int],
        ListOf(
            "leave this column out of baskets or a matrix; repeat it for several",
            Column(""),
            True,
            metavar="COLUMN",
        ),
    ] = ()
    id_type: Annotated[
        str | None, Choice("fix the type of IDs, whatever today's file holds", ("text", "integer"))
    ] = None
    where: Annotated[
        str | None,
        Sql("keep the rows that meet this Spark SQL condition", metavar="SQL", filters=True),
    ] = None
    missing: Annotated[
        str | Sequence[str],
        ListOf(
            "a comma list of more spellings of an empty field, besides "
            f"{', '.join(USUAL_MISSING)}; '' leaves none",
            Text("", str.strip),
            metavar="WORDS",
        ),
    ] = ()
    accept: Annotated[
        str | Sequence[str],
        ListOf(
            f"go on despite this doubt about the input: {', '.join(DOUBTS)}; repeat it for several",
            Choice("", tuple(DOUBTS)),
            True,
            metavar="DOUBT",
        ),
    ] = ()
    undirected: Annotated[
        bool, Switch("take each row as a follow both ways, as in a friendship")
    ] = False
    skip_bad_rows: Annotated[
        bool, Switch("count and leave out rows that cannot be read", filters=True)
    ] = False
    separate_ids: Annotated[
        bool, Switch("user 7 and account 7 are unrelated, as customers and products are")
    ] = False
    same_ids: Annotated[bool, Switch("user 7 is account 7, whatever the columns are called")] = (
        False
    )
    drop_self_follows: Annotated[
        bool, Switch("leave out users' follows of themselves", filters=True)
    ] = False
    max_follows: Annotated[
        int | None,
        Int("do not count users who follow more than N accounts, such as bots", filters=True),
    ] = None
    work_dir: Annotated[
        str | None, Text("under Spark Connect, a folder that the cluster can write", is_flag=False)
    ] = None

    def columns(self) -> dict[str, str | int]:
        """The columns that were asked for, by role."""
        account = self.account_column or self.item_column
        return _named(user=self.user_column, account=account, name=self.purpose.name_column)

    def ignored_columns(self) -> tuple[str | int, ...]:
        return several(self.ignore_column)

    def minds(self, doubt: str) -> bool:
        """Whether a doubt concerns the command, and was not accepted."""
        return DOUBTS[doubt].concerns(self.purpose.command) and doubt not in several(self.accept)

    def missing_words(self, role: str) -> tuple[str, ...]:
        """A number stands for a missing value only among IDs."""
        given = several(self.missing)
        words = [*USUAL_MISSING * ("" not in given), *filter(None, given)]
        is_id = role in ID_ROLES
        return tuple(one for one in words if is_id or not one.lstrip("-").isdecimal())

    def missing_in_condition(self, role: str) -> tuple[str, ...]:
        """A word that --where itself names is compared as it stands."""
        return tuple(one for one in self.missing_words(role) if one not in self.condition().texts)

    def condition(self) -> Condition:
        return self.where if isinstance(self.where, Condition) else Condition("")

    def has_filter(self) -> bool:
        """Whether an option chooses which rows count."""
        filters = set(EventOptions.filters_in(self.recorded()))
        return bool(filters - {"--basket-column", "--skip-bad-rows"})

    def needing_same_ids(self) -> list[str]:
        return self.given("same_ids", "undirected", "drop_self_follows")

    def against_same_ids(self, needing: list[str]) -> Iterator[str]:
        for flag in needing:
            if self.separate_ids:
                yield f"{flag} matches users with accounts. Drop --separate-ids."
            if "basket" in self.columns():
                yield f"{flag} cannot go with --basket-column."

    def conflicts(self) -> Iterator[str]:
        columns = self.columns()
        yield from self.against_same_ids(self.needing_same_ids())
        if self.given("account_column", "item_column")[1:]:
            yield "--item-column is another name for --account-column. Pass only one."
        named = [*columns.values(), *self.ignored_columns()]
        if len(set(named)) < len(named):
            yield "Two options name the same column."
        if self.header is False and any(isinstance(one, str) for one in named):
            yield "A column can be named only in a header, so leave out --no-header."
        if self.layout == "baskets" and "user" in columns:
            yield "Baskets have no user column."
        if self.layout == "matrix" and ("account" in columns or self.header is False):
            yield "In --layout matrix, the header names the accounts."


@dataclass(frozen=True, kw_only=True)
class EventOptions(ReadingOptions):
    """For rows that also have a time, an action or a basket."""

    heading = EVENTS

    time_column: Annotated[
        str | int | None, Column("the column that says when each row happened")
    ] = None
    time_format: Annotated[
        str | None, Text("how times are spelt, such as %d/%m/%Y", metavar="FORMAT")
    ] = None
    since: Annotated[
        str | date | None, Text("keep rows from this time on", metavar="TIME", filters=True)
    ] = None
    until: Annotated[
        str | date | None, Text("keep rows before this time", metavar="TIME", filters=True)
    ] = None
    recent: Annotated[
        str | Sequence[str],
        ListOf(
            "count pairs only in the latest span of time, such as 36h, 30d or 8w",
            SPAN,
            metavar="SPAN",
            filters=True,
        ),
    ] = ()
    session_gap: Annotated[
        str | None,
        Text(
            "split each user's rows into sessions at longer pauses, such as 30min or 2h",
            parse=parse_span,
            metavar="SPAN",
            filters=True,
        ),
    ] = None
    basket_column: Annotated[
        str | int | None,
        Column(
            "the column with the basket or order; pairs are then counted in baskets", filters=True
        ),
    ] = None
    baskets_per_user: Annotated[
        bool | None,
        Switch(
            "whether two users' baskets of the same number are different baskets", negatable=True
        ),
    ] = None
    max_basket: Annotated[
        int | None,
        Int("count no basket or session that has more than N accounts", filters=True),
    ] = None
    action_column: Annotated[
        str | int | None, Column("the column that says what happened, such as a view or a purchase")
    ] = None
    target_action: Annotated[
        str | None,
        Text("the action that results are about, such as buy", metavar="ACTION", filters=True),
    ] = None

    def conflicts(self) -> Iterator[str]:
        yield from super().conflicts()
        yield from self.needing_column("time", "time_format", "recent", "session_gap")
        if self.session_gap and self.basket_column is not None:
            yield "--session-gap and --basket-column each say what belongs together. Pass only one."
        yield from self.needing_column("action", "target_action")
        if self.action_column is not None and self.target_action is None:
            yield "--action-column needs --target-action."
        if self.baskets_per_user is not None and self.basket_column is None:
            yield "--baskets-per-user needs --basket-column."
        yield from self.against_time("--since", self.since)
        yield from self.against_time("--until", self.until)
        since, until = self.window()
        if since >= until:
            yield "--since must be before --until."

    def columns(self) -> dict[str, str | int]:
        own = _named(time=self.time_column, action=self.action_column, basket=self.basket_column)
        return super().columns() | own

    def needing_column(self, role: str, *names: str) -> Iterator[str]:
        if role not in self.columns():
            yield from (f"{flag} needs --{role}-column." for flag in self.given(*names))

    def against_time(self, flag: str, text: object) -> Iterator[str]:
        if text is not None and self.time_column is None:
            yield f"{flag} needs --time-column."
        if text is not None and self.moment(text) is None:
            yield (
                f"{flag} {quoted(str(text))} is not a time. "
                "Write it like 2011-11-09T08:30, or as --time-format says."
            )

    def has_window(self) -> bool:
        return bool(self.given("since", "until", "recent"))

    def window(self) -> tuple[int, int]:
        since, until = self.moment(self.since), self.moment(self.until)
        return -(2**63) if since is None else since, 2**63 - 1 if until is None else until

    def moment(self, text: object) -> int | None:
        """The time that an option gives, in microseconds since 1970."""
        return None if text is None else _moment(str(text), self.time_format)

    def span(self, name: str) -> int | None:
        """The span that an option gives, in microseconds. Of several, the first."""
        return next(map(parse_span, several(getattr(self, name))), None)


@dataclass(frozen=True, kw_only=True)
class HistoryOptions(EventOptions, MinUsers):
    """All that the reader is told. Only some commands take those that are declared here."""

    heading = EVENTS

    order_column: Annotated[
        str | int | None,
        Column("a column of numbers that give the order where times are missing or equal"),
    ] = None
    steps: Annotated[
        int, Int("pair an account with those up to N steps after it", 1, 1000, filters=True)
    ] = 10
    within: Annotated[
        str | None,
        Text(
            "pair an account only with those that come this soon after it, such as 7d",
            parse=parse_span,
            metavar="SPAN",
            filters=True,
        ),
    ] = None
    from_action: Annotated[
        str | None,
        Text(
            "pair the accounts of this action with those of --target-action",
            metavar="ACTION",
            filters=True,
        ),
    ] = None
    weight_column: Annotated[
        str | int | None, Column("the column with each row's weight, such as a quantity")
    ] = None
    min_weight: Annotated[
        float | None,
        Real(
            "a row below this weight is a dislike: it is not counted, and never suggested",
            0,
            filters=True,
        ),
    ] = None
    half_life: Annotated[
        str | Sequence[str],
        ListOf("let a user's older rows fade: at this age they weigh half", SPAN, metavar="SPAN"),
    ] = ()
    by: Annotated[
        str | int | None,
        Column(
            "count each value of this column apart, such as each store; with --time-column, it "
            f"may also be {', '.join(PERIODS[:-1])} or {PERIODS[-1]}"
        ),
    ] = None
    sequence: Annotated[
        bool, Switch("suggest what comes next, going by the order of each user's rows")
    ] = False
    exclude_action: Annotated[
        str | Sequence[str],
        ListOf(
            "never suggest an account to a user who took this action on it, such as return; "
            "repeat it for several",
            Text(""),
            True,
            metavar="ACTION",
        ),
    ] = ()

    def columns(self) -> dict[str, str | int]:
        segment = None if self.period() else self.by
        own = _named(order=self.order_column, weight=self.weight_column, segment=segment)
        return super().columns() | own

    def period(self) -> str | None:
        """The span of time by which rows are put into segments, if they are."""
        is_period = self.time_column is not None and str(self.by).lower() in PERIODS
        return str(self.by).lower() if is_period else None

    def against_order(self, needing: list[str]) -> Iterator[str]:
        for flag in needing:
            if not self.columns().keys() & {"time", "order"}:
                yield f"{flag} needs an order. Pass --time-column or --order-column."
            if self.basket_column is not None:
                yield f"{flag} takes rows of one time as one step, so leave out --basket-column."
            if self.max_basket:
                yield f"{flag} counts users, and no baskets, so leave out --max-basket."

    def groups_rows(self) -> bool:
        """Whether an option has baskets or sessions counted in place of users."""
        return self.basket_column is not None or bool(self.session_gap and not self.sequence)

    def keeps_owners(self, has_sure_users: bool) -> bool:
        """Whether each basket or session must know its user."""
        is_wanted = self.min_users > 1 or (self.purpose.counts_owners and has_sure_users)
        return is_wanted and self.groups_rows()

    def may_skip_by_time(self) -> bool:
        """A dislike holds at any age."""
        return self.has_window() and not (self.exclude_action or self.weight_column)

    def conflicts(self) -> Iterator[str]:
        yield from super().conflicts()
        yield from self.needing_column("time", "half_life", "within")
        yield from self.needing_column("action", "exclude_action", "from_action")
        yield from self.needing_column("weight", "min_weight")
        if self.target_action in several(self.exclude_action):
            yield "--exclude-action cannot be the --target-action."


@dataclass(frozen=True, kw_only=True)
class SideOptions(HistoryOptions):
    """How a table beside the log is read: whole, with each cell as text."""

    headings: tuple[str, ...] = ()  # those that mark its header, besides the usual ones
    is_list: bool = False  # of IDs, where a line is one ID unless a header names columns
    has_stray_quotes: bool = False  # which then are part of the text
