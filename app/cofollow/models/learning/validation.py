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
from cofollow.models.learning.fitting import FEWEST_USERS, fit_trees
from cofollow.models.learning.ranker import TreeRanker
from cofollow.models.recommending import holdout, metrics
from cofollow.models.recommending.fitting import Summing
from cofollow.models.recommending.model import Model
from cofollow.models.recommending.rates import CountingRates
from cofollow.options.counting import ThresholdOptions
from cofollow.options.reading import HistoryOptions
from cofollow.pipeline import Counted, Step
from cofollow.reading.inputs import Inputs, Log
from cofollow.spark.measure import begin_phase
from cofollow.steps.ridge import Ridge

_MOST_HELD_OUT_STEPS = 4  # of each user, as each takes a validation run


class Learned(NamedTuple):
    """The model after validation, with a ranker if that did better, and the record of the trial."""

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
        sent = lately + broadcast_bytes(followers, 1, runtime)
        runs = _validation_runs(self.summing.inputs.options, followers.users)
        return before.writing(runs * (again + sent) + sent)

    def run(self, counted: Counted) -> Counted:
        return counted.having_made(_learned(counted, self.summing))


def _holds_out_steps(reading: HistoryOptions) -> bool:
    """Whether users' last steps are held out, in place of a last period or of random follows."""
    if reading.time_column is None or reading.sequence:
        return reading.sequence or reading.order_column is not None
    return reading.purpose.repeats and not reading.given("recent", "half_life", "basket_column")


def _validation_runs(reading: HistoryOptions, users: int) -> int:
    """At most. With few users, each further run holds out the step before."""
    has_room = FEWEST_USERS <= users < MOST_USERS
    return _MOST_HELD_OUT_STEPS if has_room and _holds_out_steps(reading) else 1


def _learned(counted: Counted, summing: Summing) -> Learned:
    plain, options = counted.made(Model), summing.options
    inputs, runtime, log = counted.inputs, counted.runtime, counted.inputs.log
    begin_phase("learning")
    reading, action, sizes = inputs.options, inputs.options.target_action, log.by_user.sizes()
    kinds = tuple(one.query.score for one in counted.products[:: len(counted.qualifying)])
    names = feature_names(plain.index, kinds, options.repeats)
    candidates = len(kinds) * candidates_of_a_kind(kinds, options.top)
    runs, since, period = _validation_runs(reading, counted.followers.users), None, 0
    sample = Sample.of(sizes.users, len(names), candidates, options.seed)
    held_out, now = sample.by_hash(action), inputs.rules.now
    if reading.time_column is not None:
        since = sample.last_period(log.by_user)
        held_out, period = holdout.from_time(since), now - since
    moment = None if _holds_out_steps(reading) else since
    if _holds_out_steps(reading):
        held_out = sample.last_steps(action)
    elif since is not None:
        now = since

    def features(model: Model, own: Inputs, since: int | None) -> FeatureIndex:
        lately = examples.lately(own.log.by_user, model.index.accounts, since, runtime)
        return FeatureIndex(model.index, kinds, options.repeats, runtime.broadcast(lately))

    def validated(rest: Log) -> list[Examples]:
        own = Inputs.of(rest, reading, inputs.lookups, runtime, now)
        uncapped = replace(options, max_per_category=None)
        sampled = sizes._replace(users=MOST_USERS)
        steps: list[Step] = [one for one in counted.workload.steps if isinstance(one, Ridge)]
        steps += [CountingRates(own)] * options.repeats
        steps.append(Summing(own, uncapped, summing.length, sampled))
        same = ThresholdOptions(
            min_followers=counted.threshold.value, plan=counted.workload.options.plan
        )
        workload = replace(counted.workload, steps=steps, options=same, extra=None)
        model = pipeline.run(own, workload, runtime, lambda _: None).made(Model)
        tested = metrics.test_histories(own.histories, own.target, not options.repeats)
        described = features(model, own, None if since is None else now - period)
        return examples.collect_examples(model, described, tested, sample)

    found: list[Examples] = []
    try:
        for run in range(1, runs + 1):
            log = holdout.split(log, held_out, action, runtime, moment)
            found += validated(log)
            if sum(len(one.draws) for one in found) * (run + 1) / run > sample.most:
                break  # the driver has no room for another
    except CofollowError as error:
        if error.kind != "empty_result":
            raise
    begin_phase("learning")
    trees, record = fit_trees(Examples.joined(found), names, options.top, options.seed)
    ranker = trees and TreeRanker(features(plain, inputs, since), trees)
    return Learned(replace(plain, ranker=ranker), record)
