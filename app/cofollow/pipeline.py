"""The followed-filter job in five steps. Start reading here."""

from dataclasses import replace
from itertools import product
from typing import Any

from cofollow.options import Options
from cofollow.reading.follows import Follows
from cofollow.results import evaluate, holdout
from cofollow.results.audience import audience_table, refuse_unknown_likes
from cofollow.results.pairs import accounts_table, pairs_table, similar_table
from cofollow.results.recommend import recommendations_table
from cofollow.results.setting import ResultTable, Setting
from cofollow.results.setup import Lookups, read_lookups, settle
from cofollow.spark.job import Job
from cofollow.spark.measure import begin_phase
from cofollow.threshold.choice import choose_threshold
from cofollow.threshold.costs import CostModel
from cofollow.threshold.followers import Followers, count_followers

_FROM_COUNTS = {"pairs": pairs_table, "audience": audience_table}
_FROM_LISTS = {"similar": similar_table, "recommend": recommendations_table}


def run(job: Job, follows: Follows, options: Options, watch: bool) -> tuple[Setting, ResultTable]:
    """With `watch`, tasks note highlights for the report as the result streams by."""
    lookups = read_lookups(job, options)
    followers = count_followers(job, follows)  # 1. Count followers.
    setting = _filter(job, follows, followers, options, lookups, watch)  # 2 and 3, below.
    if options.command == "stats":
        return setting, accounts_table(setting)
    if options.command == "audience":
        refuse_unknown_likes(setting)

    # 4. Filter each user's follows, count pairs and combine with reduceByKey.
    # 5. Apply the co-followed threshold and score. Plans do both as early as they can.
    begin_phase("pairs")
    if options.command in _FROM_COUNTS:
        counts = setting.plan.count_pairs(follows.shards, setting.request)
        return setting, _FROM_COUNTS[options.command](setting, counts)
    lists = setting.plan.best_neighbors(follows.shards, setting.request)
    return setting, _FROM_LISTS[options.command](setting, lists)


def _filter(
    job: Job,
    follows: Follows,
    followers: Followers,
    options: Options,
    lookups: Lookups,
    watch: bool,
) -> Setting:
    # 2. Pick the threshold from the histogram and the work at each rung.
    threshold = choose_threshold(CostModel(job, follows, followers, options, lookups.row_count()))
    # 3. Broadcast the qualifying accounts. They head the table that step 2 sent to count the work.
    qualifying = threshold.survey.table
    return settle(job, follows, followers, options, threshold, qualifying, lookups, watch)


def compare_models(
    job: Job, follows: Follows, test: Follows | None, options: Options, watch: bool
) -> tuple[Setting, list[dict[str, Any]]]:
    """Run the same steps on training follows for each score and threshold, and judge the lists."""
    begin_phase("split")
    if test:
        split = holdout.join_with_test(job, follows, test)
    else:
        split = holdout.split_by_seed(follows, options.holdout, options.seed)
    test_users = evaluate.count_test_users(split)
    train = holdout.training_follows(follows, split)
    followers = count_followers(job, train)
    settings: list[Setting] = []
    rows = []
    for score, threshold in product(options.score, options.min_followers or [0]):
        one = replace(options, score=(score,), min_followers=(threshold,) if threshold else ())
        setting = _filter(job, train, followers, one, Lookups(), watch and not settings)
        begin_phase("pairs")
        if not settings:
            baseline = evaluate.judge_baseline(setting, split, test_users)
        lists = setting.plan.best_neighbors(train.shards, setting.request)
        rows.append(evaluate.judge_lists(setting, lists, test_users))
        job.charge(setting.threshold.chosen.still_to_write)
        settings.append(setting)
    settings[0].facts["predicted_disk_bytes"] = job.spent()
    return settings[0], [*rows, baseline]
