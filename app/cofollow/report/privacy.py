"""What a run's record may say once it leaves the terminal of whoever ran it."""

import re
import shlex
from collections.abc import Callable, Iterable
from typing import Any

from cofollow.common.record import Row, RunRecord
from cofollow.common.units import without_passwords
from cofollow.output.parsing import ID_COLUMNS
from cofollow.reading.rows import headings
from cofollow.report.words import Words
from cofollow.where.condition import Condition

# The keys that repeat what the user typed. The others hold figures, and accounts.
_TYPED = ("input", "options", "flags", "verdict", "settings", "bad_rows", "warnings")
_IDS = {*ID_COLUMNS, "like"} - {"user"}
_WITH_ACCOUNTS = "strongest_pairs leading_rows first_rows liked groups bridges change".split()


def for_storing(record: RunRecord, hides_every_value: bool = False) -> RunRecord:
    """As run.json and --json have it: with no user's ID, and no password."""
    columns, is_swapped = record.get("columns", {}), has_people_as_accounts(record)
    user = columns.get("user", "")
    people = [user, *[columns.get("account", "")] * is_swapped]

    def names_user(part: Condition) -> bool:
        if not user:  # a file without a header
            return any(re.fullmatch(r"_c\d+", name[0]) for name in part.names)
        return bool(part.columns(people))

    stored = _with_condition(record, lambda part: hides_every_value or names_user(part))
    stored = _respelt(stored, without_passwords)
    stored["first_rows"] = _anonymous(record["first_rows"], Words.of(record).user)
    stored.pop("personal_warnings", None)
    return _without_accounts(stored) if is_swapped else stored


def has_people_as_accounts(record: RunRecord) -> bool:
    """Whether the columns are swapped, as for "users like this user", and not a social graph.

    Segments that are people are hidden in the same way.
    """
    columns = record.get("columns", {})
    user, account, segment = (columns.get(role, "") for role in ("user", "account", "segment"))
    if headings.names_people(segment):
        return True
    return headings.names_people(account) and not (
        headings.names_people(user) and not record["separate_ids"]
    )


def for_sending(record: RunRecord, locations: Iterable[str]) -> RunRecord:
    """As the report has it: also with no literal of --where, and no path."""
    names = {
        one: re.sub(r".*/(?=[^/])", "", one.partition("?")[0] or one)
        for one in map(without_passwords, locations)
    }

    def file_names(text: str) -> str:
        for location in sorted(names, key=len, reverse=True):
            text = text.replace(location, names[location])
        return text

    public = _respelt(for_storing(record, hides_every_value=True), file_names)
    public.pop("excluded_digest", None)
    return public


def _anonymous(rows: list[Row], noun: str) -> list[Row]:
    numbers = {user: at for at, user in enumerate(dict.fromkeys(row["user"] for row in rows), 1)}
    return [
        {key: value for key, value in row.items() if key != "user_name"}
        | {"user": f"{noun} {numbers[row['user']]}"}
        for row in rows
    ]


def _without_accounts(record: RunRecord) -> RunRecord:
    """Each becomes "customer 1" or the like, as users do."""
    noun = Words.of(record).account
    numbers: dict[str, int] = {}

    def numbered(account: Any) -> Any:
        if isinstance(account, list):
            return list(map(numbered, account))
        if isinstance(account, dict) or account is None:
            return each(account)
        return f"{noun} {numbers.setdefault(str(account), len(numbers) + 1)}"

    def each(value: Any) -> Any:
        if isinstance(value, dict):
            kept = {key: one for key, one in value.items() if not key.endswith("_name")}
            return {key: (numbered if key in _IDS else each)(one) for key, one in kept.items()}
        return list(map(each, value)) if isinstance(value, list) else value

    changed: Any = {key: each(one) for key, one in record.items() if key in _WITH_ACCOUNTS}
    changed["options"] = (
        each(record["options"]) if "like" in record["options"] else record["options"]
    )
    flags = record["flags"]
    changed["flags"] = [
        numbered(word) if before == "--like" else re.sub("^--like=.*", "--like=?", word)
        for before, word in zip(["", *flags], flags, strict=False)
    ]
    for key in ("warnings", "notes"):
        changed[key] = [re.sub('"[^"]*"', '"?"', line) for line in record.get(key, ())]  # type: ignore[attr-defined]
    return record | changed


def _with_condition(record: RunRecord, is_masked: Callable[[Condition], bool]) -> RunRecord:
    """With a ? for each text in --where, as any may name a person, and for some numbers."""
    where = record["options"].get("where") or ""
    parts = Condition(where).conjuncts() if where else []
    if not any(is_masked(one) or one.spelt(False, True) != one.spelt(False) for one in parts):
        return record

    def spelt(part: Condition) -> str:
        text = part.spelt(is_masked(part), hides_text=True)
        return f"({text})" if parts[1:] and part.tree.key == "or" else text

    masked = " AND ".join(map(spelt, parts))
    return _respelt(record, lambda text: text.replace(where, masked))


def _respelt(record: RunRecord, respell: Callable[[str], str]) -> RunRecord:
    def each(value: Any, key: str = "") -> Any:
        if isinstance(value, dict):
            return {name: each(one, name) for name, one in value.items()}
        if isinstance(value, list):
            return list(map(each, value))
        if key == "command":
            return shlex.join(map(respell, shlex.split(value)))
        return respell(value) if isinstance(value, str) else value

    changed: Any = {key: each(value) for key, value in record.items() if key in _TYPED}
    return record | changed
