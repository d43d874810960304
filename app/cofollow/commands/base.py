"""What a command is: its options, the products that it wants, and how it finishes."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Annotated, ClassVar

from cofollow import pipeline
from cofollow.commands.result import Result, start_result
from cofollow.common.errors import CofollowError
from cofollow.counting.data.ids import IdSet
from cofollow.counting.data.product import Query
from cofollow.counting.plans.min_users import broadcast_disk, user_queries
from cofollow.counting.plans.plan import Plan
from cofollow.counting.threshold.choice import LISTS_BUDGET
from cofollow.counting.threshold.costs import Workload
from cofollow.counting.threshold.followers import FollowerCounts, count_followers
from cofollow.doubts import Evidence, check_doubts
from cofollow.kernels.scores import ORDERED_SCORES
from cofollow.options.base import several
from cofollow.options.counting import LONGEST_LIST, ScoreOptions, ThresholdOptions
from cofollow.options.kinds import Column, Int, ListOf, Location
from cofollow.options.reading import EventOptions, HistoryOptions
from cofollow.output.writer import ResultTable
from cofollow.pipeline import Counted
from cofollow.reading.inputs import (
    Inputs,
    Log,
    Lookups,
    Origin,
    no_users,
    open_sides,
    read_baskets,
    read_rows,
)
from cofollow.reading.lookups import IdList, LabelTable, read_exclusion, read_ids, read_labels
from cofollow.reading.sources.window import ALL_ROWS, Window, WindowTooNarrow
from cofollow.report.sample import HeadCounts
from cofollow.spark.blocks import Shared
from cofollow.spark.measure import begin_phase
from cofollow.spark.runtime import Runtime

Candidates = Annotated[
    IdList | None,
    Location("list only the accounts in this file, such as what is in stock", cuts=True),
]


def scored_query(options: ScoreOptions, left: str, right: str) -> Query:
    """With the first score, and the floors."""
    scores, floors = options.scores() or ("count",), (options.count_floor(), options.score_floor())
    query = Query(left, right, scores[0], *options.powers(), *floors)
    return replace(query, sums_weights="rp3" in scores, min_users=options.min_users)


@dataclass(frozen=True, kw_only=True)
class Command(ThresholdOptions, EventOptions, ABC):
    """A subclass's fields are its flags and its keywords. Tasks must never be sent one."""

    name: ClassVar[str]
    purpose: ClassVar[str]
    example: ClassVar[str] = "INPUT OUTPUT"  # what follows its name
    common: ClassVar[tuple[str, ...]] = ()  # the options that --help gives first
    refused: ClassVar[tuple[str, ...]] = ()  # inherited options, which --help leaves out
    default_budget: ClassVar[int] = LISTS_BUDGET  # pair occurrences
    formats: ClassVar[tuple[str, ...]] = ("parquet", "csv")
    comma_lists: ClassVar[tuple[str, ...]] = ()  # the options that may have several values
    needs_output: ClassVar[bool] = True
    names_users: ClassVar[bool] = False
    is_dry_run: ClassVar[bool] = False
    shows_pairs: ClassVar[bool] = True  # whether its report has a heat map and neighbour lists

    exclude_users: Annotated[
        IdList | None,
        Location("leave out the users in this file, which has one ID a line", cuts=True),
    ] = None

    @abstractmethod
    def queries(self, inputs: Inputs) -> list[Query]:
        """The products to count."""

    def finish(self, counted: Counted) -> Result:
        """Step 5. On its own, it gives what is known before any pair is counted."""
        return start_result(counted, None, announce=False)

    def run(self, runtime: Runtime, origin: Origin, for_report: bool = False) -> Result:
        begin_phase("read")
        lookups = self.read_lookups(runtime)  # first, as they are quick to refuse
        inputs = Inputs.of(self.read(runtime, origin, lookups), self.reading(), lookups, runtime)
        self.check_counts(count_followers(inputs.model, runtime))
        return pipeline.run(self, replace(inputs, for_report=for_report), runtime)

    def check_counts(self, followers: FollowerCounts) -> None:
        """The doubts that follower counts can raise. The pipeline reuses the counts."""
        evidence = Evidence(
            users=followers.user_standing,
            accounts=followers.account_standing,
            most_follows=followers.most_follows,
            some_accounts=followers.examples,
            is_filtered=self.has_filter() or followers.follows.is_filtered,
            may_hold_lists=self.layout != "edges" and not self.list_separator,
        )
        check_doubts(evidence, [*several(self.accept), *followers.follows.accepted])

    def read(self, runtime: Runtime, origin: Origin, lookups: Lookups) -> Log:
        if runtime.is_remote and self.plan == "classic":
            raise CofollowError(
                "--plan classic needs RDDs, which Spark Connect lacks. Leave it out.", "usage"
            )
        if not (
            self.names_users or self.max_follows or self.drop_self_follows
        ):  # then no history is needed
            with suppress(WindowTooNarrow):
                return self._read(runtime, origin, Window(True, self.named_actions()), lookups)
        return self._read(runtime, origin, ALL_ROWS, lookups)

    def check_extras(self) -> None:
        """Refuse to start without a package that the plain install lacks."""

    def reading(self) -> HistoryOptions:
        """The options that say how rows are read and weighed."""
        return self.part(HistoryOptions)

    def named_actions(self) -> tuple[str, ...]:
        return several(self.target_action)

    def _read(self, runtime: Runtime, origin: Origin, window: Window, lookups: Lookups) -> Log:
        options, by_basket = self.reading(), None
        if self.basket_column is None:
            needs_same = next(iter(self.needing_same_ids()), None)
            rows = read_rows(
                runtime,
                origin,
                options,
                spell_users=self.names_users,
                needs_same_ids=needs_same,
                window=window,
                excluded=lookups.excluded,
            )
        else:
            by_user, by_basket = read_baskets(
                runtime, origin, options, self.names_users, window, lookups.excluded
            )
            if by_user is None:
                return Log(by_basket)
            rows = by_user
        if self.names_users and rows.baskets:
            raise no_users(self.name)
        if self.names_users and rows.user_doubt:
            raise CofollowError(rows.user_doubt)
        if self.names_users and rows.sides_are_open and rows.has_user_among_accounts():
            raise open_sides()
        return Log(rows, by_basket)

    def read_lookups(self, runtime: Runtime) -> Lookups:
        if self.exclude_users is None:
            return Lookups()
        exclusion = read_exclusion(runtime.spark, self.exclude_users, self.encoding)
        return Lookups(excluded=runtime.broadcast(exclusion))

    def broadcast_accounts(self, runtime: Runtime, given: IdList | None) -> Shared[IdSet] | None:
        if given is None:
            return None
        return runtime.broadcast(read_ids(runtime.spark, given, self.encoding, "account"))

    def workload(self, inputs: Inputs, followers: FollowerCounts, runtime: Runtime) -> Workload:
        def later_disk(plans: Sequence[Plan]) -> int:
            names, size = inputs.lookups.names, broadcast_disk(plans, runtime)
            plans = [plan for plan in plans if not plan.size.query.by_owner]
            size += self.later_disk(plans, runtime)
            if names:
                count = 2 * sum(max(plan.size.left_accounts, plan.size.columns) for plan in plans)
                names_users = self.names_users and inputs.histories.users_are_accounts()
                size += runtime.broadcast_bytes(
                    names.most_bytes(len(names.ids) if names_users else count)
                )
            return size

        options = self.part(ThresholdOptions)
        queries = [one.needing_users(inputs.has_owners) for one in self.queries(inputs)]
        queries += user_queries(queries)
        also = HeadCounts(queries[0].right) if inputs.for_report and self.shows_pairs else None
        return Workload(queries, options, self.default_budget, later_disk, self.is_dry_run, also)

    def later_disk(self, plans: Sequence[Plan], runtime: Runtime) -> int:
        """A bound on the scratch bytes that `finish` writes."""
        return 0

    def conflicts(self) -> Iterator[str]:
        yield from super().conflicts()
        for name, kind in self.kinds().items():
            takes_one = isinstance(kind, ListOf) and not (kind.repeated or name in self.comma_lists)
            if takes_one and len(several(getattr(self, name))) > 1:
                yield f"{self.name} takes one {self.flag(name)}. evaluate compares several."
        yield from self.not_in_classic("action_column")
        has_no_users = self.layout == "baskets" or (
            self.layout == "matrix" and not self.user_column
        )
        needing_users = [self.name] if self.names_users else self.needing_same_ids()
        if has_no_users and needing_users:
            yield str(no_users(needing_users[0]))

    def not_in_classic(self, *names: str) -> Iterator[str]:
        if self.plan == "classic":
            yield from (
                f"--plan classic is a baseline, and has no {one}." for one in self.given(*names)
            )

    def with_order(self, flag: str, scores: Sequence[str]) -> Iterator[str]:
        """The conflicts of a run that counts ordered pairs."""
        if self.plan in ("tiles", "classic"):
            yield f"--plan {self.plan} keeps no order, which {flag} needs. Leave it out."
        if not set(scores) <= set(ORDERED_SCORES):
            yield f"{flag} ranks by --score {' or '.join(ORDERED_SCORES)}."

    def main_table(self, result: Result) -> ResultTable:
        """What the library returns, and --save-table saves."""
        return result.tables[0]

    @classmethod
    def offered(cls, name: str, choices: tuple[str, ...]) -> tuple[str, ...]:
        """Those of an option's choices that this command takes."""
        if name == "layout" and cls.names_users:
            return tuple(one for one in choices if one != "baskets")
        return cls.formats if name == "format" else choices


