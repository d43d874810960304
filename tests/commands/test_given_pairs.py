"""--only-pairs as users save it. The property test holds its figures to brute force."""

import pytest

import cofollow
from cofollow import CofollowError
from oracle import Oracle
from support import close_to, random_edges, rows, stored, write_edges, write_rows

pytestmark = pytest.mark.usefixtures("here")


@pytest.fixture
def given(command, tmp_path):
    source = write_rows(tmp_path / "log.csv", "user,item / a,1 / a,2 / b,1 / b,2 / b,3 / c,4")

    def run(text, *words):
        pairs = write_rows(tmp_path / "pairs.csv", text)
        run.record = command("pairs", source, tmp_path / "out", "--only-pairs", pairs, *words)
        return stored(tmp_path / "out" / "pairs")

    return run


@pytest.mark.parametrize(
    "text",
    [
        "2,1 / 1,4 / 1,9 / 2,1",
        "source;target / 2;1 /  / 1;4 / 1;9",
        "label,Account_B,Account_A / x,1,2 / y,4,1 / z,9,1",
    ],
)
def test_each_pair_has_one_row_as_it_was_given(given, text):
    assert given(text) == [(1, 4, 0, 2, 1), (1, 9, 0, 2, 0), (2, 1, 2, 2, 2)]


def test_scores_where_there_is_nothing_in_common(given):
    found = given("1,4 / 1,9 / 3,3", "--score", "npmi,cosine,confidence")
    assert [row[5:] for row in found] == [(-1, 0, 0, 0), (0, 0, 0, 0), (1, 1, 1, 1)]


def test_ids_of_another_input_get_zeros_and_a_warning(given):
    assert given("account_a,account_b / x,y") == [("x", "y", 0, 0, 0)]
    assert "names no account of the input" in given.record["warnings"][0]


@pytest.mark.parametrize("text", ["1,2,3 / 2,3,4", "1 / 2", "a,b,label / 1,2,0"])
def test_other_than_two_columns_are_refused(given, text):
    with pytest.raises(CofollowError, match="two columns of IDs"):
        given(text)


def test_a_threshold_and_too_little_disk_are_refused(given):
    with pytest.raises(CofollowError, match="leave out --min-followers"):
        given("1,2", "--min-followers", 2)
    with pytest.raises(CofollowError, match="--max-disk is"):
        given("1,2", "--max-disk", "1kB")


@pytest.mark.parametrize("each", [1, 60], ids=["by followers", "by their follows"])
def test_both_ways_of_intersecting_equal_brute_force(command, tmp_path, worker_memory, each):
    worker_memory(7000)  # so that there are several stripes
    edges = random_edges(2, 300, 60, 1500)
    oracle, pairs = Oracle(edges), [(a, (a * 7 + b) % 60) for a in range(60) for b in range(each)]
    source, asked = write_edges(tmp_path / "f.csv", edges), write_edges(tmp_path / "p.csv", pairs)
    command("pairs", source, tmp_path / "out", "--only-pairs", asked)
    sets = oracle.followers
    expected = [(a, b, len(sets[a] & sets[b]), len(sets[a]), len(sets[b])) for a, b in pairs]
    assert stored(tmp_path / "out" / "pairs") == sorted(expected)


@pytest.mark.slow
def test_a_dataframe_keeps_its_types(spark):
    log = spark.createDataFrame([("a", "1"), ("a", "2")], "user string, item string")
    found = cofollow.pairs(log, only_pairs=spark.createDataFrame([(2, 1)], "x int, y bigint"))
    assert (found.dtypes[:2], rows(found)) == (
        [("account_a", "int"), ("account_b", "bigint")],
        close_to([(2, 1, 1, 1, 1)]),
    )
