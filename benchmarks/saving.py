"""What a saved model costs beside its fit, in one warm session.

    conf/with-env.sh bench python benchmarks/saving.py [--rows 1000000] [--products 20000]

Each step ends when the model can serve: a load includes shuffling its lists, as a fit does.
"""

import argparse
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import SparkSession

import cofollow
from cofollow.ml import CoFollow, CoFollowModel

ROWS_OF_A_CUSTOMER = 20
ROUNDS = 3  # after one that warms the session


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--products", type=int, default=20_000)
    given, chance = parser.parse_args(), np.random.default_rng(1)
    spark = SparkSession.builder.config(map=cofollow.spark_defaults("local[2]")).getOrCreate()
    seconds: dict[str, list[float]] = defaultdict(list)

    @contextmanager
    def timed(step: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        seconds[step].append(time.perf_counter() - start)

    with tempfile.TemporaryDirectory() as folder:
        users = chance.integers(given.rows // ROWS_OF_A_CUSTOMER, size=given.rows)
        items = (given.products * chance.random(given.rows) ** 2).astype(np.int64)
        pq.write_table(pa.table({"user": users, "item": items}), f"{folder}/log.parquet")
        for _ in range(1 + ROUNDS):
            with timed("fit"):
                model = CoFollow().fit(spark.read.parquet(f"{folder}/log.parquet"))
            with timed("save"):
                model.write().overwrite().save(f"{folder}/model")
            with timed("load"):
                model = CoFollowModel.load(f"{folder}/model")
    medians = {step: statistics.median(own[1:]) for step, own in seconds.items()}
    for step, median in medians.items():
        print(f"{step:5} {median:6.2f} s  {median / medians['fit']:.2f} of the fit")


if __name__ == "__main__":
    main()
