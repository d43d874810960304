"""report.html: one file that works offline, and holds the whole result if that fits."""

import re
from dataclasses import dataclass, field
from importlib import resources
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from cofollow.common.arrays import to_arrow, to_numpy
from cofollow.common.contents import is_evaluation, main_table, names_users
from cofollow.common.record import RunRecord
from cofollow.common.units import plural, plural_of
from cofollow.report import answers, charts, details, group_map
from cofollow.report.columns import reader_columns
from cofollow.report.heat_map import HeatRow
from cofollow.report.index import page_index
from cofollow.report.packing import PAGE_ROWS, packed, whole_lists
from cofollow.report.sections import count_floor, name_or_id
from cofollow.report.words import Words


class Shown(NamedTuple):
    """The rows of the page's table. There may be one more than it has room for."""

    rows: pa.Table
    order: str  # which they are if not all fit, as in "the strongest"
    total: int = 0  # that they are the first of, where that is not the result


@dataclass(frozen=True)
class Figures:
    """What the page shows beyond the run's record. It never has a user."""

    followers: list[tuple[int, int]] = field(default_factory=list)
    heat: list[HeatRow] = field(default_factory=list)
    map: group_map.Drawing | None = None
    shown: Shown | None = None
    accounts: pa.Table | None = None  # `account, followers`, and any names


def render_page(record: RunRecord, figures: Figures, filters: list[str]) -> str:
    """`filters` are the run's flags that can leave a pair out."""
    threshold, words = record["min_followers"], Words.of(record)
    sections = [one for one in answers.sections(record) if not (one.is_of_result and figures.shown)]
    costs = [row for row in record["cost_table"] if row["accounts"]]
    work = [(row["min_followers"], row["pair_occurrences"]) for row in costs]
    disk = {
        "this job": [(row["min_followers"], row["predicted_disk_bytes"]) for row in costs],
        "classic plan": [(row["min_followers"], row["classic_disk_bytes"]) for row in costs],
    }
    return _template().render(
        run=record,
        result=main_table(record),
        words=words,
        sections=sections,
        answers=answers,
        details=details,
        group_map=group_map,
        figures=figures,
        name_or_id=name_or_id,
        absence=_absence(record, filters),
        names_users=names_users(record),
        box=charts,
        distribution=charts.log_chart({"": figures.followers}, threshold),
        work=charts.log_chart({"": work}, threshold),
        disk=charts.log_chart(disk, threshold, "B"),
        **_searchable(record, figures, {one.title: one.table for one in sections if one.table}),
    )


def _searchable(record: RunRecord, figures: Figures, tables: dict[str, Any]) -> dict[str, Any]:
    """The page's index, and its packed rows and accounts."""
    if figures.accounts is None or is_evaluation(record):
        return {"held": None}
    liked = [name_or_id(one, "account") for one in record.get("liked", ())]
    drawn = figures.map.known if figures.map else []
    index = page_index(drawn, tables, (name for name, _ in figures.heat), liked)
    rows = figures.shown.rows if figures.shown else figures.accounts[:0].select([])
    if "reason" in rows.column_names and rows["reason"].unique().to_pylist() == ["related"]:
        rows = rows.drop_columns(["reason"])
    columns = reader_columns(rows.column_names, record)
    accounts = _most_followed(figures.accounts)
    held = packed(whole_lists(rows, PAGE_ROWS), columns, accounts, index.pop("known"))
    total = record["rows"]
    if names_users(record):
        total = figures.shown.total if figures.shown else 0
    knows_all = held.accounts == len(figures.accounts)
    return {
        "held": held,
        "index": index,
        "columns": columns,
        "is_cut": held.rows < total,
        "knows_all": knows_all,
    }


def _most_followed(accounts: pa.Table) -> pa.Table:
    """As many as the page has rows, most followed first."""
    followers = np.concatenate(
        [np.empty(0, np.int64), *map(to_numpy, accounts["followers"].chunks)]
    )
    kept = np.arange(len(followers))
    if len(kept) > PAGE_ROWS:
        kept = np.sort(np.argpartition(-followers, PAGE_ROWS)[:PAGE_ROWS])
    return accounts.take(to_arrow(kept[np.argsort(-followers[kept], kind="stable")]))


def _absence(record: RunRecord, filters: list[str]) -> dict[str, str]:
    """What the page says where the result has no row for an account, or for a pair."""
    options, row = record["options"], main_table(record)["row"]
    noun = row if row in ("rule", "combination") else "pair"
    filters = count_floor(record) + filters
    if filters == ["--significance"] and row == "pair":
        test = f"chance, at --significance {options['significance']:g}."
        return {"one": f"It has no pair that beats {test}", "two": f"They do not beat {test}"}
    passing = f" that passes {' and '.join(filters)}" if filters else ""
    two = f"They have no {noun} together{passing}."
    if row in ("neighbor", "suggestion"):
        two = "Neither is in the other's list."
    return {"one": f"It has no {noun}{passing}.", "two": two}


def _template() -> Any:
    import jinja2  # executors do without it
    from markupsafe import Markup

    files = resources.files("cofollow.report") / "templates"

    def text(name: str) -> str:
        return (files / name).read_text(encoding="utf-8")

    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(text), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.globals["as_it_is"] = lambda name: Markup(text(name))  # a script or a style
    environment.filters.update(
        number="{:,}".format, plural=plural, plural_of=plural_of, flag_by_flag=_flag_by_flag
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.get_template("report.html.jinja")


def _flag_by_flag(command: str) -> list[str]:
    """A line may break before a flag, and never inside one."""
    return re.split(r" (?=--)", command)
