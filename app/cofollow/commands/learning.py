"""`--learn`: run the five steps on part of the training rows, and learn from the rest."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from cofollow import pipeline
from cofollow.common.errors import CofollowError
from cofollow.common.record import Learning
from cofollow.counting.data.interactions import HistorySizes
from cofollow.counting.threshold.costs import Workload
from cofollow.counting.threshold.followers import FollowerCounts
from cofollow.models.learning import examples
from cofollow.models.learning.candidates import FeatureIndex, feature_names
from cofollow.models.learning.examples import Examples, Sample
from cofollow.models.learning.fitting import fit
from cofollow.models.learning.ranker import DescribedLists, RerankedLists
from cofollow.models.recommending import holdout, metrics
from cofollow.models.recommending.models import Model, SummedLists
from cofollow.pipeline import Counted
from cofollow.reading.inputs import Inputs
from cofollow.spark.measure import begin_phase
from cofollow.spark.runtime import Runtime

if TYPE_CHECKING:
    from cofollow.commands.suggesting import Suggesting


def learned_model(
    options: "Suggesting", counted: Counted, plain: SummedLists
) -> tuple[Model, Learning]:
    """The plain model, if no ranker beats it."""
    inputs, runtime, log = counted.inputs, counted.runtime, counted.inputs.log
    begin_phase("learning")
    sizes = log.by_user.sizes()
    kinds = options.kinds_of_list()
    names = feature_names(plain.index, kinds)
    sample, since, period = Sample.of(sizes.users, len(names), options.seed), None, 0
    held_out, now = sample.by_hash(options.target_action), inputs.now
    if options.time_column is not None:
        since = sample.last_period(log.by_user)
        held_out, period = holdout.from_time(since), inputs.now - since
    cut = None if options.sequence else since
    if options.sequence or (options.order_column is not None and since is None):
        held_out = sample.last_steps(options.target_action)
    elif since is not None:
        now = since
    rest = holdout.split(log, held_out, options.target_action, runtime, cut)
    rehearsal = _Rehearsal(
        options.at_threshold(counted.threshold.value),
        sample,
        sizes,
        None if since is None else now - period,
    )
    try:
        own = Inputs.of(rest, options.reading(), inputs.lookups, runtime, now)
        found = pipeline.run(rehearsal, own, runtime)
    except CofollowError as error:
        if error.kind != "empty_result":
            raise
        found = None
    begin_phase("learning")
    trees, record = fit(found, names, options.top, options.seed)
    if trees is None:
        return plain, record
    return RerankedLists(_described(counted, plain, kinds, since), trees), record


@dataclass(frozen=True)
class _Rehearsal:
    """The steps of `recommend` without the held-out slice. The last one gathers examples."""

    options: "Suggesting"
    sample: Sample
    sizes: HistorySizes
    lately_since: int | None

    def workload(self, inputs: Inputs, followers: FollowerCounts, runtime: Runtime) -> Workload:
        """The whole run's cost was checked, with this in it."""
        return replace(self.options.workload(inputs, followers, runtime), later_disk=lambda _: 0)

    def finish(self, counted: Counted) -> Examples | None:
        options, inputs = self.options, counted.inputs
        plain = options.summed_lists(counted, self.sizes, None)
        lists = _described(counted, plain, options.kinds_of_list(), self.lately_since)
        tested = metrics.test_histories(inputs.histories, inputs.target, not options.repeats)
        return examples.collect_examples(lists, tested, self.sample, options.rules(inputs))


def _described(
    counted: Counted, plain: SummedLists, kinds: tuple[str, ...], since: int | None
) -> DescribedLists:
    lately = examples.lately(counted.inputs.log.by_user, plain.index.accounts, since)
    return DescribedLists(
        plain, FeatureIndex(plain.index, kinds, counted.runtime.broadcast(lately))
    )
