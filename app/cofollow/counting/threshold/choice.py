"""Stage 2: pick the followed threshold, and refuse a run that cannot fit."""

from collections.abc import Callable
from dataclasses import dataclass

from cofollow.common.errors import CofollowError
from cofollow.common.units import format_size
from cofollow.counting.data.vocabulary import BYTES_PER_ACCOUNT
from cofollow.counting.threshold.costs import CostModel, ThresholdCost
from cofollow.counting.threshold.qualifying import account_totals
from cofollow.counting.threshold.survey import Survey
from cofollow.options.base import several
from cofollow.spark.measure import begin_phase
from cofollow.spark.runtime import Runtime

PAIRS_BUDGET, LISTS_BUDGET = 200_000_000, 20_000_000_000
LISTS_BUDGET_PER_FOLLOW = 200  # where that is more
SUMS_PER_OCCURRENCE = 10  # so that summing raises a default threshold only when it is vast
OCCURRENCES_PER_WEIGHT = 25  # that are counted in the time that an entry of a ridge list takes


@dataclass(frozen=True)
class Threshold:
    """The result of stage 2: the chosen threshold, why it was chosen, and what the others cost."""

    chosen: ThresholdCost
    reason: str
    costs: list[ThresholdCost]
    survey: Survey
    is_by_default: bool  # no option set it, and pairs will be counted at it

    @property
    def value(self) -> int:
        return self.chosen.threshold


class _TooManyAccounts(CofollowError):
    """The accounts that reach a threshold would not fit in memory."""


def choose_threshold(model: CostModel, survey: Callable[[list[int]], Survey]) -> Threshold:
    """Accounts that would not fit each worker are surveyed only if the others prove too few."""
    begin_phase("threshold")
    try:
        lowest, thresholds = _thresholds_to_survey(model)
        return _chosen(model, survey(thresholds), lowest)
    except _TooManyAccounts as refusal:
        if not (sharing := model.sharing()):
            raise CofollowError(str(refusal), "over_budget") from None
    return choose_threshold(sharing, survey)


def _thresholds_to_survey(model: CostModel) -> tuple[int, list[int]]:
    """The lowest that the histogram does not rule out, and all whose cost will be shown."""
    if not model.histogram.highest:
        raise CofollowError("--recent leaves no row of the target action.", "empty_result")
    fixed, workload = _from_histogram(model), model.workload
    candidates = model.histogram.candidate_thresholds()
    fitting = [one for one in candidates if model.fits_in_worker(one)]
    if fixed and not model.fits_in_worker(fixed[0]) or not fitting:
        raise _too_many_accounts(model, fixed[0] if fixed else candidates[-1], fitting)
    possible = (one for one in fitting if _within_budget(model.at_least(one), model))
    lowest = fixed[0] if fixed else next(possible, fitting[-1])
    start = 1 if workload.is_dry_run else model.surveyed_from(lowest)
    return lowest, sorted({lowest, *(one for one in fitting if one >= start)})


def _chosen(model: CostModel, survey: Survey, lowest: int) -> Threshold:
    fixed, workload, thresholds = _from_histogram(model), model.workload, survey.thresholds
    costs = [
        model.at(one, survey, model.surveyed_from(one) if workload.is_dry_run else thresholds[0])
        for one in thresholds
    ]
    if fixed:
        chosen, reason = costs[thresholds.index(lowest)], fixed[1]
    else:
        chosen, reason = _lowest_within_budget(model, costs[thresholds.index(lowest) :], costs)
    if not workload.is_dry_run:
        if chosen.obstacle:
            raise CofollowError(chosen.obstacle, "over_budget")
        _refuse_unless_disk_is_free(model.runtime, chosen, costs)
    is_set = workload.options.thresholds_given() or workload.queries[0].needs_whole_users
    is_by_default = not (is_set or workload.is_dry_run)
    return Threshold(chosen, reason, costs, survey, is_by_default)


