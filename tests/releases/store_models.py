"""store_models.py FOLDER: save some models with the cofollow at hand, each beside its answers."""

import sys

from pyspark.ml import Pipeline
from pyspark.sql import SparkSession

import cofollow
from cofollow.ml import CoFollow

COLUMNS = {"userCol": "customer", "itemCol": "product"}
MODELS = {
    "plain": {},
    "faded": {"timeCol": "at", "halfLife": "20d", "weightCol": "qty", "fill": False},
    "repeats": {"repeats": True, "score": "cosine", "maxPerBecause": 2, "predictionCol": "pull"},
    "sequence": {"timeCol": "at", "sequence": True, "score": "count"},
}

folder = sys.argv[1]
spark = SparkSession.builder.config(map=cofollow.spark_defaults("local[1]")).getOrCreate()
log = spark.read.csv("tests/releases/inputs/events.csv", header=True, inferSchema=True)
pairs = log.select("customer").distinct().crossJoin(log.select("product").distinct())
for name, params in MODELS.items():
    model = CoFollow(**COLUMNS, **params).fit(log)
    model.save(f"{folder}/{name}")
    answers = {
        "lists": model.recommendForAllUsers(3),
        "neighbors": model.neighbors,
        "predictions": model.transform(pairs),
    }
    for kind, frame in answers.items():
        frame.coalesce(1).write.parquet(f"{folder}/answers/{name}/{kind}")
Pipeline(stages=[CoFollow(**COLUMNS)]).fit(log).save(f"{folder}/pipeline")
CoFollow(**COLUMNS, minCount=2, halfLife="20d", timeCol="at").save(f"{folder}/estimator")
