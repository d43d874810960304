"""Each user's best suggestions: sum the lists of the history, blend, cap and fill."""

from collections.abc import Iterator
from copy import copy
from typing import NamedTuple

import numpy as np

from cofollow.common.arrays import NOTHING, Array
from cofollow.data.events import WEIGHT
from cofollow.data.shard import BARRED, Shard
from cofollow.kernels.caps import Cap, Caps, causes_of, shortlist, walk
from cofollow.kernels.csr import Csr
from cofollow.kernels.filling import FILLER_SCORE, Fillers
from cofollow.kernels.heaps import Entries, Heaps, account_and_cause, offer_all
from cofollow.kernels.keys import find_sorted
from cofollow.kernels.summing import NO_WEIGHTS, NeighborLists, Users, Workspace, offer_candidates
from cofollow.models.recommending.blending import ListRules, OwnEntries, RepeatScores, blend
from cofollow.models.recommending.histories import ModelIndex, scaled

BATCH_ENTRIES = 1 << 19


class Suggestions(NamedTuple):
    """Whole lists, best first. Users are indexes in the shard, and accounts are ID indexes."""

    shard: Shard
    user: Array
    rank: Array
    account: Array
    score: Array
    cause: Array


def batches(users: range, size: int) -> Iterator[range]:
    size = max(size, 1)
    return (users[at : at + size] for at in range(0, len(users), size))


