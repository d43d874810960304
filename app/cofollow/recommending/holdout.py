"""Split rows into training and test. A user's test follows are one more part of the same shard."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from cofollow.arrays import NOTHING, Array
from cofollow.data.events import action_codes
from cofollow.data.interactions import Interactions
from cofollow.data.regrouping import group_by_user
from cofollow.data.shard import BARRED, FOLLOWS, TEST, Part, Shard
from cofollow.data.steps import Steps
from cofollow.data.values import ACTION, TIME
from cofollow.kernels.keys import hash64
from cofollow.reading.inputs import Log
from cofollow.spark.runtime import Runtime

HeldOut = Callable[[Shard], Array]  # a mask of the rows that training must not see


def by_seed(action: str | None, share: float, seed: int) -> HeldOut:
    """A follow's fate depends on its two IDs and the seed, not on where it was read."""

    def held_out(shard: Shard) -> Array:
        part = shard.part()
        users = hash64(hash64(shard.users.keys) ^ hash64(np.array([seed])))
        accounts = hash64(shard.accounts.keys)[part.follows.items]
        drawn = hash64(np.repeat(users, part.follows.lengths()) + accounts) < int(share * 2**63)
        return drawn & _is_action(part, action)

    return held_out


def from_time(moment: int) -> HeldOut:
    return lambda shard: shard.part().values.get(TIME, NOTHING) >= moment


def last_step(shard: Shard) -> Array:
    """Of the users who have more than one."""
    steps = Steps.of(shard.part())
    return steps.for_each_row((steps.still_to_come() == 0) & ~steps.session_starts(None))


def split(
    log: Log, held_out: HeldOut, action: str | None, runtime: Runtime, moment: int | None = None
) -> Log:
    """Of the rows that are held out, those of the action are the test.

    A split at a `moment` does not know yet what users bar later.
    """

    def split_shard(shard: Shard) -> Shard:
        part, is_out = shard.part(), held_out(shard)
        test = _test(part, is_out & _is_action(part, action))
        parts = {**shard.parts, FOLLOWS: part.where(~is_out), TEST: test}
        if BARRED in parts and moment is not None:
            parts[BARRED] = parts[BARRED].where(parts[BARRED].values[TIME] < moment)
        return shard.with_parts(parts)

    def split_rows(rows: Interactions) -> Interactions:
        return replace(rows, shards=runtime.cache(rows.shards.map(split_shard)))

    return Log(split_rows(log.by_user), log.by_basket and split_rows(log.by_basket))


def join_with_test(
    rows: Interactions,
    test: Interactions,
    histories: Interactions | None,
    action: str | None,
    runtime: Runtime,
) -> Interactions:
    """Each user's rows, with any more of its history and with its test follows."""

    def as_test(shard: Shard) -> Shard:
        return shard.with_parts({TEST: _test(shard.part(), _is_action(shard.part(), action))})

    every, size = rows.shards.union(test.shards.map(as_test)), rows.peak_bytes + test.peak_bytes
    if histories:
        every, size = every.union(histories.shards), size + histories.peak_bytes
        rows = replace(rows, times=rows.times + histories.times)
    shards, count = group_by_user(runtime, every, size, "Matching test users with their follows")
    return replace(rows, shards=shards, shard_count=count)


def already_had(shard: Shard, target: str) -> Array:
    """A mask of the test follows that are in the user's history too."""
    width = len(shard.accounts)
    return np.isin(shard.matrix(TEST).keys(width), shard.matrix(target).keys(width))


def _test(part: Part, chosen: Array) -> Part:
    return Part(part.where(chosen).distinct())


def _is_action(part: Part, action: str | None) -> Array:
    if action is None or ACTION not in part.values:
        return np.ones(len(part.follows.items), np.bool_)
    return np.asarray(part.values[ACTION] == action_codes([action])[0])
