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


def blend(related: Entries, scale: Array, own: OwnEntries, rules: Rules) -> Entries:
    """`related` and the totals of `own` are still to be multiplied by their user's `scale`."""
    users, rows = len(scale), np.append(related.rows, own.user)
    causes = np.where(own.has_target, AGAIN, SEEN)
    keys = np.append(related.keys, (LAST_INDEX - own.account.astype(np.int64)) << 32 | causes)
    boosted = own.total * (1 + rules.seen_boost * own.other_actions)
    scores = np.append(related.scores, boosted) * scale[rows]
    if rules.again:
        weights = np.append(np.zeros(len(related.rows)), own.weight)
        scores = _shares(weights, rows, users) + RELATED_SHARE * _shares(scores, rows, users)
    order = np.argsort(rows, kind="stable")
    return Entries(rows[order], scores[order], keys[order])


def _shares(values: Array, rows: Array, users: int) -> Array:
    """Each value over its user's highest, where that is above 0."""
    highest = np.zeros(users)
    np.maximum.at(highest, rows, values)
    return values / np.where(highest > 0, highest, 1)[rows]
