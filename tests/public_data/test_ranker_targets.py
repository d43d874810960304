"""The learned ranker against published figures. Each test skips where its files are absent."""

import shutil

import pandas as pd
import pytest

from support import public

pytestmark = [pytest.mark.quality, pytest.mark.usefixtures("here")]
IN_ORDER = ("--sequence", "--order-column", "step")


def learned_and_plain(command, *words):
    record = command("evaluate", *words, "--learn")
    assert record["warnings"] == []
    assert record["ranker_margin"]["high"] >= 0  # it is never worse beyond noise
    return record["metrics"][:2]


@pytest.mark.parametrize(
    ("name", "plain_ndcg", "hit_rate", "ndcg"),
    [("beauty", 0.059, 0.110, 0.069), ("toys", 0.070, 0.124, 0.080)],
)
def test_the_next_review(command, name, plain_ndcg, hit_rate, ndcg):
    source = public(f"amazon-sequences/{name}.csv.gz")
    learned, plain = learned_and_plain(command, source, *IN_ORDER, "--holdout", "last")
    assert plain["ndcg"] >= plain_ndcg
    assert (learned["hit_rate"] >= hit_rate, learned["ndcg"] >= ndcg) == (True, True)


def test_the_next_click(command):
    train, histories, test = (
        public(f"diginetica/{name}.csv.gz") for name in ("train", "histories", "test")
    )
    words = ("--test", test, "--histories", histories, "--repeats", "--top", 20)
    learned, _ = learned_and_plain(command, train, *IN_ORDER, *words)
    assert (learned["hit_rate"] > 0.547, learned["mrr"] > 0.192) == (True, True)


def test_places_without_an_order(command):
    train, test = (public(f"gowalla-lightgcn/{name}.txt.gz") for name in ("train", "test"))
    words = ("--layout", "lists", "--separate-ids", "--test", test, "--top", 20)
    assert learned_and_plain(command, train, *words)[0]["recall"] >= 0.193


@pytest.mark.parametrize("chosen", [["--recent", "14d"], ["--recent", "60d", "--repeats"]])
def test_a_small_shop_loses_no_more_than_the_manual_says(command, chosen):
    words = ["--user-column", "CustomerID", "--account-column", "StockCode", "--fill", *chosen]
    words += ["--where", "Quantity > 0 AND CustomerID IS NOT NULL", "--half-life", "90d"]
    words += ["--time-column", "InvoiceDate", "--test-from", "2011-11-09"]
    learned, plain = learned_and_plain(
        command, public("online-retail/online-retail.csv.gz"), *words
    )
    assert learned["recall"] > 0.965 * plain["recall"]


def test_three_actions_lose_nothing(command, tmp_path):
    for action in ("view", "cart", "buy"):
        (tmp_path / f"action={action}").mkdir()
        shutil.copy(public(f"taobao-3-actions/{action}.csv.gz"), tmp_path / f"action={action}")
    words = ["--action-column", "action", "--target-action", "buy"]
    words += ["--test", public("taobao-3-actions/test.csv.gz")]
    learned, plain = learned_and_plain(command, tmp_path, *words)
    assert learned["recall"] > plain["recall"]


def next_basket(command, source, *words):
    """The recall of the ranker, of the plain list, and of each user's most frequent accounts."""
    words += ("--separate-ids", "--holdout", "last", "--repeats", "--fill", "--learn")
    found = {row["model"]: row["recall"] for row in command("evaluate", source, *words)["metrics"]}
    print(found)
    return found["rp3 + ranker"], found["rp3"], found["buy again"]


def test_the_next_basket_at_a_grocer(command):
    source = public("ta-feng/baskets.csv.gz")
    learned, plain, frequent = next_basket(command, source, "--order-column", "step")
    assert learned > plain >= 0.153 > frequent >= 0.127


def test_the_next_basket_of_simulated_households(command):
    source = public("complete-journey/transactions.parquet")
    words = ["--user-column", "household_id", "--item-column", "product_id"]
    words += ["--accept", "returns"]  # every row counts, also the 0.6% with a quantity of 0
    learned, plain, frequent = next_basket(
        command, source, *words, "--time-column", "transaction_timestamp"
    )
    assert learned >= plain >= 0.155 > frequent >= 0.140


def test_a_wholesalers_next_day_of_orders(command, tmp_path):
    rows = pd.read_csv(public("online-retail/online-retail.csv.gz"), dtype=str)
    rows = rows[rows.Quantity.astype(int) > 0].dropna(subset="CustomerID")
    rows["day"] = pd.to_datetime(rows.InvoiceDate).dt.normalize()
    rows[["CustomerID", "StockCode", "day"]].to_parquet(tmp_path / "days.parquet", index=False)
    words = ["--user-column", "CustomerID", "--item-column", "StockCode", "--time-column", "day"]
    learned, plain, frequent = next_basket(command, tmp_path / "days.parquet", *words)
    assert learned >= plain >= 0.198 > frequent >= 0.186
