"""A standalone cluster on separate hosts, of which some fail during a run."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack

import numpy as np
import pandas as pd
import pytest

import hosts
from cofollow.launcher.site import spark_home
from support import SUBMIT, stored

pytestmark = pytest.mark.hosts
WORKERS = ("killed", "cutoff", "sound")
MASTER = "spark://driver:7077"
_QUICK = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData"
SETTINGS = {
    "cores.max": 16,  # more than there are, so that the tasks form a grid
    "executor.cores": 1,
    "executor.memory": "600m",
    "executor.extraJavaOptions": _QUICK,
    "driver.extraJavaOptions": _QUICK,
    "scheduler.minRegisteredResourcesRatio": 0.125,
    "ui.enabled": "false",
    "eventLog.enabled": "true",
    "eventLog.compress": "false",
    "eventLog.rolling.enabled": "false",
    # Spark would wait minutes for a silent host.
    "executor.heartbeatInterval": "2s",
    "network.timeout": "20s",
    "network.timeoutInterval": "2s",
    "shuffle.io.maxRetries": 0,
    "shuffle.io.connectionCreationTimeout": "3s",
    "block.failures.beforeLocationRefresh": 1,
    "stage.maxConsecutiveAttempts": 20,
}


def environment(host):
    own = {key: one for key, one in os.environ.items() if key != "PYTHONPATH"}
    own |= {"SPARK_HOME": str(spark_home()), "SPARK_SCALA_VERSION": "2.13"}
    own |= {"SPARK_LOCAL_DIRS": str(host.private), "TMPDIR": str(host.private)}
    own |= {"SPARK_LOCAL_IP": host.name, "PYSPARK_PYTHON": sys.executable}
    return own | {"SPARK_DAEMON_JAVA_OPTS": f"{_QUICK} -Dspark.master.rest.enabled=false"}


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    if not hosts.are_allowed():
        pytest.skip("this user may not make network namespaces")
    folder = tmp_path_factory.mktemp("hosts")
    network = hosts.Network(folder, ("driver", *WORKERS))
    with ExitStack() as cleanup:
        cleanup.callback(network.stop)
        network.start()
        log = cleanup.enter_context((folder / "log").open("a"))
        for name in ("driver", *WORKERS):
            host, words = network.hosts[name], ["master.Master"]
            if name in WORKERS:
                words = ["worker.Worker", "-c", 1, "-m", "1g", "-d", host.private / "work", MASTER]
            start = [spark_home() / "bin/spark-class", f"org.apache.spark.deploy.{words[0]}"]
            line = host.words(*start, "--host", name, *words[1:])
            subprocess.Popen(line, env=environment(host), stdout=log, stderr=log)
        hosts.wait_for(lambda: (folder / "log").read_text().count("Successfully registered") == 3)
        yield network


@pytest.mark.parametrize(
    ("victim", "moment", "words"),
    [
        ("killed", "Counting pairs", "similar --top 3"),
        ("cutoff", "Solving for the weights", "recommend --top 3"),
    ],
)
def test_a_run_that_loses_a_host_gives_the_local_result(
    network, command, tmp_path, victim, moment, words
):
    chance, (name, *flags) = np.random.default_rng(1), f"{words} --plan blocks".split()
    edges = {"user": chance.integers(20_000, size=10**6), "item": chance.integers(200, size=10**6)}
    pd.DataFrame(edges).to_parquet(source := tmp_path / "f.parquet", row_group_size=50_000)
    (events := tmp_path / "events").mkdir()
    settings = [
        word
        for key, value in (SETTINGS | {"eventLog.dir": events}).items()
        for word in ("--conf", f"spark.{key}={value}")
    ]
    driver, printed = network.hosts["driver"], []
    line = driver.words("timeout", 400, SUBMIT, *settings, "--master", MASTER, name, source)
    with subprocess.Popen(
        [*line, tmp_path / "far", *flags, "--json"],
        env=environment(driver),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    ) as run:
        for said in run.stderr:
            printed.append(said)
            if said == f"{moment}...\n":
                network.hosts[victim].kill() if victim == "killed" else network.cut_off(victim)
    assert run.returncode == 0, printed
    table = command(name, source, tmp_path / "near", *flags)["tables"][0]
    assert stored(tmp_path / "far" / table) == stored(tmp_path / "near" / table) != []

    log = [json.loads(one) for file in events.iterdir() for one in file.read_text().splitlines()]
    ended = [one for one in log if one["Event"] == "SparkListenerTaskEnd"]
    done = [one["Task Info"] for one in ended if one["Task End Reason"]["Reason"] == "Success"]
    lost = {one["Executor ID"] for one in log if one["Event"] == "SparkListenerExecutorRemoved"}
    assert {one["Host"] for one in done if one["Executor ID"] in lost} == {victim}
    record = json.loads((tmp_path / "far" / "run.json").read_text())
    assert name != "similar" or record["plan_groups"] > 1
