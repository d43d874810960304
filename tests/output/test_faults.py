"""Whatever goes wrong during a run, it gives the right result or leaves the earlier one whole.

FAULT_CASES=200 runs more of the seeded cases, and -rA shows how each one ended.
"""

import os
import random
import threading
from contextlib import suppress

import psutil
import pytest
from pyspark import SparkContext, TaskContext

import cofollow
from cofollow import CofollowError, job
from cofollow.common.errors import StorageFault
from cofollow.launcher.arguments import parse_job
from cofollow.output import writer
from cofollow.reading import passes
from oracle import F_EDGES, Oracle
from support import close_to, contents, random_edges, rows, stored, write_edges

EDGES = sorted(random_edges(1, users=60, accounts=25, follows=500))
ORACLE = Oracle(EDGES)
MOMENTS = (
    "Reading",
    "files of",
    "Counting followers",
    "Choosing",
    "occurrences",
    "Counting pairs",
    "Summing",
)
FILE_FAULTS = {
    "remove": lambda path: path.unlink(),
    "truncate": lambda path: os.truncate(path, path.stat().st_size // 2),
    "replace": lambda path: write_edges(path.with_name(".new"), [(a, u) for u, a in EDGES]).rename(
        path
    ),
}


def expected(name):
    if name == "pairs":
        return ORACLE.pairs()
    if name == "similar":
        return close_to(ORACLE.similar("count", 99))
    lists = ORACLE.candidates("count", 99).items()
    return sorted((user, a, sum(terms.values())) for user, own in lists for a, terms in own.items())


def kill_a_worker(chance, killed):
    jvm = psutil.Process(SparkContext._gateway.proc.pid)
    with suppress(psutil.Error, IndexError):
        worker = chance.choice([one for daemon in jvm.children() for one in daemon.children()])
        killed.append(worker)
        worker.kill()


@pytest.mark.slow
def test_seeded_faults(spark_with, worker_memory, tmp_path):
    spark, endings = spark_with({"spark.master": "local[2,4]"}), []
    for seed in range(int(os.environ.get("FAULT_CASES", 21))):
        endings.append(one_case(seed, spark, worker_memory, tmp_path / str(seed)))
        cofollow.release(spark)
    print({ending: endings.count(ending) for ending in sorted(set(endings))})
    assert {"right", "changed_input"} <= set(endings)


def one_case(seed, spark, worker_memory, folder):
    chance, name = random.Random(seed), ("pairs", "similar", "recommend")[seed % 3]
    moment = MOMENTS[seed % 7 if name == "recommend" else seed % 7 % 6]
    # Before the files are listed, a change to them is simply another input.
    file_fault = None if moment == "Reading" else chance.choice([None, *FILE_FAULTS])
    kills, drops = chance.random() < 0.5, chance.random() < 0.6
    edges = EDGES if chance.random() < 0.5 else chance.sample(EDGES, len(EDGES))
    (folder / "in").mkdir(parents=True)
    files = [
        write_edges(folder / "in" / f"{n}.csv", edges[n * 170 : n * 170 + 170]) for n in range(3)
    ]
    (folder / "out").mkdir()
    (folder / "out" / "run.json").write_text('{"tool": "cofollow", "format_version": 1}')
    before, pending, killed = contents(folder / "out"), [moment], []
    killer = threading.Timer(chance.random() / 5, kill_a_worker, [chance, killed])

    def strike(line):
        if pending and moment in line:
            pending.clear()
            if file_fault:
                FILE_FAULTS[file_fault](chance.choice(files))
            if drops:
                cofollow.release(spark)
            if kills:
                killer.start()

    worker_memory(chance.choice([6_000, 1 << 29]))
    scored = [] if name == "pairs" else ["--score", "count", "--top", "99"]
    words = [name, str(folder / "in"), str(folder / "out"), "--overwrite", *scored]
    try:
        job.run_job(spark, parse_job([*words, "--plan", chance.choice(["auto", "blocks"])]), strike)
    except Exception as error:
        assert contents(folder / "out") == before, seed
        assert file_fault, seed  # a killed worker's task is tried again
        # A changed file fails every attempt, and Spark tells only how the last one ended.
        lost_last_attempt = killed and "Python worker exited unexpectedly" in str(error)
        ending = getattr(error, "kind", "fault")
        assert ending == ("fault" if lost_last_attempt else "changed_input"), seed
        return ending
    finally:
        killer.cancel()
    found = stored(folder / "out" / name.replace("recommend", "recommendations"))
    if name == "recommend":
        found = sorted((row[0], *row[2:4]) for row in found)
    assert (found, pending) == (expected(name), []), seed
    return "right"


@pytest.mark.parametrize("fault", FILE_FAULTS)
def test_a_lazy_result_fails_when_its_input_has_changed(spark, tmp_path, fault):
    source = write_edges(tmp_path / "f.csv", EDGES)
    follows = cofollow.read_follows(spark, source)
    FILE_FAULTS[fault](source)
    cofollow.release(spark)
    with pytest.raises(Exception, match="changed during the run"):
        follows.count()


def test_a_dataframe_that_gives_other_rows_the_second_time_is_caught(spark, tmp_path):
    source = write_edges(tmp_path / "f.csv", EDGES)
    lines = spark.sparkContext.parallelize([0], 1).flatMap(lambda _: source.read_text().split())
    pairs = cofollow.pairs(lines.map(lambda line: line.split(",")).toDF("user string, item string"))
    write_edges(source, EDGES[:400])
    cofollow.release(spark)
    with pytest.raises(Exception, match="changed during the run"):
        pairs.collect()


@pytest.mark.slow
def test_a_task_that_is_retried_after_caching_keeps_its_bad_row(spark_with, tmp_path, monkeypatch):
    spark, summarize = spark_with({"spark.master": "local[2,2]"}), passes._finding

    def fail_once(*given):
        assert TaskContext.get().attemptNumber(), "the first attempt"
        (tmp_path / ".retried").touch()
        return summarize(*given)

    monkeypatch.setattr(passes, "_finding", fail_once)
    with pytest.raises(CofollowError, match="1 with no account"):
        cofollow.read_follows(spark, write_edges(tmp_path / "f.csv", [*F_EDGES, ("u9", "")]))
    assert (tmp_path / ".retried").exists()


def test_files_that_the_driver_cannot_see_are_never_published(command, tmp_path, monkeypatch):
    source, output = write_edges(tmp_path / "f.csv", F_EDGES), tmp_path / "out"
    command("pairs", source, output)
    before = contents(output)
    monkeypatch.setattr(writer, "spark_name", lambda _: str(tmp_path / "an executor's own disk"))
    with pytest.raises(CofollowError, match="wrote 4 rows, and the driver finds 0"):
        command("pairs", source, f"viewfs://remote{output}", "--overwrite")
    assert contents(output) == before


def test_a_fault_in_the_report_costs_only_the_report(spark, tmp_path, monkeypatch):
    monkeypatch.setattr(job, "render_page", lambda *_: 1 / 0)
    with pytest.warns(UserWarning, match="its report failed"):
        cofollow.run(spark, "pairs", write_edges(tmp_path / "f.csv", F_EDGES), tmp_path / "out")
    assert stored(tmp_path / "out" / "pairs") == Oracle(F_EDGES).pairs()


def test_a_metric_that_times_out_fails_nothing(spark, follows, monkeypatch):
    def time_out(*_):
        raise TimeoutError

    monkeypatch.setattr("cofollow.spark.internals.stage_counters", time_out)
    with cofollow.measure(spark):
        assert rows(cofollow.pairs(follows(F_EDGES))) == Oracle(F_EDGES).pairs()


def test_a_failed_read_of_the_earlier_record_is_a_fault(command, tmp_path, monkeypatch):
    def unavailable(path):
        raise StorageFault(f"{path}: 503")

    source = write_edges(tmp_path / "f.csv", F_EDGES)
    command("pairs", source, tmp_path / "out")
    monkeypatch.setattr("cofollow.storage.hadoop.HadoopPath.read_bytes", unavailable)
    with pytest.raises(StorageFault):
        command("pairs", source, f"viewfs://remote{tmp_path}/out", "--overwrite")
