"""Where several readings could be meant, the run asks, and the answer gives the right result."""

import re
import subprocess

import pytest

import cofollow
from cofollow import CofollowError
from support import read_alone, rows, write_rows

pytestmark = pytest.mark.usefixtures("here")

SHOP = (
    "user,item / 1,tea / 1,jam / 1,honey / 1,rye / 2,tea / 2,jam / 2,honey / 3,tea / 3,jam / 4,tea"
)


def test_a_line_number_or_a_product(job):
    text = "Order Number;Item #;Item Name / 101;1;tea / 101;2;jam / 102;1;oats / 102;2;rye"
    with pytest.raises(CofollowError, match='"Item #", "Item Name". Pass --account-column'):
        job("pairs", text)
    found = job("pairs", text, "--account-column", "Item Name")
    assert found == [("jam", "tea", 1), ("oats", "rye", 1)]


def test_a_household_or_its_basket(job):
    text = "household_id,basket_id,product_id / 1,100,7 / 1,101,8"
    with pytest.raises(CofollowError, match='"household_id", "basket_id". Pass --user-column'):
        job("pairs", text)
    assert job("pairs", text, "--user-column", "household_id") == [(7, 8, 1)]


@pytest.mark.parametrize("heading", ["cust_id", "email", "buyer_ref"])
@pytest.mark.parametrize("baskets", [(), ("--basket-column", "order_id")])
def test_lists_go_to_customers_and_not_to_orders(job, heading, baskets):
    text = f"order_id,{heading},product_id / 1,a,tea / 1,a,jam / 2,b,tea / 2,b,pot"
    with pytest.raises(CofollowError, match=f'"{heading}", "order_id". Pass --user-column'):
        job("recommend", text, *baskets)
    found = job("recommend", text, *baskets, "--user-column", heading)
    assert found == [("a", 1, "pot"), ("b", 1, "jam")]
    assert len(job("pairs", text, *baskets)) == 2


def test_sessions_get_lists_where_nothing_else_could_be_the_user(job):
    text = "session_id,item_id,timestamp / 1,tea,5 / 1,jam,6 / 2,tea,7"
    assert job("recommend", text) == [(2, 1, "jam")]


def test_whether_user_7_is_account_7(job):
    def recommend(text, *words):
        return job("recommend", text, "--header", *words)

    text = "user_id,business_id / 1,5 / 1,7 / 7,5"
    with pytest.raises(CofollowError, match="--same-ids for a social graph, or --separate-ids"):
        recommend(text)
    assert recommend(text, "--separate-ids") == [(7, 1, 7)]
    assert recommend(text, "--same-ids") == []
    assert recommend(text.replace("7,5", "8,5")) == [(8, 1, 7)]
    assert recommend(text.replace("user_id,business_id", "id_1,id_2")) == []


def test_a_header_in_another_language(job):
    text = "kunde,artikel / anna,tee / anna,brot / ben,tee"
    with pytest.raises(CofollowError, match="Pass --header to skip it"):
        job("recommend", text, "--fill")
    assert job("recommend", text, "--fill", "--header") == [("ben", 1, "brot")]


@pytest.mark.parametrize("place", ["", "viewfs://remote"])
def test_a_catalogue_in_the_folder_of_follows(spark, tmp_path, place):
    write_rows(tmp_path / "a.csv", "user,item / u1,p1 / u1,p2")
    write_rows(tmp_path / "b.csv", "p1,Green tea 1 / p2,Jam 2")
    with pytest.raises(CofollowError, match="b.csv has no header, and shares no (account|item)"):
        cofollow.read_follows(spark, f"{place}{tmp_path}")
    write_rows(tmp_path / "b.csv", "u2,p1 / u3,p3")
    assert len(rows(cofollow.read_follows(spark, f"{place}{tmp_path}"))) == 4


@pytest.mark.parametrize(
    ("header", "answer"),
    [
        ("item,title,genres", ()),
        ("item,brand,aisle", ("--category-column", "aisle")),
        (None, ("--category-column", 3)),
    ],
)
def test_a_catalogue_with_several_columns(job, tmp_path, header, answer):
    lines = [header, "jam,Jam,spread", "honey,Honey,spread", "rye,Rye,bread"]
    catalogue = write_rows(tmp_path / "catalogue.csv", " / ".join(filter(None, lines)))
    words = ("--score", "count", "--top", 2, "--max-per-category", 1, "--categories", catalogue)
    if answer:
        with pytest.raises(CofollowError, match="cannot tell the category.*Pass --category-column"):
            job("recommend", SHOP, *words)
    assert job("recommend", SHOP, *words, *answer)[-2:] == [(4, 1, "jam"), (4, 2, "rye")]


def test_categories_that_would_do_nothing(launch):
    status, _, error = launch("recommend", "in", "out", "--categories", "categories.csv")
    assert (status, "only for --max-per-category" in error) == (2, True)


def test_a_lookup_that_matches_nothing(job, tmp_path):
    lookup = write_rows(tmp_path / "lookup", "oats\tx / figs\ty")
    for flag in ("--categories", "--candidates"):
        with pytest.raises(CofollowError, match=f"{flag} matches no item"):
            job("pairs", SHOP, flag, lookup)
    assert len(job("pairs", SHOP, "--names", lookup)) == 6
    assert job.record["warnings"][0].startswith("--names matches no")


def test_given_lists_for_nobody(job, tmp_path):
    lists = write_rows(tmp_path / "lists.csv", "user,rank,account / nobody,1,tea")
    with pytest.raises(CofollowError, match="--lists has no list for any test user"):
        job("evaluate", SHOP, "--holdout", 0.5, "--lists", lists)


@pytest.mark.parametrize("words", [["after"], ["recommend", "--sequence"]])
def test_dates_alone_give_no_order(job, words):
    text = "session_id,item_id,day,position / 1,tea,2024-05-01,1 / 1,jam,2024-05-01,2"
    text += " / 2,tea,2024-05-02,1"
    words = [words[0], text, *words[1:], "--time-column", "day"]
    with pytest.raises(CofollowError, match="No session has two steps.*--order-column"):
        job(*words)
    assert [row[2] for row in job(*words, "--order-column", "position")] == ["jam"]


def test_json_as_one_array_comes_with_a_command_that_converts_it(tmp_path):
    text = '[{"user":"ann","item":"tea"}, / {"user":"ann","item":"jam"}]'
    with pytest.raises(CofollowError, match="one JSON array") as refusal:
        read_alone(write_rows(tmp_path / "my rows.json", text))
    line = re.search("Convert it: (.*)", str(refusal.value))[1]
    subprocess.run(line, shell=True, cwd=tmp_path, check=True)
    assert read_alone(tmp_path / "rows.jsonl")[0] == {("ann", "tea"), ("ann", "jam")}


def test_a_list_sign_of_two_characters(job):
    text = "Id,Tags / 1,<tea><jam> / 2,<jam><tea> / 3,<rye>"
    assert job("pairs", text, "--header", "--list-separator", "><") == [("jam", "tea", 2)]
