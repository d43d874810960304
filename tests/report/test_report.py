"""The report, in a real browser. Its figures are held to the run's own tables."""

import re
from collections import defaultdict

import numpy as np
import pyarrow.parquet as pq
import pytest

from cofollow.common.units import format_size
from cofollow.report.heat_map import heat_map
from pages import DESKTOP, PHONE, cells, number, saved_rows, section, shown_rows
from support import ROOT

pytestmark = pytest.mark.slow

ORDERS = ROOT / "examples" / "orders.csv"


def table(tmp_path, name):
    return pq.read_table(tmp_path / "out" / name).to_pylist()


def label(row, column):
    return f"{row[f'{column}_name']} ({row[column]})" if row[f"{column}_name"] else row[column]


def by_pair(rows, spell):
    ways = [("account_a", "account_b"), ("account_b", "account_a")]
    return {(spell(row, a), spell(row, b)): row for row in rows for a, b in ways}


def name(row, column):
    return row[f"{column}_name"] or row[column]


@pytest.mark.parametrize("size", [DESKTOP, PHONE])
def test_the_heat_map_is_read_by_touch_and_by_key(report, size):
    page, _ = report("pairs", size=size)
    names = page.locator("#heat tbody th").all_inner_texts()
    assert page.locator("#heat thead th span").all_inner_texts() == names
    page.tap("#heat td >> nth=1")
    assert page.inner_text("#cell").startswith(f"{names[0]} and {names[1]}: ")
    page.press("#heat", "ArrowDown")
    assert page.inner_text("#cell").startswith(f"{names[1]}: ")
    assert page.locator("#heat .chosen.self").count() == 1
    assert page.locator("#heat tbody th >> nth=0").bounding_box()["height"] >= 16
    page.click("#heat td >> nth=-2")
    page.hover("#heat td >> nth=-3")  # the click has pinned it
    assert page.inner_text("#cell").startswith(f"{names[-1]} and {names[-2]}: ")
    note, cell = (page.locator(one).bounding_box() for one in ("#cell", "#heat .chosen"))
    assert 0 <= note["y"] <= size["height"] - note["height"]
    assert abs(note["y"] - cell["y"]) < note["height"] + 30
    assert note["x"] - 30 <= cell["x"] <= note["x"] + note["width"]


def test_every_figure_of_pairs_is_the_runs_own(report, command, tmp_path):
    page, record = report("pairs", "--significance", 0.01, "--score", "lift,llr")
    pairs, accounts = table(tmp_path, "pairs"), table(tmp_path, "accounts")
    opening = f"{len(pairs):,} result rows .* Counted 1,197 shoppers and {len(accounts)} SKUs."
    assert re.fullmatch(opening, page.inner_text("#input"))
    assert page.inner_text(".note").startswith(f"{len(pairs)} of 741 possible pairs beat chance")
    shuffled = sum(phase["shuffle_bytes"] for phase in record["phases"])
    assert f"its shuffles wrote {format_size(shuffled)}" in page.inner_text("#plan")
    work = f"{record['pair_occurrences']:,}"
    assert f"makes {work} pair occurrences" in page.inner_text("#plan")
    statistics, chosen, *_ = cells(page.locator("details >> nth=0"))
    assert statistics[:3] == ["1,197", "39", f"{sum(one['followers'] for one in accounts):,}"]
    assert chosen[:5] == ["* 1", "39", "100.0%", "1,197", work]
    phases = cells(page.locator("details >> nth=2"))
    assert [row[:2] for row in phases] == [
        [one["name"], f"{one['seconds']:.1f}"] for one in record["phases"]
    ]

    columns = ["count", "followers_a", "followers_b", "lift", "llr", "expected", "p_value"]
    best = sorted(pairs, key=lambda row: -row["llr"])
    assert [[*row[:2], *map(number, row[2:])] for row in shown_rows(page)] == [
        [label(row, "account_a"), label(row, "account_b"), *map(row.get, columns)]
        for row in best[:25]
    ]
    saved = [list(row.values()) for row in saved_rows(page)]
    assert [(row[1], row[3], *map(number, row[4:])) for row in saved] == [
        (row["account_a"], row["account_b"], *map(row.get, columns)) for row in best
    ]
    assert page.locator("#meanings b").all_inner_texts() == [
        "shoppers",
        "lift",
        "llr",
        "expected",
        "p-value",
    ]
    page.fill("#search", "weather")
    assert page.inner_text("#about") == "It has no pair that beats chance, at --significance 0.01."

    every_cell = """() => heatCells.flatMap((row, a) => row.map((cell, b) => {
      selectCell(a, b);
      return a === b ? null : [cell.classList.contains("fails"), element("cell").textContent];
    })).filter(Boolean)"""
    shown, passed = page.evaluate(every_cell), by_pair(pairs, name)
    words = ["--names", tmp_path / "names.tsv", "--overwrite"]
    command("pairs", tmp_path / "follows.csv", tmp_path / "out", *words)
    counted = by_pair(table(tmp_path, "pairs"), name)
    assert len(shown) == 39 * 38
    for fails, text in shown:
        form = r"(.*) and (.*): (\d+) .* would give (.*) \(p = (.*)\), so this (.*)"
        a, b, count, expected, p_value, verdict = re.fullmatch(form, text).groups()
        assert int(count) == counted.get((a, b), {"count": 0})["count"]
        assert fails == ((a, b) not in passed) == verdict.startswith("does not")
        if not fails:
            row = passed[a, b]
            assert (number(expected), number(p_value)) == (row["expected"], row["p_value"])


