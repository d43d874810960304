"""An export is run with no flags. The command that its refusal prints gives the right counts."""

import csv
import json
import random
import shlex
import subprocess
from collections import Counter, defaultdict
from itertools import combinations

import pandas as pd
import pytest

import cofollow
from cofollow import CofollowError
from support import SUBMIT, offered, save_workbook, stored, write_rows

PRODUCTS = ["Thé vert", "Jam, plum", "Rye", "Oats", "Figs", "Salt", "Oil"]


def made_up_lines():
    """Order, customer, product and quantity. Some orders are guests', and some lines returns."""
    chance, lines = random.Random(1), []
    for order in range(1001, 1061):
        customer = None if order % 7 == 0 else chance.randrange(500, 520)
        for product in chance.sample(PRODUCTS, chance.randint(1, 4)):
            lines.append((order, customer, product, chance.choice([1, 1, 1, 2, 3, -1])))
    return lines


LINES = made_up_lines()
SOLD = [line for line in LINES if line[3] > 0]
FRAME = pd.DataFrame(LINES, columns=["InvoiceNo", "CustomerID", "StockCode", "Quantity"])
BASKETS = defaultdict(list)
for line in SOLD:
    BASKETS[line[0]].append(line[2])
PAIRS = Counter(pair for own in BASKETS.values() for pair in combinations(sorted(own), 2))


def save(path, rows, encoding="utf-8", **dialect):
    with path.open("w", encoding=encoding, newline="") as file:
        csv.writer(file, **dialect).writerows(rows)


def mail(customer):
    return customer and f"c{customer}@example.com"


def shopify_rows(status=lambda order: "paid"):
    header = "Name,Email,Financial Status,Created at,Lineitem quantity,Lineitem name,Lineitem sku"
    rows, last = [[*header.split(","), "Billing Name", "Notes", "Id", "Source"]], None
    for order, customer, product, quantity in SOLD:
        own = [f"#{order}", mail(customer), status(order), "2024-05-01 10:00:00 +0100"]
        more = ["A Buyer", "Leave it\nat the door", 5000 + order, "web"]
        if order == last:
            own[2], more = "", [""] * 4
        rows.append([*own, quantity, product, "", *more])
        last = order
    return rows


def woocommerce(path):
    header = ["Order Number", "Order Status", "Email (Billing)", "SKU", "Item #", "Item Name"]
    rows = [[o, "completed", mail(c), "", at % 3, p, q] for at, (o, c, p, q) in enumerate(LINES)]
    save(path, [[*header, "Quantity"], *rows], "utf-8-sig")


def etsy(path):
    header = ["Sale Date", "Item Name", "Buyer", "Quantity", "Transaction ID", "Listing ID"]
    rows = [["05/01/24", p, c, q, at, 9, o, ""] for at, (o, c, p, q) in enumerate(SOLD)]
    save(path, [[*header, "Order ID", "SKU"], *rows])


def amazon(path):
    header = "order-id order-item-id buyer-email sku product-name quantity-purchased".split()
    rows = [[o, at, mail(c), p, "A thing", q] for at, (o, c, p, q) in enumerate(LINES)]
    save(path, [header, *rows], delimiter="\t")


def r_rows(sign, header):
    """R quotes its text and its row names, and writes NA for what is missing."""

    def write(path):
        lines = [sign.join(f'"{name}"' for name in [*header, *FRAME.columns])]
        for at, (order, customer, product, quantity) in enumerate(LINES, 1):
            cells = [f'"{at}"', order, customer or "NA", f'"{product}"', quantity]
            lines.append(sign.join(map(str, cells)))
        path.write_text("\n".join(lines) + "\n")

    return write


def german_excel(path):
    header = ["Rechnung", "Datum", "Kunde", "Artikel", "Preis"]
    rows = [[o, "01.05.2024", c, p, "2,50"] for o, c, p, _ in SOLD]
    save(path, [header, *rows], "cp1252", delimiter=";")


def wide(path):
    rows = [[len(own), *own, *[""] * (4 - len(own))] for own in BASKETS.values()]
    save(path, [["Item(s)", *(f"Item {at}" for at in range(1, 5))], *rows])


def one_hot(path):
    rows = [[o, 2024, *(int(p in own) for p in PRODUCTS), 7.5] for o, own in BASKETS.items()]
    save(path, [["order", "year", *PRODUCTS, "total"], *rows])


WHOLE_ROWS = [list(FRAME.columns), *LINES]
EXPORTS = {
    "shopify.csv": lambda path: save(path, shopify_rows()),
    "shopify.xlsx": lambda path: save_workbook(path, orders=shopify_rows()),
    "woocommerce.csv": woocommerce,
    "etsy.csv": etsy,
    "amazon.txt": amazon,
    "r.csv": r_rows(",", [""]),
    "r-csv2.csv": r_rows(";", [""]),
    "r-table.txt": r_rows(" ", []),
    "pandas.csv": FRAME.to_csv,
    "pandas.parquet": FRAME[::-1].to_parquet,
    "pandas.jsonl": lambda path: FRAME.to_json(path, orient="records", lines=True),
    "pandas.xlsx": FRAME.to_excel,
    "excel.csv": lambda path: save(path, WHOLE_ROWS, "cp1252", delimiter=";"),
    "excel-german.csv": german_excel,
    "excel-unicode.txt": lambda path: save(path, WHOLE_ROWS, "utf-16", delimiter="\t"),
    "excel-titled.xlsx": lambda path: save_workbook(path, May=[["Sales of May"], [], *WHOLE_ROWS]),
    "baskets.csv": lambda path: save(path, [["items"], *BASKETS.values()], "cp1252"),
    "baskets-bare.csv": lambda path: save(path, BASKETS.values()),
    "wide.csv": wide,
    "one-hot.csv": one_hot,
}


