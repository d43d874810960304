"""Signs that the input would give a wrong result. Each one stops the run, unless it is accepted."""

import math
import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from cofollow.common.errors import Question
from cofollow.common.units import listed, plural, quoted

# These always count as an empty field, as no one would choose them for an ID.
USUAL_MISSING = ("NULL", "\\N", "NaN", "<NA>", "#N/A", "(null)", "(not set)")
# These often stand for a missing ID, but could be real ones.
_WORDS = "na n/a null nan nil none (none) <null> undefined unknown (unknown) missing - ?".split()
_WORDS += ["not set", "guest", "anonymous", "anon", "[deleted]"]
_ZEROS = ("0", "-1", "00000000-0000-0000-0000-000000000000")  # IDs often start at 0
_SPELLINGS = {spell(word) for word in _WORDS for spell in (str.lower, str.upper, str.title)}
STAND_INS = (*sorted(_SPELLINGS - set(USUAL_MISSING)), *_ZEROS)

LIST_COMMANDS = ("recommend", "evaluate")
_WITH_PAIRS = ("pairs", "rules", "similar", "after", "audience", "groups", *LIST_COMMANDS)
_POSITIVE = re.compile(r"\b(buy|bought|purchas|order|transaction|like|upvote|thumbs? ?up)")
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


class Excess(NamedTuple):
    """The baskets or users of more than `size` accounts, and their share of the work."""

    number: int
    size: int
    share: float


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """Each stage of a run fills in what it knows. A column is given as an option names it."""

    # From reading.
    exponents: Mapping[str, str] = field(default_factory=dict)  # an ID with one, by role
    twins: Mapping[str, int] = field(default_factory=dict)  # an ID that is also spelt with .0
    returns: int = 0  # rows with a quantity of 0 or less
    quantity: str = ""  # that column, as --where names it
    swallowing_row: str = ""  # where it is
    ratings: Sequence[float] = ()  # the distinct ones
    rating_column: str | int = ""
    counted_actions: Sequence[str] = ()  # those that draw a user to an account, commonest first
    action_column: str | int = ""  # if no option names it
    odd_columns: Sequence[str | int] = ()
    # From counting followers.
    users: Standing = Standing()
    accounts: Standing = Standing()
    most_follows: int = 0  # of one user
    some_accounts: Sequence[str] = ()
    counted: str = "user"  # or "basket"
    is_filtered: bool = False
    may_hold_lists: bool = False  # no option says what the account cell holds
    huge_baskets: Excess | None = None
    basket_column: str | None = None  # if baskets were taken for users
    # From choosing the threshold.
    heavy_users: Excess | None = None
    threshold: int = 1


def _stand_in(found: Evidence) -> Question | None:
    def asked(cause: str, word: str) -> Question:
        flag = "--missing=" if word.startswith("-") else "--missing "
        cure = f"If it stands for none, pass {flag}{shlex.quote(word)} --skip-bad-rows."
        return Question(f"{cause} {cure}", missing=[word], skip_bad_rows=True)

    others = found.users.others
    for word, size in sorted(found.users.stand_ins.items()):
        if size >= (max(1.5 * others, others + 5) if word in _ZEROS else max(others, 2)):
            return asked(f"The heaviest user is {quoted(word)}, with {size:,} follows.", word)
    for word, size in sorted(found.accounts.stand_ins.items()):
        if word not in _ZEROS and size >= max(found.accounts.others, 2):
            return asked(f"The most followed account is {quoted(word)}.", word)
    return None


def _float_ids(found: Evidence) -> Question | None:
    cure = "Export the IDs as text."
    for role, example in found.exponents.items():
        cause = f"The {role} {quoted(example)} went through a float, and has lost digits."
        return Question(f"{cause} {cure}")
    for role, number in found.twins.items():
        return Question(f'The {role}s "{number}.0" and "{number}" would be counted apart. {cure}')
    return None


def _returns(found: Evidence) -> Question | None:
    if not found.returns:
        return None
    condition = f"{found.quantity} > 0"
    spelt = shlex.quote(condition) if "`" in condition else f'"{condition}"'
    return Question(
        f"{plural(found.returns, 'row')} with a quantity of 0 or less would count like any other. "
        f"To leave out returns, pass --where {spelt}, or add that to your condition.",
        where=condition,
    )


def _ratings(found: Evidence) -> Question | None:
    if len(found.ratings) < 2:
        return None
    column, low, high = found.rating_column, min(found.ratings), max(found.ratings)
    least = math.ceil(0.7 * high) if high >= 1 else max(high, 0) / 2  # 4 of 5, and 7 of 10
    return Question(
        f"The ratings in column {_heading(column)} run from {low:g} to {high:g}, and a low one "
        "would count as a like. To count the good ones, and never suggest the others, pass "
        f"--weight-column {shlex.quote(str(column))} --min-weight {least:g}.",
        weight_column=column,
        min_weight=least,
    )


