"""The library over Spark Connect. OPTION_CASES=60 runs more seeds."""

import os
import subprocess
import sysconfig
from importlib.util import find_spec

import pandas as pd
import pytest
from pyspark.errors import PySparkNotImplementedError
from pyspark.sql.connect.client.retries import DefaultPolicy
from pyspark.sql.connect.dataframe import DataFrame

import cofollow
from cofollow import CofollowError, job
from cofollow.ml import CoFollow, CoFollowModel
from cofollow.output import server_folder
from cofollow.spark.conf import LOOPBACK
from cofollow.spark.sessions import start_runtime
from dataset_contract import CONTRACT
from estimator_checks import EDGES, check_a_saved_pipeline, check_ranks, lists_of
from job_checks import hold_to_oracle
from option_cases import TURNS, Case
from oracle import F_EDGES, Oracle
from support import ROOT, close_to, contents, rows, stored, write_edges

SEEDS = list(
    map(TURNS.index, "similar recommend evaluate pairs groups after rules overlap".split())
)
SEEDS += [
    next(seed for seed in range(999) if "catalog" in Case(seed, ["parquet", "frame"]).options)
]
ORACLE = Oracle(F_EDGES)


@pytest.fixture
def edges(spark):
    return spark.createDataFrame(F_EDGES, "user string, account string")


@pytest.fixture
def without_caching(monkeypatch):
    def refuse(*_, **__):
        raise PySparkNotImplementedError("as on a serverless platform")

    for name in ("cache", "persist", "checkpoint", "localCheckpoint"):
        monkeypatch.setattr(DataFrame, name, refuse)


def test_the_client_has_no_spark_of_its_own():
    assert (find_spec("py4j"), find_spec("pyspark.jars")) == (None, None)


def test_each_function_takes_frames_and_gives_frames(spark, edges):
    with cofollow.measure(spark) as run:
        assert rows(cofollow.pairs(edges)) == ORACLE.pairs()
    assert (run.shuffle_bytes, run.to_dicts()[0]["tasks"], "pairs" in repr(run)) == (
        None,
        None,
        True,
    )
    edges.createOrReplaceTempView("follows")
    follows = cofollow.read_follows(spark, "table:follows")
    assert rows(follows) == F_EDGES
    similar = cofollow.similar(follows, plan="blocks", min_count=1)
    assert rows(similar) == close_to(ORACLE.similar("cosine", 10))
    assert rows(cofollow.stats(follows).accounts_frame)[0] == ("a", 4)
    local = pd.DataFrame(F_EDGES, columns=["user", "account"])
    assert [row[1] for row in rows(cofollow.audience(local, like="c"))] == ["u2", "u3"]


