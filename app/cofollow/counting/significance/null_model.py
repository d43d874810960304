"""The bipartite configuration model: chance follows, with everyone's own degree.

User u follows account i with chance xy / (1 + xy). Equal degrees share their x or y, so two
histograms are enough to fit it.
"""

import math
from collections import Counter
from dataclasses import dataclass

import numpy as np

from cofollow.common.arrays import Array
from cofollow.common.errors import CofollowError
from cofollow.counting.data.product import Side
from cofollow.counting.threshold.followers import FollowerCounts
from cofollow.data.shard import Shard
from cofollow.kernels.tails import tails_within, upper_tails
from cofollow.spark.dataset import Shared
from cofollow.spark.measure import begin_phase
from cofollow.spark.runtime import Runtime

_MOST_FACTORS = 48
MOST_CLASS_PAIRS = 200_000_000  # the driver holds a few such matrices of floats
_TOLERANCE = 1e-10
_MOST_FITTING_WORK = 2e9  # a degree that leaves no choice, such as following all, never settles


@dataclass(frozen=True)
class NullModel:
    degree_class: Array  # by ID index
    means: Array  # two classes' rows multiply to their pair's expected count
    squares: Array

    def test(self, a: Array, b: Array, counts: Array) -> dict[str, Array]:
        classes = self.degree_class[a], self.degree_class[b]
        expected, p_values = upper_tails(self.means, self.squares, *classes, counts)
        return {"expected": expected, "p_value": p_values}

    def within(self, a: Array, b: Array, counts: Array, ceiling: float) -> Array:
        """Which pairs have a p-value of at most `ceiling`."""
        classes = self.degree_class[a], self.degree_class[b]
        return tails_within(self.means, self.squares, *classes, counts, ceiling)

    def least_count(self, ceiling: float) -> int:
        """No pair with a lower count has a p-value within `ceiling`.

        The two least followed accounts have the lowest mean, m. For m up to 1, a binomial with at
        least that mean reaches c with a chance of at least (m / c)^c / e^m.
        """
        mean, count = min(1.0, 0.99 * float(np.sum(self.means[:1] ** 2))), 1
        while (mean / count) ** count / math.exp(mean) > ceiling:
            count += 1
        return count


def fit_null_model(followers: FollowerCounts, side: Side, runtime: Runtime) -> Shared[NullModel]:
    """On all follows, whatever the threshold."""
    begin_phase("significance")
    layer = side.layer

    def degrees_in(shard: Shard) -> Counter[int]:
        degrees, users = np.unique(shard.matrix(layer).lengths(), return_counts=True)
        return Counter(dict(zip(degrees.tolist(), users.tolist(), strict=True)))

    by_degree = followers.follows.shards.map(degrees_in).reduce(Counter.__add__)
    degrees, users = np.array(sorted(item for item in by_degree.items() if item[0])).T
    histogram = followers.histograms[layer]
    if len(degrees) * len(histogram.followers) > MOST_CLASS_PAIRS:
        raise CofollowError(
            f"--significance pairs each of {len(degrees):,} degrees of users with each "
            f"of {len(histogram.followers):,} of accounts, and holds {MOST_CLASS_PAIRS:,}. "
            f"Pass --max-follows {degrees[MOST_CLASS_PAIRS // len(histogram.followers) - 1]}.",
            "over_budget",
        )
    chances = fit_chances(degrees, users, histogram.followers, histogram.accounts)
    kept, degree_class = np.unique(side.vocabulary.followers, return_inverse=True)
    chances = chances[:, np.searchsorted(histogram.followers, kept)]
    means, squares = (_factors(chances**power * np.sqrt(users)[:, None]) for power in (1, 2))
    return runtime.broadcast(NullModel(degree_class.astype(np.int32), means, squares))


def fit_chances(
    user_degrees: Array, users: Array, account_degrees: Array, accounts: Array
) -> Array:
    """The chance of a follow, for each degree of user and each degree of account."""
    root = math.sqrt(user_degrees @ users)
    x, y = user_degrees / root, account_degrees / root
    for _ in range(max(50, min(20_000, int(_MOST_FITTING_WORK / len(x) / len(y))))):
        x = user_degrees / ((1 / (1 + np.outer(x, y))) @ (accounts * y))
        y, before = account_degrees / ((users * x) @ (1 / (1 + np.outer(x, y)))), y
        if np.abs(y / before - 1).max() < _TOLERANCE:
            break
    odds = np.outer(x, y)
    return np.asarray(odds / (1 + odds))


def null_model_bytes(accounts: int, follows: int) -> int:
    classes = min(accounts, math.isqrt(2 * follows))
    return 4 * accounts + 16 * classes * min(classes, _MOST_FACTORS) + 1000


def _factors(columns: Array) -> Array:
    """A short row for each column, such that two rows multiply as their columns do.

    Chances change smoothly with the degree, so Gram-Schmidt on the worst-fitted column soon ends.
    """
    norms = np.linalg.norm(columns, axis=0)
    rest = columns / norms
    factors: list[Array] = []
    while len(factors) < _MOST_FACTORS and (errors := (rest**2).sum(axis=0)).max(initial=0) > 1e-14:
        direction = rest[:, errors.argmax()] / math.sqrt(errors.max())
        factors.append(direction @ rest)
        rest -= np.outer(direction, factors[-1])
    return np.ascontiguousarray((np.reshape(factors, (len(factors), len(norms))) * norms).T)
