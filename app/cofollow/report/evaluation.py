"""An evaluation in words: who won, by how much, and how sure that is."""

from cofollow.record import Row, RunRecord
from cofollow.report.summary import Section
from cofollow.report.text_table import Table
from cofollow.units import plural


def evaluation_sections(record: RunRecord) -> list[Section]:
    top, first = record["options"]["top"], record["metrics"][0]
    by_kind = ["recall_known", "recall_new"] if first.get("recall_new") is not None else []
    header = ["model", "min followers", f"recall@{top}", f"NDCG@{top}", "coverage"]
    header += [f"{name.removeprefix('recall_')} users' recall" for name in by_kind]
    rows = [
        [
            _name(row),
            row["min_followers"],
            *(f"{row[name] or 0:.4f}" for name in ("recall", "ndcg", "coverage", *by_kind)),
            f"{row['users_with_list']:,} of {row['test_users']:,}",
        ]
        for row in record["metrics"]
    ]
    text = (
        "Recall is the share of a user's test follows that the list found. NDCG also rewards "
        "finding them early. Coverage is the share of accounts that are in any list."
    )
    sections = [Section("Quality", text, Table([*header, "users with a list"], rows, (0,)))]
    if "verdict" in record:
        sections.append(Section("Verdict", _verdict(record)))
        sections.append(Section("For the best model's lists", record["verdict"]["command"]))
    return sections


def unreachable_remarks(record: RunRecord) -> list[str]:
    count = record.get("unreachable_test_follows")
    if not count:
        return []
    fate = "were left out" if record["options"]["test_from"] else "count as misses"
    return [
        f"{plural(count, 'test follow')} can never be hit, as the user has the account in training "
        f"too. They {fate}. --repeats lets lists hold them."
    ]


def _verdict(record: RunRecord) -> str:
    verdict = record["verdict"]
    model, baseline = (_name(record["metrics"][verdict[kind]]) for kind in ("model", "baseline"))
    margin, low, high = verdict["margin"], verdict["low"], verdict["high"]
    outcome = f'"{model}" wins. It beats the best baseline, "{baseline}",'
    if margin <= 0:
        outcome = f'A baseline wins. "{baseline}" beats the best model, "{model}",'
        margin, low, high = abs(margin), -high, -low
    noise = "beyond noise" if low > 0 else "within noise"
    interval = f"95% interval {low:.4f} to {high:.4f}"
    return f"{outcome} by {margin:.4f} in recall ({interval}), which is {noise}."


def _name(row: Row) -> str:
    spans = [
        f"{key.replace('_', '-')} {row[key]}" for key in ("recent", "half_life") if row.get(key)
    ]
    return ", ".join([row["model"], *spans])