@pytest.mark.parametrize("seed", sorted({*SEEDS, *range(int(os.environ.get("OPTION_CASES", 0)))}))
def test_a_drawn_job_equals_brute_force(seed, spark, worker_memory, tmp_path, request):
    case, session = Case(seed, ["parquet", "frame"]), {}
    case.options.pop("plan", None)
    if (seed + seed // 12) % 2:
        request.getfixturevalue("without_caching")
        session["work_dir"] = str(tmp_path / "work")
    hold_to_oracle(case, spark, worker_memory, tmp_path, **session)
    assert list(tmp_path.glob("work/*")) == []


def test_the_estimator_in_a_saved_pipeline(spark, tmp_path):
    check_a_saved_pipeline(spark, str(tmp_path / "pipeline"))


@pytest.mark.parametrize("check", CONTRACT)
def test_the_contract_of_a_dataset(check, spark):
    check(start_runtime(spark))


def test_the_estimator_ranks_where_nothing_may_be_cached(spark, tmp_path, without_caching):
    check_ranks(spark, repeats=True, weightCol="stars", workDir=str(tmp_path / "work"))


def test_a_save_that_stops_at_any_step_leaves_a_whole_model(spark, tmp_path, monkeypatch):
    def lists(model):
        return lists_of(model.recommendForAllUsers(2))

    def write_line(*given):
        if not next(steps):
            raise OSError("the network has gone")
        write(*given)

    train, path = spark.createDataFrame(EDGES, "user int, item int"), str(tmp_path / "m")
    earlier = CoFollow(score="count", workDir=str(tmp_path / "work")).fit(train)
    later, write = CoFollow(score="lift").fit(train), server_folder._write_line
    earlier.save(path)
    with pytest.raises(CofollowError, match="already exists"):
        later.save(path)
    monkeypatch.setattr(server_folder, "_write_line", write_line)
    # Before the spare is whole, as the real one is rewritten, and again with only the spare whole.
    for allowed, expected in ((1, earlier), (3, later), (1, later)):
        steps = iter(range(allowed, -1, -1))
        with pytest.raises(CofollowError, match="earlier model stays: the network"):
            later.write().overwrite().save(path)
        loaded = CoFollowModel.load(path)
        assert (lists(loaded), loaded.getWorkDir()) == (lists(expected), None)
    steps = iter(range(1, 9))
    earlier.withHistories(None).write().overwrite().save(path)
    assert not any(one.stat().st_size for one in tmp_path.glob("m/spare/**/part-*"))
    assert lists(CoFollowModel.load(path).withHistories(train)) == lists(earlier)
    next(tmp_path.glob("m/neighbors/part-*")).unlink()
    with pytest.raises(CofollowError, match="is missing or damaged"):
        CoFollowModel.load(path)


def test_stored_lists_come_from_the_client(spark, edges, tmp_path):
    cofollow.run(spark, "similar", edges, tmp_path / "m", score="count", format="sqlite")
    found = cofollow.recommend(edges, from_run=tmp_path / "m")
    assert rows(found) == rows(cofollow.recommend(edges, score="count"))


def test_from_a_table_to_a_table_in_another_zone(spark, edges, tmp_path, without_caching):
    timed = edges.selectExpr("*", "timestamp'2024-05-01 02:00:00Z' at")
    timed.write.saveAsTable("events")
    options = {"where": "at >= '2024-05-01'", "work_dir": str(tmp_path / "work"), "overwrite": True}
    spark.conf.set("spark.sql.session.timeZone", "America/Chicago")
    cofollow.run(spark, "pairs", "table:events", tmp_path / "out", save_table="counted", **options)
    spark.conf.unset("spark.sql.session.timeZone")
    assert rows(spark.table("counted")) == stored(tmp_path / "out" / "pairs") == ORACLE.pairs()
    for source in ("table:default.counted", spark.table("counted").limit(9)):
        with pytest.raises(CofollowError, match="is also an input"):
            cofollow.run(
                spark, "pairs", source, tmp_path / "out", save_table="counted", overwrite=True
            )


def test_a_condition_leaves_the_callers_own_times_alone(spark, edges):
    spark.conf.set("spark.sql.session.timeZone", "America/Chicago")
    try:
        timed = edges.selectExpr("*", "to_timestamp(concat('2024-05-01 21:00:', '00')) at", "1 qty")
        found = cofollow.stats(timed, time_column="at", where="qty > 0 AND hour(at) = 2")
    finally:
        spark.conf.unset("spark.sql.session.timeZone")
    assert (found.follows, found.record["newest"]) == (12, "2024-05-02T02:00:00+00:00")


def test_a_run_does_not_spoil_the_frame_that_it_was_given(spark, edges, tmp_path):
    edges.createOrReplaceTempView("follows")
    follows = cofollow.read_follows(spark, "table:follows")
    cofollow.run(spark, "stats", follows, work_dir=str(tmp_path / "work"))
    assert rows(cofollow.stats(follows).accounts_frame)[0] == ("a", 4)


def test_a_task_reads_more_blocks_than_the_heap_holds(spark):
    runtime = start_runtime(spark)
    blocks = runtime.distribute([0]).flat_map(lambda _: (bytes(8 << 20) for _ in range(280)))
    sizes = runtime.cache(blocks).in_one_task().sliced(1).map(lambda record: len(record[1]))
    assert sum(sizes.collect()) == 280 << 23 > 2 << 30


def test_accounts_too_large_for_a_request_are_refused(edges, monkeypatch):
    monkeypatch.setattr("cofollow.spark.connect.runtime._LARGEST_REQUEST", 100)
    with pytest.raises(CofollowError, match="a request over Spark Connect holds 100 B"):
        cofollow.pairs(edges)


def test_a_script_ends_without_stopping_its_session(tmp_path):
    """With a server of its own, which takes the whole PySpark, and this client's gRPC."""
    settings = LOOPBACK | {"spark.connect.grpc.binding.address": "127.0.0.1"}
    script = f"""
import sys
sys.path.append({sysconfig.get_path("purelib")!r})
import cofollow
from pyspark.sql import SparkSession
spark = SparkSession.builder.remote("local[2]").config(map={settings}).getOrCreate()
follows = spark.createDataFrame({F_EDGES}, "user string, account string")
similar = cofollow.similar(follows)
lists = cofollow.recommend(follows, work_dir={str(tmp_path / "work")!r})
print(len(similar.collect()), len(lists.collect()))
"""
    (tmp_path / "job.py").write_text(script)
    python = f"{os.environ['SERVER_VENV']}/bin/python"
    environment = {key: one for key, one in os.environ.items() if not key.startswith("SPARK")}
    environment |= {"PYTHONPATH": str(ROOT / "app"), "PYSPARK_PYTHON": python}
    environment["SPARK_LOCAL_IP"] = "127.0.0.1"
    with (tmp_path / "out").open("w") as out:
        subprocess.run([python, "job.py"], env=environment, cwd=tmp_path, stdout=out, timeout=150)
    assert (tmp_path / "out").read_text().split() == ["4", "7"]
    assert list(tmp_path.glob("work/*")) == []


def test_what_connect_cannot_do_is_refused_with_the_way_round(spark, edges, tmp_path):
    for message, source, output, options in (
        ("Read it with spark.read", write_edges(tmp_path / "f.csv", F_EDGES), tmp_path / "out", {}),
        ("Give a local path", edges, "nowhere://lake/out", {}),
        ("needs RDDs", edges, tmp_path / "out", {"plan": "classic"}),
        ("cannot be applied", edges, tmp_path / "out", {"where": "user > 1 AND colour = 1"}),
    ):
        with pytest.raises(CofollowError, match=message) as refusal:
            cofollow.run(spark, "pairs", source, output, **options)
        assert refusal.value.kind == "usage"
    edges.write.parquet(str(tmp_path / "t"))
    (tmp_path / "t" / "_delta_log").mkdir()
    (tmp_path / "t" / "_delta_log" / "0.json").write_text("{}")
    with pytest.raises(CofollowError, match="table:NAME"):
        cofollow.read_follows(spark, tmp_path / "t")


def test_a_lost_connection_is_a_fault_and_leaves_the_earlier_result(
    spark, edges, tmp_path, kill_server, monkeypatch
):
    """It comes last, as it ends the server."""
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "run.json").write_text('{"tool": "cofollow", "format_version": 1}')
    before, write = contents(tmp_path), job._write
    spark.client.set_retry_policies([DefaultPolicy(max_retries=1)])
    monkeypatch.setattr(job, "_write", lambda *given: (kill_server(), write(*given)))
    with pytest.raises(CofollowError, match="connection to Spark was lost") as failure:
        cofollow.run(spark, "pairs", edges, tmp_path / "out", overwrite=True)
    assert (failure.value.kind, contents(tmp_path)) == ("fault", before)
