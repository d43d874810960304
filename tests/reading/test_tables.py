"""Partitioned folders, --where, Spark's own formats and the session's catalog."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import cofollow
from cofollow import CofollowError
from cofollow.spark.conf import planned_cores
from cofollow.spark.runtime import Runtime
from oracle import F_EDGES, Oracle
from support import rows, stored

PAIRS = Oracle(F_EDGES).pairs()
PLACES = pytest.mark.parametrize("place", ["", "viewfs://remote"], ids=["local", "remote"])


def write(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".parquet":
        pq.write_table(pa.table(columns), path)
    else:
        lines = [columns, *zip(*columns.values(), strict=True)]
        path.write_text("".join(",".join(map(str, line)) + "\n" for line in lines))


@PLACES
@pytest.mark.parametrize("ending", ["parquet", "csv"])
def test_a_partition_column_is_read_and_never_replaced(spark, tmp_path, place, ending):
    for account, users in (("007", [1, 2]), ("a%2Fb", [1])):
        write(tmp_path / f"account={account}" / f"0.{ending}", user=users, rating=[5] * len(users))
    assert rows(cofollow.read_follows(spark, f"{place}{tmp_path}")) == [
        (1, "007"),
        (1, "a/b"),
        (2, "007"),
    ]


@pytest.mark.parametrize(("place", "ending"), [("", "csv"), ("viewfs://remote", "parquet")])
@pytest.mark.slow
def test_where_never_opens_the_other_partitions(command, tmp_path, place, ending):
    for day in range(100):
        write(
            tmp_path / "in" / f"day={day}" / f"0.{ending}",
            user=[1, 1, 1],
            item=[day, 200, 300],
            n=[10, 0.5, -1],
        )
    (tmp_path / "in" / "day=0" / f"0.{ending}").write_bytes(b"PAR1\x15 damaged \xff")
    words = ["pairs", f"{place}{tmp_path}/in", tmp_path / "out"]
    record = command(*words, "--where", "day >= 9 AND n > 0 AND DAY < 10")
    assert (stored(tmp_path / "out" / "pairs"), record["removed"]) == (
        [(9, 200, 1, 1, 1)],
        {"where_rows": 1},
    )
    with pytest.raises(CofollowError, match="no partition meets") as late:
        command(*words, "--overwrite", "--where", "day = 100")
    assert late.value.kind == "missing_input"


def test_in_text_numbers_compare_as_numbers_and_empty_is_null(spark, tmp_path):
    write(
        tmp_path / "f.csv",
        user=[1, "", 2, 3, 4],
        item=[*"abcde"],
        low=[9, 1, 10, 1, 1],
        high=[10, 2, 9, 2, 2],
        bill=[5, 6, 7, "C8", "009"],
    )
    where = "user IS NOT NULL AND low < high AND bill NOT LIKE 'C%'"
    assert rows(cofollow.read_follows(spark, tmp_path, where=where)) == [(1, "a"), (4, "e")]
    for wrong in ("colour = 1", "bill > 3"):
        with pytest.raises(CofollowError, match="where= cannot be applied"):
            cofollow.read_follows(spark, tmp_path, where=wrong)


def test_remote_parquet_follows_the_rules_of_local_parquet(spark, tmp_path):
    write(tmp_path / "1.parquet", user=pa.array([1], pa.int32()), item=pa.array([7], pa.uint64()))
    (tmp_path / "0_$folder$").touch()
    (tmp_path / "_SUCCESS").touch()
    (tmp_path / "2.csv._COPYING_").write_text("9,9\n")
    assert cofollow.read_follows(spark, f"viewfs://remote{tmp_path}/*").dtypes == [
        ("user", "int"),
        ("account", "bigint"),
    ]
    write(tmp_path / "2.parquet", src=[2], dst=[8])
    write(tmp_path / "3.parquet", user=[3], item=[9])
    assert rows(cofollow.read_follows(spark, f"viewfs://remote{tmp_path}")) == [
        (1, 7),
        (2, 8),
        (3, 9),
    ]
    (tmp_path / "3.parquet").write_bytes((tmp_path / "3.parquet").read_bytes()[:-9])
    with pytest.raises(CofollowError, match="3.parquet cannot be read"):
        cofollow.read_follows(spark, f"viewfs://remote{tmp_path}")


def test_large_remote_text_is_split_by_spark(spark, tmp_path, monkeypatch):
    monkeypatch.setattr("cofollow.reading.sources.remote_files.WHOLE_FILE_BYTES", 40)
    write(
        tmp_path / "large.csv", item=[a for _, a in F_EDGES[1:]], user=[u for u, _ in F_EDGES[1:]]
    )
    write(tmp_path / "small.csv", user=["u1"], item=["a"])
    spark.conf.set("spark.sql.files.maxPartitionBytes", 25)
    try:
        assert rows(cofollow.read_follows(spark, f"viewfs://remote{tmp_path}")) == F_EDGES
    finally:
        spark.conf.unset("spark.sql.files.maxPartitionBytes")


@pytest.mark.parametrize(
    ("kind", "options"), [("orc", {}), ("csv", {"compression": "deflate", "header": True})]
)
@pytest.mark.slow
def test_what_only_spark_decodes(spark, frame, tmp_path, kind, options):
    frame(F_EDGES).write.format(kind).options(**options).save(str(tmp_path / "in"))
    assert rows(cofollow.read_follows(spark, tmp_path / "in")) == F_EDGES


@PLACES
@pytest.mark.parametrize(
    ("marker", "need"),
    [("_delta_log", "--packages io.delta"), (".hoodie", "--packages org.apache.hudi")],
)
def test_a_tables_folder_is_never_read_as_files(spark, tmp_path, place, marker, need):
    write(tmp_path / "t" / "day=1" / "0.parquet", user=[1], item=[2])
    write(tmp_path / "t" / marker / "0.json", commit=[1])
    with pytest.raises(CofollowError, match=need):
        cofollow.read_follows(spark, f"{place}{tmp_path}/t")
    for part in ("t/*/*.parquet", "t/day=1", ""):
        with pytest.raises(CofollowError, match="takes files from the table"):
            cofollow.read_follows(spark, f"{place}{tmp_path}/{part}")


@pytest.mark.parametrize("kind", ["json", "parquet"])
@pytest.mark.slow
def test_a_streaming_folder_gives_only_its_committed_files(spark, frame, tmp_path, kind):
    frame(F_EDGES).write.parquet(str(tmp_path / "in"))
    stream = spark.readStream.schema("user string, account string").parquet(str(tmp_path / "in"))
    sink = stream.writeStream.format(kind).option("checkpointLocation", str(tmp_path / "state"))
    sink.trigger(availableNow=True).start(str(tmp_path / "sink")).awaitTermination()
    write(tmp_path / "sink" / "part-uncommitted.parquet", user=["u9"], account=["z"])
    assert rows(cofollow.read_follows(spark, tmp_path / "sink")) == F_EDGES


def test_from_a_view_to_a_table_in_the_callers_session(spark, frame, tmp_path):
    frame([*F_EDGES, ("bot", "a")]).createOrReplaceTempView("follows")
    spark.sql("select 'a' id, 'Alpha' name").createOrReplaceTempView("names")
    options = {"where": "user != 'bot'", "names": "table:names", "save_table": "counted"}
    record = cofollow.run(spark, "pairs", "table:follows", tmp_path / "out", **options)
    assert [row[:6] for row in rows(spark.table("counted"))] == [
        (*p, {"a": "Alpha"}.get(p[0])) for p in PAIRS
    ]
    assert record["rows"] == cofollow.load(tmp_path / "out").record["rows"] == 4
    with pytest.raises(CofollowError, match="table counted exists. Pass overwrite=True"):
        cofollow.run(spark, "pairs", "table:follows", tmp_path / "other", **options)
    with pytest.raises(CofollowError, match="result is empty"):
        cofollow.run(
            spark,
            "pairs",
            "table:follows",
            tmp_path / "out",
            **options,
            min_count=9,
            overwrite=True,
            fail_if_empty=True,
        )
    assert spark.table("counted").count() == 4


def test_a_cluster_is_sized_by_the_executors_that_it_will_have():
    fixed = {"spark.executor.instances": "10", "spark.executor.cores": "4"}
    dynamic = fixed | {"spark.dynamicAllocation.enabled": "true", "spark.executor.instances": "1"}
    assert (
        planned_cores(fixed)
        == planned_cores(dynamic | {"spark.dynamicAllocation.maxExecutors": "10"})
        == 40
    )
    assert planned_cores(dynamic) is None


def test_a_ceiling_on_executors_is_not_taken_for_their_number(spark, monkeypatch):
    ceiling = {
        "spark.dynamicAllocation.enabled": "true",
        "spark.dynamicAllocation.maxExecutors": "10000",
    }
    monkeypatch.setattr("cofollow.spark.runtime.is_local_master", lambda _: False)
    monkeypatch.setattr("cofollow.spark.runtime.ship_package", lambda *_: 400_000)
    monkeypatch.setattr("pyspark.SparkConf.getAll", lambda _: ceiling.items())
    runtime = Runtime(spark)
    assert (runtime.cores, runtime.spent() < 10**7) == (16, True)
    runtime.grow_for(32 << 30)
    assert runtime.cores == 1024
