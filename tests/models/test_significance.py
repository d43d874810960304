import math
import random

import numpy as np
import pytest
from bicm import BipartiteGraph
from scipy import stats

from cofollow.counting.significance.false_discovery import benjamini_hochberg
from cofollow.counting.significance.null_model import NullModel, fit_chances
from cofollow.kernels.tails import upper_tails
from cofollow.spark.runtime import Runtime
from oracle import Oracle
from support import close_to, random_edges, stored, write_edges

pytestmark = pytest.mark.usefixtures("here")


def two_camps():
    chance = random.Random(1)
    camps = [
        (u, 30 + 4 * (u % 2) + a) for u in range(160) for a in range(4) if chance.random() < 0.8
    ]
    return random_edges(1, users=200, accounts=30, follows=900) + camps


def test_the_chances_published_with_the_r_package_backbone():
    chances = fit_chances(*map(np.array, ([1, 2], [2, 1], [1, 2], [2, 1])))
    assert chances.ravel() == pytest.approx([0.216, 0.568, 0.568, 0.863], abs=0.001)


def test_the_tail_is_near_the_exact_one_of_backbones_example():
    """The users follow AC, B, A and AC."""
    by_degree = fit_chances(*map(np.array, ([1, 2], [2, 2], [1, 2, 3], [1, 1, 1])))
    chances = np.ascontiguousarray(by_degree[[1, 0, 0, 1]].T)
    _, tail = upper_tails(chances, chances**2, np.array([2]), np.array([1]), np.array([2]))
    assert tail[0] == pytest.approx(0.5553, abs=0.01)


@pytest.mark.parametrize("spread", [0.5, 1.5])
def test_a_simulation_bounds_the_error_of_the_tail(spread):
    """The exact distribution comes from adding the users one by one."""
    generator = np.random.default_rng(1)
    for users in (50, 2000):
        for a, b in ((0.05, 0.02), (0.3, 0.1), (1, 1)):
            activity = generator.lognormal(0, spread, users)
            chances = np.array([activity * y / (1 + activity * y) for y in (a, b)])
            exact = np.ones(1)
            for chance in chances.prod(axis=0):
                exact = np.convolve(exact, [1 - chance, chance])
            exact = np.cumsum(exact[::-1])[::-1]
            counts = np.flatnonzero(exact > 1e-4)[1:]
            ours = upper_tails(chances, chances**2, 0 * counts, 0 * counts + 1, counts)[1]
            assert np.abs(ours - exact[counts]).max() < 0.01
            assert np.abs(np.log(ours / exact[counts])).max() < math.log(2 if users > 50 else 10)


@pytest.mark.parametrize("rarest", [0.002, 0.02, 0.3])
def test_the_short_cuts_keep_just_the_pairs_that_testing_each_would(rarest):
    generator = np.random.default_rng(1)
    odds = np.outer(np.geomspace(rarest, 2, 6), generator.lognormal(0, 1, 300))
    chances = odds / (1 + odds)
    model = NullModel(np.arange(12) // 2, chances, chances**2)
    a, b = np.sort(generator.integers(12, size=20_000)), generator.integers(12, size=20_000)
    counts = generator.geometric(0.08, size=20_000)
    p = model.test(a, b, counts)["p_value"]
    for ceiling in (0.3, 1e-3, 1e-9):
        assert (model.within(a, b, counts, ceiling) == (p <= ceiling)).all()
        assert model.least_count(ceiling) <= counts[p <= ceiling].min()
    assert model.least_count(1e-9) > 2


@pytest.mark.parametrize("seed", range(3))
def test_the_cut_equals_scipys(spark, seed):
    generator = np.random.default_rng(seed)
    p = np.round(generator.random(40_000) ** [1, 3, 12][seed], [9, 4, 30][seed])
    kept = p[stats.false_discovery_control(np.append(p, np.ones(9000)))[: len(p)] <= 0.05]
    blocks = Runtime(spark).distribute(np.array_split(p[p <= 0.05], 3), 2)
    assert benjamini_hochberg(blocks, 0.05 / 49_000, 0.05) == (len(kept), max(kept, default=None))


@pytest.mark.slow
def test_pairs_and_lists_keep_what_beats_the_null_that_bicm_fits(command, tmp_path, launch):
    edges = two_camps()
    source, oracle = write_edges(tmp_path / "f.csv", edges), Oracle(edges, 15)
    words = ["--significance", 0.05, "--min-followers", 15]
    record = command("pairs", source, tmp_path / "pairs", *words)
    found = {row[:2]: row for row in stored(tmp_path / "pairs" / "pairs")}
    matrix = np.array([[a in own for a in range(38)] for own in oracle.follows.values()], int)
    chances = BipartiteGraph(biadjacency=matrix).get_bicm_matrix()
    assert [row[5] for row in found.values()] == pytest.approx(
        [chances[:, a] @ chances[:, b] for a, b in found], rel=1e-5
    )

    a, b, counts, *_ = np.array(oracle.pairs()).T
    by_account = np.ascontiguousarray(chances.T)
    p = upper_tails(by_account, by_account**2, a, b, counts)[1]
    tests = math.comb(len(oracle.kept), 2)
    passed = stats.false_discovery_control(np.append(p, np.ones(tests - len(p))))[: len(p)] <= 0.05
    assert set(found) == set(zip(a[passed], b[passed], strict=True)) >= {(30, 31), (34, 37)}
    largest = max(row[6] for row in found.values())
    assert record["significance"] == {
        "tests": tests,
        "significant_pairs": len(found),
        "largest_p_value": largest,
    }
    assert (
        f"Expected by chance: {found[30, 31][5]:.4g}"
        in launch("show", tmp_path / "pairs", 30, 31)[1]
    )

    command("similar", source, tmp_path / "lists", *words, "--top", 2, "--plan", "blocks")
    lists = {
        x: [n for n in oracle.neighbors(x, "cosine", 99) if (min(x, n[0]), max(x, n[0])) in found]
        for x in oracle.kept
    }
    best = [(x, rank, *entry) for x, own in lists.items() for rank, entry in enumerate(own[:2], 1)]
    assert [row[:5] for row in stored(tmp_path / "lists" / "similar")] == close_to(best)
