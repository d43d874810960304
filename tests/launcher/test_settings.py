"""Each documented setting moves the counter that the manual says, and never the result."""

import pytest

import cofollow
from cofollow.counting.plans.planner import PlannedProduct
from cofollow.spark.conf import dead_key_warnings
from oracle import Oracle
from support import random_edges, rows, write_edges

pytestmark = pytest.mark.slow

EDGES = random_edges(1, users=200, accounts=300, follows=5000)
PAIRS = Oracle(EDGES).pairs()
BY_COUNT = {"spark.shuffle.spill.numElementsForceSpillThreshold": "1"}


def shuffle_handles(blocks):
    """The class of each shuffle's handle upstream, which decides the shuffle's writer."""
    pending = [blocks.rdd._jrdd.rdd()]
    while pending:
        dependencies = pending.pop().dependencies()
        for index in range(dependencies.size()):
            dependency = dependencies.apply(index)
            if dependency.getClass().getSimpleName() == "ShuffleDependency":
                yield dependency.shuffleHandle().getClass().getSimpleName()
            pending.append(dependency.rdd())


def pair_phase(spark, tmp_path, plan="classic"):
    follows = cofollow.read_follows(spark, write_edges(tmp_path / "edges.csv", EDGES))
    with cofollow.measure(spark) as run:
        assert rows(cofollow.pairs(follows, plan=plan)) == PAIRS
    return run.phases[-1]


@pytest.mark.parametrize("plan", ["tiles", "blocks", "classic"])
def test_the_pair_shuffle_uses_the_sorting_writer(spark, tmp_path, monkeypatch, plan):
    counts, cells = [], PlannedProduct.cells
    monkeypatch.setattr(PlannedProduct, "cells", lambda own: counts.append(cells(own)) or counts[0])
    phase = pair_phase(spark, tmp_path, plan)
    assert set(shuffle_handles(counts[0])) == {"SerializedShuffleHandle"}
    assert phase.spill_bytes == 0 < phase.shuffle_bytes


@pytest.mark.parametrize("plan", ["tiles", "blocks", "classic"])
def test_records_are_combined_before_and_after_the_shuffle(spark, worker_memory, plan, monkeypatch):
    monkeypatch.setattr("cofollow.spark.frames._joined", iter)  # so that small batches cut shards
    by_user = spark.sparkContext.parallelize(sorted(EDGES), 2)
    by_user.toDF("user long, account long").createOrReplaceTempView("by_user")
    worker_memory(20_000)
    spark.conf.set("spark.sql.execution.arrow.maxRecordsPerBatch", 500)
    follows = cofollow.read_follows(spark, "table:by_user")
    spark.conf.unset("spark.sql.execution.arrow.maxRecordsPerBatch")
    worker_memory(1 << 29)
    with cofollow.measure(spark) as run:
        assert rows(cofollow.pairs(follows, plan=plan)) == PAIRS
    phase = run.phases[-1]
    # Each of the two tasks has several shards, so it has something to combine.
    assert phase.records_mapped > phase.records_combined > phase.records_reduced
    if plan == "classic":
        assert (phase.records_mapped, phase.records_reduced) == (
            sum(p[2] for p in PAIRS),
            len(PAIRS),
        )


@pytest.mark.slow
def test_worker_memory_spills_classic_and_cuts_tiles_smaller(spark_with, tmp_path):
    spark = spark_with({"spark.python.worker.memory": "1m"})
    assert pair_phase(spark, tmp_path).spill_bytes > 0
    tiles = pair_phase(spark, tmp_path, "tiles")
    assert tiles.spill_bytes == 0
    assert tiles.records_mapped > 1


@pytest.mark.parametrize(
    ("settings", "spills"),
    [
        (BY_COUNT, True),
        ({**BY_COUNT, "spark.shuffle.sort.bypassMergeThreshold": "200"}, False),
        ({"spark.shuffle.spill.maxSizeInBytesForSpillThreshold": "1k"}, True),
        ({"spark.memory.fraction": "0.0001", "spark.buffer.pageSize": "64k"}, True),
    ],
    ids=["record limit", "bypass writer", "byte limit", "memory fraction"],
)
@pytest.mark.slow
def test_jvm_settings_move_the_sorters_spill(spark_with, tmp_path, settings, spills):
    spark = spark_with(settings)
    assert (pair_phase(spark, tmp_path).spill_bytes > 0) == spills


@pytest.mark.slow
def test_compression_moves_the_shuffle_bytes(spark, spark_with, tmp_path):
    lz4 = pair_phase(spark, tmp_path).shuffle_bytes
    plain, zstd = (
        pair_phase(spark_with(settings), tmp_path).shuffle_bytes
        for settings in (
            {"spark.shuffle.compress": "false"},
            {"spark.io.compression.codec": "zstd"},
        )
    )
    assert zstd < lz4 < plain


def test_a_dead_key_is_named_with_its_live_one():
    assert dead_key_warnings({"spark.shuffle.memoryFraction": "0.4", "spark.app.name": "x"}) == [
        "spark.shuffle.memoryFraction does nothing in this Spark. "
        "The live setting is spark.memory.fraction."
    ]


@pytest.mark.parametrize("ansi", ["true", "false"])
def test_the_library_leaves_the_users_session_as_it_was(spark, frame, ansi):
    spark.conf.set("spark.sql.ansi.enabled", ansi)
    before = rows(spark.sql("SET")), spark.sparkContext.getJobTags()
    with cofollow.measure(spark):
        assert rows(cofollow.pairs(frame(EDGES, "user int, account int"))) == PAIRS
    assert (rows(spark.sql("SET")), spark.sparkContext.getJobTags()) == before
    spark.conf.unset("spark.sql.ansi.enabled")
