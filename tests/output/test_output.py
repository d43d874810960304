import csv
import gzip
import itertools
import shutil
from contextlib import suppress
from dataclasses import replace

import pyarrow as pa
import pytest
from pyarrow.dataset import dataset

from cofollow import CofollowError
from cofollow.commands.pairs import Pairs
from cofollow.output import publish, swapping, writer
from cofollow.output.lease import Lease
from cofollow.spark.runtime import Runtime
from oracle import F_EDGES, Oracle
from support import contents, random_edges, stored, write_edges


@pytest.fixture
def source(tmp_path):
    return write_edges(tmp_path / "follows.csv", F_EDGES)


def test_a_result_has_its_tables_facts_and_report(spark, command, source, tmp_path, capsys):
    output = tmp_path / "out"
    run = command("pairs", source, output, "--min-followers", 2)
    assert stored(output / "pairs") == Oracle(F_EDGES, 2).pairs()
    assert spark.read.parquet(str(output / "pairs")).count() == 3
    assert stored(output / "accounts") == [("a", 4), ("b", 3), ("c", 3)]
    expected = {"format_version": 1, "plan": "tiles", "min_followers": 2, "users": 6, "accounts": 5}
    expected |= {"follows": 12, "qualifying_accounts": 3, "pair_occurrences": 6, "rows": 3}
    assert {key: run[key] for key in expected} == expected
    assert [phase["name"] for phase in run["phases"]] == ["read", "followers", "threshold", "pairs"]
    assert 0 < sum(phase["shuffle_bytes"] for phase in run["phases"]) < run["predicted_disk_bytes"]
    assert [pair["account_a"] + pair["account_b"] for pair in run["strongest_pairs"]] == [
        "ab",
        "ac",
        "bc",
    ]
    assert "Run at --min-followers 2 (" in capsys.readouterr().out


def test_stats_stores_every_account(command, source, tmp_path):
    command("stats", source, tmp_path / "out", "--min-followers", 4)
    assert len(stored(tmp_path / "out" / "accounts")) == 5


def test_csv_is_one_file_in_which_formulas_stay_text(command, tmp_path):
    accounts = ["=1+1", "@home", "-5", "-x", "'=a", "plain"]
    source = write_edges(tmp_path / "f.csv", [("u", account) for account in accounts])
    command(
        "similar",
        source,
        tmp_path / "out",
        "--format",
        "csv",
        "--plan",
        "classic",
        "--no-header",
        "--min-count",
        1,
    )
    (file,) = (tmp_path / "out" / "similar").glob("part-*.csv")
    found = list(csv.DictReader(file.read_text().splitlines()))
    assert len(found) == 30
    assert {row["account"] for row in found} == {"'=1+1", "'@home", "-5", "'-x", "''=a", "plain"}


def test_mahout_lines(command, source, tmp_path):
    command(
        "similar", source, tmp_path / "out", "--format", "mahout", "--score", "count", "--top", 2
    )
    lines = (tmp_path / "out" / "similar" / "part-00000.tsv").read_text().splitlines()
    assert sorted(lines) == ["a\tb:3 c:2", "b\ta:3 c:1", "c\ta:2 b:1", "d\tc:1", "e"]


def test_an_id_that_mahouts_format_cannot_hold(command, tmp_path):
    source = write_edges(tmp_path / "f.csv", [("u", "a:b"), ("u", "c")])
    with pytest.raises(CofollowError, match='cannot hold the ID "a:b"'):
        command("similar", source, tmp_path / "out", "--format", "mahout")
    assert list(tmp_path.iterdir()) == [source]


def test_fail_if_empty_keeps_yesterdays_result(command, source, tmp_path):
    output = tmp_path / "out"
    command("pairs", source, output)
    before = contents(output)
    with pytest.raises(CofollowError, match="--fail-if-empty"):
        command("pairs", source, output, "--min-count", 9, "--overwrite", "--fail-if-empty")
    assert contents(output) == before
    command("pairs", source, output, "--min-count", 9, "--overwrite", "--max-change", 1)
    assert stored(output / "pairs") == []


def test_recommend_carries_names_and_counts_the_users_left_out(command, source, tmp_path):
    (tmp_path / "names.gz").write_bytes(gzip.compress(b"id,name\nd,Dee\nu1,One\n"))
    run = command("recommend", source, tmp_path / "out", "--names", tmp_path / "names.gz")
    first = stored(tmp_path / "out" / "recommendations")[0]
    assert (*first[:3], *first[4:8]) == ("u1", 1, "d", "c", "One", "Dee", None)
    assert run["users_without_recommendations"] == 1


