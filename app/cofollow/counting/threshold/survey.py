"""Count the work at each candidate threshold, without making any pair."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cofollow.common.arrays import NOTHING, Array
from cofollow.counting.data.product import Query
from cofollow.counting.data.totals import add_up_beside
from cofollow.counting.threshold.followers import FollowerCounts, reused
from cofollow.counting.threshold.qualifying import Qualifying
from cofollow.data.shard import Shard
from cofollow.data.steps import REACH, STEP, in_order
from cofollow.kernels.windows import windows
from cofollow.kernels.work import Sums, row_reach, sum_ordered_work, sum_work
from cofollow.spark.runtime import Runtime

Extra = Callable[[Shard, Qualifying], Array]  # summed over the shards, to save it a pass of its own


class Occurrences(NamedTuple):
    """The work of one query. Each field but the last has an entry for each threshold."""

    occurrences: Array
    increments: Array  # for whole rows, and just the wanted ones
    users: Array  # who follow an account on the left
    heaviest: Array  # the most occurrences of one user
    heaviest_user: Array  # that user's key
    events: Array  # with order: a row for the left side, and one for the right
    reach: Array  # by popularity index: a bound on the length of the account's list

    def plus(self, other: "Occurrences") -> "Occurrences":
        is_heavier = other.heaviest > self.heaviest
        return Occurrences(
            self.occurrences + other.occurrences,
            self.increments + other.increments,
            self.users + other.users,
            np.where(is_heavier, other.heaviest, self.heaviest),
            np.where(is_heavier, other.heaviest_user, self.heaviest_user),
            self.events + other.events,
            self.reach + other.reach,
        )


@dataclass(frozen=True)
class Survey:
    """The work of every query at every candidate threshold, summed over the shards."""

    thresholds: list[int]
    work: list[Occurrences]  # by query
    extra: Array
    shuffled_bytes: int = 0

    def plus(self, other: "Survey") -> "Survey":
        work = [one.plus(two) for one, two in zip(self.work, other.work, strict=True)]
        return Survey(self.thresholds, work, self.extra + other.extra)


def survey_work(
    followers: FollowerCounts,
    qualifying: Qualifying,
    queries: Sequence[Query],
    thresholds: list[int],
    extra: Extra | None,
    runtime: Runtime,
) -> Survey:
    """The histogram cannot tell the work, since it does not know who follows much."""

    lengths = [(len(qualifying[one.left].value) + 1) * one.needs_reach for one in queries]

    def survey_shard(shard: Shard) -> tuple[Survey, Array]:
        work = [_work(shard, query, qualifying, thresholds) for query in queries]
        reach = np.concatenate([one.reach for one in work])
        work = [one._replace(reach=NOTHING) for one in work]
        return Survey(thresholds, work, extra(shard, qualifying) if extra else NOTHING), reach

    def survey() -> Survey:
        follows, spent = followers.follows, runtime.spent()
        partials = follows.shards.map(survey_shard)
        found, reach = add_up_beside(
            partials, Survey.plus, follows.shard_count, sum(lengths), runtime
        )
        assert found
        reaches = np.split(reach, np.cumsum(lengths)[:-1])
        work = [one._replace(reach=own) for one, own in zip(found.work, reaches, strict=True)]
        return Survey(thresholds, work, found.extra, runtime.spent() - spent)

    shapes = tuple(
        (q.left, q.right, q.wanted_rows, q.needs_reach, q.steps, q.by_owner) for q in queries
    )
    return reused(followers.follows, runtime, (shapes, tuple(thresholds), extra), survey)


def _work(shard: Shard, query: Query, qualifying: Qualifying, thresholds: list[int]) -> Occurrences:
    def levels(layer: str) -> Array:
        vocabulary = qualifying[layer].value
        found, by_account = vocabulary.find(shard.accounts), np.zeros(len(shard.accounts), np.uint8)
        known = np.flatnonzero(found >= 0)
        by_account[known] = np.searchsorted(thresholds, vocabulary.followers[found[known]], "right")
        return by_account

    left_levels = levels(query.left)
    right_levels = left_levels if query.is_symmetric else levels(query.right)
    pairs = (_OrderedPairs if query.steps and not query.by_owner else _Pairs)(
        shard, query, right_levels, len(thresholds)
    )
    sums = pairs.sums(left_levels)
    occurrences, increments, heaviest = sums.products, sums.products, sums.largest
    if query.is_mutual:
        occurrences, heaviest = (sums.products - sums.lefts) // 2, heaviest // 2
    if query.wanted_rows is not None:
        is_wanted = query.wanted_rows.value.find(shard.accounts) >= 0
        increments = pairs.sums(left_levels * is_wanted).products
    reach = NOTHING
    if query.needs_reach:
        vocabulary = qualifying[query.left].value
        reach = np.zeros(len(vocabulary) + 1, np.int64)  # the last takes the accounts left out
        reach[vocabulary.find_popular(shard.accounts, len(vocabulary))] = pairs.reach()
    keys = shard.users.keys if len(shard.users) else np.zeros(1, np.int64)
    events = pairs.events(left_levels)
    heaviest_user = keys[sums.largest_user]
    return Occurrences(occurrences, increments, sums.users, heaviest, heaviest_user, events, reach)


class _Pairs:
    """Measures one shard's pairs without making them.

    An account's level is how many of the `count` thresholds it reaches.
    """

    def __init__(self, shard: Shard, query: Query, right_levels: Array, count: int) -> None:
        self.left, self.right = shard.matrix(query.left), shard.matrix(query.right)
        self.query, self.right_levels, self.count = query, right_levels, count

    def sums(self, left_levels: Array) -> Sums:
        return sum_work(self.left, left_levels, self.right, self.right_levels, self.count)

    def reach(self) -> Array:
        partners = np.maximum(self.right.lengths() - self.query.is_symmetric, 0)
        return row_reach(self.left, partners, len(self.right_levels))

    def events(self, left_levels: Array) -> Array:
        return NOTHING


class _OrderedPairs(_Pairs):
    """The same for ordered counts, in which an event pairs only with those soon after it."""

    def __init__(self, shard: Shard, query: Query, right_levels: Array, count: int) -> None:
        super().__init__(shard, query, right_levels, count)
        left, right = shard.layer(in_order(query.left)), shard.layer(in_order(query.right))
        self.left, self.right = left.follows, right.follows
        self.windows = windows(left.values[STEP], left.values[REACH], right.values[STEP])

    def sums(self, left_levels: Array) -> Sums:
        by_event = self.right_levels[self.right.items]
        return sum_ordered_work(self.left, left_levels, self.windows, by_event, self.count)

    def reach(self) -> Array:
        sizes = self.windows[1] - self.windows[0]
        return np.bincount(self.left.items, sizes, len(self.right_levels))

    def events(self, left_levels: Array) -> Array:
        sides = ((self.left, left_levels), (self.right, self.right_levels))
        at_level = [np.bincount(at, own.item_counts(len(at)), self.count + 1) for own, at in sides]
        return np.cumsum(np.array(at_level, np.int64)[:, :0:-1], axis=1)[:, ::-1]
