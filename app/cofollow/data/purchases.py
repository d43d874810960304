"""What `--repeats` reads in a log: the steps at which a user had each account, and how long ago.

A *purchase* is an account at one step. Its *age* is the number of steps that its user took since.
"""

from typing import NamedTuple

import numpy as np

from cofollow.common.arrays import Array
from cofollow.data.shard import Layer
from cofollow.data.steps import Steps
from cofollow.kernels.csr import Csr

FADE = 0.93  # what is left of a purchase's weight after each later step
_OLDEST = 300  # a purchase fades no further, so that its weight never ends as 0
_FADED = FADE ** np.arange(_OLDEST + 1)


def faded(ages: Array) -> Array:
    return _FADED[np.minimum(ages, _OLDEST)]


class Chances(NamedTuple):
    """For each follow, how often its user could have bought it again, and how often they did."""

    offered: Array
    taken: Array
    is_bought: Array
    steps: int  # of all users


class Purchases(NamedTuple):
    """Those of some whole users, under one action."""

    follows: Csr  # each once
    ages: Csr  # a row for each follow, with its newest purchase first
    row_ages: Array  # by row of the log
    steps: Steps

    @classmethod
    def of(cls, rows: Layer) -> "Purchases":
        steps, is_first = Steps.of(rows), rows.follows.first_of_each()
        row_ages = steps.for_each_row(steps.still_to_come())
        by_follow = Csr(np.flatnonzero(np.append(is_first, True)), row_ages.astype(np.uint32))
        ages = by_follow._replace(items=by_follow.items[by_follow.order_by([row_ages])])
        follows = rows.follows.where(is_first)
        return cls(follows, ages.where(ages.first_of_each()), row_ages, steps)

    def weights(self) -> Array:
        """For each follow, the sum of its faded purchases."""
        return self._by_follow(faded(self.ages.items))

    def last_ages(self) -> Array:
        return self.ages.items[self.ages.starts[:-1]]

    def last_pauses(self) -> Array:
        """For each follow, the time from its last purchase to its user's last step."""
        last_steps = np.cumsum(np.bincount(self.steps.user))[self.follows.row_of_item()] - 1
        return self.steps.time[last_steps] - self.steps.time[last_steps - self.last_ages()]

    def chances(self, since: int | None) -> Chances:
        """Within the steps from a time on. Each offers what is left of every earlier purchase."""
        steps, users = self.steps, self.follows.row_count()
        counted = steps.user if since is None else steps.user[steps.time >= since]
        within = np.repeat(np.bincount(counted, minlength=users), self.follows.lengths())
        ages, purchases = self.ages.items.astype(np.int64), self.ages.lengths()
        steps_before = ages - np.repeat(within, purchases)  # negative for a purchase that is within
        offered = (faded(np.maximum(steps_before, 0)) - faded(ages)) / (1 - FADE)
        bought = self._by_follow((steps_before < 0).astype(np.int64))
        taken = np.minimum(bought, purchases - 1)
        return Chances(self._by_follow(offered), taken, bought > 0, len(counted))

    def _by_follow(self, values: Array) -> Array:
        return np.add.reduceat(values, self.ages.starts[:-1])
