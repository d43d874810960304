"""Find candidates in a model's summed lists, and let trees order them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from cofollow.data.shard import Shard
from cofollow.kernels.heaps import Entries
from cofollow.kernels.trees import Trees
from cofollow.models.learning.candidates import DescribedCandidates, Describer, FeatureIndex
from cofollow.models.recommending.lists import StripeReader
from cofollow.models.recommending.model import Model
from cofollow.models.recommending.suggestions import Suggester, Suggestions
from cofollow.spark.dataset import Dataset

T = TypeVar("T")


def for_each_batch(
    model: Model,
    features: FeatureIndex,
    shards: Dataset[Shard],
    start: Callable[[Shard], Callable[[DescribedCandidates], T]],
) -> Dataset[T]:
    """`start` gives the function that gets one shard's candidates."""
    lists, rules = model.lists, model.rules
    assert lists

    def start_slice(shard: Shard, own: range) -> StripeReader[T]:
        describer, use = Describer(shard, features, rules, own), start(shard)
        return lambda stripe, is_last: map(use, describer.read_stripe(stripe, is_last))

    held = model.sizes.users * features.held_bytes(rules.top)
    return lists.brought_to(shards, held, start_slice, min(lists.partitioning.stripes, 2))


@dataclass(frozen=True)
class TreeRanker:
    features: FeatureIndex
    trees: Trees

    def suggest(self, model: Model, shards: Dataset[Shard]) -> Dataset[Suggestions]:
        index, rules, trees = model.index, model.rules, self.trees

        def start(shard: Shard) -> Callable[[DescribedCandidates], Suggestions]:
            suggester = Suggester(shard, index, rules)

            def ranked(found: DescribedCandidates) -> Suggestions:
                scores = 1 / (1 + np.exp(-trees.scores(found.features)))  # above any filler's 0
                entries = Entries(found.accounts.row_of_item(), scores, found.keys)
                best = suggester.best_of(found.users, entries)
                return suggester.finished(found.users, best, is_scaled=True)

            return ranked

        return for_each_batch(model, self.features, shards, start)
