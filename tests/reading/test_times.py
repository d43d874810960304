"""Times as they are spelt, and a now that stray rows cannot move."""

import re
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import cofollow
from cofollow import CofollowError
from cofollow.common.day_order import DayOrder
from cofollow.common.times import NO_TIME, read_times
from cofollow.options.reading import HistoryOptions
from support import read_alone, rows, stored

MOMENT = int(datetime(2021, 1, 5, 9, 30, tzinfo=UTC).timestamp()) * 10**6


def write_log(path, log):
    path.write_text("user,item,at\n" + "".join(f"{user},{item},{at}\n" for user, item, at in log))
    return path


@pytest.mark.parametrize(
    ("values", "spelling", "later"),
    [
        ([202101050930, 20210105093000, 20210105093059999], None, [0, 0, 59_999_000]),
        (["202101050930", "20210105093001", "20210230093000"], None, [0, 10**6, None]),
        (["2021-01-05 09:30:00 UTC", "2021-01-05 09:30:01.250000 UTC"], None, [0, 1_250_000]),
        (["05.01.2021 09:30:00", "05.01.2021 09:30:00.5"], "%d.%m.%Y %H:%M:%S", [0, 500_000]),
        ([19756078, 20111225], "%s", [19756078 * 10**6 - MOMENT, 20111225 * 10**6 - MOMENT]),
    ],
)
def test_digits_zones_and_fractions(values, spelling, later):
    expected = [NO_TIME if one is None else MOMENT + one for one in later]
    assert read_times(pa.array(values), spelling, False, DayOrder()).tolist() == expected


@pytest.mark.parametrize(
    ("text", "spelling"),
    [
        *(
            (one, None)
            for one in (MOMENT // 10**6, MOMENT // 1000, "20210105093000", "Jan 5, 2021 09:30")
        ),
        *((one, "%d/%m/%Y %H:%M") for one in ("05/01/2021 09:30", "2021-01-05T09:30")),
    ],
)
def test_a_window_is_given_as_the_column_gives_it(text, spelling):
    assert HistoryOptions(time_column="at", time_format=spelling, since=text).window()[0] == MOMENT


@pytest.mark.parametrize("text", ["05/01/2021", "2021", "soon"])
def test_a_window_that_is_no_time_or_could_be_two(text):
    with pytest.raises(CofollowError, match="is not a time"):
        HistoryOptions(time_column="at", until=text)


def test_the_summary_gives_the_span_of_the_times(command, tmp_path, capsys):
    log = [(1, "tea", 20210105093000), (1, "jam", 20210105093000)]
    source = write_log(
        tmp_path / "f.csv", [*log, (2, "tea", 20211020101500), (2, "oats", 20211021101500)]
    )
    command("pairs", source, tmp_path / "out", "--time-column", "at", "--recent", "30d")
    assert stored(tmp_path / "out" / "pairs") == [("oats", "tea", 1, 1, 1)]
    assert (
        "from 2021-01-05T09:30:00 to 2021-10-21T10:15:00 UTC, and now is 2021-10-21"
        in capsys.readouterr().out
    )


def test_times_past_the_year_2262(tmp_path):
    times = pa.array([datetime(2024, 1, 1), datetime(9999, 12, 31)])
    table = pa.table({"user": [1, 1], "item": ["a", "b"], "at": times})
    pq.write_table(table, tmp_path / "f.parquet", use_deprecated_int96_timestamps=True)
    assert read_alone(tmp_path / "f.parquet", time_column="at", until="2025-01-01")[0] == {
        ("1", "a")
    }
    far = pa.array([0, 576_000_000_000_000], pa.timestamp("ms"))
    pq.write_table(table.set_column(2, "at", far), tmp_path / "f.parquet")
    with pytest.raises(CofollowError, match="outside the years 1 to 9999"):
        read_alone(tmp_path / "f.parquet", time_column="at")


MAY = [(1, "a", 1), (1, "b", 2), (2, "a", 3), (2, "c", 5), (3, "b", 8), (3, "c", 9)]
MAY = [(user, item, f"2024-05-0{day}") for user, item, day in MAY]


@pytest.mark.slow
def test_one_row_from_a_wrong_clock(command, tmp_path):
    def lists(log, *words):
        source, output = write_log(tmp_path / "f.csv", log), tmp_path / "out"
        words += ("--score", "rp3")  # by which a user of another account changes no score
        record = command("recommend", source, output, "--overwrite", "--time-column", "at", *words)
        return stored(output / "recommendations"), " ".join(record["warnings"])

    clean, _ = lists(MAY, "--recent", "30d")
    with pytest.raises(CofollowError, match="newest time is 2042-05-01.*--until") as refusal:
        lists([*MAY, (9, "z", "2042-05-01")], "--recent", "30d")
    until = re.search(r"--until (\S+)\.$", str(refusal.value))[1]
    assert (
        lists([*MAY, (9, "z", "2042-05-01")], "--recent", "30d", "--until", until)[0] == clean != []
    )
    bot = [(9, item, "2030-01-01") for item in "xyz"]
    assert lists([*MAY, *bot], "--recent", "30d", "--max-follows", 2)[0] == clean
    found, warning = lists([*MAY, (9, "z", "9999-12-31")], "--half-life", "3d")
    assert (found, "9999-12-31" in warning) == (lists(MAY, "--half-life", "3d")[0], True)


def test_no_age_is_too_great_to_rank_by(spark):
    """The others pair each item with its successor. User 0 had four, weeks apart."""
    log = [(f"u{item}", one, 100) for item in (10, 20, 30, 40) for one in (item, item + 1)]
    log += [("u0", 30, 0), ("u0", 10, 20), ("u0", 40, 20.1), ("u0", 20, 50)]
    users, items, days = zip(*log, strict=True)
    table = pa.table({"user": users, "item": items, "at": [1e9 + day * 86_400 for day in days]})
    found = rows(cofollow.recommend(table, time_column="at", half_life="1h", only_users=["u0"]))
    assert [(row[2], row[4]) for row in found] == [(21, 20), (41, 40), (11, 10), (31, 30)]
    assert found[1][3] / found[2][3] == pytest.approx(2**2.4)
