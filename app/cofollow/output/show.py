"""`show`: a run's summary, an account's neighbours, a pair explained, or quick suggestions."""

import math
from collections import defaultdict

import numpy as np

from cofollow.errors import CofollowError
from cofollow.kernels.scores import Scorer
from cofollow.options import SCORES
from cofollow.output.stored import Row, StoredRun
from cofollow.summary import label, rows_table, summary
from cofollow.tabulate import Table
from cofollow.units import plural, printable, quoted


def show(location: str, accounts: list[str], like: list[str], top: int) -> str:
    run = StoredRun(location)
    command = run.facts["command"]
    if len(accounts) > 2 or (accounts and like):
        raise CofollowError("show takes one account, two accounts, or --like.")
    if like:
        text = _suggestions(run, like, top)
    elif not accounts:
        text = summary(run.facts)
    elif len(accounts) == 2:
        text = _pair(run, *accounts)
    elif command in ("recommend", "audience"):
        text = _user(run, accounts[0], top)
    else:
        text = _neighbors(run, accounts[0], top)
    return "\n".join([*map(printable, run.notes), text])


def _heading(account: Row) -> str:
    return printable(f"{label(account, 'account')} has {plural(account['followers'], 'follower')}.")


def _user(run: StoredRun, user: str, top: int) -> str:
    table = "audience" if run.facts["command"] == "audience" else "recommendations"
    rows = run.rows(table, user=[user])
    if not rows and run.facts["options"]["names"] and not run.facts["separate_ids"]:
        rows = run.rows(table, user_name=[user])
    if not rows:
        raise CofollowError(f"The user {quoted(user)} has no row in {run.folder / table}.")
    return rows_table(sorted(rows, key=lambda row: (row["user"], row["rank"]))[:top]).text()


def _neighbors(run: StoredRun, text: str, top: int) -> str:
    account = run.account(text)
    if account is None:
        raise CofollowError(run.absence(text))
    key, command = [str(account["account"])], run.facts["command"]
    if command not in ("pairs", "similar"):
        return _heading(account)
    if command == "similar":
        rows = sorted(run.rows("similar", account=key), key=lambda row: row["rank"])
        rows = [{k: v for k, v in row.items() if not k.startswith("account")} for row in rows]
    else:
        rows = [_seen_from(row, "a", "b") for row in run.rows("pairs", account_a=key)]
        rows += [_seen_from(row, "b", "a") for row in run.rows("pairs", account_b=key)]
        count, theirs = ([row[column] for row in rows] for column in ("count", "followers"))
        ours = np.full(len(rows), account["followers"])
        llrs = Scorer.named("llr", run.facts["users"]).of(np.array(count), ours, np.array(theirs))
        rows = [row | {"llr": llr} for row, llr in zip(rows, llrs.tolist(), strict=True)]
        rows.sort(key=lambda row: (-row["llr"], -row["count"], row["neighbor"]))
    if not rows:
        return f"{_heading(account)} It has no neighbours in this run."
    more = f"\n{len(rows) - top:,} more; --top shows them." if len(rows) > top else ""
    return f"{_heading(account)}\n{rows_table(rows[:top]).text()}{more}"


def _seen_from(pair: Row, own: str, other: str) -> Row:
    scores = {name: pair.get(name, pair.get(f"{name}_{own}{other}")) for name in SCORES}
    return {
        "neighbor": pair[f"account_{other}"],
        "neighbor_name": pair.get(f"account_{other}_name"),
        "followers": pair[f"followers_{other}"],
        **{name: value for name, value in scores.items() if value is not None},
    }


