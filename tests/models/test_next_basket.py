"""`--repeats`: the chance of being in the next basket. The property test has every combination."""

import math
import random

import pandas as pd
import pytest

import cofollow
from cofollow.ml import CoFollow, CoFollowModel
from cofollow.models.learning import validation
from support import close_to, rows, stored

pytestmark = pytest.mark.usefixtures("here")

ORDER = ("--order-column", "step", "--separate-ids")
# Everyone buys milk again and again, and nobody a second kettle.
KETTLES = [(user, "milk", step) for user in range(40) for step in range(6)]
KETTLES += [(user, "kettle", 0) for user in range(40)]
KETTLES += [(99, "milk", 0), (99, "kettle", 1), (99, "jam", 2)]


def write(path, log):
    pd.DataFrame(log, columns=["user", "item", "step"]).to_csv(path, index=False)
    return path


def grocery_log(seed, users=30, steps=6):
    chance = random.Random(seed)
    baskets = ((user, step) for user in range(users) for step in range(chance.randint(1, steps)))
    return [
        (user, f"p{int(25 * chance.random() ** 2)}", step)
        for user, step in baskets
        for _ in range(chance.randint(1, 4))
    ]


def test_what_people_buy_again_beats_what_was_bought_later(command, tmp_path):
    command(
        "recommend", write(tmp_path / "log.csv", KETTLES), tmp_path / "out", *ORDER, "--repeats"
    )
    own = [row[2] for row in stored(tmp_path / "out" / "recommendations") if row[0] == 99]
    assert own.index("milk") < own.index("kettle")

    def offered(*ages):
        return sum((1 - 0.93**age) / 0.07 for age in ages)

    milk, kettle = 40 * offered(*range(6)) + offered(2), 40 * offered(5) + offered(1)
    usual = (200 + 1) / (milk + kettle + 10)
    assert stored(tmp_path / "out" / "accounts") == close_to(
        [
            ("jam", 1, usual, 1 / 243),
            ("kettle", 41, 300 * usual / (kettle + 300), 41 / 243),
            ("milk", 41, (200 + 300 * usual) / (milk + 300), 41 / 243),
        ],
        1e-6,
    )


@pytest.mark.parametrize("words", [ORDER, ORDER[2:]], ids=["no repeat", "no order"])
def test_a_log_that_shows_no_repeat_still_gets_chances(command, tmp_path, words):
    log = [(1, "tea", 0), (1, "jam", 0), (2, "tea", 0), (2, "oats", 0), (3, "oats", 0)]
    command("recommend", write(tmp_path / "log.csv", log), tmp_path / "out", *words, "--repeats")
    own = {row[2]: row[3] for row in stored(tmp_path / "out" / "recommendations") if row[0] == 3}
    assert own == pytest.approx({"oats": math.tanh(0.1), "tea": math.tanh(0.05)})


def test_a_purchase_of_long_ago_keeps_a_weight(command, tmp_path):
    log = [(1, "kettle", 0), *((1, "milk", step) for step in range(1, 12_000))]
    command("recommend", write(tmp_path / "log.csv", log), tmp_path / "out", *ORDER, "--repeats")
    milk, kettle = stored(tmp_path / "out" / "recommendations")
    assert (0 < kettle[3] < milk[3] < 1, kettle[-1]) == (True, "again")


def test_a_list_that_starts_with_a_bestseller_is_still_the_users_own(command, tmp_path):
    log = [*((user, "tea", 0) for user in range(9)), (9, "jam", 0)]
    source = write(tmp_path / "log.csv", log)
    record = command(
        "recommend", source, tmp_path / "out", *ORDER, "--repeats", "--fill", "--accept", "one-each"
    )
    own = [row[2:] for row in stored(tmp_path / "out" / "recommendations") if row[0] == 9]
    assert own == [
        ("tea", 0.45, None, "popular"),
        ("jam", pytest.approx(math.tanh(0.1)), "jam", "again"),
    ]
    assert record["coverage"]["own"] == 1