def test_evaluate_stores_its_figures(command, tmp_path):
    source = write_edges(tmp_path / "f.csv", random_edges(1, follows=300))
    run = command("evaluate", source, tmp_path / "out", "--score", "rp3,cosine")
    assert [row["model"] for row in run["metrics"]] == ["rp3", "cosine", "most followed"]
    assert f"{run['metrics'][0]['ndcg']:.4f}" in (tmp_path / "out" / "report.html").read_text()


def test_a_swap_cut_short_between_its_two_renames_is_undone(tmp_path):
    previous = tmp_path / ".out.cofollow" / "previous"
    previous.mkdir(parents=True)
    (previous / "run.json").write_text("yesterday")
    publish.tidy(tmp_path / "out")
    assert contents(tmp_path) == {"out/run.json": b"yesterday"}


@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_a_large_result_is_several_whole_files(spark, small, tmp_path, kind):
    batches = [
        pa.record_batch([pa.array(range(start, start + 5))], ["n"]) for start in range(0, 40, 5)
    ]
    table = writer.ResultTable("t", batches[0].schema, Runtime(spark).distribute(batches, 2))
    for name, own in (("by tasks", table), ("by the driver", replace(table, batches=batches))):
        assert writer.write_tables(Runtime(spark), [own], tmp_path / name, kind)[0].rows == 40
        files = sorted((tmp_path / name / "t").glob("part-*"))
        assert len(files) == 8
        assert dataset(files, format=kind).to_table()["n"].to_pylist() == [*range(40)]


@pytest.mark.parametrize("kind", ["csv", "mahout"])
def test_sparks_own_writer_gives_the_same_text(command, tmp_path, kind):
    odd = '" a ""b"", c"' if kind == "csv" else "é"
    source = write_edges(tmp_path / "f.csv", [*F_EDGES, ("u1", odd)])
    texts = []
    for place in ("", "viewfs://remote"):
        command(
            "similar",
            source,
            f"{place}{tmp_path}/out",
            "--format",
            kind,
            "--overwrite",
            "--min-count",
            1,
        )
        (file,) = (tmp_path / "out" / "similar").glob("part-*")
        rows = csv.reader(file.read_text().splitlines())
        texts.append((file.name, sorted([cell.removesuffix(".0") for cell in row] for row in rows)))
    assert texts[0] == texts[1]


def test_long_ids_make_short_batches(spark, follows, worker_memory):
    worker_memory(1 << 20)
    loaded = follows([(user, f"{account:x>4096}") for user in range(2) for account in range(30)])
    sizes = (
        Pairs.among({})
        .run(Runtime(spark), loaded)
        .tables[0]
        .batches.map(lambda batch: (len(batch), batch.nbytes))
        .collect()
    )
    assert sum(rows for rows, _ in sizes) == 435
    assert max(size for _, size in sizes) <= 1 << 16


@pytest.mark.parametrize("has_earlier", [True, False])
def test_a_swap_file_by_file_can_be_killed_at_any_step(tmp_path, monkeypatch, has_earlier):
    """As on a mounted bucket, where renaming a folder copies its files and then deletes them."""
    monkeypatch.setattr(swapping, "_exchanged", lambda *_: False)
    results = [
        {"run.json": one, "t/part-0": one, f"t/part-{one.decode()}": one}
        for one in (b"old", b"new")
    ]

    def rename(source, target):
        files = [file for file in (source, *source.rglob("*")) if file.is_file()]
        for file in files:
            next(steps)
            (target / file.relative_to(source)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, target / file.relative_to(source))
        for file in files:
            next(steps)
            file.unlink()
        shutil.rmtree(source, ignore_errors=True)

    monkeypatch.setattr(swapping, "_rename", rename)
    earlier, seen = results[0] if has_earlier else {}, []
    for allowed in range(14):
        target, staging = tmp_path / f"out{allowed}", tmp_path / f"staging{allowed}"
        fresh = results[1] | {"../claim": b""}
        for folder, files in ((target, earlier), (staging / "run" / "result", fresh)):
            for name, content in files.items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_bytes(content)
        steps = iter(range(allowed))
        with suppress(StopIteration):
            swapping.swap(target, Lease(staging, "run", target))
        assert contents(target) in (earlier, results[1]) or "run.json" not in contents(target)
        steps = itertools.count()
        swapping.recover(target, staging / "run")
        seen.append([earlier, results[1]].index(contents(target)))
    assert (seen[0], seen[-1], seen) == (0, 1, sorted(seen))


def test_a_record_holds_only_the_options_of_its_command(command, here, tmp_path):
    record = command("pairs", write_edges(tmp_path / "f.csv", F_EDGES), tmp_path / "out")
    assert not record["options"].keys() & {"holdout", "top", "like", "neighbors"}
