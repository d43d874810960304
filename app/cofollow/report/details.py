"""How a run went: its statistics, plan, costs, phases and settings."""

from collections.abc import Sequence

from cofollow.common.contents import names_users
from cofollow.common.record import PhaseRow, RunRecord
from cofollow.common.units import format_size, plural, printable
from cofollow.report.text_table import Table
from cofollow.report.words import Words

COSTS = (
    "A pair occurrence is one user with one pair, so their number is the work. Classic's disk is "
    "the scratch that a job would need which shuffles every pair. Recommend sums are the list "
    "entries that the command recommend would add up."
)


def plan_lines(record: RunRecord) -> list[str]:
    if not record["cost_table"]:  # no pair was counted
        return reading_notes(record)
    disk = f"Scratch disk: at most {format_size(record['predicted_disk_bytes'])}"
    if any(one["name"] == "pairs" and one["tasks"] is not None for one in record.get("phases", ())):
        shuffled = sum(phase["shuffle_bytes"] or 0 for phase in record["phases"])
        disk += f" was predicted for the whole run, and its shuffles wrote {format_size(shuffled)}"
    lines = [
        f"Threshold: --min-followers {record['min_followers']} ({record['threshold_reason']}).",
        f"That keeps {record['qualifying_accounts']:,} of {plural(record['accounts'], 'account')}, "
        f"and makes {plural(record['pair_occurrences'], 'pair occurrence')}.",
        f"Plan: {record['plan']} ({record['plan_reason']}).",
        f"{disk}.",
    ]
    return lines + reading_notes(record)


def reading_notes(record: RunRecord) -> list[str]:
    """What was inferred, and would change the result if it were wrong."""
    lines = []
    if "oldest" in record:
        oldest, newest, now = (
            record[key][:19].removesuffix("T00:00:00") for key in ("oldest", "newest", "now")
        )
        lines.append(f"Times run from {oldest} to {newest} UTC, and now is {now}.")
    is_inferred = record["separate_ids"] and not record.get("options", {}).get("separate_ids")
    matters = "command" in record and names_users(record)
    if is_inferred and matters and record.get("columns", {}).keys() >= {"user", "account"}:
        user, account = (printable(record["columns"][role]) for role in ("user", "account"))
        lines.append(f"IDs in {user} and in {account} are taken as separate (see --same-ids).")
    return lines


def statistics_table(record: RunRecord) -> Table:
    followers, words = record["followers"], Words.of(record)
    return Table(
        [
            f"{words.counted}s",
            words.accounts,
            "distinct rows",
            f"{words.follower}s: mean",
            *list(followers)[1:],
        ],
        [[record["users"], record["accounts"], record["follows"], *followers.values()]],
    )


def cost_table(record: RunRecord) -> Table:
    chosen = record["min_followers"]
    header = ["min followers", "accounts", "follows kept", "users kept", "pair occurrences", "plan"]
    header += ["scratch disk", "rows at most", "output at most", "classic's disk", "recommend sums"]
    rows = [
        [
            f"{'* ' if row['min_followers'] == chosen else ''}{row['min_followers']:,}",
            row["accounts"],
            f"{row['follows_kept']:.1%}",
            row.get("users_kept"),
            row["pair_occurrences"],
            row["plan"],
            format_size(row["predicted_disk_bytes"]),
            row["max_rows"],
            format_size(row["max_output_bytes"]),
            format_size(row["classic_disk_bytes"]),
            row.get("summed_entries"),
        ]
        for row in record["cost_table"]
        if row["accounts"] or row["min_followers"] == chosen
    ]
    marked = [at for at, row in enumerate(rows) if str(row[0]).startswith("*")]
    return Table(
        header, rows, text_columns=(5,), marked=marked, highlighted=min(marked, default=None)
    )


def phase_table(phases: Sequence[PhaseRow]) -> Table:
    rows = [
        [
            phase["name"],
            f"{phase['seconds']:.1f}",
            *(
                None if size is None else format_size(size)
                for size in (phase["shuffle_bytes"], phase["spill_bytes"], phase.get("fetch_bytes"))
            ),
            phase["records_mapped"],
            phase["records_combined"],
            phase["records_reduced"],
        ]
        for phase in phases
    ]
    header = [
        "phase",
        "seconds",
        "shuffle",
        "spill",
        "fetch",
        "records mapped",
        "combined",
        "reduced",
    ]
    return Table(header, rows, text_columns=(0,))


def filter_table(record: RunRecord) -> Table:
    removed, options = record["removed"], record["options"]
    rows = [["Bad rows", sum(bad["rows"] for bad in record["bad_rows"]), "rows"]]
    for key, name, unit in (
        ("excluded_rows", "--exclude-users", "rows"),
        ("excluded_follows", "--exclude-users, as accounts", "follows"),
        ("excluded_item_rows", "--exclude-items", "rows"),
        ("accounts_without_category", "--level category", "accounts"),
        ("where_rows", "--where", "rows"),
        ("time_rows", "--since, --until", "rows"),
        ("dislikes", "Low weights or ratings", "follows"),
        ("self_follows", "Self-follows", "follows"),
        ("heavy_users", f"--max-follows {options['max_follows']}", "users"),
        ("heavy_user_follows", "", "follows"),
        ("heavy_baskets", f"--max-follows {options['max_follows']}", "baskets"),
        ("heavy_basket_follows", "", "follows"),
        ("large_baskets", f"--max-basket {options.get('max_basket')}", "baskets"),
        ("large_basket_follows", "", "follows"),
    ):
        if key in removed:
            rows.append([name, removed[key], unit])
    if not options.get("from_run"):  # whose counts are those of another input
        heavy = removed.get("heavy_basket_follows", removed.get("heavy_user_follows", 0))
        by_options = removed.get("self_follows", 0) + removed.get("large_basket_follows", 0) + heavy
        by_options += removed.get("dislikes", 0)
        others = record["follows_read"] - by_options - record["follows"]
        rows.append(["Repeats, and what is held out, too old or another action", others, "follows"])
    threshold = f"--min-followers {record['min_followers']}"
    rows.append([threshold, record["accounts"] - record["qualifying_accounts"], "accounts"])
    rows.append(["", record["follows"] - record["qualifying_follows"], "follows"])
    return Table(["filter", "removed", "of"], rows, text_columns=(0, 2))


def settings_table(record: RunRecord) -> Table:
    return Table(["setting", "value"], list(record["settings"].items()), (0, 1))
