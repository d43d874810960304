"""A model that finds candidates in the summed lists, and lets trees order them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from cofollow.counting.data.shard import Shard
from cofollow.kernels.heaps import Entries
from cofollow.kernels.summing import NeighborLists
from cofollow.kernels.trees import Trees
from cofollow.models.learning.candidates import Described, Describer, FeatureIndex
from cofollow.models.recommending.blending import Rules
from cofollow.models.recommending.histories import ModelIndex
from cofollow.models.recommending.lists import Meeting
from cofollow.models.recommending.models import SummedLists
from cofollow.models.recommending.suggestions import Suggester, Suggestions
from cofollow.spark.blocks import Blocks

T = TypeVar("T")


@dataclass(frozen=True)
class DescribedLists:
    plain: SummedLists
    features: FeatureIndex

    def for_each_batch(
        self,
        shards: Blocks[Shard],
        users: int,
        rules: Rules,
        start: Callable[[Shard], Callable[[Described], T]],
    ) -> Blocks[T]:
        """`start` gives the function that gets one shard's candidates."""
        features, lists = self.features, self.plain.lists

        def start_slice(shard: Shard, own: range) -> Meeting[T]:
            describer, use = Describer(shard, features, rules, own), start(shard)

            def meet(group: NeighborLists, is_last: bool) -> Iterator[T]:
                return map(use, describer.meet(group, is_last))

            return meet

        held, rounds = users * features.held_bytes(rules.top), min(lists.layout.groups, 2)
        return lists.brought_to(shards, held, start_slice, rounds)


@dataclass(frozen=True)
class RerankedLists:
    described: DescribedLists
    trees: Trees

    @property
    def index(self) -> ModelIndex:
        return self.described.plain.index

    def suggestions(self, shards: Blocks[Shard], users: int, rules: Rules) -> Blocks[Suggestions]:
        index, trees = self.index, self.trees

        def start(shard: Shard) -> Callable[[Described], Suggestions]:
            suggester = Suggester(shard, index, rules)

            def ranked(found: Described) -> Suggestions:
                scores = 1 / (1 + np.exp(-trees.scores(found.features)))  # above any filler's 0
                entries = Entries(found.accounts.row_of_item(), scores, found.keys)
                best = suggester.best_of(found.users, entries)
                return suggester.finished(found.users, best, is_scaled=True)

            return ranked

        return self.described.for_each_batch(shards, users, rules, start)
