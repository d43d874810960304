"""A daily job reads only its window, and gets what it would from every row."""

import random
from datetime import datetime, timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from cofollow import CofollowError
from oracle import Oracle
from support import quick_if, stored

pytestmark = pytest.mark.usefixtures("here")

START = datetime(2024, 1, 1)
SPELLINGS = {
    "timestamps": lambda times: pa.array(times, pa.timestamp("s")),
    "nanoseconds": lambda times: pa.array(times, pa.timestamp("ns", "UTC")),
    "epoch": lambda times: pa.array(times, pa.timestamp("ms")).cast(pa.int64()),
    "dates": lambda times: pa.array([one.date() for one in times]),
    "text": lambda times: pa.array([str(one.date()) for one in times]),
}


def write_days(folder, spell=SPELLINGS["timestamps"], days=6):
    """Two days to a file, and a row group for each. Returns the rows of each day."""
    chance, log = random.Random(1), []
    for day in range(days):
        log.append([(chance.randrange(900), chance.randrange(9) + day) for _ in range(1100)])
    folder.mkdir()
    for first in range(0, days, 2):
        users, items = zip(*log[first], *log[first + 1], strict=True)
        times = spell([START + timedelta(first + at // 1100) for at in range(2200)])
        table = pa.table({"user": users, "item": items, "at": times})
        pq.write_table(table, folder / f"{first}.parquet", row_group_size=1100)
    return log


def damage(path, group):
    """Its rows, but not the footer."""
    start = pq.read_metadata(path).row_group(group).column(0).dictionary_page_offset
    with path.open("r+b") as file:
        file.seek(start + 1)
        file.write(b"\xff" * 40)


def pairs_of(days):
    return Oracle([row for day in days for row in day]).pairs()


@pytest.mark.parametrize("spelling", quick_if(SPELLINGS, lambda name: name == "timestamps"))
def test_row_groups_outside_the_window_are_never_read(command, tmp_path, spelling):
    log = write_days(tmp_path / "in", SPELLINGS[spelling])
    damage(tmp_path / "in" / "0.parquet", 0)
    damage(tmp_path / "in" / "2.parquet", 0)
    words = ["pairs", tmp_path / "in", tmp_path / "out", "--overwrite", "--time-column", "at"]
    record = command(*words, "--since", "2024-01-04", "--until", "2024-01-06")
    assert stored(tmp_path / "out" / "pairs") == pairs_of(log[3:5])
    assert (record["rows_read"], record["removed"]) == (6600, {"time_rows": 4400})
    record = command(*words, "--recent", "2d")
    assert stored(tmp_path / "out" / "pairs") == pairs_of(log[3:])
    assert record["oldest"].startswith("2024-01-01")
    with pytest.raises(CofollowError, match="cannot be read"):  # histories need every row
        command("recommend", *words[1:], "--recent", "2d")


@pytest.mark.slow
def test_now_is_the_newest_row_that_is_kept_whatever_the_statistics_say(command, tmp_path):
    log = write_days(tmp_path / "in")
    words = ["pairs", tmp_path / "in", tmp_path / "out", "--overwrite", "--time-column", "at"]
    command(*words, "--recent", "3d", "--where", "at < '2024-01-06'")
    assert stored(tmp_path / "out" / "pairs") == pairs_of(log[1:5])
    stray = pa.table({"user": [1], "item": [1], "at": [datetime(2042, 1, 1)]})
    pq.write_table(stray, tmp_path / "in" / "stray.parquet")
    with pytest.raises(CofollowError, match="all but 1 row end by 2024-01-06"):
        command(*words, "--recent", "2d")


def test_an_old_row_without_its_user_is_still_a_bad_row(command, tmp_path):
    write_days(tmp_path / "in")
    old = pa.table({"user": [1, None], "item": [1, 2], "at": [START] * 2})
    pq.write_table(old, tmp_path / "in" / "old.parquet")
    with pytest.raises(CofollowError, match="1 with no user"):
        command("stats", tmp_path / "in", "--time-column", "at", "--recent", "2d")


@pytest.mark.slow
def test_a_folders_day_skips_text_and_a_table_skips_by_itself(spark, command, tmp_path):
    for day, lines in (("01", '1,"a'), ("02", "1,a\n1,b")):
        (tmp_path / "text" / f"day=2024-01-{day}").mkdir(parents=True)
        (tmp_path / "text" / f"day=2024-01-{day}" / "0.csv").write_text(f"user,item\n{lines}")
    command(
        "pairs",
        tmp_path / "text",
        tmp_path / "one",
        "--time-column",
        "day",
        "--since",
        "2024-01-02",
    )
    assert stored(tmp_path / "one" / "pairs") == [("a", "b", 1, 1, 1)]
    log = write_days(tmp_path / "in", lambda times: pa.array(times, pa.timestamp("us", "UTC")))
    spark.read.parquet(str(tmp_path / "in")).createOrReplaceTempView("log")
    damage(tmp_path / "in" / "2.parquet", 0)
    command("pairs", "table:log", tmp_path / "two", "--time-column", "at", "--since", "2024-01-04")
    assert stored(tmp_path / "two" / "pairs") == pairs_of(log[3:])
