"""--exclude-items, and names in --like."""

import pytest

from cofollow import CofollowError
from support import stored, write_rows

pytestmark = pytest.mark.usefixtures("here")


@pytest.fixture
def postage(tmp_path):
    return write_rows(tmp_path / "left-out.txt", "POST")


@pytest.mark.parametrize(
    ("log", "words"),
    [
        ("user,item / 1,tea / 1,jam / 1,POST / ,POST / 2,tea / 2,jam / 3,POST", ()),
        ("user,item / 1,tea|jam|POST / 2,tea|jam / 3,POST", ("--list-separator", "|")),
        ("tea,jam,POST / tea,jam / POST", ("--layout", "baskets")),
    ],
)
def test_their_rows_are_as_if_never_there(command, tmp_path, postage, log, words, capsys):
    source = write_rows(tmp_path / "log.csv", log)
    record = command("pairs", source, tmp_path / "out", "--exclude-items", postage, *words)
    assert (stored(tmp_path / "out" / "pairs"), record["users"]) == ([("jam", "tea", 2, 2, 2)], 2)
    assert "--exclude-items left out" in "".join(capsys.readouterr())


def test_another_spelling_is_refused_unless_both_are_sold(command, tmp_path, postage):
    log = "user,item / 1,tea / 1,Post / 2,tea / 2,Post"
    with pytest.raises(CofollowError, match='"POST", where the input has "Post"'):
        command("stats", write_rows(tmp_path / "a.csv", log), "--exclude-items", postage)
    both = write_rows(tmp_path / "b.csv", f"{log} / 1,POST")
    assert command("stats", both, "--exclude-items", postage)["accounts"] == 2


def test_like_takes_a_name_that_one_account_has(command, tmp_path):
    source = write_rows(tmp_path / "log.csv", "user,item / u,1 / u,2 / v,2 / v,3 / w,4 / w,1")
    names = write_rows(tmp_path / "n.csv", "id,name / 1,Tea / 2,Jam / 3,Jam / 4,1 / 9,Tea")
    record = command("overlap", source, "--names", names, "--like", "Tea", "--like", 2)
    assert [one["account"] for one in record["liked"]] == [1, 2]
    assert command("overlap", source, "--names", names, "--like", 1)["liked"][0]["account"] == 1
    command("audience", source, tmp_path / "out", "--names", names, "--like", "Tea")
    assert [row[1] for row in stored(tmp_path / "out" / "audience")] == ["v"]
    with pytest.raises(CofollowError, match='name of 2 accounts: "2", "3"'):
        command("overlap", source, "--names", names, "--like", "Jam")
