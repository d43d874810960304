"""A table that is saved in a drawn way gives the clean result or a question, and no other."""

import csv
import json
import random
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from cofollow import CofollowError
from cofollow.data import ids
from cofollow.options.reading import SideOptions
from cofollow.reading.side_tables.accounts import InputAccounts
from cofollow.reading.side_tables.cells import file_cells
from cofollow.reading.side_tables.id_lists import listed_accounts
from cofollow.storage.paths import data_files
from support import lookup_rows, offered, read_alone, save_workbook, stored, write_rows

WORDS = ["Green", "Tea", "Plum", "Jam, fine", 'Disc 12"', "Café", "Title", "Rye; dark", "No. 5"]
SPELLINGS = [
    lambda number: number + 1,
    lambda number: 3 * number + 2,
    lambda number: 85_000 + number,
    "p{:02}".format,
    "{:05}".format,
    lambda number: "-".join("abcdefghij"[int(digit)] * 3 for digit in str(number)),
]
ID_HEADINGS = ["product_id", "Product ID", "id", "sku", "Handle", "Artikelnummer", "ref"]
NAME_HEADINGS = ["name", "Title", "product_name", "Description", "Bezeichnung", "label"]
EXTRAS = {
    "price": lambda chance: round(chance.uniform(1, 9), 2),
    "stock": lambda chance: chance.randrange(12),
    "brand_name": lambda chance: chance.choice(["Acme", "Best Foods"]),
    "supplier_id": lambda chance: chance.randrange(1, 4),
    "added": lambda chance: f"2024-05-0{chance.randint(1, 9)}",
}


def save(chance, folder, columns):
    """In any order, with more columns, an index, a header or none, and in any format."""
    size = len(next(iter(columns.values())))
    for name in chance.sample(list(EXTRAS), chance.choice([0, 0, 1, 3])):
        columns[name] = [EXTRAS[name](chance) for _ in range(size)]
    header = chance.sample(list(columns), len(columns))
    cells = [columns[name] for name in header]
    index = chance.choice([None, None, None, "", "Unnamed: 0", "row"])
    if index is not None:
        start = chance.randrange(2)
        header, cells = [index, *header], [list(range(start, start + size)), *cells]
    form = chance.choice(["csv", "csv", "csv", "xlsx", "parquet", "jsonl"])
    path, lines = folder / f"saved.{form}", list(zip(*cells, strict=True))
    has_header = form in ("parquet", "jsonl") or chance.random() < 0.75
    if form == "parquet":
        pq.write_table(pa.table(cells, [name or "__index_level_0__" for name in header]), path)
    elif form == "jsonl":
        path.write_text(
            "".join(json.dumps(dict(zip(header, x, strict=True))) + "\n" for x in lines)
        )
    else:
        if has_header:
            lines[:0] = [["Export of Monday"], []] * (chance.random() < 0.2) + [header]
        if form == "xlsx":
            return save_workbook(path, sheet=lines), has_header
        quoting = chance.choice([csv.QUOTE_MINIMAL, csv.QUOTE_NONNUMERIC])
        with path.open("w", newline="") as file:
            csv.writer(file, delimiter=chance.choice(",;\t|"), quoting=quoting).writerows(lines)
    return path, has_header


def draw_catalog(chance, folder):
    """The file, its rows, and the accounts that have sold."""
    products = list(map(chance.choice(SPELLINGS), range(chance.choice([6, 30]))))
    if chance.random() < 0.5:
        chance.shuffle(products)
    names = [" ".join(chance.sample(WORDS, 2)) for _ in products]
    sold = chance.sample(products, chance.randint(len(products) // 2, len(products)))
    columns = {chance.choice(ID_HEADINGS): products, chance.choice(NAME_HEADINGS): names}
    path, _ = save(chance, folder, columns)
    return path, list(zip(map(str, products), names, strict=True)), list(map(str, sold))


def outcomes(cases, read):
    """How many were read rightly, and how many refused. Any other result fails."""
    found = Counter()
    for seed in range(cases):
        try:
            result, expected = read(random.Random(seed))
        except CofollowError:
            found["refused"] += 1
        else:
            assert result == expected, seed
            found["clean"] += 1
    return found


def test_a_catalog(tmp_path):
    def read(chance):
        path, catalog, sold = draw_catalog(chance, tmp_path)
        return lookup_rows(path, accounts=sold, heading="product_id", is_catalog=True), catalog

    assert outcomes(600, read)["clean"] > 300


@pytest.mark.usefixtures("here")
@pytest.mark.parametrize("seed", range(12))
def test_a_whole_run_with_a_catalog_and_any_answer_that_it_offers(seed, command, tmp_path):
    path, catalog, sold = draw_catalog(random.Random(seed), tmp_path)
    log = write_rows(
        tmp_path / "log.csv", " / ".join(["user,product_id", *(f"u,{x}" for x in sold)])
    )
    words = ["similar", log, tmp_path / "out", "--catalog", path]
    try:
        command(*words)
    except CofollowError as error:
        words = offered(pytest.ExceptionInfo.from_exception(error))
        if any(word.endswith("_COLUMN") for word in words):
            return
        command(*words)
    found = [(str(row[0]), row[2]) for row in stored(tmp_path / "out" / "accounts")]
    assert sorted(found) == sorted(catalog)


def test_a_log(tmp_path):
    def read(chance):
        spell, size = chance.choice(SPELLINGS), 30
        users = [chance.randrange(500, 508) for _ in range(size)]
        accounts = [spell(chance.randrange(9)) for _ in range(size)]
        user = chance.choice(["user", "Customer ID", "household", "Kunde", "who"])
        account = chance.choice(["item", "StockCode", "product_id", "Artikel"])
        path, has_header = save(chance, tmp_path, {user: users, account: accounts})
        follows = set(zip(map(str, users), map(str, accounts), strict=True))
        found = read_alone(path)[0]
        # Two columns that nothing names are a user and then an account.
        is_by_position = not has_header or (user in ("Kunde", "who") and account == "Artikel")
        return found, {
            one[::-1] for one in follows
        } if is_by_position and found != follows else follows

    assert outcomes(400, read)["clean"] > 120


def test_a_list_of_ids(tmp_path):
    def read(chance):
        every = list(map(chance.choice(SPELLINGS), range(30)))
        wanted = chance.sample(every, 8)
        path, _ = save(chance, tmp_path, {chance.choice(ID_HEADINGS): wanted})
        accounts = InputAccounts("product_id", ids.from_texts(list(map(str, every))))
        (file,) = data_files(path, path.name)
        [cells] = file_cells(file, path.read_bytes(), SideOptions(is_list=True))
        found = listed_accounts(cells, accounts).ids
        if not accounts.found_in(found).any():
            raise CofollowError("A run refuses a list that matches no account.")
        return list(filter(accounts.has, found.to_pylist())), list(map(str, wanted))

    assert outcomes(400, read)["clean"] > 250
