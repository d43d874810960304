"""The exact Benjamini-Hochberg procedure, without collecting the pairs.

The k smallest p-values are kept, for the largest k whose p is at most k * rate / tests. A fine
histogram shows in which few bins that p can be, and only their values go to the driver.
"""

import math
from typing import NamedTuple

import numpy as np

from cofollow.common.arrays import Array
from cofollow.common.record import Row
from cofollow.counting.plans.planner import PlannedProduct
from cofollow.counting.significance.chance import ChanceTest
from cofollow.counting.significance.null_model import NullModel, fit_null_model
from cofollow.counting.threshold.followers import FollowerCounts
from cofollow.kernels.cells import Cells
from cofollow.spark.dataset import Dataset, Shared

_BIN_SHIFT = 42  # of a float's bits, which leaves 1,024 bins for each doubling


class Significance(NamedTuple):
    model: Shared[NullModel]
    test: ChanceTest
    record: Row


def cells_within(
    counts: PlannedProduct, model: Shared[NullModel], ceiling: float
) -> PlannedProduct:
    """The cells whose p-value is at most `ceiling`."""

    def is_within(cells: Cells) -> Array:
        return model.value.within(cells.row, cells.column, cells.counts, ceiling)

    return counts.at_least(model.value.least_count(ceiling)).where(is_within)


def control_discoveries(
    every_pair: PlannedProduct, followers: FollowerCounts, rate: float
) -> Significance:
    """Pairs that never occur are tests too."""
    side = every_pair.product.right
    model, tests = fit_null_model(followers, side, every_pair.runtime), math.comb(side.size, 2)
    slope = rate / max(tests, 1)
    ceiling = slope * every_pair.plan.size.most_results

    def p_values(cells: Cells) -> Array:
        return model.value.test(cells.row, cells.column, cells.counts)["p_value"]

    small = every_pair.runtime.cache(cells_within(every_pair, model, ceiling).cells().map(p_values))
    kept, largest = benjamini_hochberg(small, slope, rate)
    small.drop()
    record = {"tests": tests, "significant_pairs": kept, "largest_p_value": largest}
    degrees, fitted = np.unique(side.vocabulary.followers), model.value
    test = ChanceTest(degrees, fitted.means, fitted.squares, largest or 0.0)
    return Significance(model, test, record)


def benjamini_hochberg(
    p_values: Dataset[Array], slope: float, rate: float
) -> tuple[int, float | None]:
    """How many p-values are kept, and the largest. None of them is above `rate`."""
    first, last = (_bits(np.array([slope, rate * 1.001])) >> _BIN_SHIFT).tolist()

    def bins(p: Array) -> Array:
        return np.maximum((_bits(p) >> _BIN_SHIFT) - first, 0)

    empty = np.zeros(last - first + 1, np.int64)
    counts = p_values.map(lambda p: np.bincount(bins(p), minlength=len(empty))).reduce(
        np.add, empty
    )
    edges = ((np.arange(len(counts) + 1) + first) << _BIN_SHIFT).view(np.float64)
    totals, edges[0] = np.cumsum(counts), 0
    possible = (counts > 0) & (edges[:-1] <= totals * slope)
    possible[: np.flatnonzero(possible & (edges[1:] <= totals * slope)).max(initial=0)] = False

    def candidates(p: Array) -> tuple[Array, Array]:
        return np.unique(p[possible[bins(p)]], return_counts=True)

    found = p_values.map(candidates).collect() if possible.any() else []
    if not found:
        return 0, None
    values, slots = np.unique(np.concatenate([values for values, _ in found]), return_inverse=True)
    ranks = np.cumsum(np.bincount(slots, np.concatenate([repeats for _, repeats in found])))
    ranks += np.cumsum(counts * ~possible)[bins(values)]
    passing = np.flatnonzero(values <= ranks * slope)
    return (int(ranks[passing[-1]]), float(values[passing[-1]])) if len(passing) else (0, None)


def _bits(values: Array) -> Array:
    return np.ascontiguousarray(values).view(np.int64)
