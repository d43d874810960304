"""What users stored with a release still opens, can be replaced, and is what we compute today."""

import csv
import json
import shutil
import tarfile

import pyarrow.parquet as pq
import pytest

import cofollow
from support import ROOT, close_to, quick_if, stored

RELEASES = ROOT / "tests" / "releases"
RUNS = {
    f"{listing.stem}/{name}": words
    for listing in sorted(RELEASES.glob("*.txt"))
    for name, *words in map(str.split, listing.read_text().splitlines())
}
SAVED = [name for name, words in RUNS.items() if "--save-table" in words]
FIGURES = (
    *("command", "input", "users", "accounts", "follows", "followers", "min_followers", "rows"),
    *("qualifying_accounts", "qualifying_follows", "pair_occurrences", "removed", "bad_rows"),
    *("rows_read", "follows_read", "separate_ids", "users_without_recommendations"),
)


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    folder = tmp_path_factory.mktemp("releases")
    for path in RELEASES.glob("*.tar.gz"):
        with tarfile.open(path) as archive:
            archive.extractall(folder / path.name.split(".")[0], filter="data")
    return folder


def again(name, released, output):
    """The command line of a stored run."""
    verb, source, *options = RUNS[name]
    results = str((released / name).parent)
    return [verb, source, output, *(word.replace("RESULTS", results) for word in options)]


def fitted_columns_rounded(folder):
    """The null model's last bits depend on the processor's matrix routines."""
    fitted = [name in ("expected", "p_value") for name in pq.read_table(folder).column_names]
    return [
        tuple(f"{x:.7g}" if is_fitted else x for x, is_fitted in zip(row, fitted, strict=True))
        for row in stored(folder)
    ]


def tables(output):
    """Each table's columns and sorted rows."""
    found = {}
    for folder in (entry for entry in output.iterdir() if entry.is_dir()):
        first, *others = sorted(folder.glob("part-*"))
        if first.suffix == ".parquet":
            found[folder.name] = pq.read_schema(first), fitted_columns_rounded(folder)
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


@pytest.mark.parametrize("name", quick_if(RUNS, lambda name: name.startswith("af5e8f5/similar")))
def test_overwrite_replaces_it_with_the_same_tables(
    name, released, spark, command, tmp_path, monkeypatch
):
    monkeypatch.chdir(ROOT)
    if name in SAVED:
        saved = (released / name).parent / "warehouse" / RUNS[name][-1]
        spark.read.parquet(str(saved)).write.saveAsTable(saved.name, mode="overwrite")
        types = spark.table(saved.name).dtypes
        spark.sql(f"TRUNCATE TABLE {saved.name}")
        spark.sql(f"ALTER TABLE {saved.name} SET TBLPROPERTIES ('cofollow.result' = 'true')")
    output = shutil.copytree(released / name, tmp_path / "out")
    (output / "report.html").write_text("yesterday")
    new = command(*again(name, released, output), "--overwrite")
    assert (output / "report.html").read_text() != "yesterday"
    assert tables(output) == tables(released / name)
    if name in SAVED:
        spark.table(saved.name).write.parquet(str(tmp_path / "saved"))
        assert spark.table(saved.name).dtypes == types
        assert fitted_columns_rounded(tmp_path / "saved") == fitted_columns_rounded(saved)

    old = json.loads((released / name / "run.json").read_text())
    assert has_every_key(new, old)
    assert [new.get(key) for key in FIGURES] == [old.get(key) for key in FIGURES]
    moved = {"overwrite": True, "from_run": new["options"].get("from_run")}
    assert all(new["options"][key] == moved.get(key, was) for key, was in old["options"].items())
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


@pytest.mark.parametrize("release", ["7d21778", "af5e8f5", "a03f1c2"])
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
def test_show_finds_a_stored_row(release, name, table, column, answer, released, launch):
    released /= release
    row = pq.read_table(released / name / table).to_pylist()[0]
    status, text, _ = launch("show", released / name, row[column], "--top", 50)
    assert status == 0
    assert str(row[answer]) in text


def test_show_explains_a_stored_pair_and_suggests(released, launch):
    released /= "7d21778"
    row = pq.read_table(released / "similar-parquet" / "similar").to_pylist()[0]
    for name in ("pairs-parquet", "similar-parquet"):
        text = launch("show", released / name, row["account"], row["neighbor"])[1]
        assert ["both", str(row["count"])] in [line.split() for line in text.splitlines()]
    text = launch("show", released / "similar-parquet", "--like", row["account_name"])[1]
    assert row["neighbor"] in text


@pytest.mark.parametrize("name", [name for name in RUNS if "--format" not in RUNS[name]])
def test_load_gives_every_row_of_every_table(name, released):
    run = cofollow.load(released / name)
    for table in tables(released / name):
        found = [tuple(row.values()) for row in run.table(table).to_pylist()]
        assert sorted(found) == stored(released / name / table) != []


def test_a_stored_model_suggests_what_it_served(released):
    model = cofollow.load(released / "af5e8f5" / "similar-parquet")
    with (RELEASES / "inputs" / "events.csv").open() as log:
        events = [(int(row["customer"]), row["product"]) for row in csv.DictReader(log)]
    suggested = [
        (user, rank, *one)
        for user in dict(events)
        for rank, one in enumerate(model.suggest((a for u, a in events if u == user), 2), 1)
    ]
    served = stored(released / "af5e8f5" / "recommend-from" / "recommendations")
    assert sorted(suggested) == close_to(served)


def test_show_finds_a_stored_group(released, launch):
    output = released / "af5e8f5" / "groups-parquet"
    account, group, rank, *_ = stored(output / "groups")[0]
    assert f"It is in group {group}, at rank {rank} of" in launch("show", output, account)[1]
