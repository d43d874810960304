"""What the summary and the report show, noted as results stream by, without a second pass."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import groupby, islice
from typing import NamedTuple

import numpy as np

from cofollow.common.arrays import Array, take
from cofollow.common.record import Row, RunRecord
from cofollow.counting.data.product import Neighbors, Product, Side
from cofollow.counting.threshold.qualifying import Qualifying
from cofollow.data.labels import Labels
from cofollow.data.shard import Shard
from cofollow.kernels.cells import Cells
from cofollow.kernels.heaps import LAST_INDEX, Heaps, neighbor_and_count
from cofollow.kernels.strongest import Accounts, offer_by_llr
from cofollow.kernels.work import dense_counts
from cofollow.pipeline import Counted
from cofollow.spark.accumulators import KeyedAccumulator
from cofollow.spark.dataset import Dataset, Shared

STRONGEST = 20
HEAD_ACCOUNTS = 40
SEARCHABLE_ACCOUNTS = 600
SEARCHABLE_NEIGHBORS = 10
LEADING_SETS, SEARCHABLE_SETS = 20, 1000  # rules or combinations
LEADING_LISTS, LEADING_ENTRIES = 5, 3
_NO_SLOTS = np.full(1, LAST_INDEX, np.int32)


class Entry(NamedTuple):
    account: int
    neighbor: int
    score: float
    common: int


@dataclass(frozen=True)
class HeadCounts:
    """The counts among a layer's most followed accounts, for the heat map."""

    layer: str

    def __call__(self, shard: Shard, qualifying: Qualifying) -> Array:
        accounts = qualifying[self.layer].value
        size = min(HEAD_ACCOUNTS, len(accounts))
        indexes = accounts.find_popular(shard.accounts, size)
        return dense_counts(shard.matrix(self.layer).renumbered(indexes, sort=False), size)


class _Strength(NamedTuple):
    llr: float
    common: int
    weight: int


@dataclass
class _Noted:
    """Accounts are ID indexes."""

    occurrences: int = 0
    lone_pairs: int = 0  # those that rest on one user
    strongest: dict[tuple[int, int], _Strength] = field(default_factory=dict)
    entries: list[Entry] = field(default_factory=list)

    def trim(self) -> None:
        ordered = sorted(self.strongest.items(), key=lambda one: (-one[1][0], -one[1][1], one[0]))
        self.strongest = dict(ordered[:STRONGEST])


