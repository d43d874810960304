"""Make a model of neighbour lists, whether they were just counted or were stored."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from cofollow.counting.data.product import Neighbors
from cofollow.counting.threshold.forecast import Forecast
from cofollow.counting.threshold.qualifying import Qualifying
from cofollow.data.interactions import HistorySizes
from cofollow.kernels.scores import RIDGE, Scorer
from cofollow.models.recommending.blending import ListRules, Rates
from cofollow.models.recommending.histories import ModelIndex
from cofollow.models.recommending.lists import ListPartitioning, lists_disk, summing_fetch
from cofollow.models.recommending.model import Model
from cofollow.options.counting import ListOptions
from cofollow.pipeline import Counted, Step
from cofollow.reading.inputs import Inputs
from cofollow.spark.dataset import Dataset
from cofollow.spark.runtime import Runtime


class AccountLists(NamedTuple):
    """The neighbour lists that a model is made of, with their accounts.

    There are lists for each scorer in turn, and under it for each action.
    """

    accounts: Qualifying
    lists: Sequence[Dataset[Neighbors]] = ()
    scorers: Sequence[Scorer] = ()
    entries: int = 0  # at most
    are_rounded: bool = False  # to float32, as ridge weights are
    rates: Rates | None = None  # if they were counted, for repeats
    length: int | None = None  # of a full list

    @classmethod
    def of(cls, counted: Counted) -> "AccountLists":
        scorers = [one.scorer for one in counted.products[:: len(counted.qualifying)]]
        entries = sum(counted.threshold.chosen.forecast.rows)
        are_rounded = all(one.query.score == RIDGE for one in counted.products)
        rates = counted.made(Rates) if counted.inputs.rules.repeats else None
        length = counted.products[0].query.top
        return cls(counted.qualifying, counted.pairs, scorers, entries, are_rounded, rates, length)

    def summable(self) -> Iterator[Dataset[Neighbors]]:
        """The lists, less what `Scorer.share_cut_off` takes from the full ones."""
        scorers = (one for one in self.scorers for _ in self.accounts)
        for lists, scorer in zip(self.lists, scorers, strict=True):
            share = scorer.share_cut_off(self.length)
            yield lists.map(partial(_cut_off, self.length, share)) if share else lists


def _cut_off(length: int | None, share: float, block: Neighbors) -> Neighbors:
    ends = np.flatnonzero(np.diff(block.account, append=-1)) + 1
    lengths = np.diff(ends, prepend=0)
    cuts = share * block.score[ends - 1] * (lengths == length)
    return block._replace(score=block.score - np.repeat(cuts, lengths))


@dataclass(frozen=True)
class Summing(Step):
    """Make the `Model`, and shuffle its lists. Users sum them when their suggestions are read."""

    inputs: Inputs
    options: ListOptions
    length: int  # of a list
    sizes: HistorySizes | None = None  # of the users who will be served, if not all are

    def forecast(self, before: Forecast) -> Forecast:
        options, histories, size = self.options, self.inputs.histories, before.plans[0].size
        after = before.shuffling(lists_disk(before, options.learn))
        if options.max_per_category:
            after = after.writing(before.runtime.broadcast_bytes(4 * size.columns + 500))
        rules = ListRules(
            options.top,
            False,
            max_per_category=options.max_per_category,
            max_per_because=options.max_per_because,
        )
        users = max(size.users, 1)
        held = users * rules.held_bytes(histories.rows / users, size.columns)
        after = after.fetching("summing", summing_fetch(before, options.learn, histories, held))
        summed = sum(plan.size.summed_entries(self.length) for plan in before.asked_plans)
        return replace(after, summed=summed)

    def run(self, counted: Counted) -> Counted:
        found, sizes = AccountLists.of(counted), self.sizes or counted.history_sizes()
        return counted.having_made(fit(found, self.inputs, self.options, sizes, counted.runtime))


def fit(
    found: AccountLists, inputs: Inputs, options: ListOptions, sizes: HistorySizes, runtime: Runtime
) -> Model:
    histories, accounts = inputs.histories, found.accounts[inputs.target]
    labels = inputs.lookups.categories if options.max_per_category else None
    rules = ListRules(
        options.top,
        not histories.users_are_accounts(),
        inputs.lookups.candidates,
        repeats=options.repeats,
        again=options.repeats,
        rates=runtime.broadcast(found.rates) if options.repeats and found.rates else None,
        seen=len(histories.layers) > 1,
        fill=options.fill,
        categories=runtime.broadcast(labels.numbers(accounts.value.ids)) if labels else None,
        max_per_category=options.max_per_category,
        max_per_because=options.max_per_because,
    )
    model = Model(
        ModelIndex(found.accounts, inputs.target, accounts, histories.layers), rules, sizes
    )
    if not found.lists:
        return model.baseline()
    kinds, (*offsets, size) = len(found.scorers), model.index.offsets()
    offsets = [kind * size + offset for kind in range(kinds) for offset in offsets]
    unit = max(scorer.sum_unit(sizes.longest) for scorer in found.scorers)
    partitioning = ListPartitioning.of(size * kinds, found.entries, unit, options.learn, runtime)
    if found.are_rounded and not rules.has_caps():  # a third less to shuffle, hold and read
        partitioning = replace(partitioning, amount_type=np.float32)
    lists = partitioning.shuffled(runtime, list(found.summable()), offsets)
    runtime.end_counting()
    return replace(model, lists=lists)
