"""Pick a plan from its predicted cost."""

from dataclasses import dataclass, replace
from typing import Any

from cofollow.common.units import format_size
from cofollow.counting.data.product import CellFilter, Neighbors, Product
from cofollow.counting.plans.blocks import BlocksPlan
from cofollow.counting.plans.classic import ClassicPlan
from cofollow.counting.plans.plan import Plan, ProblemSize
from cofollow.counting.plans.sequences import SequencesPlan
from cofollow.counting.plans.tiles import TilesPlan
from cofollow.data.shard import Shard
from cofollow.kernels.cells import Cells
from cofollow.spark.dataset import Dataset
from cofollow.spark.measure import begin_phase
from cofollow.spark.runtime import Runtime

PLANS: dict[str, type[Plan]] = {plan.name: plan for plan in (TilesPlan, BlocksPlan, ClassicPlan)}
_NEGLIGIBLE_BYTES = 200_000  # below this, tiles win by needing one Spark job fewer


def choose_plan(size: ProblemSize, wanted: str, has_disk_budget: bool) -> tuple[Plan, str]:
    """The plan and the reason. Both fast plans count alike, so the smaller shuffle decides."""
    if size.query.steps:
        return SequencesPlan(size), "the one plan that keeps order"
    if size.query.needs_whole_users:
        return BlocksPlan(size), "the one plan in which a task sees all that a user follows"
    if wanted != "auto":
        return PLANS[wanted](size), "asked for with --plan"
    tiles, blocks = TilesPlan(size), BlocksPlan(size)
    if tiles.cost.obstacle:
        return blocks, f"tiles for {size.columns:,} accounts would not fit a task's memory"
    by_tiles, by_blocks = tiles.cost.shuffle_bytes, blocks.cost.shuffle_bytes
    if by_blocks < by_tiles < _NEGLIGIBLE_BYTES and not has_disk_budget:
        return tiles, "either shuffle is tiny, and tiles need one Spark job fewer"
    reason = f"counting would shuffle up to {format_size(by_tiles)} as tiles, "
    reason += f"and {format_size(by_blocks)} as blocks"
    return (tiles if by_tiles <= by_blocks else blocks), reason


@dataclass(frozen=True)
class PlannedProduct:
    """A product under its plan. Nothing is counted until one form is taken."""

    product: Product
    plan: Plan
    shards: Dataset[Shard]
    runtime: Runtime

    def at_least(self, count: int) -> "PlannedProduct":
        """Without the cells below a count."""
        query = replace(self.product.query, min_count=max(count, self.product.query.min_count))
        return replace(self, product=replace(self.product, query=query))

    def where(self, keeps: CellFilter) -> "PlannedProduct":
        filters = (*self.product.filters, keeps)
        return replace(self, product=replace(self.product, filters=filters))

    def pairs(self) -> Dataset[Any]:
        """`Neighbors` if the query has a `top`, or else `Cells`."""
        return self.top() if self.product.query.top else self.cells()

    def cells(self) -> Dataset[Cells]:
        begin_phase("pairs")
        if not (self.product.left.size and self.product.right.size):
            return self.runtime.distribute([])
        return self.plan.cells(self.product, self.shards, self.runtime)

    def top(self) -> Dataset[Neighbors]:
        begin_phase("pairs")
        if not (self.product.left.size and self.product.right.size):
            return self.runtime.distribute([])
        return self.plan.top(self.product, self.shards, self.runtime)
