import gc
import random
from datetime import date

import pytest
from pyspark.ml import Pipeline
from pyspark.ml.evaluation import BinaryClassificationEvaluator
from pyspark.ml.feature import StringIndexer
from pyspark.ml.tuning import CrossValidator, ParamGridBuilder

import cofollow
from cofollow import CofollowError
from cofollow.ml import CoFollow, CoFollowModel, RecallEvaluator
from estimator_checks import EDGES, check_a_saved_pipeline, check_ranks, lists_of
from support import rows

slow = pytest.mark.slow


@pytest.fixture
def train(spark):
    return spark.createDataFrame(EDGES, "user int, item int")


@slow
def test_a_pipeline_on_a_remote_file_system(spark, tmp_path):
    check_a_saved_pipeline(spark, f"viewfs://remote{tmp_path}/pipeline")


@slow
def test_cross_validation_picks_the_better_params_and_frees_every_model(spark):
    cells = [(user, item, float(user % 2 == item % 2)) for user in range(30) for item in range(12)]
    data = spark.createDataFrame(cells, "user int, item int, label double")
    estimator = CoFollow(where="label = 1")
    grid = ParamGridBuilder().addGrid(estimator.minCount, [99, 1]).build()
    judge = BinaryClassificationEvaluator(rawPredictionCol="prediction")
    search = CrossValidator(
        estimator=estimator, estimatorParamMaps=grid, evaluator=judge, numFolds=2, seed=1
    ).fit(data)
    assert search.avgMetrics[0] == 0.5
    assert search.avgMetrics[1] > 0.95

    def cached():
        gc.collect()
        found = spark.sparkContext._jsc.getPersistentRDDs().values()
        return [one for one in found if "PythonRDD" in one.toString()]

    lists = search.bestModel.recommendForAllUsers(2).select("*")
    assert 0 < len(cached()) < 6
    del search
    assert cached() == []
    assert lists.count() == 30


@slow
def test_a_saved_model_keeps_its_weights_and_rules_and_is_not_replaced_unasked(spark, tmp_path):
    events = [(user, item, date(2024, 1, 1 + (user * item) % 28)) for user, item in EDGES]
    log, path = (
        spark.createDataFrame(events, "user long, item short, day date"),
        str(tmp_path / "m"),
    )
    options = {"repeats": True, "recent": "20d", "fill": True}
    model = CoFollow(timeCol="day", halfLife="5d", **options).fit(log)
    model.save(path)
    with pytest.raises(CofollowError, match=r"already exists. Use write\(\).overwrite\(\)"):
        model.save(path)
    loaded = CoFollowModel.load(path)
    cofollow.release(spark)
    loaded.write().overwrite().save(path)
    found = lists_of(CoFollowModel.load(path).recommendForAllUsers(4))
    flat = rows(cofollow.recommend(log, time_column="day", half_life="5d", top=4, **options))
    assert [(user, *one) for user in sorted(found) for one in found[user]] == [
        (row[0], row[2], pytest.approx(row[3]), row[4]) for row in flat
    ]
    CoFollow(since=date(2024, 1, 2)).setMinCount(3).write().overwrite().save(path)
    assert (CoFollow.load(path).getSince(), CoFollow.load(path).getMinCount()) == ("2024-01-02", 3)


@slow
def test_unknown_users_and_empty_questions_are_no_error(spark, train):
    model = CoFollow().fit(train)
    users = spark.createDataFrame([(3,), (3,), (99,), (None,)], "user int")
    found = lists_of(model.recommendForUserSubset(users, 2))
    assert found == {
        3: lists_of(model.recommendForAllUsers(2))[3],
        99: [(0, 0, None), (1, 0, None)],
    }
    assert model.recommendForUserSubset(users.limit(0), 2).count() == 0
    assert model.transform(train.limit(0)).count() == 0
    strangers = spark.createDataFrame([(2**40, 1), (1, 2**40)], "user long, item long")
    assert [row.prediction for row in model.transform(strangers).collect()] == [0, 0]
    assert lists_of(model.recommendForUserSubset(strangers, 2)).keys() == {1}
    with pytest.raises(CofollowError, match='itemCol is "item", but'):
        model.transform(users)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"minFollowers": 0}, "minFollowers"),
        ({"halfLife": "3d"}, "halfLife.* needs timeCol"),
        ({"itemCol": "sku"}, "sku"),
        ({"usercol": "user"}, "Did you mean userCol"),
        ({"ratingCol": "stars"}, "ratingCol is a Param of ALS. It is weightCol"),
        ({"coldStartStrategy": "drop"}, "coldStartStrategy is a Param of ALS. Leave it out"),
    ],
)
def test_a_wrong_param_is_named(train, params, message):
    with pytest.raises(CofollowError, match=message):
        CoFollow(**params).fit(train)


@pytest.mark.parametrize(
    "params",
    [
        {"repeats": True, "weightCol": "stars", "minWeight": 2},
        pytest.param({"score": "count", "maxPerBecause": 2, "accept": "ratings"}, marks=slow),
        pytest.param({"fill": False, "weightCol": "stars"}, marks=slow),
    ],
)
def test_transform_gives_the_ratings_and_places_of_the_lists(spark, params, worker_memory):
    if "score" in params:
        worker_memory(1500)
    check_ranks(spark, **params)


