"""From the rows of an event log to the two things that are made of them.

The *model* counts distinct users, and is never weighted. A *history* is what one user has done,
and is all that weights touch. Both have a layer for each action.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from cofollow.common.arrays import NOTHING, Array
from cofollow.data import ids
from cofollow.data.purchases import Purchases, faded
from cofollow.data.shard import BARRED, EMPTY, FOLLOWS, TEST, Layer, Shard
from cofollow.data.steps import (
    OrderRules,
    Steps,
    by_session,
    distinct_events,
    in_order,
    with_steps,
)
from cofollow.data.values import ACTION, NO_OWNER, ORDER, OWNER, TIME, VALUE
from cofollow.kernels.csr import Csr

WEIGHT = "weight"  # of an account in a history
# With repeats, a history can also say how often it had each account, and how long ago it last did.
PURCHASES, STEPS_SINCE, TIME_SINCE = "purchases", "steps since", "time since"
MOST_ACTIONS = 20
_AGE, _STEPS_BACK = "age", "steps back"
_BATCH_ROWS = 1 << 18  # weighing takes a dozen arrays as long
# In half-lives. A float ends at 1,074, and a term that is 64 older than another cannot change it.
_TRUE_AGES, _LONGEST_GAP, _GREATEST_AGE = 200, 64, 960


def action_codes(names: Sequence[str]) -> Array:
    return ids.unsorted(pa.array(names, ids.TEXT)).keys


def layer_of(action: str | None) -> str:
    return FOLLOWS if action is None else f"action {action}"


def step_weights(steps_back: Array) -> Array:
    """In a sequence, a row weighs less the more steps the user has taken since."""
    return 1 / (1 + steps_back)


@dataclass(frozen=True)
class EventRules:
    """Times and spans are microseconds."""

    actions: tuple[str, ...] = ()
    now: int = 0
    recent: int | None = None
    half_life: int | None = None
    session_gap: int | None = None  # where sessions are counted in place of users
    order: OrderRules | None = None
    keeps_owners: bool = False  # of baskets or sessions
    repeats: bool = False  # whether a history's purchases fade, step by step
    describes_purchases: bool = False  # whether it also has the values from `PURCHASES` on

    def layers(self) -> list[str]:
        return [layer_of(action) for action in self.actions or [None]]

    def model(self, shard: Shard) -> Shard:
        rows = self._recent(shard.layer())
        if self.session_gap is not None and len(rows.follows.items):
            rows, users = by_session(rows, self.session_gap)
            shard = replace(shard, users=shard.users.without_text().take(users))
        layers = self._distinct(rows)
        if EMPTY in shard.layers and self.session_gap is None:
            layers[EMPTY] = Layer(self._recent(shard.layer(EMPTY)).distinct())
        if self.keeps_owners:
            layers[OWNER] = _owners(rows, shard)
        return shard.with_layers(layers | self._sequences(rows))

    def histories(self, shard: Shard, with_weights: bool = True) -> Shard:
        """Any test follows, barred accounts and empty rows stay."""
        of_rows = self.weighed if with_weights else self._distinct
        pieces = [of_rows(rows) for rows in shard.layer().in_pieces(_BATCH_ROWS)]
        layers = {name: Layer.stacked([one.pop(name) for one in pieces]) for name in self.layers()}
        others = {
            name: Layer(shard.layer(name).distinct())
            for name in shard.layers.keys() & {TEST, BARRED, EMPTY}
        }
        return shard.with_layers(layers | others)

    def purchases(self, shard: Shard) -> Iterator[Purchases]:
        """Those of the target action, for some users at a time."""
        for rows in shard.layer().in_pieces(_BATCH_ROWS):
            own = self._by_action(rows)[self.layers()[0]]
            if len(own.follows.items):
                yield Purchases.of(own)

    def window_start(self) -> int | None:
        """The time from which the model counts rows."""
        return None if self.recent is None else self.now - self.recent

    def _recent(self, rows: Layer) -> Layer:
        if self.recent is None or not len(rows.follows.items):
            return rows
        return rows.where(rows.values[TIME] >= self.window_start())

    def _sequences(self, rows: Layer) -> dict[str, Layer]:
        if self.order is None:
            return {}
        pieces, first_step = [], 0
        for own in rows.in_pieces(_BATCH_ROWS):
            events = self._by_action(with_steps(own, self.order, first_step))
            pieces.append({name: distinct_events(one) for name, one in events.items()})
            first_step += len(own.follows.items)
        return {
            in_order(name): Layer.stacked([one.pop(name) for one in pieces])
            for name in self.layers()
        }

    def weighed(self, rows: Layer) -> dict[str, Layer]:
        """The histories of some whole users, by action."""
        # Without an order column, the times themselves tell the steps apart. So do `Purchases`.
        needs_steps = ORDER in rows.values and (self.half_life is not None or not self.repeats)
        if self.order is not None or needs_steps:
            steps = Steps.of(rows)
            back = steps.for_each_row(steps.still_to_come())
            rows = Layer(rows.follows, {**rows.values, _STEPS_BACK: back})
        if self.half_life is not None and len(rows.follows.items):
            ages = np.maximum(self.now - rows.values[TIME], 0) / self.half_life
            rows = Layer(rows.follows, {**rows.values, _AGE: _within_floats(ages, rows.follows)})
        return {name: self._history(own) for name, own in self._by_action(rows).items()}

    def _distinct(self, rows: Layer) -> dict[str, Layer]:
        return {name: Layer(own.distinct()) for name, own in self._by_action(rows).items()}

    def _by_action(self, rows: Layer) -> Mapping[str, Layer]:
        if not self.actions:
            return {FOLLOWS: rows}
        codes = zip(self.layers(), action_codes(self.actions), strict=True)
        actions = rows.values.get(ACTION, NOTHING)  # a shard of test users has no rows
        return {name: rows.where(actions == code) for name, code in codes}

    def _history(self, rows: Layer) -> Layer:
        has_rows = len(rows.follows.items) > 0
        if has_rows and self.repeats:
            return self._faded(rows)
        if has_rows and _has_weights(rows):
            return self._added(rows, np.ones(len(rows.follows.items)))
        return Layer(rows.distinct())

    def _faded(self, rows: Layer) -> Layer:
        """Other weights only share a user's total out anew, so that it still counts purchases."""
        bought = Purchases.of(rows)
        weights = bought.weights()
        if _has_weights(rows):
            own = self._added(rows, faded(bought.row_ages)).values[WEIGHT]
            user = bought.follows.row_of_item()
            weights = own / np.bincount(user, own)[user] * np.bincount(user, weights)[user]
        values = {WEIGHT: weights}
        if self.describes_purchases:
            values |= {PURCHASES: bought.ages.lengths(), STEPS_SINCE: bought.last_ages()}
        if self.describes_purchases and TIME in rows.values:
            values[TIME_SINCE] = bought.last_pauses()
        return Layer(bought.follows, values)

    def _added(self, rows: Layer, weights: Array) -> Layer:
        """Each follow once, with the sum of its rows. `weights` is what those start with."""
        values, follows = rows.values, rows.follows
        if VALUE in values:
            weights *= values[VALUE]
        if self.half_life is not None:
            weights *= np.exp2(-values[_AGE])
        if self.order is not None:
            weights *= step_weights(values[_STEPS_BACK])
        is_first, moments = follows.first_of_each(), values.get(_STEPS_BACK, values.get(TIME))
        # Rows of one follow are added in a fixed order, so that the input's order cannot matter.
        repeated = np.flatnonzero(~is_first | np.append(~is_first[1:], False))
        follow = np.cumsum(is_first)[repeated]
        keys = weights if VALUE in values or moments is None else moments
        order = repeated[np.lexsort((keys[repeated], follow))]
        weights[repeated] = weights[order]
        if VALUE not in values:  # then a follow counts once for each step
            again = (np.diff(keys[order]) == 0) & (np.diff(follow) == 0)
            weights[repeated[1:][again]] = 0
        totals = np.add.reduceat(weights, np.flatnonzero(is_first))
        return Layer(follows.where(is_first), {WEIGHT: totals})


