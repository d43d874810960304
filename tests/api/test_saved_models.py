"""A model gives the same lists whatever held it, and a save never costs the earlier one."""

import json
import random
import shutil
import signal
import subprocess
import sys
import threading
from contextlib import suppress

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.ml.feature import StringIndexer

import cofollow
from cofollow import CofollowError
from cofollow.ml import CoFollow, CoFollowModel
from cofollow.output import model_folder, stored_batches, swapping, writer
from estimator_checks import EDGES
from support import QUICK_SPARK, contents, quick_if, rows, stored, write_edges

slow = pytest.mark.slow
SESSION = f"""
import sys
import cofollow
from cofollow.ml import CoFollowModel
from pyspark.sql import SparkSession
settings = cofollow.spark_defaults("local[2]") | {QUICK_SPARK}
spark = SparkSession.builder.config(map=settings).getOrCreate()
"""


@pytest.fixture
def train(spark):
    return spark.createDataFrame(EDGES, "user int, item int")


def flat(model):
    """As `recommend` gives them, and without Spark SQL, so that many loads fit into a test."""
    recommender = model._trained._recommender
    table = recommender.suggestions(recommender.asked(None).shards, 6)
    return sorted(tuple(row.values()) for one in table.batches.collect() for row in one.to_pylist())


@slow
@pytest.mark.parametrize("score", ["ridge", "cosine"])
def test_every_holder_of_a_model_gives_the_same_lists(spark, train, tmp_path, score, monkeypatch):
    counted = {"score": score, "min_count": 3}
    expected = rows(cofollow.recommend(train, top=14, fill=True, **counted))
    assert {row[-1] for row in expected} == {"related", "popular"}
    holders = [cofollow.similar(train, top=500, **counted)]
    for kind in ("parquet", "csv", "jsonl", "sqlite"):
        cofollow.run(spark, "similar", train, tmp_path / kind, format=kind, top=500, **counted)
        holders += [tmp_path / kind, cofollow.load(tmp_path / kind)]
    CoFollow(score=score, minCount=3).fit(train).save(model := str(tmp_path / "model"))
    holders += [model, cofollow.load(model), f"viewfs://remote{tmp_path}/sqlite"]
    for holder in holders:
        assert rows(cofollow.recommend(train, from_run=holder, top=14, fill=True)) == expected
    scattered = holders[0].orderBy("neighbor").repartition(3)
    with pytest.warns(UserWarning, match="goes by those of the input"):
        found = rows(cofollow.recommend(train, from_run=scattered, top=14, fill=True))
    assert [row[:3] for row in found] == [row[:3] for row in expected]
    monkeypatch.setattr(stored_batches, "_MOST_DRIVER_BYTES", 0)
    assert rows(cofollow.recommend(train, from_run=model, top=14, fill=True)) == expected

    history = [item for user, item in EDGES if user == 3]
    suggested = [one[:3] for one in cofollow.load(model).suggest(history, 14, fill=True)]
    assert suggested == [(row[2], pytest.approx(row[3]), row[4]) for row in expected if row[0] == 3]
    if score == "ridge":
        script = f"""{SESSION}
lists = CoFollowModel.load({model!r}).recommendForAllUsers(14)
print(sorted(map(list, lists.selectExpr("user", "inline(recommendations)").collect())))"""
        printed = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
        found = json.loads(printed.stdout.decode().replace("None", "null"))
        assert found == sorted([row[0], *row[2:5]] for row in expected)


def test_the_dataframe_of_similar_needs_no_pair_of_today_and_fills_as_its_folder(
    spark, here, train, tmp_path
):
    today = spark.createDataFrame([(1, 9), (2, 9), (3, 12)], train.schema)
    cofollow.run(spark, "similar", train, tmp_path / "model", top=2)
    lists = []
    for holder in (tmp_path / "model", cofollow.similar(train, top=2)):
        options = {"from_run": holder, "fill": True, "overwrite": True}
        cofollow.run(spark, "recommend", today, tmp_path / "out", **options)
        lists.append(stored(tmp_path / "out" / "recommendations"))
    assert (len(lists[0]), lists[0]) == (30, lists[1])


@pytest.mark.parametrize("by_tasks", quick_if([False, True], lambda one: not one))
def test_a_loaded_model_needs_its_folder_no_more(spark, train, tmp_path, by_tasks, monkeypatch):
    monkeypatch.setattr(stored_batches, "_MOST_DRIVER_BYTES", 0 if by_tasks else 10**9)
    fitted = CoFollow(minCount=2, where="user <> 7").fit(train)
    fitted.save(path := str(tmp_path / "m"))
    loaded = CoFollowModel.load(path)
    shutil.rmtree(path)
    cofollow.release(spark)
    loaded.save(path)
    again = CoFollowModel.load(path)
    assert (flat(again), again.getMinCount()) == (flat(fitted), 2)
    assert "7" not in cofollow.load(path).record["options"]["where"]


