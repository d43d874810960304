"""What the summary says of a result, noted as its rows stream by, without a second pass."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from cofollow.common.arrays import NOTHING, Array, take
from cofollow.common.record import Row, RunRecord
from cofollow.counting.data.product import Neighbors, Product, Side
from cofollow.counting.threshold.qualifying import Qualifying
from cofollow.data.labels import Labels
from cofollow.data.shard import Shard
from cofollow.kernels.cells import Cells
from cofollow.kernels.strongest import NO_LLR
from cofollow.kernels.work import dense_counts
from cofollow.pipeline import Counted
from cofollow.report.strongest import Strongest, by_llr
from cofollow.spark.accumulators import KeyedAccumulator
from cofollow.spark.dataset import Dataset, Shared

STRONGEST = 20  # pairs
HEAD_ACCOUNTS = 40
LEADING_SETS = 20  # rules or combinations
LEADING_LISTS, LEADING_ENTRIES = 5, 3


@dataclass(frozen=True)
class HeadCounts:
    """The counts among a layer's most followed accounts, for the heat map."""

    layer: str

    def __call__(self, shard: Shard, qualifying: Qualifying) -> Array:
        accounts = qualifying[self.layer].value
        size = min(HEAD_ACCOUNTS, len(accounts))
        indexes = accounts.find_popular(shard.accounts, size)
        return dense_counts(shard.matrix(self.layer).renumbered(indexes, sort=False), size)


@dataclass(frozen=True)
class ReportSample:
    """A product's strongest pairs, and how many of its pairs rest on one user."""

    product: Product
    names: Shared[Labels] | None
    pairs: Strongest[Cells]
    tallies: KeyedAccumulator[Array] | None  # None when no one will look

    @classmethod
    def of(cls, counted: Counted, names: Shared[Labels] | None) -> "ReportSample":
        product, runtime, is_wanted = (
            counted.products[0],
            counted.runtime,
            counted.inputs.shown_rows > 0,
        )
        most = 2 * STRONGEST * is_wanted  # lists hold a pair twice
        pairs = Strongest.of(Cells, by_llr(product), most, runtime)
        return cls(product, names, pairs, runtime.accumulator() if is_wanted else None)

    def of_cells(self, blocks: Dataset[Cells]) -> Dataset[Cells]:
        return self.pairs.among(self._tallied(blocks))

    def of_lists(self, blocks: Dataset[Neighbors]) -> Dataset[Neighbors]:
        def as_cells(lists: Neighbors) -> Cells:
            return Cells(lists.account, lists.neighbor, lists.counts, lists.counts)

        return self.pairs.among(self._tallied(blocks), as_cells)

    def record(self) -> RunRecord:
        found = self.tallies.values() if self.tallies else []
        occurrences, lone_pairs = sum(found, np.zeros(2, np.int64)).tolist()
        return RunRecord(
            single_user_rows=lone_pairs,
            result_occurrences=occurrences,
            strongest_pairs=self.leading_pairs(lambda cells: {"count": cells.counts}),
        )

    def leading_pairs(self, figures: Callable[[Cells], Mapping[str, Array]]) -> list[Row]:
        """The strongest pairs, with some `figures` for them, and last their llr."""
        cells, llr = self._strongest()
        columns = {**figures(cells), "llr": llr}
        a = self.named(self.product.left, cells.row, "account_a")
        b = self.named(self.product.right, cells.column, "account_b")
        return [
            one | other | {name: values[at].item() for name, values in columns.items()}
            for at, (one, other) in enumerate(zip(a, b, strict=True))
        ]

    def leading_lists(self, most_followed: list[Neighbors]) -> list[Row]:
        """The heads of the first lists that have more than fillers."""
        rows: list[Row] = []
        for lists in most_followed:
            heads = np.flatnonzero((lists.rank <= LEADING_ENTRIES) & (lists.counts > 0))
            heads = heads[np.cumsum(lists.rank[heads] == 1) <= LEADING_LISTS]
            owners = self.named(self.product.left, lists.account[heads], "account")
            others = self.named(self.product.right, lists.neighbor[heads], "neighbor")
            for at, owner, other in zip(heads, owners, others, strict=True):
                figures = {"score": lists.score[at].item(), "count": lists.counts[at].item()}
                rows.append(owner | other | figures)
        return rows

    def named(self, side: Side, accounts: Array, column: str) -> list[Row]:
        """Each account's ID and, if the run has them, its segment and its name."""
        ids = take(side.vocabulary.ids, accounts)
        rows: list[Row] = [{} for _ in accounts]
        if segments := self.product.segments:
            values = take(segments.values.value, self.product.segments_of(side, accounts))
            ids, rows = segments.own_ids(ids), [{"segment": one} for one in values.to_pylist()]
        for row, one in zip(rows, ids.to_pylist(), strict=True):
            row[column] = one
        if self.names:
            for row, name in zip(rows, self.names.value.of(ids).to_pylist(), strict=True):
                row[f"{column}_name"] = name
        return rows

    def _strongest(self) -> tuple[Cells, Array]:
        """Each pair once, and its llr."""
        [cells] = self.pairs.blocks() or [Cells(NOTHING, NOTHING, NOTHING, NOTHING)]
        if self.product.query.is_mutual:
            ends = np.sort([cells.row, cells.column], axis=0)
            cells = cells._replace(row=ends[0], column=ends[1])
        cells = cells.where(np.unique([cells.row, cells.column], axis=1, return_index=True)[1])
        llr = self.pairs.ordering.strengths(cells, -np.inf)
        order = np.lexsort((-cells.counts, -llr))
        order = order[llr[order] > NO_LLR][:STRONGEST]
        return cells.where(order), llr[order]

    def _tallied(self, blocks: Dataset[Any]) -> Dataset[Any]:
        tallies = self.tallies

        def tally(task: int, own: Iterable[Any]) -> Iterator[Any]:
            assert tallies
            tallies.report(task, totals := np.zeros(2, np.int64))
            for block in own:
                totals += block.counts.sum(), np.count_nonzero(block.counts == 1)
                yield block

        return blocks.map_tasks(tally) if tallies else blocks
