"""Step 2: pick the followed threshold, and refuse a run that cannot fit."""

from dataclasses import dataclass

from cofollow.errors import CofollowError
from cofollow.options import Options
from cofollow.spark.measure import begin_phase
from cofollow.threshold.accounts import BYTES_PER_ACCOUNT, fits_in_worker, worker_bytes
from cofollow.threshold.costs import Cost, CostModel
from cofollow.threshold.histogram import Histogram
from cofollow.threshold.survey import Survey, survey_work
from cofollow.units import format_size

PAIRS_BUDGET, LISTS_BUDGET = 200_000_000, 20_000_000_000


@dataclass(frozen=True)
class Threshold:
    chosen: Cost
    reason: str
    by_default: bool
    costs: list[Cost]
    survey: Survey


def choose_threshold(model: CostModel) -> Threshold:
    begin_phase("threshold")
    job, options, histogram = model.job, model.options, model.followers.histogram
    fixed = _from_histogram(histogram, options)
    lowest = fixed[0] if fixed else _lowest_possible(model)
    is_stats = options.command == "stats"
    if is_stats and not fixed:  # its table starts at the lowest rung that can be broadcast
        lowest = max(lowest, _lowest_that_fits(model))
    _refuse_unless_table_fits(model, lowest)
    start = 1 if is_stats else model.surveyed_from(lowest)
    rungs = {rung for rung in histogram.ladder() if rung >= start}
    rungs = {rung for rung in rungs if fits_in_worker(job, model.followers, rung)}
    survey = survey_work(job, model.follows, model.followers, sorted({lowest, *rungs}))
    table_bytes = None if is_stats else job.spent() - model.spent
    costs = [
        model.at(rung, work, table_bytes if rung >= lowest else None)
        for rung, work in survey.occurrences.items()
    ]
    if fixed:
        chosen, reason = next(cost for cost in costs if cost.threshold == lowest), fixed[1]
    else:
        chosen, reason = _lowest_within_budget(costs, options, lowest)
    if not is_stats:
        chosen.plan.refuse_unless_it_fits(chosen.load)
        _refuse_unless_disk_is_free(model, chosen, costs)
    by_default = not fixed and options.max_occurrences is None and options.max_disk is None
    return Threshold(chosen, reason, by_default, costs, survey)


def _from_histogram(histogram: Histogram, options: Options) -> tuple[int, str] | None:
    if options.min_followers:
        return options.min_followers[0], "as given"
    if options.top_accounts:
        reason = f"it keeps the top {options.top_accounts:,} accounts and their ties"
        return histogram.followers_at(options.top_accounts), reason
    if options.percentile is not None:
        reason = f"percentile {options.percentile:g} of the accounts' followers"
        return histogram.percentile(options.percentile), reason
    return None


def _occurrence_budget(options: Options) -> int:
    if options.max_occurrences is not None:
        return options.max_occurrences
    return PAIRS_BUDGET if options.command in ("pairs", "stats") else LISTS_BUDGET


def _lowest_possible(model: CostModel) -> int:
    """Rule out rungs from the histogram alone, so that their accounts need no broadcast."""
    options, ladder = model.options, model.followers.histogram.ladder()
    for rung in ladder:
        least_work = max(0, int(model.least_occurrences(rung)))
        if options.max_disk is None:
            if least_work <= _occurrence_budget(options):
                return rung
        elif (
            fits_in_worker(model.job, model.followers, rung)
            and model.at(rung, least_work).disk_bytes <= options.max_disk
        ):
            return rung
    return ladder[-1]


def _lowest_within_budget(costs: list[Cost], options: Options, lowest: int) -> tuple[Cost, str]:
    costs = [cost for cost in costs if cost.threshold >= lowest]
    if options.max_disk is None:
        budget = _occurrence_budget(options)
        whose = "the default budget of " if options.max_occurrences is None else ""
        chosen = next(cost for cost in costs if cost.load.occurrences <= budget)
        return chosen, f"the lowest rung within {whose}{budget:,} pair occurrences"
    kept = [cost for cost in costs if cost.row["accounts"] and cost.plan.layout.fits]
    for cost in kept:
        if cost.disk_bytes <= options.max_disk:
            return cost, f"the lowest rung within {format_size(options.max_disk)} of scratch disk"
    raise CofollowError(
        f"No threshold that keeps an account fits --max-disk {format_size(options.max_disk)}. "
        f"Allow more than {format_size(min(cost.disk_bytes for cost in kept or costs))}."
    )


def _lowest_that_fits(model: CostModel) -> int:
    ladder = model.followers.histogram.ladder()
    return next(rung for rung in ladder if fits_in_worker(model.job, model.followers, rung))


def _refuse_unless_table_fits(model: CostModel, threshold: int) -> None:
    job, followers = model.job, model.followers
    if not fits_in_worker(job, followers, threshold):
        fitting = _lowest_that_fits(model)
        raise CofollowError(
            f"{followers.histogram.accounts_from(threshold):,} accounts reach a threshold of "
            f"{threshold:,}. At {BYTES_PER_ACCOUNT} bytes each plus their text, they are too many "
            f"to broadcast. Pass --min-followers {fitting}, or --conf spark.python.worker.memory="
            f"{(worker_bytes(followers, threshold) >> 20) + 1}m."
        )


def _refuse_unless_disk_is_free(model: CostModel, chosen: Cost, costs: list[Cost]) -> None:
    free = model.job.free_scratch()
    if free is None or chosen.still_to_write <= free:
        return
    fitting = [
        f"--min-followers {cost.threshold}, which would fit, or "
        for cost in costs
        if cost.still_to_write <= free and cost.row["accounts"]
    ]
    raise CofollowError(
        f"This run may write {format_size(chosen.still_to_write)} more of scratch, and only "
        f"{format_size(free)} is free. Pass {''.join(fitting[:1])}"
        "--conf spark.local.dir=FOLDER on a larger disk."
    )
