"""--where keeps the same rows from every source, in every session's time zone."""

import json
import pickle
import re
import subprocess
import sys
from datetime import UTC, date, datetime
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import cofollow
from cofollow import CofollowError
from cofollow.options.reading import HistoryOptions
from cofollow.reading.sources.frame_source import frame_source
from cofollow.spark.frames import from_table
from cofollow.where.condition import Condition
from support import quick_if, read_alone, rows, stored

LONG = 1234567890123456700
MAY = datetime(2024, 5, 1)
LOG = pa.table(
    {
        "user": [LONG, LONG + 1, LONG + 2, LONG + 3],
        "item": ["a", "b", "c", "d"],
        "at": pa.array([MAY.replace(hour=hour) for hour in (0, 3, 4, 23)], pa.timestamp("ns")),
        "day": [date(2024, 4, 30), date(2024, 5, 1), date(2024, 5, 2), None],
        "paid": [True, False, None, True],
        "code": ["1.10", "1.1", "007", "7"],
        "size": [10, 9, 100, 7],
        "k`g": [1.5, None, -2.0, 10.0],
        "shipped": ["12/25/2011 8:26", "3/1/2011 8:26", "11/9/2011 0:00", None],
    }
)
KEEPS = {
    f"user <> {LONG + 1}": "acd",
    f"user = '{LONG + 2}' OR user IN ({LONG}, 5)": "ac",
    f"user > {LONG + 1} AND user < 99999999999999999999": "cd",
    "user % 2 = 0": "ac",
    "at <= '2024-05-01 03:00:00'": "ab",
    "'2024-05-01T05:00:00+02:00' < at": "cd",
    "at BETWEEN '2024-05-01' AND TIMESTAMP'2024-05-01 03:30:00' AND size > 0": "ab",
    "hour(at) = 23 OR to_date(at) <> DATE'2024-05-01'": "d",
    "at >= day": "ab",
    "day >= '2024-05-01 00:00:00'": "bc",
    "day > '2024-05-01 12:00' OR day IS NULL": "cd",
    "day IN ('2024-04-30', '2024-05-02')": "ac",
    "shipped >= '2011-11-09'": "ac",
    "paid": "ad",
    "NOT paid = true OR paid IS NULL": "bc",
    "code = '1.10' OR code = '7'": "ad",
    "code > 2": "cd",
    "code LIKE '00%'": "c",
    "size NOT IN ('POST', '9')": "acd",
    "size > '9'": "ac",
    "`k``g` > -1": "ad",
    "`k``g` NOT IN (1.5, -2.0) OR NOT (size >= 9.5 OR paid IS NOT NULL)": "d",
    "`k``g` IS NULL -- unknown": "b",
    "code IN (-7, '7') OR size = 9L": "bd",
    "item NOT LIKE 'a\\%' AND size NOT IN (9, NULL) OR item = 'c' 'x' OR size < 9": "d",
    "datediff(day, DATE'2024-04-30') = 1 OR date_format(at, 'HH') = '04'": "bc",
    "item NOT IN (SELECT item FROM VALUES ('a'), ('d') AS sold(item))": "bc",
}
SOURCES = ("csv", "jsonl", "parquet", "table", "frame")
ZONES = ("UTC", "America/Chicago")


@pytest.fixture
def zone(spark, request):
    spark.conf.set("spark.sql.session.timeZone", request.param)
    yield
    assert spark.conf.get("spark.sql.session.timeZone") == request.param
    spark.conf.unset("spark.sql.session.timeZone")


def source_of(spark, form, folder):
    path, records = folder / f"log.{form}", LOG.to_pylist()
    if form == "csv":
        lines = [LOG.column_names, *(row.values() for row in records)]
        path.write_text("\n".join(",".join("" if x is None else str(x) for x in r) for r in lines))
    elif form == "jsonl":
        filled = [{key: one for key, one in row.items() if one is not None} for row in records]
        path.write_text("\n".join(json.dumps(row, default=str) for row in reversed(filled)))
    elif form == "parquet":
        pq.write_table(LOG, path)
    else:
        frame = from_table(spark, LOG.set_column(2, "at", LOG["at"].cast(pa.timestamp("us", UTC))))
        if form == "frame":
            return frame.coalesce(1)
        frame.coalesce(1).write.saveAsTable("conditions", mode="overwrite")
        return "table:conditions"
    return path


