"""What a run's record may say once it leaves the terminal of whoever ran it."""

import re
import shlex
from collections.abc import Callable, Iterable
from typing import Any

from cofollow.common.record import Row, RunRecord
from cofollow.common.units import without_passwords
from cofollow.report.words import Words
from cofollow.where.condition import Condition

# The keys that repeat what the user typed. The others hold figures, and accounts.
_TYPED = ("input", "options", "flags", "verdict", "settings", "bad_rows", "warnings")


def for_storing(record: RunRecord, hides_every_value: bool = False) -> RunRecord:
    """As run.json and --json have it: with no user's ID, and no password."""
    user = record.get("columns", {}).get("user", "")

    def names_user(part: Condition) -> bool:
        if not user:  # a file without a header
            return any(re.fullmatch(r"_c\d+", name[0]) for name in part.names)
        return bool(part.columns([user]))

    stored = _with_condition(record, lambda part: hides_every_value or names_user(part))
    stored = _respelt(stored, without_passwords)
    stored["first_rows"] = _anonymous(record["first_rows"], Words.of(record).user)
    stored.pop("personal_warnings", None)
    return stored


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

    return _respelt(for_storing(record, hides_every_value=True), file_names)


def _anonymous(rows: list[Row], noun: str) -> list[Row]:
    numbers = {user: at for at, user in enumerate(dict.fromkeys(row["user"] for row in rows), 1)}
    return [
        {key: value for key, value in row.items() if key != "user_name"}
        | {"user": f"{noun} {numbers[row['user']]}"}
        for row in rows
    ]


def _with_condition(record: RunRecord, is_masked: Callable[[Condition], bool]) -> RunRecord:
    """With a ? for each literal in some parts of --where."""
    where = record["options"].get("where") or ""
    parts = Condition(where).conjuncts() if where else []
    if not any(map(is_masked, parts)):
        return record

    def spelt(part: Condition) -> str:
        text = part.spelt(is_masked(part))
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
