"""Rules such as "A and B, so C": the followed filter, again within each set's own users.

A task owns some accounts, and holds all that their users follow. Counting among the users of a set
gives every rule with that set on its left. A frequent one makes a larger set, if its account is the
most popular there, so each set is made once. No set is ever shuffled.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from cofollow.common.arrays import Array
from cofollow.common.errors import CofollowError
from cofollow.common.evidence import least_confidence
from cofollow.counting.data.product import Product
from cofollow.counting.plans.blocks import BlocksPlan, Loaded
from cofollow.counting.plans.planner import PlannedProduct
from cofollow.counting.threshold.forecast import Forecast
from cofollow.counting.threshold.histogram import ROUND_NUMBERS
from cofollow.kernels.cells import Cells, count_cells
from cofollow.kernels.csr import Csr
from cofollow.kernels.narrowing import owners_of_cells, users_of_cells
from cofollow.kernels.user_lists import UserLists
from cofollow.pipeline import Counted, Step
from cofollow.spark.dataset import Dataset
from cofollow.spark.measure import begin_phase

MOST_RULES = 10_000_000  # that reach the floor, whatever their confidence
RULES_BUDGET = 100_000
NO_FLOOR = "Pass a lower --max-length, as no round floor both fits and keeps a rule."
_USERS_FOR_A_RESULT = 16  # of the larger sets that are made at a time, for each row of a batch


class RuleBlock(NamedTuple):
    """Some rules, as arrays.

    By ID index. An antecedent is a sorted row, which a shorter one ends with -1.
    """

    antecedent: Array
    consequent: Array
    counts: Array
    antecedent_counts: Array
    users: Array  # behind the baskets; the count, where they are not known
    sample_sizes: Array  # the count, but less where users repeat

    @classmethod
    def joined(cls, blocks: Sequence["RuleBlock"], length: int) -> "RuleBlock":
        none = np.empty((0, length - 1), np.int32), *np.empty((4, 0), np.int32), np.empty(0)
        return cls(*map(np.concatenate, zip(none, *blocks, strict=True)))

    @property
    def confidence(self) -> Array:
        return np.asarray(self.counts / self.antecedent_counts)

    def take(self, rows: Array | slice) -> "RuleBlock":
        return RuleBlock(*(column[rows] for column in self))

    def strengths(self) -> Array:
        return least_confidence(self.confidence, self.sample_sizes)

    def ties(self) -> list[Array]:
        """Between rules of one strength, the higher count comes first, and then the smaller IDs."""
        return [-self.counts, *self.antecedent.T, self.consequent]

    def strongest_first(self) -> "RuleBlock":
        return self.take(np.lexsort((*self.ties()[::-1], -self.strengths())))


class FoundRules(NamedTuple):
    """The result of the search: the rules, and the least count that they have."""

    blocks: Dataset[RuleBlock]
    floor: int
    may_be_longer: bool = False  # whether the limit on their length may have cut some
    keeps_none: bool = False  # whether the budget raised the floor past every rule


class _Sets(NamedTuple):
    """Frequent sets of accounts, all of one length, with the users who have each."""

    accounts: Array  # a row of popularity indexes for each, with the most popular last
    counts: Array
    users: Csr


@dataclass(frozen=True)
class RuleFinding(Step):
    """Make the `FoundRules`. With neither a count nor a support, a budget picks their floor."""

    min_count: int | None
    min_users: int
    min_support: float | None
    min_confidence: float
    max_length: int

    def floor(self, users: int) -> int | None:
        """The decimal spelling is exact where the float is not."""
        if self.min_support is None:
            return self.min_count
        return max(1, math.ceil(Fraction(str(self.min_support)) * users))

    def forecast(self, before: Forecast) -> Forecast:
        """The follows are read twice, as the rules are counted before they are made."""
        cost = before.plans[0].cost
        after = before.fetching("pairs", cost.fetch_bytes if cost.is_shared else cost.reread_bytes)
        return replace(after, rows=[MOST_RULES])

    def run(self, counted: Counted) -> Counted:
        least = 1 if counted.workload.options.thresholds_given() else counted.threshold.value
        return counted.having_made(_find_rules(counted.planned[0], self, least))


def _find_rules(planned: PlannedProduct, limits: RuleFinding, least_default: int) -> FoundRules:
    """One pass only counts the rules, to pick the floor or refuse it. The second makes them."""
    begin_phase("pairs")
    product, plan = planned.product, planned.plan
    assert isinstance(plan, BlocksPlan)
    populations = product.by_segment.users.tolist() if product.segments else [product.scorer.users]
    by_segment = [limits.floor(users) or 0 for users in populations]
    given = min(one for one, users in zip(by_segment, populations, strict=True) if users)
    lowest = given or max(2, least_default)
    if not product.left.size:
        return FoundRules(planned.runtime.distribute([]), lowest)
    in_tasks = plan.shuffled(product, planned.shards, planned.runtime)
    search = _Search(product, limits, np.array(by_segment), plan.size.batch)
    floors = [lowest, *(one for one in ROUND_NUMBERS if one > lowest)]
    most = MOST_RULES if given else RULES_BUDGET
    tallies = in_tasks(lambda own: (search.tally(task, floors, most) for task in own))
    every, longest = tallies.reduce(np.add, np.zeros((2, len(floors))))
    floor = floors[at := int(np.argmax(every <= most))]
    if given and floor > given:
        cure = f"Pass --min-count {floor}, which fits, or a lower --max-length."
        raise CofollowError(
            f"More than {MOST_RULES:,} rules have a count of at least {given:,}, and that is the "
            f"limit. {cure if every[at] else NO_FLOOR}",
            "over_budget",
        )
    blocks = in_tasks(lambda own: (one for task in own for one in search.rules(task, floor)))
    # Each set within a frequent one is frequent too, and gives a rule for each of its accounts.
    may_be_longer = longest[at] >= (limits.max_length + 1) * limits.max_length
    return FoundRules(blocks, floor, may_be_longer, floor > lowest and not every[at])


@dataclass(frozen=True)
class _Search:
    """One task's search for frequent sets, each of which it extends by one account at a time."""

    product: Product
    limits: RuleFinding
    segment_floors: Array  # as --min-support is a share of each segment's own users
    batch: int

    @property
    def length(self) -> int:
        return self.limits.max_length

    def tally(self, task: Loaded, floors: list[int], most: int) -> Array:
        """The rules at each floor, and the longest among them.

        Past `most`, a floor is given up, which bounds the time.
        """
        reaching = np.zeros((2, len(floors)), np.int64)

        def floor() -> int:
            return floors[np.argmax(reaching[0] <= most)]

        for sets, cells in self._frequent(task, floor):
            levels = np.searchsorted(floors, cells.counts, "right") - 1
            found = np.cumsum(np.bincount(levels, minlength=len(floors))[::-1])[::-1]
            reaching[0] += found
            if sets.accounts.shape[1] + 1 == self.length:
                reaching[1] += found
        return reaching

    def rules(self, task: Loaded, floor: int) -> Iterator[RuleBlock]:
        id_index, limits = self.product.left.vocabulary.by_popularity, self.limits
        for sets, cells in self._frequent(task, lambda: floor):
            cells = cells.where(cells.counts / sets.counts[cells.row] >= limits.min_confidence)
            users, sizes = self._users_behind(sets, cells, task[2].lists)
            antecedents = np.full((len(cells.row), self.length - 1), -1, np.int32)
            antecedents[:, : sets.accounts.shape[1]] = np.sort(id_index[sets.accounts[cells.row]])
            counts = cells.counts.astype(np.int32), sets.counts[cells.row].astype(np.int32)
            found = RuleBlock(
                antecedents, id_index[cells.column], *counts, users.astype(np.int32), sizes
            )
            if (is_shared := users >= limits.min_users).any():
                yield found.take(is_shared)

    def _users_behind(self, sets: _Sets, cells: Cells, lists: UserLists) -> tuple[Array, Array]:
        """Each cell's distinct users, and the size of a sample that would be as good."""
        if not (self.product.query.carries_owners and len(cells.row)):
            return cells.counts, cells.counts.astype(np.float64)
        baskets = (users_of_cells(sets.users, lists, cells.where(at)) for at in self._turns(cells))
        found = [owners_of_cells(one, lists) for one in baskets]
        users, squares = map(np.concatenate, zip(*found, strict=True))
        return users, cells.counts**2 / squares

    def _turns(self, cells: Cells) -> list[Array]:
        """Some cells at a time, whose users fit a task."""
        turns = np.cumsum(cells.counts) // (_USERS_FOR_A_RESULT * self.batch)
        return np.split(np.arange(len(turns)), np.flatnonzero(np.diff(turns)) + 1)

    def _frequent(self, task: Loaded, floor: Callable[[], int]) -> Iterator[tuple[_Sets, Cells]]:
        """Sets, with the other accounts that enough of their users follow. The floor may rise."""
        (rows, _, (followers, lists, *_)), side = task, self.product.left

        def counted(sets: _Sets) -> Iterator[Cells]:
            """When the floor rises, it starts afresh without the sets that fall below."""
            row, least = 0, 0
            while least < floor():
                widths = side.size * (sets.counts >= (least := floor()))
                for cells in count_cells(sets.users, lists, widths, least, self.batch, row):
                    yield cells
                    if least < floor():
                        row = int(cells.row[-1]) + 1
                        break

        def within(sets: _Sets) -> Iterator[tuple[_Sets, Cells]]:
            for cells in counted(sets):
                is_other = (sets.accounts[cells.row] != cells.column[:, None]).all(axis=1)
                segments = self.product.segments_of(
                    side, side.vocabulary.by_popularity[cells.column]
                )
                least = np.maximum(self.segment_floors[segments], floor())
                cells = cells.where(is_other & (cells.counts >= least))
                yield sets, cells
                if sets.accounts.shape[1] + 1 < self.length:
                    yield from larger(sets, cells)

        def larger(sets: _Sets, cells: Cells) -> Iterator[tuple[_Sets, Cells]]:
            cells = cells.where(cells.column < sets.accounts[cells.row, -1])
            for at in self._turns(cells):
                if len((some := cells.where(at[cells.counts[at] >= floor()])).row):
                    accounts = np.column_stack((sets.accounts[some.row], some.column))
                    users = users_of_cells(sets.users, lists, some)
                    yield from within(_Sets(accounts, some.counts, users))

        counts = side.vocabulary.followers[side.vocabulary.by_popularity[rows]]
        return within(_Sets(rows[:, None], counts, followers))
