"""What a run would cost at each threshold."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from cofollow.common.arrays import NOTHING
from cofollow.common.record import CostRow
from cofollow.counting.data.product import Query
from cofollow.counting.plans.classic import ClassicPlan
from cofollow.counting.plans.plan import Plan, ProblemSize
from cofollow.counting.plans.planner import choose_plan
from cofollow.counting.threshold.followers import FollowerCounts
from cofollow.counting.threshold.forecast import Costed, Forecast
from cofollow.counting.threshold.qualifying import (
    account_totals,
    broadcast_bytes,
    shared_bytes,
    worker_bytes,
)
from cofollow.counting.threshold.survey import Extra, Occurrences, Survey
from cofollow.options.counting import RIDGE_NEIGHBORS, ThresholdOptions
from cofollow.spark.executor_memory import as_setting
from cofollow.spark.runtime import Runtime

_CHEAP_TO_SURVEY = 50_000  # accounts
WORKERS_SHARING = 16  # the driver holds the accounts too, so even a shared copy has a limit
_RESULT_ROW_BYTES = 40
AnyStep = TypeVar("AnyStep", bound=Costed, covariant=True)


@dataclass(frozen=True)
class Workload(Generic[AnyStep]):
    """What a command will do with a threshold."""

    queries: Sequence[Query]  # the first one's right side holds the accounts that results describe
    steps: Sequence[AnyStep]  # that follow the counting, in order
    options: ThresholdOptions
    default_budget: int
    is_dry_run: bool = False  # nothing will be counted
    extra: Extra | None = None
    budget_per_follow: int = 0  # which raises the default budget of a large input
    is_lean: bool = False  # whether its tasks can share one copy of the accounts


@dataclass(frozen=True)
class ThresholdCost:
    threshold: int
    forecast: Forecast
    plan_reason: str
    work: int  # the pair occurrences of the wanted rows
    row: CostRow

    @property
    def plans(self) -> Sequence[Plan]:
        """By query."""
        return self.forecast.plans

    @property
    def obstacle(self) -> str | None:
        return next(filter(None, (plan.cost.obstacle for plan in self.plans)), None)


class CostModel:
    def __init__(
        self,
        followers: FollowerCounts,
        workload: Workload[Costed],
        runtime: Runtime,
        shares: bool = False,
    ) -> None:
        """With `shares`, it allows for more accounts than each worker could hold."""
        self.workers_sharing = WORKERS_SHARING if shares else 1
        self.followers, self.workload, self.runtime = followers, workload, runtime
        self.histogram = followers.histograms[workload.queries[0].right]
        self.spent = runtime.spent()
        follows = sum(one.follows_from(1) for one in followers.histograms.values())
        self.default_budget = max(workload.default_budget, workload.budget_per_follow * follows)

    def sharing(self) -> "CostModel | None":
        if self.workers_sharing > 1 or not (self.workload.is_lean and self.runtime.has_rdds):
            return None
        return CostModel(self.followers, self.workload, self.runtime, shares=True)

    def fits_in_worker(self, threshold: int) -> bool:
        container, memory = self.runtime.container, self.runtime.memory
        if (
            container
            and (charged := self._charged(threshold))
            and charged > container.spare(memory)
        ):
            return False
        return self._needed_memory(threshold) <= memory

    def fitting_settings(self, threshold: int) -> str:
        """Those under which the accounts that reach a threshold would fit."""
        memory = max(self._needed_memory(threshold), self.runtime.memory)
        settings = []
        if memory > self.runtime.memory:
            memory = (memory >> 20) + 1 << 20
            settings.append(f"--conf spark.python.worker.memory={as_setting(memory)}")
        if container := self.runtime.container:
            settings.append(container.fitting_overhead(memory, self._charged(threshold)))
        return " ".join(settings)

    def _needed_memory(self, threshold: int) -> int:
        """For each worker."""
        return math.ceil(worker_bytes(self.followers, threshold) / self.workers_sharing)

    def _charged(self, threshold: int) -> int:
        """To an executor, for a shared copy of the accounts. Both workers of a core map it."""
        if self.workers_sharing == 1:
            return 0
        size = shared_bytes(self.followers, threshold, self.runtime)
        container = self.runtime.container
        return container.charge(size, 2) if container else size

    def _room_for_follows(self, threshold: int) -> int:
        """Tasks of two products can run at once, each with a copy."""
        room, container = self.runtime.room_for_a_copy, self.runtime.container
        room -= self._charged(threshold) // (container.charge(1, 1) if container else 1)
        return room // min(len(self.workload.queries), 2)

    def surveyed_from(self, threshold: int) -> int:
        """A run also surveys some thresholds below its own, to show what those would cost."""
        budget = self.runtime.max_disk
        for lower in self.histogram.candidate_thresholds():
            is_cheap = sum(account_totals(self.followers, lower)) <= _CHEAP_TO_SURVEY
            if budget and broadcast_bytes(self.followers, lower, self.runtime) >= budget / 100:
                is_cheap = False
            if (
                lower < threshold
                and is_cheap
                and worker_bytes(self.followers, lower) <= self.runtime.memory
            ):
                return lower
        return threshold

    def at_least(self, threshold: int) -> ThresholdCost:
        """From the follower count alone."""
        work = []
        for query in self.workload.queries:
            least = 0
            if query.is_mutual and query.wanted_rows is None:
                least = self._fewest_occurrences(query.right, threshold)
            known, zero = np.array([least]), np.array([0])
            work.append(Occurrences(known, 2 * known, zero, zero, zero, NOTHING, NOTHING))
        return self.at(threshold, Survey([threshold], work, np.zeros(0)), threshold)

    def at(self, threshold: int, survey: Survey, surveyed_from: int) -> ThresholdCost:
        workload, runtime, level = self.workload, self.runtime, survey.thresholds.index(threshold)
        plans, reasons, occurrences, wanted = [], [], {}, {}
        for query, work in zip(workload.queries, survey.work, strict=True):
            size = self._size(query, threshold, work, level)
            plan, reason = choose_plan(size, workload.options.plan, bool(runtime.max_disk))
            plans.append(plan)
            reasons.append(reason)
            # Two queries of one product make the same pairs.
            product = query.left, query.right, query.steps
            if not query.by_owner:
                occurrences[product] = int(work.occurrences[level])
                wanted[product] = int(min(work.occurrences[level], work.increments[level]))
        forecast = counting = Forecast.of_counting(plans, self.followers, runtime)
        for step in () if workload.is_dry_run else workload.steps:
            forecast = step.forecast(forecast)
        later = forecast.disk_bytes - counting.disk_bytes
        broadcast = broadcast_bytes(self.followers, threshold, runtime)
        before = self.spent + survey.shuffled_bytes
        if account_totals(self.followers, surveyed_from) != account_totals(
            self.followers, threshold
        ):
            before += broadcast_bytes(self.followers, surveyed_from, runtime)
        classic = sum(ClassicPlan.estimate(plan.size).shuffle_bytes for plan in plans)
        histogram, accounts = self.histogram, self.histogram.accounts_from(threshold)
        id_bytes = histogram.text_bytes_from(threshold) // max(accounts, 1)
        most_rows = forecast.rows[0]
        usually_summed = sum(
            plan.size.summed_entries(RIDGE_NEIGHBORS)
            for plan in plans
            if not plan.size.query.by_owner
        )
        row: CostRow = {
            "min_followers": threshold,
            "accounts": accounts,
            "follows_kept": histogram.follows_from(threshold) / histogram.follows_from(1),
            "users_kept": int(survey.work[0].users[level]),
            "pair_occurrences": sum(occurrences.values()),
            "plan": plans[0].name,
            "predicted_disk_bytes": before + broadcast + forecast.disk_bytes,
            "max_rows": most_rows,
            "max_output_bytes": most_rows * (_RESULT_ROW_BYTES + 2 * id_bytes),
            "classic_disk_bytes": before + broadcast + classic + later,
            "predicted_fetch_bytes": forecast.fetch_bytes["pairs"],
            "summed_entries": forecast.summed or usually_summed,
        }
        return ThresholdCost(threshold, forecast, reasons[0], sum(wanted.values()), row)

    def _fewest_occurrences(self, layer: str, threshold: int) -> int:
        """If all users followed equally many, or if the heaviest lost every dropped follow."""
        followers = self.followers
        kept = followers.histograms[layer].follows_from(threshold)
        if_even = kept * (kept - followers.users) // (2 * followers.users)
        dropped = sum(one.follows_from(1) for one in followers.histograms.values()) - kept
        return max(if_even, math.comb(max(followers.most_follows - dropped, 0), 2))

    def _size(self, query: Query, threshold: int, work: Occurrences, level: int) -> ProblemSize:
        left, right = (self.followers.histograms[layer] for layer in (query.left, query.right))
        least = max(threshold, query.min_count)  # no count exceeds an account's followers
        accounts, entries = left.accounts_from(least), None
        if len(work.reach):
            entries = int(np.minimum(work.reach[:accounts], query.top or 0).sum())
        follows = [left.follows_from(least), right.follows_from(least)]
        all_follows = max(left.follows_from(1), right.follows_from(1))
        if len(work.events):
            follows, all_follows = work.events[:, level].tolist(), self.followers.follows.rows
        return ProblemSize(
            query,
            users=self.followers.users,
            all_accounts=left.accounts_from(threshold),
            left_accounts=accounts,
            rows=accounts
            if query.wanted_rows is None
            else min(accounts, len(query.wanted_rows.value)),
            columns=right.accounts_from(least),
            left_follows=follows[0],
            right_follows=follows[1],
            all_follows=all_follows,
            increments=int(
                work.occurrences[level] if query.is_triangular else work.increments[level]
            ),
            list_entries=entries,
            shards=self.followers.follows.shard_count,
            memory=self.runtime.memory,
            cores=self.runtime.cores,
            may_trade_disk=self.runtime.is_free_to_trade_disk,
            cache_room=self.runtime.cache_room(),
            spare_memory=lambda: self.runtime.spare_memory,
            room_for_a_copy=lambda: self._room_for_follows(threshold),
            executors=self.runtime.executors,
        )
