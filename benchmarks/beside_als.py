"""Time and judge the Estimator beside MLlib's ALS, and beside EASE where its inverse fits.

    conf/with-env.sh bench python benchmarks/beside_als.py FOLDER|ONLINE_RETAIL_CSV [ALPHA PENALTY]

FOLDER holds train.txt.gz and test.txt.gz. Of the CSV, a random fifth of the follows is the test.
Without ALPHA and PENALTY, those of ALS are searched on a fifth of the training follows, as EASE's
penalty always is. MLlib uses the system's BLAS and LAPACK, so install OpenBLAS first.
"""

import os
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from pyspark.ml.recommendation import ALS
from pyspark.sql import SparkSession
from scipy import sparse

import cofollow
from cofollow.ml import CoFollow
from quality import (
    TOP,
    Lists,
    Search,
    as_matrix,
    best_unseen,
    climb,
    factor_lists,
    mllib_als,
    quality,
    read,
    report,
)

FACTORS, MOST_FOR_EASE = 64, 10_000


def split(follows: sparse.csr_matrix, seed: int) -> tuple[sparse.csr_matrix, Lists]:
    kept, test = follows.copy(), {}
    is_held = np.random.default_rng(seed).random(follows.nnz) < 0.2
    for user, item in np.transpose(follows.nonzero())[is_held].tolist():
        test.setdefault(user, []).append(item)
    kept.data[is_held] = 0
    kept.eliminate_zeros()
    return kept, test


def train_and_test(path: Path) -> tuple[sparse.csr_matrix, Lists]:
    if path.is_dir():
        return as_matrix(read(path / "train.txt.gz")), read(path / "test.txt.gz")
    rows = pd.read_csv(path, dtype={"StockCode": str}).query("Quantity > 0")
    rows = rows[["CustomerID", "StockCode"]].dropna().drop_duplicates()
    cells = tuple(pd.factorize(rows[name])[0] for name in rows)
    return split(sparse.csr_matrix((np.ones(len(rows), np.float32), cells)), 0)


def ease(seen: sparse.csr_matrix, penalty: float) -> Lists:
    inverse = np.linalg.inv((seen.T @ seen).toarray() + penalty * np.eye(seen.shape[1], dtype="f4"))
    weights = inverse / -np.diag(inverse)
    np.fill_diagonal(weights, 0)
    return best_unseen(seen.toarray(), weights.T, seen)


def main() -> None:
    seen, test = train_and_test(Path(sys.argv[1]))
    rest, validation = split(seen, 1)
    if seen.shape[1] <= MOST_FOR_EASE:
        penalty = max((50, 100, 200, 400), key=lambda one: quality(ease(rest, one), validation))
        started = time.perf_counter()
        report(f"EASE, penalty {penalty}", ease(seen, penalty), test, time.perf_counter() - started)
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # for the JVM, whose tasks fill the cores already
    os.environ["PYSPARK_PYTHON"], os.environ["SPARK_LOCAL_IP"] = sys.executable, "127.0.0.1"
    settings = cofollow.spark_defaults("local[2]") | {"spark.driver.memory": "4g"}
    spark = SparkSession.builder.config(map=settings).getOrCreate()
    search = Search((FACTORS,), alpha=12.5, penalty=1)
    alpha, penalty = map(
        float, sys.argv[2:] or climb(partial(mllib_als, spark, rest), search, validation)[1]
    )
    user, item = seen.nonzero()
    frame = spark.createDataFrame(pd.DataFrame({"user": user, "item": item, "rating": 1.0}))
    frame = frame.coalesce(2).localCheckpoint()
    als = ALS(rank=FACTORS, regParam=penalty, implicitPrefs=True, alpha=alpha, seed=1).setNumBlocks(
        2
    )
    for name, estimator in {"CoFollow": CoFollow(), f"ALS ({alpha}, {penalty})": als}.items():
        estimator.fit(frame.limit(1000)).recommendForAllUsers(TOP).count()  # both start warm
        started = time.perf_counter()
        model = estimator.fit(frame)
        found = model.recommendForAllUsers(TOP).select("user", "recommendations.item").collect()
        seconds = time.perf_counter() - started
        # ALS suggests what a user has, so it is judged by its best other items.
        report(name, factor_lists(model, seen) if estimator is als else dict(found), test, seconds)


if __name__ == "__main__":
    main()
