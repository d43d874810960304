"""What a run would cost at each threshold."""

from dataclasses import dataclass, field
from typing import Any

from cofollow.counting.planner import Plan, choose_plan
from cofollow.counting.sizing import Load, candidates_bytes, classic_layout
from cofollow.options import Options
from cofollow.reading.follows import Follows
from cofollow.spark.job import Job
from cofollow.threshold.accounts import fits_in_worker, table_disk_bytes
from cofollow.threshold.followers import Followers

_SMALL_TABLE = 50_000  # accounts that cost next to nothing to survey
_RESULT_ROW_BYTES = 40
_AUDIENCE_ROW_BYTES = 100  # the driver hands them back to Spark through a file


@dataclass(frozen=True)
class Cost:
    threshold: int
    load: Load
    plan: Plan
    still_to_write: int  # once the accounts are broadcast
    row: dict[str, Any]  # as the cost table and run.json give it

    @property
    def disk_bytes(self) -> int:
        return int(self.row["predicted_disk_bytes"])


@dataclass
class CostModel:
    job: Job
    follows: Follows
    followers: Followers
    options: Options
    only_count: int | None
    spent: int = field(init=False)

    def __post_init__(self) -> None:
        self.spent = self.job.spent()

    def surveyed_from(self, threshold: int) -> int:
        """A run also surveys some rungs below its own, to show what going lower would cost."""
        histogram, budget = self.followers.histogram, self.options.max_disk
        cheap = (
            rung
            for rung in histogram.ladder()
            if histogram.accounts_from(rung) <= _SMALL_TABLE
            and fits_in_worker(self.job, self.followers, rung)
            and (not budget or table_disk_bytes(self.job, self.followers, rung) < budget / 100)
        )
        return min(threshold, next(cheap, threshold))

    def least_occurrences(self, threshold: int) -> float:
        """The work is least when all users follow equally many."""
        follows = self.followers.histogram.follows_from(threshold)
        return follows * (follows / self.followers.users - 1) / 2 * (1 - 1e-9)

    def at(self, threshold: int, occurrences: int, table_bytes: int | None = None) -> Cost:
        options, histogram = self.options, self.followers.histogram
        load = self._load(threshold, occurrences)
        plan = choose_plan(load, options.plan, frugal=options.max_disk is not None)
        if table_bytes is None:
            table_bytes = table_disk_bytes(self.job, self.followers, self.surveyed_from(threshold))
        after = 0
        if options.command in ("recommend", "evaluate"):
            after += candidates_bytes(load, plan.layout)
        if options.command == "audience":
            after += self.job.broadcast_bytes(12 * load.accounts + 500)
            after += min(options.top, load.users) * _AUDIENCE_ROW_BYTES
        besides = self.spent + table_bytes + after
        accounts = histogram.accounts_from(threshold)
        id_bytes = histogram.text_bytes_from(threshold) // max(accounts, 1)
        row = {
            "min_followers": threshold,
            "accounts": accounts,
            "follows_kept": histogram.follows_from(threshold) / histogram.follows_from(1),
            "pair_occurrences": occurrences,
            "plan": plan.layout.plan,
            "predicted_disk_bytes": besides + plan.layout.shuffle_bytes,
            "max_rows": load.most_results,
            "max_output_bytes": load.most_results * (_RESULT_ROW_BYTES + 2 * id_bytes),
            "classic_disk_bytes": besides + classic_layout(load).shuffle_bytes,
        }
        return Cost(threshold, load, plan, plan.layout.shuffle_bytes + after, row)

    def _load(self, threshold: int, occurrences: int) -> Load:
        options, histogram = self.options, self.followers.histogram
        least = max(threshold, options.min_count)  # no count exceeds an account's followers
        accounts = histogram.accounts_from(least)
        top = {"similar": options.top, "recommend": options.neighbors}.get(options.command)
        top = options.neighbors if options.command == "evaluate" else top
        return Load(
            users=self.followers.users,
            accounts=accounts,
            rows=accounts if self.only_count is None else min(accounts, self.only_count),
            follows=histogram.follows_from(least),
            all_follows=histogram.follows_from(1),
            occurrences=occurrences,
            whole_rows=top is not None or self.only_count is not None,
            top=top,
            weighted="rp3" in options.score,
            exclude_followed=options.exclude_followed,
            shards=self.follows.shard_count,
            memory=self.job.memory,
            cores=self.job.cores,
        )
