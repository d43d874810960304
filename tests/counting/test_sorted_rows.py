"""Sorting, packing, dealing and merging rows loses none, whatever their IDs."""

import pickle
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cofollow.data.ids import INTEGER, TEXT
from cofollow.kernels.csr import filled_rows
from cofollow.kernels.row_keys import WIDEST_SPAN
from cofollow.reading.shards.building import FollowBatch, sort_rows
from cofollow.reading.shards.sorted_rows import merge_rows

NEAR = st.sampled_from([0, 2**35, 2**36, -(2**63) + 9, 2**63 - 10]).flatmap(
    lambda base: st.integers(base - 9, base + 9)
)
TIMES = st.sampled_from([0, 10**6, 86_400 * 10**6, 7, -(2**63), 2**63 - 1])
BATCH = st.lists(
    st.tuples(NEAR | st.integers(0, 3) | st.just("ann"), st.integers(0, 5), TIMES), min_size=1
)


def batch_of(rows, has_times):
    users, accounts, times = zip(*rows, strict=True)
    spelt = pa.array(map(str, users), TEXT) if "ann" in users else pa.array(users, INTEGER)
    values = {"time": np.array(times)} if has_times else {}
    return FollowBatch(spelt, np.ones(len(rows), np.int32), pa.array(accounts), values)


@pytest.mark.parametrize("scanned", [0, 30])
@settings(max_examples=150)
@given(
    st.lists(BATCH, min_size=1, max_size=4),
    st.sampled_from([1, 10**6]),
    st.integers(1, 6),
    st.booleans(),
)
def test_every_row_ends_in_its_users_one_shard(scanned, batches, memory, buckets, has_times):
    partitioned = {}
    for rows, _ in sort_rows(0, (batch_of(one, has_times) for one in batches), memory, True):
        with patch("cofollow.reading.shards.sorted_rows._SCANNED_FOR_A_ROW", scanned):
            for bucket, piece in rows.pack().unpack().partition(buckets):
                partitioned.setdefault(bucket, []).append(piece)
    found, users = [], []
    for bucket, pieces in partitioned.items():
        shard = pickle.loads(pickle.dumps(merge_rows((bucket,), pieces).shard()))
        own, matrix = list(map(str, shard.users.ids().to_pylist())), shard.matrix()
        times = shard.layer().values["time"] if has_times else [0] * len(matrix.items)
        accounts = shard.accounts.keys[matrix.items]
        found += zip((own[at] for at in matrix.row_of_item()), accounts, times, strict=True)
        users += own
    expected = [(str(user), a, time * has_times) for one in batches for user, a, time in one]
    assert sorted(found) == sorted(expected if has_times else set(expected))
    assert len(users) == len(set(users))


@given(st.integers(1, 2**31), st.integers(0, WIDEST_SPAN), st.sampled_from([0, 1, -1]))
def test_a_key_splits_exactly_at_any_size(width, user, place):
    user, account = min(user, 2**63 // width - 1), place % width
    rows, matrix = filled_rows(np.array([user * width + account]), width)
    assert (rows.tolist(), matrix.items.tolist()) == ([user], [account])
