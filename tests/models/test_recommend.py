import math

import numpy as np
import pytest
from sklearn.metrics import ndcg_score, recall_score

import cofollow
from cofollow.models.recommending.lists import ListPartitioning, ListPiece
from cofollow.spark.replicated import Striping
from oracle import Oracle
from support import random_edges, rows, write_edges


@pytest.mark.parametrize(
    ("score", "separate_ids"), [("rp3", False), ("count", True), ("llr", False)]
)
def test_recommendations_equal_brute_force_at_any_block_size(
    follows, worker_memory, score, separate_ids
):
    edges = random_edges(len(score), accounts=24)
    options = {"score": score, "top": 4, "neighbors": 6, "min_followers": 2}
    found = rows(cofollow.recommend(follows(edges, separate_ids=separate_ids), **options))
    expected = []
    for user, candidates in Oracle(edges, 2).candidates(score, 6, separate_ids).items():
        totals = {account: math.fsum(parts.values()) for account, parts in candidates.items()}
        for rank, account in enumerate(
            sorted(totals, key=lambda a: (-round(totals[a], 9), a))[:4], 1
        ):
            parts = candidates[account]
            because = min(parts, key=lambda a: (-round(parts[a], 9), a))
            expected.append(
                (user, rank, account, pytest.approx(totals[account], abs=1e-9), because, "related")
            )
    assert found == sorted(expected, key=lambda row: row[:2])
    worker_memory(2_600)
    assert rows(cofollow.recommend(follows(edges, separate_ids=separate_ids), **options)) == found


@pytest.mark.parametrize(("score", "plan"), [("rp3", "blocks"), ("confidence", "tiles")])
def test_audience_equals_brute_force(frame, score, plan):
    edges = random_edges(3, users=60, spell="n{}".format)
    totals = Oracle(edges, 2).audience(["n4", "n7"], score)
    best = sorted(totals, key=lambda user: (-round(totals[user], 9), user))[:15]
    found = cofollow.audience(
        frame(edges), like=["n4", "n7"], top=15, score=score, plan=plan, min_followers=2
    )
    assert rows(found) == [(n, user, pytest.approx(totals[user])) for n, user in enumerate(best, 1)]


@pytest.mark.slow
def test_many_tiny_shards_in_one_task_give_each_user_one_list(spark_with, worker_memory):
    spark = spark_with({"spark.sql.execution.arrow.maxRecordsPerBatch": "80"})
    edges = sorted(random_edges(6, users=90, follows=500, spell=str))
    worker_memory(4_000)
    frame = spark.createDataFrame(edges, "user string, account string").coalesce(1)
    found = rows(cofollow.recommend(frame, top=2))
    assert [row[:2] for row in found] == [(user, n) for user in sorted(dict(edges)) for n in (1, 2)]


def test_audience_names_an_account_that_it_cannot_use(follows):
    with pytest.raises(cofollow.CofollowError, match='like="99" is no ID or name'):
        cofollow.audience(follows(random_edges(1)), like=99)


def test_metrics_agree_with_scikit_learn_on_the_same_lists(follows, tmp_path):
    train, top = random_edges(1, 40, 30, 250), 5
    test = Oracle(
        set(random_edges(2, 45, 33, 150)) - set(train)
    ).follows  # with unseen users, accounts
    test_file = write_edges(tmp_path / "test.csv", [(u, a) for u in test for a in test[u]])
    loaded, seen = follows(train, separate_ids=True), Oracle(train)
    ours = rows(cofollow.recommend(loaded, top=top))
    popular = sorted(seen.kept, key=lambda account: (-len(seen.followers[account]), account))
    lists = {
        "ridge": {user: [row[2] for row in ours if row[0] == user] for user in test},
        "most followed": {u: [a for a in popular if a not in seen.follows[u]][:top] for u in test},
    }
    metrics = cofollow.evaluate(loaded, test=test_file, top=top).collect()
    assert [row.model for row in metrics] == list(lists)
    for row in metrics:
        truth, scores = np.zeros((2, len(test), 40))
        scores[:, 35:] = 0.5  # accounts that no one follows fill a short list
        for index, user in enumerate(test):
            truth[index, list(test[user])] = 1
            scores[index, lists[row.model][user]] = top - np.arange(len(lists[row.model][user]))
        assert row.ndcg == pytest.approx(ndcg_score(truth, scores, k=top))
        assert row.recall == pytest.approx(recall_score(truth, scores >= 1, average="samples"))
        listed = {account for one in lists[row.model].values() for account in one}
        assert row.coverage == len(listed) / len(seen.kept)


@pytest.mark.slow
def test_the_seeded_split_depends_on_the_seed_and_not_on_the_partitions(follows, frame):
    edges = random_edges(4, 60, 30, 500)
    loaded = follows(edges)
    found = rows(cofollow.evaluate(loaded, min_followers=[1, 12]))
    assert [(row[0], row[2]) for row in found] == [
        ("most followed", 1),
        ("ridge", 1),
        ("ridge", 12),
    ]
    assert rows(cofollow.evaluate(frame(edges[::-1], "user int, account int"))) == found[:2]
    assert rows(cofollow.evaluate(loaded, seed=1)) != found[:2]


def test_baskets_have_no_users_to_recommend_to(spark, tmp_path):
    (tmp_path / "baskets.txt").write_text("a b\na b\n")
    baskets = cofollow.read_follows(spark, tmp_path, layout="baskets")
    assert rows(cofollow.pairs(baskets)) == [("a", "b", 2, 2, 2)]
    for given in (baskets, baskets.where("account = 'a'")):
        with pytest.raises(cofollow.CofollowError, match="baskets have none"):
            cofollow.recommend(given)


def test_a_stripe_of_lists_may_outgrow_its_share():
    pieces = [
        ListPiece(
            np.array([owner]), np.array([3]), np.arange(3) + owner, np.array([9, 8, 7]) * owner
        )
        for owner in (1, 2, 3)
    ]
    layout = ListPartitioning(lists=4, striping=Striping(1), room=4, unit=1.0)
    spans, columns, amounts, *_ = layout.joined(0, pieces, np.empty)
    found = [(columns[a:b].tolist(), amounts[a:b].tolist()) for a, b in spans]
    assert found == [
        ([], []),
        ([1, 2, 3], [9, 8, 7]),
        ([2, 3, 4], [18, 16, 14]),
        ([3, 4, 5], [27, 24, 21]),
    ]
