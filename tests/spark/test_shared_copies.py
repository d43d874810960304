"""One copy on each executor: who builds it, what is fetched, and when it goes."""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from cofollow.spark import holding
from cofollow.spark.executor_memory import Container
from cofollow.spark.host_copy import can_share_memory, copy_in_memory
from cofollow.spark.measure import PhaseLog, begin_phase
from cofollow.spark.replicated import Replicated, Striping
from cofollow.spark.sessions import start_runtime

pytestmark = pytest.mark.skipif(not can_share_memory(), reason="only Linux shares memory")
GB = 1 << 30
IN_A_WORKER = """
import sys
from cofollow.spark.host_copy import copy_in_memory

def build(empty):
    print("built")
    numbers = empty((4, 250), "i8")
    numbers[:] = range(250)
    return {"part": numbers[1:3], "copied": numbers * 2, "none": empty(0, "i8")}

with copy_in_memory(sys.argv[1], build) as copy:
    print({name: int(one.sum()) for name, one in copy.items()})
"""
SUMS = "{'part': 62250, 'copied': 249000, 'none': 0}\n"


@pytest.fixture
def worker(tmp_path, monkeypatch):
    monkeypatch.setenv("SPARK_LOCAL_DIRS", str(tmp_path))
    return lambda name: subprocess.check_output(
        [sys.executable, "-c", IN_A_WORKER, name], text=True
    )


def has_ended(held):
    for _ in range(200):
        if not os.path.exists(held):
            return True
        time.sleep(0.05)
    return False


def test_a_copy_outlives_its_builder_and_gives_way_to_the_next(worker, tmp_path):
    assert (worker("one"), worker("one")) == ("built\n" + SUMS, SUMS)
    held = (tmp_path / "one.claim").read_text()
    assert sum(file.stat().st_size for file in tmp_path.iterdir()) < 100
    assert worker("two") == "built\n" + SUMS
    assert has_ended(held)


def test_a_copy_in_use_stays_and_a_lost_one_is_made_again(worker, tmp_path):
    worker("one")
    with copy_in_memory("one", lambda _: pytest.fail("It was there.")):
        worker("two")
        assert worker("one") == SUMS
    held = (tmp_path / "one.claim").read_text()
    os.kill(int(Path(held).parts[2]), 9)
    assert has_ended(held)
    assert worker("one") == "built\n" + SUMS


def test_a_holder_ends_when_its_copy_has_long_been_unused(tmp_path, monkeypatch):
    monkeypatch.setattr(holding, "_IDLE_SECONDS", 0.1)
    (tmp_path / "claim").touch()
    holding.hold(str(tmp_path / "claim"))
    assert not (tmp_path / "claim").exists()


def replicated_numbers(runtime, is_shared):
    """Of 12 MB, which does not compress."""

    def pieces(seed):
        return [(0, np.random.default_rng([seed, n]).integers(2**62, size=250_000)) for n in (0, 1)]

    made = runtime.distribute([0, 1, 2], 3).flat_map(pieces)
    return Replicated.of(made, Striping(1, 3, is_shared), runtime)


def check_that_more_tasks_fetch_no_more(spark, executors):
    def total(number, stripes):
        joined = next(stripes).unpacked(lambda pieces, _: np.concatenate(list(pieces)))
        return [(number, int(joined.sum()))]

    runtime, found, fetched = start_runtime(spark), [], []
    for is_shared in (False, True):
        numbers = replicated_numbers(runtime, is_shared)
        with PhaseLog(spark) as log:
            begin_phase("reading")
            found.append(numbers.read_in(6, total).collect())
        fetched.append(log.phases[0].fetch_bytes / 12e6)
    assert found[0] == found[1] == [(number, found[0][0][1]) for number in range(6)]
    assert fetched == pytest.approx([6, executors], rel=0.02)


def test_an_executor_fetches_once_for_all_its_tasks(spark):
    check_that_more_tasks_fetch_no_more(spark, 1)


@pytest.mark.slow
def test_a_real_executor_of_three_cores_fetches_once(spark_with):
    settings = {"spark.master": "local-cluster[1,3,1024]", "spark.executor.memory": "1g"}
    spark = spark_with(settings)
    assert 0 < start_runtime(spark).room_for_a_copy < os.sysconf("SC_PHYS_PAGES") * 4096 - GB
    check_that_more_tasks_fetch_no_more(spark, 1)


def test_a_task_with_several_blocks_serves_them_all(spark):
    def work(number, block, stripes):
        return [(number, block, next(stripes).unpacked(lambda pieces, _: len(list(pieces))))]

    runtime = start_runtime(spark)
    blocks = runtime.distribute(list("abc"), 2)
    found = replicated_numbers(runtime, True).read_for(blocks, 2, str, work).collect()
    assert sorted(found) == [(number, block, 6) for number in (0, 1) for block in "abc"]


def container(master="yarn", **settings):
    named = {f"spark.executor.{key}": value for key, value in settings.items()}
    return Container.of({"spark.master": master} | named)


@pytest.mark.parametrize(
    ("settings", "megabytes"),
    [
        ({}, 384),
        ({"memory": "20g"}, 2048),
        ({"memory": "8gb", "memoryOverheadFactor": "0.1875"}, 1536),
        ({"memory": "20g", "memoryOverhead": "700"}, 700),
        ({"minMemoryOverhead": "1G"}, 1024),
    ],
)
def test_the_overhead_is_what_spark_documents(settings, megabytes):
    assert container(**settings).overhead == megabytes << 20
    assert container("spark://master:7077", **settings) is None


def test_yarn_charges_a_copy_to_every_core_and_kubernetes_once():
    settings = {"cores": "4", "memoryOverhead": f"{400 + 4 * (1024 + 600) + 8192}m"}
    assert container(**settings).room_for_a_copy(GB // 2) == 2.5 * GB
    assert container("k8s://host", **settings).room_for_a_copy(GB // 2) == 10 * GB


def test_tasks_shrink_to_the_overhead():
    found = [
        container(cores="2", memoryOverhead=overhead).worker_memory(512 << 20) >> 20
        for overhead in ("900m", "2400m", "9g")
    ]
    assert found == [64, 200, 512]
