"""Signs that the input would give a wrong result. Each one stops the run, unless it is accepted."""

import re
import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from cofollow.common.errors import CofollowError
from cofollow.common.units import listed, plural, quoted

# These always count as an empty field, as no one would choose them for an ID.
USUAL_MISSING = ("NULL", "\\N", "NaN", "<NA>", "#N/A", "(null)", "(not set)")
# These often stand for a missing ID, but could be real ones.
_WORDS = "na n/a null nan nil none (none) <null> undefined unknown (unknown) missing - ?".split()
_WORDS += ["not set", "guest", "anonymous", "anon", "[deleted]"]
_ZEROS = ("0", "-1", "00000000-0000-0000-0000-000000000000")  # IDs often start at 0
_SPELLINGS = {spell(word) for word in _WORDS for spell in (str.lower, str.upper, str.title)}
STAND_INS = (*sorted(_SPELLINGS - set(USUAL_MISSING)), *_ZEROS)

_NEGATIVE = re.compile(
    r"\b(return|refund|cancell?|chargeback|dislike|downvote|thumbs? ?down|not interested|reject"
    r"|remove|delete|hide|block|un(follow|like|subscribe|favou?rite))(s|d|ed|ation)?\b"
)


class Standing(NamedTuple):
    """The follows of each of the `STAND_INS` that occurs, and the most that any other ID has."""

    stand_ins: Mapping[str, int] = {}
    others: int = 0

    @classmethod
    def total(cls, parts: Sequence["Standing"]) -> "Standing":
        """No ID is in two parts."""
        found = {word: size for one in parts for word, size in one.stand_ins.items()}
        return cls(found, max(one.others for one in parts))


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """Each stage of a run fills in what it knows."""

    # From reading.
    exponents: Mapping[str, str] = field(default_factory=dict)  # an ID with one, by role
    twins: Mapping[str, int] = field(default_factory=dict)  # an ID that is also spelt with .0
    returns: int = 0  # rows with a quantity of 0 or less
    quantity: str = ""  # that column, as --where names it
    swallowing_row: str = ""  # where it is
    counted_actions: Sequence[str] = ()  # those that draw a user to an account
    # From counting followers.
    users: Standing = Standing()
    accounts: Standing = Standing()
    most_follows: int = 0  # of one user
    some_accounts: Sequence[str] = ()
    is_filtered: bool = False
    may_hold_lists: bool = False  # no option says what the account cell holds


def _stand_in(found: Evidence) -> str | None:
    def cure(word: str) -> str:
        flag = "--missing=" if word.startswith("-") else "--missing "
        return f"If it stands for none, pass {flag}{shlex.quote(word)} --skip-bad-rows."

    others = found.users.others
    for word, size in sorted(found.users.stand_ins.items()):
        if size >= (max(1.5 * others, others + 5) if word in _ZEROS else max(others, 2)):
            return f"The heaviest user is {quoted(word)}, with {size:,} follows. {cure(word)}"
    for word, size in sorted(found.accounts.stand_ins.items()):
        if word not in _ZEROS and size >= max(found.accounts.others, 2):
            return f"The most followed account is {quoted(word)}. {cure(word)}"
    return None


def _float_ids(found: Evidence) -> str | None:
    cure = "Export the IDs as text."
    for role, example in found.exponents.items():
        return f"The {role} {quoted(example)} went through a float, and has lost digits. {cure}"
    for role, number in found.twins.items():
        return f'The {role}s "{number}.0" and "{number}" would be counted apart. {cure}'
    return None


def _returns(found: Evidence) -> str | None:
    if not found.returns:
        return None
    condition = f"{found.quantity} > 0"
    spelt = shlex.quote(condition) if "`" in condition else f'"{condition}"'
    return (
        f"{plural(found.returns, 'row')} with a quantity of 0 or less would count like any other. "
        f"To leave out returns, pass --where {spelt}, or add that to your condition."
    )


def _negative_action(found: Evidence) -> str | None:
    def words(action: str) -> str:
        return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", action).lower()

    negative = [one for one in found.counted_actions if _NEGATIVE.search(words(one))]
    if not negative:
        return None
    flags = " ".join(f"--exclude-action {shlex.quote(one)}" for one in negative)
    return f"A row of {listed(negative)} would count in favour of its account. Pass {flags}."


def _one_each(found: Evidence) -> str | None:
    accounts = found.some_accounts
    if found.most_follows == 1:
        cause = f"Every user has one account, such as {quoted(accounts[0])}, so there is no pair."
        for sign in ",;|" * found.may_hold_lists:
            if 2 * sum(sign in one for one in accounts) > len(accounts):
                return f"{cause} If those are lists, pass --list-separator '{sign}'."
    if found.is_filtered or not accounts:
        return None
    if {one.lower() for one in accounts} <= {"0", "1", "true", "false"}:
        return (
            f"The only accounts are {listed(accounts)}. If each column is an account, pass "
            "--layout matrix. If not, check --account-column."
        )
    if found.most_follows == 1:
        return f"{cause} Check --user-column, --layout and --list-separator."
    return None


def _swallowed_rows(found: Evidence) -> str | None:
    if not found.swallowing_row:
        return None
    return (
        f"A quote that opens in {found.swallowing_row} takes in lines that look like rows. "
        "Close it or remove it."
    )


# Each test gives the cause and the cure, or None.
DOUBTS: dict[str, Callable[[Evidence], str | None]] = {
    "swallowed-rows": _swallowed_rows,
    "float-ids": _float_ids,
    "returns": _returns,
    "negative-action": _negative_action,
    "stand-in": _stand_in,
    "one-each": _one_each,
}


def check_doubts(found: Evidence, accepted: Iterable[str]) -> None:
    for name, test in DOUBTS.items():
        if name not in accepted and (message := test(found)):
            raise CofollowError(f"{message} To go on as it is, pass --accept {name}.")
