"""Time commands through each interface, as a multiple of a path in a warm session.

    conf/with-env.sh bench python benchmarks/interfaces.py [COMMAND ...] [--users N ...]

The input is the order workload. A path's result is written as Parquet, and a DataFrame's goes to
Spark's `noop` sink. Connect needs the client that tests/connect/run.sh makes. To time another
release, put its app/ on the PYTHONPATH and run this file with Python itself.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path

from pyspark.sql import DataFrame, SparkSession

import cofollow
from over_connect import CLIENT, connect_server

SUBMIT = Path(cofollow.__file__).parents[2] / "submit.sh"
COMMANDS = {
    "similar": {},
    "recommend": {},
    "pairs": {"min_count": 2},
    "rules": {"min_count": 10},
    "after": {"time_column": "time"},
}
Ways = dict[str, Callable[[], object]]


def sink(result: DataFrame) -> None:
    result.write.format("noop").mode("overwrite").save()


def frame_ways(spark: SparkSession, name: str, source: str) -> Ways:
    def answer(rows: DataFrame) -> None:
        sink(getattr(cofollow, name)(rows, **COMMANDS[name]))

    def filtered() -> DataFrame:
        return spark.read.parquet(source).where("user % 1000 > 0")

    def joined() -> DataFrame:
        return spark.read.parquet(source).join(in_stock.hint("broadcast"), "account", "left_semi")

    def estimated() -> None:
        from cofollow.ml import CoFollow

        model = CoFollow(userCol="user", itemCol="account", fill=False).fit(filtered())
        sink(model.recommendForAllUsers(10))

    in_stock = spark.range(1, 200_000).toDF("account")
    ways: Ways = {
        "DataFrame": lambda: answer(spark.read.parquet(source)),
        "table": lambda: answer(spark.table("orders")),
        "filtered": lambda: answer(filtered()),
        "joined": lambda: answer(joined().select(spark.read.parquet(source).columns)),
    }
    return ways | ({"Estimator": estimated} if name == "recommend" else {})


def path_ways(spark: SparkSession, name: str, source: str, folder: str) -> Ways:
    def output() -> str:
        return f"{folder}/{time.time_ns()}"

    def submit() -> None:
        flags = [f"--{key.replace('_', '-')}={value}" for key, value in COMMANDS[name].items()]
        words = [SUBMIT, "--master", "local[2]", name, source, output(), *flags]
        subprocess.run(words, check=True, capture_output=True, env=shell)

    shell = {key: value for key, value in os.environ.items() if key != "SPARK_HOME"}
    shell["COFOLLOW_VENV"] = sys.prefix
    return {
        "path": lambda: cofollow.run(spark, name, source, output(), **COMMANDS[name]),
        "submit.sh": submit,
    }


def median_seconds(spark: SparkSession, ways: Ways, rounds: int) -> dict[str, float]:
    """The ways take turns, so that a slow spell hits all alike."""
    seconds: dict[str, list[float]] = {way: [] for way in ways}
    for way, job in [*ways.items()] * rounds:
        start = time.perf_counter()
        job()
        seconds[way].append(time.perf_counter() - start)
        cofollow.release(spark)
    return {way: statistics.median(own) for way, own in seconds.items()}


def as_client(address: str, name: str, source: str, rounds: str) -> None:
    """The first call only warms the server."""
    spark = SparkSession.builder.remote(address).getOrCreate()
    sink(getattr(cofollow, name)(spark.read.parquet(source).limit(20_000), **COMMANDS[name]))
    ways = {"Connect": frame_ways(spark, name, source)["filtered"]}
    print(median_seconds(spark, ways, int(rounds))["Connect"])


def time_command(
    spark: SparkSession, name: str, source: str, given: argparse.Namespace
) -> dict[str, float]:
    spark.sql("DROP TABLE IF EXISTS orders")
    spark.catalog.createTable("orders", source, "parquet")
    with tempfile.TemporaryDirectory() as folder:
        ways = path_ways(spark, name, source, folder) | frame_ways(spark, name, source)
        ways = {way: job for way, job in ways.items() if way not in given.skip}
        seconds = median_seconds(spark, ways, given.rounds)
        if "Connect" not in given.skip:
            with connect_server(Path(folder)) as (_, address):
                words = [CLIENT, __file__, address, name, source, str(given.rounds)]
                seconds["Connect"] = float(subprocess.check_output(words).split()[-1])
    return seconds


def main() -> None:
    import workloads

    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("commands", nargs="*", default=COMMANDS)
    parser.add_argument(
        "--users", type=int, nargs="+", default=[20_000, 5_000_000], help="small ones warm it up"
    )
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--skip", action="append", default=[], metavar="WAY")
    given, folder = parser.parse_args(), Path(tempfile.gettempdir(), "cofollow-bench")
    folder.mkdir(exist_ok=True)
    os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1")
    settings = cofollow.spark_defaults("local[2]") | {"spark.ui.showConsoleProgress": "false"}
    settings |= {"spark.sql.warehouse.dir": str(folder / "warehouse"), "spark.log.level": "ERROR"}
    spark = SparkSession.builder.config(map=settings).getOrCreate()
    for name in given.commands:
        for users in given.users:
            source = workloads.orders(folder, users, *["--times"] if name == "after" else [])
            seconds = time_command(spark, name, str(source), given)
            for way, own in seconds.items():
                ratio = own / seconds["path"]
                print(f"{name:10} {users:9,} {way:10} {own:6.1f} s {ratio:6.2f}", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    as_client(*sys.argv[1:]) if sys.argv[1:] and sys.argv[1].startswith("sc://") else main()
