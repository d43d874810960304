"""What `similar` and `after` share: a ranked list of neighbours for each account."""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

import numpy as np
import pyarrow as pa

from cofollow.commands.base import PAIRING, Command
from cofollow.commands.result import SIGNIFICANCE_FIELDS, Result, decoder_for, start_result
from cofollow.common.arrays import take, to_arrow
from cofollow.common.record import RunRecord
from cofollow.counting.data import ids
from cofollow.counting.data.product import Neighbors, Query
from cofollow.counting.data.vocabulary import Vocabulary
from cofollow.counting.plans.plan import Plan
from cofollow.counting.threshold.followers import FollowerCounts
from cofollow.models.recommending.blending import REASONS
from cofollow.models.recommending.padding import Padding
from cofollow.output.decoding import ACCOUNT, Columns, Indexed
from cofollow.pipeline import Counted
from cofollow.reading.inputs import Inputs
from cofollow.report.sample import ReportSample
from cofollow.spark.runtime import Runtime

LIST_FIELDS = {
    "account": ACCOUNT,
    "rank": pa.int32(),
    "neighbor": ACCOUNT,
    "score": pa.float64(),
    "count": pa.int64(),
}


def list_columns(block: Neighbors, left: Vocabulary, right: Vocabulary) -> Columns:
    return {
        "account": Indexed(left.ids, block.account),
        "rank": block.rank,
        "neighbor": Indexed(right.ids, block.neighbor),
        "score": block.score,
        "count": block.counts,
    }


class Listing(Command):
    takes: ClassVar[tuple[str, ...]] = (
        *PAIRING,
        "max_per_category",
        "top",
        "exclude_followed",
        "fill",
    )

    def queries(self, inputs: Inputs) -> list[Query]:
        top, most = self.listing.top, self.listing.max_per_category
        return [replace(self.query(inputs), top=top, max_per_category=most)]

    def later_disk(self, plans: Sequence[Plan], followers: FollowerCounts, runtime: Runtime) -> int:
        """The accounts without a list may be sent out to be filled."""
        return runtime.broadcast_bytes(16 * plans[0].size.left_accounts + 500) * self.listing.fill

    def finish(self, counted: Counted) -> Result:
        product, decoder = counted.products[0], decoder_for(counted)
        left, right = product.left, product.right
        sample = ReportSample.of(counted, decoder.names)
        result = start_result(counted, sample)
        null_model = counted.significance and counted.significance.model
        lists, reasons = sample.of_lists(counted.pairs[0]), ids.from_texts(REASONS)
        if self.listing.fill:
            lists = Padding(product).padded(lists, counted.runtime)

        def columns(block: Neighbors) -> Columns:
            is_filler, own = block.counts == 0, {}
            if null_model:  # a filler was never tested
                figures = null_model.value.test(block.account, block.neighbor, block.counts)
                tested = np.where(is_filler, -1, np.arange(len(is_filler)))
                own = {name: Indexed(to_arrow(one), tested) for name, one in figures.items()}
            return {
                **own,
                **list_columns(block, left.vocabulary, right.vocabulary),
                "reason": Indexed(reasons, is_filler * REASONS.index("popular")),
            }

        fields = LIST_FIELDS | SIGNIFICANCE_FIELDS if null_model else LIST_FIELDS
        table = decoder.table(self.name, fields, lists, columns, "neighbor")
        owners, wanted = left.vocabulary.ids, counted.inputs.lookups.accounts
        if wanted is not None:
            owners = take(owners, np.flatnonzero(left.vocabulary.among(wanted.value)))
        table = replace(table, list_owners=owners, in_order=bool(product.query.steps))
        result.tables = [table, decoder.accounts_table(right.vocabulary)]
        if allowed := counted.inputs.lookups.candidates:  # whoever serves the lists fills from them
            result.tables.append(
                decoder.accounts_table(right.vocabulary, "candidates", allowed.value)
            )
        result.after_writing = lambda written: RunRecord(
            leading_rows=sample.leading_lists(),
            accounts_without_neighbors=len(owners) - (written.lists - written.lists_of_fillers),
        )
        return result
