"""What is refused before any JVM starts."""

import json
import os
from unittest.mock import Mock

import pytest

import cofollow
from cofollow.launcher import early_daemon
from cofollow.launcher.arguments import parse_job
from cofollow.launcher.faults import explain_fault
from cofollow.launcher.progress import progress_lines
from cofollow.launcher.submission import read_submission, split_arguments
from support import contents, submit


@pytest.fixture
def refusal(tmp_path, monkeypatch, launch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    for name in (
        "in/f.csv",
        "theirs/notes.txt",
        "ours/run.json",
        "mixed/run.json",
        "mixed/notes.txt",
    ):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text('{"tool": "cofollow", "format_version": 1}')
    (tmp_path / "link").symlink_to("in")

    def run(line):
        before = contents(tmp_path)
        status, _, errors = launch(*line.split())
        assert (status, contents(tmp_path)) == (2, before)
        (message,) = errors.splitlines()
        return message

    return run


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("pairs missing.csv out", "no such file"),
        ("pairs in", "OUTPUT"),
        ("pears in out", "invalid choice"),
        ("pairs in out --min-follow 3", "unrecognized"),
        ("pairs in out --min-followers 0", "from 1 to"),
        ("pairs in out --min-followers 2.5", "whole number"),
        ("pairs in out --min-followers 2 --percentile 50", "Pass only one"),
        ("pairs in out --percentile 101", "from 0 to 100"),
        ("pairs in out --min-score 0.5", "needs a --score"),
        ("pairs in out --score lift --min-score nan", "must be a number"),
        ("pairs in out --max-disk lots", "not a size"),
        ("pairs in out --encoding klingon", "unknown"),
        ("pairs in out --format mahout", "similar only"),
        ("similar in out --top 1000001", "1,000,000"),
        ("similar in out --score cosine,lift", "takes one --score"),
        ("similar in out --names missing.tsv", "no such file"),
        ("recommend in out --layout baskets", "baskets have none"),
        ("audience in out", "--like"),
        ("--min-followers 3 pairs in out", "go after the command"),
        ("--remote sc://localhost pairs in out", "Over Spark Connect, call"),
        ("--conf spark.python.worker.memory=12 pairs in out", "like 512m"),
        ("pairs in in/out", "overlaps"),
        ("pairs in/f.csv link --overwrite", "overlaps"),
        ("pairs in/* in/out", "overlaps"),
        ("pairs in ours", "Pass --overwrite"),
        ("pairs in theirs --overwrite", "not a cofollow result"),
        ("pairs in mixed --overwrite", "notes.txt, which is not ours"),
        ("pairs in theirs/notes.txt/out", "Cannot write OUTPUT"),
        ("similar in out --recent 30d", "needs --time-column"),
        ("similar in out --time-column t --recent soon", "not a span"),
        ("similar in out --time-column t --since yesterday", "not a time"),
        ("similar in out --time-column t --recent 1d,2d", "takes one --recent"),
        ("recommend in out --action-column a", "needs --target-action"),
        ("recommend in out --from ours --min-count 2", "counted already"),
        ("similar in out --time-column when", "--time-column when is not among"),
        ("similar in out --plan classic --significance 0.01", "has no --significance"),
        ("pairs in out --table-format delta", "needs --save-table"),
        ("pairs in out --config in/f.csv", "cannot be read"),
        ("show theirs", "not a cofollow result"),
        ("pairs in out", "Install Java 17"),
    ],
)
def test_one_clear_line_and_nothing_changed(refusal, line, cause):
    assert cause in refusal(line)


def test_an_old_java_gets_one_line(tmp_path):
    java = tmp_path / "bin" / "java"
    java.parent.mkdir()
    java.write_text("#!/bin/sh\necho 'java version \"1.7.0_80\"' >&2\n")
    java.chmod(0o755)
    result = submit("stats", java, env={**os.environ, "JAVA_HOME": str(tmp_path)})
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert "Java 7 is too old" in result.stderr


def test_sparks_own_daemon_serves_where_the_early_one_cannot(tmp_path, monkeypatch):
    too_long_for_a_socket = tmp_path / ("x" * 120)
    too_long_for_a_socket.mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(too_long_for_a_socket))
    with early_daemon.early_daemon("cofollow.launcher.daemon"):
        assert not early_daemon.hand_over()
    monkeypatch.setenv("COFOLLOW_EARLY_DAEMON", str(tmp_path / "ended"))
    assert not early_daemon.hand_over()


