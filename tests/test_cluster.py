"""A real standalone cluster on loopback, from PySpark's own jars."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest

from cofollow.launcher.site import spark_home
from support import SUBMIT, random_edges, stored, write_edges

pytestmark = pytest.mark.slow
_QUICK = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"


@pytest.fixture
def cluster(tmp_path):
    """A master and a worker that cannot see the package. Yields the address and the worker."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    address = f"spark://127.0.0.1:{port}"
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    environment |= {"SPARK_HOME": str(spark_home()), "SPARK_SCALA_VERSION": "2.13"}
    environment["SPARK_DAEMON_JAVA_OPTS"] = f"{_QUICK} -Dspark.master.rest.enabled=false"
    worker = ["--cores", "2", "--memory", "2g", "--work-dir", tmp_path / "work", address]
    daemons = []
    try:
        for name, words in (("master.Master", ["--port", str(port)]), ("worker.Worker", worker)):
            start = [spark_home() / "bin" / "spark-class", f"org.apache.spark.deploy.{name}"]
            with (tmp_path / f"{name}.log").open("w") as log:
                words = [*start, "--host", "127.0.0.1", "--webui-port", "0", *words]
                daemons.append(psutil.Popen(words, env=environment, stdout=log, stderr=log))
        deadline = time.monotonic() + 90
        while "Successfully registered" not in (tmp_path / "worker.Worker.log").read_text():
            assert time.monotonic() < deadline
            time.sleep(0.2)
        yield address, daemons[1]
    finally:
        for process in [member for one in daemons for member in (one, *one.children(True))]:
            with suppress(psutil.Error):
                process.kill()


def executors_of(worker):
    """A worker now and then has another child besides."""
    return [child for child in worker.children() if child.name() == "java"]


def test_two_executors_survive_a_kill_and_fetch_what_was_predicted(cluster, command, tmp_path):
    address, worker = cluster
    source = write_edges(tmp_path / "f.csv", random_edges(1, 3000, 4000, 70_000))
    settings = {"executor.cores": 1, "executor.memory": "600m", "executor.extraJavaOptions": _QUICK}
    settings |= {"python.worker.memory": "1m", "scheduler.minRegisteredResourcesRatio": 1}
    settings |= {"cores.max": 2, "ui.enabled": "false", "driver.extraJavaOptions": _QUICK}
    words = [word for key, value in settings.items() for word in ("--conf", f"spark.{key}={value}")]
    words += ["--master", address, "similar", source, tmp_path / "cluster"]
    environment = {**os.environ, "PYSPARK_PYTHON": sys.executable}
    del environment["PYTHONPATH"]
    log = []
    with subprocess.Popen(
        [SUBMIT, *words], stderr=subprocess.PIPE, text=True, env=environment
    ) as run:
        for line in run.stderr:
            log.append(line)
            if line.startswith("Counting pairs"):  # it holds cached shards and shuffle files
                executors_of(worker)[0].kill()
    assert run.returncode == 0, log
    assert len(list((tmp_path / "work").glob("app-*/*"))) == 3  # a third replaced it
    command("similar", source, tmp_path / "local")
    assert stored(tmp_path / "cluster" / "similar") == stored(tmp_path / "local" / "similar") != []

    undisturbed = subprocess.run(
        [SUBMIT, *words, "--overwrite", "--json"], capture_output=True, env=environment
    )
    record = json.loads(undisturbed.stdout)
    print(record["plan_groups"], record["predicted_fetch_bytes"], record["phases"][-1])
    assert record["plan_groups"] > 1
    assert record["phases"][-1]["fetch_bytes"] == pytest.approx(
        record["predicted_fetch_bytes"], rel=0.25
    )
