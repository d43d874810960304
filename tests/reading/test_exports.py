"""Logs as shops and warehouses really export them. In the inputs, " / " is a line break."""

import errno
import json
from datetime import datetime

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import cofollow
from cofollow import CofollowError
from cofollow.common.errors import raised_in_task
from cofollow.reading.rows.read_stats import ReadStats
from cofollow.reading.text.streams import as_user_error
from cofollow.storage.paths import data_files
from oracle import F_EDGES, Oracle
from support import quick_if, read_alone, rows, stored, write_edges, write_rows

pytestmark = pytest.mark.usefixtures("here")


@pytest.fixture
def pairs(command, tmp_path):
    """Each pair with its count, and the run's warnings."""

    def run(source, *words):
        source = write_rows(tmp_path / "f.csv", source) if isinstance(source, str) else source
        record = command("pairs", source, tmp_path / "out", "--overwrite", *words)
        return [row[:3] for row in stored(tmp_path / "out" / "pairs")], " ".join(record["warnings"])

    return run


@pytest.mark.parametrize(
    ("lines", "options", "follows"),
    [
        ("user,item,hours, / 1,tea,2,x / 1,jam,3,", {}, "1 tea, 1 jam"),
        ("user,item, / 1,tea,x / 1,jam,", {"layout": "edges"}, "1 tea, 1 jam"),
        ("item_id:token\tuser_id:token / a\tu1 / b\tu1", {}, "u1 a, u1 b"),
        (
            "#tools/make.py --out g / # GMT Mon Jan 5 / # / 1 10 20",
            {"layout": "lists"},
            "1 10, 1 20",
        ),
        ("#python,a / #rust,b", {}, "#python a, #rust b"),
    ],
)
def test_headers_and_comments(tmp_path, lines, options, follows):
    found, _ = read_alone(write_rows(tmp_path / "f.csv", lines), **options)
    assert found == {tuple(one.split()) for one in follows.split(", ")}


@pytest.mark.parametrize(
    "lines",
    [
        "user,item, / 1,tea,jam",
        "user,item,n / 1,tea,2,x",
        "%%MatrixMarket matrix coordinate real general / 2 2 1 / 1 2 3 4 5",
    ],
)
def test_a_row_that_runs_past_the_header_is_still_refused(tmp_path, lines):
    with pytest.raises(CofollowError, match="different number of fields"):
        read_alone(write_rows(tmp_path / "f.csv", lines))


def test_a_user_without_follows_among_edges_is_a_bad_row(tmp_path):
    with pytest.raises(CofollowError, match="2 with no account"):
        read_alone(write_rows(tmp_path / "f.csv", "1 / 2 / 3,4"))


def test_baskets_numbered_within_each_user(pairs):
    lines = "user,session,item / ann,0,tea / ann,0,jam / bo,0,oats / bo,0,rye"
    words = ["--basket-column", "session", "--user-column", "user"]
    with pytest.raises(CofollowError, match="Pass --baskets-per-user"):
        pairs(lines, *words)
    assert pairs(lines, *words[:2], "--baskets-per-user")[0] == [
        ("jam", "tea", 1),
        ("oats", "rye", 1),
    ]
    assert len(pairs(lines, *words, "--no-baskets-per-user")[0]) == 6


def test_an_empty_result_names_its_real_cause(pairs):
    lines = "Name,Status,Item,at / #1001,paid,tea,2024-01-01 / #1001,,jam,2024-03-01"
    words = ["--user-column", "Name", "--account-column", "Item"]
    _, warning = pairs(lines, *words, "--where", "Status = 'paid'")
    assert "--where left out 1 row in which a field that it tests is empty" in warning
    _, warning = pairs(lines, *words, "--time-column", "at", "--recent", "7d")
    assert ("--recent" in warning, "--layout" in warning) == (True, False)


@pytest.mark.parametrize("place", ["", "viewfs://remote"])
def test_a_file_cut_by_split_is_never_read_with_its_columns_swapped(spark, tmp_path, place):
    write_rows(tmp_path / "xaa", "product_id,user_id / 10,1 / 20,1")
    write_rows(tmp_path / "xab", "10,2 / 20,2")
    with pytest.raises(CofollowError, match="pass user_column=2 account_column=1"):
        cofollow.read_follows(spark, f"{place}{tmp_path}")
    found = cofollow.read_follows(spark, f"{place}{tmp_path}", user_column=2, account_column=1)
    assert rows(found) == [(1, 10), (1, 20), (2, 10), (2, 20)]


def test_files_that_their_writer_never_committed_are_left_out(tmp_path):
    names = "a.csv _impala_insert_staging/b.csv _tmp.x/c.csv _day=1/d.csv _started_1 _committed_1"
    names += " _started_2 _started_3 part-0-tid-1-x.csv part-0-tid-2-x.csv part-0-tid-3-x.csv"
    for name in names.split():
        write_rows(tmp_path / name, "1,2")
    write_rows(
        tmp_path / "_committed_3", json.dumps({"added": [], "removed": ["part-0-tid-1-x.csv"]})
    )
    found = [file.path.removeprefix(f"{tmp_path}/") for file in data_files(tmp_path, "in")]
    assert found == ["_day=1/d.csv", "a.csv", "part-0-tid-3-x.csv"]


