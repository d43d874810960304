"""What the summary and the report show, noted as results stream by, without a second pass."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from pyspark import RDD, Broadcast

from cofollow.counting.request import Neighbors
from cofollow.kernels.heaps import LAST_PLACE, Heaps
from cofollow.kernels.strongest import offer_by_llr
from cofollow.spark.tally import Tally
from cofollow.threshold.accounts import AccountTable

STRONGEST = 20
SEARCHABLE_ACCOUNTS = 500
SEARCHABLE_NEIGHBORS = 10


@dataclass
class Seen:
    """Accounts are places in the account table."""

    occurrences: int = 0
    lone_pairs: int = 0  # those that rest on one user
    strongest: dict[tuple[int, int], tuple[float, int]] = field(default_factory=dict)
    neighbors: list[tuple[int, int, float, int]] = field(default_factory=list)

    def best_pairs(self) -> list[tuple[tuple[int, int], tuple[float, int]]]:
        ordered = sorted(
            self.strongest.items(), key=lambda pair: (-pair[1][0], -pair[1][1], pair[0])
        )
        return ordered[:STRONGEST]


@dataclass(frozen=True)
class Highlights:
    table: Broadcast[AccountTable]
    users: int
    tally: Tally | None  # None when no one will look

    def watch(self, blocks: RDD[Any]) -> RDD[Any]:
        """Pass on blocks of pairs or of neighbours."""
        return blocks.mapPartitionsWithIndex(self._watch_task) if self.tally else blocks

    def total(self) -> Seen:
        whole = Seen()
        for part in self.tally.values() if self.tally else ():
            whole.occurrences += part.occurrences
            whole.lone_pairs += part.lone_pairs
            whole.strongest |= part.strongest
            whole.neighbors += part.neighbors
        return whole

    def _watch_task(self, task: int, blocks: Iterable[Any]) -> Iterator[Any]:
        assert self.tally
        table, seen = self.table.value, Seen()
        best = Heaps.empty(SEARCHABLE_ACCOUNTS + 1, 2 * STRONGEST)  # lists hold most pairs twice
        for block in blocks:
            is_list = isinstance(block, Neighbors)
            a, b = (block.account, block.neighbor) if is_list else (block.row, block.column)
            seen.occurrences += int(block.counts.sum())
            seen.lone_pairs += int(np.count_nonzero(block.counts == 1))
            slots = np.full(len(table.ids), LAST_PLACE, np.int32) if is_list else table.rank_of
            best.keys[-1] = -1  # entries of earlier blocks stay only to set the bar
            offer_by_llr(self.users, (a, b, block.counts), table.followers, slots, best)
            for llr, at in zip(best.scores[-1], best.keys[-1, : best.sizes[-1]], strict=False):
                if at >= 0:
                    pair = min(int(a[at]), int(b[at])), max(int(a[at]), int(b[at]))
                    seen.strongest[pair] = float(llr), int(block.counts[at])
            seen.strongest = dict(seen.best_pairs())
            if is_list:
                shown = np.flatnonzero(table.rank_of[a] < SEARCHABLE_ACCOUNTS)
                shown = shown[block.rank[shown] <= SEARCHABLE_NEIGHBORS]
                seen.neighbors += _rows(a[shown], b[shown], block.score[shown], block.counts[shown])
            yield block
        slot, rank, llr, key = best.ranked(0, SEARCHABLE_ACCOUNTS)
        slot, llr, key = (values[rank <= SEARCHABLE_NEIGHBORS] for values in (slot, llr, key))
        seen.neighbors += _rows(table.place_of[slot], key & LAST_PLACE, llr, key >> 32)
        self.tally.report(task, seen)


def _rows(*columns: Any) -> list[Any]:
    return list(zip(*(column.tolist() for column in columns), strict=True))
