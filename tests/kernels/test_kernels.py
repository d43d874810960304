import math
import random

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cofollow.common.arrays import sort_order
from cofollow.data.ids import TEXT, IdSet
from cofollow.data.values import pack_values, unpack_values
from cofollow.kernels import top, wide_rows
from cofollow.kernels.cells import count_cells
from cofollow.kernels.csr import Csr
from cofollow.kernels.heaps import LAST_INDEX, Heaps
from cofollow.kernels.offering import RowSide
from cofollow.kernels.packing import pack_sorted, packed_bytes, unpack_in_turn, unpack_sorted
from cofollow.kernels.scores import ONE_POPULATION, SCORES, Scorer
from cofollow.kernels.strongest import llr_above
from cofollow.kernels.user_lists import ListStack, UserLists, as_positions
from cofollow.kernels.windows import windows, within_windows
from oracle import Oracle
from support import close_to, random_edges


def score(name, c, a, b, n):
    return Scorer.named(name, n).of(np.array([c]), np.array([a]), np.array([b]))[0]


@given(st.lists(st.integers(-(2**63), 2**63 - 1) | st.integers(0, 300)))
def test_packing_round_trips_within_its_predicted_size(values):
    packed = pack_sorted(np.array(sorted(values), np.int64))
    assert unpack_sorted(packed).tolist() == sorted(values)
    assert [x for some in unpack_in_turn(packed, 1) for x in some] == sorted(values)
    assert len(packed) <= 48 + packed_bytes(len(values), max(values or [0]) - min(values or [0]))


@pytest.mark.parametrize(
    ("table", "published"),
    [
        ((1, 0, 0, 1), 2.772589),
        ((10, 0, 0, 10), 27.72589),
        ((5, 1995, 0, 100000), 39.33052),
        ((1000, 1995, 1000, 100000), 4730.737),
        ((1000, 1000, 1000, 100000), 5734.343),
        ((6, 7567, 1924, 2426487), 0),
    ],
)
def test_llr_matches_the_values_in_apache_mahouts_tests(table, published):
    both, only_a, only_b, _ = table
    llr = score("llr", both, both + only_a, both + only_b, sum(table))
    assert llr == pytest.approx(published, rel=1e-6, abs=1e-5)


def test_scores_do_not_overflow():
    scores = [score(name, 50_000, 50_000, 50_000, 100_000) for name in ("cosine", "lift", "llr")]
    assert scores == [1, 2, pytest.approx(138629.436112)]


def best_by_kernel(oracle, name, length, cut, exclude_followed):
    ranked = sorted(oracle.kept, key=lambda a: (len(oracle.followers[a]), a), reverse=True)
    users = sorted(oracle.follows)
    followers = np.array([len(oracle.followers[a]) for a in ranked], np.int32)
    by_account = Csr.of(
        followers, np.array([users.index(u) for a in ranked for u in oracle.followers[a]])
    )
    scorer = Scorer.named(name, len(users), oracle.alpha, oracle.beta)
    degrees = np.array([len(oracle.follows[user]) for user in users] * (name == "rp3"), np.int64)
    own = [users.index(a) if exclude_followed and a in users else -1 for a in ranked]
    best = Heaps.empty(len(ranked), length)
    counted = np.count_nonzero(followers > 1) if len(users) < 40 else -1
    stack = ListStack(0, name == "rp3", len(ranked), counted)
    at = stack.add(by_account.transposed(len(users)), scorer.user_weights(degrees, oracle.alpha))
    lists = stack.lists()._replace(usual_length=1.0 if length == 2 else 99.0)
    rows = np.arange(len(ranked))
    top.offer_neighbors(
        RowSide(as_positions(by_account, at), followers, rows, np.append(at, -1)[own]),
        top.ColumnSide.of(lists, followers, np.array(ranked, np.int32), scorer),
        scorer,
        cut,
        best,
    )
    return sorted(
        (ranked[row], rank, LAST_INDEX - (key & LAST_INDEX), value, key >> 32)
        for row, rank, value, key in zip(*best.ranked(0, len(ranked)), strict=True)
    )


@pytest.mark.parametrize("name", SCORES)
@pytest.mark.parametrize("narrowest", [0, 2], ids=["narrow counters", "wide counters"])
@pytest.mark.parametrize("dense_share", [0, 1e9], ids=["scanned rows", "listed cells"])
def test_every_path_of_the_top_kernel_equals_brute_force(name, narrowest, dense_share, monkeypatch):
    monkeypatch.setattr(top, "COUNTERS", top.COUNTERS[narrowest:])
    monkeypatch.setattr(top, "DENSE_SHARE", dense_share)
    hold_to_brute_force(name, monkeypatch)


@pytest.mark.parametrize("name", SCORES)
@pytest.mark.parametrize(
    ("chained", "window"),
    [(1 << 15, 1), (1, 5), (30, 600), (1, wide_rows.WINDOW_CELLS)],
    ids=["chains", "windows", "both", "prefetched counters"],
)
def test_wide_rows_equal_brute_force(name, chained, window, monkeypatch):
    monkeypatch.setattr(top, "MOST_DIRECT_COLUMNS", -1)
    monkeypatch.setattr(wide_rows, "MOST_CHAINED", chained)
    monkeypatch.setattr(wide_rows, "WINDOW_CELLS", window)
    hold_to_brute_force(name, monkeypatch)