def test_our_defaults_yield_to_the_user_and_the_site(tmp_path, monkeypatch):
    (tmp_path / "spark-defaults.conf").write_text("spark.memory.fraction = 0.3\n")
    monkeypatch.setenv("SPARK_CONF_DIR", str(tmp_path))
    options, _ = split_arguments(
        ["--conf=spark.rdd.compress=true", "--driver-memory", "1g", "stats"]
    )
    line = " ".join(read_submission(options).arguments({}))
    assert "bypassMergeThreshold=0" in line
    assert [line.count(key) for key in ("memory.fraction", "rdd.compress", "driver.memory")] == [
        0,
        1,
        0,
    ]


def test_containers_are_asked_for_the_python_memory_that_tasks_use():
    options, _ = split_arguments(["--master", "yarn", "--executor-cores", "4", "stats"])
    assert "spark.executor.memoryOverhead=6896m" in read_submission(options).arguments({})


def test_flags_win_over_a_commands_table_and_that_over_the_top(tmp_path):
    config = tmp_path / "job.toml"
    config.write_text("top = 3\nmin_count = 2\nseed = 1\n[similar]\ntop = 4\noverwrite = true\n")
    job = parse_job(["similar", "in", "out", "--config", str(config), "--min-count", "5"])
    assert (job.command.listing.top, job.command.scoring.min_count) == (4, 5)
    assert job.writing.overwrite
    assert parse_job(["recommend", "in", "out", "--config", str(config)]).command.listing.top == 3
    config.write_text("[pairs]\ntop = 4\n")
    with pytest.raises(cofollow.CofollowError, match=r"unknown key pairs\.top"):
        parse_job(["similar", "in", "out", "--config", str(config)])


@pytest.mark.parametrize(
    ("line", "kind"),
    [
        ("pairs in", "usage"),
        ("pairs late.csv out", "missing_input"),
        ("pairs in ours", "output_exists"),
    ],
)
def test_json_gives_an_errors_kind(refusal, launch, line, kind):
    status, text, _ = launch(*line.split(), "--json")
    assert (status, json.loads(text)["error"]["kind"]) == (2, kind)


def test_a_job_survives_being_spelt_as_flags():
    words = [
        "audience",
        "in",
        "out",
        "--like=-1",
        "--like",
        "a,b",
        "--no-header",
        "--min-score=-2",
        "--max-disk",
        "1MB",
    ]
    command = parse_job(words).command
    assert parse_job([*words[:3], *command.flags()]).command == command


def test_a_broken_line_to_the_jvm_is_no_success(launch, monkeypatch):
    def break_pipe(*_):
        raise BrokenPipeError(32, "Broken pipe")

    monkeypatch.setattr("cofollow.launcher.launching.answer", break_pipe)
    assert launch("stats", "f.csv")[0] == 1


def test_a_killed_jvm_is_named():
    assert "The JVM ended" in explain_fault("...\nConnectionRefusedError: [Errno 111] refused\n")


def test_a_log_gets_the_time_left_of_a_long_stage(monkeypatch, capsys):
    monkeypatch.setattr("cofollow.launcher.progress.LOG_SECONDS", 2)
    stage, ticks = Mock(stageId=7, numTasks=400, numCompletedTasks=4), iter([False] * 5 + [True])
    spark, done = Mock(), Mock(wait=lambda _: next(ticks), is_set=lambda: False)
    spark.sparkContext.statusTracker().getActiveStageIds.return_value = [7]
    spark.sparkContext.statusTracker().getStageInfo.return_value = stage
    threads = Mock(Event=lambda: done)
    monkeypatch.setattr("cofollow.launcher.progress.threading", threads)
    with progress_lines(spark) as say:
        say("Counting pairs...")
        threads.Thread.call_args.kwargs["target"]()
    assert capsys.readouterr().err.splitlines()[1:] == [
        f"Counting pairs... [{'':20}] 4 of 400 tasks, {seconds} s, about {100 - seconds} s left"
        for seconds in (2, 4)
    ]
