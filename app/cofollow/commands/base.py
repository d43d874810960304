"""What a command is: the options that it holds, the products that it wants, and its result."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

from cofollow import pipeline
from cofollow.commands.matching import at_category_level, in_segments, matched
from cofollow.commands.result import (
    Result,
    accounts_of_all_segments,
    announce_cost,
    check_order,
    lookup_warnings,
    segments_table,
    start_result,
)
from cofollow.counting.data.product import Query
from cofollow.counting.filters import filters_disk, with_helpers
from cofollow.counting.plans.plan import ProblemSize
from cofollow.counting.threshold.choice import LISTS_BUDGET, LISTS_BUDGET_PER_FOLLOW
from cofollow.counting.threshold.costs import Workload
from cofollow.counting.threshold.count_doubts import check_counts
from cofollow.counting.threshold.followers import count_followers
from cofollow.counting.threshold.forecast import Forecast
from cofollow.data.events import layer_of
from cofollow.kernels.scores import ORDERED_SCORES, RIDGE, SCORES
from cofollow.models.recommending.rates import CountingRates
from cofollow.options.base import several
from cofollow.options.counting import ListOptions, ScoreOptions, ThresholdOptions
from cofollow.options.holding import HoldsOptions
from cofollow.options.kinds import ListOf
from cofollow.options.reading import HistoryOptions, Purpose
from cofollow.output.writer import ResultTable
from cofollow.pipeline import Counted, Step
from cofollow.reading.inputs import Inputs, Log, Origin, check_action, no_users, read_log
from cofollow.reading.lookups import LookupOptions, Lookups, SideTables
from cofollow.reading.sources.window import Window, WindowTooNarrow
from cofollow.report.sample import HeadCounts
from cofollow.spark.measure import begin_phase
from cofollow.spark.runtime import Runtime
from cofollow.steps.ridge import Ridge, as_counted

# Options that go together, for a command's `takes`.
NAMES = ("exclude_users", "exclude_items", "names", "name_column", "id_column")
CATEGORIES = ("categories", "category_column", "id_column")
FLOORS = ("min_users", "score", "min_count", "min_score")
POWERS = ("alpha", "beta")
ORDER = ("order_column", "steps", "within")
SLICING = ("by", "level", *CATEGORIES)
PAIRING = (
    *NAMES,
    *SLICING,
    *FLOORS,
    "from_action",
    "only_accounts",
    "candidates",
    "category_rule",
)


@dataclass(frozen=True, kw_only=True)
class Command(HoldsOptions, ABC):
    """Base class of the commands. It holds checked options, says what to count, and makes a result.

    Never capture one in a Spark closure, as its options may hold DataFrames.
    """

    name: ClassVar[str]
    purpose: ClassVar[str]
    example: ClassVar[str] = "INPUT OUTPUT"  # what follows its name
    common: ClassVar[tuple[str, ...]] = ()  # the options that --help gives after the two columns
    refused: ClassVar[tuple[str, ...]] = ()  # event options, which --help leaves out
    default_budget: ClassVar[int] = LISTS_BUDGET  # pair occurrences
    budget_per_follow: ClassVar[int] = LISTS_BUDGET_PER_FOLLOW
    formats: ClassVar[tuple[str, ...]] = ("parquet", "csv", "sqlite")
    comma_lists: ClassVar[tuple[str, ...]] = ()  # the options that may have several values
    needs_output: ClassVar[bool] = True
    names_users: ClassVar[bool] = False
    counts_people: ClassVar[bool] = False  # whether orders must not stand in for users unasked
    has_ridge: ClassVar[bool] = False
    is_dry_run: ClassVar[bool] = False
    shows_pairs: ClassVar[bool] = True  # whether its report has a heat map and neighbour lists

    reading: HistoryOptions
    threshold: ThresholdOptions
    scoring: ScoreOptions
    listing: ListOptions
    lookups: LookupOptions

    def __post_init__(self) -> None:
        object.__setattr__(self, "reading", replace(self.reading, purpose=self.reading_purpose()))
        super().__post_init__()

    def reading_purpose(self) -> Purpose:
        listing, name_column = self.listing, self.lookups.log_name_column()
        return Purpose(self.name, listing.repeats, name_column, describes_purchases=listing.learn)

    def run(self, runtime: Runtime, origin: Origin, shown_rows: int = 0) -> Result:
        counted = self.count(runtime, origin, shown_rows)
        result = self.finish(counted)
        if counted.inputs.model.segments:
            result.tables.append(segments_table(counted))
            result.accounts = partial(accounts_of_all_segments, counted)
        return result

    def count(self, runtime: Runtime, origin: Origin, shown_rows: int = 0) -> Counted:
        """Read, count and take the command's steps."""
        inputs = replace(self.inputs(runtime, origin), shown_rows=shown_rows)
        return pipeline.run(inputs, self.workload(inputs), runtime, self.approve)

    def inputs(self, runtime: Runtime, origin: Origin) -> Inputs:
        log, tables = self.read(runtime, origin)
        if self.lookups.level == "category":
            log = at_category_level(log, tables, runtime)
        if self.reading.by is not None:
            return in_segments(log, tables, self.reading, runtime)
        inputs = Inputs.of(log, self.reading, Lookups(), runtime)
        return replace(inputs, lookups=matched(tables, inputs.model, runtime))

    def read(self, runtime: Runtime, origin: Origin) -> tuple[Log, SideTables]:
        begin_phase("read")
        options, needing = self.reading, self.needing_same_ids()
        tables = SideTables(runtime, self.lookups, options)
        needing_users = self.name if self.names_users else "--repeats" * self.listing.repeats
        asked = needing_users or None, needing, tables.excluded, tables.excluded_items
        if not (needing_users or options.max_follows or options.drop_self_follows):
            actions = several(options.target_action) + several(options.from_action)
            with suppress(WindowTooNarrow):  # no history is needed
                return read_log(runtime, origin, options, *asked, Window(True, actions)), tables
        return read_log(runtime, origin, options, *asked), tables

    def rehearse(self, runtime: Runtime, origin: Origin) -> None:
        """Read the input and count its followers, only to raise what a run would raise there."""
        check_counts(count_followers(self.inputs(runtime, origin).model, runtime), self.reading)

    def workload(self, inputs: Inputs) -> Workload[Step]:
        asked = [one.needing_users(inputs.rules.keeps_owners) for one in self.queries(inputs)]
        queries = with_helpers(list(map(as_counted, asked)))
        solving = [Ridge(asked[0])] if asked[0].score == RIDGE else []
        is_lean = all(one.is_lean for one in queries)
        return Workload(
            queries,
            [*solving, _Broadcasts(self, inputs), *self.steps(inputs)],
            self.threshold,
            self.default_budget,
            self.is_dry_run,
            HeadCounts(inputs.target) if inputs.shown_rows and self.shows_pairs else None,
            self.budget_per_follow,
            is_lean and not (self.listing.fill or inputs.lookups.names),
        )

    @abstractmethod
    def queries(self, inputs: Inputs) -> list[Query]:
        """The products to count."""

    def query(self, inputs: Inputs) -> Query:
        """The product that the options describe, with the first score."""
        reading, scoring, scores = self.reading, self.scoring, self.scores() or ("count",)
        if reading.from_action is not None:
            check_action(reading.from_action, "--from-action", inputs.model)
        return Query(
            layer_of(reading.from_action or reading.target_action),
            inputs.target,
            scores[0],
            *scoring.powers(),
            self.count_floor(),
            -math.inf if scoring.min_score is None else scoring.min_score,
            wanted_rows=inputs.lookups.accounts,
            allowed_columns=inputs.lookups.candidates,
            exclude_followed=self.listing.exclude_followed,
            category_rule=self.category_rule(),
            significance=scoring.significance,
            sums_weights="rp3" in scores,
            steps=reading.steps * reading.sequence,
            min_users=reading.min_users,
        )

    def steps(self, inputs: Inputs) -> list[Step]:
        """What is done between the counting and `finish`."""
        return [CountingRates(inputs)] if self.listing.repeats else []

    def broadcasts(self, inputs: Inputs, size: ProblemSize) -> list[int]:
        """A bound on the bytes of each value that `finish` broadcasts."""
        return []

    def approve(self, counted: Counted) -> None:
        """The last refusals, before any pair is counted."""
        lookup_warnings(counted)
        if self.reading.sequence:
            check_order(counted)
        if not self.is_dry_run:
            announce_cost(counted)

    def finish(self, counted: Counted) -> Result:
        """Stage 5. On its own, it gives what was known before any pair was counted."""
        return start_result(counted, None)

    def main_table(self, result: Result) -> ResultTable:
        """What the library returns, and --save-table saves."""
        return result.tables[0]

    def scores(self) -> tuple[str, ...]:
        return several(self.scoring.score) or several(self.default("score"))

    def neighbor_count(self) -> int:
        return self.listing.neighbor_count((*self.scores(), "count")[0])

    def pairs_two_actions(self) -> bool:
        return self.reading.from_action not in (None, self.reading.target_action)

    def count_floor(self) -> int:
        return self.scoring.min_count or 1

    def category_rule(self) -> str | None:
        """Under a cap or a level, the categories are there for that."""
        is_for_level = self.lookups.level == "category"
        if self.lookups.categories is None or "category_rule" not in self.takes or is_for_level:
            return None
        return self.listing.category_rule or (None if self.listing.max_per_category else "across")

    def recorded(self) -> dict[str, object]:
        """With the defaults that depend on other options."""
        rule = self.category_rule() or self.listing.category_rule
        own: dict[str, object] = {
            "score": list(self.scores()),
            "min_count": self.count_floor(),
            "category_rule": rule,
        }
        recorded = super().recorded()
        usual = (*self.scoring.powers(), self.neighbor_count())
        for name, value in zip((*POWERS, "neighbors"), usual, strict=True):
            own[name] = recorded.get(name) or [value]
        return {name: own.get(name, value) for name, value in recorded.items()}

    def needing_same_ids(self) -> list[str]:
        return self.reading.needing_same_ids() + self.given("exclude_followed")

    def conflicts(self) -> Iterator[str]:
        """Between the sets of options, each of which has checked itself."""
        reading, listing, plan = self.reading, self.listing, self.threshold.plan
        for name, value in self.values().items():
            kind = self.kinds()[name]
            takes_one = isinstance(kind, ListOf) and not (kind.repeated or name in self.comma_lists)
            if takes_one and len(several(value)) > 1:
                yield f"{self.name} takes one {self.flag(name)}. evaluate compares several."
        if self.given(*POWERS) and "rp3" not in self.scores():
            yield "--alpha and --beta belong to --score rp3."
        if RIDGE in self.scores() and not self.has_ridge:
            yield f"--score ridge weighs lists, so {self.name} has none. similar does."
        if RIDGE in self.scores() and self.pairs_two_actions():
            yield "--score ridge weighs the pairs of one action. With several, use --score rp3."
        yield from self._order_conflicts()
        yield from self._slicing_conflicts()
        if plan == "classic":
            filtering = ["categories"] if self.category_rule() or listing.max_per_category else []
            for flag in self.given(
                "action_column", "candidates", "catalog", "significance", *filtering
            ):
                yield f"--plan classic is a baseline, and has no {flag}."
        if self.scoring.significance and self.pairs_two_actions():
            yield "--significance tests the pairs of one action, so leave out --from-action."
        if self.lookups.categories is None and listing.category_rule == "within":
            yield "--category-rule needs --categories."
        if self.lookups.categories is None and listing.max_per_category:
            yield "--max-per-category needs --categories."
        yield from reading.against_same_ids(self.needing_same_ids())
        if listing.exclude_followed and reading.session_gap and not reading.sequence:
            yield "--exclude-followed cannot go with --session-gap, as a session is no account."
        if reading.layout == "baskets" or (reading.layout == "matrix" and not reading.user_column):
            needing_users = [self.name] if self.names_users else self.needing_same_ids()
            yield from (str(no_users(one)) for one in needing_users)

    def _slicing_conflicts(self) -> Iterator[str]:
        if self.reading.by is not None:
            for flag in self.given("significance", "catalog", "exclude_followed", "repeats"):
                yield f"{flag} cannot go with --by. Run it for one segment, with --where."
        if self.lookups.level == "category":
            for flag in self.given("category_rule", "max_per_category", "exclude_followed"):
                yield f"{flag} is about accounts, so it cannot go with --level category."

    def _order_conflicts(self) -> Iterator[str]:
        plan, scores = self.threshold.plan, set(self.scores())
        if not self.reading.sequence:
            cure = "--sequence" if "sequence" in self.takes else "an order, as in after"
            ordered = self.given("steps", "within") + [
                f"--score {n}" for n in scores - {*SCORES, RIDGE}
            ]
            yield from (f"{flag} needs {cure}." for flag in ordered)
            return
        [flag] = self.given("sequence") or [self.name]
        yield from self.reading.against_order([flag])
        if plan in ("tiles", "classic"):
            yield f"--plan {plan} keeps no order, which {flag} needs. Leave it out."
        if not scores <= set(ORDERED_SCORES):
            yield f"{flag} ranks by --score {' or '.join(ORDERED_SCORES)}."

    @classmethod
    def offered(cls, name: str, choices: tuple[str, ...]) -> tuple[str, ...]:
        """Those of an option's choices that this command takes."""
        if name == "layout" and cls.names_users:
            return tuple(one for one in choices if one != "baskets")
        if name == "plan" and cls.defaults.get("sequence"):
            return ("auto", "blocks")
        return cls.formats if name == "format" else choices


@dataclass(frozen=True)
class _Broadcasts(Step):
    """Only a cost: of what the filters and a command's `finish` broadcast."""

    command: Command
    inputs: Inputs

    def forecast(self, before: Forecast) -> Forecast:
        plans, runtime, names = before.plans, before.runtime, self.inputs.lookups.names
        sizes = self.command.broadcasts(self.inputs, plans[0].size)
        if names:
            count = 2 * sum(max(plan.size.left_accounts, plan.size.columns) for plan in plans)
            if self.command.names_users and self.inputs.histories.users_are_accounts():
                count = len(names.ids)
            sizes.append(names.most_bytes(count))
        sent = sum(map(runtime.broadcast_bytes, sizes))
        return before.writing(sent + filters_disk(plans, runtime))
