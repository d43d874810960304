"""Names, categories, catalogs and lists of IDs: which column is which, and which row is first."""

import logging
import pickle

import pandas as pd
import pytest

import cofollow
from cofollow import CofollowError
from support import rows, save_workbook, stored, write_rows

pytestmark = pytest.mark.usefixtures("here")

NUMBERED = "order_id,product_id / 1,1 / 1,2 / 2,1 / 2,2 / 3,3 / 3,1"
CODED = "order_id,product_id / 1,p1 / 1,p2 / 2,p1 / 2,p2"
SLUGS = CODED.replace("p1", "green-tea").replace("p2", "plum-jam")
TEAS = [("Black Tea", "Green Tea"), ("Green Tea", "Plum Jam"), ("Plum Jam", "Green Tea")]


@pytest.fixture
def side(tmp_path):
    return lambda text, name="side.csv": write_rows(tmp_path / name, text)


def best(found):
    """Each account's first neighbour, by name."""
    return sorted(row[5:7] for row in found if row[1] == 1)


@pytest.fixture
def similar(job, side):
    def run(log, catalog, *words):
        words = "--catalog", side(catalog), "--score", "count", *words
        return best(job("similar", log, *words, columns=7))

    return run


@pytest.mark.parametrize("index", ["", "Unnamed: 0", "id"])
def test_an_index_is_not_the_id(similar, index, capsys):
    catalog = f"{index},product_id,name / 0,1,Green Tea / 1,2,Plum Jam / 2,3,Rye / 3,4,Black Tea"
    assert similar(NUMBERED, catalog) == [*TEAS, ("Rye", "Green Tea")]
    said = 'ID in column "product_id", name in column "name". It has 100% of the input\'s accounts'
    assert said in capsys.readouterr().out


def test_an_index_is_not_the_id_of_categories(job, side):
    categories = side(",product_id,category / 0,1,food / 1,2,food / 2,3,tools")
    words = "--categories", categories, "--category-rule", "within"
    assert job("pairs", NUMBERED, *words) == [(1, 2, 2)]


def test_two_columns_that_match_alike_are_asked_about(second_try, side):
    catalog = side("id,sku,name / 1,2,Plum Jam / 2,3,Rye / 3,1,Green Tea / 4,4,Black Tea")
    words = "similar", NUMBERED, "--catalog", catalog, "--score", "count"
    found = second_try('the ID could be any of "id", "sku"', *words, columns=7)
    assert best(found) == [*TEAS, ("Rye", "Green Tea")]


def test_the_price_is_not_the_name(similar):
    lines = "p1,4.50,Green Tea / p2,3.25,Plum Jam / p3,3.25,Black Tea"
    assert similar(CODED, f"product_id,price,product_name / {lines}") == TEAS
    for header in ("product_id,price,label / ", ""):
        with pytest.raises(CofollowError, match="cannot tell the name.*Pass --name-column"):
            similar(CODED, header + lines)
    with pytest.raises(CofollowError, match="cannot tell the name"):
        similar(CODED, "product_id,price / p1,4.50 / p2,3.25")


def test_a_column_called_name_gives_way_to_the_option(job, side):
    names = side("name,sku,title / x,A,Tea / y,B,Jam")
    words = "--names", names, "--name-column", "title"
    found = job("pairs", "user,item / 1,A / 1,B", *words, columns=7)
    assert [row[5:] for row in found] == [("Tea", "Jam")]


@pytest.mark.parametrize("header", ["Handle,Title,Vendor", "isbn,title,author"])
def test_a_known_header_is_no_product(similar, header):
    lines = "green-tea,Green Tea,Acme / plum-jam,Plum Jam,Acme / black-tea,Black Tea,Acme"
    assert similar(SLUGS, f"{header} / {lines}", "--fill") == TEAS


@pytest.mark.parametrize(
    "catalog",
    [
        "Artikelnummer,Bezeichnung / p1,Green Tea / p2,Plum Jam / p3,Black Tea",
        "Preis,Artikelnummer,Bezeichnung / 4,p1,Green Tea / 3,p2,Plum Jam / 3,p3,Black Tea",
        "p3,Black Tea / p1,Green Tea / p2,Plum Jam",
    ],
)
def test_a_first_row_that_is_no_account_is_asked_about(second_try, side, catalog):
    words = "similar", CODED, "--catalog", side(catalog), "--score", "count", "--fill"
    assert best(second_try("its first row starts with", *words, columns=7)) == TEAS


def test_a_first_row_whose_id_is_an_account_is_data(similar):
    log = CODED.replace("p1", "title")
    assert similar(log, "title,Green Tea / p2,Plum Jam / p3,Black Tea") == TEAS


