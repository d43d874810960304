"""Results that print themselves, in a terminal and in Jupyter."""

import html
from collections.abc import Callable
from dataclasses import dataclass

from pyspark.sql import DataFrame, SparkSession

from cofollow.api.keywords import as_keywords
from cofollow.common.record import CostRow, RunRecord
from cofollow.report.details import cost_table, phase_table, plan_lines, statistics_table
from cofollow.spark.measure import PhaseLog


@dataclass(frozen=True)
class Statistics:
    """`cost_table` has a dict for each threshold, and `accounts_frame` a row for each account."""

    users: int
    accounts: int
    follows: int
    followers: dict[str, float]
    min_followers: int
    cost_table: list[CostRow]
    accounts_frame: DataFrame
    record: RunRecord

    def __repr__(self) -> str:
        tables = [table(self.record).text() for table in (statistics_table, cost_table)]
        return "\n\n".join([*tables, as_keywords("\n".join(plan_lines(self.record)))])

    def _repr_html_(self) -> str:
        tables = [table(self.record).text("html") for table in (statistics_table, cost_table)]
        lines = (html.escape(as_keywords(line)) for line in plan_lines(self.record))
        return "".join([*tables, *(f"<p>{line}</p>" for line in lines)])


class Measurement(PhaseLog):
    def __repr__(self) -> str:
        return phase_table(self.to_dicts()).text()

    def _repr_html_(self) -> str:
        return phase_table(self.to_dicts()).text("html")


def measure(spark: SparkSession, on_phase: Callable[[str], None] | None = None) -> Measurement:
    """`with measure(spark) as run:` gives each phase's time, shuffle and spill."""
    return Measurement(spark, on_phase)
