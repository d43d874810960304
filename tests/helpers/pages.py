"""Open a run's report in a real browser."""

import shutil

import pytest
from playwright.sync_api import sync_playwright

from support import EXAMPLE, NAMES

HOSTILE = "</script><img src=x onerror=alert(1)>"
DESKTOP, PHONE = {"width": 1280, "height": 800}, {"width": 375, "height": 700}


@pytest.fixture(scope="module")
def browser():
    chromium = next(filter(None, map(shutil.which, ("chromium", "google-chrome"))), None)
    if not chromium:
        pytest.skip("no Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def report(browser, command, here, tmp_path):
    """Opens a command's page. It must stay offline, raise nothing, and fit a phone."""
    source, names = tmp_path / "follows.csv", tmp_path / "names.tsv"
    follows = EXAMPLE.read_text().replace("telescopes", "<b>id</b>")
    source.write_text(follows.replace("user,account", "Shopper,SKU"))
    names.write_text(
        NAMES.read_text().replace("Space Daily", HOSTILE).replace("Compost", "Cómpost, Rich")
    )
    page, problems = browser.new_page(has_touch=True), []
    address = (tmp_path / "out" / "report.html").as_uri()
    page.set_default_timeout(20_000)
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(error))
    page.on("request", lambda request: request.url == address or problems.append(request.url))

    def run(name, *words, size=DESKTOP, source=source):
        named = [] if name == "evaluate" else ["--names", names]
        record = command(name, source, tmp_path / "out", *named, *words)
        page.set_viewport_size(size)
        page.goto(address)
        return page, record

    yield run
    assert page.locator("img, td b, svg b").count() == 0
    page.set_viewport_size(PHONE)
    page.evaluate("document.querySelectorAll('details').forEach((one) => one.open = true)")
    page.wait_for_function("document.documentElement.scrollWidth <= 375")
    too_wide = "(all) => all.filter((t) => t.scrollWidth > t.clientWidth).map((t) => t.innerText)"
    assert (page.locator(".scroll").evaluate_all(too_wide), problems) == ([], [])
    page.close()


def cells(place):
    """The texts of a table's rows, below its header."""
    texts = "(rows) => rows.map((row) => [...row.cells].map((cell) => cell.textContent))"
    return place.locator("tr:has(td)").evaluate_all(texts)


def section(page, title):
    return page.locator("section").filter(
        has=page.get_by_role("heading", name=title, exact=True, level=2)
    )


def number(text):
    """Pages round to four digits."""
    return pytest.approx(float(text.replace(",", "")), rel=6e-4, abs=0)
