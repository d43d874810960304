"""What `recommend` and `evaluate` share: their options, and the products that a model needs."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar

from cofollow.commands.base import CATEGORIES, FLOORS, ORDER, POWERS, Command
from cofollow.commands.result import decoder_for
from cofollow.common.doubts import Evidence, check_doubts
from cofollow.counting.data.product import Neighbors, Query
from cofollow.kernels.scores import NEXT, ORDERED_SCORES, RIDGE, SCORES
from cofollow.models.learning.fitting import LONGEST_LEARNED_LIST, library
from cofollow.models.learning.validation import Ranking
from cofollow.models.recommending.fitting import Summing
from cofollow.options.base import several
from cofollow.pipeline import Counted, Step
from cofollow.reading.inputs import Inputs, Log, Origin
from cofollow.reading.lookups import SideTables
from cofollow.report.sample import ReportSample
from cofollow.report.strongest import Strongest, by_popularity
from cofollow.spark.runtime import Runtime

SHOWN_NEIGHBORS = 10
_HISTORY = (*ORDER, "weight_column", "min_weight", "half_life", "sequence", "exclude_action")
_LISTS = (
    "max_per_category",
    "top",
    "neighbors",
    "repeats",
    "fill",
    "candidates",
    "max_per_because",
)


class Suggesting(Command):
    names_users = has_ridge = True
    keeps_lists: ClassVar[bool] = False  # in the cache, for a model that may be saved
    takes: ClassVar[tuple[str, ...]] = (
        *_HISTORY,
        *CATEGORIES,
        *FLOORS,
        *POWERS,
        *_LISTS,
        "learn",
        "seed",
    )
    defaults = {"min_count": 1}
    helps = {
        "score": f"how to score a pair: {RIDGE} (the default), rp3 (the default with actions or "
        f"--repeats), {', '.join(one for one in SCORES if one != 'rp3')}; with --sequence, "
        + " or ".join(ORDERED_SCORES)
    }

    def scores(self) -> tuple[str, ...]:
        """By default ridge, but for where it did worse on held-out rows."""
        if self.scoring.score:
            return several(self.scoring.score)
        if self.reading.sequence:
            return (NEXT,)
        return ("rp3" if self.given("action_column", "repeats") else RIDGE,)

    def pairs_two_actions(self) -> bool:
        return self.reading.action_column is not None

    def conflicts(self) -> Iterator[str]:
        yield from super().conflicts()
        listing, columns = self.listing, self.reading.columns().keys()
        if self.lookups.categories is not None and not listing.max_per_category:
            yield f"{self.name} uses --categories only for --max-per-category. Pass that too."
        if listing.learn and listing.top > LONGEST_LEARNED_LIST:
            yield f"--learn ranks lists of up to --top {LONGEST_LEARNED_LIST}."
        if listing.learn and "basket" in columns and "time" not in columns:
            yield "--learn with --basket-column needs --time-column, to hold out whole baskets."
        if listing.learn and listing.repeats and not columns & {"time", "order"}:
            yield "--learn with --repeats needs --time-column or --order-column, to see repeats."

    def read(self, runtime: Runtime, origin: Origin) -> tuple[Log, SideTables]:
        if self.listing.learn:
            library()  # which may be missing
        log, tables = super().read(runtime, origin)
        named = (self.reading.target_action, *several(self.reading.exclude_action))
        others = [one for one in log.by_user.record["actions"] if one not in named]
        check_doubts(Evidence(counted_actions=others), self.reading.minds)
        return log, tables

    def queries(self, inputs: Inputs) -> list[Query]:
        """For each kind of list, from each action to the target, which comes first."""
        kinds = [replace(self.query(inputs), top=self.neighbor_count(), needs_reach=True)]
        if self.listing.learn and (self.reading.sequence or kinds[0].score == RIDGE):
            # The ranker also reads plain lists, which know nothing of order or of shared credit.
            kinds.append(replace(kinds[0], score="rp3", steps=0, min_score=-math.inf))
        return [replace(kind, left=layer) for kind in kinds for layer in inputs.model.layers]

    def steps(self, inputs: Inputs) -> list[Step]:
        summing = Summing(inputs, self.listing, self.neighbor_count())
        steps = [*super().steps(inputs), _Sampling(self.keeps_lists, inputs.shown_rows), summing]
        return [*steps, Ranking(summing)] if self.listing.learn else steps


@dataclass(frozen=True)
class _Sampling(Step):
    """Make the `IdDecoder`, and the `ReportSample` that notes some lists as they pass."""

    keeps_lists: bool
    shown_rows: int  # of those lists' heads, for the report

    def run(self, counted: Counted) -> Counted:
        decoder, (first, *others) = decoder_for(counted, with_users=True), counted.pairs
        sample = ReportSample.of(counted, decoder.names)
        ordering = by_popularity(counted.products[0], SHOWN_NEIGHBORS)
        heads = Strongest.of(Neighbors, ordering, self.shown_rows, counted.runtime)
        if self.keeps_lists:
            first = counted.runtime.cache(first.map(Neighbors.narrowed))
        else:
            first = heads.among(sample.of_lists(first))
        return replace(counted, pairs=[first, *others]).having_made(decoder, sample, heads)
