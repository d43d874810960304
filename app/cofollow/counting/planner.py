"""Pick a plan from its predicted cost, and run it."""

from dataclasses import dataclass

from pyspark import RDD

from cofollow.counting import blocks, classic, tiles
from cofollow.counting.request import Neighbors, Request
from cofollow.counting.sizing import Layout, Load, blocks_layout, classic_layout, tiles_layout
from cofollow.errors import CofollowError
from cofollow.kernels.cells import Cells
from cofollow.reading.shard import Shard
from cofollow.units import format_size

_COUNTERS = {
    "tiles": tiles.count_pairs,
    "blocks": blocks.count_pairs,
    "classic": classic.count_pairs,
}
_NEGLIGIBLE_BYTES = 200_000  # below this, tiles win by needing one Spark job fewer


@dataclass(frozen=True)
class Plan:
    layout: Layout
    reason: str

    def count_pairs(self, shards: RDD[Shard], request: Request) -> RDD[Cells]:
        if not request.accounts:
            return shards.context.parallelize([], 1)
        return _COUNTERS[self.layout.plan](shards, request, self.layout)

    def best_neighbors(self, shards: RDD[Shard], request: Request) -> RDD[Neighbors]:
        if self.layout.plan == "blocks" and request.accounts:
            return blocks.best_neighbors(shards, request, self.layout)
        return self.count_pairs(shards, request).map(request.best_of)

    def refuse_unless_it_fits(self, load: Load) -> None:
        if not self.layout.fits:
            raise CofollowError(
                f"--plan tiles cannot fit: {load.accounts:,} accounts make {load.cells:,} cells, "
                f"{format_size(self.layout.shuffle_bytes / load.shards)} for each task, and tiles "
                f"may take a quarter of spark.python.worker.memory ({format_size(load.memory)}). "
                "Use --plan blocks, or raise the threshold."
            )


def choose_plan(load: Load, wanted: str, frugal: bool) -> Plan:
    """Both fast plans do the same counting, so the smaller shuffle decides."""
    dense, packed = tiles_layout(load), blocks_layout(load)
    if wanted != "auto":
        layout = {"tiles": dense, "blocks": packed, "classic": classic_layout(load)}[wanted]
        return Plan(layout, "asked for with --plan")
    sizes = format_size(dense.shuffle_bytes), format_size(packed.shuffle_bytes)
    reason = "tiles would shuffle up to {}, and blocks {}".format(*sizes)
    if not dense.fits:
        return Plan(packed, f"tiles for {load.accounts:,} accounts would not fit a task's memory")
    if dense.shuffle_bytes <= packed.shuffle_bytes:
        return Plan(dense, reason)
    if dense.shuffle_bytes < _NEGLIGIBLE_BYTES and not frugal:
        return Plan(dense, "either shuffle is tiny, and tiles need one Spark job fewer")
    return Plan(packed, reason)
