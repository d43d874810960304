"""--by and --level, and what reads their results. The property test has every combination."""

import json
import sqlite3
from contextlib import closing
from datetime import date

import pandas as pd
import pytest

import cofollow
from cofollow import CofollowError
from cofollow.launcher.launching import answer
from support import close_to, rows, stored, write_rows

pytestmark = pytest.mark.usefixtures("here")

LOG = """user,item,store / 1,tea,7 / 1,jam,7 / 2,tea,7 / 2,jam,7 / 3,pot,7
1,tea,10 / 1,pot,10 / 4,tea,10 / 4,pot,10 / 4,jam,10"""


@pytest.fixture
def log(tmp_path):
    return write_rows(tmp_path / "log.csv", LOG)


def test_each_segment_has_its_own_users(command, log, tmp_path):
    record = command("pairs", log, tmp_path / "out", "--by", "store", "--score", "lift")
    assert stored(tmp_path / "out" / "pairs") == [
        (7, "jam", "tea", 2, 2, 2, 1.5),
        (10, "jam", "pot", 1, 1, 2, 1.0),
        (10, "jam", "tea", 1, 1, 2, 1.0),
        (10, "pot", "tea", 2, 2, 2, 1.0),
    ]
    assert stored(tmp_path / "out" / "segments") == [(7, 3), (10, 2)]
    assert (record["segments"], record["leading_rows"][0]["segment"]) == (2, 7)


@pytest.mark.parametrize("form", ["parquet", "csv", "sqlite"])
def test_load_and_show_answer_for_one_segment(command, log, tmp_path, form):
    out = tmp_path / "out"
    command("similar", log, out, "--by", "store", "--format", form)
    run = cofollow.load(out)
    assert run.table()["segment"].unique().sort().to_pylist() == [7, 10]
    assert [run.segment(one).neighbors("tea")[0].account for one in (7, "10")] == ["jam", "pot"]
    assert run.segment(10).suggest(["pot"])[0].account == "tea"
    assert "neither" in (text := answer(["show", str(out), "tea", "jam", "--segment", "7"], False))
    assert "Expected by chance: 1.333" in text  # of that store's three users
    with pytest.raises(CofollowError, match='2 segments. Pick one with --segment.*"7", "10"'):
        answer(["show", str(out), "tea"], False)
    with pytest.raises(CofollowError, match="run.segment"):
        run.neighbors("tea")
    with pytest.raises(CofollowError, match='no segment "8"'):
        run.segment(8)
    with pytest.raises(CofollowError, match="without --by"):
        command("recommend", log, tmp_path / "lists", "--from", out)


def test_sqlite_finds_a_segments_list_by_its_index(command, log, tmp_path):
    command("similar", log, tmp_path / "out", "--by", "store", "--format", "sqlite")
    query = "SELECT neighbor FROM similar WHERE segment = 10 AND account = 'tea' ORDER BY rank"
    with closing(sqlite3.connect(tmp_path / "out" / "result.sqlite")) as database:
        assert database.execute(query).fetchall() == [("pot",)]
        [plan] = database.execute(f"EXPLAIN QUERY PLAN {query}")
    assert "(segment=? AND account=?)" in plan[-1]


def test_the_guard_sees_rows_that_only_change_their_segment(command, log, tmp_path):
    words = ("--by", "store", "--overwrite", "--max-change", 0.5)
    command("pairs", log, tmp_path / "out", *words)
    assert command("pairs", log, tmp_path / "out", *words)["change"]["kept"] == 1
    with pytest.raises(CofollowError, match="75.0% of the earlier"):
        command("pairs", write_rows(log, LOG.replace(",10", ",11")), tmp_path / "out", *words)


@pytest.mark.parametrize(
    ("period", "segments"),
    [
        ("week", ["2020-W53", "2021-W01", "2021-W13"]),
        ("Month", ["2020-12", "2021-01", "2021-04"]),
        ("quarter", ["2020-Q4", "2021-Q1", "2021-Q2"]),
        ("year", ["2020", "2021"]),
    ],
)
def test_segments_of_time(command, tmp_path, period, segments):
    days = ["2020-12-31", "2021-01-03T23:59:59", "2021-01-04", "2021-04-01"]
    lines = [f"1,{item},{day}" for day in days for item in ("tea", "jam")]
    source = write_rows(tmp_path / "log.csv", " / ".join(["user,item,at", *lines]))
    command("pairs", source, tmp_path / "out", "--time-column", "at", "--by", period)
    assert [str(row[0]) for row in stored(tmp_path / "out" / "pairs")] == segments


