"""Empty baskets, columns that hold no accounts, numbers as IDs, and workbooks."""

import zipfile
from datetime import datetime
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import cofollow
from cofollow import CofollowError
from support import read_alone, rows, save_workbook, stored, write_rows

pytestmark = pytest.mark.usefixtures("here")

TEA_AND_JAM = [(["jam"], "tea", 2), (["tea"], "jam", 2)]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (
            "order,tea,jam,rye / 1,1,1,0 / 2,1,1,0 / 3,0,0,0 / 4,0,0,0 / 5,0,0,1",
            "--layout matrix --user-column order",
        ),
        ("tea,jam,rye / 1,1,0 / 1,1,0 /  / 0,0,0 / ,, / 0,0,0 / 0,0,1", "--layout matrix"),
        ("1 tea jam / 2 tea jam / 3 / 4 / 4 / 5 rye / 1", "--layout lists"),
        ("user,items / 1,tea|jam / 2,tea|jam / 3, / 4,[] / 5,rye", "--list-separator |"),
        (
            " / ".join(['{"items": ["tea", "jam"]}', '{"items": []}'] * 2 + ['{"items": ["rye"]}']),
            "",
        ),
    ],
)
def test_a_row_that_lists_no_account_counts_among_the_users(job, small, text, words):
    found = job("rules", text, *words.split(), columns=6)
    assert found == [(*rule, 0.4, 1, 2.5) for rule in TEA_AND_JAM]
    assert job("rules", text, *words.split(), "--min-support", 0.5) == []


def test_an_empty_row_has_a_time_and_a_list(job):
    text = "user,items,day / 1,tea|jam,2024-05-02 / 2,,2024-05-02 / 3,,2024-01-01 / 4,,2024-05-01"
    words = "--list-separator", "|", "--time-column", "day", "--recent", "30d"
    assert {row[0] for row in job("recommend", text, *words, "--fill")} == {2, 3, 4}
    assert (job.record["users"], job.record["coverage"]["fillers"]) == (3, 3)


def test_a_task_may_have_only_empty_rows(job, small):
    text = " / ".join([*map(str, range(1000, 1400)), "1 5 6"])
    assert job("pairs", text, "--layout", "lists", "--significance", 1) == [(5, 6, 1)]
    assert (job.record["users"], job.record["accounts"]) == (401, 2)


def test_the_header_of_baskets_is_no_title(second_try):
    text = "items / tea,jam / tea,rye / jam,rye / jam,tea / oats,tea"
    expected = [("jam", "rye", 1), ("jam", "tea", 2), ("oats", "tea", 1), ("rye", "tea", 1)]
    assert second_try("pass --layout baskets", "pairs", text, "--header") == expected


def test_a_title_above_rows_costs_no_row(job):
    assert job("pairs", "My follows / 1,10 / 1,20 / 2,10", "--header") == [(10, 20, 1)]


def test_a_price_is_not_the_user(job):
    text = "time,product,price / 2024-05-01 10:00,tea,2 / 2024-05-01 10:01,jam,3"
    text += " / 2024-05-01 10:02,rye,2 / 2024-05-01 11:00,oats,2"
    words = "--account-column product --time-column time --session-gap 5min".split()
    expected = [("jam", "rye", 1), ("jam", "tea", 1), ("rye", "tea", 1)]
    assert job("pairs", text, *words) == expected
    with pytest.raises(CofollowError, match="cannot tell the user"):
        job("pairs", text, *words[:4])
    text = text.replace("price", "till,price").replace(",2 ", ",a,2 ").replace(",3 ", ",b,3 ")
    with pytest.raises(CofollowError, match="--ignore-column for the rest"):
        job("pairs", text.replace("price", "card"), *words)
    assert job("pairs", text, *words, "--ignore-column", "till") == expected