@pytest.mark.parametrize(
    ("listing", "form", "keywords"),
    [
        ("similar", "parquet", {"fill": True}),
        pytest.param("similar", "sqlite", {"max_per_because": 1}, marks=pytest.mark.slow),
        pytest.param("similar", "csv", {}, marks=pytest.mark.slow),
        pytest.param(
            "after", "jsonl", {"fill": True, "max_per_because": 2}, marks=pytest.mark.slow
        ),
    ],
)
def test_a_stored_run_serves_the_next_basket_with_spark_and_without(
    spark, tmp_path, listing, form, keywords
):
    log = grocery_log(1)
    source, model = write(tmp_path / "log.csv", log), tmp_path / "model"
    both = {"order_column": "step", "separate_ids": True, "repeats": True}
    score = {"score": "rp3"} if listing == "similar" else {}
    cofollow.run(spark, listing, source, model, **both, **score, top=6, format=form)
    asked = both | keywords | {"sequence": listing == "after"}
    cofollow.run(spark, "recommend", source, tmp_path / "counted", **asked, neighbors=6)
    expected = [row[:5] for row in stored(tmp_path / "counted" / "recommendations")]

    few = write(tmp_path / "few.csv", [row for row in log if row[0] < 3])  # too few for rates
    cofollow.run(spark, "recommend", few, tmp_path / "served", **asked, from_run=model)
    served = [row[:5] for row in stored(tmp_path / "served" / "recommendations")]
    assert served == close_to([row for row in expected if row[0] < 3])

    run, suggested = cofollow.load(model), []
    for user, own in pd.DataFrame(log).groupby(0):
        found = run.suggest(own.groupby(2)[1].agg(list), repeats=True, **keywords)
        suggested += [(user, rank, *one[:3]) for rank, one in enumerate(found, 1)]
    assert suggested == close_to(expected)
    assert "p0" not in [one.account for one in run.suggest(["p0"], repeats=True, exclude="p0")]


def test_suggest_says_what_repeats_needs(command, tmp_path):
    command("similar", write(tmp_path / "log.csv", KETTLES), tmp_path / "model", "--separate-ids")
    with pytest.raises(cofollow.CofollowError, match="made with --repeats"):
        cofollow.load(tmp_path / "model").suggest(["milk"], repeats=True)


@pytest.mark.slow
def test_a_saved_model_has_its_rates(spark, tmp_path):
    log = spark.createDataFrame(grocery_log(2), "user int, item string, step int")
    model = CoFollow(orderCol="step", repeats=True, fill=True).fit(log)
    model.save(str(tmp_path / "model"))
    loaded = CoFollowModel.load(str(tmp_path / "model"))

    def flat(one):
        return rows(one.recommendForAllUsers(20).selectExpr("user", "inline(recommendations)"))

    lists = flat(model)
    assert flat(loaded) == close_to(lists)
    assert flat(loaded.withHistories(log.where("user = 4"))) == close_to(
        [row for row in lists if row[0] == 4]
    )
    predictions = loaded.transform(
        spark.createDataFrame([row[:2] for row in lists], log.columns[:2])
    )
    assert rows(predictions) == close_to([row[:3] for row in lists])


@pytest.mark.slow
def test_with_few_users_the_ranker_learns_from_several_steps(command, tmp_path, monkeypatch):
    taught = []

    def fit_trees(examples, *others):
        taught.append(examples)
        return real(examples, *others)

    real = validation.fit_trees
    monkeypatch.setattr(validation, "fit_trees", fit_trees)
    source = write(tmp_path / "log.csv", grocery_log(3, users=400, steps=9))
    record = command("recommend", source, tmp_path / "out", *ORDER, "--repeats", "--learn")
    assert pd.Series(taught[0].draws).value_counts().max() == 4
    assert record["learning"]["users"] == len(set(taught[0].draws)) <= 400
    assert (
        sum(phase["shuffle_bytes"] or 0 for phase in record["phases"])
        <= record["predicted_disk_bytes"]
    )
