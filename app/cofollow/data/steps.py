"""A user's steps: its distinct times, in order. Sessions and sequences are made of them."""

from typing import NamedTuple

import numpy as np

from cofollow.common.arrays import NOTHING, Array, narrowed
from cofollow.data.shard import Layer
from cofollow.data.values import FRACTION, ORDER, TIME
from cofollow.kernels.csr import Csr

STEP, REACH = "step", "reach"  # of an event in a sequence


class OrderRules(NamedTuple):
    """How far after one account another may come. Spans are microseconds."""

    steps: int
    within: int | None = None
    session_gap: int | None = None


class Steps(NamedTuple):
    """The steps of some users, numbered straight through from the first user to the last."""

    rows: Array  # the rows, user by user and step by step
    of_row: Array  # the step of each of those
    user: Array  # of each step
    time: Array  # of each step, if rows have times

    @classmethod
    def of(cls, layer: Layer) -> "Steps":
        """The time decides first, and then the order column."""
        follows = layer.follows
        columns = [layer.values[name] for name in (FRACTION, ORDER, TIME) if name in layer.values]
        rows = follows.order_by(columns)
        is_new = np.zeros(len(rows) + 1, np.bool_)
        is_new[follows.starts] = True
        for column in columns:
            is_new[1:-1] |= np.diff(column[rows]) != 0
        firsts = np.flatnonzero(is_new[:-1])
        time = layer.values[TIME][rows[firsts]] if TIME in layer.values else NOTHING
        return cls(rows, np.cumsum(is_new[:-1]) - 1, follows.row_of_item()[firsts], time)

    def for_each_row(self, by_step: Array) -> Array:
        """In the order that the layer has its rows in."""
        values = np.empty(len(self.rows), by_step.dtype)
        values[self.rows] = by_step[self.of_row]
        return values

    def session_starts(self, gap: int | None) -> Array:
        """A mask of the steps that begin a session. Without a gap, a user has one session."""
        starts = np.diff(self.user, prepend=-1) != 0
        if gap is not None:
            starts[1:] |= np.diff(self.time) > gap
        return starts

    def still_to_come(self, gap: int | None = None) -> Array:
        """For each step, how many more its session has."""
        starts = self.session_starts(gap)
        lasts = np.append(np.flatnonzero(starts)[1:], len(starts)) - 1
        return lasts[np.cumsum(starts) - 1] - np.arange(len(starts))

    def reach(self, rules: OrderRules) -> Array:
        """For each step, how many of the next ones count as coming after it."""
        most = np.minimum(self.still_to_come(rules.session_gap), rules.steps)
        if rules.within is None:
            return most
        reach, own = np.zeros_like(most), np.arange(len(most))
        for bit in reversed(range(rules.steps.bit_length())):  # a binary search for all at once
            trial = np.minimum(reach + (1 << bit), most)
            reach = np.where(self.time[own + trial] - self.time <= rules.within, trial, reach)
        return reach


def in_order(layer: str) -> str:
    """The name of the layer that holds another's events as sequences."""
    return f"{layer}, in order"


def with_steps(rows: Layer, rules: OrderRules, first_step: int) -> Layer:
    """Each user's rows step by step. Their old values stay, but for those that gave the order."""
    steps = Steps.of(rows)
    values = {
        name: column[steps.rows]
        for name, column in rows.values.items()
        if name not in (FRACTION, ORDER, TIME)
    }
    values[STEP] = (steps.of_row + first_step).astype(np.uint32)
    values[REACH] = narrowed(steps.reach(rules))[steps.of_row]
    return Layer(rows.follows._replace(items=rows.follows.items[steps.rows]), values)


def distinct_events(rows: Layer) -> Layer:
    """Of one action's rows from `with_steps`: an account once in each step."""
    events = Layer(rows.follows, {name: rows.values[name] for name in (STEP, REACH)})
    is_first = rows.follows.first_of_each()
    is_first[1:] |= np.diff(rows.values[STEP]) != 0
    return events.where(is_first)


def by_session(rows: Layer, gap: int) -> tuple[Layer, Array]:
    """The rows with a session where each user was, and each session's user."""
    steps = Steps.of(rows)
    starts = steps.session_starts(gap)
    session = steps.for_each_row(np.cumsum(starts) - 1)
    order = rows.follows.order_by([session])
    follows = Csr.of(np.bincount(session, minlength=starts.sum()), rows.follows.items[order])
    values = {name: column[order] for name, column in rows.values.items()}
    return Layer(follows, values), steps.user[starts]
