"""Each user's candidates, and the features by which a ranker orders them."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from cofollow.common.arrays import Array, sort_order
from cofollow.data.events import PURCHASES, STEPS_SINCE, TIME_SINCE, WEIGHT
from cofollow.data.shard import Layer, Shard
from cofollow.data.time_span import DAY
from cofollow.kernels import signals
from cofollow.kernels.csr import Csr
from cofollow.kernels.heaps import account_and_cause
from cofollow.kernels.signals import COSINE, DIRECT, SECOND_HOP, Candidates, Terms
from cofollow.kernels.summing import NO_WEIGHTS, NeighborLists, Workspace
from cofollow.models.recommending.blending import ListRules
from cofollow.models.recommending.histories import ModelIndex
from cofollow.models.recommending.suggestions import Suggester, batches
from cofollow.spark.dataset import Shared

CANDIDATES = {1: 100, 2: 70}  # from each kind of list, by the number of kinds. They overlap
BATCH_CANDIDATES = 1 << 16
NOT_LISTED = 10**7  # in place of a rank
_HOP_SEEDS = 20  # from each kind of list
_UNSHARED = (
    "rank in the plain list",
    "followers",
    "followers lately",
    "followers lately, against all",
    "length of the history",
    "followers, against those of the history",
)
# With repeats. The first of them are 0 for an account that the user never had.
_OF_PURCHASES = ("purchases", "steps since the last purchase", "time since the last purchase")
_OF_RATES = ("rate of being bought again", "buyers for each basket")
PLAIN_RANK = -len(_UNSHARED)  # its column


@dataclass(frozen=True)
class FeatureIndex:
    """Which features there are. A *kind* of list is a score, such as next or rp3."""

    index: ModelIndex
    kinds: tuple[str, ...]
    repeats: bool
    lately: Shared[Array]  # by account

    def signal_count(self) -> int:
        return len(_signal_names(self.index, self.kinds, self.repeats))

    def length(self, top: int) -> int:
        """Of the candidates from one kind."""
        return candidates_of_a_kind(self.kinds, top)

    def held_bytes(self, top: int) -> int:
        """For each user, between two stripes of lists."""
        return self.length(top) * len(self.kinds) * (4 * self.signal_count() + 16)


def candidates_of_a_kind(kinds: tuple[str, ...], top: int) -> int:
    return max(top, CANDIDATES[len(kinds)])


def feature_names(index: ModelIndex, kinds: tuple[str, ...], repeats: bool) -> list[str]:
    return [*_signal_names(index, kinds, repeats) * 2, *_OF_RATES * repeats, *_UNSHARED]


def _signal_names(index: ModelIndex, kinds: tuple[str, ...], repeats: bool) -> list[str]:
    """The features that come twice: as they are, and as shares of the user's highest."""
    names = [
        f"{kind}{f' from {source}' if len(index.sources) > 1 else ''}: {name}"
        for kind in kinds
        for source in index.sources
        for name in DIRECT
    ]
    names += [f"{kind}: {name}" for kind in kinds for name in SECOND_HOP]
    names += [f"{kind}: the list's own score" for kind in kinds]
    names += [f"the user's own {layer}" for layer in index.layers]
    return [*names, *_OF_PURCHASES * repeats]


def _purchase_terms(own: Layer) -> list[Terms]:
    """As `_OF_PURCHASES` names them. What is longer ago is nearer to 0, which is never."""
    nothing = np.zeros(len(own.follows.items))
    count, steps, time = (
        own.values.get(one, nothing) for one in (PURCHASES, STEPS_SINCE, TIME_SINCE)
    )
    figures = count.astype(np.float64), 1 / (1 + steps), 1 / (1 + time / DAY)
    return [Terms(own.follows, one) for one in figures]


class DescribedCandidates(NamedTuple):
    """Some users' candidates, by user and then by account."""

    users: range
    accounts: Csr
    keys: Array  # as the summing kernel's
    features: Array


class _Gathered(NamedTuple):
    found: Candidates
    keys: Array
    plain_rank: Array
    seeds: Terms  # the best candidates, whose own lists are the second hop


