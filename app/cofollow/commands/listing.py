"""What `similar` and `after` share: a ranked list of neighbours for each account."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
import pyarrow as pa

from cofollow.commands.base import WithCategoryCap
from cofollow.commands.pairing import SIGNIFICANCE_FIELDS, Pairing
from cofollow.commands.result import Result, decoder_for, start_result
from cofollow.common.arrays import take, to_arrow
from cofollow.common.record import RunRecord
from cofollow.counting.data import ids
from cofollow.counting.data.product import Neighbors, Query
from cofollow.counting.plans.plan import Plan
from cofollow.counting.plans.planner import PlannedProduct
from cofollow.models.recommending.blending import REASONS
from cofollow.models.recommending.padding import Padding
from cofollow.options.counting import ListLength
from cofollow.options.kinds import Switch
from cofollow.output.decoding import ACCOUNT, Columns, Indexed
from cofollow.pipeline import Counted
from cofollow.reading.inputs import Inputs
from cofollow.report.sample import ReportSample
from cofollow.spark.blocks import Blocks
from cofollow.spark.runtime import Runtime

_FIELDS = {
    "account": ACCOUNT,
    "rank": pa.int32(),
    "neighbor": ACCOUNT,
    "score": pa.float64(),
    "count": pa.int64(),
}


@dataclass(frozen=True, kw_only=True)
class Listing(Pairing, WithCategoryCap):
    top: ListLength = 10
    exclude_followed: Annotated[
        bool, Switch("leave out whom the account follows already: people you may know", cuts=True)
    ] = False

    fill: Annotated[bool, Switch("fill short lists with the most followed accounts")] = False

    def rule(self) -> str | None:
        """Under a cap, the categories are there for the cap."""
        return self.category_rule if self.max_per_category else super().rule()

    def conflicts(self) -> Iterator[str]:
        yield from super().conflicts()
        if self.fill and self.exclude_followed:
            yield "--fill could add what an account follows, against --exclude-followed. Drop one."

    def later_disk(self, plans: Sequence[Plan], runtime: Runtime) -> int:
        """Categories may be broadcast once more, and so may the accounts without a list."""
        size = plans[0].size
        once = runtime.broadcast_bytes(8 * (size.left_accounts + size.columns) + 500)
        return super().later_disk(plans, runtime) + once * (self.fill + bool(self.max_per_category))

    def needing_same_ids(self) -> list[str]:
        return super().needing_same_ids() + self.given("exclude_followed")

    def query(self, inputs: Inputs) -> Query:
        return replace(super().query(inputs), top=self.top, exclude_followed=self.exclude_followed)

    def finish(self, counted: Counted) -> Result:
        product, decoder = counted.counts[0].product, decoder_for(counted)
        left, right = product.left, product.right
        sample = ReportSample.of(counted, decoder.names)
        result = start_result(counted, sample)
        counts, null_model = self.filtered(counted, result)
        lists, reasons = self._lists(counted, counts, sample), ids.from_texts(REASONS)

        def columns(block: Neighbors) -> Columns:
            is_filler, own = block.counts == 0, {}
            if null_model:  # a filler was never tested
                figures = null_model.value.test(block.account, block.neighbor, block.counts)
                tested = np.where(is_filler, -1, np.arange(len(is_filler)))
                own = {name: Indexed(to_arrow(one), tested) for name, one in figures.items()}
            return {
                **own,
                "account": Indexed(left.vocabulary.ids, block.account),
                "rank": block.rank,
                "neighbor": Indexed(right.vocabulary.ids, block.neighbor),
                "score": block.score,
                "count": block.counts,
                "reason": Indexed(reasons, is_filler * REASONS.index("popular")),
            }

        fields = _FIELDS | SIGNIFICANCE_FIELDS if null_model else _FIELDS
        table = decoder.table(self.name, fields, lists, columns, "neighbor")
        owners, wanted = left.vocabulary.ids, counted.inputs.lookups.accounts
        if wanted is not None:
            owners = take(owners, np.flatnonzero(left.vocabulary.among(wanted.value)))
        table = replace(table, list_owners=owners, in_order=bool(product.query.steps))
        result.tables = [table, decoder.accounts_table(right.vocabulary)]
        if (
            allowed := counted.inputs.lookups.candidates
        ):  # whoever serves these lists fills from them
            result.tables.append(
                decoder.accounts_table(right.vocabulary, "candidates", allowed.value)
            )
        result.after_writing = lambda written: RunRecord(
            leading_rows=sample.leading_lists(),
            accounts_without_neighbors=len(owners) - (written.lists - written.lists_of_fillers),
        )
        return result

    def _lists(
        self, counted: Counted, counts: PlannedProduct, sample: ReportSample
    ) -> Blocks[Neighbors]:
        product, labels, categories = counts.product, counted.inputs.lookups.categories, None
        if labels and (self.max_per_category or self.fill):
            both = pa.concat_arrays([product.right.vocabulary.ids, product.left.vocabulary.ids])
            categories = counted.runtime.broadcast(labels.numbers(both))
        product = replace(product, categories=categories, max_per_category=self.max_per_category)
        lists = sample.of_lists(replace(counts, product=product).top())
        if not self.fill:
            return lists
        return Padding(product, categories, self.rule()).padded(lists, counted.runtime)
