"""--exclude-users leaves out exactly those that it lists, or stops. Other ID lists read alike."""

import numpy as np
import pandas as pd
import pytest

import cofollow
from cofollow import CofollowError
from support import contents, rows, write_rows

ANN = "ann@example.com"
SHOP = f"customer_id,product_id / {ANN},tea / {ANN},test kit / bob,tea / bob,jam / cy,jam / 12,tea"
SOCIAL = (
    "user,account / ann,bob / bob,ann / bob,cat / dan,cat / eve,ann / eve,cat / fay,ann / fay,cat"
)


@pytest.fixture
def without(job, tmp_path):
    """The users who get a list when those of this file are excluded."""

    def run(listed, text=SHOP, *words):
        gone = write_rows(tmp_path / "gone.csv", listed)
        return {row[0] for row in job("recommend", text, "--exclude-users", gone, "--fill", *words)}

    return run


def test_an_id_may_hold_any_sign(without):
    people = ["auth0|a1", "auth0|b2", '"Doe, Jane"', "Doe", "auth0"]
    text = " / ".join(["customer,item", *(f"{one},tea" for one in people), "x,jam / x,tea"])
    assert without("auth0|a1 / auth0|b2 / Doe, Jane", text) == {"Doe", "auth0"}
    assert without("email|5f3a9c / Doe", f"{text} / email|5f3a9c,tea") == without("Doe", text)
    assert without('"Doe, Joe" / Doe', text) == {"auth0|a1", "auth0|b2", "Doe, Jane", "auth0"}


@pytest.mark.parametrize(
    "listed",
    [
        f"date,customer_id / 2024-01-01,{ANN}",
        f"Deleted in May / order_id;Customer ID;item / 7;{ANN};tea",
        f"When,Who / date,customer_id / 2024-01-01,{ANN}",
        f"name\temail / Ann\t{ANN}",
        f"{ANN} / gone@example.com",
    ],
)
def test_the_header_says_which_column_has_the_users(without, job, listed):
    assert without(listed) == {"cy", "12"}
    removed = job.record["removed"]
    assert (removed["excluded_users_found"], removed["excluded_rows"]) == (1, 2)


@pytest.mark.parametrize(
    "listed",
    [
        "Ann@example.com / cy",
        '"ANN@example.com"',
        "12.0",
        "0012",
        "9.06E+17",
        f"2024-01-01,{ANN}",
        f"when,who / 2024-01-01,{ANN}",
        f"{ANN}\tasked by phone",
        f"user_id,customer_id / 1,{ANN}",
    ],
)
def test_a_list_that_may_have_been_misread_is_refused(without, listed):
    with pytest.raises(CofollowError, match="matches no customer, but|Keep one column"):
        without(listed)


def test_addresses_cannot_exclude_numbered_customers(without):
    text = "customer,item / 1,tea / 1,jam / 2,tea"
    with pytest.raises(CofollowError, match="every customer is a number"):
        without(ANN, text)
    assert without("7", text) == {2}


@pytest.mark.parametrize("listed", ["", "customer_id", "# nobody yet"])
def test_nobody_to_delete_yet(without, listed):
    assert without(listed) == {ANN, "bob", "cy", "12"}


def test_a_file_of_no_bytes(job, tmp_path):
    (tmp_path / "gone").touch()
    assert job("pairs", SHOP, "--exclude-users", tmp_path / "gone") == job("pairs", SHOP)


def test_where_users_are_accounts_the_person_goes_on_both_sides(without, job, tmp_path):
    without("ann", SOCIAL)
    assert not any(
        b"ann" in one for one in contents(tmp_path / "out").values() if b"<html" not in one
    )
    assert job.record["accounts"] == 1
    without("ann", SOCIAL, "--separate-ids")
    assert job.record["accounts"] == 2


def test_orders_are_not_deleted_in_place_of_customers(job, tmp_path):
    gone = write_rows(tmp_path / "gone", "1")
    with pytest.raises(CofollowError, match="Pass --user-column"):
        job("pairs", "order_id,cust,item / 1,2,tea / 2,1,tea / 2,1,jam", "--exclude-users", gone)


def test_what_only_they_bought_is_not_shown_as_gone(command, here, tmp_path):
    words = ("pairs", write_rows(tmp_path / "f.csv", SHOP), tmp_path / "out", "--format", "csv")
    command(*words)
    record = command(*words, "--overwrite", "--exclude-users", write_rows(tmp_path / "gone", ANN))
    assert record["change"]["kept"] == 0.5
    assert not any(b"test kit" in one for one in contents(tmp_path / "out").values())


@pytest.mark.parametrize(
    ("text", "who", "trace"), [(SHOP, ANN, "test kit"), (SOCIAL, "ann", "ann")]
)
def test_an_older_model_gives_nothing_of_them(command, job, tmp_path, text, who, trace):
    model, gone = tmp_path / "model", write_rows(tmp_path / "gone", who)
    command("similar", write_rows(tmp_path / "all.csv", text), model, "--score", "count")
    words = ("recommend", text, "--from", model, "--fill", "--format", "parquet")
    assert trace in {row[2] for row in job(*words)}
    assert trace not in str(
        [job(*words, "--exclude-users", gone, columns=5), job.record["first_rows"]]
    )


def test_candidates_by_their_header(job, tmp_path):
    stock = write_rows(tmp_path / "stock.csv", "name,id / Tea,tea")
    found = job("similar", SHOP, "--score", "count", "--candidates", stock)
    assert found == [("jam", 1, "tea"), ("test kit", 1, "tea")]


def test_a_frame_of_pairs_is_no_list_of_candidates(spark, here):
    log = pd.DataFrame({"userId": [1, 1, 2], "movieId": [1, 2, 1]})
    with pytest.raises(CofollowError, match='one list for everyone. Keep only "movieId"'):
        cofollow.recommend(log, candidates=log)
    found = cofollow.recommend(
        log, candidates=np.array([2.0]), only_users=log[["movieId", "userId"]]
    )
    assert [row[:3] for row in rows(found)] == [(2, 1, 2)]
