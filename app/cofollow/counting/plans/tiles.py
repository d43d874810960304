"""The tiles plan: each shard counts its own users into dense tiles, and `reduceByKey` adds them."""

import math
from collections.abc import Iterator

import numpy as np

from cofollow.common.arrays import Array
from cofollow.common.units import format_size
from cofollow.counting.data.product import Operands, Product
from cofollow.counting.plans.plan import BATCH_CELLS, Plan, PlanCost, ProblemSize
from cofollow.data.shard import Shard
from cofollow.kernels.cells import Cells, count_cells
from cofollow.kernels.csr import Csr
from cofollow.kernels.packing import pack_counts, packed_bytes, unpack_counts
from cofollow.kernels.user_lists import UserLists, as_positions
from cofollow.spark.dataset import Dataset
from cofollow.spark.runtime import Runtime, on_disk

Tile = tuple[bytes, bytes]  # packed counts, and raw weights if there are any
_TILE_CELLS = 1e6


class TilesPlan(Plan):
    """Tile t holds rows t, t + tiles, t + 2 tiles and so on, laid end to end."""

    name = "tiles"

    @staticmethod
    def estimate(size: ProblemSize) -> PlanCost:
        tiles = size.whole_rounds(max(size.cells * 64 / size.memory, size.cells / _TILE_CELLS))
        total = size.increments
        if size.query.exclude_followed:  # counts are doubled, to make room for a mark
            total = 2 * total + size.right_follows
        shuffled = packed_bytes(size.shards * (size.cells + tiles), total)
        if size.query.is_weighted:
            shuffled += 8 * size.shards * size.cells
        # A map task holds all of its tiles, packed, until it ends.
        held, obstacle = shuffled / size.shards, None
        if held > size.memory / 4:
            obstacle = (
                f"--plan tiles cannot fit: {size.columns:,} accounts make {size.cells:,} cells, "
                f"{format_size(held)} for each task, and tiles may take a quarter of "
                f"spark.python.worker.memory ({format_size(size.memory)}). "
                "Use --plan blocks, or raise the threshold."
            )
        tasks = min(tiles, max(size.cores, math.ceil(held / (size.memory / 16))))
        return PlanCost(tiles, tasks, on_disk(shuffled, size.shards * tiles), obstacle)

    def all_cells(
        self, product: Product, shards: Dataset[Shard], runtime: Runtime
    ) -> Dataset[Cells]:
        tiles = self.cost.stripes

        def count_shard(shard: Shard) -> Iterator[tuple[int, Tile]]:
            operands, rows = product.operands(shard), product.rows()
            weights = product.weights(operands.degrees)
            lists, positions = UserLists.of(operands.right, weights, product.right.size)
            followers = operands.left.transposed(product.left.size)
            for tile in range(tiles):
                own = as_positions(followers.take(rows[tile::tiles]), positions)
                yield tile, _count_tile(operands, own, lists, rows[tile::tiles], product)

        def read_tile(record: tuple[int, Tile]) -> Cells:
            return _cells_of(record[1], product.rows()[record[0] :: tiles], product)

        return shards.flat_map(count_shard).reduce_by_key(_add, self.cost.tasks).map(read_tile)


def _offsets(rows: Array, product: Product) -> Array:
    return np.append(0, np.cumsum(product.widths(rows)))


def _count_tile(
    operands: Operands, followers: Csr, lists: UserLists, rows: Array, product: Product
) -> Tile:
    offsets, weighted = _offsets(rows, product), product.query.is_weighted
    counts = np.zeros(offsets[-1], np.int64)
    sums = np.zeros(offsets[-1] if weighted else 0, np.int64)
    for cells in count_cells(followers, lists, product.widths(rows), 1, BATCH_CELLS):
        at = offsets[cells.row] + cells.column
        counts[at] = cells.counts
        if weighted:
            sums[at] = cells.weight
    if product.query.exclude_followed:
        # The lowest bit marks a followed account. A user is in one shard, so it never carries.
        counts *= 2
        users = np.flatnonzero(np.isin(operands.own_row, rows))
        followed = operands.right.take(users)
        own_rows = np.searchsorted(rows, operands.own_row[users])
        counts[offsets[own_rows][followed.row_of_item()] + followed.items] += 1
    return pack_counts(counts), sums.tobytes()


def _add(one: Tile, other: Tile) -> Tile:
    sums = np.frombuffer(one[1], np.int64) + np.frombuffer(other[1], np.int64)
    return pack_counts(unpack_counts(one[0]) + unpack_counts(other[0])), sums.tobytes()


def _cells_of(tile: Tile, rows: Array, product: Product) -> Cells:
    query, counts, offsets = product.query, unpack_counts(tile[0]), _offsets(rows, product)
    if query.exclude_followed:
        counts = np.where(counts & 1, 0, counts >> 1)
    at = np.flatnonzero(counts >= query.min_count)
    row = np.searchsorted(offsets, at, side="right") - 1
    weight = np.frombuffer(tile[1], np.int64)[at] if query.is_weighted else np.zeros_like(at)
    return Cells(rows[row], at - offsets[row], counts[at], weight)
