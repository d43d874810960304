"""Scores of account b as seen from account a, from c common followers among n users.

Every score rises with c and never rises with b. The pruning in `top` rests on that.
"""

import math
from collections.abc import Mapping
from enum import IntEnum, auto
from typing import Any, NamedTuple

import numpy as np

from cofollow.common.arrays import Array, typed
from cofollow.kernels.jit import helper, interpreted, kernel


class Score(IntEnum):
    """To add one, name it here and give its formula in `score`."""

    COUNT = auto()
    SUPPORT = auto()
    JACCARD = auto()
    COSINE = auto()
    OVERLAP = auto()
    CONFIDENCE = auto()
    LIFT = auto()
    NPMI = auto()
    LLR = auto()
    RP3 = auto()
    NEXT = auto()


NEXT = "next"  # of pairs in order, where a user weighs distance ** -NEXT_FADING
NEXT_FADING = 0.5
_CHANCE_TIMES, _CHANCE_POWER = 3, 0.4  # how far it is damped by what chance would give
SCORES = tuple(member.name.lower() for member in Score if member != Score.NEXT)
RIDGE = "ridge"  # solved from lists that are ranked by rp3's formula
RIDGE_ALPHA, RIDGE_BETA = 0.75, 0.25  # their sum of 1 tells `_largest` that no weight is above 1
ORDERED_SCORES = (NEXT, "count")
ONE_WAY_SCORES = ("confidence", "rp3")


class Populations(NamedTuple):
    """With segments, what takes the place of a scorer's `users` and `chance`, entry by entry."""

    users: Array
    chances: Array

    def take(self, entries: Array) -> "Populations":
        return Populations(self.users[entries], self.chances[entries])


ONE_POPULATION = Populations(np.empty(0, np.int64), np.empty(0))


class Scorer(NamedTuple):
    code: int
    users: int
    alpha: float
    beta: float
    weight_unit: float
    chance: float = 0.0  # for next: the weight that chance gives a pair, over a times b

    @classmethod
    def named(cls, name: str, users: int, alpha: float = 0, beta: float = 0) -> "Scorer":
        if name == RIDGE:
            name, alpha, beta = "rp3", RIDGE_ALPHA, RIDGE_BETA
        # The finest unit in which a weight of 1 from every user fits 64 bits.
        unit = 2.0 ** (users.bit_length() - 62)
        return cls(Score[name.upper()].value, users, float(alpha), float(beta), unit)

    @classmethod
    def of_run(cls, record: Mapping[str, Any]) -> "Scorer":
        """From a stored run's record."""
        options = record["options"]
        powers = (np.ravel(options.get(one, 0))[0] for one in ("alpha", "beta"))  # once no lists
        scorer = cls.named(options["score"][0], record["users"], *powers)
        return scorer._replace(chance=record.get("chance_nearness", 0.0))

    def of(
        self,
        count: Array,
        a: Array,
        b: Array,
        weight: Array | None = None,
        among: Populations = ONE_POPULATION,
    ) -> Array:
        scores = np.empty(len(count))
        columns = (count, count if weight is None else weight, a, b)
        count, weight, a, b = (typed(column, np.int64) for column in columns)
        _score_all(self, among, count, weight, a, b, scores)
        return scores

    def of_one(self, count: int, a: int, b: int) -> float:
        """Without numba. Not for rp3, which needs weights."""
        return float(interpreted(__name__)["score"](self, count, a, b, count, 1.0))

    def user_weights(self, degrees: Array, exponent: float) -> Array:
        """Each degree to the power -exponent, in fixed point."""
        return np.asarray(np.rint(powers(degrees, -exponent) / self.weight_unit), np.int64)

    def falls_with_followers(self) -> bool:
        """Whether, at one count, more followers always give a strictly lower score."""
        if self.code == Score.RP3:
            return self.beta >= 0.01  # below that, rounding can make two scores equal
        return self.code in (Score.JACCARD, Score.COSINE, Score.LIFT)

    def sum_unit(self, terms: int) -> float:
        """The finest power of two in which so many scores add up within 64 bits."""
        return float(2.0 ** (int(self._largest() * terms).bit_length() - 62))

    def share_cut_off(self, length: int | None) -> float:
        """When a full list is summed, each of its scores loses this share of its last.

        That is about the first score past its end. Under next, which is a logarithm, it is
        large, and an account would gain far too much by only just being in a list.
        """
        return (length - 1) / length if self.chance and length else 0.0

    def _largest(self) -> float:
        if self.code == Score.NEXT:
            return float(max(1.0, self.users**0.4))  # which is never below ln(1 + users)
        if self.code == Score.RP3:
            return float(max(1.0, self.users ** (1 - self.alpha - self.beta)))
        return 2.0 * self.users if self.code in (Score.COUNT, Score.LIFT, Score.LLR) else 1.0