def items(spark, source, **options):
    """Of the rows that are kept, for each of which there is one account."""
    if isinstance(source, str | Path):
        source = cofollow.read_follows(spark, source, **options)
        options = {}
    return "".join(row[0] for row in rows(cofollow.stats(source, **options).accounts_frame))


@pytest.mark.parametrize("zone", ZONES, indirect=True)
@pytest.mark.parametrize("form", SOURCES)
@pytest.mark.slow
def test_each_condition_keeps_the_same_rows(spark, tmp_path, form, zone):
    source = source_of(spark, form, tmp_path)
    assert {where: items(spark, source, where=where) for where in KEEPS} == KEEPS


@pytest.mark.slow
def test_spark_judges_the_plain_conditions_as_the_workers_do(spark, tmp_path, monkeypatch):
    monkeypatch.setattr("cofollow.where.judge.plain_test", lambda *_: None)
    source = source_of(spark, "csv", tmp_path)
    assert {where: items(spark, source, where=where) for where in KEEPS} == KEEPS


def test_a_plain_condition_never_starts_spark_sql(spark, tmp_path, monkeypatch):
    monkeypatch.setattr("cofollow.reading.sources.filtering.frame_of", None)
    where = (
        f"NOT (user = {LONG} OR size NOT BETWEEN -1 AND 99) AND at > '2024-05-01' AND code <> 'x'"
    )
    assert items(spark, source_of(spark, "csv", tmp_path), where=where) == "bd"


@pytest.mark.parametrize("form", quick_if(SOURCES, lambda form: form in ("csv", "frame")))
def test_a_condition_that_cannot_be_meant_is_refused(spark, tmp_path, form):
    source = source_of(spark, form, tmp_path)
    for where, message in {
        "\"code\" <> 'x' AND size > 0": "names no column. Write it in backticks: `code`",
        "1 = 1": "names none of the columns",
        "size = 7 OR": "not a Spark SQL condition",
        "size = 7; size = 9": "not a Spark SQL condition",
        "-- nothing": "not a Spark SQL condition",
        "size = 7 AND colour = 1": "`colour` cannot be resolved",
        "shipped > '01/02/2011'": "could be two",
    }.items():
        with pytest.raises(CofollowError, match=message) as refusal:
            items(spark, source, where=where)
        assert refusal.value.kind == "usage"


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        (
            "a = 1 AND (b BETWEEN 1 AND 2 AND c = ' AND ')",
            ["a = 1", "b BETWEEN 1 AND 2", "c = ' AND '"],
        ),
        ("a AND b OR c", ["a AND b OR c"]),
        ("(a OR b) AND (c)", ["a OR b", "c"]),
        ("CASE WHEN a AND b THEN c END AND d", ["CASE WHEN a AND b THEN c END", "d"]),
        ("a AND true AND b BETWEEN NULL AND NULL", ["a", "true", "b BETWEEN NULL AND NULL"]),
        ("NOT (a AND b) /* AND */", ["NOT (a AND b) /* AND */"]),
    ],
)
def test_the_parts_that_and_joins(text, parts):
    assert [part.strip() for part in Condition(text).conjuncts()] == parts


@pytest.mark.parametrize(
    ("text", "hidden"),
    [
        ("a.b IN (1L,'x''y') /* z */ OR c>-2.5e3 -- z", "a.b IN (?,??) OR c>-?"),
        (
            "at > TIMESTAMP'2024-05-01' AND b = X'1F' AND c RLIKE r'z'",
            "at > TIMESTAMP? AND b = ? AND c RLIKE ?",
        ),
    ],
)
def test_no_value_is_left_in_a_hidden_condition(text, hidden):
    assert Condition(text).spelt(hides_values=True) == hidden


