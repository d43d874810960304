"""Run the pipeline on training follows for each score and threshold, and judge the lists."""

from dataclasses import replace
from itertools import product
from typing import Any

from cofollow.options import Options
from cofollow.pipeline import count_pairs
from cofollow.reading.follows import Follows
from cofollow.results import holdout, metrics
from cofollow.results.qualifying import Lookups, qualify
from cofollow.results.setting import Setting
from cofollow.spark.job import Job
from cofollow.spark.measure import begin_phase
from cofollow.threshold.choice import choose_threshold
from cofollow.threshold.costs import CostModel
from cofollow.threshold.followers import count_followers


def compare_models(
    job: Job, follows: Follows, test: Follows | None, options: Options, watch: bool
) -> tuple[Setting, list[dict[str, Any]]]:
    """The first model's setting, and a row of metrics for each model and the baseline."""
    begin_phase("split")
    if test:
        split = holdout.join_with_test(job, follows, test)
    else:
        split = holdout.split_by_seed(follows, options.holdout, options.seed)
    test_users = metrics.count_test_users(split)
    train = holdout.training_follows(follows, split)
    followers = count_followers(job, train)
    baseline = metrics.judge_baseline(job, train, followers, split, options.top, test_users)
    settings: list[Setting] = []
    rows = []
    for score, threshold in product(options.score, options.min_followers or [0]):
        one = replace(options, score=(score,), min_followers=(threshold,) if threshold else ())
        costs = CostModel(job, train, followers, one, None)
        setting = qualify(costs, choose_threshold(costs), Lookups(), watch and not settings)
        rows.append(metrics.judge_lists(setting, count_pairs(setting), test_users))
        job.charge(setting.threshold.chosen.still_to_write)
        settings.append(setting)
    settings[0].facts["predicted_disk_bytes"] = job.spent()
    return settings[0], [*rows, baseline]
