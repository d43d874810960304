"""Which columns of a log hold the user, the account and the other roles."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from cofollow.common.errors import CofollowError, Question
from cofollow.common.units import listed, quoted
from cofollow.options.reading import ID_ROLES, HistoryOptions, ReadingOptions, SideOptions
from cofollow.reading.rows import headings
from cofollow.reading.rows.headings import plain
from cofollow.reading.rows.roles import Roles, matching

CELL, FILTER = "cell:", "filter:"  # roles of a matrix's columns, and of those that --where reads
# The roles of columns that are read only to raise a doubt, or to find the lines of one order.
QUANTITY, RATING, ACTION = "watched:quantity", "watched:rating", "watched:action"
ORDER_OF_LINE = "watched:order"


@dataclass(frozen=True)
class ColumnRoles:
    """The columns to read, by role. Baskets have no user."""

    names: tuple[str, ...] = ()
    roles: dict[str, int] = field(default_factory=dict)
    user_doubt: Question | None = None  # why its users, which are baskets, may not be those meant
    has_one_user: bool = False  # no column is the user, and all rows are one user's sessions
    is_user_left_over: bool = False  # neither an option nor its heading says that it is the user
    odd_columns: tuple[str | int, ...] = ()  # of baskets: those that seem to hold no account

    def named(self) -> dict[str, str]:
        return {role: self.names[at] for role, at in self.roles.items()}

    def spelt(self, at: int) -> str | int:
        """As an option names a column."""
        return Roles(self.names, "").spelt(at)

    def has_users(self) -> bool:
        return "user" in self.roles or self.has_one_user

    def has_sure_users(self) -> bool:
        """Apart from any baskets, and not just in a column that was left over."""
        user = self.roles.get("user")
        return user not in (None, self.roles.get("basket")) and not self.is_user_left_over

    def missing_by_name(self, options: ReadingOptions) -> dict[str, tuple[str, ...]]:
        """For each column that --where reads, the words that stand for an empty field."""
        named = {role: name.lower() for role, name in self.named().items()}
        role_of = {name: role for role, name in named.items() if role in ID_ROLES}
        return {
            name: options.missing_in_condition(role_of.get(name, "")) for name in named.values()
        }

    def has_baskets_as_users(self) -> bool:
        return plain(self.named().get("user", "")) in headings.BASKETS

    def tells_sides_apart(self) -> bool:
        """As customer_id and product_id do: such users are no accounts."""
        is_shop = self.has_one_user or bool(headings.export_columns(self.names))
        is_thing = plain(self.named().get("account", "")) in headings.THINGS
        return is_shop or is_thing or self.has_baskets_as_users()

    def leaves_sides_open(self) -> bool:
        """As user_id and business_id do. Nobody could tell whether user 7 is account 7."""
        named = self.named()
        if self.tells_sides_apart() or not named.keys() >= {"user", "account"}:
            return False
        # Such as node_1 and node_2, or the _c0 and _c1 of a file without a header.
        user, account = (re.sub(r"\d+|[\W_][ab]$", "", named[one].lower()) for one in ID_ROLES[:2])
        return user != account and plain(account) not in headings.FOLLOWED

    def unused_rating(self) -> str | None:
        """A column of ratings that no option names."""
        used = set(self.roles.values())
        return next(
            (self.names[at] for at in headings.headed(self.names, "rating") if at not in used), None
        )

    def describe(self) -> str:
        """Such as: user in column "buyer", account in column 2."""
        parts = [
            f"{role} in column {at + 1 if name == f'_c{at}' else quoted(name)}"
            for (role, at), name in zip(self.roles.items(), self.named().values(), strict=True)
            if ":" not in role
        ]
        return ", ".join(["all rows of one user", *parts] if self.has_one_user else parts)


def users_among(names: Sequence[str], free: list[int]) -> list[int]:
    """The columns whose headings suit the user. A basket is among them, as it may stand in."""
    if export := headings.export_columns(names):
        return [export[role] for role in ("user", "basket") if export.get(role) in free]
    if any(plain(name) in headings.THINGS for name in names):
        free = [at for at in free if plain(names[at]) not in headings.SOURCES]
    return headings.among(names, free, headings.USERS, headings.LESS_SURE_USERS)


def accounts_among(names: Sequence[str], free: list[int]) -> list[int]:
    """The columns whose headings suit the account."""
    if (export := headings.export_columns(names)) and export["account"] in free:
        return [export["account"]]
    found = headings.among(names, free, headings.ACCOUNTS, headings.LESS_SURE_ACCOUNTS)
    if len(found) == 1 and headings.may_number_lines(names[found[0]]):
        return [at for at in free if plain(names[at]) in headings.THINGS | {"description"}]
    return found


def is_header(names: Sequence[str], options: ReadingOptions) -> bool:
    """Whether a row has the headings of this kind of table, or all those that options name."""
    if isinstance(options, SideOptions):
        known = [
            one for one in names if headings.is_sure_heading(one) or matching(options.headings, one)
        ]
        has_index = len(names) > 1 and names[0].startswith("Unnamed: ")
        # email|5f3a9c is one ID.
        return has_index or len(known) > any(map(looks_like_value, names))
    asked = [one for one in options.columns().values() if isinstance(one, str)]
    if asked:
        return all(matching(names, one) for one in asked)
    every = list(range(len(names)))
    return bool(users_among(names, every) and accounts_among(names, every))


def looks_like_value(cell: str) -> bool:
    """A heading with a digit has other words too, as sales_2024 does."""
    return "@" in cell or bool(re.fullmatch(r"[^_\s]*\d[^_\s]*", cell))


def with_partition(names: Sequence[str], keys: Sequence[str], options: ReadingOptions) -> list[str]:
    """Add the partition columns that an option names, or that hold a role which a file lacks."""
    wanted = {plain(one) for one in options.columns().values() if isinstance(one, str)}
    every = list(range(len(names)))
    users, accounts = users_among(names, every), accounts_among(names, every)
    if not users and (accounts or len(names) == 1):
        wanted |= headings.USERS
    if not accounts and (users or len(names) == 1):
        wanted |= headings.ACCOUNTS
    own, tested = {name.lower() for name in names}, options.condition().columns(keys)
    used = [key for key in keys if plain(key) in wanted or key in tested]
    return [*names, *(key for key in used if key.lower() not in own)]


def is_asked_for(name: str, options: ReadingOptions) -> bool:
    asked = {str(one).lower() for one in options.columns().values()}
    return name.lower() in asked | set(map(".".join, options.condition().names))


def every_column(names: Sequence[str]) -> ColumnRoles:
    """For a table whose columns get their roles once its values are known."""
    return ColumnRoles(tuple(names), {f"{CELL}{at}": at for at in range(len(names))})


def select(
    names: Sequence[str], options: ReadingOptions, source: str, layout: str | None
) -> ColumnRoles:
    """The roles of a log's columns, or a `Question` if they cannot be told."""
    table, has_one_user = Roles(names, source, options.ignored_columns()), False
    table.give_named(options.columns())
    if isinstance(options, HistoryOptions) and (period := options.period()):
        for at in set(matching(names, period)) & set(table.free()):
            raise CofollowError(
                f"{source}: --by {period} could mean the column of that name. For that, pass --by "
                f"{at + 1}. For the {period}s of the time column, add --ignore-column {at + 1}."
            )
    if layout == "matrix":
        table.given |= _cells(table)
    elif layout == "baskets":
        table.give_found({"account": partial(accounts_among, names)})
        table.give_left_over()
    else:
        has_one_user = _give_user_and_account(table, options)
    if table.open:
        raise _question(table)
    doubt = None if "user" in options.columns() else _user_doubt(table, options)
    roles = {role: table.given[role] for role in ID_ROLES[:2] if role in table.given} | table.given
    roles |= {FILTER + one.lower(): names.index(one) for one in options.condition().columns(names)}
    if layout != "matrix":
        roles |= _watched(table, options)
    return ColumnRoles(tuple(names), roles, doubt, has_one_user, "user" in table.left_over)


