"""`pairs`: every pair of accounts with a follower in common."""

from collections.abc import Iterator
from dataclasses import replace
from typing import cast

import numpy as np
import pyarrow as pa

from cofollow.commands.base import PAIRING, POWERS, Command
from cofollow.commands.result import (
    SIGNIFICANCE_FIELDS,
    Result,
    check_lookups,
    decoder_for,
    record_without_pairs,
    start_result,
)
from cofollow.common.arrays import Array
from cofollow.common.record import RunRecord
from cofollow.common.units import quoted
from cofollow.counting.data.product import Product, Query
from cofollow.counting.threshold.choice import PAIRS_BUDGET
from cofollow.counting.threshold.count_doubts import check_counts
from cofollow.counting.threshold.followers import count_followers
from cofollow.data.interactions import Interactions
from cofollow.kernels.cells import Cells
from cofollow.kernels.scores import ONE_POPULATION, ONE_WAY_SCORES, Populations, Scorer
from cofollow.output.decoding import ACCOUNT, USER, Columns, IdDecoder, Indexed
from cofollow.pipeline import Counted
from cofollow.reading.given_pairs import read_given_pairs
from cofollow.reading.inputs import Inputs, Origin
from cofollow.report.sample import ReportSample
from cofollow.report.strongest import Strongest, by_llr
from cofollow.spark.runtime import Runtime
from cofollow.steps.given_pairs import GivenPairs, count_given

_NOT_FOR_GIVEN_PAIRS = (
    "min_count min_score min_users significance only_accounts candidates by plan".split()
)


class Pairs(Command):
    """Count the users who follow each pair of accounts.

    Returns:
        The table `pairs`, with each pair once and the smaller ID first: `account_a, account_b,
        count, followers_a, followers_b`, and a column for each score.
    """

    name = "pairs"
    purpose = "count the users who follow each pair of accounts"
    example = "follows.csv out/pairs --min-count 5 --score lift --names names.tsv"
    common = ("min_followers", "min_count", "score", "significance", "names", "format", "overwrite")
    default_budget, budget_per_follow = PAIRS_BUDGET, 0
    comma_lists = ("score",)
    takes = (*PAIRING, *POWERS, "significance", "only_pairs")
    defaults = {"min_count": 1}

    def conflicts(self) -> Iterator[str]:
        yield from super().conflicts()
        unfit = self.given(*_NOT_FOR_GIVEN_PAIRS) + self.threshold.thresholds_given()
        unfit = [flag for flag in unfit if flag != "--max-disk"]  # which it still keeps to
        unfit += self.given("categories") if self.category_rule() else []
        if self.lookups.only_pairs is not None and unfit:
            yield f"--only-pairs gives a row for each pair, so leave out {unfit[0]}."

    def run(self, runtime: Runtime, origin: Origin, shown_rows: int = 0) -> Result:
        if self.lookups.only_pairs is None:
            return super().run(runtime, origin, shown_rows)
        inputs = self.inputs(runtime, origin)
        given = read_given_pairs(runtime, cast(Origin, self.lookups.only_pairs), self.reading)
        return self._of_given(given, inputs, runtime)

    def _of_given(self, given: Interactions, inputs: Inputs, runtime: Runtime) -> Result:
        """No threshold is needed, as no other pair is made."""
        followers = count_followers(inputs.model, runtime)
        check_counts(followers, inputs.options)
        blocks, product, disk = count_given(given, followers, self.query(inputs), runtime)
        scorers, accounts = self._scorers(followers.users), product.right.vocabulary
        named = [product.left.vocabulary.ids, accounts.ids]
        decoder = IdDecoder.of(runtime, inputs.model, inputs.lookups.names, named)

        def columns(pairs: GivenPairs) -> Columns:
            a, b = pairs.followers
            figures = _figures(scorers, pairs.counts, a, b, pairs.weight)
            ids = {"account_a": pairs.first, "account_b": pairs.second}
            return {**figures, **ids, "followers_a": a, "followers_b": b}

        # The IDs have the types that they were given in.
        types = {USER: given.user_type.declared, ACCOUNT: given.account_type.declared}
        as_given = replace(decoder, id_types=types, named=(USER, ACCOUNT))
        table = as_given.table(
            "pairs", self._fields() | {"account_a": USER}, blocks, columns, "pair"
        )
        reasons = (
            "the pairs were given",
            "their followers are intersected, and no other pair is made",
        )
        record = record_without_pairs(inputs, followers, *reasons)
        record |= RunRecord(
            predicted_disk_bytes=max(disk, runtime.spent()), qualifying_accounts=len(accounts)
        )
        warnings = [*inputs.model.warnings, *check_lookups(inputs.lookups, accounts.ids)]
        if not len(accounts):
            spelt = quoted(followers.examples[0])
            warnings.append(
                f"--only-pairs names no account of the input, whose IDs are like {spelt}."
            )
        return Result([table, decoder.accounts_table(accounts)], record, warnings)

    def _scorers(self, users: int) -> dict[str, Scorer]:
        return {name: Scorer.named(name, users, *self.scoring.powers()) for name in self.scores()}

    def _fields(self) -> dict[str, pa.DataType | str]:
        fields = {"account_a": ACCOUNT, "account_b": ACCOUNT}
        fields |= dict.fromkeys(("count", "followers_a", "followers_b"), pa.int64())
        for column in (column for name in self.scores() for column in _score_columns(name)):
            fields.setdefault(column, pa.float64())
        return fields | SIGNIFICANCE_FIELDS if self.scoring.significance else fields

    def queries(self, inputs: Inputs) -> list[Query]:
        return [replace(self.query(inputs), seen_from="either")]

    def finish(self, counted: Counted) -> Result:
        product, decoder = counted.products[0], decoder_for(counted)
        sample = ReportSample.of(counted, decoder.names)
        result = start_result(counted, sample)
        null_model = counted.significance and counted.significance.model
        scorers = self._scorers(counted.followers.users)

        def figures(cells: Cells) -> dict[str, Array]:
            a, b = product.followers(cells)
            found = _figures(
                scorers, cells.counts, a, b, cells.weight, product.populations(cells.row)
            )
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

        cells = counted.pairs[0].map(lambda cells: _each_pair_once(cells, product))
        best = Strongest.of(Cells, by_llr(product), counted.inputs.shown_rows, counted.runtime)
        pairs = decoder.table(
            "pairs", self._fields(), best.among(sample.of_cells(cells)), columns, "pair"
        )
        result.strongest = lambda: decoder.table("", self._fields(), best.blocks(), columns)
        result.tables = [pairs, decoder.accounts_table(product.right.vocabulary)]
        result.after_writing = lambda _: RunRecord(leading_rows=sample.leading_pairs(figures))
        return result


def _figures(
    scorers: dict[str, Scorer],
    counts: Array,
    a: Array,
    b: Array,
    weight: Array,
    among: Populations = ONE_POPULATION,
) -> dict[str, Array]:
    """The columns of the scores and the count, from both accounts' followers."""
    found = {}
    for name, scorer in scorers.items():
        for column, way in zip(_score_columns(name), ((a, b), (b, a)), strict=False):
            found[column] = scorer.of(counts, *way, weight, among)
    return found | {"count": counts}  # also for --score count, it is an integer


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
