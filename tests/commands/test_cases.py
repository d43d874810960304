"""Small inputs with known answers, each a kind of fault that such tools have had."""

import pytest
from chispa import assert_approx_df_equality, assert_df_equality
from pytest import approx  # noqa: PT013

import cofollow
from oracle import F_EDGES, Oracle
from support import rows, write_edges

pytestmark = pytest.mark.usefixtures("here")

PAIRS = "account_a string, account_b string, count long, followers_a long, followers_b long"


def neighbors(frame):
    return [f"{account}{neighbor}" for account, _, neighbor, *_ in rows(frame)]


def test_pairs_and_their_scores(spark, frame):
    expected = [
        ("a", "b", 3, 4, 3, 0.75, 0.866025, 1.5, 3.819085, 0.75, 1.0),
        ("a", "c", 2, 4, 3, 0.4, 0.577350, 1.0, 0.0, 0.5, 0.666667),
        ("b", "c", 1, 3, 3, 0.2, 0.333333, 0.666667, -0.679596, 0.333333, 0.333333),
        ("c", "d", 1, 3, 1, 0.333333, 0.577350, 2.0, 1.587649, 0.333333, 1.0),
    ]
    scores = ("jaccard", "cosine", "lift", "llr", "confidence_ab", "confidence_ba")
    schema = ", ".join([PAIRS, *(f"{name} double" for name in scores)])
    found = cofollow.pairs(frame(F_EDGES), score="jaccard,cosine,lift,llr,confidence")
    ordered = found.coalesce(1).sortWithinPartitions("account_a", "account_b")
    assert_approx_df_equality(ordered, spark.createDataFrame(expected, schema), 1e-6)


def test_the_filter_does_not_shift_the_totals(follows):
    found = rows(cofollow.pairs(follows(F_EDGES), min_followers=3, score="lift"))
    assert [(*row[:2], row[-1]) for row in found] == [
        ("a", "b", 1.5),
        ("a", "c", 1),
        ("b", "c", 2 / 3),
    ]


def test_either_direction_of_a_rule_may_pass_the_floor(follows):
    found = rows(cofollow.pairs(follows(F_EDGES), score="confidence,lift", min_score=1))
    assert [row[:2] for row in found] == [("a", "b"), ("c", "d")]


def test_nothing_qualifies(spark, follows):
    with pytest.warns(UserWarning, match="highest follower count is 4"):
        found = cofollow.pairs(follows(F_EDGES), min_followers=5)
    assert_df_equality(found, spark.createDataFrame([], PAIRS))


@pytest.mark.parametrize("plan", ["tiles", "blocks", "classic"])
def test_no_pairs(follows, plan):
    assert (
        rows(cofollow.recommend(follows([("u1", "a"), ("u2", "b")], accept="one-each"), plan=plan))
        == []
    )


def test_repeats_count_once(follows):
    edges = [("u1", "a"), ("u1", "a"), ("u1", "b"), ("u2", "a")]
    assert rows(cofollow.pairs(follows(edges), score="jaccard")) == [("a", "b", 1, 2, 1, 0.5)]


def test_the_same_file_twice(spark, tmp_path):
    for name in ("one.csv", "two.csv"):
        write_edges(tmp_path / name, F_EDGES)
    assert rows(cofollow.pairs(cofollow.read_follows(spark, tmp_path))) == Oracle(F_EDGES).pairs()


def test_ids_are_not_mangled(follows):
    edges = [("u1", one) for one in ("007", "7", "9007199254740992", "9007199254740993")]
    assert rows(cofollow.pairs(follows(edges))) == Oracle(edges).pairs()


def test_nulls_are_refused_or_skipped_and_never_paired(frame):
    nulls = frame([(None, "a"), (None, "b"), ("u1", None), ("u1", "a")])
    with pytest.raises(cofollow.CofollowError, match="3 rows cannot be read"):
        cofollow.pairs(nulls)
    with pytest.warns(UserWarning, match="Skipped (2 rows with no user|1 row with no account)"):
        assert rows(cofollow.pairs(nulls, skip_bad_rows=True, accept="one-each")) == []


def test_work_past_32_bits_is_counted_without_being_done(follows):
    found = cofollow.stats(follows([("u", account) for account in range(65_537)]))
    assert found.cost_table[0]["pair_occurrences"] == 2_147_516_416


def test_lists_are_whole_and_a_shorter_one_is_a_prefix(follows):
    loaded = follows(F_EDGES)
    whole = ["ab", "ac", "ba", "bc", "ca", "cd", "cb", "dc"]
    assert neighbors(cofollow.similar(loaded, score="jaccard", min_count=1)) == whole
    assert neighbors(cofollow.similar(loaded, score="jaccard", top=1, min_count=1)) == [
        "ab",
        "ba",
        "ca",
        "dc",
    ]
    by_cosine = neighbors(cofollow.similar(loaded, min_count=1))
    assert by_cosine[4:6] == ["ca", "cd"]  # a tie, won by the count


def test_rounding_does_not_break_a_tie(follows):
    edges = [(1, "y"), *((u, "x") for u in (1, 2, 3)), *((u, "z") for u in range(1, 10))]
    first, second = rows(cofollow.similar(follows(edges), min_count=1))[:2]
    assert (first[2], first[4], second[2], second[3]) == ("z", 3, "y", first[3])


def test_a_pair_rarer_than_chance_comes_last(follows):
    found = [
        row for row in rows(cofollow.similar(follows(F_EDGES[:-1]), score="llr")) if row[0] == "c"
    ]
    assert found[0][2:4] == ("d", approx(1.184939))
    assert found[-1][2:4] == ("b", approx(-2.911032))


def test_recommendations_leave_out_the_followed_and_are_not_padded(follows):
    assert rows(cofollow.recommend(follows(F_EDGES), score="jaccard").drop("reason")) == [
        ("u1", 1, "d", approx(1 / 3), "c"),
        ("u2", 1, "c", approx(0.6), "a"),
        ("u3", 1, "c", approx(0.6), "a"),
        ("u4", 1, "b", approx(0.95), "a"),
        ("u4", 2, "d", approx(1 / 3), "c"),
        ("u5", 1, "a", approx(0.4), "c"),
        ("u5", 2, "b", approx(0.2), "c"),
    ]


def test_an_unknown_user_is_reported(follows):
    with pytest.warns(UserWarning, match='1 user with no follows here|include "zz"'):
        found = cofollow.recommend(follows(F_EDGES), score="jaccard", only_users=["u4", "zz"])
    assert [row[:3] for row in rows(found)] == [("u4", 1, "b"), ("u4", 2, "d")]
