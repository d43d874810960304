"""The reading options that need each user's follows in one place."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cofollow.common.arrays import NOTHING, Array
from cofollow.common.record import RunRecord
from cofollow.data.events import action_codes
from cofollow.data.ids import IdSet
from cofollow.data.interactions import Interactions
from cofollow.data.segments import key_within, users_apart
from cofollow.data.shard import BARRED, EMPTY, FOLLOWS, NO_ACCOUNT, Layer, Shard
from cofollow.data.time_span import TimeSpan
from cofollow.data.values import ACTION, SEGMENT, TIME, VALUE
from cofollow.options.base import several
from cofollow.options.reading import HistoryOptions
from cofollow.spark.runtime import Runtime


class _Removed(NamedTuple):
    counts: Counter[str]
    heavy: IdSet
    times_left: TimeSpan


def clean(
    runtime: Runtime, follows: Interactions, options: HistoryOptions, owner: str = "user"
) -> Interactions:
    """Set aside the rows that are no follows, and those whom --max-follows does not count.

    `owner` is what the rows are grouped by: "user" or "basket".
    """
    drop_self, most = options.drop_self_follows, options.max_follows
    barring = action_codes(several(options.exclude_action)) if options.exclude_action else NOTHING
    if not (drop_self or most or len(barring) or follows.has_unsorted_rows):
        return follows
    has_weights = options.weight_column is not None
    keeps_heavy = owner == "user" and options.purpose.makes_lists()  # for their histories
    judges_segments = bool(most) and options.by is not None  # a user may be heavy in only some

    def clean_shard(shard: Shard) -> tuple[Shard, _Removed]:
        removed: Counter[str] = Counter()
        shard = _with_empty_rows_apart(users_apart(shard) if judges_segments else shard)
        if drop_self:
            matrix = shard.matrix()
            is_self = matrix.items == np.repeat(shard.accounts.find(shard.users), matrix.lengths())
            removed["self_follows"] = int(is_self.sum())
            shard = shard.with_layers({**shard.layers, FOLLOWS: shard.layer().where(~is_self)})
        shard = _with_dislikes_apart(shard, barring, has_weights)
        counts = shard.layer().distinct().lengths()
        is_heavy = counts > (most or np.inf)
        if most:
            removed[f"heavy_{owner}s"] = int(is_heavy.sum())
            removed[f"heavy_{owner}_follows"] = int(counts[is_heavy].sum())
        heavy = shard.users.without_text().take(np.flatnonzero(is_heavy))
        if judges_segments and len(heavy):
            segments = shard.layer().values[SEGMENT][shard.matrix().starts[:-1][is_heavy]]
            heavy = IdSet(np.unique(key_within(heavy.keys, segments)), NOTHING)
        times = shard.layer().values.get(TIME, NOTHING)
        if len(times) and len(heavy):  # a bot's clock must not move now
            times = times[np.repeat(~is_heavy, shard.matrix().lengths())]
        shard = shard.keep_users((shard.history_sizes() > 0) & (keeps_heavy | ~is_heavy))
        return shard, _Removed(removed, heavy, TimeSpan.of(times))

    cleaned, removed = follows.derived(runtime, clean_shard), Counter(follows.record["removed"])
    found: list[_Removed] = cleaned.values().collect()
    for one in found:
        removed.update(one.counts)
    heavy = IdSet.union([one.heavy for one in found])[0]
    return replace(
        follows,
        shards=cleaned.keys(),
        record=follows.record | RunRecord(removed=dict(removed)),
        times=sum((one.times_left for one in found), TimeSpan()),
        has_unsorted_rows=False,
        heavy_users=runtime.broadcast(heavy) if len(heavy) else None,
        keeps_heavy=keeps_heavy,
    )


def without_heavy(runtime: Runtime, follows: Interactions) -> Interactions:
    """The rows that are counted, of those that were read for lists."""
    if (heavy := follows.heavy_users) is None or not follows.keeps_heavy:
        return follows
    shards = follows.derived(runtime, lambda one: one.keep_users(heavy.value.find(one.users) < 0))
    return replace(follows, shards=shards, keeps_heavy=False)


def _with_empty_rows_apart(shard: Shard) -> Shard:
    """A row that lists no account was read as a follow of `NO_ACCOUNT`, which goes here."""
    [at] = shard.accounts.find(IdSet(np.array([NO_ACCOUNT]), NOTHING))
    if at < 0:
        return shard
    rows, indexes = shard.layer(), np.arange(len(shard.accounts))
    is_empty = rows.follows.items == at
    rows = rows.renumbered(np.maximum(indexes - (indexes >= at), 0))
    accounts = shard.accounts.take(np.delete(indexes, at))
    if not len(accounts):  # the items of empty rows must still stand for some ID
        accounts = IdSet(np.zeros(1, np.int64), NOTHING)
    layers = {FOLLOWS: rows.where(~is_empty), EMPTY: rows.where(is_empty)}
    return replace(shard, accounts=accounts, layers=layers)


def _with_dislikes_apart(shard: Shard, barring: Array, has_weights: bool) -> Shard:
    """A row of an excluded action, or of a weight of 0, only keeps its account out of a list."""
    rows = shard.layer()
    if not (len(barring) or VALUE in rows.values):
        return shard
    is_barring = np.zeros(len(rows.follows.items), np.bool_)
    if len(barring):
        is_barring |= np.isin(rows.values[ACTION], barring)
    if VALUE in rows.values:
        is_barring |= rows.values[VALUE] == 0

    def part(kept: Array) -> Layer:
        own = rows.where(kept)
        # Without a column of weights, they only said which ratings --where let pass.
        values = {name: one for name, one in own.values.items() if has_weights or name != VALUE}
        return Layer(own.follows, values) if values else Layer(own.distinct())

    return shard.with_layers({**shard.layers, FOLLOWS: part(~is_barring), BARRED: part(is_barring)})


def without_large(runtime: Runtime, model: Interactions, most: int) -> Interactions:
    """Empty the baskets of more than `most` accounts, whatever was done to those."""
    layers = model.layers

    def emptied(shard: Shard) -> tuple[Shard, Counter[str]]:
        matrices, width = [shard.matrix(name) for name in layers], max(len(shard.accounts), 1)
        sizes = matrices[0].lengths()
        if matrices[1:]:
            keys = np.unique(np.concatenate([one.keys(width) for one in matrices]))
            sizes = np.bincount(keys // width, minlength=len(sizes))
        is_large = sizes > most
        kept = {
            name: shard.layer(name).where(~np.repeat(is_large, own.lengths()))
            for name, own in zip(layers, matrices, strict=True)
        }
        removed = Counter(
            large_baskets=int(is_large.sum()),
            large_basket_follows=int(matrices[0].lengths()[is_large].sum()),
        )
        return shard.with_layers({**shard.layers, **kept}), removed

    cleaned, removed = model.derived(runtime, emptied), Counter(model.record["removed"])
    for one in cleaned.values().collect():
        removed.update(one)
    record = model.record | RunRecord(removed=dict(removed))
    return replace(model, shards=cleaned.keys(), record=record)
