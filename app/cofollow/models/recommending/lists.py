"""Bring the neighbour lists to the users. They are shuffled once, and the users stay put."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from cofollow.common.arrays import Allocate, Array, split_by
from cofollow.counting.data.product import Neighbors
from cofollow.counting.threshold.forecast import Forecast
from cofollow.data.interactions import Interactions
from cofollow.data.shard import Shard
from cofollow.kernels.summing import NO_DETAILS, WHOLE_SHARE, NeighborLists
from cofollow.spark.dataset import Dataset
from cofollow.spark.measure import begin_phase
from cofollow.spark.replicated import Replicated, Stripe, Striping
from cofollow.spark.runtime import Runtime, on_disk

T = TypeVar("T")
StripeReader = Callable[[NeighborLists, bool], Iterable[T]]  # is also told if it is the last
_ENTRY_BYTES, _DETAIL_BYTES = 12, 6


class ListPiece(NamedTuple):
    """The entries of some whole lists that fall in one stripe."""

    lists: Array
    lengths: Array
    columns: Array
    amounts: Array
    details: Array = NO_DETAILS


@dataclass(frozen=True)
class ListPartitioning:
    """Stripes of suggested accounts, of which each fits a worker."""

    lists: int
    striping: Striping
    room: int  # for a stripe's entries: twice its even share
    unit: float
    has_details: bool = False  # which a learned ranker reads
    amount_type: type[np.number[Any]] = np.int64

    @classmethod
    def of(
        cls, lists: int, entries: int, unit: float, has_details: bool, runtime: Runtime
    ) -> "ListPartitioning":
        striping = Striping.fitting(_size(entries, has_details), lists, runtime)
        room = min(entries, 2 * entries // striping.stripes)
        return cls(lists, striping, room, unit, has_details)

    @property
    def stripes(self) -> int:
        return self.striping.stripes

    def shuffled(
        self, runtime: Runtime, lists: Sequence[Dataset[Neighbors]], offsets: Sequence[int]
    ) -> "ShuffledLists":
        """Each product's accounts are numbered from its offset."""

        def pieces(one: Dataset[Neighbors], offset: int) -> Dataset[tuple[int, ListPiece]]:
            return one.flat_map(lambda block: self._pieces(block, offset))

        first, *others = map(pieces, lists, offsets)
        every = Replicated.of(first.union(*others), self.striping, runtime, outlasts_counting=True)
        return ShuffledLists(self, every)

    def joined(self, stripe: int, pieces: Iterable[ListPiece], empty: Allocate) -> NeighborLists:
        # NumPy asks for huge pages, which make the jumps between lists much cheaper.
        # Pages that are never written cost nothing.
        columns, amounts = empty(self.room, np.uint32), empty(self.room, self.amount_type)
        details = empty((self.room * self.has_details, 3), np.uint16)
        spans, stop = np.zeros((self.lists, 2), np.int64), 0
        for piece in pieces:
            start, stop = stop, stop + len(piece.columns)
            if stop > len(columns):
                columns, amounts = np.resize(columns, 2 * stop), np.resize(amounts, 2 * stop)
                details = np.resize(details, (2 * stop * self.has_details, 3))
            ends = start + np.cumsum(piece.lengths, dtype=np.int64)
            spans[piece.lists] = np.column_stack((ends - piece.lengths, ends))
            columns[start:stop], amounts[start:stop] = piece.columns, piece.amounts
            details[start:stop] = piece.details
        return NeighborLists(spans, columns, amounts, self.unit, stripe, self.stripes, details)

    def _pieces(self, block: Neighbors, offset: int) -> Iterator[tuple[int, ListPiece]]:
        columns, stripe_of = np.divmod(block.neighbor.astype(np.uint32), np.uint32(self.stripes))
        amounts = np.rint(block.score / self.unit).astype(self.amount_type)
        details = _details(block) if self.has_details else NO_DETAILS
        for stripe, at in enumerate(split_by(stripe_of, self.stripes)):
            if len(at):
                lists = (block.account[at] + offset).astype(np.int32)
                firsts = np.flatnonzero(np.diff(lists, prepend=-1))
                lengths = np.diff(firsts, append=len(at)).astype(np.int32)
                own = details[at] if self.has_details else details
                yield stripe, ListPiece(lists[firsts], lengths, columns[at], amounts[at], own)