def _give_user_and_account(table: Roles, options: ReadingOptions) -> bool:
    """True if the log has sessions, and no column that could be the user."""
    names = table.names
    table.give_found(
        {"user": partial(users_among, names), "account": partial(accounts_among, names)}
    )
    if table.open.get("user") == [] and "basket" in table.given:
        table.given["user"] = table.given["basket"]
        del table.open["user"]
    is_first_free = table.given.get("user") == 0 or len(table.open) == 2
    table.give_left_over(by_position=headings.is_headless(names) and is_first_free)
    if table.open == {"user": []} and options.given("session_gap") and not _other_users(table):
        table.open = {}
        return True
    return False


def _other_users(table: Roles) -> list[int]:
    """The free columns that could hold the user, with the likeliest first."""
    names, free = table.names, table.free()
    unfit = headings.THINGS | {"description"}
    others = [
        at for at in free if not (headings.is_measure(names[at]) or plain(names[at]) in unfit)
    ]
    likely = headings.headed(names, "person", others)[:1] + headings.hinted(names, "user", others)
    likely = [at for at in likely if plain(names[at]) != "id"]
    return list(dict.fromkeys(likely + others))


def _question(table: Roles) -> Question:
    names, free = table.names, table.free()
    if sum(map(headings.is_numbered, names)) > 1:
        message = f"{table.source}: its columns are {listed(names)}, so each row may be a basket."
        return Question(f"{message} Pass --layout baskets.", layout="baskets")
    guesses: dict[str, int | None] = {}
    if "user" in table.open and "basket" not in table.given:
        orders = [headings.order_column(names), *table.open["user"]]
        orders[1:] = [at for at in table.open["user"] if plain(names[at]) in headings.BASKETS]
        orders += headings.hinted(names, "basket", free)
        guesses["basket"] = next((at for at in orders if at in free), None)
    for role, rivals in table.open.items():
        left = [at for at in free if at not in guesses.values()]
        rivals = [at for at in rivals if at in left and not headings.may_number_lines(names[at])]
        if role == "user":
            rivals = [at for at in rivals if plain(names[at]) not in headings.BASKETS]
        guesses[role] = next(iter(rivals or headings.hinted(names, role, left)), None)
    more = ""
    if len(table.open) == 2 and not any(table.open.values()):
        more = ", or --layout matrix if each column is an account"
    elif "time" in table.given and table.open.get("user") == []:
        more = ". If all rows are one user's, pass --session-gap, and --ignore-column for the rest"
    if (basket := guesses.get("basket")) is not None:
        more += f". {quoted(names[basket])} looks like an order, which --basket-column counts"
    question = table.question(guesses, more)
    if basket is not None and guesses["user"] is None:  # orders need no user
        del question.answers["user_column"]
    return question


