"""What `recommend` and `evaluate` share: their options, their products and their lists."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Self

from cofollow.commands.base import Candidates, WithCategoryCap, scored_query
from cofollow.commands.learning import learned_model
from cofollow.commands.result import Result, check_order
from cofollow.counting.data.interactions import HistorySizes
from cofollow.counting.data.product import Query
from cofollow.counting.data.vocabulary import Vocabulary
from cofollow.counting.plans.plan import Plan
from cofollow.counting.threshold.costs import USUAL_NEIGHBORS, Workload
from cofollow.counting.threshold.followers import FollowerCounts
from cofollow.counting.threshold.qualifying import broadcast_bytes
from cofollow.doubts import Evidence, check_doubts
from cofollow.kernels.scores import NEXT
from cofollow.models.learning.fitting import LONGEST_LEARNED_LIST, library
from cofollow.models.recommending.blending import Rules
from cofollow.models.recommending.histories import ModelIndex
from cofollow.models.recommending.lists import lists_disk
from cofollow.models.recommending.models import Model, SummedLists
from cofollow.options.base import several
from cofollow.options.counting import (
    LONGEST_LIST,
    AnyScores,
    ListLength,
    Neighborhood,
    Rp3Options,
    Seed,
)
from cofollow.options.kinds import Int, Switch
from cofollow.options.reading import HistoryOptions
from cofollow.pipeline import Counted
from cofollow.reading.inputs import Inputs, Log, Lookups, Origin
from cofollow.report.sample import ReportSample
from cofollow.spark.blocks import Shared
from cofollow.spark.runtime import Runtime


@dataclass(frozen=True, kw_only=True)
class Suggesting(Rp3Options, WithCategoryCap, HistoryOptions):
    names_users = True

    score: AnyScores = ("rp3",)
    top: ListLength = 10
    neighbors: Neighborhood = USUAL_NEIGHBORS
    repeats: Annotated[bool, Switch("also suggest what a user already has")] = False
    fill: Annotated[bool, Switch("fill short lists with the most followed accounts")] = False
    candidates: Candidates = None
    max_per_because: Annotated[
        int | None,
        Int("allow at most N suggestions in a list that stem from one account", 1, LONGEST_LIST),
    ] = None
    learn: Annotated[bool, Switch("reorder each list with a small learned ranker")] = False
    seed: Seed = 0

    def scores(self) -> tuple[str, ...]:
        return (NEXT,) if self.sequence and not self.given("score") else super().scores()

    def conflicts(self) -> Iterator[str]:
        yield from super().conflicts()
        yield from self.not_in_classic("candidates")
        if self.categories is not None and not self.max_per_category:
            yield f"{self.name} uses --categories only for --max-per-category. Pass that too."
        if self.learn and self.top > LONGEST_LEARNED_LIST:
            yield f"--learn ranks lists of up to --top {LONGEST_LEARNED_LIST}."
        if self.learn and self.basket_column is not None and self.time_column is None:
            yield "--learn with --basket-column needs --time-column, to hold out whole baskets."
        if self.learn and self.repeats and not self.columns().keys() & {"time", "order"}:
            yield "--learn with --repeats needs --time-column or --order-column, to see repeats."
        if self.sequence:
            yield from self.with_order("--sequence", self.scores())
        else:
            ordered = self.given("steps", "within") + ["--score next"] * (NEXT in self.scores())
            yield from (f"{flag} needs --sequence." for flag in ordered)

    def recorded(self) -> dict[str, object]:
        return super().recorded() | {"score": list(self.scores())}

    def check_extras(self) -> None:
        if self.learn:
            library()

    def read_lookups(self, runtime: Runtime) -> Lookups:
        self.check_extras()
        candidates = self.broadcast_accounts(runtime, self.candidates)
        return replace(super().read_lookups(runtime), candidates=candidates)

    def read(self, runtime: Runtime, origin: Origin, lookups: Lookups) -> Log:
        log = super().read(runtime, origin, lookups)
        named = (self.target_action, *several(self.exclude_action))
        others = [one for one in log.by_user.record["actions"] if one not in named]
        check_doubts(Evidence(counted_actions=others), several(self.accept))
        return log

    def kinds_of_list(self) -> tuple[str, ...]:
        """The scores whose lists are counted. A ranker of sequences also reads unordered ones."""
        return self.scores()[:1] + ("rp3",) * (self.learn and self.sequence)

    def queries(self, inputs: Inputs) -> list[Query]:
        """For each kind of list, from each action to the target, which comes first."""
        parts, target = inputs.model.parts, inputs.target
        steps = self.steps * self.sequence
        queries = [replace(scored_query(self, part, target), steps=steps) for part in parts]
        for score in self.kinds_of_list()[1:]:
            floors = Query(
                alpha=self.alpha,
                beta=self.beta,
                min_count=self.count_floor(),
                min_users=self.min_users,
            )
            queries += [replace(floors, left=part, right=target, score=score) for part in parts]
        allowed = inputs.lookups.candidates
        return [
            replace(one, top=self.neighbors, allowed_columns=allowed, is_summed=True)
            for one in queries
        ]

    def later_disk(self, plans: Sequence[Plan], runtime: Runtime) -> int:
        size = lists_disk(plans, has_details=self.learn)
        if self.max_per_category:
            size += runtime.broadcast_bytes(4 * plans[0].size.columns + 500)
        if not self.learn:
            return size
        # Learning counts once more, on fewer rows, and each time broadcasts what is lately popular.
        again = sum(plan.cost.shuffle_bytes for plan in plans) + size
        return size + again + 2 * runtime.broadcast_bytes(8 * plans[0].size.columns + 500)

    def workload(self, inputs: Inputs, followers: FollowerCounts, runtime: Runtime) -> Workload:
        """Learning also repeats the first three steps."""
        workload = super().workload(inputs, followers, runtime)
        if not self.learn:
            return workload
        again = followers.shuffled_bytes + 2 * broadcast_bytes(followers, 1, runtime)
        return replace(workload, later_disk=lambda plans: workload.later_disk(plans) + again)

    def at_threshold(self, value: int) -> Self:
        return replace(
            self,
            min_followers=value,
            top_accounts=None,
            percentile=None,
            max_occurrences=None,
            max_disk=None,
        )

    def rules(self, inputs: Inputs) -> Rules:
        return Rules(
            self.top,
            not inputs.histories.users_are_accounts(),
            inputs.lookups.candidates,
            repeats=self.repeats,
            again=self.repeats,
            seen=len(inputs.histories.parts) > 1,
            fill=self.fill,
        )

    def capped(
        self, rules: Rules, inputs: Inputs, accounts: Shared[Vocabulary], runtime: Runtime
    ) -> Rules:
        labels = inputs.lookups.categories if self.max_per_category else None
        return replace(
            rules,
            categories=runtime.broadcast(labels.numbers(accounts.value.ids)) if labels else None,
            max_per_category=self.max_per_category,
            max_per_because=self.max_per_because,
        )

    def summed_lists(
        self, counted: Counted, sizes: HistorySizes, sample: ReportSample | None
    ) -> SummedLists:
        inputs, counts = counted.inputs, counted.counts
        if self.sequence and sample:
            check_order(counted)
        parts, accounts = inputs.model.parts, counted.qualifying[inputs.target]
        first, *others = (one.top() for one in counts)
        return SummedLists.of(
            counted.runtime,
            ModelIndex(counted.qualifying, inputs.target, accounts, parts),
            [sample.of_lists(first) if sample else first, *others],
            sum(one.plan.size.most_results for one in counts),
            [one.product.scorer for one in counts[:: len(parts)]],
            sizes,
            has_details=self.learn,
        )

    def model(self, counted: Counted, plain: SummedLists, result: Result) -> Model:
        """It also adds to the result's record."""
        if not self.learn:
            return plain
        model, result.record["learning"] = learned_model(self, counted, plain)
        return model