@pytest.mark.parametrize("has_hint", [True, False])
def test_the_files_of_an_iceberg_table_are_refused(spark, tmp_path, has_hint):
    write_rows(tmp_path / "t" / "data" / "day=1" / "0.csv", "1,2")
    write_rows(
        tmp_path / "t" / "metadata" / ("version-hint.text" if has_hint else "1.metadata.json"), "1"
    )
    for part in ("t/data", "t/data/day=1/0.csv", "t/data/*/*", *["t"] * (not has_hint)):
        with pytest.raises(CofollowError, match="table:NAME"):
            cofollow.read_follows(spark, tmp_path / part)


@pytest.mark.parametrize("codec", ["snappy", "lz4"])
@pytest.mark.slow
def test_a_truncated_hadoop_archive_is_an_error(spark, tmp_path, codec):
    follows = spark.range(0, 60_000, 1, 1).selectExpr("id user", "hash(id) item")
    follows.write.csv(str(tmp_path / "in"), header=True, compression=codec)
    assert cofollow.read_follows(spark, tmp_path / "in").count() == 60_000
    (part,) = (tmp_path / "in").glob("part-*")
    (tmp_path / f"cut.{codec}").write_bytes(part.read_bytes()[:300_000])
    with pytest.raises(CofollowError, match="truncated"):
        cofollow.read_follows(spark, tmp_path / f"cut.{codec}")


def test_zstd(tmp_path):
    with pa.output_stream(tmp_path / "f.csv.zst") as stream:
        stream.write(b"user,item\n1,tea\n")
    assert read_alone(tmp_path / "f.csv.zst")[0] == {("1", "tea")}


@pytest.mark.slow
def test_a_file_added_to_a_table_from_outside_is_read(spark, tmp_path):
    pq.write_table(pa.table({"user": [1], "item": [2]}), tmp_path / "0.parquet")
    spark.sql(f"CREATE TABLE growing USING parquet LOCATION '{tmp_path}'")
    assert spark.table("growing").count() == 1
    pq.write_table(pa.table({"user": [3], "item": [4]}), tmp_path / "1.parquet")
    assert rows(cofollow.read_follows(spark, "table:growing")) == [(1, 2), (3, 4)]


def test_storage_settings_of_the_session_are_seen(spark, tmp_path):
    write_edges(tmp_path / "f.csv", F_EDGES)
    spark.conf.set("fs.viewfs.mounttable.late.link./lake", f"file://{tmp_path}")
    try:
        assert rows(cofollow.read_follows(spark, "viewfs://late/lake/f.csv")) == F_EDGES
    finally:
        spark.conf.unset("fs.viewfs.mounttable.late.link./lake")


def test_a_passing_disk_error_is_a_fault_that_spark_may_retry():
    with (
        pytest.raises(CofollowError) as raised,
        ReadStats().noting_failure(),
        as_user_error("f.csv", "utf-8"),
    ):
        raise OSError(errno.ESTALE, "Stale file handle")
    relayed = raised_in_task(
        Exception(f"cofollow.common.errors.{raised.typename}: {raised.value}\n")
    )
    assert (relayed.kind, relayed.status, str(relayed)) == ("fault", 2, str(raised.value))


@pytest.mark.parametrize(
    "table", quick_if([pd.DataFrame, pa.table, pl.DataFrame], lambda table: table is pd.DataFrame)
)
def test_local_tables_work_wherever_a_dataframe_does(spark, table):
    follows = table({"user": [u for u, _ in F_EDGES], "item": [a for _, a in F_EDGES]})
    names, allowed = table({"id": ["a"], "name": ["Alpha"]}), table({"id": ["a", "b"]})
    found = cofollow.pairs(follows, names=names, candidates=allowed, only_accounts=allowed)
    assert rows(found) == [(*Oracle(F_EDGES).pairs()[0], "Alpha", None)]
    if table is pl.DataFrame:
        test = table({"user": ["u2"], "item": ["c"]})
        assert cofollow.evaluate(follows, test=test).first()["recall"] == 1


@pytest.mark.slow
def test_a_pandas_table_keeps_its_times_and_ids(spark):
    times = [datetime(2024, 3, 9, 22), datetime(2024, 3, 10, 2, 30), datetime(2024, 3, 10, 4)]
    log = pd.DataFrame({"user": [7, 7, 7, None], "item": pd.array([1, 2, 3, 4], "uint32")})
    log["at"] = [*times, times[-1]]
    spark.conf.set("spark.sql.session.timeZone", "America/Chicago")
    try:
        found = cofollow.pairs(log, where="user IS NOT NULL", time_column="at", since="2024-03-10")
        assert rows(found) == [(2, 3, 1, 1, 1)]
    finally:
        spark.conf.unset("spark.sql.session.timeZone")
