import gc
from datetime import date

import pytest
from pyspark.errors import AnalysisException
from pyspark.ml.evaluation import BinaryClassificationEvaluator
from pyspark.ml.tuning import CrossValidator, ParamGridBuilder

import cofollow
from cofollow import CofollowError
from cofollow.ml import CoFollow, CoFollowModel
from estimator_checks import EDGES, check_a_saved_pipeline, lists_of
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
    with pytest.raises(AnalysisException, match="already exists"):
        model.save(path)
    CoFollowModel.load(path).write().overwrite().save(path)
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
    ],
)
def test_a_wrong_param_is_named(train, params, message):
    with pytest.raises(CofollowError, match=message):
        CoFollow(**params).fit(train)
