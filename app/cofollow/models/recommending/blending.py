"""Rank what a user already knows among the related accounts.

docs/reference/recommending.md gives the formula.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from cofollow.common.arrays import Array
from cofollow.data.ids import IdSet
from cofollow.kernels.caps import POPULAR
from cofollow.kernels.heaps import ENTRY_BYTES, LAST_INDEX, Entries
from cofollow.spark.dataset import Shared

# A suggestion's cause is the list that added most, one of these, or POPULAR.
AGAIN, SEEN = POPULAR - 2, POPULAR - 1
REASONS = ("related", "again", "seen", "popular")
SEEN_BOOST = 30.0  # for each other action that the user took on the account
RELATED_CHANCE = 0.05  # with repeats: what the user's most related account gains
BESTSELLER_SHARE = 0.5  # of its buyers for each basket, which is the least that an account scores
_RELATED_SHARE = 0.5  # without rates: the most related account against the user's favourite


class Rates(NamedTuple):
    """By account. With repeats, they make a score the chance of being in the next basket.

    A stored model has them as columns of its `accounts`.
    """

    repeat_rate: Array  # the chance that a purchase is repeated at the next step
    buyers_per_basket: Array

    @classmethod
    def stored_in(cls, accounts: pa.Table) -> "Rates | None":
        if not set(cls._fields) <= set(accounts.column_names):
            return None
        return cls(*(accounts[name].to_numpy() for name in cls._fields))

    def take(self, accounts: Array) -> "Rates":
        return Rates(*(column[accounts] for column in self))

    def bestsellers(self) -> Array:
        """The accounts, by falling buyers."""
        return np.argsort(-self.buyers_per_basket, kind="stable")

    def as_bestsellers(self) -> Array:
        """What each account scores for any user."""
        return BESTSELLER_SHARE * self.buyers_per_basket


@dataclass(frozen=True)
class ListRules:
    """What a user's list may hold, and how what the user already has is ranked in it."""

    top: int
    separate_ids: bool
    candidates: Shared[IdSet] | None = None
    repeats: bool = False  # whether what the user has may be in the list at all
    again: bool = False  # and whether it is put there for that reason
    rates: Shared[Rates] | None = None  # for `again`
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


class RepeatScores(NamedTuple):
    """How some users' accounts are scored with repeats. `blend` fills in the arrays, by user."""

    rates: Rates | None
    heaviest_weights: Array
    highest_sums: Array

    @classmethod
    def of(cls, rates: Rates | None, users: int) -> "RepeatScores":
        return cls(rates, np.ones(users), np.ones(users))

    def of_users(self, start: int, stop: int) -> "RepeatScores":
        return RepeatScores(self.rates, *(one[start:stop] for one in self[1:]))

    def own_parts(self, users: Array, accounts: Array, weights: Array) -> Array:
        """A baseline has no rates, and nor has a model that was saved before there were any."""
        if self.rates is None:
            return np.asarray(weights / self.heaviest_weights[users])
        return np.asarray(weights * self.rates.repeat_rate[accounts])

    def scores(self, users: Array, own_parts: Array, sums: Array) -> Array:
        """tanh leaves a small chance as it is, and keeps a large one below 1."""
        related = sums / self.highest_sums[users]
        if self.rates is None:
            return np.asarray(own_parts + _RELATED_SHARE * related)
        return np.tanh(own_parts + RELATED_CHANCE * related)


def blend(
    related: Entries, scale: Array, own: OwnEntries, seen_boost: float, repeats: RepeatScores | None
) -> Entries:
    """`related` and the totals of `own` are still to be multiplied by their user's `scale`."""
    rows = np.append(related.rows, own.user)
    causes = np.where(own.has_target, AGAIN, SEEN)
    keys = np.append(related.keys, (LAST_INDEX - own.account.astype(np.int64)) << 32 | causes)
    boosted = own.total * (1 + seen_boost * own.other_actions)
    scores = np.append(related.scores, boosted) * scale[rows]
    if repeats:
        _set_to_highest(repeats.heaviest_weights, own.user, own.weight)
        _set_to_highest(repeats.highest_sums, rows, scores)
        parts = repeats.own_parts(own.user, own.account, own.weight)
        scores = repeats.scores(rows, np.append(np.zeros(len(related.rows)), parts), scores)
    order = np.argsort(rows, kind="stable")
    return Entries(rows[order], scores[order], keys[order])


def _set_to_highest(by_user: Array, users: Array, values: Array) -> None:
    """Or to 1, where none is above 0, as it is divided by."""
    by_user[:] = 0
    np.maximum.at(by_user, users, values)
    by_user[by_user == 0] = 1
