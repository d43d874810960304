"""The reading options that need each user's follows in one place."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cofollow.common.arrays import NOTHING
from cofollow.common.record import RunRecord
from cofollow.data.events import action_codes
from cofollow.data.ids import IdSet
from cofollow.data.interactions import Interactions
from cofollow.data.shard import BARRED, FOLLOWS, Shard
from cofollow.data.time_span import TimeSpan
from cofollow.data.values import ACTION, TIME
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
    """`owner` is what the rows are grouped by: "user" or "basket"."""
    drop_self, most = options.drop_self_follows, options.max_follows
    barring = action_codes(several(options.exclude_action)) if options.exclude_action else NOTHING
    if not (drop_self or most or len(barring)):
        return follows

    def clean_shard(shard: Shard) -> tuple[Shard, _Removed]:
        removed: Counter[str] = Counter()
        if drop_self:
            matrix = shard.matrix()
            is_self = matrix.items == np.repeat(shard.accounts.find(shard.users), matrix.lengths())
            removed["self_follows"] = int(is_self.sum())
            shard = shard.with_layers({FOLLOWS: shard.layer().where(~is_self)})
        if len(barring):  # these rows count for nothing
            is_barring = np.isin(shard.layer().values[ACTION], barring)
            layers = shard.layer().where(~is_barring), shard.layer().where(is_barring)
            shard = shard.with_layers(dict(zip((FOLLOWS, BARRED), layers, strict=True)))
        counts = shard.layer().distinct().lengths()
        is_heavy = counts > (most or np.inf)
        if most:
            removed[f"heavy_{owner}s"] = int(is_heavy.sum())
            removed[f"heavy_{owner}_follows"] = int(counts[is_heavy].sum())
        heavy = shard.users.without_text().take(np.flatnonzero(is_heavy))
        shard = shard.keep_users((shard.history_sizes() > 0) & ~is_heavy)
        return shard, _Removed(removed, heavy, TimeSpan.of(shard.layer().values.get(TIME, NOTHING)))

    cleaned, removed = follows.derived(runtime, clean_shard), Counter(follows.record["removed"])
    found: list[_Removed] = cleaned.values().collect()
    for one in found:
        removed.update(one.counts)
    times = sum((one.times_left for one in found), TimeSpan())
    return replace(
        follows,
        shards=cleaned.keys(),
        record=follows.record | RunRecord(removed=dict(removed)),
        times=times,
        heavy_users=IdSet.union([one.heavy for one in found])[0],
    )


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
