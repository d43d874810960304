"""Find the user, the account and the other roles among named columns."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from cofollow.common.errors import CofollowError, MissingColumn
from cofollow.common.units import listed, quoted
from cofollow.options.reading import ID_ROLES, ReadingOptions

CELL, FILTER = "cell:", "filter:"  # roles of a matrix's columns, and of those that --where reads
QUANTITY = "unmentioned:quantity"  # the role of a column that is read only to look for returns


def _spellings(words: str, suffixes: str = "id no number key name") -> frozenset[str]:
    ends = ["", *suffixes.split()]
    return frozenset(word + end + s for word in words.split() for end in ends for s in ("", "s"))


_BASKETS = "basket order transaction session invoice cart playlist"
_PEOPLE = "account followee followed following follow friend dst dest destination target to tonode"
_THINGS = "item product sku stockcode asin article song track artist movie book iid"
_KNOWN = {
    "user": _spellings(
        "user follower customer shopper buyer member listener visitor voter reviewer "
        f"uid src source from fromnode {_BASKETS}"
    ),
    "account": _spellings(f"{_PEOPLE} {_THINGS}"),
}
# These count only where no column has a name from above.
_LESS_SURE = {
    "user": _spellings("household client person player reader subscriber"),
    "account": _spellings(f"{_THINGS} isbn game film video", "id code description title"),
}
_BASKET_NAMES = _spellings(_BASKETS)
_THING_NAMES = _spellings(_THINGS) | _LESS_SURE["account"]
_QUANTITY = re.compile(r"(order|line)?(item)?(quantity|qty)(ordered|sold)?")
_RATING = re.compile(r"(user|movie|item|product|book|review|star)?(ratings?|stars)")
_NO_ID = re.compile(r".*(date|time|timestamp|rating|quantity|price)")
_NO_USER = re.compile(rf"{_NO_ID.pattern}|.*(day|qty|amount|step|position|action|description)|")
_LINE_NUMBER = re.compile(r"(?i)item[\W_]*(#|no\.?|number)")  # or else a product's number


@dataclass(frozen=True)
class ColumnRoles:
    """The columns to read. Baskets have no user."""

    names: tuple[str, ...] = ()
    roles: dict[str, int] = field(default_factory=dict)
    user_doubt: str | None = None  # why its users, which are baskets, may not be those meant

    def named(self) -> dict[str, str]:
        return {role: self.names[at] for role, at in self.roles.items()}

    def missing_by_name(self, options: ReadingOptions) -> dict[str, tuple[str, ...]]:
        """For each column that --where reads, the words that stand for an empty field."""
        named = {role: name.lower() for role, name in self.named().items()}
        role_of = {name: role for role, name in named.items() if role in ID_ROLES}
        return {
            name: options.missing_in_condition(role_of.get(name, "")) for name in named.values()
        }

    def tells_sides_apart(self) -> bool:
        """As customer_id and product_id do: such users are no accounts."""
        named = {role: _plain(name) for role, name in self.named().items()}
        return named.get("account") in _THING_NAMES or named.get("user") in _BASKET_NAMES

    def leaves_sides_open(self) -> bool:
        """As user_id and business_id do. Nobody could tell whether user 7 is account 7."""
        named = self.named()
        if self.tells_sides_apart() or not named.keys() >= {"user", "account"}:
            return False
        # Such as node_1 and node_2, or the _c0 and _c1 of a file without a header.
        user, account = (re.sub(r"\d+|[\W_][ab]$", "", named[one].lower()) for one in _KNOWN)
        return user != account and _plain(account) not in _spellings(_PEOPLE)

    def untested_rating(self) -> str | None:
        tested = [name for role, name in self.named().items() if role.startswith(FILTER)]
        ratings = (one for one in self.names if _RATING.fullmatch(_plain(one)))
        return next((one for one in ratings if one not in tested), None)

    def describe(self) -> str:
        """Such as: user in column "buyer", account in column 2."""
        return ", ".join(
            f"{role} in column {at + 1 if name == f'_c{at}' else quoted(name)}"
            for (role, at), name in zip(self.roles.items(), self.named().values(), strict=True)
            if ":" not in role
        )


def names_list(name: str) -> bool:
    """Whether a heading such as "friends" promises several accounts."""
    return _plain(name).endswith(("s", "following"))


def is_heading(name: str) -> bool:
    return any(_plain(name) in known for known in _KNOWN.values())


def named_for(names: Sequence[str], role: str) -> list[int]:
    """The columns whose names suit a role. A basket is a user only if there is no other."""
    found = _guesses(names, role, [])
    return [at for at in found if _plain(names[at]) not in _BASKET_NAMES] or found


def is_header(names: Sequence[str], options: ReadingOptions) -> bool:
    """Whether a row names both columns, or every column that was asked for by name."""
    asked = [one for one in options.columns().values() if isinstance(one, str)]
    if asked:
        return all(_matching(names, one) for one in asked)
    return all(_guesses(names, role, []) for role in _KNOWN)


def with_partition(names: Sequence[str], keys: Sequence[str], options: ReadingOptions) -> list[str]:
    """Add the partition columns that an option names, or that hold a role which a file lacks."""
    wanted = {_plain(one) for one in options.columns().values() if isinstance(one, str)}
    for role, other in (("user", "account"), ("account", "user")):
        if not _guesses(names, role, []) and (len(names) == 1 or _guesses(names, other, [])):
            wanted |= _KNOWN[role]
    own, tested = {name.lower() for name in names}, options.condition().columns(keys)
    used = [key for key in keys if _plain(key) in wanted or key in tested]
    return [*names, *(key for key in used if key.lower() not in own)]


def is_asked_for(name: str, options: ReadingOptions) -> bool:
    asked = {str(one).lower() for one in options.columns().values()}
    return name.lower() in asked | set(map(".".join, options.condition().names))


def select(
    names: Sequence[str], options: ReadingOptions, source: str, layout: str | None
) -> ColumnRoles:
    """With `layout`, unknown names mean the first two columns."""
    roles = {role: _asked(names, role, one, source) for role, one in options.columns().items()}
    if layout == "matrix":
        roles |= _cells(names, roles, source)
    elif layout == "baskets":
        account = 0 if len(names) == 1 else _guess(names, "account", roles, source)
        if account is None:
            raise CofollowError(f"{source}: pass --account-column, one of {listed(names)}.")
        roles["account"] = account
    else:
        roles = _user_and_account(names, roles, source, bool(layout)) | roles
    doubt = None if "user" in options.columns() else _user_doubt(names, roles, source)
    roles |= {
        FILTER + name.lower(): names.index(name) for name in options.condition().columns(names)
    }
    quantities = [at for at, name in enumerate(names) if _QUANTITY.fullmatch(_plain(name))]
    if quantities and not set(quantities) & set(roles.values()):
        roles[QUANTITY] = quantities[0]
    return ColumnRoles(tuple(names), roles, doubt)


def _user_and_account(
    names: Sequence[str], asked: dict[str, int], source: str, in_order: bool
) -> dict[str, int]:
    user, account = (_guess(names, role, asked, source) for role in _KNOWN)
    if user is None and "basket" in asked:
        user = asked["basket"]
    free = [at for at in range(len(names)) if at not in (user, account, *asked.values())]
    missing = [user, account].count(None)
    if len(free) == missing or (in_order and user in (0, None) and missing <= len(free)):
        if user is None and (account is None or len(free) == 1):
            user = free.pop(0)
        if account is None and (len(names) == 2 or not _NO_ID.fullmatch(_plain(names[free[0]]))):
            account = free.pop(0)
    if user is None or account is None or user == account:
        raise CofollowError(
            f"{source}: cannot tell the user and the account among the columns {listed(names)}. "
            "Pass --user-column and --account-column, or --layout matrix if each is an account."
        )
    return {"user": user, "account": account}


def _cells(names: Sequence[str], asked: dict[str, int], source: str) -> dict[str, int]:
    cells = [at for at, name in enumerate(names) if name and at not in asked.values()]
    first = _plain(names[cells[0]]) if cells else ""
    if "user" not in asked and first in {"id", "index", "unnamed0", *_KNOWN["user"]}:
        raise CofollowError(f"{source}: pass --user-column {names[cells[0]]}. It is no account.")
    if not cells or len({names[at] for at in cells}) < len(cells):
        raise CofollowError(f"{source}: the header must name each account once: {listed(names)}.")
    return {CELL + names[at]: at for at in cells}


def _user_doubt(names: Sequence[str], roles: dict[str, int], source: str) -> str | None:
    """A basket was taken for the user. Another column may hold the customer."""
    user = names[roles["user"]] if "user" in roles else ""
    if _plain(user) not in _BASKET_NAMES and roles.get("user", -1) != roles.get("basket"):
        return None
    unused = [name for at, name in enumerate(names) if at not in roles.values()]
    likely = [name for name in unused if _plain(name) in _LESS_SURE["user"]]
    others = [
        name
        for name in likely or unused
        if not (_NO_USER.fullmatch(_plain(name)) or _plain(name) in _THING_NAMES)
    ]
    if not others:
        return None
    doubt = f"{source}: the user could be any of {listed([*others, user])}. Pass --user-column."
    if likely:
        raise CofollowError(doubt)
    return doubt


def _asked(names: Sequence[str], role: str, column: str | int, source: str) -> int:
    found = _matching(names, column)
    if len(found) != 1:
        problem = "is more than one of" if found else "is not among"
        raise (CofollowError if found else MissingColumn)(
            f"{source}: --{role}-column {column} {problem} the columns {listed(names)}."
        )
    return found[0]


def _guess(names: Sequence[str], role: str, asked: dict[str, int], source: str) -> int | None:
    found = [asked[role]] if role in asked else _guesses(names, role, list(asked.values()))
    if role not in asked and len(found) == 1 and _LINE_NUMBER.fullmatch(names[found[0]]):
        things = _THING_NAMES | {"description"}
        found = [at for at, name in enumerate(names) if _plain(name) in things]
    if len(found) > 1:
        raise CofollowError(
            f"{source}: the {role} could be any of {listed([names[at] for at in found])}. "
            f"Pass --{role}-column."
        )
    return found[0] if found else None


def _guesses(names: Sequence[str], role: str, taken: list[int]) -> list[int]:
    for words in (_KNOWN[role], _LESS_SURE[role]):
        found = [at for at, name in enumerate(names) if _plain(name) in words and at not in taken]
        if found:  # beside product_id, product_name is a description
            return [at for at in found if "name" not in _plain(names[at])] or found
    return []


def _matching(names: Sequence[str], column: str | int) -> list[int]:
    if isinstance(column, int):
        return [column - 1] if column <= len(names) else []
    exact = [at for at, name in enumerate(names) if name == column]
    return exact or [at for at, name in enumerate(names) if _plain(name) == _plain(column)]


def _plain(name: str) -> str:
    """RecBole's headers end in a type, as in user_id:token."""
    return re.sub(r":(token|float)(_seq)?$|[\W_]", "", name).casefold()
