"""How likely a pair's count is under the null model."""

import math

import numpy as np

from cofollow.common.arrays import Array, typed
from cofollow.kernels.jit import helper, interpreted, kernel

_FOR_A, _HIGHEST_ABOVE, _LOWEST_WITHIN = range(3)  # what is known of the counts with one b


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


def upper_tail(means: Array, squares: Array, a: int, b: int, count: int) -> tuple[float, float]:
    """The same for one pair, without numba."""
    expected, tail = interpreted(__name__)["_mean_and_tail"](means, squares, a, b, count)
    return float(expected), float(tail)


def tails_within(
    means: Array, squares: Array, a: Array, b: Array, counts: Array, ceiling: float
) -> Array:
    """Which pairs have a tail of at most `ceiling`. It is quick where equal `a` come together."""
    is_within, outcomes = np.empty(len(counts), np.bool_), np.full((len(means), 3), -1)
    a, b, counts = (typed(one, np.int64) for one in (a, b, counts))
    _mark_within(means, squares, a, b, counts, float(ceiling), outcomes, is_within)
    return is_within


@kernel
def _tails(
    means: Array, squares: Array, a: Array, b: Array, counts: Array, expected: Array, tails: Array
) -> None:
    for at in range(len(counts)):
        expected[at], tails[at] = _mean_and_tail(means, squares, a[at], b[at], counts[at])


@kernel
def _mark_within(
    means: Array,
    squares: Array,
    a: Array,
    b: Array,
    counts: Array,
    ceiling: float,
    outcomes: Array,
    is_within: Array,
) -> None:
    """The tail falls as the count rises, so most pairs are settled by an earlier one."""
    for at in range(len(counts)):
        known, count = outcomes[b[at]], counts[at]
        if known[_FOR_A] != a[at]:
            known[_FOR_A], known[_HIGHEST_ABOVE], known[_LOWEST_WITHIN] = a[at], 0, 1 << 62
        if known[_HIGHEST_ABOVE] < count < known[_LOWEST_WITHIN]:
            tail = _mean_and_tail(means, squares, a[at], b[at], count)[1]
            known[_LOWEST_WITHIN if tail <= ceiling else _HIGHEST_ABOVE] = count
        is_within[at] = count >= known[_LOWEST_WITHIN]


@helper
def _mean_and_tail(means: Array, squares: Array, a: int, b: int, count: int) -> tuple[float, float]:
    mean = _dot(means, a, b)
    trials = mean * mean / max(_dot(squares, a, b), mean * 1e-12)
    return mean, _binomial_tail(count, mean, max(trials, count))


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
