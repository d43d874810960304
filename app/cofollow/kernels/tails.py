"""How likely a pair's count is under the null model."""

import math

import numpy as np

from cofollow.arrays import Array, typed
from cofollow.kernels.jit import helper, kernel


def upper_tails(
    means: Array, squares: Array, a: Array, b: Array, counts: Array
) -> tuple[Array, Array]:
    """Each pair's expected count, and the chance of at least its count.

    Rows a and b of `means` multiply to the sum of the users' chances of following both, and those
    of `squares` to the sum of their squares.
    """
    expected, tails = np.empty((2, len(counts)))
    a, b, counts = (typed(one, np.int64) for one in (a, b, counts))
    _tails(means, squares, a, b, counts, expected, tails)
    return expected, tails


@kernel
def _tails(
    means: Array, squares: Array, a: Array, b: Array, counts: Array, expected: Array, tails: Array
) -> None:
    for at in range(len(counts)):
        mean = _dot(means, a[at], b[at])
        trials = mean * mean / max(_dot(squares, a[at], b[at]), mean * 1e-12)
        expected[at], tails[at] = mean, _binomial_tail(counts[at], mean, max(trials, counts[at]))


@helper
def _dot(rows: Array, a: int, b: int) -> float:
    total = 0.0
    for at in range(rows.shape[1]):
        total += rows[a, at] * rows[b, at]
    return total


@helper
def _binomial_tail(count: int, mean: float, trials: float) -> float:
    """Of the binomial with the true mean and variance, whose trials need not be whole."""
    chance = min(mean / trials, 1 - 1e-12)
    odds, log_none = chance / (1 - chance), trials * math.log1p(-chance)
    if count == 1:
        return -math.expm1(log_none)
    if count <= 16 and log_none > -600:
        term = math.exp(log_none)
        for k in range(count):
            term *= (trials - k) / (k + 1) * odds
    else:
        ways = math.lgamma(trials + 1) - math.lgamma(count + 1.0) - math.lgamma(trials - count + 1)
        term = math.exp(ways + count * math.log(odds) + log_none)
    total, k = 0.0, count
    if count > mean:  # sum the side on which the terms shrink
        while term > total * 1e-10:
            total, term, k = total + term, term * (trials - k) / (k + 1) * odds, k + 1
        return min(total, 1.0)
    while k > 0 and term > total * 1e-10:
        term, k = term * k / (trials - k + 1) / odds, k - 1
        total += term
    return max(1 - total, 0.0)
