"""Stage 3: broadcast the accounts that reach a threshold."""

import numpy as np
import pyarrow as pa

from cofollow.common.arrays import Array, take
from cofollow.counting.data.vocabulary import (
    BYTES_PER_ACCOUNT,
    HOST_BYTES,
    HOST_BYTES_OF_TEXT,
    HostVocabulary,
    Vocabulary,
)
from cofollow.counting.threshold.followers import AccountCounts, FollowerCounts, reused
from cofollow.data.ids import IdSet
from cofollow.kernels.packing import packed_bytes
from cofollow.spark.dataset import Shared
from cofollow.spark.runtime import Runtime

Qualifying = dict[str, Shared[Vocabulary]]  # by layer


def broadcast_qualifying(followers: FollowerCounts, threshold: int, runtime: Runtime) -> Qualifying:
    def broadcast() -> Qualifying:
        found = followers.collect(lambda counts: counts.reaching(threshold))
        accounts = pa.concat_arrays([one.ids for one in found])
        by_layer = {
            layer: np.concatenate([one.followers[layer] for one in found], dtype=np.int32)
            for layer in followers.histograms
        }
        del found
        kind, qualifying = Vocabulary, {}
        if shared := _host_bytes(followers, threshold, runtime):
            kind = HostVocabulary
            runtime.charge(shared)
        for layer, counts in by_layer.items():
            kept = np.flatnonzero(counts >= threshold)
            qualifying[layer] = runtime.broadcast(kind.of(take(accounts, kept), counts[kept]))
        return qualifying

    return reused(followers.follows, runtime, account_totals(followers, threshold), broadcast)


def most_followed(
    followers: FollowerCounts, layer: str, count: int, allowed: Shared[IdSet] | None
) -> Vocabulary:
    """The first `count` accounts by followers and then by ID."""

    def head(accounts: pa.Array, counts: Array) -> Vocabulary:
        kept = np.flatnonzero(
            counts if allowed is None else counts * (allowed.value.locate(accounts) >= 0)
        )
        whole = Vocabulary.of(take(accounts, kept), counts[kept])
        first = np.sort(whole.most_followed()[:count])
        return Vocabulary(take(whole.ids, first), whole.followers[first])

    def own_head(counts: AccountCounts) -> Vocabulary:
        return head(counts.ids, counts.followers[layer])

    heads = followers.collect(own_head)
    return head(
        pa.concat_arrays([h.ids for h in heads]), np.concatenate([h.followers for h in heads])
    )


def account_totals(followers: FollowerCounts, threshold: int) -> tuple[int, ...]:
    """Two thresholds with equal totals keep the same accounts."""
    return tuple(one.accounts_from(threshold) for one in followers.histograms.values())


def worker_bytes(followers: FollowerCounts, threshold: int) -> int:
    text = sum(one.text_bytes_from(threshold) for one in followers.histograms.values())
    return BYTES_PER_ACCOUNT * sum(account_totals(followers, threshold)) + text


def broadcast_bytes(followers: FollowerCounts, threshold: int, runtime: Runtime) -> int:
    """A bound on what `broadcast_qualifying` writes."""
    total = _host_bytes(followers, threshold, runtime)
    for histogram in followers.histograms.values():
        accounts, text = histogram.accounts_from(threshold), histogram.text_bytes_from(threshold)
        spellings = packed_bytes(accounts, text if followers.id_span is None else followers.id_span)
        counts = packed_bytes(accounts, histogram.follows_from(threshold))
        total += runtime.broadcast_bytes(spellings + text + counts + 400)
    return total


def shared_bytes(followers: FollowerCounts, threshold: int, runtime: Runtime) -> int:
    """Of the copy that an executor's workers share, if the accounts are too many for each."""
    size, accounts = worker_bytes(followers, threshold), sum(account_totals(followers, threshold))
    if size <= runtime.memory:
        return 0
    each = HOST_BYTES_OF_TEXT if followers.id_span is None else HOST_BYTES
    return size - (BYTES_PER_ACCOUNT - each) * accounts + 2000


def _host_bytes(followers: FollowerCounts, threshold: int, runtime: Runtime) -> int:
    """Of all those copies, which are files."""
    size = shared_bytes(followers, threshold, runtime)
    return size and runtime.broadcast_bytes(size)
