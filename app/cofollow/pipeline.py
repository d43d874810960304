"""The followed-filter job in five steps. Start reading here."""

from collections.abc import Callable
from typing import Any

from pyspark import RDD

from cofollow.options import Options
from cofollow.reading.follows import Follows
from cofollow.results.audience import audience_table
from cofollow.results.pairs import accounts_table, pairs_table, similar_table
from cofollow.results.qualifying import qualify, read_lookups
from cofollow.results.recommend import recommendations_table
from cofollow.results.setting import ResultTable, Setting
from cofollow.spark.job import Job
from cofollow.spark.measure import begin_phase
from cofollow.threshold.choice import choose_threshold
from cofollow.threshold.costs import CostModel
from cofollow.threshold.followers import count_followers

_TABLES: dict[str, Callable[[Setting, RDD[Any]], ResultTable]] = {
    "pairs": pairs_table,
    "similar": similar_table,
    "recommend": recommendations_table,
    "audience": audience_table,
}


def run(job: Job, follows: Follows, options: Options, watch: bool) -> tuple[Setting, ResultTable]:
    """With `watch`, tasks note highlights for the report as the result streams by."""
    lookups = read_lookups(job, options)

    # 1. Count followers.
    followers = count_followers(job, follows)

    # 2. Pick the threshold from their histogram and the work at each rung.
    costs = CostModel(job, follows, followers, options, lookups.row_count())
    threshold = choose_threshold(costs)

    # 3. Broadcast the qualifying accounts: the head of the table that step 2 already sent.
    setting = qualify(costs, threshold, lookups, watch)
    if options.command == "stats":
        return setting, accounts_table(setting)

    # 4. Filter each user's follows, count pairs and combine with reduceByKey.
    counts = count_pairs(setting)

    # 5. Apply the co-followed threshold and score. The kernels do what they can of this in step 4.
    return setting, _TABLES[options.command](setting, counts)


def count_pairs(setting: Setting) -> RDD[Any]:
    """Every pair's count, or where lists are wanted, just each account's best."""
    begin_phase("pairs")
    plan, request = setting.plan, setting.request
    count = plan.best_neighbors if request.top else plan.count_pairs
    return count(setting.follows.shards, request)