def test_with_any_file_removed_doubled_or_flipped_no_model_gives_other_lists(
    spark, here, train, tmp_path
):
    fitted, chance = CoFollow(maxPerBecause=2).fit(train), random.Random(1)
    fitted.save(str(whole := tmp_path / "whole"))
    expected, refusals = flat(fitted), []

    def flipped(file):
        content = bytearray(file.read_bytes() or b"0")
        content[chance.randrange(len(content))] ^= 1 << chance.randrange(8)
        file.write_bytes(content)

    harms = [lambda one: one.unlink(), lambda one: shutil.copy(one, f"{one}.2"), *[flipped] * 6]
    for name in contents(whole):
        for harm in harms:
            shutil.rmtree(copy := tmp_path / "copy", ignore_errors=True)
            harm(shutil.copytree(whole, copy) / name)
            try:
                assert flat(CoFollowModel.load(str(copy))) == expected
            except CofollowError as error:
                refusals.append(str(error))
    assert len(refusals) >= 4 * 7
    assert all("is missing or damaged" in one and "\n" not in one for one in refusals)


def test_show_opens_a_saved_model(spark, here, train, tmp_path, launch):
    CoFollow().fit(train).save(str(tmp_path / "m"))
    assert [launch("show", tmp_path / "m", *words)[0] for words in ([], [3], ["--like", 3])] == [
        0
    ] * 3


def test_a_save_keeps_the_modes_and_replaces_nothing_foreign(spark, here, train, tmp_path):
    model, folder = CoFollow().fit(train), tmp_path / "m"
    model.save(str(folder))
    (folder / "histories").chmod(0o700)
    model.write().overwrite().save(str(folder))
    assert (folder / "histories").stat().st_mode & 0o777 == 0o700
    (folder / "notes.txt").touch()
    (other := tmp_path / "other").mkdir()
    (other / "notes.txt").touch()
    StringIndexer(inputCol="a", outputCol="b").save(str(indexer := tmp_path / "indexer"))
    for place in (folder, other, indexer):
        before = contents(place)
        for saved in (model, CoFollow()):
            with pytest.raises(CofollowError, match="not ours|never replaced"):
                saved.write().overwrite().save(str(place))
        assert contents(place) == before


@pytest.fixture
def two_models(spark, train, tmp_path):
    """The first is saved. Also the lists of each."""
    models = [CoFollow(score=score).fit(train) for score in ("count", "lift")]
    models[0].save(str(tmp_path / "m"))
    return *models, [flat(one) for one in models]


MOMENTS = ["writer._write_table 1", "writer._write_table 3", "model_folder.checksums 1"]
MOMENTS += [f"swapping._rename {call}" for call in (1, 2, 4, 7, 10)]
MODULES = {"writer": writer, "model_folder": model_folder, "swapping": swapping}


def strike_at(moment, strike, replace):
    """Call `strike` just before one call of a function. Swaps go file by file."""
    (module, name), calls = moment.split()[0].split("."), iter(range(1, 99))
    step = getattr(MODULES[module], name)

    def struck(*given):
        if next(calls) == int(moment.split()[1]):
            strike()
        return step(*given)

    replace(swapping, "_exchanged", lambda *_: False)
    replace(MODULES[module], name, struck)


@slow
def test_a_save_that_is_killed_leaves_a_whole_model(two_models, tmp_path):
    """Each child is a copy of one process, whose tasks need no JVM."""
    _, later, lists = two_models
    later.save(str(tmp_path / "later"))
    for at in range(len(MOMENTS)):
        shutil.copytree(tmp_path / "m", tmp_path / str(at))
    script = f"""{SESSION}
import os, pytest, in_process
sys.path.append({__file__.rpartition("/")[0]!r})
from test_saved_models import MOMENTS, strike_at
in_process.run_tasks_here(pytest.MonkeyPatch())
model = CoFollowModel.load("later")
for at, moment in enumerate(MOMENTS):
    if not (child := os.fork()):
        strike_at(moment, lambda: os.kill(os.getpid(), {signal.SIGKILL}), setattr)
        model.write().overwrite().save(str(at))
        os._exit(0)
    print(os.waitpid(child, 0)[1])
"""
    ended = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert ended.stdout.split() == [b"9"] * len(MOMENTS), ended.stderr
    for at in range(len(MOMENTS)):
        assert flat(CoFollowModel.load(str(tmp_path / str(at)))) in lists