def test_a_column_that_is_named_as_a_period_is_a_question(command, tmp_path):
    text = "user,item,at,week / 1,tea,2021-01-04,9 / 1,jam,2021-01-04,9"
    job = "pairs", write_rows(tmp_path / "log.csv", text), tmp_path / "out", "--overwrite"
    with pytest.raises(CofollowError, match="pass --by 4.*--ignore-column 4"):
        command(*job, "--time-column", "at", "--by", "week")
    for words, segment in [(("--by", 4), 9), (("--by", "week", "--ignore-column", 4), "2021-W01")]:
        command(*job, "--time-column", "at", *words)
        assert stored(tmp_path / "out" / "pairs")[0][0] == segment


@pytest.mark.parametrize("empty", ["", "NULL"])
def test_a_row_with_no_segment_is_a_bad_row(command, log, tmp_path, empty):
    write_rows(log, f"{LOG} / 5,tea,{empty}")
    with pytest.raises(CofollowError, match="no segment"):
        command("pairs", log, tmp_path / "out", "--by", "store")
    assert command("pairs", log, tmp_path / "out", "--by", "store", "--skip-bad-rows")["rows"] == 4


def test_segments_up_to_the_limit_and_past_it(command, tmp_path):
    def log(count):
        table = pd.DataFrame({"user": 1, "store": range(count)}).merge(
            pd.Series([1, 2], name="item"), "cross"
        )
        table.to_parquet(tmp_path / "log.parquet")
        return tmp_path / "log.parquet"

    assert (
        command("similar", log(100_000), tmp_path / "out", "--by", "store", "--fill")["rows"]
        == 200_000
    )
    with pytest.raises(CofollowError, match="limit of 100,000"):
        command("pairs", log(100_001), tmp_path / "more", "--by", "store")


def test_segments_that_are_people_stay_out_of_the_record(command, tmp_path):
    text = "order_id,item,email / 1,tea,ann@x.org / 1,jam,ann@x.org"
    words = ("--user-column", "order_id", "--by", "email")
    command("pairs", write_rows(tmp_path / "log.csv", text), tmp_path / "out", *words)
    assert all(
        "ann@" not in (tmp_path / "out" / one).read_text() for one in ("run.json", "report.html")
    )


def test_categories_by_segment_and_those_without_one(command, log, tmp_path, capsys):
    kinds = write_rows(tmp_path / "kinds.csv", "id,category / tea,drinks / jam,food")
    command(
        "pairs",
        log,
        tmp_path / "out",
        "--by",
        "store",
        "--level",
        "category",
        "--categories",
        kinds,
    )
    assert stored(tmp_path / "out" / "pairs") == [
        (7, "drinks", "food", 2, 2, 2),
        (10, "drinks", "food", 1, 2, 1),
    ]
    assert "left out 1 account with no category" in capsys.readouterr().out
    assert json.loads((tmp_path / "out" / "run.json").read_text())["users"] == 4
    assert "4 categories" in answer(["show", str(tmp_path / "out")], False)


def test_a_rule_of_one_household_is_left_out_and_a_habit_comes_late(command, tmp_path):
    baskets = [("ann", "kit tea")] * 30 + [("bob", "lime loaf")] * 30 + [("cy", "lime loaf")]
    baskets += (
        [(f"u{one}", "pasta sauce") for one in range(7)]
        + [("", "pasta sauce")] * 2
        + [("di", "pasta")]
    )
    lines = [
        f"{at},{user},{item}" for at, (user, own) in enumerate(baskets) for item in own.split()
    ]
    source = write_rows(tmp_path / "log.csv", " / ".join(["order_id,customer_id,item", *lines]))
    job = "rules", source, tmp_path / "out", "--basket-column", "order_id", "--overwrite"
    leading = command(*job, "--format", "csv")["leading_rows"]
    assert [(row["consequent"], row["users"]) for row in leading] == [
        ("pasta", 9),
        ("sauce", 9),
        ("loaf", 2),
        ("lime", 2),
    ]
    assert leading[2]["sample_size"] == pytest.approx(31**2 / 901)
    assert list(pd.read_csv(next((tmp_path / "out" / "rules").glob("*.csv"))).users) == [9, 9, 2, 2]
    assert command(*job, "--min-users", 1)["rows"] == 6


def test_a_column_that_was_only_left_over_is_not_taken_for_the_households(command, tmp_path):
    text = "order_id,item,till / 1,tea,a / 1,jam,a / 2,tea,a / 2,jam,a"
    record = command(
        "rules",
        write_rows(tmp_path / "log.csv", text),
        tmp_path / "out",
        "--basket-column",
        "order_id",
    )
    assert (record["rows"], "users" in record["leading_rows"][0]) == (2, False)


@pytest.mark.slow
def test_a_dataframe_by_its_dates(spark):
    day = date(2024, 2, 29)
    log = spark.createDataFrame(
        [(1, "tea", day), (1, "jam", day)], "user int, item string, day date"
    )
    assert rows(cofollow.pairs(log, by="day")) == close_to([("2024-02-29", "jam", "tea", 1, 1, 1)])
