"""The followed-filter job in five stages. Start reading here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from cofollow.counting.chance_order import with_chance
from cofollow.counting.data.product import Product
from cofollow.counting.filters import with_filters
from cofollow.counting.plans.planner import PlannedProduct
from cofollow.counting.significance.false_discovery import Significance
from cofollow.counting.threshold.choice import Threshold, choose_threshold
from cofollow.counting.threshold.costs import CostModel, Workload
from cofollow.counting.threshold.count_doubts import check_counts, check_threshold
from cofollow.counting.threshold.followers import FollowerCounts, count_followers
from cofollow.counting.threshold.forecast import Costed
from cofollow.counting.threshold.qualifying import Qualifying, broadcast_qualifying
from cofollow.counting.threshold.survey import Survey, survey_work
from cofollow.data.interactions import HistorySizes, cached_bytes
from cofollow.reading.inputs import Inputs
from cofollow.spark.dataset import Dataset
from cofollow.spark.runtime import Runtime

Made = TypeVar("Made")


class Step(Costed):
    """Work that follows the counting, such as solving for ridge. It states its cost, and runs."""

    def run(self, counted: "Counted") -> "Counted":
        return counted


@dataclass(frozen=True)
class Counted:
    """What a run has made so far. Each step adds to it, and the command makes a result of it."""

    inputs: Inputs
    workload: Workload[Step]
    runtime: Runtime
    followers: FollowerCounts
    threshold: Threshold
    qualifying: Qualifying
    planned: Sequence[PlannedProduct] = ()  # one for each of the command's queries
    pairs: Sequence[Dataset[Any]] = ()  # of each: `Neighbors` if it has a `top`, or else `Cells`
    significance: Significance | None = None
    things_made: tuple[object, ...] = ()  # by the steps

    @property
    def products(self) -> list[Product]:
        return [one.product for one in self.planned]

    def having_made(self, *things: object) -> "Counted":
        return replace(self, things_made=(*self.things_made, *things))

    def made(self, kind: type[Made]) -> Made:
        """What a step has made, such as the `Model`."""
        return next(one for one in self.things_made if isinstance(one, kind))

    def history_sizes(self) -> HistorySizes:
        if self.inputs.histories is not self.inputs.model:
            return self.inputs.history_sizes()
        followers = self.followers
        follows = sum(one.follows_from(1) for one in followers.histograms.values())
        return HistorySizes(followers.users, followers.most_follows, follows / followers.users)


def run(
    inputs: Inputs, workload: Workload[Step], runtime: Runtime, approve: Callable[[Counted], None]
) -> Counted:
    """`approve` is called once the cost is known, and may refuse the run."""
    follows, queries = inputs.model, workload.queries

    runtime.check_container(cached_bytes(follows.peak_bytes))

    # 1. Count each account's followers.
    followers = count_followers(follows, runtime)
    if not inputs.log.is_split:  # or else the whole input was checked
        check_counts(followers, inputs.options)

    # 2. Pick the threshold. Their histogram rules out some, and one pass measures the others' work.
    def survey(thresholds: list[int]) -> Survey:
        surveyed = broadcast_qualifying(followers, thresholds[0], runtime)
        return survey_work(followers, surveyed, queries, thresholds, workload.extra, runtime)

    costs = CostModel(followers, workload, runtime)
    threshold = choose_threshold(costs, survey)
    check_threshold(followers, threshold, costs.default_budget, inputs.options)

    # 3. Broadcast the accounts that reach it, unless they are those of the survey.
    qualifying = broadcast_qualifying(followers, threshold.value, runtime)
    counted = Counted(inputs, workload, runtime, followers, threshold, qualifying)
    approve(counted)
    if workload.is_dry_run:
        return counted

    # 4. Filter each user's follows, count pairs and combine with reduceByKey, on the cheapest plan.
    products = [Product.of(one, qualifying, followers.users) for one in queries]
    products = [one.in_segments(follows.segments, followers.segment_users) for one in products]
    planned = [
        PlannedProduct(with_chance(one, follows.shards), plan, follows.shards, runtime)
        for one, plan in zip(products, threshold.chosen.plans, strict=True)
    ]
    planned, significance = with_filters(planned, followers, inputs.lookups.categories)
    pairs = [one.pairs() for one in planned if not one.product.query.needs_whole_users]
    counted = replace(counted, planned=planned, pairs=pairs, significance=significance)

    # 5. Make the result: through any steps, and then in the command's `finish`. Spark does this in
    # the last tasks of stage 4, as the result is written, unless a step shuffles the lists first.
    for step in workload.steps:
        counted = step.run(counted)
    return counted
