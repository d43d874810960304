"""Split rows into training and test. A user's test follows are one more layer of the same shard."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from cofollow.common.arrays import NOTHING, Array
from cofollow.data.events import action_codes
from cofollow.data.ids import IdSet
from cofollow.data.interactions import Interactions
from cofollow.data.shard import BARRED, EMPTY, FOLLOWS, TEST, Layer, Shard
from cofollow.data.steps import Steps
from cofollow.data.values import ACTION, BASKET, TIME
from cofollow.kernels.keys import hash64
from cofollow.reading.inputs import Log
from cofollow.reading.shards.regrouping import group_by_user
from cofollow.spark.runtime import Runtime

_BINS = 1 << 16
HeldOut = Callable[[Shard], Array]  # a mask of the rows that training must not see


def by_seed(action: str | None, share: float, seed: int) -> HeldOut:
    """A follow's fate depends on its two IDs and the seed, not on where it was read."""

    def held_out(shard: Shard) -> Array:
        layer = shard.layer()
        users = hash64(hash64(shard.users.keys) ^ hash64(np.array([seed])))
        accounts = hash64(shard.accounts.keys)[layer.follows.items]
        drawn = hash64(np.repeat(users, layer.follows.lengths()) + accounts) < int(share * 2**63)
        return drawn & _is_action(layer, action)

    return held_out


def from_time(moment: int) -> HeldOut:
    return lambda shard: shard.layer().values.get(TIME, NOTHING) >= moment


def last_step(action: str | None) -> HeldOut:
    """Each user's last step with the action, and all after it, if any step came before."""

    def held_out(shard: Shard) -> Array:
        layer = shard.layer()
        steps = Steps.of(layer)
        acted = steps.of_row[_is_action(layer, action)[steps.rows]]
        last = np.full(len(shard.users), -1)
        np.maximum.at(last, steps.user[acted], acted)
        own, first = last[steps.user], np.searchsorted(steps.user, steps.user)
        return steps.for_each_row((own > first) & (np.arange(len(own)) >= own))

    return held_out


def newest_rows_start(rows: Interactions, share: float) -> int | None:
    """The time from which rows make up at least this share, with some left before it."""
    start = _quantile(rows, 1 - share)
    if start == rows.times.oldest:
        start = min(rows.shards.map(partial(_first_after, start)).collect())
    return start if start <= rows.times.newest else None


def _quantile(rows: Interactions, share: float) -> int:
    """Exactly, by narrowing a histogram, so that no partitioning can change it."""
    low, span, rank = rows.times.oldest, rows.times.newest - rows.times.oldest + 1, None
    while span > 1:
        width = -(-span // _BINS)
        counts = rows.shards.map(partial(_histogram, low, width)).reduce(np.add)
        rank = int(int(counts.sum()) * share) if rank is None else rank
        at = int(np.searchsorted(np.cumsum(counts), rank, "right"))
        low, span, rank = low + at * width, width, rank - int(counts[:at].sum())
    return low


def _histogram(low: int, width: int, shard: Shard) -> Array:
    bins = (shard.layer().values.get(TIME, NOTHING) - low) // width
    return np.bincount(bins[(bins >= 0) & (bins < _BINS)], minlength=_BINS)


def _first_after(moment: int, shard: Shard) -> int:
    times = shard.layer().values.get(TIME, NOTHING)
    return int(times[times > moment].min(initial=2**63 - 1))


def split(
    log: Log, held_out: HeldOut, action: str | None, runtime: Runtime, moment: int | None = None
) -> Log:
    """Of the rows that are held out, those of the action are the test.

    A split at a `moment` does not know yet what users bar later.
    """

    def split_shard(shard: Shard) -> Shard:
        layer, is_out = shard.layer(), held_out(shard)
        test = _test(layer, is_out & _is_action(layer, action))
        layers = {**shard.layers, FOLLOWS: layer.where(~is_out), TEST: test}
        for name in layers.keys() & {BARRED, EMPTY} if moment is not None else ():
            layers[name] = layers[name].where(layers[name].values[TIME] < moment)
        return shard.with_layers(layers)

    def split_rows(rows: Interactions) -> Interactions:
        return replace(rows, shards=runtime.cache(rows.shards.map(split_shard)))

    return Log(split_rows(log.by_user), log.by_basket and split_rows(log.by_basket), is_split=True)


def split_at_last_steps(log: Log, action: str | None, runtime: Runtime) -> Log:
    """Test on each user's last step. No basket that has a row of such a step is counted."""
    held_out = last_step(action)
    users = split(Log(log.by_user), held_out, action, runtime)
    if log.by_basket is None:
        return users

    def test_baskets(shard: Shard) -> Array:
        return np.unique(shard.layer().values.get(BASKET, NOTHING)[held_out(shard)])

    found = log.by_user.shards.map(test_baskets).collect()
    keys = runtime.broadcast(IdSet(np.unique(np.concatenate([NOTHING, *found])), NOTHING))

    def training(shard: Shard) -> Shard:
        return shard.keep_users(keys.value.find(IdSet(shard.users.keys, NOTHING)) < 0)

    return users._replace(
        by_basket=replace(log.by_basket, shards=log.by_basket.derived(runtime, training))
    )


def join_with_test(
    rows: Interactions,
    test: Interactions,
    histories: Interactions | None,
    action: str | None,
    runtime: Runtime,
) -> Interactions:
    """Each user's rows, with any more of its history and with its test follows."""

    def as_test(shard: Shard) -> Shard:
        return shard.with_layers({TEST: _test(shard.layer(), _is_action(shard.layer(), action))})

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


def _test(layer: Layer, chosen: Array) -> Layer:
    return Layer(layer.where(chosen).distinct())


def _is_action(layer: Layer, action: str | None) -> Array:
    if action is None or ACTION not in layer.values:
        return np.ones(len(layer.follows.items), np.bool_)
    return np.asarray(layer.values[ACTION] == action_codes([action])[0])
