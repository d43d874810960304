"""The report, in a real browser."""

import shutil
from xml.etree import ElementTree

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from cofollow.report.charts import heat_map
from cofollow.units import format_size
from support import EXAMPLE, NAMES

HOSTILE = "</script><img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def browser():
    chromium = next(filter(None, map(shutil.which, ("chromium", "google-chrome"))), None)
    if not chromium:
        pytest.skip("no Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def report(browser, command, tmp_path):
    """Opens a command's page. It must stay offline, raise nothing, and fit a phone."""
    source, names = tmp_path / "follows.csv", tmp_path / "names.tsv"
    source.write_text(
        EXAMPLE.read_text()
        .replace("telescopes", "<b>id</b>")
        .replace("user,account", "Shopper,SKU")
    )
    names.write_text(
        NAMES.read_text().replace("Space Daily", HOSTILE).replace("Compost", "Cómpost, Rich")
    )
    page, problems = browser.new_page(has_touch=True), []
    address = (tmp_path / "out" / "report.html").as_uri()
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(error))
    page.on("request", lambda request: request.url == address or problems.append(request.url))

    def run(name, *words):
        named = [] if name == "evaluate" else ["--names", names]
        record = command(name, source, tmp_path / "out", *named, *words)
        page.goto(address)
        return page, record

    yield run
    assert page.locator("img, td b, svg b").count() == 0
    page.set_viewport_size({"width": 375, "height": 700})
    page.evaluate("document.querySelectorAll('details').forEach((one) => one.open = true)")
    page.wait_for_function("document.documentElement.scrollWidth <= 375", timeout=3000)
    too_wide = "(all) => all.filter((t) => t.scrollWidth > t.clientWidth).map((t) => t.innerText)"
    assert (page.locator(".scroll").evaluate_all(too_wide), problems) == ([], [])


def test_pairs(report):
    page, record = report("pairs")
    assert page.inner_text("h2 >> nth=0") == "Strongest pairs"
    assert page.inner_text("th >> nth=0") == "SKU"
    assert "Shopper" in page.inner_text("body > p")
    shuffled = sum(phase["shuffle_bytes"] for phase in record["phases"])
    assert f"its shuffles wrote {format_size(shuffled)}" in page.inner_text("#plan")

    page.fill("#search", "RICH compost,")
    assert page.inner_text("#chosen").startswith("Cómpost, Rich (compost)")
    page.fill("#search", "<b>")
    assert page.inner_text("#neighbors td >> nth=0") == f"{HOSTILE} (space_daily)"
    page.click("#neighbors button >> nth=0")
    assert page.inner_text("#chosen").startswith(HOSTILE)

    page.tap("#heat rect >> nth=1")
    touched = page.inner_text("#cell")
    assert touched.endswith(f"{page.get_attribute('#heat rect >> nth=1', 'data-count')} in common")
    page.press("#heat", "ArrowDown")
    assert page.inner_text("#cell") != touched
    assert page.locator("#heat .chosen.self").count() == 1


def test_audience(report):
    page, record = report("audience", "--like", "sourdough")
    assert "most drawn to Sourdough (sourdough)" in page.inner_text(".result")
    assert "cofollow show OUTPUT USER" in page.inner_text(".result")
    because = record["first_rows"][0]
    assert f"{because['user']},{because['because']}\n" in EXAMPLE.read_text()
    assert because["because_name"] in page.inner_text(".result td >> nth=3")


def test_recommend(report):
    page, _ = report("recommend")
    assert "only the first rows. For any user's list, run: cofollow show" in page.inner_text(
        ".result"
    )


def test_evaluate(report):
    page, record = report("evaluate")
    verdict = page.inner_text(".result >> nth=0")
    assert '"rp3" wins. It beats the best baseline, "most followed"' in verdict
    assert f"by {record['verdict']['margin']:.4f}" in verdict
    assert "beyond noise" in verdict


def test_the_map(report):
    page, record = report("groups")
    dots = page.locator("#map [data-node]")
    colours = dots.evaluate_all("(dots) => dots.map((dot) => dot.getAttribute('fill'))")
    assert (len(colours), len(set(colours))) == (record["rows"], record["group_count"])
    dots.nth(5).click()
    assert page.inner_text("#chosen").startswith(dots.nth(5).text_content())
    assert page.locator("#neighbors tbody tr").count() == 10
    page.fill("#search", "onerror")
    assert page.locator("#map [data-node][opacity='1']").count() == 11
    with page.expect_download() as saved:
        page.click("#save")
    texts = ElementTree.parse(saved.value.path()).findall(".//{*}title")
    assert HOSTILE in [text.text for text in texts]
    before = float(page.get_attribute("#map circle >> nth=0", "r"))
    page.click("#zoom-in")
    assert float(page.get_attribute("#map circle >> nth=0", "r")) == pytest.approx(
        1.6 * before, abs=1
    )


def test_the_heat_map_puts_groups_side_by_side():
    counts = np.array(
        [[50 if a == b else 30 if a % 3 == b % 3 else 5 for a in range(9)] for b in range(9)]
    )
    order = "".join(label for label, _ in heat_map(counts, list("xyzxyzxyz"), 300))
    assert sorted(order[start : start + 3] for start in (0, 3, 6)) == ["xxx", "yyy", "zzz"]
