"""The cost of a run at one threshold, to which each step after the counting adds its own."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from cofollow.counting.plans.plan import Plan
from cofollow.counting.threshold.followers import FollowerCounts
from cofollow.spark.runtime import Runtime


@dataclass(frozen=True)
class Forecast:
    """Upper bounds on what a run does once the accounts are broadcast."""

    plans: Sequence[Plan]  # of the queries, and then of those that only filter them
    followers: FollowerCounts
    runtime: Runtime
    rows: Sequence[int]  # that the next step gets, by query
    disk_bytes: int = 0
    fetch_bytes: Counter[str] = field(default_factory=Counter)  # by phase
    phase: str = "pairs"  # in which those rows are made
    solved: int = 0  # list entries that ridge weighs
    summed: int = 0  # list entries that are added up for users

    @classmethod
    def of_counting(
        cls, plans: Sequence[Plan], followers: FollowerCounts, runtime: Runtime
    ) -> "Forecast":
        rows = [plan.size.most_results for plan in plans if not plan.size.query.is_helper]
        disk = sum(plan.cost.shuffle_bytes for plan in plans)
        fetch = Counter(pairs=sum(plan.cost.fetch_bytes for plan in plans))
        return cls(plans, followers, runtime, rows, disk, fetch)

    @property
    def asked_plans(self) -> Sequence[Plan]:
        return self.plans[: len(self.rows)]

    def writing(self, size: int) -> "Forecast":
        return replace(self, disk_bytes=self.disk_bytes + size)

    def fetching(self, phase: str, size: int) -> "Forecast":
        fetch = self.fetch_bytes.copy()
        fetch[phase] += size
        return replace(self, fetch_bytes=fetch)

    def shuffling(self, size: int) -> "Forecast":
        """The rows that the last step makes, in its phase."""
        return self.writing(size).fetching(self.phase, size)


class Costed:
    """What the choice of a threshold must know of a step."""

    def forecast(self, before: Forecast) -> Forecast:
        """The cost up to the end of this step."""
        return before

    def floor(self, users: int) -> int | None:
        """The followers below which no account can be in its result, if that sets the threshold."""
        return None
