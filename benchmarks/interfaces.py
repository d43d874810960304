"""Time a command through each interface of one warm session, beside its path.

    conf/with-env.sh bench python benchmarks/interfaces.py FOLDER [similar|recommend ...]

FOLDER is Parquet with a user and an account, as make_orders.py writes it. A path's result is
written as Parquet, and a DataFrame's goes to Spark's `noop` sink. To time another release, put its
app/ on the PYTHONPATH and run this file with Python itself.
"""

import argparse
import statistics
import tempfile
import time
import warnings
from collections.abc import Callable

from pyspark.sql import DataFrame, SparkSession

import cofollow
from cofollow.ml import CoFollow


def ways_of(
    spark: SparkSession, name: str, source: str, output: str
) -> dict[str, Callable[[], object]]:
    user, account = spark.read.parquet(source).columns

    def sunk(answer: Callable[[DataFrame], DataFrame], condition: str = "true") -> None:
        rows = spark.read.parquet(source).where(condition)
        answer(rows).write.format("noop").mode("overwrite").save()

    def estimated(rows: DataFrame) -> DataFrame:
        estimator = CoFollow(userCol=user, itemCol=account, fill=False)
        return estimator.fit(rows).recommendForAllUsers(10)

    ways: dict[str, Callable[[], object]] = {
        "path": lambda: cofollow.run(spark, name, source, f"{output}/{time.time_ns()}"),
        "DataFrame": lambda: sunk(getattr(cofollow, name)),
        "filtered": lambda: sunk(getattr(cofollow, name), f"{user} % 1000 > 0"),
    }
    if name == "recommend":
        ways["Estimator"] = lambda: sunk(estimated, f"{user} % 1000 > 0")
    return ways


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("commands", nargs="*", default=["similar", "recommend"])
    parser.add_argument("--rounds", type=int, default=3, help="after one that warms the session")
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    settings = cofollow.spark_defaults("local[2]") | {"spark.ui.showConsoleProgress": "false"}
    spark = SparkSession.builder.config(map=settings).getOrCreate()
    for name in given.commands:
        with tempfile.TemporaryDirectory() as output:
            ways = ways_of(spark, name, given.folder, output)
            seconds: dict[str, list[float]] = {way: [] for way in ways}
            for way, job in [*ways.items()] * (1 + given.rounds):
                start = time.perf_counter()
                job()
                seconds[way].append(time.perf_counter() - start)
                cofollow.release(spark)
        medians = {way: statistics.median(own[1:] or own) for way, own in seconds.items()}
        for way, median in medians.items():
            print(f"{name:10} {way:10} {median:6.1f} s  {median / medians['path']:.2f}")


if __name__ == "__main__":
    main()