def test_a_shops_traffic_source_is_not_the_user(job):
    with pytest.raises(CofollowError, match="cannot tell the user"):
        job("pairs", "source,who,product / web,a,tea / web,b,jam", "--header")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (
            "Item(s),Item 1,Item 2,Item 3 / 2,tea,jam, / 2,tea,jam, / 3,tea,rye,oats / 1,rye,,",
            "--header --layout baskets",
        ),
        (
            "day,first,second / 2024-05-01,tea,jam / 2024-05-01,jam,tea / 2024-05-02,rye,",
            "--header --layout baskets",
        ),
        (
            "order,year,tea,jam,total / 1,2024,1,1,7.5 / 2,2024,1,1,7.5 / 3,2024,0,1,3.0",
            "--layout matrix --user-column order",
        ),
        ("sold,tea,jam / 2024-05-01,1,1 / 2024-05-01,1,1 / 2024-05-02,0,1", "--layout matrix"),
        ("tea,jam,total / 2,1,7 / 1,3,9 / 0,2,4", "--layout matrix"),
    ],
)
def test_a_column_that_holds_no_accounts(second_try, text, words):
    assert second_try("accept odd-column", "rules", text, *words.split()) == TEA_AND_JAM


def test_quantities_in_a_matrix_and_an_index_beside_baskets_raise_no_doubt(job):
    text = "tea,jam,rye / 2,1,0 / 1,1,0 / 0,0,1"
    assert job("rules", text, "--layout", "matrix") == TEA_AND_JAM
    assert (
        job("rules", ",0,1 / 0,tea,jam / 1,jam,tea / 2,rye,", "--layout", "baskets") == TEA_AND_JAM
    )


def test_baskets_that_share_a_value_are_not_merged_unasked(frame):
    baskets = [(0, ["tea", "jam"]), (0, ["tea", "jam"]), (0, ["tea", "rye"])]
    table = frame(baskets, "id int, items array<string>")
    with pytest.raises(CofollowError, match="layout='baskets', account_column='items'$"):
        cofollow.rules(table, min_support=0.5)
    found = cofollow.rules(table, min_support=0.5, layout="baskets", account_column="items")
    assert [row[:3] for row in rows(found)] == TEA_AND_JAM


def test_a_sparse_pandas_table(spark):
    cells = pd.DataFrame({"jam": [1, 1, 0], "rye": [0, 0, 1], "tea": [1, 1, 0]}).astype(bool)
    found = cofollow.rules(cells.astype(pd.SparseDtype(bool, False)), layout="matrix")
    assert [row[:3] for row in rows(found)] == TEA_AND_JAM


@pytest.mark.parametrize("kind", [pa.float32(), pa.float64(), pa.decimal128(10, 2)])
def test_whole_numbers_of_any_type_are_ids(spark, tmp_path, kind):
    def read(*accounts):
        typed = pa.array([x and Decimal(x) for x in accounts], pa.decimal128(30, 2)).cast(kind)
        pq.write_table(pa.table({"user": typed[:1].take([0] * len(typed)), "item": typed}), path)
        return cofollow.read_follows(spark, path)

    path = tmp_path / "f.parquet"
    found = read("7", "-20")
    assert (found.dtypes[1][1], rows(found)) == ("bigint", [(7, -20), (7, 7)])
    with pytest.raises(CofollowError, match="1 with a float for an ID that is not whole"):
        read("7", "7.5")
    with pytest.raises(CofollowError, match="1 with no item"):
        read("7", None)


@pytest.mark.parametrize(("kind", "value"), [(pa.float32(), 2.0**24), (pa.float64(), 2.0**53)])
def test_a_float_that_may_have_lost_digits_is_no_id(tmp_path, kind, value):
    items = pa.array([[1.0, value - 1], [value]], pa.list_(kind))
    pq.write_table(pa.table({"user": [1, 2], "items": items}), path := tmp_path / "f.parquet")
    follows, stats = read_alone(path, skip_bad_rows=True)
    assert (follows, stats.bad.total()) == ({("1", "1"), ("1", str(int(value) - 1))}, 1)


