"""Bring the neighbour lists to the users. They are shuffled once, and the users stay put."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, groupby
from typing import Any, NamedTuple, TypeVar

import numpy as np

from cofollow.common.arrays import NOTHING, Array, split_by
from cofollow.counting.data.product import Neighbors
from cofollow.counting.data.shard import Shard
from cofollow.counting.plans.plan import Plan
from cofollow.kernels.summing import NO_DETAILS, WHOLE_SHARE, NeighborLists
from cofollow.spark.blocks import Blocks
from cofollow.spark.measure import begin_phase
from cofollow.spark.runtime import Runtime, on_disk

T = TypeVar("T")
Meeting = Callable[
    [NeighborLists, bool], Iterable[T]
]  # gets each group, and whether it is the last
_ENTRY_BYTES, _DETAIL_BYTES = 12, 6
_RECORD_BYTES = 48 << 20  # a worker holds a few copies of the record that it is reading


class ListPiece(NamedTuple):
    """The entries of some whole lists that fall in one group."""

    lists: Array
    lengths: Array
    columns: Array
    amounts: Array
    details: Array = NO_DETAILS


@dataclass(frozen=True)
class ListLayout:
    """Groups of suggested accounts, each small enough for a worker, and sent in several records."""

    lists: int
    groups: int
    records: int  # for each group
    room: int  # for a group's entries: twice its even share
    unit: float
    has_details: bool = False  # which a learned ranker reads

    @classmethod
    def of(
        cls, lists: int, entries: int, unit: float, has_details: bool, memory: int
    ) -> "ListLayout":
        size = _size(entries, has_details)
        groups = _group_count(size, lists, memory)
        records = max(1, math.ceil(size / groups / _RECORD_BYTES))
        return cls(lists, groups, records, 2 * entries // groups, unit, has_details)

    def shuffled(
        self, runtime: Runtime, lists: Sequence[Blocks[Neighbors]], offsets: Sequence[int]
    ) -> "ShuffledLists":
        """Each product's accounts are numbered from its offset."""

        def pieces(one: Blocks[Neighbors], offset: int) -> Blocks[tuple[int, ListPiece]]:
            return one.map_tasks(lambda task, own: self._pieces(task, own, offset))

        first, *others = map(pieces, lists, offsets)
        every = first.union(*others)
        if not every.tasks:  # an empty model, whose users may still be filled
            every = pieces(runtime.blocks_of([]), 0)
        records = runtime.cache(every.group_by_key(self.groups, self.records), now=True)
        return ShuffledLists(self, records, runtime)

    def joined(self, group: int, records: Iterable[list[ListPiece]]) -> NeighborLists:
        # NumPy asks for huge pages, which make the jumps between lists much cheaper.
        # Pages that are never written cost nothing.
        columns, amounts = np.empty(self.room, np.uint32), np.empty(self.room, np.int64)
        details = np.empty((self.room * self.has_details, 3), np.uint16)
        spans, stop = np.zeros((self.lists, 2), np.int64), 0
        for pieces in records:
            while pieces:  # each is freed once it is in
                piece = pieces.pop()
                start, stop = stop, stop + len(piece.columns)
                if stop > len(columns):
                    columns, amounts = np.resize(columns, 2 * stop), np.resize(amounts, 2 * stop)
                    details = np.resize(details, (2 * stop * self.has_details, 3))
                ends = start + np.cumsum(piece.lengths, dtype=np.int64)
                spans[piece.lists] = np.column_stack((ends - piece.lengths, ends))
                columns[start:stop], amounts[start:stop] = piece.columns, piece.amounts
                details[start:stop] = piece.details
        return NeighborLists(spans, columns, amounts, self.unit, group, self.groups, details)

    def _pieces(
        self, task: int, blocks: Iterable[Neighbors], offset: int
    ) -> Iterator[tuple[int, ListPiece]]:
        if not task:  # so that every user meets every group, even an empty one
            empty = ListPiece(NOTHING, NOTHING, NOTHING, NOTHING)
            for group in range(self.groups):
                yield group * self.records, empty
        for number, block in enumerate(blocks, task):
            columns, group_of = np.divmod(block.neighbor.astype(np.uint32), np.uint32(self.groups))
            amounts = np.rint(block.score / self.unit).astype(np.int64)
            details = _details(block) if self.has_details else NO_DETAILS
            for group, at in enumerate(split_by(group_of, self.groups)):
                if len(at):
                    lists = (block.account[at] + offset).astype(np.int32)
                    firsts = np.flatnonzero(np.diff(lists, prepend=-1))
                    lengths = np.diff(firsts, append=len(at)).astype(np.int32)
                    own = details[at] if self.has_details else details
                    piece = ListPiece(lists[firsts], lengths, columns[at], amounts[at], own)
                    yield group * self.records + number % self.records, piece


