"""What the tables of a run hold, also if it was stored before records said so."""

from typing import Any

from cofollow.common.record import RowKind, RunRecord, TableEntry, has_two_actions

LIST_COLUMNS = ["account", "rank", "neighbor", "score", "count"]
_KEYS: dict[RowKind, list[str]] = {
    "account": ["account"],
    "member": ["account"],
    "user": ["user"],
    "pair": ["account_a", "account_b"],
    "link": ["account_a", "account_b"],
    "neighbor": ["account", "neighbor"],
    "suggestion": ["user", "account"],
    "rule": ["antecedent", "consequent"],
    "combination": ["accounts"],
}
# The tables of a record without `contents`: the kind of their rows, and the key of their number.
_EARLY_TABLES: dict[str, tuple[RowKind, str]] = {
    "accounts": ("account", "qualifying_accounts"),
    "pairs": ("pair", "rows"),
    "similar": ("neighbor", "rows"),
    "after": ("neighbor", "rows"),
    "recommendations": ("suggestion", "rows"),
    "audience": ("user", "rows"),
    "groups": ("member", "rows"),
    "links": ("link", "links"),
}
_EARLY_RESULTS = {"recommend": "recommendations", "stats": "accounts", "evaluate": "accounts"}


def table_entry(
    record: RunRecord, name: str, row: RowKind, in_order: bool, rows: int | None
) -> TableEntry:
    entry = TableEntry(name=name, row=row, keys=_KEYS.get(row, []), direction="none", rows=rows)
    if row in ("pair", "neighbor") and (in_order or has_two_actions(record)):
        entry["direction"] = "time" if in_order else "actions"
    return entry


def contents(record: RunRecord) -> list[TableEntry]:
    """The result itself comes first."""
    if "contents" in record:
        return record["contents"]
    command = record["command"]
    counts: dict[str, Any] = {**record}
    if command == "stats":
        counts["qualifying_accounts"] = record["accounts"]
    names = record.get("tables", [_EARLY_RESULTS.get(command, command), "accounts"])
    found = {name: _EARLY_TABLES.get(name, ("other", "")) for name in names}
    return [
        table_entry(record, name, row, name == "after", counts.get(key))
        for name, (row, key) in found.items()
    ]


def main_table(record: RunRecord) -> TableEntry:
    return contents(record)[0]


def is_evaluation(record: RunRecord) -> bool:
    """Its result is figures in the record, and no table."""
    return "metrics" in record


def names_users(record: RunRecord) -> bool:
    """Whether it made lists for users, to store them or to judge them."""
    return is_evaluation(record) or "user" in main_table(record)["keys"]