@pytest.mark.parametrize("flag", ["--catalog", "--names", "--categories", "--candidates"])
@pytest.mark.parametrize(("sold", "listed"), [("0042", "42"), ("b2", "B2"), ("42", "42.0")])
def test_an_id_that_is_spelt_in_another_way_stops_the_run(job, side, flag, sold, listed):
    table = side(f"id,label / A1,Green Tea / {listed},Plum Jam")
    with pytest.raises(CofollowError, match=f'{flag} has the ID "{listed}", where .* "{sold}"'):
        job("similar", CODED.replace("p1", "A1").replace("p2", sold), flag, table)


def test_ids_that_differ_only_in_case_may_both_be_real(similar):
    log = f"{CODED} / 3,P1"
    assert similar(log, "id,name / p1,Green Tea / p2,Plum Jam / p3,Black Tea") == TEAS


def test_a_new_code_among_numbers_makes_the_ids_text(similar, job):
    catalog = "id,name / 1,Green Tea / 2,Plum Jam / GIFT10,Black Tea"
    assert similar(NUMBERED, catalog) == TEAS
    assert job.record["notes"] == ['--catalog has the ID "GIFT10", so all IDs are text.']
    with pytest.raises(CofollowError, match="against --id-type integer"):
        similar(NUMBERED, catalog, "--id-type", "integer")


def test_an_accent_matches_however_it_is_stored(similar):
    found = similar(CODED, "id,name / p1,Caf\xe9 Beans / p2,Plum Jam / p3,Cafe\u0301 Pods")
    assert ("Cafe\u0301 Pods", "Caf\xe9 Beans") in found


def test_a_filler_is_never_the_product_itself(job, side):
    log = "user,item,did / 1,b,view / 1,c,buy / 2,a,buy / 2,b,buy / 3,b,buy"
    words = "--action-column did --target-action buy --from-action view --fill --score count"
    for more in ((), ("--catalog", side("id,name / a,A / b,B / c,C"))):
        found = job("similar", log, *words.split(), *more)
        assert [row[2] for row in found if row[0] == "b"] == ["c", "a"]


def test_id_column_is_for_the_table_that_has_that_heading(job, side):
    names = side("nr,ref,name / 1,2,Jam / 2,1,Tea", "names.csv")
    words = "--names", names, "--id-column", "ref", "--categories", side("1,x / 2,y / 3,x")
    assert [row[5:] for row in job("pairs", NUMBERED, *words, columns=7)] == [("Tea", "Jam")]


def test_a_row_that_runs_past_the_header_is_refused(similar):
    with pytest.raises(CofollowError, match="line 3 has a different number of fields"):
        similar(CODED, "id,name / p1,Green Tea / p2,Jam, plum")


def test_names_from_the_log_are_each_accounts_commonest(job, small, tmp_path):
    lines = ["1,A,Tea", "1,B,Jam", "2,A,tea?", "2,B,", "3,A,Tea", "3,C,", "4,B,Jelly"]
    log = " / ".join(["user,sku,Description", *lines * 9])
    job("stats", log, "--name-column", "Description")
    expected = [("A", 3, "Tea"), ("B", 3, "Jam"), ("C", 1, None)]
    assert stored(tmp_path / "out" / "accounts") == expected
    found = cofollow.stats(pd.read_csv(tmp_path / "f.csv"), name_column="Description")
    assert rows(found.accounts_frame) == expected
    with pytest.raises(CofollowError, match="needs one account a row"):
        job("stats", log, "--name-column", "Description", "--list-separator", "|")


def test_a_model_of_other_accounts_is_refused(command, job, tmp_path):
    command("similar", write_rows(tmp_path / "old.csv", CODED), tmp_path / "model")
    with pytest.raises(
        CofollowError, match="The stored lists have no product in common with the input"
    ):
        job("recommend", NUMBERED, "--from", tmp_path / "model", "--fill")


def test_show_lists_the_products_of_one_name_by_their_orders(job, side, launch, tmp_path):
    lines = [f"{order},p{at}" for at in range(12) for order in range(at + 1)]
    names = side(" / ".join(["id,name", *(f"p{at},Buns" for at in range(12))]))
    job("pairs", " / ".join(["order_id,product_id", *lines]), "--names", names)
    error = launch("show", tmp_path / "out", "Buns")[2]
    assert "names 12 products: p11 (12 orders), p10 (11 orders), " in error
    assert "p2 (3 orders), and 2 more." in error


def test_the_library_says_which_columns_it_read(tmp_path, caplog):
    names = save_workbook(tmp_path / "n.xlsx", names=[("title", "sku"), ("Tea", 1), ("Jam", 2)])
    with caplog.at_level(logging.INFO, "cofollow"):
        found = cofollow.pairs(pd.DataFrame({"user": [1, 1, 2], "item": [1, 2, 3]}), names=names)
    assert rows(found) == [(1, 2, 1, 1, 1, "Tea", "Jam")]
    assert 'ID in column "sku", name in column "title". It has 66.6%' in " ".join(caplog.messages)


def test_a_function_can_be_pickled():
    assert pickle.loads(pickle.dumps(cofollow.similar)) is cofollow.similar
