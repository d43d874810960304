"""A model: the accounts, their neighbour lists, and the rules by which those are summed."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Protocol

from cofollow.data.interactions import HistorySizes
from cofollow.data.shard import Shard
from cofollow.models.recommending.blending import ListRules
from cofollow.models.recommending.histories import ModelIndex
from cofollow.models.recommending.suggestions import Suggester, Suggestions
from cofollow.spark.dataset import Dataset

if TYPE_CHECKING:  # `load` does without PySpark
    from cofollow.models.recommending.lists import ShuffledLists


class Ranker(Protocol):
    """Reorders a model's candidates for each user, as `--learn` does."""

    def suggest(self, model: "Model", shards: Dataset[Shard]) -> Dataset[Suggestions]: ...


@dataclass(frozen=True)
class Model:
    """Neighbour lists, and the rules by which those are summed into each user's suggestions."""

    index: ModelIndex
    rules: ListRules
    sizes: HistorySizes  # of the users whom it will serve
    lists: "ShuffledLists | None" = None
    ranker: Ranker | None = None

    def suggest(self, shards: Dataset[Shard]) -> Dataset[Suggestions]:
        index, rules = self.index, self.rules
        if self.ranker:
            return self.ranker.suggest(self, shards)
        if self.lists is None:
            return shards.flat_map(
                lambda shard: Suggester(shard, index, rules).read_stripe(None, True)
            )
        return self.lists.brought_to(
            shards,
            self.held_bytes(),
            lambda shard, own: Suggester(shard, index, rules, own).read_stripe,
        )

    def held_bytes(self) -> float:
        """What all users together keep from one stripe of lists to the next."""
        width = len(self.index.accounts.value)
        return self.sizes.users * self.rules.held_bytes(self.sizes.mean, width)

    def baseline(self, **rules: Any) -> "Model":
        """It has no lists or rates. It ranks by weight if it has `again`, then by popularity."""
        plain = replace(self.rules, rates=None, **rules)
        return Model(replace(self.index, sources={}), plain, self.sizes)
