"""Where a file is refused, following the message gives the right answer."""

import re
import shlex
import zipfile
from collections import Counter, defaultdict
from itertools import combinations

import pytest

from cofollow import CofollowError
from cofollow.launcher.arguments import parse_job
from support import read_alone, stored

pytestmark = pytest.mark.usefixtures("here")

ONE_HOT = ",tea,jam,oats / 0,TRUE,TRUE,FALSE / 1,TRUE,FALSE,TRUE / 2,TRUE,TRUE,FALSE"
TWO = {("jam", "tea"): 2}
THREE = {("jam", "tea"): 2, ("jam", "oats"): 1, ("oats", "tea"): 1}


def write(tmp_path, text, name="f.csv", encoding="utf-8"):
    (tmp_path / name).write_text(text.replace(" / ", "\n") + "\n", encoding)
    return tmp_path / name


def pair_counts(path, flags):
    options = parse_job(["pairs", "in", "out", *flags]).command.reading
    by_user = defaultdict(set)
    for user, account in read_alone(path, **vars(options))[0]:
        by_user[user].add(account)
    return Counter(pair for own in by_user.values() for pair in combinations(sorted(own), 2))


@pytest.mark.parametrize(
    ("text", "hints", "pairs"),
    [
        (ONE_HOT, ["--layout matrix"], {("jam", "tea"): 2, ("oats", "tea"): 1}),
        ("id,tea,jam / 7,1,1 / 8,1,1 / 9,0,1", ["--layout matrix", "--user-column id"], TWO),
        (
            "1::10::5::9 / 1::20::3::9 / 2::10::4::9 / 2::20::4::9",
            ["--delimiter=::", "--layout edges"],
            {("10", "20"): 2},
        ),
        (
            "%%MatrixMarket matrix coordinate pattern symmetric / % pods, as seen"
            " / 4 4 3 / 2 1 / 3 1 / 4 3",
            ["--undirected"],
            {("2", "3"): 1, ("1", "4"): 1},
        ),
        ("tea,jam,oats,rye / tea / jam / oats,tea", ["--layout baskets"], None),
        ("tea,jam / tea,jam / oats,tea,jam", ["--layout baskets"], THREE | {("jam", "tea"): 3}),
        ("1 tea jam / 2 tea jam / 3 tea oats", ["--layout lists"], TWO | {("oats", "tea"): 1}),
        ('1\t"10,20" / 2\t10', ["--layout lists"], {("10", "20"): 1}),
        ("who,whom / 1,10 / 1,20", ["--header"], {("10", "20"): 1}),
        ("ann,bob / 1,10 / 1,20", ["--no-header"], {("10", "20"): 1}),
        ("x,y / user,item / 1,tea / 1,jam", ["--header"], {("jam", "tea"): 1}),
        ("tea,jam;x / jam;x,tea", ["--layout baskets", "--delimiter=;"], None),
        (
            "order_id,user_id,item / 1,7,tea / 2,7,jam",
            ["--user-column=user_id"],
            {("jam", "tea"): 1},
        ),
        ("user,song,artist / 1,x,tea / 1,y,jam", ["--account-column=artist"], {("jam", "tea"): 1}),
        ("user,item / 1,tea / 1,jam / 2, / 3,tea / 3,jam", ["--skip-bad-rows"], TWO),
        (
            "member,when,what / 1,01-02-2020,tea / 1,01-02-2020,jam / 2,x,tea / 2,y,jam",
            ["--header", "--account-column=what"],
            TWO,
        ),
    ],
)
def test_each_hint_in_turn_leads_to_the_right_pairs(tmp_path, text, hints, pairs):
    """A hint with = is a flag whose value the user knows. The others are copied as they stand."""
    path, flags = write(tmp_path, text), []
    if hints[0] == "--layout baskets" and ";" in text:  # the user knows that much
        flags, hints = hints[0].split(), hints[1:]
        pairs = {("tea,jam", "x"): 1, ("jam", "x,tea"): 1}
    for hint in hints:
        with pytest.raises(CofollowError, match=hint.split("=")[0]):
            pair_counts(path, flags)
        flags += hint.split()
    if pairs is None:
        pairs = Counter(
            p for row in text.split(" / ") for p in combinations(sorted(row.split(",")), 2)
        )
    assert pair_counts(path, flags) == pairs


def test_another_encoding(tmp_path):
    path = write(tmp_path, "1,thé / 1,jam", encoding="cp1252")
    with pytest.raises(CofollowError, match="--encoding, such as cp1252"):
        pair_counts(path, [])
    assert pair_counts(path, ["--encoding", "cp1252"]) == {("jam", "thé"): 1}


def test_a_zip_is_called_one(tmp_path):
    with zipfile.ZipFile(tmp_path / "data.zip", "w") as archive:
        archive.writestr("f.csv", "1,2\n")
    with pytest.raises(CofollowError, match="is a zip archive. Unpack it"):
        read_alone(tmp_path / "data.zip")


@pytest.mark.parametrize(
    ("text", "given"),
    [
        ('order_id,items / 1,"tea,jam,oats" / 2,"tea,jam" / 3,oats', []),
        ('"tea,jam,oats" / "tea,jam" / "oats"', ["--layout", "baskets"]),
    ],
)
def test_a_list_in_one_cell_is_noticed_from_the_outcome(command, tmp_path, text, given):
    words = ["pairs", write(tmp_path, text), tmp_path / "out", *given]
    with pytest.raises(
        CofollowError, match="Every (order has one item|basket has one account)"
    ) as refusal:
        command(*words)
    command(*words, *shlex.split(re.search("--list-separator '.'", str(refusal.value))[0]))
    assert {row[:2]: row[2] for row in stored(tmp_path / "out" / "pairs")} == THREE


def test_users_and_films_that_share_numbers(command, tmp_path, capsys):
    source = write(tmp_path, "userId,movieId,rating / 1,2,4.0 / 1,3,5.0 / 2,2,3.0 / 3,2,4.0")
    names = write(tmp_path, "movieId,title / 2,Harbour Lights / 3,Red Kite", "names.csv")
    words = ["recommend", source, tmp_path / "out", "--names", names, "--overwrite"]
    words += ["--accept", "ratings"]
    command(*words)
    found = [(row[0], row[2], *row[5:7]) for row in stored(tmp_path / "out" / "recommendations")]
    assert found == [(user, 3, "Red Kite", "Harbour Lights") for user in (2, 3)]
    assert "taken as separate (see --same-ids)" in capsys.readouterr().out
    assert command(*words, "--same-ids")["rows"] == 1


def test_a_budget_that_keeps_no_account_offers_the_threshold_that_does(command, tmp_path):
    words = ["pairs", write(tmp_path, "1,tea / 1,jam / 2,tea / 2,jam"), tmp_path / "out"]
    with pytest.raises(CofollowError, match="No threshold that keeps.*Pass --min-followers 2"):
        command(*words, "--max-occurrences", 1)
    assert command(*words, "--min-followers", 2)["rows"] == 1


def test_the_cure_for_noisy_rows_can_be_copied(command, tmp_path, capsys):
    command(
        "similar",
        write(tmp_path, "1,a / 1,b / 1,c / 2,a / 2,b"),
        tmp_path / "noisy",
        "--score",
        "llr",
    )
    cure = re.search(r"To leave them out:\s+cofollow (.*)", capsys.readouterr().out)[1]
    command(*shlex.split(cure.replace("OUTPUT", str(tmp_path / "out"))))
    assert [row[:3] for row in stored(tmp_path / "out" / "similar")] == [
        ("a", 1, "b"),
        ("b", 1, "a"),
    ]
