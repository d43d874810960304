"""What `pairs`, `similar` and `after` share: two actions, and the ways to leave pairs out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
import pyarrow as pa

from cofollow.commands.base import Candidates, Command, NamingCommand, WithCategories, scored_query
from cofollow.commands.result import Result, examples
from cofollow.common.arrays import take
from cofollow.common.units import plural
from cofollow.counting.data.events import part_of
from cofollow.counting.data.labels import Labels
from cofollow.counting.data.product import CellFilter, Product, Query
from cofollow.counting.plans.plan import Plan
from cofollow.counting.plans.planner import PlannedProduct
from cofollow.models.significance.chance import FILE_NAME, ChanceTest
from cofollow.models.significance.cut import cells_within, significance_cut
from cofollow.models.significance.null_model import NullModel, fit_null_model, null_model_bytes
from cofollow.options.base import EVENTS, SCORING, several
from cofollow.options.counting import Rp3Options, ScoreOptions
from cofollow.options.kinds import Choice, Location, Real, Text
from cofollow.pipeline import Counted
from cofollow.reading.inputs import Inputs, Lookups, check_action
from cofollow.reading.lookups import IdList
from cofollow.spark.blocks import Shared
from cofollow.spark.runtime import Runtime

SIGNIFICANCE_FIELDS = {"expected": pa.float64(), "p_value": pa.float64()}


@dataclass(frozen=True, kw_only=True)
class TwoActions(Command):
    heading = EVENTS

    from_action: Annotated[
        str | None,
        Text(
            "pair the accounts of this action with those of --target-action",
            metavar="ACTION",
            cuts=True,
        ),
    ] = None

    def conflicts(self) -> Iterator[str]:
        yield from super().conflicts()
        yield from self.needing_column("action", "from_action")

    def named_actions(self) -> tuple[str, ...]:
        return super().named_actions() + several(self.from_action)

    def left_part(self, inputs: Inputs) -> str:
        if self.from_action is None:
            return inputs.target
        check_action(self.from_action, "--from-action", inputs.model)
        return part_of(self.from_action)


@dataclass(frozen=True, kw_only=True)
class Pairing(NamingCommand, WithCategories, ScoreOptions, TwoActions):
    only_accounts: Annotated[
        IdList | None, Location("give results only for the accounts in this file", cuts=True)
    ] = None
    candidates: Candidates = None
    category_rule: Annotated[
        str | None,
        Choice(
            "with --categories: keep the pairs across categories (the default), or within one",
            ("across", "within"),
        ),
    ] = None

    def rule(self) -> str | None:
        """The category rule that applies."""
        return None if self.categories is None else self.category_rule or "across"

    def recorded(self) -> dict[str, object]:
        return super().recorded() | {"category_rule": self.rule() or self.category_rule}

    def conflicts(self) -> Iterator[str]:
        yield from super().conflicts()
        yield from self.not_in_classic("candidates", "categories")
        if self.category_rule == "within" and self.categories is None:
            yield "--category-rule needs --categories."

    def read_lookups(self, runtime: Runtime) -> Lookups:
        return replace(
            super().read_lookups(runtime),
            accounts=self.broadcast_accounts(runtime, self.only_accounts),
            candidates=self.broadcast_accounts(runtime, self.candidates),
        )

    def queries(self, inputs: Inputs) -> list[Query]:
        return [self.query(inputs)]

    def query(self, inputs: Inputs) -> Query:
        query = scored_query(self, self.left_part(inputs), inputs.target)
        lookups = inputs.lookups
        return replace(query, wanted_rows=lookups.accounts, allowed_columns=lookups.candidates)

    def later_disk(self, plans: Sequence[Plan], runtime: Runtime) -> int:
        size = plans[-1].size
        numbers = runtime.broadcast_bytes(4 * (size.left_accounts + size.columns) + 500)
        return 0 if self.categories is None else numbers

    def filtered(
        self, counted: Counted, result: Result
    ) -> tuple[PlannedProduct, Shared[NullModel] | None]:
        """The counts, and any null model that cut them. It also adds to the result's record."""
        counts = counted.counts[0]
        product, lookups = counts.product, counted.inputs.lookups
        if lookups.accounts is not None:
            wanted = lookups.accounts.value
            absent = take(wanted.ids(), np.flatnonzero(product.left.vocabulary.find(wanted) < 0))
            if len(absent):
                result.warnings.append(
                    f"--only-accounts has {plural(len(absent), 'account')} unknown or below the "
                    f"threshold: {examples(absent[:5].to_pylist())}."
                )
        if lookups.categories and self.rule():
            within = self.rule() == "within"
            counts = counts.where(
                _category_filter(counted.runtime, product, lookups.categories, within)
            )
        return counts, None


@dataclass(frozen=True, kw_only=True)
class UnorderedPairing(Pairing, Rp3Options):
    """Without order, a pair can be tested against chance."""

    heading = SCORING

    significance: Annotated[
        float | None,
        Real(
            "keep the pairs that beat chance, at a false discovery rate such as 0.01",
            1e-12,
            1,
            metavar="Q",
            cuts=True,
        ),
    ] = None

    def conflicts(self) -> Iterator[str]:
        yield from super().conflicts()
        yield from self.not_in_classic("significance")
        if self.significance and self.from_action not in (None, self.target_action):
            yield "--significance tests the pairs of one action, so leave out --from-action."

    def queries(self, inputs: Inputs) -> list[Query]:
        """Significance is judged among all pairs, whatever else cuts the result."""
        query = self.query(inputs)
        return [query, Query(query.right, query.right)] if self.significance else [query]

    def later_disk(self, plans: Sequence[Plan], runtime: Runtime) -> int:
        size = plans[-1].size
        own = runtime.broadcast_bytes(null_model_bytes(size.columns, size.right_follows))
        return super().later_disk(plans, runtime) + (own if self.significance else 0)

    def filtered(
        self, counted: Counted, result: Result
    ) -> tuple[PlannedProduct, Shared[NullModel] | None]:
        counts, _ = super().filtered(counted, result)
        if not self.significance:
            return counts, None
        null_model = fit_null_model(counted.followers, counts.product.right, counted.runtime)
        largest_p, result.record["significance"] = significance_cut(
            counted.counts[1], null_model, self.significance
        )
        followers, model = np.unique(counts.product.right.vocabulary.followers), null_model.value
        result.chance = ChanceTest(followers, model.means, model.squares, largest_p)
        result.files[FILE_NAME] = result.chance.to_bytes
        return cells_within(counts, null_model, largest_p), null_model


def _category_filter(
    runtime: Runtime, product: Product, categories: Labels, within: bool
) -> CellFilter:
    """An account with no category is a category of its own."""
    left, right = product.left.vocabulary, product.right.vocabulary
    numbers = categories.numbers(pa.concat_arrays([left.ids, right.ids]))
    both = runtime.broadcast((numbers[: len(left)], numbers[len(left) :]))
    return lambda cells: (both.value[0][cells.row] == both.value[1][cells.column]) == within
