"""What the drawn jobs do not reach: the limit, the sheet, and `show`."""

import csv
import random
import re
from collections import Counter
from itertools import combinations

import pytest

import cofollow
from cofollow import CofollowError
from cofollow.steps import rules
from support import rows, write_rows

BASKETS = "a,b,c / a,b,c / a,b / a,c / b,d / d"


def test_a_small_case_by_hand(spark, here, tmp_path):
    baskets = cofollow.read_follows(spark, write_rows(tmp_path / "f", BASKETS), layout="baskets")
    assert rows(cofollow.rules(baskets, min_support=1 / 3, min_confidence=1)) == [
        (["b", "c"], "a", 2, 1 / 3, 1.0, 1.5),
        (["c"], "a", 3, 0.5, 1.0, 1.5),
    ]


@pytest.mark.parametrize("memory", [9000, 1 << 29])
def test_long_rules_equal_brute_force(job, worker_memory, memory):
    chance = random.Random(1)
    baskets = [sorted(chance.sample("abcdefghi", chance.randint(1, 7))) for _ in range(40)]
    sets = Counter(x for own in baskets for size in range(2, 6) for x in combinations(own, size))
    expected = [([x for x in one if x != then], then, n) for one, n in sets.items() for then in one]
    worker_memory(memory, keeps_lists_whole=True)
    words = "--layout", "baskets", "--min-count", 3, "--max-length", 5
    found = job("rules", " / ".join(map(",".join, baskets)), *words)
    assert found == sorted(rule for rule in expected if rule[2] >= 3)
    assert {len(rule[0]) for rule in found} == {1, 2, 3, 4}


def test_a_support_is_taken_as_it_is_spelt(job):
    """As floats, 0.07 * 100 is above 7."""
    text = " / ".join(["a,b"] * 7 + ["c"] * 93)
    assert len(job("rules", text, "--layout", "baskets", "--min-support", 0.07)) == 2


def test_an_explosion_is_refused_with_a_floor_that_fits(job):
    """Sets of up to five among 300 accounts would make 100 billion rules."""
    wide = ",".join(f"x{number}" for number in range(300))
    text, words = " / ".join([wide] * 4 + ["a,b"] * 5), ("--layout", "baskets", "--max-length", 5)
    words += ("--accept", "huge-baskets")
    with pytest.raises(CofollowError, match="10,000,000 rules.*--min-count 5, which") as refusal:
        job("rules", text, *words, "--min-count", 2)
    assert refusal.value.kind == "over_budget"
    assert job("rules", text, *words) == [(["a"], "b", 5), (["b"], "a", 5)]
    assert job.record["warnings"][0].startswith("Chose --min-count 5")


def test_the_sheet_has_names_first_and_the_strongest_rule_on_top(command, here, small, tmp_path):
    names = write_rows(tmp_path / "n.csv", "id,name / a,=Tea / b,Salt + Pepper")
    source, output = write_rows(tmp_path / "f", BASKETS), tmp_path / "out"
    command("rules", source, output, "--layout", "baskets", "--names", names, "--format", "csv")
    files = sorted(output.glob("rules/part-*"))
    found = [row for file in files for row in list(csv.reader(file.open()))[1:]]
    assert files[0].read_text().startswith("antecedent_name,consequent_name,confidence,lift,count")
    assert found[:2] == [
        ["c", "'=Tea", "1", "1.5", "3", "0.5", "c", "a"],
        ['"Salt + Pepper" + c', "'=Tea", "1", "1.5", "2", "0.3333", "b + c", "a"],
    ]
    assert [row[2] for row in found[2:]] == ["0.75"] * 3 + ["0.6667"] * 3 + ["0.5"]
    assert cofollow.load(output).table()["antecedent_name"][1].as_py() == ["Salt + Pepper", "c"]


def test_show_gives_the_rules_that_have_some_accounts(job, launch, tmp_path):
    job("rules", BASKETS, "--layout", "baskets")
    for asked in [*combinations("abc", 1), *combinations("abc", 2)]:
        lines = launch("show", tmp_path / "out", *asked)[1].splitlines()[2:]
        assert len(lines) == (7 if len(asked) == 1 else 5)
        assert all(set(asked) <= set(re.findall("[abc]", line)) for line in lines)
    assert "No rule of this run has it." in launch("show", tmp_path / "out", "d")[1]


def test_where_no_floor_helps_the_cure_is_a_shorter_rule(job):
    text = " / ".join([",".join(f"x{number}" for number in range(300))] * 4)
    words = ("--layout", "baskets", "--max-length", 5)
    with pytest.raises(CofollowError, match="limit. Pass a lower --max-length, as no"):
        job("rules", text, *words, "--min-count", 2)
    assert job("rules", text, *words) == []
    assert "Pass a lower --max-length" in job.record["warnings"][0]


def test_a_floor_that_is_given_up_is_counted_no_further(job, monkeypatch):
    def counting(*given):
        for cells in count_cells(*given):
            found.append(len(cells.row))
            yield cells

    found, count_cells = [], rules.count_cells
    monkeypatch.setattr(rules, "count_cells", counting)
    text = " / ".join([",".join(f"x{number}" for number in range(30_000)), "x1,x2", "x1,x2"])
    with pytest.raises(CofollowError, match="--min-count 2, which fits"):
        job("rules", text, "--layout", "baskets", "--min-count", 1, "--accept", "huge-baskets")
    assert sum(found) < 30_000**2 / 10