@dataclass(frozen=True)
class ShuffledLists:
    partitioning: ListPartitioning
    pieces: Replicated[ListPiece]

    def brought_to(
        self,
        shards: Dataset[Shard],
        held_bytes: float,
        start: Callable[[Shard, range], StripeReader[T]],
        rounds: int = 1,
    ) -> Dataset[T]:
        """Let each slice of a shard's users read every stripe of lists, `rounds` times over.

        `held_bytes` is what all users together keep from one stripe to the next.
        """
        begin_phase("summing")
        partitioning, runtime = self.partitioning, self.pieces.runtime
        held_bytes *= partitioning.stripes > 1
        slices = _slices(shards.tasks, held_bytes, runtime.cores, runtime.memory)

        def for_slice(
            number: int, shard: Shard, stripes: Iterator[Stripe[ListPiece]]
        ) -> Iterator[T]:
            users = len(shard.users)
            read = start(shard, range(users * number // slices, users * (number + 1) // slices))
            for turn, stripe in enumerate(stripes, 1):
                joined = stripe.unpacked(partial(partitioning.joined, stripe.number))
                yield from read(joined, turn % partitioning.stripes == 0)
                del joined  # or it would outlive the next stripe's arrival

        return self.pieces.read_for(shards, slices, lambda shard: shard.key, for_slice, rounds)


def lists_disk(forecast: Forecast, has_details: bool) -> int:
    plans, entries = forecast.asked_plans, sum(forecast.rows)
    rows, size = sum(plan.size.rows for plan in plans), plans[0].size
    striping, length = _striping(forecast, has_details), min(size.query.top or 1, size.columns)
    batches = sum(plan.cost.tasks + 1 for plan in plans) + 2 * rows * length // size.batch
    payload = _size(entries, has_details) + 8 * min(entries, rows * striping.stripes)
    return on_disk(payload, 2 * batches * striping.stripes)


def summing_fetch(
    forecast: Forecast, has_details: bool, follows: Interactions, held_bytes: float
) -> int:
    """A bound, as each slice of each shard reads all lists, and for a ranker perhaps twice."""
    runtime, striping = forecast.runtime, _striping(forecast, has_details)
    tasks, has_stripes = follows.shards.tasks, striping.stripes > 1
    slices = _slices(tasks, held_bytes * has_stripes, runtime.cores, runtime.memory)
    readers = striping.readers(tasks * slices, runtime.executors)
    readers += max(follows.shard_count - tasks, 0) * slices  # a task must read on to its next shard
    return lists_disk(forecast, has_details) * readers * (1 + (has_details and has_stripes))


def _striping(forecast: Forecast, has_details: bool) -> Striping:
    rows = sum(plan.size.rows for plan in forecast.asked_plans)
    return Striping.fitting(_size(sum(forecast.rows), has_details), rows, forecast.runtime)


def _slices(tasks: int, held_bytes: float, cores: int, memory: int) -> int:
    return math.ceil(max(cores, held_bytes / (memory / 2)) / tasks)


def _size(entries: int, has_details: bool) -> int:
    return entries * (_ENTRY_BYTES + _DETAIL_BYTES * has_details)


def _details(block: Neighbors) -> Array:
    """Each entry's count, its rank, and its score as a share of its list's best, in 16 bits."""
    best = block.score[np.arange(len(block.rank)) - block.rank + 1]
    shares = np.divide(block.score, best, out=np.zeros(len(best)), where=best > 0)
    details = np.column_stack((block.counts, block.rank, shares * WHOLE_SHARE))
    return np.clip(details, 0, WHOLE_SHARE).astype(np.uint16)
