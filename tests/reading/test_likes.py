"""Dislikes, returns, heavy users and huge baskets: what counts, and what a history keeps."""

import pandas as pd
import pytest

import cofollow
from cofollow import CofollowError
from support import rows, write_rows

pytestmark = pytest.mark.usefixtures("here")

FILMS = "user,item,{} / ann,good,{like} / ann,saw,{hate} / bob,good,{like} / bob,saw,{hate}"
FILMS += " / cy,good,{like} / dee,good,{like} / dee,jam,{like}"
JAM_FOR_ALL = [("ann", 1, "jam"), ("bob", 1, "jam"), ("cy", 1, "jam")]
HATED = "user,item,rating / ann,good,5 / ann,saw,1 / bob,good,5 / bob,saw,5"


@pytest.mark.parametrize(
    ("heading", "like", "hate"),
    [
        ("rating", 5, 1),
        ("Stars", 9.5, 2),
        ("clicked", 1, 0),
        ("liked", "TRUE", "FALSE"),
        ("action", "like", "dislike"),
        ("event_type", "purchase", "remove_from_cart"),
    ],
)
def test_a_column_of_dislikes_that_no_option_names(second_try, job, heading, like, hate):
    text = FILMS.format(heading, like=like, hate=hate)
    assert second_try("accept (ratings|negative-action)", "recommend", text) == JAM_FOR_ALL
    assert len(job("pairs", text)) == 2  # which makes no lists


def test_ratings_without_a_header(second_try, job):
    text = FILMS.format("", like="5,881250949", hate="1,881250950").partition(" / ")[2]
    assert (
        second_try("column 3 run from 1 to 5", "recommend", text, "--layout", "edges")
        == JAM_FOR_ALL
    )
    plays = text.replace(",5,", ",120,")
    assert len(job("recommend", plays, "--layout", "edges")) == 5


@pytest.mark.parametrize("more", [(), ("--min-weight", 4)])
def test_a_weight_of_0_makes_no_pair(job, more):
    text = FILMS.format("rating", like=4, hate=0)
    assert job("recommend", text, "--weight-column", "rating", *more) == JAM_FOR_ALL
    assert job.record["removed"]["dislikes"] == 2


@pytest.mark.parametrize(
    "words",
    [
        ("--weight-column", "rating", "--min-weight", 4),
        ("--where", "rating >= 4"),
        ("--where", "user <> 'x' AND (rating = 5)"),
    ],
)
def test_what_a_user_hated_is_never_suggested(job, words):
    assert job("recommend", HATED, *words, "--fill", "--score", "count") == []
    found = job("recommend", f"{HATED} / cy,good,5 / cy,good,5 / dee,saw,1", *words, "--fill")
    assert found == [("cy", 1, "saw"), ("dee", 1, "good")]
    assert job.record["coverage"] == {"own": 1, "borrowed": 0, "fillers": 1, "none": 2}


def test_a_condition_on_ratings_bars_in_a_dataframe_too(tmp_path):
    log = pd.read_csv(write_rows(tmp_path / "f.csv", f"{HATED} / cy,good,4 / cy,saw,"))
    found = cofollow.recommend(log, where="rating >= 4", score="count")
    assert [row[:4] for row in rows(found)] == [("cy", 1, "saw", 1)]


def test_a_dislike_holds_at_any_age(job):
    text = HATED.replace("rating", "rating,day").replace(",5", ",5,2024-05-01")
    words = "--weight-column rating --min-weight 4 --time-column day --since 2024-01-01".split()
    assert job("recommend", text.replace(",1", ",1,2020-01-01"), *words) == []


def test_a_mention_of_the_rating_silences_nothing(job):
    with pytest.raises(CofollowError, match="accept ratings"):
        job("recommend", HATED, "--where", "rating IS NOT NULL")


@pytest.mark.parametrize("where", ["quantity < 100", "quantity IS NOT NULL OR user = 'x'"])
def test_a_mention_of_the_quantity_silences_nothing(second_try, where):
    text = FILMS.format("quantity", like=1, hate=-1)
    assert second_try("accept returns", "recommend", text, "--where", where) == JAM_FOR_ALL


def test_the_library_gives_notes_as_warnings(tmp_path):
    with pytest.warns(UserWarning, match="A low rating counts like a high one"):
        cofollow.pairs(pd.read_csv(write_rows(tmp_path / "f.csv", HATED)))


@pytest.mark.parametrize(
    "words", [("--order-column", "step"), ("--time-column", "step", "--time-format", "%s")]
)
def test_buying_again_counts_at_each_step(job, words):
    text = "user,item,step / 1,jam,1 / 1,tea,1 / 1,tea,2 / 1,tea,3 / 1,oats,3 / 1,tea,4 / 2,rye,1"
    job("evaluate", f"{text} / 2,jam,2", *words, "--holdout", "last", "--repeats", "--top", 1)
    assert {row["model"]: row["recall"] for row in job.record["metrics"]}["buy again"] == 0.5


