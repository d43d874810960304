"""Spark's own Connect server, as another process on loopback. It does not have the package."""

import os
import socket
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from pyspark.sql import SparkSession


def end(process):
    for member in [*process.children(recursive=True), process]:
        with suppress(psutil.Error):
            member.kill()


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """The process, and its address."""
    folder, programs = tmp_path_factory.mktemp("server"), Path(os.environ["SERVER_VENV"], "bin")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    settings = {"connect.grpc.binding.address": "127.0.0.1", "connect.grpc.binding.port": port}
    settings |= {"ui.enabled": "false", "sql.shuffle.partitions": 2, "local.dir": folder}
    settings |= {"driver.defaultJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"}
    words = [programs / "spark-submit", "--master", "local[2]", "--driver-memory", "2g"]
    words += [
        word for key, value in settings.items() for word in ("--conf", f"spark.{key}={value}")
    ]
    words += [
        "--class",
        "org.apache.spark.sql.connect.service.SparkConnectServer",
        "spark-internal",
    ]
    environment = {
        key: one for key, one in os.environ.items() if not key.startswith(("PY", "SPARK"))
    }
    environment |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": str(programs / "python")}
    environment["PATH"] = f"{programs}:{environment['PATH']}"
    with (folder / "log").open("w") as log:
        process = psutil.Popen(words, env=environment, cwd=folder, stdout=log, stderr=log)
    try:
        deadline = time.monotonic() + 90
        while "Spark Connect server started" not in (folder / "log").read_text():
            assert time.monotonic() < deadline, (folder / "log").read_text()
            time.sleep(0.2)
        yield process, f"sc://127.0.0.1:{port}"
    finally:
        with suppress(psutil.Error):
            end(process)


@pytest.fixture(scope="session")
def spark(server):
    session = SparkSession.builder.remote(server[1]).getOrCreate()
    yield session
    session.client.close()  # or freeing a checkpoint retries the ended server for minutes


@pytest.fixture
def kill_server(server):
    return lambda: end(server[0])


@pytest.fixture
def worker_memory(monkeypatch):
    def force(size):
        monkeypatch.setattr("cofollow.spark.connect.runtime.worker_memory", lambda _: size)

    return force
