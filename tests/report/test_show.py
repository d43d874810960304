import json
import re
import subprocess
import sys

import pytest

from cofollow import CofollowError
from cofollow.counting.significance.chance import ChanceTest
from cofollow.launcher.launching import answer
from oracle import F_EDGES
from support import EXAMPLE, stored, submit, write_edges

pytestmark = pytest.mark.usefixtures("here")


def show(output, accounts, like, top):
    liked = [f"--like={one}" for one in like]
    return answer(["show", str(output), *accounts, *liked, "--top", str(top)], False)


def words(text):
    return [" ".join(line.split()) for line in text.splitlines()]


def test_show_on_pairs(command, tmp_path, monkeypatch):
    (tmp_path / "names.csv").write_text("a,Alpha\nb,c\n")
    source, output = write_edges(tmp_path / "f.csv", F_EDGES), str(tmp_path / "out")
    cuts = ("--min-followers", 2, "--min-count", 2)
    command("pairs", source, output, *cuts, "--names", tmp_path / "names.csv")
    assert "Alpha c 3 3.819" in words(show(output, [], [], 10))
    assert words(show(output, ["Alpha"], [], 10))[2:] == ["c (b) 3 3 3.819", "c 3 2 0"]
    assert '"c" is an ID, shown here, and also the name of b' in show(output, ["c"], [], 10)
    explained = words(show(output, ["b", "a"], [], 10))
    assert explained[2:6] == ["both 3", "only c (b) 0", "only Alpha (a) 1", "neither 2"]
    assert "confidence 1 0.75" in explained
    assert "cut it: --min-count 2." in show(output, ["b", "c"], [], 10)
    assert "fewer followers than --min-followers 2" in show(output, ["c", "d"], [], 10)
    with pytest.raises(CofollowError, match="needs a similar run"):
        show(output, [], ["a"], 10)
    monkeypatch.setenv("JAVA_HOME", str(tmp_path))  # it must need no Java
    assert "has 4 followers" in submit("show", output, "a").stdout


def test_show_on_similar_and_for_a_new_user(command, tmp_path):
    numbered = [(user, "abcde".index(account) + 7) for user, account in F_EDGES]
    output = str(tmp_path / "out")
    command(
        "similar",
        write_edges(tmp_path / "f.csv", numbered),
        output,
        "--score",
        "jaccard",
        "--min-count",
        1,
    )
    assert words(show(output, ["9"], [], 2))[2:4] == ["1 7 0.4 2", "2 10 0.3333 1"]
    assert words(show(output, [], ["7", "9"], 10))[1:] == ["1 8 0.95 7", "2 10 0.3333 9"]
    with pytest.raises(CofollowError, match="no one follows it"):
        show(output, ["007"], [], 10)


def test_part_of_a_name_equal_names_and_control_characters(command, launch, tmp_path, capsys):
    (tmp_path / "names.csv").write_text('id,name\na,"Pérez, Ana"\nb,Same\x1b[2J\nc,Same\x1b[2J\n')
    source, output = write_edges(tmp_path / "f.csv", F_EDGES), tmp_path / "out"
    command("pairs", source, output, "--names", tmp_path / "names.csv")
    assert r"Same\x1b[2J (b) Same\x1b[2J (c) 1" in " ".join(capsys.readouterr().out.split())
    assert "Near matches: Pérez, Ana (a)." in launch("show", output, "ana perez")[2]
    assert "\x1b" not in show(output, ["a", "b"], [], 10)
    assert json.loads(launch("show", output, "a", "b", "--json")[1])["rows"][0]["count"] == 3


def test_show_names_the_option_that_left_a_pair_or_an_account_out(command, tmp_path):
    (tmp_path / "f.csv").write_text("user,item,bill\n1,a,1\n1,b,2\n1,c,3\n")
    cuts = ["--basket-column", "bill", "--where", "item <> 'c'"]
    command("pairs", tmp_path / "f.csv", tmp_path / "out", *cuts)
    assert "cut it: --where, --basket-column." in show(tmp_path / "out", ["a", "b"], [], 10)
    assert "in the rows that pass --where" in show(tmp_path / "out", ["a", "c"], [], 10)


def test_show_gives_the_verdict_on_a_pair_that_significance_cut(command, here, tmp_path):
    command("pairs", EXAMPLE, tmp_path / "all", "--significance", 0.5)
    record = command("pairs", EXAMPLE, tmp_path / "out", "--significance", 1e-12)
    command("pairs", EXAMPLE, tmp_path / "plain")
    tested, passed, counts = (
        {row[:2]: row[2:] for row in stored(tmp_path / name / "pairs")}
        for name in ("all", "out", "plain")
    )
    cut = [pair for pair in tested if pair not in passed][:8]
    assert len(cut) == 8
    for pair in cut:
        text = show(tmp_path / "out", pair, [], 10)
        expected, needed = re.search(r"by chance: ([\d.]+) .* they need (\d+)\.", text).groups()
        assert float(expected) == pytest.approx(tested[pair][-2], rel=6e-4)
        assert counts[pair][0] < int(needed)
        assert text.endswith(
            "They have fewer, so their overlap is not shown to be more than chance."
        )
    chance = ChanceTest.from_bytes((tmp_path / "out" / "null_model.npz").read_bytes())
    for pair, (count, *followers) in counts.items():
        assert (count >= (chance.least_passing(*followers) or count + 1)) == (pair in passed)

    (tmp_path / "out" / "run.json").write_text(json.dumps(record | {"files": []}))
    assert "did not pass --significance 1e-12. This run stored no" in show(
        tmp_path / "out", cut[0], [], 10
    )


def test_top_is_blamed_only_if_both_lists_are_full(command, here, tmp_path):
    edges = [*(("u", x) for x in "abcd"), *(("v", x) for x in "abc"), ("w", "e")]
    command(
        "similar",
        write_edges(tmp_path / "f.csv", edges),
        tmp_path / "out",
        "--top",
        1,
        "--min-count",
        1,
    )
    assert show(tmp_path / "out", ["c", "d"], [], 10).endswith("one of these cut it: --top 1.")
    assert show(tmp_path / "out", ["a", "e"], [], 10).endswith("because no user has both.")


def test_show_imports_neither_spark_nor_numba_nor_pandas(command, here, tmp_path):
    command("pairs", write_edges(tmp_path / "f.csv", F_EDGES), tmp_path / "out")
    for accounts in ([], ["a"], ["a", "b"]):
        words = [sys.executable, "-X", "importtime", "-m", "cofollow", "show", tmp_path / "out"]
        done = subprocess.run([*words, *accounts], capture_output=True, text=True, check=True)
        assert not re.findall(r"\| +(?:pyspark|numba|pandas\.|cofollow.commands)", done.stderr)
