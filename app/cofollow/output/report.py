"""report.html: one small file that works offline."""

from importlib import resources
from typing import Any

import jinja2

from cofollow import summary
from cofollow.output import charts, labels
from cofollow.results.highlights import Seen
from cofollow.results.setting import Setting
from cofollow.tabulate import Table
from cofollow.units import format_size


def render_report(run: dict[str, Any], setting: Setting, seen: Seen) -> str:
    threshold, head = run["min_followers"], setting.threshold.survey.head_counts
    head_size = 0 if run["command"] == "stats" else min(len(head), run["qualifying_accounts"])

    def by_threshold(column: str) -> list[tuple[int, int]]:
        return [(row["min_followers"], row[column]) for row in run["cost_table"] if row["accounts"]]

    disk = {"this job": by_threshold("predicted_disk_bytes")}
    disk["classic plan"] = by_threshold("classic_disk_bytes")
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters.update(size=format_size, number="{:,}".format)
    template = resources.files("cofollow.output") / "report.html.jinja"
    return environment.from_string(template.read_text(encoding="utf-8")).render(
        run=run,
        summary=summary,
        box=charts,
        distribution=charts.log_chart({"": setting.followers.histogram.curve()}, threshold),
        work=charts.log_chart({"": by_threshold("pair_occurrences")}, threshold),
        disk=charts.log_chart(disk, threshold, "B"),
        heat=charts.heat_map(head, labels.head_labels(setting, head_size), run["users"]),
        index=labels.search_index(setting, seen),
        filters=_filters(run),
        settings=Table(["setting", "value"], list(run["settings"].items()), text_columns=(0, 1)),
    )


def _filters(run: dict[str, Any]) -> Table:
    removed, options = run["removed"], run["options"]
    by_options = removed.get("self_follows", 0) + removed.get("heavy_user_follows", 0)
    repeats = run["follows_read"] - by_options - run["follows"]
    rows = [
        ["Bad rows", sum(bad["rows"] for bad in run["bad_rows"]), "rows"],
        ["Repeats" + " and held-out follows" * (run["command"] == "evaluate"), repeats, "follows"],
    ]
    if "self_follows" in removed:
        rows.append(["Self-follows", removed["self_follows"], "follows"])
    if "heavy_users" in removed:
        name = f"--max-follows {options['max_follows']}"
        rows += [
            [name, removed["heavy_users"], "users"],
            ["", removed["heavy_user_follows"], "follows"],
        ]
    name = f"--min-followers {run['min_followers']}"
    rows.append([name, run["accounts"] - run["qualifying_accounts"], "accounts"])
    rows.append(["", run["follows"] - run["qualifying_follows"], "follows"])
    if run["command"] == "pairs" and options["only_accounts"] is None:
        cuts = [f"--min-count {options['min_count']}"]
        cuts += [f"--min-score {options['min_score']}"] * (options["min_score"] is not None)
        rows.append(
            [", ".join(cuts), run["pair_occurrences"] - run["result_occurrences"], "occurrences"]
        )
    return Table(["filter", "removed", ""], rows, text_columns=(0, 2))
