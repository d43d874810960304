"""The tiles plan: each shard counts its own users into dense tiles, and `reduceByKey` adds them."""

from collections.abc import Iterator

import numpy as np
from pyspark import RDD

from cofollow.counting.request import Filtered, Request
from cofollow.counting.sizing import Layout
from cofollow.kernels.cells import Cells, count_cells
from cofollow.kernels.jit import Array
from cofollow.kernels.packing import pack_counts, unpack_counts
from cofollow.reading.shard import Shard
from cofollow.spark.shuffle import reduce_records

Tile = tuple[bytes, bytes]  # packed counts, and raw weights if there are any


def count_pairs(shards: RDD[Shard], request: Request, layout: Layout) -> RDD[Cells]:
    """Tile t holds rows t, t + tiles, t + 2 tiles and so on, laid end to end."""
    tiles = layout.groups

    def count_shard(shard: Shard) -> Iterator[tuple[int, Tile]]:
        filtered, rows = request.filter(shard), request.rows()
        return ((tile, _count_tile(filtered, rows[tile::tiles], request)) for tile in range(tiles))

    def read_tile(record: tuple[int, Tile]) -> Cells:
        return _cells_of(record[1], request.rows()[record[0] :: tiles], request)

    return reduce_records(shards.flatMap(count_shard), _add, layout.tasks).map(read_tile)


def _offsets(rows: Array, request: Request) -> Array:
    return np.append(0, np.cumsum(request.widths(rows)))


def _count_tile(filtered: Filtered, rows: Array, request: Request) -> Tile:
    offsets = _offsets(rows, request)
    counts = np.zeros(offsets[-1], np.int64)
    sums = np.zeros(offsets[-1] * request.weighted, np.int64)
    followers, weights = filtered.followers.take(rows), request.weights(filtered.degrees)
    for cells in count_cells(
        followers, filtered.follows, weights, request.widths(rows), 1, 1 << 18
    ):
        at = offsets[cells.row] + cells.column
        counts[at] = cells.counts
        if request.weighted:
            sums[at] = cells.weight
    if request.exclude_followed:
        # The lowest bit marks a followed account. A user is in one shard, so it never carries.
        counts *= 2
        users = np.flatnonzero(np.isin(filtered.own_rank, rows))
        followed = filtered.follows.take(users)
        own_rows = np.searchsorted(rows, filtered.own_rank[users])
        counts[offsets[own_rows][followed.owners()] + followed.items] += 1
    return pack_counts(counts), sums.tobytes()


def _add(one: Tile, other: Tile) -> Tile:
    sums = np.frombuffer(one[1], np.int64) + np.frombuffer(other[1], np.int64)
    return pack_counts(unpack_counts(one[0]) + unpack_counts(other[0])), sums.tobytes()


def _cells_of(tile: Tile, rows: Array, request: Request) -> Cells:
    counts, offsets = unpack_counts(tile[0]), _offsets(rows, request)
    if request.exclude_followed:
        counts = np.where(counts & 1, 0, counts >> 1)
    at = np.flatnonzero(counts >= request.min_count)
    row = np.searchsorted(offsets, at, side="right") - 1
    weight = np.frombuffer(tile[1], np.int64)[at] if request.weighted else np.zeros_like(at)
    cells = Cells(rows[row], at - offsets[row], counts[at], weight)
    return cells.where(cells.row != cells.column)
