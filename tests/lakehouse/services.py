"""What the lakehouse tests share. run.sh fetches the parts."""

import os
import socket
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from oracle import Oracle
from support import close_to, random_edges

PARTS = Path(os.environ.get("LAKEHOUSE_PARTS", "not fetched"))
QUICK_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
EDGES = random_edges(1, users=300, accounts=120, follows=3000)
WHOLE_LISTS = ["--score", "count", "--top", "200"]


def jars(name):
    return sorted(map(str, (PARTS / name).glob("*.jar")))


def confs(settings):
    return [word for key, value in settings.items() for word in ("--conf", f"spark.{key}={value}")]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def running(words, log, is_ready, **settings):
    """A server, which ends with all that it started."""
    with log.open("w") as out:
        server = psutil.Popen(list(map(str, words)), stdout=out, stderr=out, **settings)
    try:
        deadline = time.monotonic() + 180
        while not is_ready():
            assert server.poll() is None, log.read_text()[-3000:]
            assert time.monotonic() < deadline
            time.sleep(0.2)
        yield server
    finally:
        with suppress(psutil.Error):
            for process in [*server.children(recursive=True), server]:
                with suppress(psutil.Error):
                    process.kill()


def assert_equals_oracle(name, table, edges=EDGES):
    """For a run with WHOLE_LISTS."""
    found, oracle = sorted(tuple(row.values()) for row in table.to_pylist()), Oracle(edges)
    if name == "similar":
        assert found == close_to(oracle.similar("count", 200))
        return
    lists = oracle.candidates("count", 500).items()
    expected = [(user, a, sum(terms.values())) for user, own in lists for a, terms in own.items()]
    assert sorted((row[0], *row[2:4]) for row in found) == sorted(expected)