@pytest.mark.parametrize(
    ("words", "title", "score"),
    [
        (["similar", "--score", "jaccard"], "What goes with each product?", "jaccard"),
        (["after", "--time-column", "day"], "What comes after each product?", "next"),
    ],
)
def test_every_figure_of_lists_is_the_runs_own(report, tmp_path, words, title, score):
    (tmp_path / "names.tsv").write_text("p01\tCamera\n")
    page, _ = report(*words, "--user-column", "customer_id", source=ORDERS)
    lists, accounts = defaultdict(list), table(tmp_path, "accounts")
    for row in sorted(table(tmp_path, words[0]), key=lambda row: row["rank"]):
        lists[row["account"]].append(row)
    accounts.sort(key=lambda row: (row["followers"], row["account"]), reverse=True)
    assert page.inner_text("h1") == title
    other = "then ID" if score == "next" else "neighbour ID"
    saved = [
        (x["product ID"], x[other], number(x[score]), int(x["customers"])) for x in saved_rows(page)
    ]
    assert saved == [
        (row["account"], row["neighbor"], row["score"], row["count"])
        for account in accounts
        for row in lists[account["account"]]
    ]
    page.fill("#search", "camera")
    assert page.inner_text("#chosen") == "Camera (p01): 140 customers"
    assert [row[2] for row in shown_rows(page)] == [row["neighbor"] for row in lists["p01"]]


def test_audience_gives_each_ranks_score_and_reason(report, tmp_path):
    page, _ = report("audience", "--like", "sourdough")
    assert "most drawn to Sourdough (sourdough)" in page.inner_text(".result")
    audience = sorted(table(tmp_path, "audience"), key=lambda row: row["rank"])
    shown = cells(section(page, "Audience"))
    assert [[int(rank), user, number(score)] for rank, user, score, _ in shown] == [
        [row["rank"], f"shopper {row['rank']}", row["score"]] for row in audience[:20]
    ]
    user, because = audience[7]["user"], shown[7][3]
    followed = re.search(r"\((.*)\)$", because)[1]
    assert f"{user},{followed}\n" in (tmp_path / "follows.csv").read_text()


def test_recommend_shows_its_own_rows(report, tmp_path):
    page, _ = report("recommend")
    rows = table(tmp_path, "recommendations")
    numbers = {user: at for at, user in enumerate(dict.fromkeys(row["user"] for row in rows), 1)}
    stored = {(f"shopper {numbers[row['user']]}", row["rank"]): row for row in rows}
    shown = cells(section(page, "Recommendations"))
    assert len(shown) == 20
    for user, rank, account, score, because in shown:
        row = stored[user, int(rank)]
        assert (account, number(score)) == (name(row, "account"), row["score"])
        assert because == name(row, "because")


def test_evaluate_describes_the_whole_input_and_marks_the_winner(report):
    words = ["--user-column", "customer_id", "--time-column", "day", "--test-from", "2024-06-01"]
    page, record = report("evaluate", *words, "--recent", "2d,90d", "--top", "5", source=ORDERS)
    log = [line.split(",") for line in ORDERS.read_text().splitlines()[1:]]
    users, products = (len({row[at] for row in log}) for at in (1, 2))
    assert record["users"] < users
    whole = (
        f"has {users} customers and {products} products. The test is the rows from 2024-06-01 on"
    )
    assert whole in page.inner_text("#input")
    verdict = section(page, "Verdict")
    assert '"ridge, recent 90d" wins' in verdict.inner_text()
    assert f"by {record['verdict']['margin']:.4f}" in verdict.inner_text()
    command = re.sub(r"/\S*/", "", record["verdict"]["command"])  # the page has no path
    assert verdict.locator("pre").text_content() == command
    assert page.inner_text(".result tr.marked td >> nth=0") == "* ridge, recent 90d"
    keys = ("recall", "ndcg", "hit_rate", "mrr", "coverage", "top_account_share")
    assert [row[2:8] for row in cells(section(page, "Quality"))] == [
        [f"{row[key]:.4f}" for key in keys] for row in record["metrics"]
    ]


def test_evaluate_marks_no_winner_where_the_lead_is_within_noise(report):
    words = ["--user-column", "customer_id", "--time-column", "day", "--test-from", "2024-06-01"]
    page, _ = report("evaluate", *words, "--recent", "90d", source=ORDERS)
    assert "is no better than the best baseline" in section(page, "Verdict").inner_text()
    assert page.locator(".result tr").count() > 1
    assert page.locator(".result tr.marked").count() == 0


def test_the_heat_map_puts_groups_side_by_side():
    counts = np.array(
        [[50 if a == b else 30 if a % 3 == b % 3 else 5 for a in range(9)] for b in range(9)]
    )
    order = "".join(label for label, _ in heat_map(counts, list("xyzxyzxyz"), 300))
    assert sorted(order[start : start + 3] for start in (0, 3, 6)) == ["xxx", "yyy", "zzz"]
