"""`--learn`: a validation run makes a model of some training rows, and the rest teach a ranker."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from cofollow import pipeline
from cofollow.common.errors import CofollowError
from cofollow.common.record import Learning
from cofollow.counting.data.totals import adding_disk
from cofollow.counting.threshold.forecast import Forecast
from cofollow.counting.threshold.qualifying import broadcast_bytes
from cofollow.models.learning import examples
from cofollow.models.learning.candidates import FeatureIndex, candidates_of_a_kind, feature_names
from cofollow.models.learning.examples import MOST_USERS, Examples, Sample
from cofollow.models.learning.fitting import fit_trees
from cofollow.models.learning.ranker import TreeRanker
from cofollow.models.recommending import holdout, metrics
from cofollow.models.recommending.fitting import Summing
from cofollow.models.recommending.model import Model
from cofollow.options.counting import ThresholdOptions
from cofollow.pipeline import Counted, Step
from cofollow.reading.inputs import Inputs
from cofollow.spark.measure import begin_phase
from cofollow.steps.ridge import Ridge


class Learned(NamedTuple):
    model: Model  # the plain one, if no ranker beats it
    record: Learning


@dataclass(frozen=True)
class Ranking(Step):
    """After `Summing`, make the `Learned` model."""

    summing: Summing

    def forecast(self, before: Forecast) -> Forecast:
        """A validation run repeats it all on fewer rows. Each broadcasts what is lately popular."""
        plans, followers, runtime = before.asked_plans, before.followers, before.runtime
        size, listed = plans[0].size, sum(plan.size.all_accounts + 1 for plan in plans)
        adding = adding_disk(size.shards, listed, len(plans) * followers.follows.rows)
        again = before.disk_bytes + followers.shuffled_bytes + adding  # in its survey
        lately = adding + runtime.broadcast_bytes(8 * size.columns + 500)
        return before.writing(again + 2 * (lately + broadcast_bytes(followers, 1, runtime)))

    def run(self, counted: Counted) -> Counted:
        return counted.having_made(_learned(counted, self.summing))


def _learned(counted: Counted, summing: Summing) -> Learned:
    plain, options = counted.made(Model), summing.options
    inputs, runtime, log = counted.inputs, counted.runtime, counted.inputs.log
    begin_phase("learning")
    reading, action, sizes = inputs.options, inputs.options.target_action, log.by_user.sizes()
    kinds = tuple(one.query.score for one in counted.products[:: len(counted.qualifying)])
    names = feature_names(plain.index, kinds)
    candidates = len(kinds) * candidates_of_a_kind(kinds, options.top)
    sample, since, period = Sample.of(sizes.users, len(names), candidates, options.seed), None, 0
    held_out, now = sample.by_hash(action), inputs.now
    if reading.time_column is not None:
        since = sample.last_period(log.by_user)
        held_out, period = holdout.from_time(since), inputs.now - since
    if reading.sequence or (reading.order_column is not None and since is None):
        held_out = sample.last_steps(action)
    elif since is not None:
        now = since
    rest = holdout.split(log, held_out, action, runtime, None if reading.sequence else since)

    def features(model: Model, own: Inputs, since: int | None) -> FeatureIndex:
        lately = examples.lately(own.log.by_user, model.index.accounts, since, runtime)
        return FeatureIndex(model.index, kinds, runtime.broadcast(lately))

    def validated() -> Examples | None:
        own = Inputs.of(rest, reading, inputs.lookups, runtime, now)
        uncapped = replace(options, max_per_category=None)
        sampled = sizes._replace(users=MOST_USERS)
        steps: list[Step] = [one for one in counted.workload.steps if isinstance(one, Ridge)]
        steps.append(Summing(own, uncapped, summing.length, sampled))
        same = ThresholdOptions(
            min_followers=counted.threshold.value, plan=counted.workload.options.plan
        )
        workload = replace(counted.workload, steps=steps, options=same, extra=None)
        model = pipeline.run(own, workload, runtime, lambda _: None).made(Model)
        tested = metrics.test_histories(own.histories, own.target, not options.repeats)
        described = features(model, own, None if since is None else now - period)
        return examples.collect_examples(model, described, tested, sample)

    try:
        found = validated()
    except CofollowError as error:
        if error.kind != "empty_result":
            raise
        found = None
    begin_phase("learning")
    trees, record = fit_trees(found, names, options.top, options.seed)
    ranker = trees and TreeRanker(features(plain, inputs, since), trees)
    return Learned(replace(plain, ranker=ranker), record)
