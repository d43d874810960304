"""What is refused before any JVM starts."""

import os
import signal
import sys

import pytest

import cofollow
from cofollow.cli import launcher
from cofollow.cli.submitting import read_submission, split_arguments
from support import contents, submit


@pytest.fixture
def refusal(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))
    monkeypatch.setattr(signal, "signal", lambda *_: None)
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
        monkeypatch.setattr(sys, "argv", ["cofollow", *line.split()])
        assert launcher.main() == 2
        assert contents(tmp_path) == before
        (message,) = capsys.readouterr().err.splitlines()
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
        ("--remote sc://localhost pairs in out", "Spark Connect has no RDDs"),
        ("--conf spark.python.worker.memory=12 pairs in out", "like 512m"),
        ("pairs in in/out", "overlaps"),
        ("pairs in/f.csv link --overwrite", "overlaps"),
        ("pairs in/* in/out", "overlaps"),
        ("pairs in ours", "Pass --overwrite"),
        ("pairs in theirs --overwrite", "not a cofollow result"),
        ("pairs in mixed --overwrite", "notes.txt, which is not ours"),
        ("pairs in theirs/notes.txt/out", "Cannot write OUTPUT"),
        ("show theirs", "not a cofollow result"),
        ("pairs in out", "Install Java 17"),
    ],
)
def test_one_clear_line_and_nothing_changed(refusal, line, cause):
    assert cause in refusal(line)


def test_an_old_java_gets_one_line(tmp_path):
    java = tmp_path / "bin" / "java"
    java.parent.mkdir()
    java.write_text("#!/bin/sh\necho 'java version \"1.8.0_392\"' >&2\n")
    java.chmod(0o755)
    result = submit("stats", java, env={**os.environ, "JAVA_HOME": str(tmp_path)})
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert "Java 8 is too old" in result.stderr


def test_our_defaults_yield_to_the_user_and_the_site(tmp_path, monkeypatch):
    (tmp_path / "spark-defaults.conf").write_text("spark.memory.fraction = 0.3\n")
    monkeypatch.setenv("SPARK_CONF_DIR", str(tmp_path))
    options, _ = split_arguments(
        ["--conf=spark.rdd.compress=true", "--driver-memory", "1g", "stats"]
    )
    line = " ".join(read_submission(options).arguments({}, {}))
    assert "bypassMergeThreshold=0" in line
    assert [line.count(key) for key in ("memory.fraction", "rdd.compress", "driver.memory")] == [
        0,
        1,
        0,
    ]


def test_the_public_names():
    assert [name for name in cofollow.__all__ if callable(getattr(cofollow, name))] == [
        *("CofollowError", "audience", "evaluate", "measure", "pairs", "read_follows"),
        *("recommend", "similar", "spark_defaults", "stats"),
    ]
