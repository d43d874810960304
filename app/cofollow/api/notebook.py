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
    """What `stats` returns. It prints itself as tables, in a terminal and in Jupyter.

    Attributes:
        users: How many users there are.
        accounts: How many accounts there are.
        follows: How many distinct follows there are.
        followers: The statistics of the accounts' follower counts, such as the mean.
        min_followers: The threshold that `pairs` would choose.
        cost_table: A dict for each threshold, with what it keeps and what it costs.
        accounts_frame: A DataFrame of `account, followers`.
    """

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
    """Measure the library's calls within a `with` block, phase by phase.

        with cofollow.measure(spark) as run:
            cofollow.pairs(follows).count()

    Args:
        spark: The session.
        on_phase: Is called with each phase's name as it begins.

    Returns:
        A measurement that prints as a table. It has `phases`, `to_dicts()`, and the totals
        `shuffle_bytes` and `spill_bytes`.
    """
    return Measurement(spark, on_phase)
