"""What `similar` and `after` share: a ranked list of neighbours for each account."""

from dataclasses import replace
from functools import cache
from typing import ClassVar

import numpy as np

from cofollow.commands.base import PAIRING, Command
from cofollow.commands.result import SIGNIFICANCE_FIELDS, Result, decoder_for, start_result
from cofollow.common.arrays import Array, take, to_arrow
from cofollow.common.record import RunRecord
from cofollow.counting.data.product import Neighbors, Query
from cofollow.counting.data.vocabulary import Vocabulary
from cofollow.counting.plans.plan import ProblemSize
from cofollow.data import ids
from cofollow.models.catalog import ALIKE, Catalog
from cofollow.models.recommending.blending import Rates
from cofollow.models.recommending.padding import Padding
from cofollow.output.decoding import LIST_FIELDS, Columns, Indexed, list_columns
from cofollow.pipeline import Counted
from cofollow.reading.inputs import Inputs
from cofollow.report.sample import ReportSample
from cofollow.report.strongest import Strongest, by_popularity

_REASONS = ("related", "alike", "popular")


class Listing(Command):
    """Base class of the commands that give each account a ranked list of neighbours."""

    takes: ClassVar[tuple[str, ...]] = (
        *PAIRING,
        "max_per_category",
        "top",
        "exclude_followed",
        "fill",
        "repeats",
    )

    helps = {"repeats": "also store how often each account is bought again, to serve with repeats"}

    def queries(self, inputs: Inputs) -> list[Query]:
        top, most = self.listing.top, self.listing.max_per_category
        return [replace(self.query(inputs), top=top, max_per_category=most)]

    def broadcasts(self, inputs: Inputs, size: ProblemSize) -> list[int]:
        """The accounts without a list may be sent out to be filled."""
        return [16 * size.left_accounts + 500] if self.listing.fill else []

    def finish(self, counted: Counted) -> Result:
        inputs, runtime, product = counted.inputs, counted.runtime, counted.products[0]
        catalog = Catalog.of(counted) if inputs.lookups.catalog is not None else None
        product = catalog.whole if catalog else product
        left, right = product.left.vocabulary, product.right.vocabulary
        decoder = decoder_for(counted, also=[right.ids] if catalog else [])
        sample = ReportSample.of(counted, decoder.names)
        result, lists = start_result(counted, sample), sample.of_lists(counted.pairs[0])
        if catalog:
            assert decoder.names
            lists = catalog.extended(lists, decoder.names, runtime)
        if self.listing.fill:
            lists = Padding(product).padded(lists, runtime)
        null_model = counted.significance and counted.significance.model
        reasons, tested_side = ids.from_texts(_REASONS), counted.products[0].right

        def columns(block: Neighbors) -> Columns:
            left, right = product.left.vocabulary, product.right.vocabulary  # by broadcast
            is_own, tests = block.counts > 0, {}
            if null_model:  # only what was counted was tested
                a, b = (one[is_own] for one in (block.account, block.neighbor))
                if catalog:
                    a, b = (tested_side.vocabulary.locate(take(right.ids, one)) for one in (a, b))
                figures = null_model.value.test(a, b, block.counts[is_own])
                at = np.where(is_own, np.cumsum(is_own) - 1, -1)
                tests = {name: Indexed(to_arrow(one), at) for name, one in figures.items()}
            return {
                **tests,
                **list_columns(block._replace(counts=block.counts * is_own), left, right),
                "reason": Indexed(reasons, np.select([is_own, block.counts == ALIKE], [0, 1], 2)),
            }

        fields = LIST_FIELDS | SIGNIFICANCE_FIELDS if null_model else LIST_FIELDS
        best = Strongest.of(Neighbors, by_popularity(product), inputs.shown_rows, runtime)
        table = decoder.table(self.name, fields, best.among(lists), columns, "neighbor")
        kept = cache(best.blocks)
        result.strongest = lambda: decoder.table("", fields, kept(), columns, "neighbor")
        owners, wanted = left.ids, inputs.lookups.accounts
        asked = counted.followers.histograms[product.query.left].accounts_from(1)
        if wanted is not None:
            owners = take(owners, np.flatnonzero(left.among(wanted.value)))
            asked = len(owners) if catalog else len(wanted.value)
        table = replace(table, list_owners=owners, in_order=bool(product.query.steps))
        result.tables = [table, decoder.accounts_table(right, figures=_rates(counted, right))]
        if allowed := inputs.lookups.candidates:  # whoever serves the lists fills from them
            result.tables.append(decoder.accounts_table(right, "candidates", allowed.value))
        result.after_writing = lambda written: RunRecord(
            leading_rows=replace(sample, product=product).leading_lists(kept()),
            accounts_without_neighbors=len(owners) - (written.lists - written.lists_of_fillers),
            coverage=written.coverage(asked),
        )
        return result


def _rates(counted: Counted, accounts: Vocabulary) -> dict[str, Array] | None:
    """With repeats. An account that only a catalog has was never bought."""
    if not counted.inputs.rules.repeats:
        return None
    at = counted.qualifying[counted.inputs.target].value.locate(accounts.ids)
    return {name: np.append(own, 0)[at] for name, own in counted.made(Rates)._asdict().items()}