def test_a_task_needs_no_parser():
    options = pickle.dumps(HistoryOptions(where="Kind <> 'NULL' AND cart.qty > 0"))
    script = (
        "import dataclasses, pickle, sys; sys.modules['sqlglot'] = None\n"
        "options = dataclasses.replace(pickle.load(sys.stdin.buffer), layout='lists')\n"
        "print(options.condition().columns(['KIND', 'x']), options.missing_in_condition('')[0])"
    )
    done = subprocess.run([sys.executable, "-c", script], input=options, capture_output=True)
    assert done.stdout == b"['KIND'] \\N\n"


def write(folder, files):
    for name, lines in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(lines.replace(" / ", "\n"))
    return folder


def test_a_files_own_column_holds_against_a_folders_name(spark, tmp_path):
    lines = "user,item,date / 1,a,2024-01-05 / 1,b,2024-05-01"
    write(tmp_path, {"one/date=2024-05-01/events.csv": lines})
    assert items(spark, tmp_path / "one", where="date >= '2024-04-01'") == "b"
    assert items(spark, tmp_path / "one", where="date < '2024-04-01'") == "a"
    files = {"day=1/0.csv": "user,item / 1,a", "day=2/0.csv": "user,item / 1,b"}
    write(tmp_path / "two", files | {"late.csv": "user,item,day / 1,c,1 / 1,d,2"})
    assert items(spark, tmp_path / "two", where="day = 1") == "ac"


def test_folders_compare_as_columns_do(spark, tmp_path):
    files = {"day=2024-05-01/store=12/0.csv": "user,item,qty / 1,a,1 / 1,b,0"}
    write(tmp_path, files | {"day=2024-04-30/store=B2/0.csv": "user,item,qty / 1,c,1"})
    assert items(spark, tmp_path, where="store <> 'B2' AND qty > 0") == "a"
    assert items(spark, tmp_path, where="day >= '2024-05-01 00:00:00'", accept="returns") == "ab"
    assert items(spark, tmp_path, where="day LIKE ANY ('%30', 'x')") == "c"
    with pytest.raises(CofollowError, match="cannot be cast.*single quotes") as refusal:
        items(spark, tmp_path, where="day = 20240501")
    assert refusal.value.kind == "usage"


EVENTS = [
    {
        "actor": {"id": "1"},
        "cart": [{"size": "tea"}, {"size": "jam"}],
        "ctx": {"page": "a"},
        "tags": ["x"],
    },
    {"actor": {"id": "2"}, "cart": [{"size": "tea"}], "ctx": {"page": "a"}, "tags": ["y", "x"]},
    {"actor": {"id": "3"}, "cart": [{"size": "rye"}], "ctx": {"page": "b"}, "tags": ["x"]},
    {"actor": {"id": "4"}, "cart": [{"size": "oats"}], "ctx": None, "tags": []},
]


@pytest.mark.parametrize(
    "form", quick_if(["jsonl", "parquet", "remote", "table"], lambda form: form == "jsonl")
)
def test_a_dotted_path_reaches_into_objects_and_arrays_of_them(spark, tmp_path, form):
    source, table = tmp_path / "events", pa.Table.from_pylist(EVENTS)
    if form == "jsonl":
        source.write_text("\n".join(map(json.dumps, reversed(EVENTS))))
    elif form == "table":
        from_table(spark, table).createOrReplaceTempView("events")
        source = "table:events"
    else:
        pq.write_table(table, source)
    source = f"viewfs://remote{source}" if form == "remote" else source
    where = "ctx.page = 'a' AND array_contains(tags, 'x') AND length(ctx.page) = 1"
    found = cofollow.read_follows(
        spark, source, user_column="actor.id", account_column="cart.size", where=where
    )
    assert rows(found) == [("1", "jam"), ("1", "tea"), ("2", "tea")]


def test_a_field_that_the_first_record_lacks(tmp_path):
    lines = '{"user": 1, "cart": [{"gift": 1}]} / {"user": 2, "cart": [{"sku": "tea"}]}'
    source = write(tmp_path, {"f.jsonl": lines}) / "f.jsonl"
    assert read_alone(source, user_column="user", account_column="cart.sku")[0] == {("2", "tea")}


