"""What users stored with a release still opens, can be replaced, and is what we compute today."""

import csv
import json
import shutil
import sqlite3
import tarfile
from contextlib import closing

import numpy as np
import pyarrow.parquet as pq
import pytest
from pyspark.ml import PipelineModel

import cofollow
from cofollow.common.contents import contents
from cofollow.ml import CoFollow, CoFollowModel
from support import ROOT, close_to, quick_if, rows, stored

RELEASES = ROOT / "tests" / "releases"
RUNS = {
    f"{listing.stem}/{name}": words
    for listing in sorted(RELEASES.glob("*.txt"))
    for name, *words in map(str.split, listing.read_text().splitlines())
}
SAVED = [name for name, words in RUNS.items() if "--save-table" in words]
SEEDED = ("7d21778/evaluate-parquet", "7d21778/evaluate-csv")  # which now draw other follows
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
    """The command line of a stored run, after the upgrade steps of CHANGELOG.md."""
    verb, source, *options = RUNS[name]
    if not name.startswith("5904d04"):
        options += ["--min-count", "1"] * (verb == "similar" and "--min-count" not in options)
        is_by_default = not {"--score", "--from", "--sequence"} & {*options}
        options += ["--score", "rp3"] * (verb in ("recommend", "evaluate") and is_by_default)
    elif verb in ("recommend", "evaluate") and "--neighbors" not in options:
        options += ["--neighbors", "500"]
    results = str((released / name).parent)
    return [verb, source, output, *(word.replace("RESULTS", results) for word in options)]


def columns_of(folder):
    """By name, each column's type and values. A line of any other format is one column."""
    if not folder.exists():
        with closing(sqlite3.connect(folder.parent / "result.sqlite")) as database:
            found = database.execute(f'SELECT * FROM "{folder.name}"')
            names, cells = [one[0] for one in found.description], found.fetchall()
        return {name: ("sqlite", [row[at] for row in cells]) for at, name in enumerate(names)}
    first, *others = sorted(folder.glob("part-*"))
    if first.suffix == ".parquet":
        table = pq.read_table(folder)
        return {one.name: (one.type, table[one.name].to_pylist()) for one in table.schema}
    assert not others
    lines = first.read_text().splitlines()
    if first.suffix != ".csv":
        return {"line": (first.name, [one.replace(',"reason":"related"', "") for one in lines])}
    return {one[0]: (first.name, one[1:]) for one in zip(*csv.reader(lines), strict=True)}


def assert_holds(new, old, is_rescored=False):
    """The new table has the old one's columns first, and the same rows in those."""

    def rows(columns):
        # The last bits of the null model, and of a half-life's weights, depend on the processor.
        forms = {"expected": ".7g", "p_value": ".7g", "score": ".13g"}
        own = [
            [
                format(x, forms.get(name, "")) if isinstance(x, float) else str(x)
                for x in columns[name][1]
            ]
            for name in old
        ]
        return sorted(zip(*own, strict=True))

    new, old = columns_of(new), columns_of(old)
    if "recall" in old:  # those of evaluate are selected by name, as CHANGELOG.md says
        new = {name: new[name] for name in old}
    kinds = [[(name, kind) for name, (kind, _) in one.items()] for one in (new, old)]
    assert kinds[0][: len(old)] == kinds[1]
    assert is_rescored or rows(new) == rows(old)


def tables(output):
    folders = [entry.name for entry in output.iterdir() if entry.is_dir()]
    return folders or json.loads((output / "run.json").read_text())["tables"]