class Describer:
    """For one slice of a shard's users. With several stripes of lists, it must read them twice."""

    def __init__(self, shard: Shard, features: FeatureIndex, rules: ListRules, own: range) -> None:
        index, self._features = features.index, features
        # With repeats, the bestsellers are candidates like any other.
        wide = replace(rules, top=features.length(rules.top), fill=rules.fill and features.repeats)
        wide = replace(wide, max_per_category=None, max_per_because=None)
        self._finder = finder = Suggester(shard, index, wide, own)
        self._finders = [finder, *(finder.afresh() for _ in features.kinds[1:])]
        self._followers = index.accounts.value.followers.astype(np.float64)
        of_lists = np.concatenate([one.value.followers for one in index.sources.values()])
        self._damping, sizes = of_lists**-0.5, np.diff(index.offsets())
        self._first_hop = len(features.kinds) * len(sizes) * len(DIRECT)
        firsts = np.arange(0, self._first_hop, len(DIRECT)).reshape(len(features.kinds), -1)
        self._first_signals = np.repeat(firsts, sizes, axis=1)  # by kind and list
        found = index.accounts.value.find(shard.accounts)
        layers = [shard.layer(name).renumbered(found) for name in index.layers]
        self._own = [Terms(one.follows, one.values.get(WEIGHT, NO_WEIGHTS)) for one in layers]
        if features.repeats:
            self._own += _purchase_terms(layers[index.layers.index(index.target)])
        self._log_followers, self._lengths = np.log(self._followers), finder.lists.lengths()
        logs = np.log(of_lists)[finder.lists.items]
        totals = np.bincount(finder.lists.row_of_item(), logs, len(self._lengths))
        self._usual_log = totals / np.maximum(self._lengths, 1)
        self._slots = np.zeros(len(self._followers) + 1, np.uint32)
        self._gathered: dict[range, _Gathered] = {}

    def read_stripe(self, lists: NeighborLists, is_last: bool) -> Iterator[DescribedCandidates]:
        kinds = np.split(lists.spans, len(self._finders))
        of_kind = [lists._replace(spans=spans) for spans in kinds]
        is_finding, space = (
            not self._gathered,
            Workspace.of(self._finder.width // lists.stripes + 1),
        )
        size = BATCH_CANDIDATES // (self._finder.length * len(kinds))
        for batch in batches(self._finder.users, size):
            if is_finding:
                for finder, own in zip(self._finders, of_kind, strict=True):
                    finder.add(batch, own, space)
                if is_last:
                    self._gathered[batch] = self._gather(batch)
            if lists.stripes == 1 or not is_finding:
                self._add_signals(batch, of_kind)
                if is_last:
                    yield self._described(batch, self._gathered.pop(batch))

    def _gather(self, batch: range) -> _Gathered:
        width, kinds = self._finder.width, len(self._finders)
        ranked = [finder.best(batch).ranked(0, len(batch)) for finder in self._finders]
        user, rank, score, key = (np.concatenate(column) for column in zip(*ranked, strict=True))
        kind = np.repeat(np.arange(kinds), [len(one[0]) for one in ranked])
        cells = user * width + account_and_cause(key)[0]
        order = sort_order(cells)  # it is stable, so the plain list gives the cause
        is_first = np.diff(cells[order], prepend=-1) > 0
        slot, firsts = np.empty_like(order), order[is_first]
        slot[order] = np.cumsum(is_first) - 1
        accounts = Csr.from_keys(cells[firsts], len(batch), width)
        sums = np.zeros((len(firsts), self._features.signal_count()), np.float32)
        sums[slot, self._first_hop + kinds * len(SECOND_HOP) + kind] = score
        best = score[np.arange(len(rank)) - rank + 1]
        is_seed = (rank <= _HOP_SEEDS) & (score > 0)
        weights = np.bincount(slot[is_seed], score[is_seed] / best[is_seed], len(firsts))
        seeds = Terms(accounts.where(weights > 0), weights[weights > 0].astype(np.float64))
        plain_rank = np.where(kind[firsts] == 0, rank[firsts], NOT_LISTED)
        return _Gathered(Candidates(accounts, sums, self._slots), key[firsts], plain_rank, seeds)

    def _add_signals(self, batch: range, of_kind: list[NeighborLists]) -> None:
        found, _, _, seeds = self._gathered[batch]
        history = Terms(self._finder.lists.rows(batch.start, batch.stop), self._finder.weights)
        for kind, lists in enumerate(of_kind):
            signals.add_direct(history, lists, self._first_signals[kind], self._damping, found)
            signals.add_second_hop(seeds, lists, self._first_hop + kind * len(SECOND_HOP), found)

    def _described(self, batch: range, gathered: _Gathered) -> DescribedCandidates:
        found, keys, plain_rank, _ = gathered
        sums, account = found.signals, found.accounts.items
        for signal, own in enumerate(self._own, sums.shape[1] - len(self._own)):
            signals.copy_own(
                own._replace(lists=own.lists.rows(batch.start, batch.stop)), signal, found
            )
        followers, lately = self._followers[account], self._features.lately.value[account]
        sums[:, COSINE : self._first_hop : len(DIRECT)] /= np.sqrt(followers)[:, None]
        user = found.accounts.row_of_item() + batch.start
        against = self._log_followers[account] - self._usual_log[user]
        unshared = plain_rank, followers, lately, lately / followers, self._lengths[user], against
        rates = self._finder.rates.take(account) if self._finder.rates else ()
        last = np.column_stack((*rates, *unshared))
        features = np.empty((len(account), 2 * sums.shape[1] + last.shape[1]), np.float32)
        signals.shares_of_highest(found.accounts.starts, sums, features)
        features[:, -last.shape[1] :] = last
        return DescribedCandidates(batch, found.accounts, keys, features)
