"""An input of many tasks is read once, also if it outgrows the cache."""

from collections import Counter

import pytest

import cofollow
from cofollow.reading import passes
from oracle import Oracle
from support import quick_if, random_edges, rows, write_edges

EDGES = random_edges(3, users=150, accounts=30, follows=1500)


@pytest.fixture
def readings(monkeypatch, tmp_path, worker_memory):
    """How often each task has read its rows. It works for tasks in any process."""
    log = tmp_path / "readings"

    class Logged(passes._Tasks):
        def _sorted(self, task, own, stats):
            with log.open("a") as out:
                print(task, file=out)
            return super()._sorted(task, own, stats)

    monkeypatch.setattr(passes, "_Tasks", Logged)
    worker_memory(4_000)
    return lambda: Counter(map(int, log.read_text().split()))


@pytest.mark.parametrize("order", quick_if([list, sorted], lambda order: order is sorted))
def test_past_the_cache_only_the_first_tasks_read_twice(
    spark, tmp_path, readings, cache_room, monkeypatch, order
):
    cache_room(0)
    keep = type(spark.sparkContext.emptyRDD()).persist
    monkeypatch.setattr(  # a cache that holds nothing
        "pyspark.RDD.persist", lambda rdd, level: keep(rdd, level) if level.useDisk else rdd
    )
    found = rows(
        cofollow.pairs(cofollow.read_follows(spark, write_edges(tmp_path / "f.csv", order(EDGES))))
    )
    assert found == Oracle(EDGES).pairs()
    assert len(readings()) > 8
    assert {task for task, times in readings().items() if times > 1} == {0, 1}


def test_shards_fit_even_if_the_first_tasks_have_few_rows(spark, here, tmp_path, readings):
    padded = [(user, account, "x" * 200) for user, account in EDGES[:2] * 4]
    lines = [f"{user},{account},{note}" for user, account, note in padded * 2]
    lines += [f"{user},{account}," for user, account in EDGES]
    (tmp_path / "f.csv").write_text("\n".join(["user,account,note", *lines]))
    follows = cofollow.read_follows(spark, tmp_path / "f.csv")
    assert readings()[5] == 3  # for the cache, which is eager here, and for two shuffles
    assert vars(follows)["_cofollow"].shard_count > 1500 * 20 / 4_000
    assert rows(cofollow.pairs(follows)) == Oracle(EDGES).pairs()


@pytest.mark.slow
def test_rows_that_differ_when_a_lost_task_reads_them_again_are_caught(
    spark, tmp_path, worker_memory, cache_room
):
    source = write_edges(tmp_path / "f.csv", EDGES)
    lines = spark.sparkContext.parallelize(range(10), 10).flatMap(
        lambda at: [line.split(",") for line in source.read_text().split()[1 + at :: 10]]
    )
    cache_room(0)  # so the shuffle is deleted once its shards are on disk
    pairs = cofollow.pairs(lines.toDF("user string, item string"))
    write_edges(source, EDGES[:-1])
    cofollow.release(spark)
    with pytest.raises(Exception, match="changed during the run"):
        pairs.collect()