class Suggester:
    """For one slice of a shard's users."""

    def __init__(self, shard: Shard, sides: ModelIndex, rules: ListRules, own: range | None = None):
        accounts, users = sides.accounts.value, len(shard.users)
        self.shard, self.rules, self.width = shard, rules, len(accounts)
        self.length = max(1, min(rules.top, self.width))
        self.users = range(users) if own is None else own
        self.lists, weights = sides.lists(shard)
        self.weights, self.scale = scaled(self.lists, weights)
        self.blends = rules.again or rules.seen
        is_plain = list(sides.sources) == list(sides.layers) == [sides.target]
        is_plain &= bool(shard.layer(sides.target).values.get(WEIGHT, NO_WEIGHTS).all())
        is_plain &= BARRED not in shard.layers
        self.owned = None if is_plain and not self.blends else sides.owned(shard)
        self.known = self.owned.accounts if self.owned else self.lists
        self.totals = np.zeros(len(self.known.items) if self.blends else 0)
        self.rates = rules.rates.value if rules.rates else None
        if (
            self.owned and self.blends and not sides.sources
        ):  # a baseline, with ties to the followed
            self.totals += accounts.followers[self.known.items] / (2.0**31)
            self.totals += self.owned.weights * rules.again
        self.own_account = np.full(users, -1)
        if not rules.separate_ids:
            self.own_account[:] = accounts.find(shard.users)
        self.allowed = np.ones(self.width, np.bool_)
        if rules.candidates is not None:
            self.allowed = accounts.among(rules.candidates.value)
        self.caps = Caps(
            Cap.of(rules.max_per_category, rules.categories.value if rules.categories else None),
            Cap.of(rules.max_per_because, sides.cause_numbers() if rules.max_per_because else None),
            sides.offsets()[-1],
        )
        if rules.fill:
            self.excluded = self._never_filled()
            popular = self.rates.bestsellers() if self.rates else accounts.most_followed()
            popular = popular[self.allowed[popular]]
            skipped = int(self.excluded.lengths().max(initial=0)) + 1
            self.fillers = Fillers.of(popular, self.width, self.caps.category, skipped)
        self.bestsellers = self.rates.as_bestsellers() if self.rates and rules.fill else None
        self.repeats = RepeatScores.of(self.rates, users) if rules.again else None
        self.heaps: dict[range, Heaps] = {}
        self.shortlist: dict[range, Entries] = {}  # in place of the heaps, under caps

    def afresh(self) -> "Suggester":
        """For the same users and other lists."""
        other = copy(self)
        other.heaps, other.shortlist, other.totals = {}, {}, np.zeros_like(self.totals)
        return other

    def read_stripe(self, lists: NeighborLists | None, is_last: bool) -> Iterator[Suggestions]:
        """Add one stripe of lists. After the last, the suggestions are final."""
        space, size = Workspace.of(self.width // lists.stripes + 1 if lists else 0), self.length
        if self.rules.has_caps():
            room = self.caps.room(causes_of(self._users(self.users)), self.length, self.width)
            size = max(size, int(room.sum()) // max(len(room), 1))
        for batch in batches(self.users, BATCH_ENTRIES // size):
            self.add(batch, lists, space)
            if is_last:
                yield self.finished(batch, self.best(batch))

    def add(self, batch: range, lists: NeighborLists | None, space: Workspace) -> None:
        users = self._users(batch)
        if self.rules.has_caps():
            found = self.shortlist.get(batch, Entries.none())
            if lists:
                found = shortlist(users, lists, space, self.caps, self.length, found)
            self.shortlist[batch] = found
            return
        if batch not in self.heaps:
            self.heaps[batch] = Heaps.empty(len(batch), self.length)
        if lists:
            offer_candidates(users, lists, space, self.heaps[batch])

    def best(self, batch: range) -> Heaps:
        """Once all stripes are added."""
        if not (self.blends or self.rules.has_caps()):
            return self.heaps.pop(batch)
        start, stop = batch.start, batch.stop
        found = self.shortlist.pop(batch, None) or self.heaps.pop(batch).entries()
        if self.blends:
            scale, own = self.scale[start:stop], self._own_entries(start, stop)
            repeats = self.repeats and self.repeats.of_users(start, stop)
            found = blend(found, scale, own, self.rules.seen_boost, repeats)
        best = self.best_of(batch, found)
        if self.bestsellers is not None:
            barred = self.excluded.rows(start, stop), self.own_account[start:stop]
            self.fillers.compete(best, self.bestsellers, *barred)
        return best

    def best_of(self, batch: range, entries: Entries) -> Heaps:
        best = Heaps.empty(len(batch), self.length)
        if self.rules.has_caps():
            walk(entries, self.caps, best)
        else:
            offer_all(best, *entries)
        return best

    def finished(self, batch: range, best: Heaps, is_scaled: bool = False) -> Suggestions:
        start, stop = batch.start, batch.stop
        if self.rules.fill:
            self.fillers.fill(best, self.excluded.rows(start, stop), self.own_account[start:stop])
        row, rank, score, key = best.ranked(0, len(batch))
        account, cause = account_and_cause(key)
        if self.rules.fill:
            score[score <= FILLER_SCORE] = 0
        if len(self.weights) and not (self.blends or is_scaled):
            score *= self.scale[row + start]
        return Suggestions(self.shard, row + start, rank, account, score, cause)

    def scores_of(self, asked: Csr, totals: Array) -> Array:
        """What some users' accounts would score in their lists, once those are finished."""
        users = asked.row_of_item()
        sums = totals * self.scale[users]
        if not self.repeats:
            return np.asarray(sums)
        assert self.owned
        own = self.known.keys(self.width)
        at = find_sorted(np.sort(own), NOTHING, asked.keys(self.width), NOTHING)
        weights = np.append(self.owned.weights[np.argsort(own)], 0)[at]
        scores = self.repeats.scores(
            users, self.repeats.own_parts(users, asked.items, weights), sums
        )
        if self.bestsellers is None:
            return scores
        return np.asarray(np.maximum(scores, self.bestsellers[asked.items]))

    def _users(self, batch: range) -> Users:
        start, stop = batch.start, batch.stop
        history, known = self.lists.rows(start, stop), self.known.rows(start, stop)
        return Users(history, self.weights, known, self.totals, self.own_account[start:stop])

    def _never_filled(self) -> Csr:
        if self.owned is None:
            return self.known.where(np.full(len(self.known.items), not self.rules.repeats))
        return self.known.where(
            self.owned.is_barred | self.owned.has_target & (not self.rules.repeats)
        )

    def _own_entries(self, start: int, stop: int) -> OwnEntries:
        assert self.owned
        rows: Csr = self.known.rows(start, stop)
        span = slice(rows.starts[0], rows.starts[-1])
        columns = (self.known.items, self.totals, *self.owned[1:4])
        own = OwnEntries(rows.row_of_item(), *(column[span] for column in columns))
        kept = np.where(own.has_target, self.rules.again, self.rules.seen)
        kept &= ~self.owned.is_barred[span]
        kept &= self.allowed[own.account] & (own.account != self.own_account[start:stop][own.user])
        return OwnEntries(*(column[kept] for column in own))