def _cells(table: Roles) -> dict[str, int]:
    names, cells = table.names, table.free()
    if "user" not in table.given and cells:
        first = names[cells[0]]
        if plain(first) in headings.USERS | {"id", "index"}:
            message = f"{table.source}: pass --user-column {first}. It is no account."
            raise Question(message, user_column=table.spelt(cells[0]))
    if not cells or len({names[at] for at in cells}) < len(cells):
        message = f"{table.source}: the header must name each account once: {listed(names)}."
        raise CofollowError(message)
    return {CELL + names[at]: at for at in cells}


def _user_doubt(table: Roles, options: ReadingOptions) -> Question | None:
    """A basket was taken for the user. Another column may hold the customer."""
    names, user = table.names, table.given.get("user")
    if user is None:
        return None
    if plain(names[user]) not in headings.BASKETS and user != table.given.get("basket"):
        return None
    likely = headings.among(names, table.free(), headings.LESS_SURE_USERS)
    if not (others := likely or _other_users(table)):
        return None
    doubt = Question(
        f"{table.source}: the user could be any of {table.listed([*others, user])}. "
        "Pass --user-column.",
        basket_column=table.spelt(user),
        user_column=table.spelt(others[0]),
    )
    if not (likely or headings.hinted(names, "user", others)):
        doubt.answers = {"user_column": table.spelt(user)}
    if likely:
        raise doubt
    return doubt


def _watched(table: Roles, options: ReadingOptions) -> dict[str, int]:
    """A doubt looks at these columns whatever --where says of them."""
    names, given, found = table.names, table.given, {}
    others = [at for at in range(len(names)) if at not in map(given.get, ID_ROLES)]
    found[QUANTITY] = headings.headed(names, "quantity", others)
    if options.purpose.makes_lists() and not options.given("weight_column"):
        # Without a header, as in MovieLens, only its values can show that it is one.
        third = [at for at in table.free() if names[at] == "_c2" and headings.is_headless(names)]
        found[RATING] = headings.headed(names, "rating", table.free()) or third
    if options.minds("negative-action") and "action" not in given:
        found[ACTION] = headings.headed(names, "action", others)
    if options.where and (order := given.get("basket", headings.order_column(names))) is not None:
        found[ORDER_OF_LINE] = [order]
    return {role: columns[0] for role, columns in found.items() if columns}
