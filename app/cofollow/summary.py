"""A run in words and small tables, from the facts that run.json holds."""

import textwrap
from typing import Any

from cofollow.tabulate import Table
from cofollow.units import format_size, plural, quoted

Facts = dict[str, Any]


def reading_lines(bad_rows: list[Facts], removed: dict[str, int]) -> list[str]:
    lines = [
        f"Skipped {plural(bad['rows'], 'row')} with {bad['reason']}, "
        f"the first being {quoted(bad['example'])} in {bad['file']}."
        for bad in bad_rows
    ]
    if "self_follows" in removed:
        lines.append(f"--drop-self-follows left out {plural(removed['self_follows'], 'follow')}.")
    if "heavy_users" in removed:
        lines.append(
            f"--max-follows left out {plural(removed['heavy_users'], 'user')} "
            f"with {plural(removed['heavy_user_follows'], 'follow')}."
        )
    return lines


def plan_lines(run: Facts) -> list[str]:
    return [
        f"Threshold: --min-followers {run['min_followers']} ({run['threshold_reason']}).",
        f"That keeps {run['qualifying_accounts']:,} of {plural(run['accounts'], 'account')}, and "
        f"makes {plural(run['pair_occurrences'], 'pair occurrence')}.",
        f"Plan: {run['plan']} ({run['plan_reason']}). "
        f"Scratch disk: at most {format_size(run['predicted_disk_bytes'])}.",
    ]


def statistics_table(run: Facts) -> Table:
    followers = run["followers"]
    return Table(
        ["users", "accounts", "follows", "followers: mean", *list(followers)[1:]],
        [[run["users"], run["accounts"], run["follows"], *followers.values()]],
    )


def cost_table(run: Facts) -> Table:
    costs = [row for row in run["cost_table"] if row["accounts"] or _is_chosen(row, run)]
    return Table(
        [
            *("min followers", "accounts", "follows kept", "pair occurrences", "plan"),
            *("scratch disk", "rows at most", "output at most", "classic's disk"),
        ],
        [
            [
                *(row["min_followers"], row["accounts"], f"{row['follows_kept']:.1%}"),
                *(row["pair_occurrences"], row["plan"], format_size(row["predicted_disk_bytes"])),
                *(row["max_rows"], format_size(row["max_output_bytes"])),
                format_size(row["classic_disk_bytes"]),
            ]
            for row in costs
        ],
        text_columns=(4,),
        marked=next(index for index, row in enumerate(costs) if _is_chosen(row, run)),
    )


def phase_table(phases: list[Facts]) -> Table:
    return Table(
        ["phase", "seconds", "shuffle", "spill", "records mapped", "combined", "reduced"],
        [
            [
                phase["name"],
                f"{phase['seconds']:.1f}",
                *(format_size(phase[f"{kind}_bytes"]) for kind in ("shuffle", "spill")),
                *(phase[f"records_{step}"] for step in ("mapped", "combined", "reduced")),
            ]
            for phase in phases
        ],
        text_columns=(0,),
    )


def strongest_table(run: Facts, length: int) -> Table:
    rows = [
        [name_or_id(pair, "account_a"), name_or_id(pair, "account_b"), pair["count"], pair["llr"]]
        for pair in run["strongest_pairs"][:length]
    ]
    return Table(["account", "account", "count", "llr"], rows, text_columns=(0, 1))


def metrics_table(run: Facts) -> Table:
    top = run["options"]["top"]
    return Table(
        ["model", "min followers", f"recall@{top}", f"NDCG@{top}", "coverage", "users with a list"],
        [
            [
                *(row["model"], row["min_followers"]),
                *(f"{row[metric]:.4f}" for metric in ("recall", "ndcg", "coverage")),
                f"{row['users_with_list']:,} of {row['test_users']:,}",
            ]
            for row in run["metrics"]
        ],
        text_columns=(0,),
    )


def rows_table(rows: list[Facts]) -> Table:
    """Result rows, with each name beside its ID."""
    header = [column for column in rows[0] if not column.endswith("_name")]
    is_id = [column.startswith(("account", "user", "neighbor", "because")) for column in header]
    return Table(
        header,
        [
            [
                label(row, name) if text else row[name]
                for name, text in zip(header, is_id, strict=True)
            ]
            for row in rows
        ],
        text_columns=[place for place, text in enumerate(is_id) if text],
    )


def label(row: Facts, column: str) -> str:
    name, key = row.get(f"{column}_name"), _short(str(row[column]))
    return f"{_short(name)} ({key})" if name else key


def name_or_id(row: Facts, column: str) -> str:
    return _short(row.get(f"{column}_name") or str(row[column]))


def outcome_lines(run: Facts) -> list[str]:
    lines = []
    if "users_without_recommendations" in run:
        nothing, asked = run["users_without_recommendations"], run["users_asked"]
        lines.append(f"{nothing:,} of {plural(asked, 'user')} got no recommendation.")
    if run["command"] in ("pairs", "similar") and 2 * run["single_user_rows"] > run["rows"]:
        lines.append(
            f"{run['single_user_rows'] / run['rows']:.0%} of the rows rest on one user, and may be "
            "coincidences. --min-count 2 leaves them out."
        )
    return lines


def summary(run: Facts) -> str:
    command = run["command"]
    parts = [statistics_table(run).text()]
    if command == "stats":
        parts.append("The cost of pairs (* marks the recommended row):\n" + cost_table(run).text())
    parts.append("\n".join(plan_lines(run)))
    settings = " ".join(f"{key}={value}" for key, value in run["settings"].items())
    settings = textwrap.fill(f"Settings: {settings}", 100, subsequent_indent="  ")
    parts.append(f"{phase_table(run['phases']).text()}\n\n{settings}")
    if command == "evaluate":
        parts.append(metrics_table(run).text())
    elif command in ("recommend", "audience") and run["first_rows"]:
        parts.append("The first rows:\n" + rows_table(run["first_rows"][:10]).text())
    elif run["strongest_pairs"]:
        parts.append("The strongest pairs:\n" + strongest_table(run, 10).text())
    return "\n\n".join(filter(None, [*parts, "\n".join(outcome_lines(run))]))


def _is_chosen(row: Facts, run: Facts) -> bool:
    return bool(row["min_followers"] == run["min_followers"])


def _short(text: str) -> str:
    return text if len(text) <= 60 else text[:57] + "..."
