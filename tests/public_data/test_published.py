"""Answers published with public data. Each test skips where its file is absent."""

import csv

import pytest

import cofollow
from support import public, read_alone, rows

MODELS = ("ridge", "rp3", "most followed")


def test_cs246_frequent_pairs_and_rules(spark):
    baskets = cofollow.read_follows(
        spark, public("cs246-browsing/browsing.txt.gz"), layout="baskets"
    )
    costs = {row["min_followers"]: row for row in cofollow.stats(baskets).cost_table}
    pairs = rows(cofollow.pairs(baskets, min_followers=100, min_count=100, score="confidence"))
    assert (costs[100]["accounts"], len(pairs)) == (647, 1334)
    rules = [rule for a, b, *_, ab, ba in pairs for rule in ((ab, a, b), (ba, b, a))]
    assert sorted(rules, reverse=True)[:5] == [
        (1.0, "DAI93865", "FRO40251"),
        (0.999176276771005, "GRO85051", "FRO40251"),
        (0.9906542056074766, "GRO38636", "FRO40251"),
        (0.9905660377358491, "ELE12951", "FRO40251"),
        (0.9867256637168141, "DAI88079", "FRO40251"),
    ]


@pytest.mark.parametrize("min_count", [1, 3])
def test_sar_matrices_agree_in_every_cell_off_the_diagonal(spark, min_count):
    usage = cofollow.read_follows(spark, public("microsoft-sar/demoUsage.csv.gz"))
    pairs = rows(cofollow.pairs(usage, min_count=min_count, score="jaccard,lift"))
    for name, column, divisor in (("count", 2, 1), ("jac", 5, 1), ("lift", 6, 2343)):
        text = public(f"microsoft-sar/sim_{name}{min_count}.csv").read_text()
        header, *lines = csv.reader(text.splitlines())
        published = {
            (line[0], other): float(cell)
            for line in lines
            for other, cell in zip(header[-101:], line[1:], strict=True)
            if other != line[0] and float(cell)
        }
        ours = {key: row[column] / divisor for row in pairs for key in (row[:2], row[1::-1])}
        assert ours == pytest.approx(published, rel=1e-12)


def test_groceries_cross_table(spark):
    baskets = cofollow.read_follows(spark, public("groceries/groceries.csv.gz"), layout="baskets")
    assert rows(cofollow.pairs(baskets, top_accounts=5)) == [
        ("other vegetables", "rolls/buns", 419, 1903, 1809),
        ("other vegetables", "soda", 322, 1903, 1715),
        ("other vegetables", "whole milk", 736, 1903, 2513),
        ("other vegetables", "yogurt", 427, 1903, 1372),
        ("rolls/buns", "soda", 377, 1809, 1715),
        ("rolls/buns", "whole milk", 557, 1809, 2513),
        ("rolls/buns", "yogurt", 338, 1809, 1372),
        ("soda", "whole milk", 394, 1715, 2513),
        ("soda", "yogurt", 269, 1715, 1372),
        ("whole milk", "yogurt", 551, 2513, 1372),
    ]


def test_livejournal_people_you_may_know(spark):
    published = {
        11: [27552, 7785, 27573, 27574, 27589, 27590, 27600, 27617, 27620, 27667],
        924: [439, 2409, 6995, 11860, 15416, 43748, 45881],
        8941: [8943, 8944, 8940],
        8942: [8939, 8940, 8943, 8944],
        9019: [9022, 317, 9023],
        9020: [9021, 9016, 9017, 9022, 317, 9023],
        9021: [9020, 9016, 9017, 9022, 317, 9023],
        9022: [9019, 9020, 9021, 317, 9016, 9017, 9023],
        9990: [13134, 13478, 13877, 34299, 34485, 34642, 37941],
        9992: [9987, 9989, 35667, 9991],
        9993: [9991, 13134, 13478, 13877, 34299, 34485, 34642, 37941],
    }
    friends = cofollow.read_follows(spark, public("cs246-livejournal/soc-LiveJournal1Adj.txt.gz"))
    found = rows(
        cofollow.similar(friends, score="count", exclude_followed=True, only_accounts=[*published])
    )
    assert {user: [row[2] for row in found if row[0] == user] for user in published} == published


@pytest.mark.slow
def test_gowalla_recommendations_reach_their_target(spark):
    reading = {"layout": "lists", "separate_ids": True}
    train, test = (
        cofollow.read_follows(spark, public(f"gowalla-ngcf/{name}.txt.gz"), **reading)
        for name in ("train", "test")
    )
    found = cofollow.evaluate(train, test=test, top=20, score="ridge,rp3").collect()
    ridge, rp3, baseline = ({row.model: row for row in found}[name] for name in MODELS)
    assert (rp3.recall >= 0.160, rp3.ndcg >= 0.124) == (True, True)
    assert (ridge.recall >= 0.160, ridge.ndcg >= 0.124) == (True, True)
    assert (baseline.recall, baseline.ndcg) == pytest.approx((0.040, 0.030), abs=0.001)


@pytest.mark.parametrize(
    ("pattern", "layout", "follows"),
    [
        ("*/congress.edgelist", "edges", 13_289),
        ("konect-advogato/out.advogato.gz", "edges", 51_127),
        ("snap-wiki-vote/Wiki-Vote.txt.gz", None, 103_689),
        ("microsoft-sar/demoUsage.csv.gz", None, 7_189),
        ("groceries/groceries.csv.gz", "baskets", 43_367),
        ("cs246-browsing/browsing.txt.gz", "baskets", 380_821),
        ("gowalla-ngcf/validation.txt.gz", "lists", 103_862),
    ],
)
def test_public_files_are_read_as_they_are(pattern, layout, follows):
    (path,) = public("").glob(pattern)
    assert len(read_alone(path, layout=layout)[0]) == follows
