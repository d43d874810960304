"""No spelling, view, path or frame of an input lets it be replaced, and only our tables are."""

import shutil
import uuid
from pathlib import Path

import pytest

import cofollow
from cofollow import CofollowError
from cofollow.output import writer
from oracle import F_EDGES, Oracle
from support import contents, quick_if, rows, write_edges

PAIRS = Oracle(F_EDGES).pairs()
AS_FOLLOWS = {"user_column": "account_a", "account_column": "account_b"}


@pytest.fixture
def saved(spark, tmp_path):
    """One of our own tables, which --overwrite may replace, and its folder."""
    name, source = f"t{uuid.uuid4().hex}", write_edges(tmp_path / "f.csv", F_EDGES)
    cofollow.run(spark, "pairs", source, tmp_path / "first", save_table=name)
    folder = spark.conf.get("spark.sql.warehouse.dir").removeprefix("file:")
    return name, Path(folder) / name


def ways_to_read(spark, name, folder, tmp_path):
    """Each is an input and its options."""
    spark.sql(f"CREATE OR REPLACE TEMP VIEW passing AS SELECT * FROM {name}")
    spark.sql(f"CREATE OR REPLACE VIEW lasting AS SELECT * FROM {name}")
    spark.sql(f"CREATE TABLE twin_{name} USING parquet LOCATION '{folder}'")
    (tmp_path / "link").symlink_to(folder)
    other, table = tmp_path / "f.csv", spark.table(name)
    read = cofollow.read_follows(spark, f"table:{name}", **AS_FOLLOWS)
    spark.createDataFrame(F_EDGES, "user string, item string").createOrReplaceTempView("plain")
    inputs = [
        *(f"table:{one}" for one in (name, name.upper(), f"default.`{name}`", f"twin_{name}")),
        *(f"table:{one}" for one in (f"spark_catalog.default.{name}", "passing", "lasting")),
        *(folder, f"file://{folder}/", f"viewfs://remote{folder}", f"{folder}/part-*"),
        *(
            tmp_path / "link",
            folder.parent,
            next(folder.glob("part-*")),
            f"table:parquet.`{folder}`",
        ),
        *(
            table,
            table.where("count > 0").cache(),
            table.rdd.toDF(),
            spark.read.parquet(str(folder)),
        ),
    ]
    return [
        *((one, AS_FOLLOWS) for one in inputs),
        *((read, {}), (read.selectExpr("upper(user) user", "account"), {})),
        *((other, {"names": f"table:{name}"}), (other, {"candidates": table})),
        ("table:plain", {"where": f"item IN (SELECT account_a FROM {name})"}),
        (spark.sql(f"SELECT * FROM plain WHERE item IN (SELECT account_a FROM {name})"), {}),
    ]


def test_a_table_that_is_read_is_never_replaced(spark, saved, tmp_path):
    name, folder = saved
    before = contents(folder)
    for source, options in ways_to_read(spark, name, folder, tmp_path):
        with pytest.raises(CofollowError, match="is also an input") as refusal:
            cofollow.run(
                spark,
                "pairs",
                source,
                tmp_path / "out",
                save_table=f"Default.{name}",
                overwrite=True,
                **options,
            )
        assert refusal.value.kind == "usage"
    spark.catalog.clearCache()
    assert (contents(folder), rows(spark.table(name))) == (before, PAIRS)


@pytest.mark.slow
def test_an_output_that_is_read_is_never_replaced(spark, saved, tmp_path):
    output = tmp_path / "first"
    spark.sql(f"CREATE TABLE over_{saved[0]} USING parquet LOCATION '{output}/pairs'")
    read = cofollow.read_follows(spark, output / "pairs", **AS_FOLLOWS)
    sources = [f"table:over_{saved[0]}", spark.read.parquet(f"{output}/pairs"), read.limit(9)]
    before = contents(output)
    for source in [*sources, f"viewfs://remote{output}/pairs"]:
        with pytest.raises(CofollowError, match="overlaps the input"):
            cofollow.run(
                spark, "pairs", source, output, overwrite=True, user_column=1, account_column=2
            )
    assert contents(output) == before


@pytest.mark.parametrize("kind", ["TABLE", "VIEW"])
def test_someone_elses_table_is_never_replaced(spark, tmp_path, kind):
    name, source = f"their_{kind}", write_edges(tmp_path / "f.csv", F_EDGES)
    columns = "1 account, 2 followers"  # as in a result of stats
    spark.sql(f"CREATE {kind} {name} {'USING parquet' * (kind == 'TABLE')} AS SELECT {columns}")
    with pytest.raises(CofollowError, match="is not a cofollow result") as refusal:
        cofollow.run(spark, "pairs", source, tmp_path / "out", save_table=name, overwrite=True)
    assert (refusal.value.kind, spark.table(name).count()) == ("output_exists", 1)


