"""`pairs`: every pair of accounts with a follower in common."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from cofollow.commands.base import PAIRING, POWERS, Command
from cofollow.commands.result import SIGNIFICANCE_FIELDS, Result, decoder_for, start_result
from cofollow.common.arrays import Array
from cofollow.common.record import RunRecord
from cofollow.counting.data.product import Product, Query
from cofollow.counting.threshold.choice import PAIRS_BUDGET
from cofollow.kernels.cells import Cells
from cofollow.kernels.scores import ONE_WAY_SCORES, Scorer
from cofollow.output.decoding import ACCOUNT, Columns, Indexed
from cofollow.pipeline import Counted
from cofollow.reading.inputs import Inputs
from cofollow.report.sample import ReportSample


class Pairs(Command):
    """`account_a, account_b, count, followers_a, followers_b`, and a column for each `score`."""

    name = "pairs"
    purpose = "count the users who follow each pair of accounts"
    example = "follows.csv out/pairs --min-count 5 --score lift --names names.tsv"
    common = ("min_followers", "min_count", "score", "significance", "names", "format", "overwrite")
    default_budget, budget_per_follow = PAIRS_BUDGET, 0
    comma_lists = ("score",)
    takes = (*PAIRING, *POWERS, "significance")
    defaults = {"min_count": 1}

    def queries(self, inputs: Inputs) -> list[Query]:
        return [replace(self.query(inputs), seen_from="either")]

    def finish(self, counted: Counted) -> Result:
        product, decoder = counted.products[0], decoder_for(counted)
        sample = ReportSample.of(counted, decoder.names)
        result = start_result(counted, sample)
        null_model = counted.significance and counted.significance.model
        users, powers = counted.followers.users, self.scoring.powers()
        scorers = {name: Scorer.named(name, users, *powers) for name in self.scores()}

        def scores(name: str, cells: Cells) -> dict[str, Array]:
            a, b = product.followers(cells)
            ways = zip(_score_columns(name), ((a, b), (b, a)), strict=False)
            figures = cells.weight, product.populations(cells.row)
            return {column: scorers[name].of(cells.counts, *way, *figures) for column, way in ways}

        def figures(cells: Cells) -> dict[str, Array]:
            found: dict[str, Array] = {}
            for name in scorers:
                found |= scores(name, cells)
            found["count"] = cells.counts  # also for --score count, it is an integer
            if null_model:
                found |= null_model.value.test(cells.row, cells.column, cells.counts)
            return found

        def columns(cells: Cells) -> Columns:
            a, b = product.followers(cells)
            return {
                **figures(cells),
                "account_a": Indexed(product.left.vocabulary.ids, cells.row),
                "account_b": Indexed(product.right.vocabulary.ids, cells.column),
                "followers_a": a,
                "followers_b": b,
            }

        fields = {"account_a": ACCOUNT, "account_b": ACCOUNT}
        fields |= dict.fromkeys(("count", "followers_a", "followers_b"), pa.int64())
        for column in (column for name in scorers for column in _score_columns(name)):
            fields.setdefault(column, pa.float64())
        if null_model:
            fields |= SIGNIFICANCE_FIELDS
        cells = counted.pairs[0].map(lambda cells: _each_pair_once(cells, product))
        pairs = decoder.table("pairs", fields, sample.of_cells(cells), columns, "pair")
        result.tables = [pairs, decoder.accounts_table(product.right.vocabulary)]
        result.after_writing = lambda _: RunRecord(leading_rows=sample.leading_pairs(figures))
        return result


def _each_pair_once(cells: Cells, product: Product) -> Cells:
    """With one action, the smaller ID comes first."""
    query, accounts = product.query, product.right.vocabulary
    if not query.is_symmetric:
        return cells
    if not query.is_triangular:  # whole rows hold a pair twice, if its mirror image is wanted too
        is_row, is_column = (
            np.ones(len(accounts), np.bool_) if given is None else accounts.among(given.value)
            for given in (query.wanted_rows, query.allowed_columns)
        )
        cells = cells.where(
            (cells.row < cells.column) | ~(is_row[cells.column] & is_column[cells.row])
        )
    one, other = cells.row, cells.column
    return cells._replace(row=np.minimum(one, other), column=np.maximum(one, other))


def _score_columns(name: str) -> list[str]:
    return [f"{name}_ab", f"{name}_ba"] if name in ONE_WAY_SCORES else [name]
