"""The page's table of the result: it sorts, filters, pages and saves."""

import pandas as pd
import pytest

from pages import DESKTOP, PHONE, number, run_printed, saved_rows, searched, shown_rows
from support import ROOT, public, stored, write_rows

pytestmark = pytest.mark.slow

GROCERY = ROOT / "examples" / "grocery.csv"
RETAIL = "--item-column", "StockCode", "--where", "Quantity > 0", "--name-column", "Description"
RETAIL += "--basket-column", "InvoiceNo", "--max-basket", 100


def heading(page, text):
    return page.locator("#rows .tabulator-col").get_by_role("button", name=text, exact=True)


def filter_by(page, name, text):
    page.get_by_label(f"Filter by {name}", exact=True).press_sequentially(text)


@pytest.mark.parametrize("size", [DESKTOP, PHONE])
def test_it_filters_by_segment_and_sorts_and_pages_by_keyboard(report, tmp_path, size):
    words = "--basket-column", "order_id", "--by", "store", "--score", "lift"
    page, _ = report("pairs", *words, source=GROCERY, size=size)
    pairs = pd.read_parquet(tmp_path / "out" / "pairs").query("segment == 'beach' and count >= 5")
    filter_by(page, "store", "beach")
    filter_by(page, "orders", "5")
    length = len(shown_rows(page))
    heading(page, "lift").press("Enter")
    assert page.inner_text("#shown").startswith(f"{len(pairs)} of ")
    lifts = sorted(pairs.lift, reverse=True)
    assert [number(row[-1]) for row in shown_rows(page)] == lifts[:length]
    page.get_by_role("button", name="Next Page").press("Enter")
    assert [number(row[-1]) for row in shown_rows(page)] == lifts[length : 2 * length]
    heading(page, "with product").press("Enter")
    assert [row["with product"] for row in saved_rows(page)] == sorted(pairs.account_b)
    page.click("#all-rows")
    shown_rows(page)
    assert page.inner_text("#shown").startswith("All ")


def test_saved_text_is_no_formula(report, tmp_path):
    source = write_rows(tmp_path / "log.csv", 'user,item / 1,=1+1 / 1,"a,""b" / 1,-5')
    page, _ = report("pairs", source=source)
    ids = {cell for row in saved_rows(page) for cell in list(row.values())[:2]}
    assert ids == {"'=1+1", 'a,"b', "-5"}


def test_a_result_past_the_pages_bytes_is_cut_between_lists(report, tmp_path, monkeypatch):
    monkeypatch.setattr("cofollow.report.packing.PAGE_BYTES", 4000)
    page, record = report("similar")
    held = saved_rows(page)
    assert (len(held) % 10, 0 < len(held) < record["rows"]) == (0, True)
    assert f"holds the strongest {len(held)} of the {record['rows']} rows" in page.inner_text(
        "#cut"
    )
    assert "neighbor" in run_printed(page.inner_text("#cut code"), tmp_path / "out")


@pytest.mark.parametrize(
    ("name", "words"),
    [("pairs", ()), ("similar", ("--top", 200)), ("rules", ("--min-count", 1, "--max-length", 2))],
)
def test_the_driver_spells_out_only_so_many_long_ids(report, tmp_path, monkeypatch, name, words):
    """All the rows would fit the page, which has each ID once, but not the driver's memory."""
    monkeypatch.setattr("cofollow.output.writer._HEAD_ROW_BYTES", 1)
    lines = [f"u{user},{item:x>4096}" for user in range(2) for item in range(160)]
    source = write_rows(tmp_path / "log.csv", " / ".join(["user,item", *lines]))
    page, record = report(name, *words, source=source)
    assert f"of the {record['rows']:,} rows" in page.inner_text("#cut")


def test_the_commands_of_an_evaluation_and_of_coincidences_run(report, tmp_path):
    page, _ = report("evaluate")
    assert "Wrote" in run_printed(page.text_content("pre").replace("OUTPUT", "lists"), tmp_path)
    source = write_rows(tmp_path / "log.csv", "user,item / 1,tea / 1,jam / 1,pot / 2,tea / 2,jam")
    page, _ = report("pairs", "--overwrite", source=source)
    assert "Wrote 1 row" in run_printed(page.text_content("pre").replace("OUTPUT", "few"), tmp_path)


def test_a_shops_rules_sort_and_filter_by_either_side(report, tmp_path):
    page, _ = report("rules", *RETAIL, source=public("online-retail/online-retail.csv.gz"))
    rules = pd.read_parquet(tmp_path / "out" / "rules")
    is_if = rules.antecedent_name.map(" ".join).str.contains("TEACUP")
    is_then = rules.consequent_name.str.contains("TEACUP")
    page.fill("#search", "teacup")
    heading(page, "lift").click()
    assert [number(row["lift"]) for row in saved_rows(page)] == sorted(
        rules[is_if | is_then].lift, reverse=True
    )
    filter_by(page, "then", "teacup")
    filter_by(page, "confidence", "80")
    assert len(saved_rows(page)) == (is_then & (rules.confidence >= 0.8)).sum() > 0
    assert shown_rows(page)[0][2].endswith("%")


def test_every_name_of_a_shop_gives_its_own_product_on_a_full_page(report, tmp_path):
    page, record = report("pairs", *RETAIL, source=public("online-retail/online-retail.csv.gz"))
    assert "holds the strongest 300,000 of" in page.inner_text("#cut")
    assert (tmp_path / "out" / "report.html").stat().st_size < 10**7
    accounts = pd.DataFrame(
        stored(tmp_path / "out" / "accounts"), columns=["id", "n", "name"]
    ).dropna()
    sharing = accounts.groupby(accounts.name.str.strip()).id.transform("size")
    page.evaluate("held.length = 100")  # the rows of 3,800 accounts take a minute to find
    found = searched(page, accounts.name)
    for (status, chosen), key, others in zip(found, accounts.id, sharing, strict=True):
        assert (
            f"({key}): " in chosen if others == 1 else status.startswith(f"{others} products have")
        )
