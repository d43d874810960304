"""Ridge weights against NumPy's solver, with the constants that real runs have."""

import random

import numpy as np
import pyarrow as pa
import pytest

import cofollow
from cofollow.commands.recommend import Recommend
from cofollow.kernels.csr import Csr
from cofollow.kernels.ridge import Gram, Regressions
from oracle import Oracle, ridge_weights
from support import random_edges, stored, write_edges

pytestmark = pytest.mark.usefixtures("here")


def table(edges):
    return pa.table(list(map(list, zip(*edges, strict=True))), ["user", "item"])


def test_weights_equal_numpys_where_lists_are_longer_than_a_solve(spark, worker_memory):
    chance = random.Random(3)
    edges = {(user, int(130 * chance.random() ** 1.5)) for user in range(40) for _ in range(60)}
    oracle = Oracle(edges)
    allowed = {x: [y for y in oracle.kept if y != x and oracle.count(x, y)] for x in oracle.kept}
    assert max(map(len, allowed.values())) > 120
    weights = ridge_weights(oracle.followers, oracle.follows, allowed)
    found = []
    for plan, memory in (("tiles", 1 << 29), ("blocks", 60_000)):
        worker_memory(memory)
        lists = cofollow.similar(table(sorted(edges)), score="ridge", top=500, plan=plan)
        found.append(lists.toPandas().sort_values(["account", "rank"]).values.tolist())
    assert found[0] == found[1]
    expected = {(x, y): w for x, own in weights.items() for y, w in own.items()}
    assert {(row[0], row[2]): row[3] for row in found[0]} == pytest.approx(expected, rel=1e-6)
    assert all(row[4] == oracle.count(row[0], row[2]) for row in found[0])


def test_ten_twins_share_the_credit_that_rp3_gives_to_each(spark):
    twins = [(user, f"bag{at}") for user in range(200) for at in range(10)]
    others = [(user, "tin") for user in range(200, 400)]
    others += [(user, f"own{user}-{at}") for user in range(200, 400) for at in range(9)]
    edges = twins + others + [(user, "stand") for user in range(400)]
    ratios = {}
    for score in ("rp3", "ridge"):
        lists = cofollow.similar(table(edges), score=score, top=11, only_accounts=["stand"])
        found = {row.neighbor: row.score for row in lists.collect()}
        ratios[score] = found["tin"] / found["bag0"]
    assert ratios["rp3"] == 1
    assert ratios["ridge"] > 1.5


def test_missing_cells_cannot_make_a_solve_explode():
    """As across two categories: all cells between them are 1, and none inside them is known."""
    halves = np.arange(100) % 2
    rows = [np.flatnonzero(halves != half) for half in halves]
    spans = np.column_stack((np.arange(100), np.arange(1, 101))) * 50
    regressions = Regressions.over(Csr.of(np.array([100]), np.arange(100)))
    regressions.gather(Gram(spans, np.concatenate(rows).astype("u4"), np.ones(5000, "f4")))
    weights = regressions.solve(np.ones(100, "f4"), np.ones(100), np.ones(100))
    assert 0 < np.abs(weights).max() < 2


@pytest.mark.parametrize(
    ("given", "score"),
    [
        ({}, "ridge"),
        ({"repeats": True}, "rp3"),
        ({"action_column": "did", "target_action": "buy"}, "rp3"),
        ({"sequence": True, "time_column": "at"}, "next"),
    ],
)
def test_the_default_score(given, score):
    assert Recommend.among(given).recorded()["score"] == [score]


@pytest.mark.parametrize(
    ("name", "given", "message"),
    [
        ("pairs", {}, "weighs lists"),
        ("recommend", {"action_column": "did", "target_action": "buy"}, "one action"),
        ("after", {"time_column": "at"}, "weighs lists"),
        ("recommend", {"sequence": True, "time_column": "at"}, "ranks by"),
    ],
)
def test_where_ridge_is_refused(name, given, message):
    with pytest.raises(cofollow.CofollowError, match=message):
        getattr(cofollow, name)(None, score="ridge", **given)


def test_a_power_does_not_choose_the_score():
    with pytest.raises(cofollow.CofollowError, match="belong to --score rp3"):
        Recommend.among({"alpha": 0.7})


def test_a_longer_list_starts_with_the_shorter_one(spark, here, small, tmp_path):
    source, lists = write_edges(tmp_path / "f.csv", random_edges(3)), []
    for top in (2, 1000):
        cofollow.run(spark, "similar", source, tmp_path / str(top), score="ridge", top=top)
        lists.append([row for row in stored(tmp_path / str(top) / "similar") if row[1] <= 2])
    assert lists[0] == lists[1] != []