def _has_weights(rows: Layer) -> bool:
    return bool(rows.values.keys() & {VALUE, _AGE, _STEPS_BACK})


def _owners(rows: Layer, shard: Shard) -> Layer:
    """One value for each basket or session. A basket of several users counts for one of them."""
    keys, size = shard.users.keys, len(shard.users)
    if OWNER in rows.values:
        keys = np.full(size, NO_OWNER)
        np.maximum.at(keys, rows.follows.row_of_item(), rows.values[OWNER])
    return Layer(Csr.of(np.ones(size), np.zeros(size)), {OWNER: keys})


def _within_floats(ages: Array, follows: Csr) -> Array:
    """Shorten the long gaps in each user's distant past, so that old rows keep their order."""
    old = np.flatnonzero(ages > _TRUE_AGES)
    if not len(old):
        return ages
    users = follows.row_of_item()[old]
    old = old[np.lexsort((ages[old], users))]
    is_first = np.diff(users, prepend=-1) > 0
    gaps = ages[old] - np.where(is_first, _TRUE_AGES, np.roll(ages[old], 1))
    cuts = np.maximum(gaps - _LONGEST_GAP, 0).astype(np.int64)
    totals = np.cumsum(cuts)
    totals -= (totals - cuts)[is_first][np.cumsum(is_first) - 1]
    ages[old] = np.minimum(ages[old] - totals, _GREATEST_AGE)
    return ages