@pytest.mark.slow
def test_our_table_is_known_by_its_mark_and_keeps_its_place_and_format(spark, tmp_path):
    source, place = write_edges(tmp_path / "f.csv", F_EDGES), tmp_path / "place"
    spark.sql(
        f"CREATE TABLE outside USING orc LOCATION '{place}' "
        "TBLPROPERTIES ('cofollow.result' = 'true') AS SELECT 1 later_column"
    )
    cofollow.run(spark, "pairs", source, tmp_path / "out", save_table="outside", overwrite=True)
    assert rows(spark.table("outside")) == rows(spark.read.orc(str(place))) == PAIRS
    assert ("cofollow.result", "true") in rows(spark.sql("SHOW TBLPROPERTIES outside"))


@pytest.mark.parametrize("is_ours", quick_if([True, False], bool))
def test_the_files_of_a_table_that_the_catalog_forgot(spark, saved, tmp_path, is_ours):
    name, folder = saved
    ignored = None if is_ours else shutil.ignore_patterns(".cofollow")
    shutil.copytree(folder, f"{folder}_lost", ignore=ignored)
    job = spark, "pairs", tmp_path / "f.csv", tmp_path / "out"
    with pytest.raises(CofollowError, match="overwrite=True" if is_ours else "never replaced"):
        cofollow.run(*job, save_table=f"{name}_lost", overwrite=not is_ours)
    if is_ours:
        cofollow.run(*job, save_table=f"{name}_lost", overwrite=True, min_count=3)
        assert rows(spark.table(f"{name}_lost")) == PAIRS[:1]


def test_a_table_whose_write_fails_midway_stays_whole(spark, saved, tmp_path, monkeypatch):
    def failing(*given):
        return read_back(*given).where("coalesce(assert_true(count < 3), true)")

    (name, _), read_back = saved, writer.read_back
    monkeypatch.setattr(writer, "read_back", failing)
    before, job = (
        contents(tmp_path / "first"),
        (spark, "pairs", tmp_path / "f.csv", tmp_path / "first"),
    )
    with pytest.raises(CofollowError, match=f"save_table={name}|save_table= {name}") as failure:
        cofollow.run(*job, save_table=name, overwrite=True, min_count=2)
    assert (failure.value.kind, rows(spark.table(name))) == ("fault", PAIRS)
    assert (contents(tmp_path / "first"), tables_like(spark, name)) == (before, [name])


def test_a_table_stays_if_output_cannot_be_replaced_after_all(spark, saved, tmp_path, monkeypatch):
    def meddling(*given):
        (tmp_path / "first" / "notes.txt").touch()
        return read_back(*given)

    (name, _), read_back = saved, writer.read_back
    monkeypatch.setattr(writer, "read_back", meddling)
    job = spark, "pairs", tmp_path / "f.csv", tmp_path / "first"
    with pytest.raises(CofollowError, match="notes.txt, which is not ours"):
        cofollow.run(*job, save_table=name, overwrite=True, min_count=2)
    assert (rows(spark.table(name)), tables_like(spark, name)) == (PAIRS, [name])


def test_a_table_keeps_its_properties_and_is_not_emptied(spark, saved, tmp_path):
    name, _ = saved
    spark.sql(f"""ALTER TABLE {name} SET TBLPROPERTIES ('team' = "sales' own")""")
    job, options = (spark, "pairs", tmp_path / "f.csv"), {"save_table": name, "overwrite": True}
    with pytest.raises(CofollowError, match=f"empty, so the table {name} is as it was"):
        cofollow.run(*job, tmp_path / "monday", **options, min_count=9)
    cofollow.run(*job, tmp_path / "tuesday", **options, min_count=3)
    assert (rows(spark.table(name)), tables_like(spark, name)) == (PAIRS[:1], [name])
    assert ("team", "sales' own") in rows(spark.sql(f"SHOW TBLPROPERTIES {name}"))


@pytest.mark.slow
def test_a_new_table_has_the_sessions_usual_format(spark, tmp_path):
    source = write_edges(tmp_path / "f.csv", F_EDGES)
    spark.conf.set("spark.sql.sources.default", "orc")
    try:
        cofollow.run(spark, "pairs", source, tmp_path / "out", save_table="usual")
    finally:
        spark.conf.unset("spark.sql.sources.default")
    assert ("Provider", "orc", "") in rows(spark.sql("DESCRIBE EXTENDED usual").fillna(""))


def tables_like(spark, name):
    return [row.tableName for row in spark.sql(f"SHOW TABLES LIKE '{name}*'").collect()]