@slow
def test_a_save_that_is_cancelled_leaves_a_whole_model(spark, two_models, tmp_path, monkeypatch):
    def interrupt():
        raise KeyboardInterrupt

    _, later, lists = two_models
    path, failures = str(tmp_path / "m"), 2
    for moment in MOMENTS:
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
            strike_at(moment, interrupt, patch.setattr)
            later.write().overwrite().save(path)
        assert flat(CoFollowModel.load(path)) == lists[0]

    def cancel_until_saved():
        while not is_over.wait(0.001):
            spark.sparkContext.cancelAllJobs()

    for moment in MOMENTS[:2]:
        is_over, canceller = threading.Event(), threading.Thread(target=cancel_until_saved)
        with monkeypatch.context() as patch:
            strike_at(moment, canceller.start, patch.setattr)
            with suppress(CofollowError):
                later.write().overwrite().save(path)
                failures -= 1
        is_over.set()
        canceller.join()
        assert flat(CoFollowModel.load(path)) in lists
    assert failures


@slow
def test_a_save_that_is_starved_of_disk_leaves_a_whole_model(two_models, tmp_path):
    earlier, later, lists = two_models
    (disk := tmp_path / "disk").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m", "none", disk]).returncode:
        pytest.skip("needs the right to mount")
    try:
        earlier.save(path := str(disk / "m"))
        seen = []
        for room in range(0, 64 << 10, 8 << 10):
            (disk / "filler").write_bytes(b"")
            (disk / "filler").write_bytes(bytes(shutil.disk_usage(disk).free - room))
            with suppress(CofollowError):
                later.write().overwrite().save(path)
            seen.append(lists.index(flat(CoFollowModel.load(path))))
        assert (seen[0], seen[-1], seen) == (0, 1, sorted(seen))
    finally:
        subprocess.run(["umount", disk], check=True)


SECRET = "1,ann,tea 1,ann,kit 2,ann,tea 2,ann,kit 3,bob,tea 3,bob,jam 4,cy,tea 4,cy,jam 5,dee,tea"


@pytest.fixture
def serve_without_ann(spark, here, tmp_path):
    """Store a model that leaves out some, and return what it offers once ann has gone."""
    source = tmp_path / "f.csv"
    source.write_text("\n".join(["order_id,customer_id,product_id", *SECRET.split(), "6,old,tea"]))

    def serve(gone, user_column="customer_id", **options):
        counted = {"user_column": user_column, "exclude_users": gone, "score": "count", **options}
        cofollow.run(spark, "similar", source, model := tmp_path / "m", overwrite=True, **counted)
        served = {"user_column": "customer_id", "exclude_users": ["ann"], "fill": True}
        cofollow.run(spark, "recommend", source, tmp_path / "out", from_run=model, **served)
        return {row[2] for row in stored(tmp_path / "out" / "recommendations")}

    return serve


@pytest.mark.parametrize(
    ("gone", "options"),
    [
        (["old"], {}),
        (["ann"], {"basket_column": "order_id"}),
        (["old"], {"basket_column": "order_id", "min_users": 2}),
    ],
)
def test_what_only_a_deleted_person_bought_is_never_offered(serve_without_ann, gone, options):
    assert serve_without_ann(gone, **options) == {"jam"}


@pytest.mark.parametrize("options", [{"basket_column": "order_id"}, {"user_column": "order_id"}])
def test_a_model_of_baskets_with_another_list_of_people_is_refused(serve_without_ann, options):
    with pytest.raises(CofollowError, match="It counted baskets.*min_users=2"):
        serve_without_ann(["old"] if "basket_column" in options else None, **options)


def test_lists_from_elsewhere_are_served_but_cannot_forget_anyone(spark, here, tmp_path):
    given = {"account": [1, 1], "rank": [1, 2], "neighbor": [2, 3], "score": [0.5, 7.0]}
    lists, source = pa.table(given | {"count": [2, 2]}), write_edges(tmp_path / "f.csv", [(8, 1)])
    record = cofollow.run(spark, "recommend", source, tmp_path / "out", from_run=lists)
    assert record["warnings"] == []
    assert pq.read_table(tmp_path / "out" / "recommendations")["account"].to_pylist() == [3, 2]
    with pytest.raises(CofollowError, match="must know how its lists were counted"):
        cofollow.run(spark, "recommend", source, tmp_path / "o", from_run=lists, exclude_users=[5])
