"""The blocks plan: shuffle the filtered follows once, and never a pair.

A task sees every user of its rows, so its counts are final and the kernel can cut and rank them.
"""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from pyspark import RDD

from cofollow.counting.pieces import Block, cut_pieces, group_width, join_pieces, users_of_rows
from cofollow.counting.request import Neighbors, Request
from cofollow.counting.sizing import Layout
from cofollow.kernels.cells import Cells, count_cells
from cofollow.kernels.heaps import LAST_PLACE, Heaps
from cofollow.kernels.jit import Array
from cofollow.kernels.lists import Lists
from cofollow.kernels.top import Columns, Cut, Rows, offer_neighbors
from cofollow.reading.shard import Shard
from cofollow.spark.shuffle import cached, each_with_all, gather


class _Meeting(NamedTuple):
    """A task's rows against one group of columns."""

    rows: Array
    users: Lists
    group: int
    block: Block


def count_pairs(shards: RDD[Shard], request: Request, layout: Layout) -> RDD[Cells]:
    groups = layout.groups

    def count_task(records: Iterable[Any]) -> Iterator[Cells]:
        for rows, users, group, block in _meetings(records, request, layout):
            widths = (request.widths(rows) - group + groups - 1) // groups
            weights = request.weights(block.degrees)
            for found in count_cells(
                users, block.follows, weights, widths, request.min_count, layout.batch
            ):
                cells = found._replace(row=rows[found.row], column=found.column * groups + group)
                yield cells.where(cells.row != cells.column) if request.whole_rows else cells

    return _tasks(shards, request, layout).mapPartitions(count_task)


def best_neighbors(shards: RDD[Shard], request: Request, layout: Layout) -> RDD[Neighbors]:
    length = min(request.top or 1, request.accounts)

    def rank_task(records: Iterable[Any]) -> Iterator[Neighbors]:
        best = None
        for meeting in _meetings(records, request, layout):
            rows = meeting.rows
            best = best or Heaps.empty(len(rows), length)
            _offer(meeting, request, layout.groups, best)
            del meeting  # or its block would outlive the next one's arrival
        if best:
            step = max(1, layout.batch // length)
            for start in range(0, len(rows), step):
                row, rank, score, key = best.ranked(start, start + step)
                account = request.table.value.place_of[rows[row]]
                yield Neighbors(account, rank, LAST_PLACE - (key & LAST_PLACE), score, key >> 32)

    return _tasks(shards, request, layout).mapPartitions(rank_task)


def _tasks(shards: RDD[Shard], request: Request, layout: Layout) -> RDD[Any]:
    groups = layout.groups
    pieces = shards.flatMap(lambda shard: cut_pieces(shard, request, groups))
    gathered = cached(gather(pieces, groups))
    return each_with_all(layout.tasks // groups, gathered, gathered if groups > 1 else None)


def _meetings(records: Iterable[Any], request: Request, layout: Layout) -> Iterator[_Meeting]:
    groups, width = layout.groups, group_width(request, layout.groups)
    own_block = None
    for record in records:
        (number, (own_group, own_pieces)), (group, pieces) = (
            record if groups > 1 else (record, record[1])
        )
        rows = request.rows()
        rows = rows[rows % groups == own_group][number :: layout.tasks // groups].copy()
        if len(rows):
            own_block = own_block or join_pieces(own_pieces, width)
            block = own_block if group == own_group else join_pieces(pieces, width)
            yield _Meeting(
                rows, users_of_rows(own_block, rows // groups, width, block), group, block
            )
            del block


def _offer(meeting: _Meeting, request: Request, groups: int, best: Heaps) -> None:
    rows, users, group, block = meeting
    table = request.table.value
    places = table.place_of[group : request.accounts : groups].copy()
    own_user = np.full(len(rows), -1)
    owners = np.flatnonzero(np.isin(block.own_rank, rows))
    own_user[np.searchsorted(rows, block.own_rank[owners])] = owners
    own_column = np.where(rows % groups == group, rows // groups, -1)
    offer_neighbors(
        Rows(users, table.followers[table.place_of[rows]], own_column, own_user),
        Columns(block.follows, request.weights(block.degrees), table.followers[places], places),
        request.scorer,
        Cut(request.min_count, request.min_score),
        best,
    )
