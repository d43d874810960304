"""From HDFS to HDFS on YARN, with a packed environment."""

import json
import os
import subprocess
from contextlib import suppress
from itertools import takewhile
from types import SimpleNamespace

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from services import (
    EDGES,
    PARTS,
    QUICK_JVM,
    WHOLE_LISTS,
    assert_equals_oracle,
    confs,
    jars,
    running,
)

import cofollow
from cofollow.launcher.site import spark_home
from support import ROOT, SUBMIT, stored, write_edges

pytestmark = pytest.mark.lakehouse
ONE_EXECUTOR, TWO_EXECUTORS = {"executor.instances": 1}, {"executor.instances": 2}
GROWING_FROM_NONE = {
    "dynamicAllocation.enabled": "true",
    "dynamicAllocation.shuffleTracking.enabled": "true",
    "dynamicAllocation.maxExecutors": 1,
}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hadoop")
    (folder / "conf").mkdir()
    java = ["java", *QUICK_JVM.split(), "--add-opens=java.base/java.lang=ALL-UNNAMED", "-cp"]
    java.append(":".join([str(folder / "conf"), f"{spark_home()}/jars/*", *jars("hadoop")]))
    environment = {key: value for key, value in os.environ.items() if not key.startswith("PY")}

    def hdfs(*words):
        shell = [*java, "org.apache.hadoop.fs.FsShell", *map(str, words)]
        return subprocess.run(shell, check=True, capture_output=True).stdout

    words = [*java, ROOT / "tests/lakehouse/MiniCluster.java", folder]
    ready = (folder / "conf" / "core-site.xml").exists
    with running(
        words, folder / "log", ready, cwd=folder, stdin=subprocess.PIPE, env=environment
    ) as server:
        (folder / "data" / "follows").mkdir(parents=True)
        for part in range(3):
            write_edges(folder / "data" / "follows" / f"{part}.csv", EDGES[part::3])
        write_edges(folder / "data" / "bad.csv", [*EDGES, (7, "")])
        hdfs("-put", folder / "data", PARTS / "executors.tar", "/")
        environment["HADOOP_CONF_DIR"] = str(folder / "conf")
        yield SimpleNamespace(hdfs=hdfs, environment=environment, server=server)


def start(cluster, mode, settings, *words):
    """The first line is the guide's. The rest makes a small machine do."""
    options = ["--master", "yarn", "--deploy-mode", mode, "--archives", "hdfs:///executors.tar#env"]
    small = {"executor.memory": "600m", "driver.memory": "600m", "python.worker.memory": "1m"}
    small |= {"yarn.jars": f"local:{spark_home()}/jars/*", "yarn.maxAppAttempts": 1}
    small |= {"ui.enabled": "false", "driver.host": "127.0.0.1", "driver.memoryOverhead": "1g"}
    for process in ("executor", "driver", "yarn.am"):
        small[f"{process}.extraJavaOptions"] = QUICK_JVM
    for process in ("executorEnv", "yarn.appMasterEnv"):
        small[f"{process}.SPARK_LOCAL_IP"] = "127.0.0.1"
        small[f"{process}.XDG_CACHE_HOME"] = os.environ.get(
            "XDG_CACHE_HOME", os.path.expanduser("~/.cache")
        )
    options += confs({"pyspark.python": "./env/bin/python"} | small | settings)
    line = [SUBMIT, *options, *words]
    return subprocess.Popen(
        line, env=cluster.environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    )


def fetch(cluster, run, output, folder):
    log = run.communicate(timeout=400)[1]
    assert run.returncode == 0, log[-4000:]
    cluster.hdfs("-get", output, folder / "out")
    record = json.loads((folder / "out" / "run.json").read_text())
    assert_equals_oracle(record["command"], pq.read_table(folder / "out" / record["tables"][0]))
    return record


def test_client_mode_with_a_container_killed(cluster, tmp_path):
    run = start(
        cluster, "client", TWO_EXECUTORS, "recommend", "/data/follows", "/one", *WHOLE_LISTS
    )
    log = list(takewhile(lambda line: not line.startswith("Counting pairs"), run.stderr))
    assert "Choosing the threshold...\n" in log, log
    executors = []
    for process in cluster.server.children(recursive=True):
        with suppress(psutil.Error):
            if process.name() == "java" and "ExecutorBackend" in " ".join(process.cmdline()):
                executors.append(process)
    executors[0].kill()
    fetch(cluster, run, "/one", tmp_path)