def _pair(run: StoredRun, *texts: str) -> str:
    command = run.facts["command"]
    if command not in ("pairs", "similar"):
        raise CofollowError(f"Only pairs and similar store pairs, and this run is {command}.")
    a, b = found = [run.account(text) for text in texts]
    if a is None or b is None:
        return "\n".join(run.absence(t) for t, one in zip(texts, found, strict=True) if not one)
    if a == b:
        raise CofollowError("No account pairs with itself. Name two accounts.")
    both = [str(a["account"]), str(b["account"])]
    columns = ("account_a", "account_b") if command == "pairs" else ("account", "neighbor")
    rows = run.rows(command, **dict.fromkeys(columns, both))
    body = _explained(run, a, b, rows) if rows else _possible_cuts(run)
    return f"{_heading(a)} {_heading(b)}\n{body}"


def _explained(run: StoredRun, a: Row, b: Row, rows: list[Row]) -> str:
    users, count = run.facts["users"], rows[0]["count"]
    of_a, of_b = a["followers"], b["followers"]
    name_a, name_b = label(a, "account"), label(b, "account")
    counts = [["both", count], [f"only {name_a}", of_a - count], [f"only {name_b}", of_b - count]]
    counts.append(["neither", users - of_a - of_b + count])
    ways = np.array([count, count]), np.array([of_a, of_b]), np.array([of_b, of_a])
    scores = [[name, *Scorer.named(name, users).of(*ways).tolist()] for name in SCORES[1:-1]]
    if "rp3" in run.facts["options"]["score"]:  # it cannot be worked out from the counts
        stored = {row["account"]: row["score"] for row in rows if "score" in row} or {
            rows[0]["account_a"]: rows[0]["rp3_ab"],
            rows[0]["account_b"]: rows[0]["rp3_ba"],
        }
        scores.append(["rp3", *(stored.get(one["account"], "not stored") for one in (a, b))])
    tables = (
        Table(["users who follow", ""], counts, text_columns=(0,)),
        Table(["score", f"seen from {name_a}", f"seen from {name_b}"], scores, text_columns=(0,)),
    )
    return "\n\n".join(table.text() for table in tables)


def _possible_cuts(run: StoredRun) -> str:
    options = run.facts["options"]
    cuts = {
        f"--min-count {options['min_count']}": options["min_count"] > 1,
        f"--min-score {options['min_score']}": options["min_score"] is not None,
        f"--top {options['top']}": run.facts["command"] == "similar",
        f"--max-follows {options['max_follows']}": options["max_follows"],
        "--drop-self-follows": options["drop_self_follows"],
        "--exclude-followed": options["exclude_followed"],
        "--only-accounts": options["only_accounts"],
    }
    used = ", ".join(cut for cut, applies in cuts.items() if applies)
    if not used:
        return "The pair is absent because no user follows both."
    return f"The pair is absent. Either no user follows both, or one of these cut it: {used}."


def _suggestions(run: StoredRun, like: list[str], top: int) -> str:
    if run.facts["command"] != "similar":
        raise CofollowError(f"--like needs a similar run, and this run is {run.facts['command']}.")
    found = {text: run.account(text) for text in like}
    run.notes += [run.absence(text) for text, account in found.items() if account is None]
    liked = [str(account["account"]) for account in found.values() if account]
    if not liked:
        raise CofollowError(" ".join(run.notes))
    by_candidate = defaultdict(list)
    for row in run.rows("similar", account=liked):
        if str(row["neighbor"]) not in liked:
            by_candidate[row["neighbor"]].append(row)
    suggestions = []
    for candidate, rows in by_candidate.items():
        cause = min(rows, key=lambda row: (-row["score"], row["account"]))
        suggestions.append(
            {
                "account": candidate,
                "account_name": cause.get("neighbor_name"),
                "score": math.fsum(row["score"] for row in rows),
                "because": cause["account"],
                "because_name": cause.get("account_name"),
            }
        )
    suggestions.sort(key=lambda row: (-row["score"], row["account"]))
    ranked = [{"rank": rank} | row for rank, row in enumerate(suggestions[:top], 1)]
    return rows_table(ranked).text() if ranked else "These accounts have no other neighbours."
