"""`audience`: the users most drawn to some accounts that they do not follow yet."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from cofollow.commands.base import FLOORS, NAMES, POWERS, Command
from cofollow.commands.result import Result, decoder_for, start_result
from cofollow.common.arrays import NOTHING, Array, take, to_arrow, to_numpy
from cofollow.common.errors import CofollowError
from cofollow.common.record import RunRecord
from cofollow.common.units import quoted
from cofollow.counting.data.product import Product, Query
from cofollow.counting.plans.plan import ProblemSize
from cofollow.data import ids
from cofollow.data.shard import Shard
from cofollow.kernels.cells import Cells
from cofollow.output.decoding import USER, Columns, Indexed
from cofollow.output.writer import Written
from cofollow.pipeline import Counted
from cofollow.reading.inputs import Inputs
from cofollow.report.sample import ReportSample


class _Ranked(NamedTuple):
    users: pa.Array
    scores: Array
    causes: Array  # the followed account that added most


class Audience(Command):
    """Rank the users who follow none of some accounts, by how well those would suit them.

    Returns:
        The table `audience`: `rank, user, score`.
    """

    name = "audience"
    purpose = "rank the users who would follow some accounts"
    example = "follows.csv out/audience --like sourdough --top 100"
    common = ("like", "top", "names", "format", "overwrite")
    names_users = True
    shows_pairs = False
    takes = (*NAMES, *FLOORS, *POWERS, "top", "like")
    defaults = {"score": ("rp3",), "min_count": 1, "top": 1000}

    def conflicts(self) -> Iterator[str]:
        yield from super().conflicts()
        if not self.lookups.like:
            yield "audience needs at least one --like ACCOUNT."

    def queries(self, inputs: Inputs) -> list[Query]:
        return [replace(self.query(inputs), seen_from="column")]

    def broadcasts(self, inputs: Inputs, size: ProblemSize) -> list[int]:
        return [12 * size.columns + 500]

    def finish(self, counted: Counted) -> Result:
        product, inputs, top = counted.products[0], counted.inputs, self.listing.top
        side, liked, histories = product.right, inputs.lookups.accounts, inputs.histories
        assert liked is not None
        decoder = decoder_for(counted, with_users=True)
        sample = ReportSample.of(counted, decoder.names)
        result = start_result(counted, sample)
        longest = counted.history_sizes().longest
        unit = product.scorer.sum_unit(longest * len(liked.value))
        affinity = counted.runtime.broadcast(_affinity(counted, sample, unit))
        kind = ids.TEXT if histories.user_type.is_text else ids.INTEGER
        same_ids = histories.users_are_accounts()

        def best_in(shard: Shard) -> _Ranked:
            accounts, amounts = affinity.value
            pull = np.zeros(len(side.vocabulary) + 1, np.int64)
            has_pull = np.zeros(len(pull), np.bool_)
            pull[accounts], has_pull[accounts] = amounts, True
            follows, found = shard.matrix(side.layer), side.vocabulary.find(shard.accounts)
            leading = follows.renumbered(np.where(has_pull[found], found, -1))
            is_new = follows.renumbered(liked.value.find(shard.accounts), False).lengths() == 0
            if same_ids:
                is_new &= liked.value.find(shard.users) < 0
            users = np.flatnonzero(is_new & (leading.lengths() > 0))
            own = leading.take(users)
            terms, firsts = pull[own.items], own.starts[:-1]
            causes = own.items[own.order_by([-terms])[firsts]]
            drawn = take(shard.users.ids(), users).cast(kind)
            return _best(top, _Ranked(drawn, np.add.reduceat(terms, firsts) * unit, causes))

        best = histories.shards.map(best_in).reduce(lambda *both: _best(top, *both))

        def columns(block: _Ranked) -> Columns:
            rows = np.arange(len(block.scores))
            return {"rank": rows + 1, "user": Indexed(block.users, rows), "score": block.scores}

        def with_causes(written: Written) -> RunRecord:
            causes = sample.named(side, best.causes[: len(written.first_rows)], "because")
            rows = [row | cause for row, cause in zip(written.first_rows, causes, strict=True)]
            asked = sample.named(side, side.vocabulary.find(liked.value), "account")
            return RunRecord(first_rows=rows, liked=asked)

        fields = {"rank": pa.int32(), "user": USER, "score": pa.float64()}
        table = decoder.table("audience", fields, [best], columns, "user")
        result.tables, result.after_writing = (
            [table, decoder.accounts_table(side.vocabulary)],
            with_causes,
        )
        return result

    def approve(self, counted: Counted) -> None:
        product = Product.of(
            counted.workload.queries[0], counted.qualifying, counted.followers.users
        )
        side, least = product.left, max(counted.threshold.value, product.query.min_count)
        for account in counted.inputs.lookups.liked:
            if side.indexes(ids.unsorted(pa.array([account], ids.TEXT)))[0] < 0:
                cause = "is no ID or name that anyone follows"
                if least > 1:
                    cause = (
                        f"has fewer than {least:,} followers. Check the ID, or lower the threshold"
                    )
                raise CofollowError(f"--like {quoted(account)} {cause}.")
        super().approve(counted)


def _affinity(counted: Counted, sample: ReportSample, unit: float) -> tuple[Array, Array]:
    """The accounts that lead to a liked one, and their summed scores in fixed point."""
    product = counted.products[0]

    def scored(cells: Cells) -> Cells:
        return cells._replace(weight=np.rint(product.scores(cells) / unit).astype(np.int64))

    def added(*partials: tuple[Array, Array]) -> tuple[Array, Array]:
        accounts, at = np.unique(np.concatenate([one[0] for one in partials]), return_inverse=True)
        sums = np.zeros(len(accounts), np.int64)
        np.add.at(sums, at, np.concatenate([one[1] for one in partials]))
        return accounts, sums

    partials = sample.of_cells(counted.pairs[0].map(scored)).map(
        lambda one: (one.column, one.weight)
    )
    accounts, sums = partials.reduce(added, (NOTHING, NOTHING))
    return accounts.astype(np.int32), sums


def _best(top: int, *partials: _Ranked) -> _Ranked:
    import pyarrow.compute as pc

    users = pa.concat_arrays([one.users for one in partials])
    scores, causes = (np.concatenate([one[at] for one in partials]) for at in (1, 2))
    batch = pa.RecordBatch.from_arrays([to_arrow(scores), users], ["score", "user"])
    order = pc.sort_indices(batch, [("score", "descending"), ("user", "ascending")])[:top]
    at = to_numpy(order.cast(ids.INTEGER))
    return _Ranked(take(users, at), scores[at], causes[at])
