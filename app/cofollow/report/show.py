"""`show`: an account's neighbours or group, a pair explained, a user's list, or suggestions."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cofollow.common.errors import CofollowError
from cofollow.common.evidence import least_confidence
from cofollow.common.record import Row, has_two_actions
from cofollow.common.units import plural, printable, quoted
from cofollow.kernels.scores import SCORES, Scorer
from cofollow.models.stored_run import StoredRun
from cofollow.output.formats import RULE_FIGURES
from cofollow.report.absence import why_no_account, why_no_pair
from cofollow.report.groups import leaders_of
from cofollow.report.sections import label, rows_table
from cofollow.report.text_table import Table
from cofollow.report.words import Words

_FROM_COUNTS = [name for name in SCORES if name not in ("count", "rp3")]


class Answer(NamedTuple):
    text: str
    rows: list[Row]  # what the text shows, for --json


def one(run: StoredRun, text: str, top: int) -> Answer:
    """The answer to `show OUTPUT TEXT`."""
    ways = {
        "pair": neighbors,
        "neighbor": neighbors,
        "suggestion": user,
        "user": user,
        "member": group,
    }
    return ways.get(run.result["row"], account)(run, text, top)


def account(run: StoredRun, text: str, top: int) -> Answer:
    found = _find(run, text)
    return Answer(found.pop("heading"), [found])


def user(run: StoredRun, text: str, top: int) -> Answer:
    table = run.table(user=[text])
    if not len(table) and "user_name" in table.column_names:
        table = run.table(user_name=[text])
    if not len(table):
        raise CofollowError(f"The user {quoted(text)} has no row in {run.folder / run.table_name}.")
    rows = table.sort_by([("user", "ascending"), ("rank", "ascending")])[:top].to_pylist()
    return Answer(_table(run, rows), rows)


def neighbors(run: StoredRun, text: str, top: int) -> Answer:
    found = _find(run, text, has_two_actions(run.record))
    key = [str(found["account"])]
    if run.result["row"] == "neighbor":
        rows = run.table(account=key).sort_by("rank").to_pylist()
        rows = [{k: v for k, v in row.items() if not k.startswith("account")} for row in rows]
    else:
        rows = [_seen_from(run, row, "a", "b") for row in run.table(account_a=key).to_pylist()]
        if not run.is_ordered():
            rows += [_seen_from(run, row, "b", "a") for row in run.table(account_b=key).to_pylist()]
        rows.sort(key=lambda row: (-row["llr"], -row["count"], row["neighbor"]))
    if not rows:
        return Answer(f"{found['heading']} It has no neighbours in this run.", [])
    return _first(run, found["heading"], rows, top)


def group(run: StoredRun, text: str, top: int) -> Answer:
    found = _find(run, text)
    [row] = run.table(account=[str(found["account"])]).to_pylist()
    if row["group"] is None:
        return Answer(f"{found['heading']} It has no link, and so no group.", [row])
    members = run.table(group=[str(row["group"])]).sort_by("rank").to_pylist()
    place = f"It is in group {row['group']}, at rank {row['rank']:,} of {len(members):,}."
    for listed in run.record["groups"][row["group"] - 1 : row["group"]]:
        place += (
            f"\nThe group is led by {printable(leaders_of(listed))}. Its members by link weight:"
        )
    return _first(run, f"{found['heading']} {place}", members, top)


def pair(run: StoredRun, texts: list[str], filters: Callable[[], list[str]]) -> Answer:
    """`filters` gives the run's flags that can leave a pair out."""
    run.pair_columns()  # which refuses the wrong kind of run
    try:
        a, b = _find(run, texts[0], has_two_actions(run.record)), _find(run, texts[1])
    except _Absent as absent:
        return Answer(str(absent), [])
    if a["account"] == b["account"] and not has_two_actions(run.record):
        raise CofollowError("No account pairs with itself. Name two accounts.", "usage")
    rows = [run.pair(one["account"], other["account"]) for one, other in ((a, b), (b, a))]
    if rows[0] is None:
        body, rows = why_no_pair(run, a, b, filters()), []
    elif run.is_ordered():
        body = _table(run, [rows[0]])
    else:
        body = _explained(run, a, b, [row for row in rows if row])
    return Answer(f"{a['heading']} {b['heading']}\n{body}", list(filter(None, rows[:1])))


def sets(run: StoredRun, texts: list[str], top: int) -> Answer:
    """The rules or the combinations that have all these accounts, with the strongest first."""
    import pyarrow.compute as pc

    found, rows = [_find(run, text) for text in texts], run.table()
    members, *others = run.result["keys"]
    for account in (one["account"] for one in found):
        has_it = np.zeros(len(rows), np.bool_)
        is_it = pc.equal(pc.list_flatten(rows[members]), account)
        has_it[pc.list_parent_indices(rows[members]).filter(is_it).to_numpy()] = True
        for column in others:
            has_it |= pc.equal(rows[column], account).to_numpy()
        rows = rows.filter(has_it)
    heading, noun = " ".join(one["heading"] for one in found), run.result["row"]
    if not len(rows):
        return Answer(f"{heading} No {noun} of this run has {'both' if found[1:] else 'it'}.", [])
    figures = {one: rows[one].to_numpy() for one in rows.column_names if one in RULE_FIGURES}
    if others:
        least = least_confidence(
            figures["confidence"], figures.get("sample_size", figures["count"])
        )
        order = np.lexsort((-figures["count"], -least))
    else:
        order = np.argsort(-figures["users"], kind="stable")
    return _first(run, heading, rows.take(order[:top]).to_pylist(), top, len(rows))


