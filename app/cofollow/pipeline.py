"""The followed-filter job in five steps. Start reading here."""

from dataclasses import dataclass
from typing import Protocol, TypeVar

from cofollow.counting.data.interactions import HistorySizes
from cofollow.counting.data.product import Product
from cofollow.counting.plans.min_users import with_enough_users
from cofollow.counting.plans.planner import PlannedProduct
from cofollow.counting.threshold.choice import Threshold, choose_threshold
from cofollow.counting.threshold.costs import Workload
from cofollow.counting.threshold.followers import FollowerCounts, count_followers
from cofollow.counting.threshold.qualifying import Qualifying, broadcast_qualifying
from cofollow.reading.inputs import Inputs
from cofollow.spark.runtime import Runtime

Outcome = TypeVar("Outcome", covariant=True)


@dataclass(frozen=True)
class Counted:
    """What the first four steps hand to the fifth."""

    inputs: Inputs
    followers: FollowerCounts
    threshold: Threshold
    qualifying: Qualifying
    counts: list[PlannedProduct]  # one for each of the command's queries
    runtime: Runtime

    def history_sizes(self) -> HistorySizes:
        if self.inputs.histories is not self.inputs.model:
            return self.inputs.histories.sizes()
        followers = self.followers
        follows = sum(one.follows_from(1) for one in followers.histograms.values())
        return HistorySizes(followers.users, followers.most_follows, follows / followers.users)


class Steps(Protocol[Outcome]):
    """What a command decides."""

    def workload(self, inputs: Inputs, followers: FollowerCounts, runtime: Runtime) -> Workload: ...

    def finish(self, counted: Counted) -> Outcome: ...


def run(command: Steps[Outcome], inputs: Inputs, runtime: Runtime) -> Outcome:
    follows = inputs.model

    # 1. Count each account's followers.
    followers = count_followers(follows, runtime)

    # 2. Pick the threshold, from their histogram and the work that each candidate would leave.
    workload = command.workload(inputs, followers, runtime)
    threshold = choose_threshold(followers, workload, runtime)

    # 3. Broadcast the accounts that reach it.
    qualifying = broadcast_qualifying(followers, threshold.value, runtime)

    # 4. Filter each user's follows, count pairs and combine with reduceByKey, on the cheapest plan.
    counts = [
        PlannedProduct(
            Product.of(query, qualifying, followers.users), plan, follows.shards, runtime
        )
        for query, plan in zip(workload.queries, threshold.chosen.plans, strict=True)
    ]
    counts = with_enough_users(counts)

    # 5. Turn the counts into the command's result.
    return command.finish(Counted(inputs, followers, threshold, qualifying, counts, runtime))
