"""What `recommend` and `evaluate` share: their options, and the products that a model needs."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import ClassVar

from cofollow.commands.base import CATEGORIES, FLOORS, ORDER, POWERS, Command
from cofollow.common.doubts import Evidence, check_doubts
from cofollow.counting.data.product import Query
from cofollow.counting.data.totals import adding_disk
from cofollow.counting.plans.plan import Plan
from cofollow.counting.ridge import solving_disk
from cofollow.counting.threshold.followers import FollowerCounts
from cofollow.counting.threshold.qualifying import broadcast_bytes
from cofollow.kernels.scores import NEXT, ORDERED_SCORES, RIDGE, SCORES
from cofollow.models.learning.fitting import LONGEST_LEARNED_LIST, library
from cofollow.models.recommending.blending import Rules
from cofollow.models.recommending.lists import lists_disk, summing_fetch
from cofollow.options.base import several
from cofollow.reading.inputs import Inputs, Log, Origin
from cofollow.reading.lookups import SideTables
from cofollow.spark.runtime import Runtime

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
        kinds = [replace(self.query(inputs), top=self.listing.neighbor_count(), is_summed=True)]
        if self.listing.learn and (self.reading.sequence or kinds[0].score == RIDGE):
            # The ranker also reads plain lists, which know nothing of order or of shared credit.
            kinds.append(replace(kinds[0], score="rp3", steps=0, min_score=-math.inf))
        return [replace(kind, left=layer) for kind in kinds for layer in inputs.model.layers]

    def later_disk(self, plans: Sequence[Plan], followers: FollowerCounts, runtime: Runtime) -> int:
        size, accounts = lists_disk(plans, has_details=self.listing.learn), plans[0].size.columns
        if self.listing.max_per_category:
            size += runtime.broadcast_bytes(4 * accounts + 500)
        if not self.listing.learn:
            return size
        # A validation run repeats it all on fewer rows. Each broadcasts what is lately popular.
        size += size + sum(plan.cost.shuffle_bytes for plan in plans) + followers.shuffled_bytes
        listed, rows = sum(plan.size.all_accounts + 1 for plan in plans), followers.follows.rows
        adding = adding_disk(plans[0].size.shards, listed, len(plans) * rows)
        size += solving_disk(plans, runtime) + adding  # in its survey
        lately = adding + runtime.broadcast_bytes(8 * accounts + 500)
        return size + 2 * (lately + broadcast_bytes(followers, 1, runtime))

    def later_fetch(self, plans: Sequence[Plan], inputs: Inputs) -> Counter[str]:
        """The lists are shuffled in the phase that makes them."""
        fetch, listing, size = super().later_fetch(plans, inputs), self.listing, plans[0].size
        lists = lists_disk(plans, listing.learn)
        fetch["solving" if "solving" in fetch else "pairs"] += lists
        caps = {name: getattr(listing, name) for name in ("max_per_category", "max_per_because")}
        rules, users = Rules(listing.top, False, **caps), max(size.users, 1)
        held = users * rules.held_bytes(inputs.histories.rows / users, size.columns)
        fetch["summing"] = summing_fetch(plans, listing.learn, inputs.histories, held)
        return fetch
