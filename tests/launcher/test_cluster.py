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
    """A master and a worker that cannot see the package. Yields the address."""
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
        yield address
    finally:
        for process in [member for one in daemons for member in (one, *one.children(True))]:
            with suppress(psutil.Error):
                process.kill()


def read_by_counting_tasks(folder):
    """The bytes of cached blocks, in the stage that multiplies the groups."""
    events = [json.loads(line) for log in folder.iterdir() for line in log.read_text().splitlines()]
    stages = [one["Stage Info"] for one in events if one["Event"] == "SparkListenerStageCompleted"]
    counting = next(one for one in stages if "CartesianRDD" in str(one["RDD Info"]))
    totals = {one["Name"]: one["Value"] for one in counting["Accumulables"]}
    return totals["internal.metrics.input.bytesRead"]


@pytest.mark.parametrize("overhead", ["100m", "1g"], ids=["in stripes", "a copy on each"])
def test_two_executors_equal_local_mode_and_fetch_as_predicted(
    cluster, command, tmp_path, overhead
):
    source = write_edges(tmp_path / "f.csv", random_edges(1, 3000, 4000, 280_000))
    settings = {"executor.cores": 1, "executor.memory": "600m", "executor.extraJavaOptions": _QUICK}
    settings |= {"python.worker.memory": "1m", "scheduler.minRegisteredResourcesRatio": 1}
    settings |= {"cores.max": 2, "ui.enabled": "false", "driver.extraJavaOptions": _QUICK}
    settings["executor.memoryOverhead"] = overhead
    (tmp_path / "events").mkdir()
    settings |= {"eventLog.enabled": "true", "eventLog.dir": tmp_path / "events"}
    settings |= {"eventLog.compress": "false", "eventLog.rolling.enabled": "false"}
    words = [word for key, value in settings.items() for word in ("--conf", f"spark.{key}={value}")]
    words += ["--master", cluster, "similar", source, tmp_path / "cluster"]
    environment = {**os.environ, "PYSPARK_PYTHON": sys.executable}
    del environment["PYTHONPATH"]
    run = subprocess.run([SUBMIT, *words, "--json"], capture_output=True, env=environment)
    assert run.returncode == 0, run.stderr
    assert len(list((tmp_path / "work").glob("app-*/*"))) == 2
    command("similar", source, tmp_path / "local")
    assert stored(tmp_path / "cluster" / "similar") == stored(tmp_path / "local" / "similar") != []
    record = json.loads(run.stdout)
    assert record["plan_shares_follows"] == (record["plan_stripes"] == 1) == (overhead == "1g")
    assert record["phases"][-1]["fetch_bytes"] == pytest.approx(
        record["predicted_fetch_bytes"], rel=0.25
    )
    if record["plan_shares_follows"]:
        return
    # That figure is mostly our own tally, so hold it to what Spark's tasks say that they read.
    assert read_by_counting_tasks(tmp_path / "events") == pytest.approx(
        record["predicted_fetch_bytes"], rel=0.35
    )
