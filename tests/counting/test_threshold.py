import math
import statistics

import pytest

import cofollow
from cofollow.spark.runtime import Runtime
from oracle import F_EDGES, Oracle
from support import random_edges, rows, write_edges

pytestmark = pytest.mark.usefixtures("here")

EDGES = random_edges(1, users=300, accounts=400, follows=6000)
FOLLOWERS = sorted(len(users) for users in Oracle(EDGES).followers.values())


def occurrences(threshold):
    oracle = Oracle(EDGES, threshold)
    return sum(math.comb(len(own & set(oracle.kept)), 2) for own in oracle.follows.values())


def test_statistics_and_the_cost_table_are_the_true_ones(follows):
    found = cofollow.stats(follows(EDGES))
    assert (found.users, found.accounts, found.follows) == (300, len(FOLLOWERS), len(set(EDGES)))
    assert found.followers["mean"] == pytest.approx(statistics.mean(FOLLOWERS))
    assert found.followers["deviation"] == pytest.approx(statistics.pstdev(FOLLOWERS))
    assert (found.followers["p50"], found.followers["max"]) == (
        statistics.median_low(FOLLOWERS),
        FOLLOWERS[-1],
    )
    assert [(row["accounts"], row["pair_occurrences"]) for row in found.cost_table] == [
        (sum(count >= threshold for count in FOLLOWERS), occurrences(threshold))
        for threshold in (1, 2, 3, 5, 10, 20, 30, 50, 100, 200)
    ]
    assert sorted(row.followers for row in found.accounts_frame.collect()) == FOLLOWERS
    assert "pair occurrences" in found._repr_html_()


@pytest.mark.parametrize(
    ("options", "threshold"),
    [
        ({"top_accounts": 7}, FOLLOWERS[-7]),
        ({"top_accounts": 10_000}, FOLLOWERS[0]),
        ({"percentile": 0}, FOLLOWERS[0]),
        ({"percentile": 90}, FOLLOWERS[math.ceil(len(FOLLOWERS) * 9 / 10) - 1]),
        ({"percentile": 100}, FOLLOWERS[-1]),
        ({"max_occurrences": occurrences(20)}, 20),
        ({"max_occurrences": occurrences(20) - 1}, 30),
    ],
)
def test_each_way_to_choose_the_threshold(follows, options, threshold):
    assert cofollow.stats(follows(EDGES), **options).min_followers == threshold


def test_the_library_says_when_the_default_budget_raises_the_threshold(follows):
    loaded = follows([("u", account) for account in range(30_000)] + [("v", 1), ("v", 2)])
    with pytest.warns(UserWarning, match="Chose min_followers=2"):
        assert cofollow.pairs(loaded, accept="heavy-user").count() == 1


def test_a_run_that_would_fill_the_disk_is_refused_with_a_threshold_that_fits(follows, monkeypatch):
    monkeypatch.setattr(Runtime, "free_scratch", lambda _: 1_500)
    with pytest.raises(cofollow.CofollowError, match="Pass min_followers=20, which would fit"):
        cofollow.pairs(follows(EDGES))


def test_a_budget_that_the_follower_count_would_break_is_refused_first(spark, follows):
    loaded = follows(EDGES)
    with cofollow.measure(spark) as run, pytest.raises(cofollow.CofollowError, match="Raise it"):
        cofollow.pairs(loaded, max_disk="1kB")
    assert run.shuffle_bytes == 0


def test_only_the_wanted_rows_count_against_the_budget(follows):
    rare = max(account for _, account in EDGES)
    found = cofollow.pairs(
        follows(EDGES), only_accounts=[rare], max_occurrences=occurrences(1) // 10
    )
    assert rows(found) == [pair for pair in Oracle(EDGES).pairs() if rare in pair[:2]] != []


def test_accounts_too_many_to_broadcast_are_no_obstacle_where_the_budget_drops_them(
    follows, worker_memory
):
    """One heavy user, whom the histogram cannot see."""
    edges = [("bot", account) for account in range(300)] + [(user, user % 3) for user in range(900)]
    loaded = follows(edges)
    worker_memory(4_000)
    assert len(rows(cofollow.pairs(loaded, max_occurrences=1000))) == 3


def test_the_models_of_an_evaluation_get_equal_shares_of_the_disk_budget(follows):
    found = rows(cofollow.evaluate(follows(EDGES), score="cosine,jaccard,lift", max_disk="400kB"))
    assert len({row[1] for row in found if row[0] != "most followed"}) == 1


def test_the_budget_of_lists_grows_with_the_follows(command, here, tmp_path, monkeypatch, capsys):
    """45 follows make 105 pairs, and those of the two popular accounts make 5."""
    edges = [(user, f"{user}-{n}") for user in range(5) for n in range(5)]
    edges += [(user, x) for user in range(5) for x in "ab"] + [(9 + n, "a") for n in range(10)]
    source, found = write_edges(tmp_path / "f.csv", edges), []
    monkeypatch.setattr("cofollow.commands.similar.Similar.default_budget", 10)
    for per_follow in (2, 3):
        monkeypatch.setattr("cofollow.commands.similar.Similar.budget_per_follow", per_follow)
        words = ("--no-header", "--layout", "edges")
        found.append(
            command("similar", source, tmp_path / str(per_follow), *words)["min_followers"]
        )
    assert found == [2, 1]
    kept = "keeps the 2 that have at least 2 followers, with 44.4% of the follows"
    assert " ".join(capsys.readouterr().out.split()).count(kept) == 1


@pytest.mark.parametrize(
    ("limit", "message"),
    [
        ("threshold.followers.LARGEST_COUNT", "6 users or baskets, and counts end at 5"),
        ("significance.null_model.MOST_CLASS_PAIRS", "3 degrees of users.* Pass --max-follows 1"),
    ],
)
def test_an_input_past_a_limit_is_refused(command, here, tmp_path, monkeypatch, limit, message):
    monkeypatch.setattr(f"cofollow.counting.{limit}", 5)
    source = write_edges(tmp_path / "f.csv", F_EDGES)
    with pytest.raises(cofollow.CofollowError, match=message):
        command("pairs", source, tmp_path / "out", "--significance", 0.1)
