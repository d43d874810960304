"""The search box finds every account of a result, alone or as a pair."""

import re

import pytest

from pages import DESKTOP, HOSTILE, PHONE, cells, run_printed, saved_rows, searched, shown_rows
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


@pytest.mark.parametrize("name", JOBS)
def test_every_name_is_found_and_each_command_runs(name, report, monkeypatch, tmp_path):
    """The page has room for few rows here, so most names come from elsewhere."""
    monkeypatch.setattr("cofollow.report.page.PAGE_ROWS", 41)
    for constant, value in {"DRAWN_ACCOUNTS": 5, "BEST_KNOWN": 2}.items():
        monkeypatch.setattr(f"cofollow.report.group_map.{constant}", value)
    source = EXAMPLES / "orders.csv"
    fewer = "--where", "product_id < 'p30' OR product_id = 'p41'"
    report(name, *SHOP, *JOBS[name], *fewer, source=source)
    page, _ = report(name, *SHOP, *JOBS[name], "--overwrite", source=source)
    accounts = stored(tmp_path / "out" / "accounts")
    assert len(accounts) >= 3
    for key, _, product in accounts:
        for status, chosen in searched(page, [product, key, product.lower(), f"{product} ({key})"]):
            assert (status, chosen.split(":")[0]) == ("", f"{product} ({key})")
    assert searched(page, ["Kayak"])[0][0].startswith(
        'No product of this result is called "Kayak".'
    )

    printed = set()
    a_user = stored(tmp_path / "out" / "audience")[0][1] if name == "audience" else "c96"
    for typed in ("Flask", "Camera and Flask", a_user):
        page.fill("#search", typed)
        printed.update(page.locator("code").all_inner_texts())
    assert bool(printed) == (name not in ("stats", "overlap", "groups"))
    assert all(run_printed(command, tmp_path / "out") for command in printed)


@pytest.mark.parametrize("size", [DESKTOP, PHONE])
def test_only_what_was_asked_for_is_chosen(report, size):
    page, _ = report("similar", size=size)
    page.fill("#search", "compost, rich")
    assert page.inner_text("#chosen").startswith("Cómpost, Rich (compost)")
    page.fill("#search", "<b>id</b>")
    assert shown_rows(page)[0][2] == f"{HOSTILE} (space_daily)"
    page.tap("#rows .tabulator-row button >> nth=1")
    assert page.inner_text("#chosen").startswith(HOSTILE)
    page.go_back()
    assert page.inner_text("#chosen").startswith("<b>id</b>")

    for typed in ("sourd", "Rich Compost", "Ovens Pizza"):  # each might be a product's own name
        page.fill("#search", typed)
        assert (page.inner_text("#status"), page.inner_text("#chosen")) == (
            "1 has these words. Choose:",
            "",
        )
    page.press("#search", "Enter")
    assert (page.inner_text("#chosen").split(":")[0], page.inner_text("#status")) == (
        "Pizza Ovens (pizza_ovens)",
        "",
    )

    page.fill("#search", "a")
    found = int(page.inner_text("#status").split()[0])
    assert page.locator("#matches button").count() < found
    page.tap("#more")
    assert page.locator("#matches button").count() == found


@pytest.mark.parametrize("words", [(), ("--significance", 0.01)])
def test_a_pair_gets_its_count_and_its_verdict(report, tmp_path, words, monkeypatch):
    monkeypatch.setattr(
        "cofollow.report.sample.HEAD_ACCOUNTS", 2
    )  # so that the heat map is no help
    page, record = report("pairs", "--names", NAMES, *words)
    [row] = [r for r in stored(tmp_path / "out" / "pairs") if r[:2] == ("pizza_ovens", "sourdough")]
    for typed in ("pizza ovens and sourdough", "pizza_ovens, Sourdough", "Sourd Pizza"):
        page.fill("#search", typed)
        page.press("#search", "Enter")
        count, expected = re.match(
            r"(\d+) .* would give ([\d.]+)", page.inner_text("#about")
        ).groups()
        chance = row[5] if words else row[3] * row[4] / record["users"]
        assert (int(count), float(expected)) == (row[2], pytest.approx(chance, rel=1e-3))
        assert ("so this beats chance" in page.inner_text("#about")) == bool(words)
        assert len(shown_rows(page)) == 1
    page.fill("#search", "Sourdough and Daily")
    page.click("#matches button:has-text('Jazz Daily')")
    assert page.inner_text("#chosen") == "Sourdough (sourdough) and Jazz Daily (jazz_daily)"
    assert (
        page.inner_text("#about") == "They do not beat chance, at --significance 0.01."
    ) == bool(words)


def test_two_products_give_the_rules_that_have_both(report, tmp_path):
    page, _ = report("rules", *SHOP, "--min-count", 40, source=EXAMPLES / "orders.csv")
    page.fill("#search", "Camera + Memory Card")
    rules = [r for r in stored(tmp_path / "out" / "rules") if {"p01", "p02"} <= {*r[0], r[1]}]
    saved = {(row["if"], row["then"], int(row["customers"])) for row in saved_rows(page)}
    assert saved == {(" + ".join(rule[6]), rule[7], rule[2]) for rule in rules} != set()


def test_the_picture_of_combinations_is_the_results_own(report, tmp_path):
    liked = ["sourdough", "compost", "pizza_ovens"]
    page, _ = report("overlap", "--names", NAMES, *(f"--like={one}" for one in liked))
    bars, *dots = cells(page.locator("#upset"))
    drawn = {
        frozenset(row[0] for row in dots if row[at] == "●"): int(bars[at])
        for at in range(1, len(bars))
    }
    assert f"reach {sum(drawn.values())} of" in page.inner_text("#reach")
    assert drawn == {frozenset(row[2]): row[1] for row in stored(tmp_path / "out" / "overlap")}
