"""report.html: one small file that works offline."""

import re
from dataclasses import dataclass, field
from importlib import resources
from typing import Any

from cofollow.common.contents import main_table
from cofollow.common.record import Row, RunRecord
from cofollow.common.units import plural
from cofollow.report import answers, charts, details, group_map
from cofollow.report.heat_map import HeatRow
from cofollow.report.index import page_index
from cofollow.report.lookup import Lookup
from cofollow.report.sections import count_floor, name_or_id, rows_table
from cofollow.report.words import Words

PAGE_ROWS = 300_000


@dataclass(frozen=True)
class Figures:
    """What the page shows beyond the run's record."""

    followers: list[tuple[int, int]] = field(default_factory=list)
    heat: list[HeatRow] = field(default_factory=list)
    lookup: Lookup | None = None
    map: dict[str, Any] | None = None
    sets: list[Row] = field(default_factory=list)  # the leading rules or combinations


def render_page(record: RunRecord, figures: Figures, filters: list[str]) -> str:
    """`filters` are the run's flags that can leave a pair out."""
    import jinja2  # executors do without it

    threshold, words, sections = record["min_followers"], Words.of(record), answers.sections(record)
    tables = {one.title: one.table for one in sections if one.table}
    if figures.sets:  # the search has more of them than their table shows
        tables[answers.SET_TITLES[main_table(record)["row"]]] = rows_table(
            figures.sets, words, False
        )
    liked = [name_or_id(one, "account") for one in record.get("liked", ())]
    costs = [row for row in record["cost_table"] if row["accounts"]]
    work = [(row["min_followers"], row["pair_occurrences"]) for row in costs]
    disk = {
        "this job": [(row["min_followers"], row["predicted_disk_bytes"]) for row in costs],
        "classic plan": [(row["min_followers"], row["classic_disk_bytes"]) for row in costs],
    }
    files = resources.files("cofollow.report") / "templates"
    loader = jinja2.FunctionLoader(lambda name: (files / name).read_text(encoding="utf-8"))
    environment = jinja2.Environment(
        loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(number="{:,}".format, plural=plural, flag_by_flag=_flag_by_flag)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.get_template("report.html.jinja").render(
        run=record,
        result=main_table(record),
        words=words,
        sections=sections,
        answers=answers,
        details=details,
        group_map=group_map,
        figures=figures,
        name_or_id=name_or_id,
        index=page_index(figures.lookup, tables, (name for name, _ in figures.heat), liked),
        no_neighbor=_no_neighbor(record, filters),
        box=charts,
        distribution=charts.log_chart({"": figures.followers}, threshold),
        work=charts.log_chart({"": work}, threshold),
        disk=charts.log_chart(disk, threshold, "B"),
    )


def _no_neighbor(record: RunRecord, filters: list[str]) -> str:
    """What the page says of an account whose list is empty."""
    options = record["options"]
    filters = count_floor(record) + filters
    if filters == ["--significance"]:
        return f"It has no pair that beats chance, at --significance {options['significance']:g}."
    return f"It has no pair that passes {' and '.join(filters)}." if filters else "It has no pair."


def _flag_by_flag(command: str) -> list[str]:
    """A line may break before a flag, and never inside one."""
    return re.split(r" (?=--)", command)