def test_the_last_basket_is_tested_with_the_model_of_baskets(job):
    lines = [
        "1,a,tea,1",
        "1,a,jam,1",
        "2,b,tea,1",
        "3,b,jam,2",
        "3,b,rye,2",
        "4,,tea,3",
        "4,,rye,3",
    ]
    words = "--basket-column order --order-column step --holdout last --score count --top 1".split()
    job("evaluate", " / ".join(["order,customer,item,step", *lines]), *words)
    assert (job.record["users"], job.record["pair_occurrences"]) == (3, 2)
    assert job.record["metrics"][0]["recall"] == 0.5


@pytest.mark.parametrize("only", [False, True])
def test_a_heavy_user_is_not_counted_and_keeps_their_history(job, tmp_path, only):
    text = "user,item / ann,tea / ann,jam / ann,pot / bob,tea / bob,jam / cy,tea / cy,cup"
    words = ["--only-users", write_rows(tmp_path / "only", "ann")] * only
    found = job("recommend", text, "--max-follows", 2, "--fill", *words)
    assert [row for row in found if row[0] == "ann"] == [("ann", 1, "cup")]
    assert (job.record["users"], job.record["coverage"]["none"]) == (2, 0)


def test_two_bots_do_not_raise_the_threshold_for_everyone(second_try, job):
    bots = [f"{bot},x{at}" for bot in ("b1", "b2") for at in range(15_000)]
    text = " / ".join(["user,item / a,tea / a,jam / b,tea / b,jam / c,x1 / c,x2", *bots])
    found = second_try("2 users with more than 2 items.*accept heavy-user", "pairs", text)
    assert found == [("jam", "tea", 2), ("x1", "x2", 1)]
    assert job("pairs", text, "--min-followers", 3) == [("x1", "x2", 3)]


@pytest.mark.parametrize("words", [("--basket-column", "order_id"), ()])
def test_wholesale_orders_do_not_take_over_a_page(second_try, job, words):
    orders = [["camera", "card"]] * 40 + [["tripod", "camera"]] * 3
    orders += [["tripod", *(f"x{at}" for at in range(200))]] * 2
    lines = [f"{order},{product}" for order, own in enumerate(orders, 1) for product in own]
    text = " / ".join(["order_id,product_id", *lines])
    found = second_try("more than 20 products.*accept huge-baskets", "similar", text, *words)
    assert [row for row in found if row[0] == "tripod"] == [("tripod", 1, "camera")]
    assert job("stats", text, *words)


def test_overlap_asks_whether_it_counts_people_or_orders(second_try, job):
    text = "order_id,email,product_id / 1,ann,tea / 2,ann,jam / 3,bob,tea / 3,bob,pot / 4,bob,jam"
    words = "overlap", text, "--like", "tea", "--like", "jam"
    assert second_try('"email", "order_id". Pass --user-column', *words) == [(["jam", "tea"], 2)]
    job(*words, "--basket-column", "order_id")
    assert job.record["reach"] == 4


def test_one_each_concerns_only_the_commands_that_make_pairs(job):
    text = "user,item / a,red / b,red / c,blue"
    assert job("overlap", text, "--like", "red", "--like", "blue") == [(["blue"], 1), (["red"], 2)]
    assert job("stats", text) == [("blue", 1), ("red", 2)]


def test_a_dataframe_with_one_account_each_is_empty_unless_they_look_like_lists():
    with pytest.warns(UserWarning, match="so there is no pair"):
        assert rows(cofollow.pairs(pd.DataFrame({"user": [1, 2], "item": ["a", "b"]}))) == []
    with pytest.raises(CofollowError, match="list_separator='|'"):
        cofollow.pairs(pd.DataFrame({"user": [1, 2], "item": ["a|b", "b|c"]}))


def test_a_lead_within_noise_is_no_win(job, capsys, tmp_path):
    lines = [f"u{user},{item}" for user in range(12) for item in ("a", "b", f"c{user % 2}")]
    test = ["user,item", "u0,z", *(f"u{user},none" for user in range(1, 12))]
    text = " / ".join(["user,item", *lines, "v,c0", "v,z", *(f"w{n},top" for n in range(20))])
    job("evaluate", text, "--test", write_rows(tmp_path / "t.csv", " / ".join(test)), "--top", 2)
    said = " ".join(capsys.readouterr().out.split())
    assert ("is no better than" in said, "wins" in said, "marks the" in said) == (
        True,
        False,
        False,
    )
