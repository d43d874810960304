"""Judge our recommendations beside matrix factorisation, and audiences beside plain activity.

    conf/with-env.sh bench python benchmarks/quality.py FOLDER [implicit] [mllib] [audience]

FOLDER holds train.txt.gz, validation.txt.gz and test.txt.gz, with lines of "user item item ...".
MLlib uses the system's BLAS and LAPACK, so install OpenBLAS first.
"""

import gzip
import os
import sys
import time
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pyspark.sql import SparkSession
from scipy import sparse

import cofollow

TOP = 20
Lists = dict[int, list[int]]


class Search(NamedTuple):
    sizes: tuple[int, ...]  # factors
    alpha: float  # where the climb starts
    penalty: float


def read(path: Path) -> Lists:
    with gzip.open(path, "rt") as lines:
        return {row[0]: row[1:] for row in (list(map(int, line.split())) for line in lines)}


def quality(lists: Lists, test: Lists) -> tuple[float, float]:
    gains = 1 / np.log2(np.arange(2, TOP + 2))
    recalls, ndcgs = [], []
    for user, wanted in ((user, set(items)) for user, items in test.items() if items):
        hits = [rank for rank, item in enumerate(lists.get(user, ())) if item in wanted]
        recalls.append(len(hits) / len(wanted))
        ndcgs.append(gains[hits].sum() / gains[: len(wanted)].sum())
    return float(np.mean(recalls)), float(np.mean(ndcgs))


def report(name: str, lists: Lists, test: Lists, seconds: float) -> None:
    recall, ndcg = quality(lists, test)
    print(f"{name}: recall {recall:.4f}, NDCG {ndcg:.4f}, {seconds:.1f} s", flush=True)


def as_matrix(train: Lists) -> sparse.csr_matrix:
    users = [user for user, items in train.items() for _ in items]
    items = [item for items in train.values() for item in items]
    return sparse.csr_matrix((np.ones(len(users), np.float32), (users, items)))


def best_unseen(users: np.ndarray, items: np.ndarray, seen: sparse.csr_matrix) -> Lists:
    lists = {}
    for start in range(0, len(users), 1000):
        scores = users[start : start + 1000] @ items.T
        scores[seen[start : start + 1000].nonzero()] = -np.inf
        for user, row in enumerate(scores, start):
            best = np.argpartition(-row, TOP)[:TOP]
            lists[user] = best[np.argsort(-row[best])].tolist()
    return lists


def implicit_als(seen: sparse.csr_matrix, factors: int, alpha: float, penalty: float) -> Lists:
    from implicit.als import AlternatingLeastSquares
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1, "blas"):  # as implicit advises
        model = AlternatingLeastSquares(factors, penalty, alpha, iterations=15, random_state=1)
        model.fit(seen, show_progress=False)
    return best_unseen(model.user_factors, model.item_factors, seen)


def tune(
    name: str, fit: Callable[..., Lists], search: Search, validation: Lists, test: Lists
) -> None:
    """Climb on validation recall at the first size, and then judge every size with the best."""

    attempt, best = climb(fit, search, validation)
    for factors in search.sizes:
        _, lists, seconds = attempt(factors, *best)
        report(f"{name}, {factors} factors", lists, test, seconds)


def climb(
    fit: Callable[..., Lists], search: Search, validation: Lists
) -> tuple[Callable[..., tuple[float, Lists, float]], tuple[float, float]]:
    @cache
    def attempt(factors: int, alpha: float, penalty: float) -> tuple[float, Lists, float]:
        started = time.perf_counter()
        lists = fit(factors, alpha, penalty)
        seconds, recall = time.perf_counter() - started, quality(lists, validation)[0]
        print(f"  {factors} factors, alpha {alpha}, penalty {penalty}: validation {recall:.4f}")
        return recall, lists, seconds

    best, before = (search.alpha, search.penalty), None
    while best != before:
        alpha, penalty = before = best
        steps = [best, *((alpha * x, penalty * y) for x, y in ((2, 1), (0.5, 1), (1, 2), (1, 0.5)))]
        best = max(steps, key=lambda step: attempt(search.sizes[0], *step)[0])
    return attempt, best


def mllib_als(
    spark: SparkSession, seen: sparse.csr_matrix, factors: int, alpha: float, penalty: float
) -> Lists:
    import pandas as pd
    from pyspark.ml.recommendation import ALS

    user, item = seen.nonzero()
    ratings = spark.createDataFrame(pd.DataFrame({"user": user, "item": item, "rating": 1.0}))
    als = ALS(rank=factors, maxIter=10, regParam=penalty, implicitPrefs=True, alpha=alpha, seed=1)
    return factor_lists(als.setNumBlocks(2).fit(ratings), seen)


def factor_lists(model: Any, seen: sparse.csr_matrix) -> Lists:
    sides = []
    for frame, size in zip((model.userFactors, model.itemFactors), seen.shape, strict=True):
        rows, dense = frame.toPandas(), np.zeros((size, model.rank), np.float32)
        dense[rows["id"]] = np.stack(rows["features"])
        sides.append(dense)
    return best_unseen(*sides, seen)


def judge_audiences(
    follows: object, seen: sparse.csr_matrix, train: Lists, test: Lists, size: int = 200
) -> None:
    """For ten accounts, the share of held-out followers among the first `size` users."""
    popular = np.argsort(-np.asarray(seen.sum(axis=0)).ravel(), kind="stable")
    by_activity = sorted(train, key=lambda user: -len(train[user]))
    found = {"audience": 0, "most active": 0}
    total = 0
    for item in popular[:500:50].tolist():
        held_out = {user for user, items in test.items() if item in items}
        ours = [row.user for row in cofollow.audience(follows, like=item, top=size).collect()]
        active = [user for user in by_activity if item not in train[user]][:size]
        found["audience"] += len(held_out & set(ours))
        found["most active"] += len(held_out & set(active))
        total += len(held_out)
    print({name: f"{count} of {total}" for name, count in found.items()}, flush=True)


def main() -> None:
    folder, parts = Path(sys.argv[1]), sys.argv[2:] or ["implicit", "mllib", "audience"]
    train, validation, test = (
        read(folder / f"{n}.txt.gz") for n in ("train", "validation", "test")
    )
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # for the JVM, whose tasks fill the cores already
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    spark = SparkSession.builder.config(map=cofollow.spark_defaults("local[2]")).getOrCreate()
    started = time.perf_counter()
    follows = cofollow.read_follows(
        spark, folder / "train.txt.gz", layout="lists", separate_ids=True
    )
    rows = cofollow.recommend(follows, top=TOP).toPandas().sort_values("rank")
    lists = rows.groupby("user")["account"].agg(list).to_dict()
    report("cofollow", lists, test, time.perf_counter() - started)
    seen = as_matrix(train)
    if "audience" in parts:
        judge_audiences(follows, seen, train, test)
    if "mllib" in parts:
        search = Search((64, 256), alpha=100, penalty=2)
        tune("MLlib ALS", partial(mllib_als, spark, seen), search, validation, test)
    if "implicit" in parts:
        search = Search((512, 1024, 2048), alpha=100, penalty=200)
        tune("implicit ALS", partial(implicit_als, seen), search, validation, test)


if __name__ == "__main__":
    main()
