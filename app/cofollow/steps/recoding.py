"""Give a log other accounts before it is counted: their categories, or one in each segment."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from cofollow.common.arrays import NOTHING, Array, to_arrow, to_numpy
from cofollow.common.record import RunRecord
from cofollow.counting.threshold.followers import count_followers
from cofollow.counting.threshold.qualifying import broadcast_qualifying
from cofollow.data import ids
from cofollow.data.ids import IdSet
from cofollow.data.interactions import IdType, Interactions
from cofollow.data.labels import Labels
from cofollow.data.segments import Segments, one_segment_each
from cofollow.data.shard import EMPTY, FOLLOWS, Layer, Shard
from cofollow.data.values import SEGMENT
from cofollow.reading.inputs import Log
from cofollow.reading.lookups import Lookups
from cofollow.spark.dataset import Shared
from cofollow.spark.runtime import Runtime


def by_category(log: Log, categories: Labels, runtime: Runtime) -> Log:
    """Each account becomes its category. The rows of those that have none are left out."""
    names, numbers = IdSet.of(categories.texts)
    known = runtime.broadcast((categories.ids.without_text(), numbers, names))

    def recoded(shard: Shard) -> Shard:
        accounts, numbers, names = known.value
        found = np.append(numbers.astype(np.int64), -1)[accounts.find(shard.accounts)]
        used = np.union1d(found[found >= 0], [0])  # the items of empty rows need one ID
        found = np.where(found < 0, -1, np.searchsorted(used, found))
        layers = {
            name: _relabelled(layer, (found * (name != EMPTY))[layer.follows.items])
            for name, layer in shard.layers.items()
        }
        return replace(shard, accounts=names.take(used), layers=layers)

    counted = log.by_basket or log.by_user
    followers = count_followers(counted, runtime)
    lacking = sum(followers.collect(lambda one: int((known.value[0].locate(one.ids) < 0).sum())))
    removed = counted.record["removed"] | {"accounts_without_category": lacking}
    return _each_side(
        log,
        lambda rows: replace(
            rows,
            shards=rows.derived(runtime, recoded),
            account_type=IdType(pa.string(), True),
            separate_ids=True,
            is_filtered=True,
            names=None,
            excluded_items_met=frozenset(),
            record=rows.record | RunRecord(removed=removed),
        ),
    )


def by_segment(log: Log, runtime: Runtime) -> Log:
    """Each account becomes one in each segment that has it, and so does each user."""
    rows, values = log.by_user, log.by_user.segment_values
    assert values is not None
    accounts = broadcast_qualifying(count_followers(rows, runtime), 1, runtime)[FOLLOWS]
    shared_values, sizes = runtime.broadcast(values), (len(values), len(accounts.value))
    segments = Segments(shared_values, accounts, rows.account_type.declared, *sizes)

    def recoded(shard: Shard) -> Shard:
        keys, indexes = (
            ids.unsorted(segments.values.value).keys,
            accounts.value.find(shard.accounts),
        )
        by_key, joined = np.argsort(keys), []
        for name, layer in shard.layers.items():
            own = by_key[np.searchsorted(keys[by_key], layer.values.get(SEGMENT, NOTHING))]
            joined.append(segments.joined(own, (indexes * (name != EMPTY))[layer.follows.items]))
        distinct, items = IdSet.of(to_arrow(np.concatenate(joined)))
        of_accounts, layers = segments.segment_of(distinct.keys), {}
        parts = np.split(items, np.cumsum([len(one) for one in joined[:-1]]))
        for (name, layer), own in zip(shard.layers.items(), parts, strict=True):
            others = {key: column for key, column in layer.values.items() if key != SEGMENT}
            layer = _relabelled(Layer(layer.follows, others), own)
            layers[name] = layer, of_accounts[layer.follows.items]
        return one_segment_each(replace(shard, accounts=distinct), layers, segments.count)

    return Log(
        replace(
            rows,
            shards=rows.derived(runtime, recoded),
            account_type=IdType(ids.INTEGER, False),
            segments=segments,
            record=rows.record | RunRecord(segments=segments.count),
        )
    )


def within_segments(lookups: Lookups, model: Interactions, runtime: Runtime) -> Lookups:
    """A list of accounts becomes one of those accounts in every segment that has them."""
    segments = model.segments
    assert segments

    def those_of(listed: Shared[IdSet], joined: pa.Array) -> Array:
        return to_numpy(joined)[listed.value.locate(segments.own_ids(joined)) >= 0]

    def widened(listed: Shared[IdSet] | None) -> Shared[IdSet] | None:
        if listed is None:
            return None
        among = partial(those_of, listed)
        found = count_followers(model, runtime).collect(lambda counts: among(counts.ids))
        return runtime.broadcast(IdSet(np.sort(np.concatenate(found)), NOTHING))

    return replace(
        lookups, accounts=widened(lookups.accounts), candidates=widened(lookups.candidates)
    )


def _each_side(log: Log, change: Callable[[Interactions], Interactions]) -> Log:
    return Log(change(log.by_user), log.by_basket and change(log.by_basket))


def _relabelled(layer: Layer, items: Array) -> Layer:
    """With another account for each row, or -1 to leave it out."""
    is_kept = items >= 0
    layer = Layer(layer.follows._replace(items=items.astype(np.uint32)), layer.values).where(
        is_kept
    )
    if layer.values:
        return layer.in_order(layer.follows.order_by([layer.follows.items]))
    layer.follows.sort_rows()
    return Layer(layer.follows.where(layer.follows.first_of_each()))
