"""`--learn`: a validation run makes a model of some training rows, and the rest teach a ranker."""

from dataclasses import replace

from cofollow import pipeline
from cofollow.common.errors import CofollowError
from cofollow.common.record import Learning
from cofollow.models.learning import examples
from cofollow.models.learning.candidates import FeatureIndex, candidates_of_a_kind, feature_names
from cofollow.models.learning.examples import MOST_USERS, Examples, Sample
from cofollow.models.learning.fitting import fit_trees
from cofollow.models.learning.ranker import TreeRanker
from cofollow.models.recommending import holdout, metrics
from cofollow.models.recommending.fitting import AccountLists, fit
from cofollow.models.recommending.model import Model
from cofollow.options.counting import ListOptions, ThresholdOptions
from cofollow.pipeline import Counted
from cofollow.reading.inputs import Inputs
from cofollow.spark.measure import begin_phase


def with_ranker(plain: Model, counted: Counted, options: ListOptions) -> tuple[Model, Learning]:
    """The plain model, if no ranker beats it."""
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

    def gather(validation: Counted) -> Examples | None:
        own, uncapped = validation.inputs, replace(options, max_per_category=None)
        sampled = sizes._replace(users=MOST_USERS)
        model = fit(AccountLists.of(validation), own, uncapped, sampled, runtime)
        tested = metrics.test_histories(own.histories, own.target, not options.repeats)
        described = features(model, own, None if since is None else now - period)
        return examples.collect_examples(model, described, tested, sample)

    # The whole run's cost was checked, with this in it.
    same = ThresholdOptions(
        min_followers=counted.threshold.value, plan=counted.workload.options.plan
    )
    workload = replace(counted.workload, options=same, later_disk=lambda *_: 0, extra=None)
    try:
        own = Inputs.of(rest, reading, inputs.lookups, runtime, now)
        found = pipeline.run(own, workload, runtime, lambda _: None, gather)
    except CofollowError as error:
        if error.kind != "empty_result":
            raise
        found = None
    begin_phase("learning")
    trees, record = fit_trees(found, names, options.top, options.seed)
    ranker = trees and TreeRanker(features(plain, inputs, since), trees)
    return replace(plain, ranker=ranker), record
