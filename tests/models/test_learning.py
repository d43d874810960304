"""The learned ranker."""

import random
import sys

import lightgbm
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import cofollow
from cofollow.models.learning import fitting
from cofollow.models.learning.examples import Sample
from cofollow.report.summary import summary
from oracle import F_EDGES, Oracle
from support import random_edges, stored, write_edges


def test_our_scoring_equals_the_librarys():
    chance = np.random.default_rng(1)
    rows = chance.normal(size=(3000, 6)).astype(np.float32).round(1)
    labels = rows[:, 0] * rows[:, 1] + np.abs(rows[:, 2])
    settings = {"num_leaves": 15, "verbosity": -1, "min_data_in_leaf": 150, "num_threads": 1}
    booster = lightgbm.train(settings, lightgbm.Dataset(rows, labels), 30)
    trees = fitting.trees_of(booster)
    for tree, splits in enumerate(trees.features):  # values on either side of each threshold
        rows[tree, splits] = trees.thresholds[tree]
        rows[100 + tree, splits] = np.nextafter(trees.thresholds[tree], np.float32(9))
    rows[np.abs(rows) < 1e-30] = 0  # as the library takes them
    assert trees.scores(rows) == pytest.approx(booster.predict(rows), abs=1e-12)


def test_features_equal_brute_force(command, here, monkeypatch, tmp_path):
    seen = []
    monkeypatch.setattr(
        "cofollow.kernels.trees.Trees.scores", lambda _, x: seen.append(x) or x[:, 0]
    )
    trees = fitting.Trees.empty(1), {"used": True, "users": 0}
    monkeypatch.setattr("cofollow.models.learning.validation.fit_trees", lambda *_: trees)
    edges = random_edges(1, follows=70)
    (tmp_path / "user.txt").write_text("3")
    words = ("--learn", "--score", "rp3", "--separate-ids", "--only-users", tmp_path / "user.txt")
    command("recommend", write_edges(tmp_path / "f.csv", edges), tmp_path / "out", *words)
    oracle = Oracle(edges)
    own, followers = oracle.follows[3], {x: len(users) for x, users in oracle.followers.items()}
    lists = {
        (x, y): rest
        for x, rank, y, *rest, _ in oracle.similar("rp3", 99)
        for rest in [(rank, *rest)]
    }
    sums = {y: sum(lists[x, y][1] for x in own if (x, y) in lists) for y in followers.keys() - own}
    sums, expected = {y: total for y, total in sorted(sums.items()) if total}, []
    for y, total in sums.items():
        terms = [(*lists[x, y], followers[x]) for x in own if (x, y) in lists]
        hop = sum(lists[x, y][1] * sums[x] / max(sums.values()) for x in sums if (x, y) in lists)
        expected.append(
            [
                *(total, total, total, max(score for _, score, _, _ in terms), len(terms)),
                sum(count / (a * followers[y]) ** 0.5 for _, _, count, a in terms),
                sum(score**0.5 for _, score, _, _ in terms),
                sum(count for _, _, count, _ in terms),
                *(sum(1 / (4 + rank) for rank, *_ in terms), hop),
            ]
        )
    found, expected = np.concatenate(seen), np.array(expected)
    assert len(expected) > 5
    assert found[:, :10] == pytest.approx(expected, rel=1e-5)
    assert found[:, 13:23] == pytest.approx(expected / expected.max(axis=0), rel=1e-5)


def clicks(path, users, returns):
    """Users walk along a ring of pages. With `returns`, half of them end where they began."""
    chance, rows = random.Random(1), []
    for user in range(users):
        pages = [chance.randrange(300)]
        for _ in range(chance.randint(3, 6)):
            pages.append((pages[-1] + chance.choice([1, 1, 1, 2, 2, 3])) % 300)
            if returns and len(pages) > 3 and chance.random() < 0.5:
                pages.append(pages[0])
        rows += [{"user": user, "item": page, "step": step} for step, page in enumerate(pages)]
    pq.write_table(pa.Table.from_pylist(rows), path)
    return path, "--sequence", "--order-column", "step"


@pytest.mark.slow
def test_it_finds_what_a_sum_cannot_and_says_how(command, tmp_path):
    log = clicks(tmp_path / "f.parquet", 1500, returns=True)
    record = command("evaluate", *log, "--holdout", "last", "--learn", "--repeats", "--top", 2)
    learned, plain = record["metrics"][:2]
    assert learned["hit_rate"] > plain["hit_rate"] + 0.2
    assert "--learn" in record["verdict"]["command"]
    assert "These signals mattered most" in summary(record)


def test_it_keeps_the_plain_list_unless_it_is_clearly_better(command, here, monkeypatch, tmp_path):
    assert (fitting.beats(np.array([1, 1, 0, 1, 1])), fitting.beats(np.array([1, -1, 1]))) == (
        True,
        False,
    )
    monkeypatch.setattr(fitting, "_TREES", 5)
    monkeypatch.setattr(fitting, "LEAF_ROWS", 10**6)  # so that it can learn nothing
    source, *words = clicks(tmp_path / "f.parquet", 600, returns=False)
    record = command("recommend", source, tmp_path / "learned", *words, "--learn")
    command("recommend", source, tmp_path / "plain", *words)
    learned, plain = (stored(tmp_path / name / "recommendations") for name in ("learned", "plain"))
    assert [row[:3] for row in learned] == [row[:3] for row in plain]
    assert "no clear gain, so the lists are plain" in summary(record)


def test_a_missing_extra_is_one_line_before_spark_starts(launch, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "lightgbm", None)
    installer = tmp_path / "install.sh"
    installer.write_text(f'#!/bin/sh\necho "$@" > {tmp_path}/asked')
    installer.chmod(0o755)
    monkeypatch.setenv("COFOLLOW_INSTALLER", str(installer))
    source = write_edges(tmp_path / "f.csv", F_EDGES)
    status, _, error = launch("recommend", source, tmp_path / "out", "--learn")
    assert (status, error.count("\n"), "pip install 'cofollow[learn]'" in error) == (2, 1, True)
    assert (tmp_path / "asked").read_text() == "learn true\n"
    with pytest.raises(cofollow.CofollowError, match="leave out --learn"):
        cofollow.commands.COMMANDS["recommend"].among({"learn": True, "from_run": "run"})


@pytest.mark.parametrize(("features", "candidates"), [(56, 400), (30, 100), (400, 140)])
def test_the_examples_fit_sparks_limit_on_results(features, candidates):
    users = Sample.of(10**8, features, candidates, 0).share * 10**8
    assert 0.25e9 < users * candidates * features * 4 < 1e9
