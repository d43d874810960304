"""What users stored with a release still opens, can be replaced, and is what we compute today."""

import csv
import json
import shutil
import tarfile

import pyarrow.parquet as pq
import pytest

from support import ROOT, close_to, stored

RELEASES = ROOT / "tests" / "releases"
RUNS = {
    name: words
    for name, *words in map(str.split, (RELEASES / "commands.txt").read_text().splitlines())
}
FIGURES = (
    *("command", "input", "users", "accounts", "follows", "followers", "min_followers", "rows"),
    *("qualifying_accounts", "qualifying_follows", "pair_occurrences", "removed", "bad_rows"),
    *("rows_read", "follows_read", "separate_ids", "users_without_recommendations"),
)


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    folder = tmp_path_factory.mktemp("format-1")
    with tarfile.open(RELEASES / "format-1.tar.gz") as archive:
        archive.extractall(folder, filter="data")
    return folder


def tables(output):
    """Each table's columns and sorted rows."""
    found = {}
    for folder in (entry for entry in output.iterdir() if entry.is_dir()):
        first, *others = sorted(folder.glob("part-*"))
        if first.suffix == ".parquet":
            found[folder.name] = pq.read_schema(first), stored(folder)
            continue
        assert not others
        lines = first.read_text().splitlines()
        header = lines.pop(0) if first.suffix == ".csv" else None
        found[folder.name] = (first.name, header), sorted(map(tuple, csv.reader(lines)))
    return found


def has_every_key(new, old):
    if isinstance(old, dict):
        return all(key in new and has_every_key(new[key], old[key]) for key in old)
    if isinstance(old, list) and old and isinstance(old[0], dict):
        return has_every_key(new[0], old[0])
    return True


@pytest.mark.parametrize("name", RUNS)
def test_overwrite_replaces_it_with_the_same_tables(name, released, command, tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    output = shutil.copytree(released / name, tmp_path / "out")
    (output / "report.html").write_text("yesterday")
    verb, *options = RUNS[name]
    new = command(verb, "examples/follows.csv", output, *options, "--overwrite")
    assert (output / "report.html").read_text() != "yesterday"
    assert tables(output) == tables(released / name)

    old = json.loads((released / name / "run.json").read_text())
    assert has_every_key(new, old)
    assert [new.get(key) for key in FIGURES] == [old.get(key) for key in FIGURES]
    assert {key: new["options"][key] for key in old["options"]} == old["options"] | {
        "overwrite": True
    }
    assert {phase["name"] for phase in old["phases"]} <= {phase["name"] for phase in new["phases"]}
    for key in ("metrics", "strongest_pairs"):
        before = [tuple(row.values()) for row in old.get(key, ())]
        after = [tuple(row[column] for column in old[key][0]) for row in new.get(key, ())]
        assert sorted(after[: len(before)]) == close_to(before)


@pytest.mark.parametrize("name", RUNS)
def test_show_prints_its_summary(name, released, launch):
    old = json.loads((released / name / "run.json").read_text())
    status, text, _ = launch("show", released / name)
    assert status == 0
    assert f"--min-followers {old['min_followers']} " in text
    assert f"{old['pair_occurrences']:,} pair occurrences" in text


@pytest.mark.parametrize(
    ("name", "table", "column", "answer"),
    [
        ("stats-parquet", "accounts", "account", "followers"),
        ("pairs-parquet", "pairs", "account_a", "account_b"),
        ("similar-parquet", "similar", "account", "neighbor"),
        ("recommend-parquet", "recommendations", "user", "account"),
        ("audience-parquet", "audience", "user", "rank"),
        ("evaluate-parquet", "accounts", "account", "followers"),
    ],
)
def test_show_finds_a_stored_row(name, table, column, answer, released, launch):
    row = pq.read_table(released / name / table).to_pylist()[0]
    status, text, _ = launch("show", released / name, row[column], "--top", 50)
    assert status == 0
    assert str(row[answer]) in text


def test_show_explains_a_stored_pair_and_suggests(released, launch):
    row = pq.read_table(released / "similar-parquet" / "similar").to_pylist()[0]
    for name in ("pairs-parquet", "similar-parquet"):
        text = launch("show", released / name, row["account"], row["neighbor"])[1]
        assert ["both", str(row["count"])] in [line.split() for line in text.splitlines()]
    text = launch("show", released / "similar-parquet", "--like", row["account_name"])[1]
    assert row["neighbor"] in text