def _from_histogram(model: CostModel) -> tuple[int, str] | None:
    options, histogram = model.workload.options, model.histogram
    if options.min_followers:
        return several(options.min_followers)[0], "as given"
    if options.top_accounts:
        reason = f"it keeps the top {options.top_accounts:,} accounts and their ties"
        return histogram.followers_at(options.top_accounts), reason
    if options.percentile is not None:
        reason = f"percentile {options.percentile:g} of the accounts' followers"
        return histogram.percentile(options.percentile), reason
    floor = max(
        (step.floor(model.followers.users) or 0 for step in model.workload.steps), default=0
    )
    if floor and not options.thresholds_given():
        return floor, "the floor, as a set is frequent only if each of its accounts is"
    return None


def _within_budget(cost: ThresholdCost, model: CostModel) -> bool:
    options = model.workload.options
    disk, occurrences = options.disk_budget(), options.max_occurrences
    if disk is not None:
        return cost.row["predicted_disk_bytes"] <= disk and not cost.obstacle
    if occurrences is not None:
        return cost.work <= occurrences
    later = (
        cost.forecast.summed // SUMS_PER_OCCURRENCE + cost.forecast.solved * OCCURRENCES_PER_WEIGHT
    )
    return cost.work + later <= model.default_budget


def _lowest_within_budget(
    model: CostModel, possible: list[ThresholdCost], costs: list[ThresholdCost]
) -> tuple[ThresholdCost, str]:
    workload, options = model.workload, model.workload.options
    if (disk := options.disk_budget()) is not None:
        budget = f"{format_size(disk)} of scratch disk"
    elif options.max_occurrences is not None:
        budget = f"{options.max_occurrences:,} pair occurrences"
    else:
        budget = f"the default budget of {model.default_budget:,} pair occurrences"
    chosen = next((cost for cost in possible if _within_budget(cost, model)), None)
    if chosen and (chosen.row["accounts"] or (workload.is_dry_run and disk is None)):
        _refuse_if_only_memory_decides(model, chosen)
        return chosen, f"the lowest candidate within {budget}"
    kept = [cost for cost in costs if cost.row["accounts"]]
    last = kept[-1] if kept else model.at_least(model.histogram.highest)
    way_out = f"Pass --min-followers {last.threshold} to run anyway, or --max-follows"
    if disk is not None:
        least = min(cost.row["predicted_disk_bytes"] for cost in kept or [last])
        way_out = f"Allow --max-disk more than {format_size(least)}"
    raise CofollowError(
        f"No threshold that keeps an account is within {budget}. {way_out}.", "over_budget"
    )


def _refuse_if_only_memory_decides(model: CostModel, chosen: ThresholdCost) -> None:
    """Or the worker's memory would change the result unasked."""
    lower = [one for one in model.histogram.candidate_thresholds() if one < chosen.threshold]
    if model.workload.is_dry_run or model.runtime.max_disk or not lower:
        return
    if not model.fits_in_worker(lower[-1]) and _within_budget(model.at_least(lower[-1]), model):
        raise _too_many_accounts(model, lower[-1], [chosen.threshold])


def _too_many_accounts(model: CostModel, threshold: int, fitting: list[int]) -> CofollowError:
    followers = model.followers
    higher = f"--min-followers {fitting[0]}, or " if fitting else ""
    return _TooManyAccounts(
        f"{sum(account_totals(followers, threshold)):,} accounts reach a threshold of "
        f"{threshold:,}. At {BYTES_PER_ACCOUNT} bytes each plus their text, they are too many "
        f"to broadcast. Pass {higher}{model.fitting_settings(threshold)}.",
        "over_budget",
    )


def _refuse_unless_disk_is_free(
    runtime: Runtime, chosen: ThresholdCost, costs: list[ThresholdCost]
) -> None:
    free = runtime.free_scratch()
    if free is None or chosen.forecast.disk_bytes <= free:
        return
    fitting = [cost for cost in costs if cost.forecast.disk_bytes <= free and cost.row["accounts"]]
    higher = f"--min-followers {fitting[0].threshold}, which would fit, or " if fitting else ""
    raise CofollowError(
        f"This run may write {format_size(chosen.forecast.disk_bytes)} more of scratch, and only "
        f"{format_size(free)} is free. Pass {higher}--conf spark.local.dir=FOLDER on a "
        "larger disk.",
        "over_budget",
    )