def suggestions(run: StoredRun, like: list[str], top: int) -> Answer:
    run.suggest([])  # which refuses the wrong kind of run
    notes, liked = [], []
    for text in like:
        try:
            liked.append(_find(run, text)["account"])
        except _Absent as absent:
            notes.append(str(absent))
    if not liked:
        raise CofollowError(" ".join(notes))
    rows = [{"rank": rank, **one._asdict()} for rank, one in enumerate(run.suggest(liked, top), 1)]
    notes.append(_table(run, rows) if rows else "They have no other neighbours.")
    return Answer("\n".join(notes), rows)


class _Absent(CofollowError):
    pass


def _find(run: StoredRun, text: str, of_other_action: bool = False) -> Row:
    """A qualifying account by its ID, or else by its name, with a `heading` that describes it."""
    table = run.table("accounts", account=[text])
    by_id, named = table.to_pylist(), []
    if "account_name" in table.column_names:
        named = run.table("accounts", account_name=[text]).to_pylist()
    named.sort(key=lambda row: -row["followers"])
    others, words = (
        ", ".join(str(row["account"]) for row in named[:10] if row not in by_id),
        Words.of(run.record),
    )
    if not by_id and len(named) > 1:
        first = [
            f"{row['account']} ({plural(row['followers'], words.follower)})" for row in named[:10]
        ]
        more = f", and {len(named) - 10:,} more" if named[10:] else ""
        raise CofollowError(
            f"{quoted(text)} names {len(named):,} {words.accounts}: {', '.join(first)}{more}. "
            "Pass an ID."
        )
    if not by_id + named and of_other_action:  # the table of accounts is the target action's
        return {"account": text, "heading": f"{quoted(text)}:"}
    if not by_id + named:
        raise _Absent(why_no_account(run, text))
    found = (by_id + named)[0]
    followers = plural(found["followers"], words.follower)
    heading = printable(f"{label(found, 'account')} has {followers}.")
    if by_id and others:
        note = f"{quoted(text)} is an ID, shown here, and also the name of {printable(others)}."
        heading = f"{note}\n{heading}"
    return found | {"heading": heading}


def _first(run: StoredRun, heading: str, rows: list[Row], top: int, total: int = 0) -> Answer:
    hidden = (total or len(rows)) - top
    more = f"\n{hidden:,} more; --top shows them." if hidden > 0 else ""
    return Answer(f"{heading}\n{_table(run, rows[:top])}{more}", rows[:top])


def _seen_from(run: StoredRun, row: Row, own: str, other: str) -> Row:
    names = (*SCORES, "expected", "p_value")
    scores = {name: row.get(name, row.get(f"{name}_{own}{other}")) for name in names}
    counts = (row[column] for column in ("count", "followers_a", "followers_b"))
    return {
        "neighbor": row[f"account_{other}"],
        "neighbor_name": row.get(f"account_{other}_name"),
        "followers": row[f"followers_{other}"],
        **{name: value for name, value in scores.items() if value is not None},
        "llr": Scorer.named("llr", run.record["users"]).of_one(*counts),
    }


def _explained(run: StoredRun, a: Row, b: Row, rows: list[Row]) -> str:
    users, count = run.record["users"], rows[0]["count"]
    of_a, of_b = a["followers"], b["followers"]
    name_a, name_b = label(a, "account"), label(b, "account")
    counts = [["both", count], [f"only {name_a}", of_a - count], [f"only {name_b}", of_b - count]]
    counts.append(["neither", users - of_a - of_b + count])
    ways, counted = [(count, of_a, of_b), (count, of_b, of_a)], Words.of(run.record).counted
    scores = [
        [name, *(Scorer.named(name, users).of_one(*way) for way in ways)] for name in _FROM_COUNTS
    ]
    if "rp3" in run.record["options"]["score"]:  # it cannot be worked out from the counts
        stored = {row["account"]: row["score"] for row in rows if "score" in row} or {
            rows[0]["account_a"]: rows[0]["rp3_ab"],
            rows[0]["account_b"]: rows[0]["rp3_ba"],
        }
        scores.append(["rp3", *(stored.get(one["account"], "not stored") for one in (a, b))])
    chance = (
        f"Expected by chance: {of_a * of_b / users:.4g}, if all {counted}s were equally active."
    )
    if "expected" in rows[0]:
        chance = f"Expected by chance: {rows[0]['expected']:.4g}, given everyone's real activity"
        chance += f" (p = {rows[0]['p_value']:.2g})."
    tables = (
        Table([f"{counted}s with", ""], counts, text_columns=(0,)),
        Table(["score", f"seen from {name_a}", f"seen from {name_b}"], scores, text_columns=(0,)),
    )
    return "\n\n".join([*(table.text() for table in tables), chance])


def _table(run: StoredRun, rows: list[Row]) -> str:
    return rows_table(rows, Words.of(run.record)).text()