def test_a_table_without_the_days_partition_is_missing_input(spark, tmp_path):
    spark.sql("SELECT 1 user, 2 item, '1' day").write.saveAsTable("days", partitionBy="day")
    for source, where in (("table:days", "day = '2'"), (spark.table("days").limit(0), None)):
        with pytest.raises(CofollowError, match="input is empty") as late:
            cofollow.run(spark, "pairs", source, tmp_path / "out", where=where)
        assert late.value.kind == "missing_input"


def test_the_time_columns_format_holds_for_the_condition_too(command, tmp_path):
    write(
        tmp_path,
        {"f.csv": "user,item,at / 1,a,12/1/2011 8:26 / 1,b,12/2/2011 8:26 / 1,c,3/1/2011 8:26"},
    )
    words = ["pairs", tmp_path / "f.csv", tmp_path / "out", "--where", "at >= '2011-11-09'"]
    with pytest.raises(CofollowError, match="ambiguous"):
        command(*words)
    command(*words, "--time-column", "at", "--time-format", "%m/%d/%Y %H:%M")
    assert stored(tmp_path / "out" / "pairs") == [("a", "b", 1, 1, 1)]


@pytest.mark.parametrize("zone", ZONES[1:], indirect=True)
@pytest.mark.parametrize("where", [None, "hour(ts) < 24"])
def test_the_callers_frame_keeps_its_own_zone(spark, tmp_path, zone, where, monkeypatch):
    lines = [f"1,p{hour},2024-05-01 {hour:02}:00:00" for hour in range(8)]
    write(tmp_path, {"f.csv": " / ".join(lines)})
    frame = spark.read.csv(str(tmp_path), "user int, item string, ts timestamp")
    with monkeypatch.context() as patch:
        patch.setattr(type(spark.conf), "set", None)
        found = cofollow.stats(frame.where("ts >= '2024-05-01'"), where=where)
    assert found.follows == 8


@pytest.mark.parametrize("form", ["csv", "frame"])
def test_a_value_that_is_no_number_is_refused_without_ansi_mode(spark, tmp_path, form):
    source = write(tmp_path, {"f.csv": "user,item,q / 1,a,1 / 1,b,x"}) / "f.csv"
    source = source if form == "csv" else spark.read.csv(str(source), header=True)
    spark.conf.set("spark.sql.ansi.enabled", "false")
    try:
        with pytest.raises(CofollowError, match='"x" cannot be cast'):
            items(spark, source, where="q > 0")
    finally:
        spark.conf.unset("spark.sql.ansi.enabled")


def test_a_frames_source_still_gets_the_condition(spark, tmp_path, monkeypatch):
    plans = []
    monkeypatch.setattr("cofollow.reading.sources.frame_source.batches_of", plans.append)
    source_of(spark, "table", tmp_path)
    options = HistoryOptions(where="code = 'x' AND at > '2024-05-01'")
    frame_source(spark.table("conditions"), options, "", "")
    pushed = plans[0]._jdf.queryExecution().executedPlan().collectLeaves().head().metadata()
    assert re.search(r"GreaterThan\(at,.*EqualTo\(code,x\)", pushed.apply("PushedFilters"))


def test_a_deeply_nested_condition(spark, tmp_path):
    def nested(depth):
        return "(" * depth + "size = 0" + "".join(f" OR size = {n + 10})" for n in range(depth))

    source = source_of(spark, "csv", tmp_path)
    assert items(spark, source, where=nested(100)) == "ac"
    for where in (nested(300), "NOT " * 1000 + "size = 7"):
        with pytest.raises(CofollowError, match="deeper than the limit of 100") as refusal:
            items(spark, source, where=where)
        assert refusal.value.kind == "usage"


def test_a_point_that_may_mark_thousands(job):
    text = "user;item;spend / u;A;1.200 / u;B;5 / v;A;3"
    for words in (("--weight-column", "spend"), ("--where", "spend > 4")):
        with pytest.raises(CofollowError, match="may mark thousands"):
            job("recommend", text, *words)
        job("recommend", text.replace("1.200", "1200"), *words)