@dataclass(frozen=True, kw_only=True)
class WithCategories(Command):
    categories: Annotated[
        LabelTable | None, Location("a file with each account's ID and its category", cuts=True)
    ] = None
    category_column: Annotated[
        str | int | None, Column("the column of --categories that has the category")
    ] = None

    def conflicts(self) -> Iterator[str]:
        yield from super().conflicts()
        if self.category_column is not None and self.categories is None:
            yield "--category-column needs --categories."

    def read_lookups(self, runtime: Runtime) -> Lookups:
        lookups = super().read_lookups(runtime)
        if self.categories is None:
            return lookups
        found = read_labels(
            runtime.spark, self.categories, self.encoding, "category", self.category_column
        )
        return replace(lookups, categories=found)


@dataclass(frozen=True, kw_only=True)
class WithCategoryCap(WithCategories):
    max_per_category: Annotated[
        int | None,
        Int("allow at most N accounts of one category in a list", 1, LONGEST_LIST, cuts=True),
    ] = None

    def conflicts(self) -> Iterator[str]:
        yield from super().conflicts()
        if self.max_per_category and self.categories is None:
            yield "--max-per-category needs --categories."


@dataclass(frozen=True, kw_only=True)
class NamingCommand(Command):
    names: Annotated[
        LabelTable | None,
        Location("a file with each account's ID and its name, to show in the result"),
    ] = None
    name_column: Annotated[str | int | None, Column("the column of --names that has the name")] = (
        None
    )

    def conflicts(self) -> Iterator[str]:
        yield from super().conflicts()
        if self.name_column is not None and self.names is None:
            yield "--name-column needs --names."

    def read_lookups(self, runtime: Runtime) -> Lookups:
        lookups = super().read_lookups(runtime)
        if self.names is None:
            return lookups
        names = read_labels(runtime.spark, self.names, self.encoding, "name", self.name_column)
        return replace(lookups, names=names)