@pytest.mark.parametrize("name", quick_if(RUNS, lambda name: name.startswith("af5e8f5/similar")))
def test_overwrite_replaces_it_with_the_same_tables(
    name, released, spark, command, tmp_path, monkeypatch
):
    monkeypatch.chdir(ROOT)
    if name in SAVED:
        saved = (released / name).parent / "warehouse" / RUNS[name][-1]
        spark.read.parquet(str(saved)).write.saveAsTable(saved.name, mode="overwrite")
        spark.sql(f"TRUNCATE TABLE {saved.name}")
        spark.sql(f"ALTER TABLE {saved.name} SET TBLPROPERTIES ('cofollow.result' = 'true')")
    output = shutil.copytree(released / name, tmp_path / "out")
    (output / "report.html").write_text("yesterday")
    new = command(*again(name, released, output), "--overwrite")
    assert (output / "report.html").read_text() != "yesterday"
    old = json.loads((released / name / "run.json").read_text())
    assert set(old) - set(new) <= ({"leading_rows"} if "--from" in RUNS[name] else set())
    assert {phase["name"] for phase in old["phases"]} <= {phase["name"] for phase in new["phases"]}
    if name in SEEDED:
        assert [row["model"] for row in new["metrics"]][:1] == [old["metrics"][0]["model"]]
        return
    if old["command"] == "recommend" and "--max-follows" in RUNS[name]:  # heavy users now get lists
        found, stored = (columns_of(one / "recommendations") for one in (output, released / name))
        lists = [
            set(zip(one["user"][1], one["account"][1], strict=True)) for one in (found, stored)
        ]
        assert lists[0] > lists[1]
        return
    described = {one["name"]: one for one in new["contents"]}
    assert all(one.items() <= described[one["name"]].items() for one in contents(old))
    # These scores were made better since, and the property test holds them to brute force.
    scores = {*np.ravel(old["options"].get("score"))} if "--from" not in RUNS[name] else set()
    is_rescored = bool(scores & {"ridge", "next"}) or "--repeats" in RUNS[name]
    for table in tables(released / name):
        assert_holds(output / table, released / name / table, is_rescored and table != "accounts")
    if name in SAVED:
        spark.table(saved.name).write.parquet(str(tmp_path / "saved"))
        assert_holds(tmp_path / "saved", saved, is_rescored)
    for record in (new, old):
        record["removed"].pop("excluded_users_found", None)
    assert [new.get(key) for key in FIGURES] == [old.get(key) for key in FIGURES]
    was = old["options"] | {"overwrite": True, "from_run": new["options"].get("from_run")}
    was["lists"] = new["options"].get("lists")
    # These were recorded where they did not apply.
    unused = ["category_rule", "table_format", *["holdout"] * ("--test-from" in RUNS[name])]
    unused += ["score", "min_count", "alpha", "beta"] * ("--from" in RUNS[name])
    was = {key: value for key, value in was.items() if key not in unused}
    for key in was.keys() & {"min_followers", "alpha", "beta", "neighbors"}:  # now always lists
        was[key] = [one for one in np.ravel(was[key]).tolist() if one is not None]
    assert {key: was.get(key, now) for key, now in new["options"].items()} == new["options"]
    for key in () if is_rescored else ("metrics", "strongest_pairs"):
        before = [tuple(row.values()) for row in old.get(key, ())]
        after = [tuple(row[column] for column in old[key][0]) for row in new.get(key, ())]
        assert sorted(after[: len(before)]) == close_to(before)


@pytest.mark.parametrize("name", RUNS)
def test_show_prints_its_summary(name, released, launch):
    old = json.loads((released / name / "run.json").read_text())
    status, text, _ = launch("show", released / name)
    assert status == 0
    if old["command"] == "overlap":
        assert f"{old['reach']:,} of {old['users']:,}" in text
        return
    assert f"--min-followers {old['min_followers']} " in text
    assert f"{old['pair_occurrences']:,} pair occurrences" in text


@pytest.mark.parametrize("release", ["7d21778", "af5e8f5", "a03f1c2", "5904d04"])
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


@pytest.mark.parametrize("name", [name for name in RUNS if {"csv", "sqlite"} & {*RUNS[name]}])
def test_load_opens_the_other_formats_whole(name, released):
    run = cofollow.load(released / name)
    for table in tables(released / name):
        [(_, cells), *_] = columns_of(released / name / table).values()
        assert run.table(table).num_rows == len(cells) > 0


@pytest.mark.slow
@pytest.mark.parametrize("name", ["plain", "faded", "repeats", "sequence"])
def test_a_saved_model_gives_the_answers_that_it_gave(name, released, spark):
    folder = released / "5904d04" / "models"
    model = CoFollowModel.load(str(folder / name))
    lists, neighbors, predictions = (
        spark.read.parquet(str(folder / "answers" / name / kind))
        for kind in ("lists", "neighbors", "predictions")
    )

    def flat(frame):
        return rows(frame.selectExpr("customer", "inline(recommendations)"))

    assert flat(model.recommendForAllUsers(3)) == close_to(flat(lists), 1e-6)
    assert rows(model.neighbors) == close_to(rows(neighbors), 1e-6)
    if name == "repeats":  # a prediction is now the rating of the list
        predictions = lists.selectExpr("customer", "inline(recommendations)")
        predictions = predictions.selectExpr("customer", "product", "rating pull")
    found = model.transform(predictions.select("customer", "product"))
    assert (found.columns, rows(found)) == (predictions.columns, close_to(rows(predictions), 1e-6))


@pytest.mark.slow
def test_a_saved_pipeline_and_a_saved_estimator_load(released, spark):
    folder = released / "5904d04" / "models"
    [model] = PipelineModel.load(str(folder / "pipeline")).stages
    neighbors = spark.read.parquet(str(folder / "answers" / "plain" / "neighbors"))
    assert rows(model.neighbors) == close_to(rows(neighbors), 1e-6)
    estimator = CoFollow.load(str(folder / "estimator"))
    assert (estimator.getMinCount(), estimator.getHalfLife()) == (2, "20d")


def test_a_stored_model_suggests_what_it_served(released):
    model = cofollow.load(released / "af5e8f5" / "similar-parquet")
    with (RELEASES / "inputs" / "events.csv").open() as log:
        events = [(int(row["customer"]), row["product"]) for row in csv.DictReader(log)]
    suggested = [
        (user, rank, *one[:3])
        for user in dict(events)
        for rank, one in enumerate(model.suggest((a for u, a in events if u == user), 2), 1)
    ]
    served = stored(released / "af5e8f5" / "recommend-from" / "recommendations")
    assert sorted(suggested) == close_to(served)


def test_show_finds_a_stored_group(released, launch):
    output = released / "af5e8f5" / "groups-parquet"
    account, group, rank, *_ = stored(output / "groups")[0]
    assert f"It is in group {group}, at rank {rank} of" in launch("show", output, account)[1]
