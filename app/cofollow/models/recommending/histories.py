"""One shard's histories, in the numbers of a model."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from cofollow.common.arrays import NOTHING, Array
from cofollow.counting.data.vocabulary import Vocabulary
from cofollow.data.events import WEIGHT
from cofollow.data.ids import IdSet
from cofollow.data.shard import BARRED, Layer, Shard
from cofollow.kernels.csr import Csr
from cofollow.kernels.summing import NO_WEIGHTS
from cofollow.spark.dataset import Shared


class Owned(NamedTuple):
    """What each user has done to the accounts that could be suggested, entry by entry."""

    accounts: Csr
    has_target: Array
    weights: Array  # under the target action
    other_actions: Array
    is_barred: Array  # by --exclude-action


@dataclass(frozen=True)
class ModelIndex:
    """The layers whose accounts have lists, and the one whose accounts are suggested."""

    sources: Mapping[str, Shared[Vocabulary]]
    target: str
    accounts: Shared[Vocabulary]
    layers: tuple[str, ...]  # of a history

    def offsets(self) -> list[int]:
        """Where each source's lists begin, and last the number of lists."""
        return [0, *accumulate(len(source.value) for source in self.sources.values())]

    def lists(self, shard: Shard) -> tuple[Csr, Array]:
        """The lists that each user sums, and their weights if there are any."""
        layers = []
        for (name, source), offset in zip(self.sources.items(), self.offsets(), strict=False):
            found = source.value.find(shard.accounts)
            layer = shard.layer(name).renumbered(np.where(found < 0, -1, found + offset))
            layers.append(layer.where(layer.values[WEIGHT] > 0) if layer.values else layer)
        if len(layers) == 1:
            return layers[0].follows, layers[0].values.get(WEIGHT, NO_WEIGHTS)
        users, order = _by_user(layers)
        items = np.concatenate([NOTHING, *(layer.follows.items for layer in layers)])[order]
        lists = Csr.of(np.bincount(users, minlength=len(shard.users)), items)
        if not any(layer.values for layer in layers):
            return lists, NO_WEIGHTS
        return lists, np.concatenate([_weights(layer) for layer in layers])[order]

    def owned(self, shard: Shard) -> Owned:
        found, width = self.accounts.value.find(shard.accounts), len(self.accounts.value)
        target = shard.layer(self.target).renumbered(found)
        if len(self.layers) == 1 and BARRED not in shard.layers:
            every = np.ones(len(target.follows.items), np.bool_)
            return Owned(target.follows, every, _weights(target), (~every).view(np.int8), ~every)
        names = [BARRED, *(name for name in self.layers if name != self.target)]
        layers = [target, *(shard.layer(name).renumbered(found) for name in names)]
        cells = np.concatenate([layer.follows.keys(width) for layer in layers])
        keys, slots = np.unique(cells, return_inverse=True)
        ends = np.cumsum([len(layer.follows.items) for layer in layers[:2]])
        on_target, barred, elsewhere = np.split(slots, ends)
        return Owned(
            Csr.from_keys(keys, len(shard.users), width),
            np.bincount(on_target, minlength=len(keys)) > 0,
            np.bincount(on_target, _weights(target), len(keys)),
            np.bincount(elsewhere, minlength=len(keys)),
            np.bincount(barred, minlength=len(keys)) > 0,
        )

    def cause_numbers(self) -> Array:
        """For each list and then each account, a number that is the same for the same ID."""
        sides = [*self.sources.values(), self.accounts]
        return IdSet.of(pa.concat_arrays([side.value.ids for side in sides]), keep_text=False)[1]


def scaled(history: Csr, weights: Array) -> tuple[Array, Array]:
    """Weights of at most 1, and each user's unit. Sums then neither overflow nor lose old rows."""
    if not len(weights):
        return NO_WEIGHTS, np.ones(history.row_count())
    scale = row_maxima(history, weights)
    return weights / np.repeat(scale, history.lengths()), scale


def row_maxima(matrix: Csr, values: Array) -> Array:
    """For each row, the largest of its items' values, or 0."""
    maxima, filled = np.zeros(matrix.row_count()), matrix.lengths() > 0
    if filled.any():
        maxima[filled] = np.maximum.reduceat(
            values[: matrix.starts[-1]], matrix.starts[:-1][filled]
        )
    return maxima


def _weights(layer: Layer) -> Array:
    return layer.values[WEIGHT] if layer.values else np.ones(len(layer.follows.items))


def _by_user(layers: list[Layer]) -> tuple[Array, Array]:
    users = np.concatenate([NOTHING, *(layer.follows.row_of_item() for layer in layers)])
    return users, np.argsort(users, kind="stable")
