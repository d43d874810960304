"""What needs no new process: a small call in a warm session, and serving from a stored run.

conf/with-env.sh bench python benchmarks/in_session.py [FOLLOWS]
"""

import os
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from pyspark.sql import SparkSession

import cofollow

EXAMPLE = Path(__file__).resolve().parents[1] / "examples" / "follows.csv"
SELF_JOIN = """select a.account, b.account, count(*) from edges a join edges b using (user)
where a.account < b.account group by all"""


def median_seconds(calls: dict[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    """The calls take turns, and the first third of the rounds only warms them up."""
    seconds: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            started = time.perf_counter()
            call()
            seconds[name].append(time.perf_counter() - started)
    return {name: statistics.median(own[rounds // 3 :]) for name, own in seconds.items()}


def main() -> None:
    os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1")
    settings = cofollow.spark_defaults("local[2]") | {"spark.sql.shuffle.partitions": "2"}
    settings |= {"spark.ui.showConsoleProgress": "false", "spark.log.level": "ERROR"}
    spark = SparkSession.builder.master("local[2]").config(map=settings).getOrCreate()
    follows, frame = (
        cofollow.read_follows(spark, EXAMPLE),
        spark.read.csv(str(EXAMPLE), header=True, comment="#"),
    )
    frame.distinct().cache().createTempView("edges")
    calls = {
        "pairs, on read_follows": lambda: cofollow.pairs(follows).collect(),
        "pairs, on any DataFrame": lambda: cofollow.pairs(frame).collect(),
        "SQL self-join, on cached rows": lambda: spark.sql(SELF_JOIN).collect(),
    }
    for name, seconds in median_seconds(calls, 15).items():
        print(f"{name}: {seconds:.2f} s")
    with tempfile.TemporaryDirectory() as folder:
        cofollow.run(spark, "similar", (*sys.argv, EXAMPLE)[1], f"{folder}/run", top=100)
        run, chance = cofollow.load(f"{folder}/run"), random.Random(0)
        accounts = run.table("accounts")["account"].to_pylist()
        calls = {
            str(size): lambda size=size: run.suggest(chance.sample(accounts, size))
            for size in (1, 10, 30)
        }
        for size, seconds in median_seconds(calls, 900).items():
            print(f"suggest for {size} of {len(accounts):,} accounts: {1000 * seconds:.2f} ms")


if __name__ == "__main__":
    main()
