"""The Estimator among other people's tools: MLflow itself, and tuning on a real shop."""

import sys

import pandas as pd
import pytest
from pyspark.ml.tuning import CrossValidator, ParamGridBuilder

from cofollow.ml import CoFollow, RecallEvaluator
from estimator_checks import EDGES, lists_of
from support import public

pytestmark = pytest.mark.slow


def test_mlflow_logs_and_reloads_a_model_and_predicts_in_order(spark, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "runs").as_uri())
    monkeypatch.setattr(
        sys, "ps1", "", raising=False
    )  # or PySpark takes this for a doctest, and exits
    monkeypatch.chdir(tmp_path)
    import mlflow

    model = CoFollow().fit(spark.createDataFrame(EDGES, "user long, item long"))
    place = {"dfs_tmpdir": str(tmp_path / "staging")}
    with mlflow.start_run():
        logged = mlflow.spark.log_model(model, "model", pip_requirements=["cofollow"], **place)
    [again] = mlflow.spark.load_model(logged.model_uri, **place).stages
    lists = lists_of(model.recommendForAllUsers(3))
    assert lists_of(again.recommendForAllUsers(3)) == lists

    asked = [(user, item, rating) for user in lists for item, rating, _ in lists[user]]
    pairs = pd.DataFrame(asked, columns=["user", "item", "rating"]).sample(frac=1, random_state=0)
    found = mlflow.pyfunc.load_model(logged.model_uri).predict(pairs[["user", "item"]])
    assert found == pairs["rating"].tolist()


def test_cross_validation_picks_ridge_on_a_real_shop_by_the_recall_of_its_lists(spark):
    log = pd.read_csv(public("online-retail/online-retail.csv.gz"), dtype={"StockCode": str})
    sold = log[(log["Quantity"] > 0) & log["CustomerID"].notna()]
    pairs = sold[["CustomerID", "StockCode"]].astype({"CustomerID": int}).drop_duplicates()
    pairs["fold"] = pd.util.hash_pandas_object(pairs, index=False).mod(3).astype(int)
    frame = spark.createDataFrame(pairs)
    estimator = CoFollow(userCol="CustomerID", itemCol="StockCode", rankCol="rank")
    search = CrossValidator(
        estimator=estimator,
        estimatorParamMaps=ParamGridBuilder().addGrid(estimator.score, ["count", "ridge"]).build(),
        evaluator=RecallEvaluator(userCol="CustomerID"),
        foldCol="fold",
        collectSubModels=True,
    ).fit(frame)
    assert search.bestModel.getScore() == "ridge"

    recalls = []
    for fold, (_, ridge) in enumerate(search.subModels):
        lists = ridge.recommendForUserSubset(frame, 10)
        lists = lists.selectExpr("CustomerID", "inline(recommendations)").toPandas()
        test = pairs[pairs["fold"] == fold].merge(lists, how="left")
        recalls.append(test["rating"].notna().groupby(test["CustomerID"]).mean().mean())
    assert search.avgMetrics[1] == pytest.approx(sum(recalls) / 3)
    print(search.avgMetrics)
