"""What a ranker learns from: a slice held out of the training rows, for a sample of users."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cofollow.common.arrays import NOTHING, Array
from cofollow.counting.data.totals import add_up
from cofollow.counting.data.vocabulary import Vocabulary
from cofollow.data.events import step_weights
from cofollow.data.interactions import Interactions
from cofollow.data.shard import TEST, Shard
from cofollow.data.steps import Steps
from cofollow.data.values import ORDER, TIME
from cofollow.kernels.keys import hash64
from cofollow.models.learning.candidates import DescribedCandidates, FeatureIndex
from cofollow.models.learning.ranker import for_each_batch
from cofollow.models.recommending import holdout
from cofollow.models.recommending.model import Model
from cofollow.spark.dataset import Dataset, Shared
from cofollow.spark.runtime import Runtime

MOST_USERS = 24_000
_MOST_FEATURES = 60  # with more, as of many actions, the sample shrinks to keep its size
_MOST_CANDIDATES = 140  # likewise, as for long lists. The driver then gets at most 0.8 GB
_HELD_OUT_SHARE = 0.15  # of a sampled user's follows, where nothing gives an order
_PERIOD_SHARE = 0.1  # of the rows, which the last period holds


class Sample(NamedTuple):
    """Users are drawn by their IDs and the seed alone."""

    share: float
    seed: int
    most: float = MOST_USERS  # whose examples the driver has room for

    @classmethod
    def of(cls, users: int, features: int, candidates: int, seed: int) -> "Sample":
        most = (
            MOST_USERS * min(1, _MOST_FEATURES / features) * min(1, _MOST_CANDIDATES / candidates)
        )
        return cls(min(1, most / max(users, 1)), seed, most)

    def draws(self, shard: Shard) -> Array:
        return hash64(hash64(shard.users.keys) ^ hash64(np.array([self.seed])))

    def has(self, shard: Shard) -> Array:
        return self.draws(shard) <= min(int(self.share * 2**63), 2**63 - 1)

    def last_steps(self, action: str | None) -> holdout.HeldOut:
        return self._of_its_users(holdout.last_step(action))

    def by_hash(self, action: str | None) -> holdout.HeldOut:
        """Not by the seed itself, whose follows `evaluate` has taken already."""
        return self._of_its_users(holdout.by_seed(action, _HELD_OUT_SHARE, self.seed ^ 2**62))

    def last_period(self, rows: Interactions) -> int:
        """When it begins."""

        def times(shard: Shard) -> Array:
            return shard.layer().take(np.flatnonzero(self.has(shard))).values.get(TIME, NOTHING)

        found = np.sort(np.concatenate(rows.shards.map(times).collect()))
        return int(found[int(len(found) * (1 - _PERIOD_SHARE))]) if len(found) else 0

    def _of_its_users(self, held_out: holdout.HeldOut) -> holdout.HeldOut:
        return lambda shard: held_out(shard) & np.repeat(self.has(shard), shard.matrix().lengths())


class Examples(NamedTuple):
    """Users with a held-out follow among their candidates. No order could help the others.

    A user is there once for each step that was held out.
    """

    draws: Array  # by user
    wanted: Array  # how many follows were held out
    lengths: Array
    is_hit: Array  # by candidate
    features: Array

    @classmethod
    def joined(cls, parts: list["Examples"]) -> "Examples | None":
        """It empties `parts`. No partitioning changes its order, which is by user."""
        if not parts:
            return None
        every = cls(*map(np.concatenate, zip(*parts, strict=True)))
        parts.clear()
        return every.take(np.argsort(every.draws, kind="stable"))

    def take(self, users: Array) -> "Examples":
        ends, lengths = np.cumsum(self.lengths), self.lengths[users]
        rows = np.repeat(ends[users] - np.cumsum(lengths), lengths) + np.arange(lengths.sum())
        return Examples(
            self.draws[users], self.wanted[users], lengths, self.is_hit[rows], self.features[rows]
        )


def collect_examples(
    model: Model, features: FeatureIndex, tested: Dataset[Shard], sample: Sample
) -> list[Examples]:
    accounts = model.index.accounts

    def start(shard: Shard) -> Callable[[DescribedCandidates], Examples]:
        width, test, draws = len(accounts.value), shard.matrix(TEST), sample.draws(shard)
        wanted = test.renumbered(accounts.value.find(shard.accounts)).keys(width)

        def examples(found: DescribedCandidates) -> Examples:
            users, owner = np.asarray(found.users), found.accounts.row_of_item()
            is_hit = np.isin(users[owner] * width + found.accounts.items, wanted)
            lengths = found.accounts.lengths()
            every = Examples(draws[users], test.lengths()[users], lengths, is_hit, found.features)
            return every.take(np.unique(owner[is_hit]))

        return examples

    shards = tested.map(lambda shard: shard.keep_users(sample.has(shard)))
    return for_each_batch(model, features, shards, start).collect()


def lately(
    rows: Interactions, accounts: Shared[Vocabulary], since: int | None, runtime: Runtime
) -> Array:
    """Each account's rows since a time. With only an order, rows count as in a sequence."""

    def count(shard: Shard) -> Array:
        layer, width = shard.layer(), len(accounts.value)
        amounts: Array = np.ones(len(layer.follows.items))
        if since is not None:
            amounts = layer.values.get(TIME, NOTHING) >= since
        elif ORDER in layer.values:  # rounded, so that the order of adding cannot matter
            steps = Steps.of(layer)
            amounts = steps.for_each_row(np.rint(1024 * step_weights(steps.still_to_come())) / 1024)
        found = accounts.value.find(shard.accounts)[layer.follows.items]
        return np.bincount(found + 1, amounts, width + 1)[1:].astype(np.float64)

    return add_up(rows.shards.map(count), rows.shard_count, len(accounts.value), runtime)