class TestWorkbooks:
    HEADER = ("Customer", "Product", "When", "Price")
    MAY = [(1, "007", datetime(2024, 5, 1, 9), 1.5), (1, ' a, "b" ', datetime(2024, 5, 2), 2)]
    JUNE = [(1, 85123, datetime(2024, 6, 1), 3), (2, "two\nlines", datetime(2024, 6, 2), None)]

    @pytest.mark.parametrize("place", ["", "viewfs://remote"])
    def test_sheets_with_one_header_are_read_together(self, spark, tmp_path, place):
        sheets = {"May": [["Sales"], [], self.HEADER, *self.MAY], "June": [self.HEADER, *self.JUNE]}
        save_workbook(tmp_path / "orders.xlsx", **sheets, empty=[])
        (tmp_path / "~$orders.xlsx").write_text("Excel's lock")
        accounts = [(1, "007"), (1, "85123"), (1, 'a, "b"'), (2, "two lines")]
        assert rows(cofollow.read_follows(spark, f"{place}{tmp_path}")) == accounts
        where = "`When` > '2024-05-01 10:00' AND Price < 2.5"
        assert (
            rows(cofollow.read_follows(spark, f"{place}{tmp_path}", where=where)) == accounts[2:3]
        )

    def test_sheets_that_differ_stop_the_run(self, tmp_path):
        path = save_workbook(tmp_path / "f.xlsx", May=[self.HEADER, *self.MAY], Notes=[["a", "b"]])
        with pytest.raises(CofollowError, match='sheets "May" and "Notes" have different headers'):
            read_alone(path)

    def test_a_bad_row_is_given_by_its_row(self, tmp_path):
        path = save_workbook(tmp_path / "f.xlsx", May=[[], self.HEADER, *self.MAY, [], (3, None)])
        with pytest.raises(CofollowError, match="the first being line 6"):
            read_alone(path)

    def test_long_numbers_have_lost_digits_unless_they_are_text(self, command, tmp_path):
        long_ids = [1234567890123456789, 1234567890123456788]
        for spell, name in ((str, "text"), (int, "numbers")):
            lines = [("user", "item"), *((1, spell(one)) for one in long_ids)]
            save_workbook(tmp_path / f"{name}.xlsx", sheet=lines)
        command("pairs", tmp_path / "text.xlsx", tmp_path / "out")
        assert stored(tmp_path / "out" / "pairs")[0][:2] == tuple(long_ids[::-1])
        with pytest.raises(CofollowError, match="accept float-ids"):
            command("stats", tmp_path / "numbers.xlsx")

    def test_one_past_the_limit_is_refused_unopened(self, tmp_path, monkeypatch):
        path = save_workbook(tmp_path / "f.xlsx", May=[self.HEADER, *self.MAY])
        with zipfile.ZipFile(tmp_path / "far.xlsx", "w") as archive:
            archive.writestr("xl/worksheets/sheet1.xml", '<dimension ref="A1:XFD1048576"/>')
        with pytest.raises(CofollowError, match="cells in a sheet"):
            read_alone(tmp_path / "far.xlsx")
        monkeypatch.setattr("cofollow.reading.sources.workbooks.LARGEST_WORKBOOK", 1000)
        with pytest.raises(CofollowError, match="1 kB, unpacked") as refusal:
            read_alone(path)
        assert refusal.value.kind == "over_budget"

    def test_a_damaged_one(self, tmp_path):
        whole = save_workbook(tmp_path / "f.xlsx", May=[self.HEADER, *self.MAY]).read_bytes()
        at = whole.index(b"xl/worksheets/sheet1.xml") + 40
        for content in (whole[:-30], whole[:at] + bytes(30) + whole[at + 30 :], b"1,2"):
            (tmp_path / "f.xlsx").write_bytes(content)
            with pytest.raises(CofollowError, match="damaged"):
                read_alone(tmp_path / "f.xlsx")
        (old := write_rows(tmp_path / "f.xls", "")).write_bytes(b"\xd0\xcf\x11\xe0\xa1")
        with pytest.raises(CofollowError, match="Save it as .xlsx"):
            read_alone(old)
