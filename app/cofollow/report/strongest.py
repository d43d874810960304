"""Keep a result's strongest rows as they stream by, for the report and the workbook."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from cofollow.common.arrays import Array, narrowed
from cofollow.counting.data.product import Neighbors, Product
from cofollow.kernels.cells import Cells
from cofollow.kernels.strongest import llr_above
from cofollow.spark.accumulators import KeyedAccumulator
from cofollow.spark.dataset import Dataset
from cofollow.spark.runtime import Runtime

Block = TypeVar("Block", bound=tuple[Any, ...])  # a named tuple of columns
_SPARE_ROWS = 10_000  # that a task keeps beyond twice its even share


class Ordering(NamedTuple):
    """Of one kind of block."""

    strengths: Callable[[Any, float], Array]  # it may give -inf for any row below the bar
    ties: Callable[[Any], Sequence[Array]]  # keys that rise, of which the first decides first


def by_llr(product: Product) -> Ordering:
    def strengths(cells: Cells, bar: float) -> Array:
        sides = (
            (cells.row, product.left.vocabulary.followers),
            (cells.column, product.right.vocabulary.followers),
        )
        return llr_above(
            bar, product.scorer.users, product.populations(cells.row), cells.counts, *sides
        )

    return Ordering(strengths, lambda cells: (-cells.counts, cells.row, cells.column))


def by_popularity(product: Product, longest: int | None = None) -> Ordering:
    """The lists of the most followed accounts, each in its own order, and cut at `longest`."""

    def strengths(lists: Neighbors, bar: float) -> Array:
        places = product.left.vocabulary.popularity_index[lists.account]
        found = -(places * 2.0**20 + lists.rank)
        return np.where(lists.rank > longest, -np.inf, found) if longest else found

    return Ordering(strengths, lambda lists: ())


class _Kept:
    """One task's strongest rows. Every row above `bar` is among them."""

    def __init__(self, room: int) -> None:
        self.room, self.bar = room, -np.inf
        self.parts: list[list[Array]] = []  # columns, and last the strengths

    def add(self, block: tuple[Array, ...], strengths: Array) -> None:
        at = np.flatnonzero(strengths > self.bar)
        if len(at):
            self.parts.append([column[at] for column in (*block, strengths)])
        if sum(len(part[-1]) for part in self.parts) > 2 * self.room:
            self.trim()

    def trim(self) -> None:
        columns = [np.concatenate(one) for one in zip(*self.parts, strict=True)]
        if columns and len(columns[-1]) > self.room:
            at = np.argpartition(-columns[-1], self.room)
            self.bar, columns = (
                float(columns[-1][at[self.room]]),
                [one[at[: self.room]] for one in columns],
            )
        self.parts = [columns] if columns else []


@dataclass(frozen=True)
class Strongest(Generic[Block]):
    """The driver gets about twice `most` rows, however many tasks there are."""

    kind: Callable[..., Block]
    ordering: Ordering
    most: int  # 0 where nobody will look
    noted: KeyedAccumulator[_Kept] | None

    @classmethod
    def of(
        cls, kind: Callable[..., Block], ordering: Ordering, most: int, runtime: Runtime
    ) -> "Strongest[Block]":
        return cls(kind, ordering, most, runtime.accumulator() if most else None)

    def among(
        self, blocks: Dataset[Block], seen_as: Callable[[Any], Block] = lambda one: one
    ) -> Dataset[Any]:
        """The same blocks, which are looked at on their way."""
        if self.noted is None:
            return blocks
        noted, room = (
            self.noted,
            min(self.most, 2 * self.most // max(blocks.tasks, 1) + _SPARE_ROWS),
        )

        def watch(task: int, own: Iterable[Any]) -> Iterator[Any]:
            noted.report(task, kept := _Kept(room))
            for block in own:
                rows = seen_as(block)
                kept.add(rows, self.ordering.strengths(rows, kept.bar))
                yield block
            kept.trim()
            kept.parts = [list(map(_for_sending, part)) for part in kept.parts]

        return blocks.map_tasks(watch)

    def blocks(self) -> list[Block]:
        """One, with the strongest row first, or none. Call it once the blocks have been written."""
        found = self.noted.values() if self.noted else []
        parts = [part for kept in found for part in kept.parts]
        if not parts:
            return []
        *columns, strengths = map(np.concatenate, zip(*parts, strict=True))
        block = self.kind(
            *(one.astype(np.int64) if one.dtype.kind == "u" else one for one in columns)
        )
        order = np.lexsort((*self.ordering.ties(block)[::-1], -strengths))[: self.most]
        order = order[strengths[order] >= max(kept.bar for kept in found)]
        return [self.kind(*(column[order] for column in block))]


def _for_sending(column: Array) -> Array:
    """Unsigned, which `blocks` undoes. Parts of one column must stay so when they are joined."""
    is_small = column.dtype == np.int64 and column.min() >= 0 and column.max() < 2**32
    return narrowed(column) if is_small else column