def hold_to_brute_force(name, monkeypatch):
    for seed in range(16):
        chance = random.Random(seed)
        # In the first shape, accounts with one follower outnumber the users.
        shape = [(6, 60, 90), (40, 90, 300), (30, 12, 250), (1200, 9, 4000)][seed % 4]
        min_count, length = chance.choice([1, 1, 1, 2, 3]), chance.choice([1, 2, 5, 99])
        monkeypatch.setattr(top, "STRETCH", chance.choice([2, 4, 128]))
        monkeypatch.setattr(top, "SUMMARY_BITS", [1, 2, 3, 4, 12][seed % 5])
        exponents = chance.choice([(0.7, 0.25), (0, 0), (1, 0.005), (0.5, 2)])
        oracle = Oracle(random_edges(seed, *shape), chance.choice([1, 1, 3]), min_count, *exponents)
        cuts = {"min_score": chance.choice([-math.inf, 0.2001]), "exclude_followed": seed % 3 == 0}
        cut = top.Floors(min_count, cuts["min_score"])
        found = best_by_kernel(oracle, name, length, cut, cuts["exclude_followed"])
        assert found == close_to(row[:5] for row in oracle.similar(name, length, **cuts))


@pytest.mark.parametrize("min_count", [1, 2, 4])
def test_busy_and_quiet_rows_are_counted_as_numpy_multiplies_them(min_count):
    generator = np.random.default_rng(1)
    matrix = (generator.random((80, 3000)) < 1 / np.arange(1, 3001) ** 0.8).astype(int)
    follows = Csr.of(matrix.sum(axis=1), np.nonzero(matrix)[1])
    weights, widths = generator.integers(9, size=80), generator.integers(3000, size=3000)
    lists, positions = UserLists.of(follows, weights, 3000)
    followers = as_positions(follows.transposed(3000), positions)
    found = count_cells(followers, lists, widths, min_count, 500)
    counts, sums = (matrix.T * 1.0) @ matrix, (matrix.T * 1.0 * weights) @ matrix
    kept = (counts >= min_count) & (np.arange(3000) < widths[:, None])
    expected = list(zip(*np.nonzero(kept), counts[kept], sums[kept], strict=True))
    assert sorted(cell for cells in found for cell in zip(*cells, strict=True)) == expected != []


def test_skipping_weak_pairs_loses_none_of_the_strongest():
    oracle = Oracle(random_edges(1, 300, 60, 1500))
    pairs = np.array(oracle.pairs())
    followers = np.array([len(oracle.followers[a]) for a in range(60)], np.int32)
    llrs = np.array([oracle.score("llr", a, b) for a, b, *_ in pairs])
    bar, sides = np.sort(llrs)[-10] - 1e-9, [(side, followers) for side in pairs.T[:2]]
    found = llr_above(bar, len(oracle.follows), ONE_POPULATION, pairs.T[2], *sides)
    assert found[llrs >= bar] == pytest.approx(llrs[llrs >= bar])
    assert np.isinf(found).mean() > 0.5


@given(st.lists(st.text(max_size=12) | st.integers(-(2**63), 2**63).map(str), min_size=1))
def test_a_set_of_ids_tells_apart_exactly_the_different_spellings(texts):
    distinct, indexes = IdSet.of(pa.array(texts, TEXT))
    assert len(distinct) == len(set(texts))
    assert IdSet.unpack(distinct.pack()).ids().cast(TEXT).take(indexes).to_pylist() == texts


def test_two_ids_with_one_key_stay_two():
    one, other = (IdSet(np.array([5, 9]), np.array([check, 1])) for check in (3, 7))
    union, indexes = IdSet.union([one, other])
    assert (len(union), [own.tolist() for own in indexes]) == (3, [[0, 2], [1, 2]])
    assert one.find(other).tolist() == [-1, 1]


@given(st.lists(st.integers(-(2**63), 2**63 - 1) | st.integers(0, 9)))
def test_the_quick_argsort_is_a_stable_one(values):
    keys = np.array(values, np.int64)
    assert sort_order(keys).tolist() == np.argsort(keys, kind="stable").tolist()


def test_windows_and_their_copies_hold_the_events_within_reach():
    rng = np.random.default_rng(1)
    for _ in range(300):
        steps, later = (np.sort(rng.integers(20, size=rng.integers(12))) for _ in range(2))
        lasts = np.maximum.accumulate(steps + rng.integers(5, size=len(steps)))
        accounts = rng.integers(100, size=len(later))
        events, spans = within_windows(windows(steps, lasts - steps, later), accounts, later)
        is_within = (later > steps[:, None]) & (later <= lasts[:, None])
        every = np.column_stack((accounts, later))
        assert [events[a:b].tolist() for a, b in spans.T] == [every[w].tolist() for w in is_within]
        assert len(events) == is_within.any(axis=0).sum()


@pytest.mark.parametrize(
    ("last", "step"), [(0, 86_400 * 10**6), (10**6, 10**6), (7, 1), (2**62, 0)]
)
def test_one_late_value_decides_the_step_of_a_packed_column(last, step):
    column = np.arange(100_000) % 300 * 86_400 * 10**6 - 5
    column[-1] += last
    packed = pack_values({"time": column})
    assert packed["time"][2] == step
    assert np.array_equal(unpack_values(packed)["time"], column)
