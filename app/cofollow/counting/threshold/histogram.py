"""How many accounts have each number of followers, and the statistics that follow from it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from cofollow.common.arrays import Array

ROUND_NUMBERS = [digit * 10**power for power in range(10) for digit in (1, 2, 3, 5)]
_PERCENTILES = (50, 90, 99, 99.9)


@dataclass(frozen=True)
class Histogram:
    followers: Array  # the distinct counts, rising
    accounts: Array
    text_bytes: Array  # of those accounts' IDs, where IDs are text

    @classmethod
    def of(cls, followers: Array, accounts: Array, text_bytes: Array) -> "Histogram":
        distinct, bins = np.unique(followers, return_inverse=True)
        totals = (np.bincount(bins, amounts).astype(np.int64) for amounts in (accounts, text_bytes))
        return cls(distinct, *totals)

    @classmethod
    def counted(cls, followers: Array, text_bytes: Array) -> "Histogram":
        """From each account's followers. Those with none are left out."""
        accounts = np.bincount(followers, minlength=1)
        distinct = np.flatnonzero(accounts[1:]) + 1
        return cls(distinct, accounts[distinct], np.bincount(followers, text_bytes, 1)[distinct])

    @classmethod
    def total(cls, partials: Sequence["Histogram"]) -> "Histogram":
        columns = zip(*((p.followers, p.accounts, p.text_bytes) for p in partials), strict=True)
        return cls.of(*(np.concatenate(column) for column in columns))

    @property
    def highest(self) -> int:
        return int(self.followers.max(initial=0))

    def accounts_from(self, threshold: int) -> int:
        return int(self.accounts[self.followers >= threshold].sum())

    def follows_from(self, threshold: int) -> int:
        return int((self.accounts * self.followers)[self.followers >= threshold].sum())

    def text_bytes_from(self, threshold: int) -> int:
        return int(self.text_bytes[self.followers >= threshold].sum())

    def percentile(self, percent: float) -> int:
        """By nearest rank. The decimal spelling is exact where the float is not."""
        rank = math.ceil(Fraction(str(percent)) * self.accounts_from(1) / 100)
        return int(self.followers[np.searchsorted(np.cumsum(self.accounts), rank)])

    def followers_at(self, position: int) -> int:
        """The followers of the account in this position from the top, or of the last."""
        from_bottom = self.accounts_from(1) - position + 1
        return int(self.followers[np.searchsorted(np.cumsum(self.accounts), from_bottom)])

    def candidate_thresholds(self) -> list[int]:
        """Round numbers, to the first that no account reaches."""
        return ROUND_NUMBERS[: sum(one <= self.highest for one in ROUND_NUMBERS) + 1]

    def summary(self) -> dict[str, float]:
        mean = self.follows_from(1) / self.accounts_from(1)
        variance = np.average((self.followers - mean) ** 2, weights=self.accounts)
        percentiles = {f"p{percent:g}": self.percentile(percent) for percent in _PERCENTILES}
        return {"mean": mean, "deviation": math.sqrt(variance), **percentiles, "max": self.highest}

    def curve(self) -> list[tuple[int, int]]:
        """Accounts with at least so many followers, at up to 80 points."""
        points = np.unique(np.geomspace(1, self.highest, 80).round().astype(int)).tolist()
        return [(point, self.accounts_from(point)) for point in points]