def test_dynamic_allocation_plans_as_fixed_executors_do(cluster, tmp_path_factory):
    """Also `similar` in both deploy modes, and a result that replaces another."""
    plans, three_cores = [], {"executor.cores": 3}  # with no executor yet, Spark assumes two
    for mode, settings in (("client", GROWING_FROM_NONE), ("cluster", ONE_EXECUTOR)):
        words = ["similar", "hdfs:///data/follows", "hdfs:///two", *WHOLE_LISTS, "--overwrite"]
        run = start(cluster, mode, settings | three_cores, *words, "--plan", "blocks")
        record = fetch(cluster, run, "/two", tmp_path_factory.mktemp(mode))
        plan = {key: record[key] for key in ("plan_stripes", "plan_tasks", "predicted_fetch_bytes")}
        plans.append(plan | {phase["name"]: phase["tasks"] for phase in record["phases"]})
    assert plans[0] == plans[1]
    assert plans[0]["followers"] == 3 + 3  # map and reduce tasks


def test_recommend_in_cluster_mode(cluster, tmp_path):
    words = ["recommend", "/data/follows", "/three", *WHOLE_LISTS]
    fetch(cluster, start(cluster, "cluster", ONE_EXECUTOR, *words), "/three", tmp_path)


def test_follows_too_large_for_a_worker_are_shared_under_the_memory_check(
    cluster, command, tmp_path
):
    settings = cluster.hdfs(
        "-cat", f"file://{cluster.environment['HADOOP_CONF_DIR']}/yarn-site.xml"
    )
    assert b"pmem-check-enabled</name><value>true" in settings
    chance, size = np.random.default_rng(1), 4 * 10**6
    edges = {"user": chance.integers(10**5, size=size), "item": chance.integers(10**4, size=size)}
    pq.write_table(pa.table(edges), source := tmp_path / "large.parquet", row_group_size=size // 8)
    cluster.hdfs("-put", source, "/")
    sizes = {"executor.cores": 2, "python.worker.memory": "12m", "executor.memoryOverhead": "1700m"}
    run = start(cluster, "client", ONE_EXECUTOR | sizes, "similar", "/large.parquet", "/six")
    log = run.communicate(timeout=400)[1]
    assert run.returncode == 0, log[-4000:]
    cluster.hdfs("-get", "/six", tmp_path / "far")
    record = json.loads((tmp_path / "far" / "run.json").read_text())
    pairs = record["phases"][-1]
    assert (record["plan_shares_follows"], record["plan_tasks"] > 2) == (True, True)
    assert pairs["fetch_bytes"] < 1.05 * pairs["shuffle_bytes"]
    command("similar", source, tmp_path / "near")
    assert stored(tmp_path / "far" / "similar") == stored(tmp_path / "near" / "similar") != []


def test_bad_input_fails_in_cluster_mode(cluster):
    run = start(cluster, "cluster", ONE_EXECUTOR, "similar", "/data/bad.csv", "/four")
    assert "exited with status 2" in run.communicate(timeout=400)[1]
    assert run.returncode == 1
    with pytest.raises(subprocess.CalledProcessError):
        cluster.hdfs("-test", "-e", "/four")


def test_of_two_runs_on_one_output_one_wins_and_the_folder_stays_closed(cluster, tmp_path):
    cluster.hdfs("-mkdir", "/five")
    cluster.hdfs("-chmod", "750", "/five")
    cluster.hdfs("-chgrp", "analysts", "/five")
    words = [SUBMIT, "--driver-memory", "600m", "similar", "/data/follows", "/five", *WHOLE_LISTS]
    piped = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    runs = [
        subprocess.Popen([*words, "--overwrite"], env=cluster.environment, **piped) for _ in "ab"
    ]
    logs = [run.communicate(timeout=400)[1] for run in runs]
    assert sorted(run.returncode for run in runs) == [0, 2], logs
    assert "Another run is writing" in "".join(logs)
    cluster.hdfs("-get", "/five", tmp_path / "out")
    assert_equals_oracle("similar", cofollow.load(tmp_path / "out").table())
    assert cluster.hdfs("-stat", "%a %g", "/five").split() == [b"750", b"analysts"]