def powers(bases: Array, exponent: float) -> Array:
    """NumPy's own power can differ from the kernels' in the last bit."""
    result = np.empty(len(bases))
    _raise_all(typed(bases, np.float64), float(exponent), result)
    return result


@helper
def scorer_of(scorer: Scorer, among: Populations, entry: int) -> Scorer:
    if not len(among.users):
        return scorer
    users, chance = among.users[entry], among.chances[entry]
    return Scorer(scorer.code, users, scorer.alpha, scorer.beta, scorer.weight_unit, chance)


@helper
def score(scorer: Scorer, c: int, a: int, b: int, weight: int, damping: float) -> float:
    """Each ratio is one division of exact products, so equal fractions give equal scores."""
    code, n = scorer.code, scorer.users
    if code == Score.COSINE:
        return math.sqrt(c * c / (a * b))
    if code == Score.RP3:
        return weight * scorer.weight_unit / damping
    if code == Score.NEXT:
        damping = math.pow(_by_chance(scorer, a, b), _CHANCE_POWER)
        return math.log1p(weight * scorer.weight_unit / damping)
    if code == Score.JACCARD:
        return c / (a + b - c)
    if code == Score.COUNT:
        return float(c)
    if code == Score.SUPPORT:
        return c / n
    if code == Score.OVERLAP:
        return c / min(a, b)
    if code == Score.CONFIDENCE:
        return c / a
    if code == Score.LIFT:
        return c * n / (a * b)
    if code == Score.NPMI:
        return 1.0 if c == n else math.log(c * n / (a * b)) / math.log(n / c)
    if code == Score.LLR:
        return _signed_g2(c, min(a, b), max(a, b), n)
    return math.nan


@helper
def next_bar(floor: float) -> float:
    """A floor on next, as `is_below_bar` takes it. Rounding never makes it too high."""
    return math.pow(math.expm1(max(floor, 0.0)), 1 / _CHANCE_POWER) * (1 - 1e-9)


@helper
def is_below_bar(scorer: Scorer, a: int, b: int, weight: int, bar: float) -> bool:
    """It spares most cells the power and the logarithm. 2.5 is 1 / `_CHANCE_POWER`."""
    nearness = weight * scorer.weight_unit
    return nearness * nearness * math.sqrt(nearness) < bar * _by_chance(scorer, a, b)


@helper
def _by_chance(scorer: Scorer, a: int, b: int) -> float:
    return 1 + _CHANCE_TIMES * scorer.chance * (a * b)


@helper
def _signed_g2(c: int, a: int, b: int, n: int) -> float:
    # Pruning asks about counts that cannot occur. These answers keep the order.
    if c > a:
        return math.inf
    if a + b - c > n:
        return -math.inf
    excess = c * n - a * b
    half = (
        _g2_cell(c, excess, a * b)
        + _g2_cell(a - c, -excess, a * (n - b))
        + _g2_cell(b - c, -excess, b * (n - a))
        + _g2_cell(n - a - b + c, excess, (n - a) * (n - b))
    )
    return 2 * abs(half) if excess >= 0 else -2 * abs(half)


@helper
def _g2_cell(observed: int, excess: int, margins: int) -> float:
    return observed * math.log1p(excess / margins) if observed else 0.0


@kernel
def _score_all(
    scorer: Scorer, among: Populations, count: Array, weight: Array, a: Array, b: Array, out: Array
) -> None:
    for at in range(len(out)):
        if not count[at] and (scorer.code != Score.LLR or not a[at] * b[at]):
            # Only a pair that was given has no user, or even an account that nobody follows.
            out[at] = -1.0 if scorer.code == Score.NPMI and a[at] * b[at] else 0.0
            continue
        damping = 1.0
        if scorer.code == Score.RP3:
            damping = math.pow(float(a[at]), scorer.alpha) * math.pow(float(b[at]), scorer.beta)
        out[at] = score(scorer_of(scorer, among, at), count[at], a[at], b[at], weight[at], damping)


@kernel
def _raise_all(bases: Array, exponent: float, out: Array) -> None:
    for at in range(len(out)):
        out[at] = math.pow(bases[at], exponent)