@dataclass(frozen=True)
class ReportSample:
    product: Product
    names: Shared[Labels] | None
    noted: KeyedAccumulator[_Noted] | None  # None when no one will look

    @classmethod
    def of(cls, counted: Counted, names: Shared[Labels] | None) -> "ReportSample":
        noted = counted.runtime.accumulator() if counted.inputs.shown_rows else None
        return cls(counted.products[0], names, noted)

    def of_cells(self, blocks: Dataset[Cells]) -> Dataset[Cells]:
        return blocks.map_tasks(self._note_cells) if self.noted else blocks

    def of_lists(self, blocks: Dataset[Neighbors]) -> Dataset[Neighbors]:
        return blocks.map_tasks(self._note_lists) if self.noted else blocks

    def record(self) -> RunRecord:
        whole = self._total()
        pairs = np.array(list(whole.strongest), np.int64).reshape(-1, 2)
        a = self.named(self.product.left, pairs[:, 0], "account_a")
        b = self.named(self.product.right, pairs[:, 1], "account_b")
        figures = ({"count": one.common, "llr": one.llr} for one in whole.strongest.values())
        return RunRecord(
            single_user_rows=whole.lone_pairs,
            result_occurrences=whole.occurrences,
            strongest_pairs=[
                one | two | rest for one, two, rest in zip(a, b, figures, strict=True)
            ],
        )

    def entries(self) -> list[Entry]:
        """The leading entries of the most followed accounts' lists."""
        return self._total().entries

    def leading_pairs(self, figures: Callable[[Cells], Mapping[str, Array]]) -> list[Row]:
        """The strongest pairs, with the result's own `figures` for them."""
        strongest = self._total().strongest
        cells = [(*pair, one.common, one.weight) for pair, one in strongest.items()]
        columns = figures(Cells(*np.array(cells, np.int64).reshape(-1, 4).T.copy()))
        return [
            {key: value for key, value in row.items() if key != "llr"}
            | {name: values[at].item() for name, values in columns.items()}
            | {"llr": row["llr"]}
            for at, row in enumerate(self.record()["strongest_pairs"])
        ]

    def leading_lists(self) -> list[Row]:
        """The heads of the most followed accounts' lists."""
        left, right = self.product.left, self.product.right
        place = left.vocabulary.popularity_index
        ordered = sorted(
            self.entries(), key=lambda e: (place[e.account], -e.score, -e.common, e[1])
        )
        lists = islice(groupby(ordered, lambda entry: entry.account), LEADING_LISTS)
        heads = [one for _, own in lists for one in islice(own, LEADING_ENTRIES)]
        accounts = self.named(left, np.array([one.account for one in heads], np.int64), "account")
        others = self.named(right, np.array([one.neighbor for one in heads], np.int64), "neighbor")
        return [
            account | other | {"score": entry.score, "count": entry.common}
            for account, other, entry in zip(accounts, others, heads, strict=True)
        ]

    def named(self, side: Side, accounts: Array, column: str) -> list[Row]:
        """Each account's ID and, if the run has names, its name."""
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

    def _total(self) -> _Noted:
        whole = _Noted()
        for part in self.noted.values() if self.noted else ():
            whole.occurrences += part.occurrences
            whole.lone_pairs += part.lone_pairs
            whole.strongest |= part.strongest
            whole.entries += part.entries
        whole.trim()
        return whole

    def _note_cells(self, task: int, blocks: Iterable[Cells]) -> Iterator[Cells]:
        """Cells have no lists, so the most followed accounts get theirs here, by llr."""
        left, right = self.product.left.vocabulary, self.product.right.vocabulary
        noted, best = self._start(task)
        slots = left.popularity_index, right.popularity_index
        if not self.product.query.is_symmetric:
            slots = slots[0], _NO_SLOTS
        for block in blocks:
            self._note(noted, best, block, slots)
            yield block
        slot, rank, llr, key = best.ranked(0, SEARCHABLE_ACCOUNTS)
        neighbor, count = neighbor_and_count(key)
        noted.entries += _entries(
            rank <= SEARCHABLE_NEIGHBORS, left.by_popularity[slot], neighbor, llr, count
        )

    def _note_lists(self, task: int, blocks: Iterable[Neighbors]) -> Iterator[Neighbors]:
        left = self.product.left.vocabulary
        noted, best = self._start(task)
        for block in blocks:
            cells = Cells(block.account, block.neighbor, block.counts, block.counts)
            self._note(noted, best, cells, (_NO_SLOTS, _NO_SLOTS))
            shown = left.popularity_index[block.account] < SEARCHABLE_ACCOUNTS
            shown &= block.rank <= SEARCHABLE_NEIGHBORS
            noted.entries += _entries(
                shown, block.account, block.neighbor, block.score, block.counts
            )
            yield block

    def _start(self, task: int) -> tuple[_Noted, Heaps]:
        assert self.noted
        self.noted.report(task, noted := _Noted())
        return noted, Heaps.empty(SEARCHABLE_ACCOUNTS + 1, 2 * STRONGEST)  # lists hold pairs twice

    def _note(
        self,
        noted: _Noted,
        best: Heaps,
        cells: Cells,
        slots: tuple[Array, Array],
    ) -> None:
        product, (a, b, counts, weights) = self.product, cells
        noted.occurrences += int(counts.sum())
        noted.lone_pairs += int(np.count_nonzero(counts == 1))
        best.keys[-1] = -1  # entries of earlier blocks stay only to set the bar
        rows = Accounts(a, product.left.vocabulary.followers, slots[0])
        columns = Accounts(b, product.right.vocabulary.followers, slots[1])
        offer_by_llr(product.scorer.users, product.populations(a), rows, columns, counts, best)
        for llr, at in zip(best.scores[-1], best.keys[-1, : best.sizes[-1]], strict=False):
            if at >= 0 and np.isfinite(llr):  # an ordered count may be one that sets cannot have
                one, other = int(a[at]), int(b[at])
                pair = (other, one) if product.query.is_mutual and other < one else (one, other)
                noted.strongest[pair] = _Strength(float(llr), int(counts[at]), int(weights[at]))
        noted.trim()


def _entries(kept: Array, *columns: Array) -> Iterator[Entry]:
    return map(Entry, *(column[kept].tolist() for column in columns))
