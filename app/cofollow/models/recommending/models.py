"""A model turns users' histories into their suggestions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from cofollow.counting.data.interactions import HistorySizes
from cofollow.counting.data.product import Neighbors
from cofollow.counting.data.shard import Shard
from cofollow.kernels.scores import Scorer
from cofollow.models.recommending.blending import Rules
from cofollow.models.recommending.histories import ModelIndex
from cofollow.models.recommending.lists import ListLayout, ShuffledLists
from cofollow.models.recommending.suggestions import Suggester, Suggestions
from cofollow.spark.blocks import Blocks
from cofollow.spark.runtime import Runtime


class Model(Protocol):
    @property
    def index(self) -> ModelIndex: ...

    def suggestions(self, shards: Blocks[Shard], users: int, rules: Rules) -> Blocks[Suggestions]:
        """For the users of `shards`, of whom there are about `users`."""


@dataclass(frozen=True)
class Baseline:
    """It has no lists. Without `rules.again`, what a user has seen goes by popularity."""

    index: ModelIndex

    def suggestions(self, shards: Blocks[Shard], users: int, rules: Rules) -> Blocks[Suggestions]:
        index = self.index
        return shards.flat_map(lambda shard: Suggester(shard, index, rules).meet(None, True))


@dataclass(frozen=True)
class SummedLists:
    """Adds up the neighbour lists of a history, whether they were just counted or were stored."""

    index: ModelIndex
    lists: ShuffledLists
    usual_history: float

    @classmethod
    def of(
        cls,
        runtime: Runtime,
        index: ModelIndex,
        lists: Sequence[Blocks[Neighbors]],
        entries: int,
        scorers: Sequence[Scorer],
        sizes: HistorySizes,
        has_details: bool = False,
    ) -> "SummedLists":
        """There are lists for each scorer in turn, and under it for each source of the index."""
        *offsets, size = index.offsets()
        offsets = [kind * size + offset for kind in range(len(scorers)) for offset in offsets]
        unit = max(scorer.sum_unit(sizes.longest) for scorer in scorers)
        layout = ListLayout.of(size * len(scorers), entries, unit, has_details, runtime.memory)
        return cls(index, layout.shuffled(runtime, lists, offsets), sizes.mean)

    def suggestions(self, shards: Blocks[Shard], users: int, rules: Rules) -> Blocks[Suggestions]:
        index = self.index
        held = users * rules.held_bytes(self.usual_history, len(index.accounts.value))
        return self.lists.brought_to(
            shards, held, lambda shard, own: Suggester(shard, index, rules, own).meet
        )
