"""What someone gets who passes no flags."""

import random

import pytest

import cofollow
from cofollow import CofollowError
from cofollow.report.summary import summary
from support import write_rows

RARE = "user,item / 1,tea / 1,jam / 2,tea / 2,jam / 3,tea / 3,gong / 4,jam / 5,jam"
BY_DAY = ("--time-column", "day")


def test_a_ratio_ranks_no_coincidence_and_the_summary_says_so(job):
    assert job("similar", RARE) == [("jam", 1, "tea"), ("tea", 1, "jam")]
    assert "--min-count 2 by default. That leaves 1 item with no neighbour" in summary(job.record)
    job("similar", RARE, "--fill")
    assert job.record["accounts_without_neighbors"] == 1
    for words in (("--min-count", 1), ("--score", "llr")):
        assert ("gong", 1, "tea") in job("similar", RARE, *words)
        assert "by default" not in summary(job.record)


def test_fillers_alone_are_an_empty_result(job):
    for name in ("similar", "recommend"):
        with pytest.raises(CofollowError, match="result is empty"):
            job(name, RARE, "--fill", "--min-count", 9, "--fail-if-empty")


@pytest.mark.parametrize("seed", range(3))
def test_with_times_the_test_is_the_newest_tenth(job, seed):
    chance = random.Random(seed)
    times = [chance.randrange(10**15, 10**15 + 10 ** (1 + 6 * seed)) for _ in range(200)]
    lines = [f"{chance.randrange(30)},{chance.randrange(40)},{time}" for time in times]
    text = " / ".join(["user,item,day", *lines])
    job("evaluate", text, *BY_DAY)
    found = job.record
    job("evaluate", text, *BY_DAY, "--test-from", sorted(times)[180])
    assert (found["metrics"], found["now"]) == (job.record["metrics"], job.record["now"])
    assert "The test is the newest rows" in summary(found).replace("\n", " ")
    assert "flatters" not in summary(found)
    job("evaluate", text, *BY_DAY, "--holdout", 0.2)
    assert "flatters a model. See --test-from" in summary(job.record)


def test_where_nearly_every_row_has_the_first_time(job):
    text = " / ".join(["user,item,day", *(f"{n % 7},{n % 5},2024-05-01" for n in range(20))])
    with pytest.raises(CofollowError, match="Every row has one time.*--holdout 0.2"):
        job("evaluate", text, *BY_DAY)
    job("evaluate", f"{text} / 0,1,2024-05-03", *BY_DAY)
    assert job.record["test_from"].startswith("2024-05-03")


def test_the_last_purchase_is_tested_though_a_view_follows_it(job):
    text = "user,item,did,day / 1,a,buy,2024-05-01 / 1,b,buy,2024-05-02 / 1,c,view,2024-05-03"
    text += " / 2,a,buy,2024-05-01 / 2,b,buy,2024-05-01"
    actions = ("--action-column", "did", "--target-action", "buy")
    job("evaluate", text, *BY_DAY, *actions, "--holdout", "last")
    model = job.record["metrics"][0]
    assert (model["test_users"], model["recall"]) == (1, 1)
    assert "A tie." in summary(job.record)
    assert "See --test-from" in summary(job.record)


def test_a_ranker_cannot_learn_repeats_without_an_order(launch):
    status, _, error = launch("recommend", "in", "out", "--learn", "--repeats")
    assert (status, "needs --time-column or --order-column" in error) == (2, True)


def test_a_default_threshold_that_leaves_accounts_out_is_recorded(job, monkeypatch):
    monkeypatch.setattr("cofollow.commands.pairs.Pairs.default_budget", 2)
    job("pairs", RARE)
    assert job.record["warnings"][0].startswith("Chose --min-followers 2")


def test_served_lists_are_recorded_with_their_own_score(command, job, tmp_path):
    command("similar", write_rows(tmp_path / "all.csv", RARE), tmp_path / "m", "--score", "jaccard")
    job("recommend", RARE, "--from", tmp_path / "m")
    assert "summed jaccard" in summary(job.record)


def test_fillers_from_a_stored_model_are_in_stock(command, job, tmp_path):
    text = "user,item / 1,tea / 1,jam / 2,tea / 2,jam / 3,jam / 3,rye / 4,tea / 5,oats / 6,jam"
    stock, model = write_rows(tmp_path / "stock", "tea / rye / oats"), tmp_path / "model"
    source = write_rows(tmp_path / "all.csv", text)
    command("similar", source, model, "--score", "count", "--candidates", stock)
    assert [one.account for one in cofollow.load(model).suggest(["tea"], fill=True)] == [
        "oats",
        "rye",
    ]
    found = job("recommend", text, "--from", model, "--fill")
    assert [row[2] for row in found if row[0] == 4] == ["oats", "rye"]


def test_a_float_in_a_cart(command, here, tmp_path):
    source = write_rows(tmp_path / "f.csv", "user,item / 1,12 / 1,20 / 1,30")
    command("similar", source, tmp_path / "model", "--score", "count")
    model = cofollow.load(tmp_path / "model")
    assert [one.account for one in model.suggest([12.0], exclude=[30.0])] == [20]
    with pytest.raises(CofollowError, match="12.5 is a float"):
        model.suggest([12.5])


def test_a_pair_of_two_actions_has_a_direction(job, tmp_path):
    words = ("--action-column", "did", "--target-action", "buy", "--from-action", "view")
    job("pairs", "user,item,did / 1,cam,view / 1,bag,buy", *words)
    run = cofollow.load(tmp_path / "out")
    assert (run.pair("cam", "bag")["count"], run.pair("bag", "cam")) == (1, None)