@dataclass(frozen=True)
class ShuffledLists:
    layout: ListLayout
    records: Blocks[tuple[int, list[ListPiece]]]  # a task for each group
    runtime: Runtime

    def brought_to(
        self,
        shards: Blocks[Shard],
        held_bytes: float,
        start: Callable[[Shard, range], Meeting[T]],
        rounds: int = 1,
    ) -> Blocks[T]:
        """Let each slice of a shard's users meet every group of lists, `rounds` times over.

        `held_bytes` is what all users together keep from one group to the next.
        """
        begin_phase("summing")
        layout, runtime = self.layout, self.runtime
        slices = math.ceil(runtime.cores / shards.tasks)
        if layout.groups > 1:
            slices = max(slices, math.ceil(held_bytes / shards.tasks / (runtime.memory / 2)))

        def in_task(records: Iterable[Any]) -> Iterator[T]:
            for _, own in groupby(records, lambda record: record[0][1].key):
                yield from for_shard(own)

        def for_shard(records: Iterator[Any]) -> Iterator[T]:
            (number, shard), first = next(records)
            users = len(shard.users)
            meet = start(shard, range(users * number // slices, users * (number + 1) // slices))
            sent = chain([first], (record[1] for record in records))
            groups = groupby(sent, lambda record: record[0] // layout.records)
            for turn, (group, of_group) in enumerate(groups, 1):
                joined = layout.joined(group, (pieces for _, pieces in of_group))
                yield from meet(joined, turn % layout.groups == 0)
                del joined  # or it would outlive the next group's arrival

        records = self.records
        if rounds > 1:
            records = records.in_one_task().union(*[records.in_one_task()] * (rounds - 1))
        return shards.sliced(slices).meet(records).map_each_task(in_task)


def lists_disk(plans: Sequence[Plan], has_details: bool) -> int:
    entries = sum(plan.size.most_results for plan in plans)
    rows, size = sum(plan.size.rows for plan in plans), plans[0].size
    payload = _size(entries, has_details)
    groups = _group_count(payload, rows, size.memory)
    length = min(size.query.top or 1, size.columns)
    batches = sum(plan.cost.tasks + 1 for plan in plans) + 2 * rows * length // size.batch
    return on_disk(payload + 8 * min(entries, rows * groups), 2 * batches * groups)


def _size(entries: int, has_details: bool) -> int:
    return entries * (_ENTRY_BYTES + _DETAIL_BYTES * has_details)


def _group_count(size: int, accounts: int, memory: int) -> int:
    return max(1, min(accounts, math.ceil(size / memory)))


def _details(block: Neighbors) -> Array:
    """Each entry's count, its rank, and its score as a share of its list's best, in 16 bits."""
    best = block.score[np.arange(len(block.rank)) - block.rank + 1]
    shares = np.divide(block.score, best, out=np.zeros(len(best)), where=best > 0)
    details = np.column_stack((block.counts, block.rank, shares * WHOLE_SHARE))
    return np.clip(details, 0, WHOLE_SHARE).astype(np.uint16)
