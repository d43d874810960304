"""Rank what a user already knows among the related accounts. docs/shops.md gives the formula."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cofollow.common.arrays import Array
from cofollow.data.ids import IdSet
from cofollow.kernels.filling import POPULAR
from cofollow.kernels.heaps import ENTRY_BYTES, LAST_INDEX, Entries
from cofollow.spark.dataset import Shared

# A suggestion's cause is the list that added most, one of these, or POPULAR.
AGAIN, SEEN = POPULAR - 2, POPULAR - 1
REASONS = ("related", "again", "seen", "popular")
SEEN_BOOST = 30.0  # for each other action that the user took on the account
RELATED_SHARE = 0.5  # with repeats: the best related account against the user's own favourite


@dataclass(frozen=True)
class Rules:
    top: int
    separate_ids: bool
    candidates: Shared[IdSet] | None = None
    repeats: bool = False  # whether what the user has may be in the list at all
    again: bool = False  # and whether it is put there for that reason
    seen: bool = False
    seen_boost: float = SEEN_BOOST
    fill: bool = False
    categories: Shared[Array] | None = None  # by account, as numbers
    max_per_category: int | None = None
    max_per_because: int | None = None

    def has_caps(self) -> bool:
        return bool(self.max_per_category or self.max_per_because)

    def held_bytes(self, usual_history: float, accounts: int) -> int:
        """About what a user keeps from one stripe of lists to the next."""
        entries = self.top
        if self.max_per_because:
            spare = min(self.top, usual_history * self.max_per_because) * bool(
                self.max_per_category
            )
            entries = max(entries, math.ceil(usual_history * (self.max_per_because + spare)))
        return min(entries, accounts) * (ENTRY_BYTES + 8 * self.has_caps())


class OwnEntries(NamedTuple):
    """Accounts from some users' own histories that may be suggested."""

    user: Array
    account: Array
    total: Array
    has_target: Array
    weight: Array
    other_actions: Array


class Maxima(NamedTuple):
    """With repeats, each user's heaviest weight and highest sum, of which a score takes shares."""

    weights: Array
    sums: Array

    def scores(self, users: Array, weights: Array, sums: Array) -> Array:
        return np.asarray(weights / self.weights[users] + RELATED_SHARE * (sums / self.sums[users]))


def blend(related: Entries, scale: Array, own: OwnEntries, rules: Rules, maxima: Maxima) -> Entries:
    """`related` and the totals of `own` are still to be multiplied by their user's `scale`.

    With repeats, it fills in the `maxima` of these users.
    """
    rows = np.append(related.rows, own.user)
    causes = np.where(own.has_target, AGAIN, SEEN)
    keys = np.append(related.keys, (LAST_INDEX - own.account.astype(np.int64)) << 32 | causes)
    boosted = own.total * (1 + rules.seen_boost * own.other_actions)
    scores = np.append(related.scores, boosted) * scale[rows]
    if rules.again:
        weights = np.append(np.zeros(len(related.rows)), own.weight)
        for highest, values in zip(maxima, (weights, scores), strict=True):
            highest[:] = 0
            np.maximum.at(highest, rows, values)
            highest[highest == 0] = 1
        scores = maxima.scores(rows, weights, scores)
    order = np.argsort(rows, kind="stable")
    return Entries(rows[order], scores[order], keys[order])