@slow
def test_transform_reads_its_rows_once(spark, train):
    model = CoFollow(score="count").fit(train)
    every = train.select("user").distinct().crossJoin(train.select("item").distinct())
    expected = {(user, item): score for user, item, score in model.transform(every).collect()}
    drawn = spark.sparkContext.parallelize(range(25), 3).map(
        lambda user: (user, random.SystemRandom().randrange(18))
    )
    scored = model.transform(drawn.toDF("user int, item int"))
    cofollow.release(spark)
    found = scored.collect()
    assert [row.user for row in found] == list(range(25))
    assert [row.prediction for row in found] == [expected.get(row[:2], 0) for row in found]


@slow
def test_what_cannot_be_given_is_refused_with_the_reason(spark, train, tmp_path):
    model = CoFollow().fit(train)
    stream = spark.readStream.schema(train.schema).parquet(str(tmp_path))
    for message, ask in (
        ("foreachBatch", lambda: model.transform(stream)),
        ("setPredictionCol", lambda: model.transform(train.selectExpr("*", "1 Prediction"))),
        ('rankCol is "item"', lambda: model.copy().setRankCol("item").transform(train)),
        ('itemCol is "rating"', lambda: model.copy().setItemCol("rating").recommendForAllUsers(2)),
        ('itemCol is "rank"', lambda: model.copy().setItemCol("rank").neighbors),
        ("userCol is", lambda: model.copy().setUserCol("recommendations").recommendForAllUsers(2)),
        ('rankCol="rank"', lambda: RecallEvaluator().evaluate(model.transform(train))),
        ("from 1 to 100", lambda: RecallEvaluator(k=101).evaluate(train)),
    ):
        with pytest.raises(CofollowError, match=message):
            ask()
    nameless = spark.createDataFrame([("", "3")], "user string, item string")
    assert rows(model.transform(nameless)) == [("", "3", 0)]


@slow
def test_whole_numbers_of_any_type_find_their_user(spark):
    edges = [(1, 10), (1, 20), (2, 10), (2, 20), (2, 30), (3, 10)]
    model = CoFollow(score="count").fit(spark.createDataFrame(edges, "user int, item int"))
    for kind in ("decimal(10,2)", "double", "string"):
        asked = spark.sql(
            f"SELECT CAST(id AS {kind}) user, CAST(20 AS {kind}) item FROM range(3, 5)"
        )
        lists = lists_of(model.recommendForUserSubset(asked, 2))
        assert lists == {3: [(20, 2, 10), (30, 1, 10)], 4: [(10, 0, None), (20, 0, None)]}
        assert [row.prediction for row in model.transform(asked).collect()] == [2, 0]


@slow
def test_users_are_items_by_the_rule_of_recommend(spark):
    edges = [one.split() for one in "ann bob,cy bob,cy ann,dee ann,dee bob".split(",")]
    graph = spark.createDataFrame(edges, "follower string, followee string")
    model = CoFollow(userCol="follower", itemCol="followee").fit(graph)
    assert model.recommendForAllUsers(2).count() == 0
    with pytest.raises(CofollowError, match="sameIds=True .* separateIds=True"):
        CoFollow(userCol="u", itemCol="i").fit(graph.toDF("u", "i").coalesce(1))
    stages = [StringIndexer(inputCols=graph.columns, outputCols=["u", "i"])]
    indexed = Pipeline(stages=[*stages, CoFollow(userCol="u", itemCol="i", score="count")])
    assert [row.prediction for row in indexed.fit(graph).transform(graph).collect()] == [
        0,
        2,
        2,
        2,
        2,
    ]


@slow
def test_recall_picks_the_model_that_has_lists(spark):
    edges = [(user, item) for user in range(40) for item in range(24) if user % 4 == item % 4]
    estimator = CoFollow(score="count", rankCol="rank")
    grid = ParamGridBuilder().addGrid(estimator.minCount, [100, 1]).build()
    search = CrossValidator(
        estimator=estimator,
        estimatorParamMaps=grid,
        evaluator=RecallEvaluator(k=4),
        numFolds=2,
        seed=1,
    ).fit(spark.createDataFrame(edges, "user int, item int"))
    assert search.avgMetrics[1] > 2 * search.avgMetrics[0]
    assert search.bestModel.getMinCount() == 1


@slow
def test_fresh_histories_get_the_lists_of_recommend_from(spark, train, tmp_path):
    model = CoFollow(score="cosine", weightCol="w").fit(train.selectExpr("*", "1 w"))
    today = spark.createDataFrame(
        [(70, 1, 2), (70, 3, 1), (70, 0, 0), (4, 2, 1)], "user int, item int, w int"
    )
    lists = cofollow.similar(train, min_count=1, top=99)
    flat = rows(cofollow.recommend(today, from_run=lists, weight_column="w", top=4, fill=True))
    found = lists_of(model.withHistories(today).recommendForAllUsers(4))
    assert [(user, *one) for user in sorted(found) for one in found[user]] == [
        (row[0], row[2], pytest.approx(row[3]), row[4]) for row in flat
    ]

    model.withHistories(None).save(path := str(tmp_path / "m"))
    assert len(cofollow.load(path).table("histories")) == 0
    bare = CoFollowModel.load(path)
    assert bare.recommendForAllUsers(4).count() == 0
    assert {one[1:] for one in lists_of(bare.recommendForUserSubset(today, 2))[4]} == {(0, None)}
    assert {row.prediction for row in bare.transform(today).collect()} == {0}
    assert lists_of(bare.withHistories(today).recommendForAllUsers(4)) == found
