"""--xlsx, as openpyxl reads it."""

import openpyxl
import pytest

from oracle import Oracle
from support import ROOT, random_edges, stored, write_edges, write_rows

pytestmark = pytest.mark.usefixtures("here")


def sheets(output):
    return openpyxl.load_workbook(output / "result.xlsx").worksheets


def test_ids_keep_their_zeros_and_digits_and_no_text_runs(command, tmp_path):
    skus = ["007", "12345678901234567890", "=1+1"]
    lines = [f"{order},{order},{sku}" for order in (1, 2) for sku in skus]
    source = write_rows(tmp_path / "log.csv", " / ".join(["order_id,customer_id,sku", *lines]))
    names = write_rows(tmp_path / "names.csv", "sku,name / 007,{=SUM(1)} / =1+1,http://x.invalid")
    words = "--basket-column", "order_id", "--names", names, "--max-length", 2, "--xlsx"
    command("rules", source, tmp_path / "out", *words)
    result, about = sheets(tmp_path / "out")
    header, *rows = result.values
    assert header == (
        *("if", "then", "confidence", "lift", "orders", "support", "customers", "sample size"),
        *("if ID", "then ID"),
    )
    assert rows[0] == ("{=SUM(1)}", skus[1], 1, 1, 2, 1, 2, 2, "007", skus[1])
    assert {row[0] for row in rows} == {"{=SUM(1)}", skus[1], "http://x.invalid"}
    assert {cell.data_type for row in result for cell in row} == {"s", "n"}
    assert (result["C2"].number_format[-1], result.auto_filter.ref) == ("%", "A1:J7")
    assert about["A1"].value == "Which SKUs lead to which?"


def test_past_the_rows_of_a_sheet_it_has_the_strongest_and_says_so(command, tmp_path, monkeypatch):
    monkeypatch.setattr("cofollow.job.SHEET_ROWS", 25)
    edges = random_edges(1, 300, 60, 1500)
    record = command("pairs", write_edges(tmp_path / "f.csv", edges), tmp_path / "out", "--xlsx")
    result, about = sheets(tmp_path / "out")
    oracle = Oracle(edges)
    best = sorted((oracle.score("llr", a, b) for a, b, *_ in oracle.pairs()), reverse=True)
    found = [oracle.score("llr", int(row[0]), int(row[1])) for row in list(result.values)[1:]]
    assert (found, result.title) == (pytest.approx(best[:25]), "The strongest 25 rows")
    assert f"has {record['rows']:,} rows" in about["A3"].value


@pytest.mark.parametrize(
    ("name", "table", "words"),
    [
        ("similar", "similar", ("--by", "month", "--time-column", "day", "--fill")),
        ("recommend", "recommendations", ("--format", "sqlite")),
        pytest.param("stats", "accounts", (), marks=pytest.mark.slow),
        pytest.param("groups", "groups", (), marks=pytest.mark.slow),
        pytest.param(
            "overlap", "overlap", ("--like", "p01", "--like", "p02"), marks=pytest.mark.slow
        ),
    ],
)
def test_it_has_every_row_and_is_replaced_with_the_result(command, tmp_path, name, table, words):
    job = name, ROOT / "examples" / "orders.csv", tmp_path / "out", "--user-column", "customer_id"
    command(*job, *words, "--xlsx")
    header, *rows = sheets(tmp_path / "out")[0].values
    command(*job, *(words if "--format" not in words else ()), "--overwrite")
    expected = stored(tmp_path / "out" / table)
    assert (len(rows), len(header)) == (len(expected), len(expected[0]))
    assert {str(row[-1]) for row in rows} == {str(row[-1]) for row in expected}
    assert not (tmp_path / "out" / "result.xlsx").exists()