@pytest.mark.usefixtures("here")
@pytest.mark.parametrize("name", EXPORTS)
def test_the_second_try_gives_the_right_counts(name, command, tmp_path):
    EXPORTS[name](tmp_path / name)
    with pytest.raises(CofollowError) as refusal:
        command("pairs", tmp_path / name, tmp_path / "out")
    print(refusal.value)
    assert command(*offered(refusal))["users"] == len(BASKETS)
    assert {row[:2]: row[2] for row in stored(tmp_path / "out" / "pairs")} == PAIRS


@pytest.mark.slow
def test_the_printed_command_can_be_pasted_into_a_shell(tmp_path):
    save(tmp_path / "my orders.csv", shopify_rows())
    words = [SUBMIT, "--conf", "spark.ui.enabled=false", "pairs", "my orders.csv", "out", "--json"]
    done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, timeout=400)
    line = done.stderr.splitlines()[-1]
    assert (done.returncode, shlex.split(line)[:4]) == (2, [str(one) for one in words[:4]])
    assert json.loads(done.stdout)["error"]["message"].endswith(line)
    subprocess.run(line, shell=True, cwd=tmp_path, check=True, timeout=400)
    assert {row[:2]: row[2] for row in stored(tmp_path / "out" / "pairs")} == PAIRS


@pytest.mark.usefixtures("here")
class TestOneRefusal:
    def test_it_names_every_cause_in_the_words_of_the_input(self, command, tmp_path):
        EXPORTS["excel.csv"](source := tmp_path / "f.csv")
        with pytest.raises(CofollowError) as refusal:
            command("similar", source, tmp_path / "out", "--top", 3, "--overwrite")
        encoding, columns, returns, *_ = str(refusal.value).splitlines()
        assert ("--encoding" in encoding, "quantity of 0" in returns) == (True, True)
        assert 'the customer could be any of "InvoiceNo", "CustomerID"' in columns
        assert {"--top", "3", "--overwrite", "--basket-column"} <= set(offered(refusal))

    def test_guests_are_counted_by_their_orders_and_not_skipped(self, command, tmp_path):
        save(source := tmp_path / "f.csv", shopify_rows())
        words = "--user-column", "Email", "--account-column", "Lineitem name"
        with pytest.raises(CofollowError, match="guests, pass --basket-column Name") as refusal:
            command("pairs", source, tmp_path / "out", *words)
        assert command(*offered(refusal))["users"] == len(BASKETS)

    def test_a_mistyped_column_is_offered_mended_before_spark_starts(self, launch, tmp_path):
        source = write_rows(tmp_path / "f.csv", "shopper,thing,day / 1,a,x")
        error = launch("pairs", source, tmp_path / "out", "--account-column", "things")[2]
        assert error.endswith(" --account-column thing\n")

    def test_with_no_likely_column_the_command_has_a_blank(self, job):
        with pytest.raises(CofollowError, match="in place of USER_COLUMN and ACCOUNT_COLUMN"):
            job("pairs", "a,b,c / 1,2,3 / 1,3,3", "--header", "--layout", "edges")

    def test_the_library_gets_keywords(self):
        with pytest.raises(CofollowError) as refusal:
            cofollow.pairs(FRAME[FRAME.Quantity > 0])
        keywords = eval(f"dict({str(refusal.value).splitlines()[-1]})")
        found = cofollow.pairs(FRAME[FRAME.Quantity > 0], **keywords)
        assert {row[:2]: row[2] for row in found.collect()} == PAIRS


@pytest.mark.parametrize("form", ["text", "in small batches", "frame"])
@pytest.mark.parametrize("condition", ["{} <> 'voided'", "lower({}) = 'paid'"])
def test_a_status_on_an_orders_first_line_holds_for_the_order(
    form, condition, spark, here, tmp_path, request
):
    rows = shopify_rows(lambda order: "voided" if order % 4 == 0 else "paid")
    save(source := tmp_path / "f.csv", [row[:6] for row in rows])
    if form == "frame":
        source = pd.read_csv(source).sample(frac=1, random_state=1)
    if form == "in small batches":
        request.getfixturevalue("small")
    where = condition.format("`Financial Status`")
    record = cofollow.run(
        spark, "pairs", source, tmp_path / "out", basket_column="Name", where=where
    )
    paid = [own for order, own in BASKETS.items() if order % 4]
    expected = Counter(pair for own in paid for pair in combinations(sorted(own), 2))
    assert {row[:2]: row[2] for row in stored(tmp_path / "out" / "pairs")} == expected
    assert "so --where took it for the whole order" in record["notes"][0]


@pytest.mark.usefixtures("here")
def test_a_column_that_any_line_may_fill_is_not_filled_down(spark, tmp_path):
    text = "order,item,fault / 1,tea,torn / 1,jam, / 1,rye, / 2,oats, / 2,jam,wet / 2,figs,wet"
    source = write_rows(tmp_path / "f.csv", text)
    for at, rows in enumerate([source, pd.read_csv(source)]):
        cofollow.run(spark, "pairs", rows, tmp_path / str(at), where="fault IS NULL")
        assert [row[:3] for row in stored(tmp_path / str(at) / "pairs")] == [("jam", "rye", 1)]
