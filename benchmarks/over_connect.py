"""Spark Connect against a classic session, both warm, on the same DataFrames.

    conf/with-env.sh bench python benchmarks/over_connect.py [--scale 0.05]

The client is the environment that tests/connect/run.sh makes.
"""

import argparse
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

import cofollow
from cofollow.spark.conf import LOOPBACK

CLIENT = Path(sys.prefix, "connect-client", "bin", "python")
SETTINGS = cofollow.spark_defaults() | LOOPBACK | {"spark.driver.memory": "4g"}
SETTINGS |= {"spark.sql.shuffle.partitions": "8", "spark.ui.showConsoleProgress": "false"}
del SETTINGS["spark.python.worker.memory"]  # each side has its own default


def self_join(follows: DataFrame, threshold: int) -> DataFrame:
    kept = follows.groupBy("account").count().where(F.col("count") >= threshold)
    follows = (
        follows.join(F.broadcast(kept), "account", "left_semi").select("user", "account").cache()
    )
    a, b = follows.toDF("user", "a"), follows.toDF("user", "b").hint("shuffle_hash")
    return a.join(b, "user").where("a < b").groupBy("a", "b").count()


def timed(name: str, call: Callable[[DataFrame], DataFrame], follows: DataFrame) -> None:
    call(follows.limit(20_000)).count()
    started = time.perf_counter()
    rows, total = call(follows).agg(F.count("*"), F.sum("count")).first()
    print(
        f"{name}: {time.perf_counter() - started:.1f} s, {rows:,} rows, {total:,} in all",
        flush=True,
    )


def in_session(address: str, orders: str, lists: str, threshold: str) -> None:
    is_classic, builder = address == "classic", SparkSession.builder
    builder = (
        builder.master("local[2]").config(map=SETTINGS) if is_classic else builder.remote(address)
    )
    spark = builder.getOrCreate()
    timed(f"similar, {address[:7]}", cofollow.similar, spark.read.parquet(orders))
    if not is_classic:
        lines = spark.read.csv(lists, sep="\t", schema="user long, accounts string")
        follows = lines.selectExpr(
            "user", "explode(cast(split(accounts, ',') as array<long>)) account"
        )
        timed("pairs", lambda own: cofollow.pairs(own, min_followers=int(threshold)), follows)
        timed("SQL self-join", lambda own: self_join(own, int(threshold)), follows)


@contextmanager
def connect_server(folder: Path) -> Iterator[tuple[psutil.Process, str]]:
    """On loopback, with its address. A client waits for it to start."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    binding = {
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": port,
    }
    words = ["spark-submit", "--master", "local[2]"]
    words += [
        word for key, one in (SETTINGS | binding).items() for word in ("--conf", f"{key}={one}")
    ]
    words += [
        "--class",
        "org.apache.spark.sql.connect.service.SparkConnectServer",
        "spark-internal",
    ]
    server = psutil.Popen(words, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        yield server, f"sc://127.0.0.1:{port}"
    finally:
        for member in [*server.children(recursive=True), server]:
            with suppress(psutil.Error):
                member.kill()


def main() -> None:
    import workloads

    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--scale", type=float, default=1.0)
    scale, folder = parser.parse_args().scale, Path(tempfile.gettempdir(), "cofollow-bench")
    folder.mkdir(exist_ok=True)
    inputs = [workloads.orders(folder, round(5e6 * scale)), workloads.workload(folder, scale)]
    inputs.append(round(1000 * scale))
    os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1")
    subprocess.run(
        [sys.executable, __file__, "classic", *map(str, inputs)], check=True, timeout=600
    )
    largest = 0
    with connect_server(folder) as (server, address):
        client = subprocess.Popen([CLIENT, __file__, address, *map(str, inputs)])
        while client.poll() is None:
            for worker in server.children(recursive=True):
                with suppress(psutil.Error):
                    largest = max(largest, worker.memory_info().rss)
            time.sleep(0.1)
    print(f"The largest worker: {largest / 1e9:.2f} GB")


if __name__ == "__main__":
    in_session(*sys.argv[1:]) if len(sys.argv) == 5 else main()