def _negative_action(found: Evidence) -> Question | None:
    def words(action: str) -> str:
        return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", action).lower()

    negative = [one for one in found.counted_actions if _NEGATIVE.search(words(one))]
    if not negative:
        return None
    flags = [word for one in negative for word in ("--exclude-action", one)]
    answers: dict[str, object] = {"exclude_action": negative}
    others = [one for one in found.counted_actions if one not in negative]
    if found.action_column:
        if not others:  # the user has picked these rows
            return None
        target = next((one for one in others if _POSITIVE.search(words(one))), others[0])
        flags[:0] = ["--action-column", str(found.action_column), "--target-action", target]
        answers |= {"action_column": found.action_column, "target_action": target}
    cause = f"A row of {listed(negative)} would count in favour of its account."
    return Question(f"{cause} Pass {shlex.join(flags)}.", **answers)


def _one_each(found: Evidence) -> Question | None:
    accounts = found.some_accounts
    if found.most_follows == 1:
        cause = (
            f"Every {found.counted} has one account, such as {quoted(accounts[0])}, so there is "
            "no pair."
        )
        for sign in ",;|" * found.may_hold_lists:
            if 2 * sum(sign in one for one in accounts) > len(accounts):
                cure = f"If those are lists, pass --list-separator '{sign}'."
                return Question(f"{cause} {cure}", list_separator=sign)
    if found.is_filtered or not accounts:
        return None
    if {one.lower() for one in accounts} <= {"0", "1", "true", "false"}:
        return Question(
            f"The only accounts are {listed(accounts)}. If each column is an account, pass "
            "--layout matrix. If not, check --account-column.",
            layout="matrix",
        )
    if found.most_follows == 1:
        return Question(f"{cause} Check --user-column, --layout and --list-separator.")
    return None


def _swallowed_rows(found: Evidence) -> Question | None:
    if not found.swallowing_row:
        return None
    return Question(
        f"A quote that opens in {found.swallowing_row} takes in lines that look like rows. "
        "Close it or remove it."
    )


def _odd_column(found: Evidence) -> Question | None:
    if not (odd := found.odd_columns):
        return None
    flags = shlex.join(word for one in odd for word in ("--ignore-column", str(one)))
    return Question(
        f"The values under {', '.join(map(_heading, odd))} are unlike the others, and would be "
        f"counted as accounts. Pass {flags}.",
        ignore_column=list(odd),
    )


def _huge_baskets(found: Evidence) -> Question | None:
    if not (huge := found.huge_baskets):
        return None
    answers: dict[str, object] = {"max_basket": huge.size}
    flags = ["--max-basket", str(huge.size)]
    if found.basket_column:
        answers["basket_column"] = found.basket_column
        flags[:0] = ["--basket-column", found.basket_column]
    return Question(
        f"{plural(huge.number, 'basket')} of more than {huge.size:,} accounts, ten times the "
        f"usual size, would make {huge.share:.0%} of the pairs and crowd out the others. "
        f"Pass {shlex.join(flags)}.",
        **answers,
    )


def _heavy_user(found: Evidence) -> Question | None:
    if not (heavy := found.heavy_users):
        return None
    return Question(
        f"{plural(heavy.number, found.counted)} with more than {plural(heavy.size, 'follow')} "
        f"would make {heavy.share:.0%} of the work, and so raise the threshold to "
        f"{found.threshold:,} for everyone. Pass --max-follows {heavy.size}, or a threshold such "
        f"as --min-followers {found.threshold}.",
        max_follows=heavy.size,
    )


def _heading(column: str | int) -> str:
    return quoted(column) if isinstance(column, str) else str(column)


class Doubt(NamedTuple):
    test: Callable[[Evidence], Question | None]  # gives the cause and the cure
    commands: tuple[str, ...] = ()  # those that it concerns, unless it concerns all

    def concerns(self, command: str) -> bool:
        return not self.commands or command in self.commands


DOUBTS = {
    "swallowed-rows": Doubt(_swallowed_rows),
    "float-ids": Doubt(_float_ids),
    "odd-column": Doubt(_odd_column),
    "returns": Doubt(_returns),
    "ratings": Doubt(_ratings, LIST_COMMANDS),
    "negative-action": Doubt(_negative_action, LIST_COMMANDS),
    "stand-in": Doubt(_stand_in),
    "one-each": Doubt(_one_each, _WITH_PAIRS),
    "huge-baskets": Doubt(_huge_baskets, ("similar", "rules")),
    "heavy-user": Doubt(_heavy_user, _WITH_PAIRS),
}


def check_doubts(found: Evidence, minds: Callable[[str], bool]) -> None:
    """Raise the first doubt that the evidence supports, among those that the run `minds`."""
    for name, doubt in DOUBTS.items():
        if minds(name) and (question := doubt.test(found)):
            message = f"{question} To go on as it is, pass --accept {name}."
            raise Question(message, **question.answers)
