"""The search box finds whatever its page prints, alone or as a pair."""

import re
import shlex

import pytest

from pages import cells
from support import NAMES, ROOT, stored

pytestmark = pytest.mark.slow

EXAMPLES = ROOT / "examples"
SHOP = ("--user-column", "customer_id", "--names", EXAMPLES / "products.csv")
JOBS = {
    "pairs": (),
    "similar": (),
    "after": ("--time-column", "day"),
    "recommend": (),
    "audience": ("--like", "p01"),
    "groups": (),
    "rules": ("--min-count", 5),
    "overlap": ("--like", "p01", "--like", "p02", "--like", "p41"),
    "stats": (),
}
SEARCH = """(text) => {
  element("search").value = text;
  element("search").dispatchEvent(new Event("input"));
  return ["status", "chosen"].map((id) => element(id).textContent);
}"""


@pytest.mark.parametrize("name", JOBS)
def test_every_name_that_a_page_prints_is_found(name, report, monkeypatch, tmp_path):
    """Few lists are held here, so most names come from tables, neighbours and an earlier run."""
    for module in ("sample", "lookup"):
        monkeypatch.setattr(f"cofollow.report.{module}.SEARCHABLE_ACCOUNTS", 3)
    for constant, value in {"DRAWN_ACCOUNTS": 5, "BEST_KNOWN": 2}.items():
        monkeypatch.setattr(f"cofollow.report.group_map.{constant}", value)
    source = EXAMPLES / "orders.csv"
    fewer = "--where", "product_id < 'p30' OR product_id = 'p41'"
    report(name, *SHOP, *JOBS[name], *fewer, source=source)
    page, _ = report(name, *SHOP, *JOBS[name], "--overwrite", source=source)
    products = dict(line.split(",")[:2] for line in SHOP[-1].read_text().splitlines()[1:])
    text = page.text_content("main")
    printed = {key: product for key, product in products.items() if product in text}
    assert len(printed) >= 3
    for key, product in printed.items():
        for typed in (product, key, f"{product} ({key})"):
            status, chosen = page.evaluate(SEARCH, typed)
            assert (status, chosen.split(":")[0]) == ("", f"{product} ({key})")
    assert page.evaluate(SEARCH, "Kayak")[0].startswith('Nothing on this page matches "Kayak".')


@pytest.mark.parametrize("words", [(), ("--significance", 0.01)])
def test_a_pair_gets_its_count_its_chance_and_a_command_that_works(report, launch, tmp_path, words):
    page, record = report("pairs", "--names", NAMES, *words)
    [row] = [r for r in stored(tmp_path / "out" / "pairs") if r[:2] == ("pizza_ovens", "sourdough")]
    for typed in ("Sourdough Pizza Ovens", "pizza ovens and sourdough", "pizza_ovens, Sourdough"):
        page.fill("#search", typed)
        count, expected = re.match(
            r"(\d+) .* would give ([\d.]+)", page.inner_text("#about")
        ).groups()
        chance = row[5] if words else row[3] * row[4] / record["users"]
        assert (int(count), float(expected)) == (row[2], pytest.approx(chance, rel=1e-3))
        assert ("so this beats chance" in page.inner_text("#about")) == bool(words)
    asked = shlex.split(page.inner_text("#about code"))[3:]
    assert re.search(rf"both +{row[2]}\n", launch("show", tmp_path / "out", *asked)[1])
    page.fill("#search", "Sourdough Daily")
    assert page.inner_text("#status").startswith('For a pair, say more of "Daily".')


def test_two_products_give_the_rules_that_have_both(report, tmp_path):
    page, _ = report("rules", *SHOP, "--min-count", 40, source=EXAMPLES / "orders.csv")
    page.fill("#search", "Camera + Memory Card")
    rules = [r for r in stored(tmp_path / "out" / "rules") if {"p01", "p02"} <= {*r[0], r[1]}]
    rules.sort(key=lambda rule: (-rule[4], -rule[2], *rule[:2]))
    shown = [(row[0], row[1], int(row[4])) for row in cells(page.locator("#mentions"))]
    assert shown == [(" + ".join(rule[6]), rule[7], rule[2]) for rule in rules[:10]] != []


def test_the_picture_of_combinations_is_the_results_own(report, tmp_path):
    liked = ["sourdough", "compost", "pizza_ovens"]
    page, _ = report("overlap", "--names", NAMES, *(f"--like={one}" for one in liked))
    bars, *dots = cells(page.locator("#upset"))
    drawn = {
        frozenset(row[0] for row in dots if row[at] == "●"): int(bars[at])
        for at in range(1, len(bars))
    }
    assert drawn == {frozenset(row[2]): row[1] for row in stored(tmp_path / "out" / "overlap")}
