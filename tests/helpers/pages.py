"""Open a run's report in a real browser."""

import csv
import os
import shutil
import subprocess
import sys

import pytest
from playwright.sync_api import sync_playwright

from support import EXAMPLE, NAMES, ROOT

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
        named = [] if name == "evaluate" or "--name-column" in words else ["--names", names]
        record = command(name, source, tmp_path / "out", *named, *words)
        page.set_viewport_size(size)
        page.goto(address)
        return page, record

    yield run
    assert page.locator("img, td b, svg b, #rows b").count() == 0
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


def shown_rows(page):
    """The texts of the result's table, on the page of it that is drawn."""
    page.wait_for_function(
        """new Promise((done) => setTimeout(() => done(element("shown").textContent), 250))"""
    )
    texts = """(rows) => rows.map((row) => [...row.children].map((cell) =>
        [...cell.querySelectorAll("button")].map((one) => one.textContent).join(" + ")
        || cell.textContent))"""
    return page.locator("#rows .tabulator-row").evaluate_all(texts)


def saved_rows(page):
    """All the rows that pass the search and the filters, as they are saved."""
    shown_rows(page)
    with page.expect_download() as saved:
        page.click("#as-csv")
    with open(saved.value.path(), encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def searched(page, texts):
    """For each text, the status line and the heading of what was chosen."""
    search = """(texts) => texts.map((text) => {
      element("search").value = text;
      element("search").dispatchEvent(new Event("input"));
      return ["status", "chosen"].map((id) => element(id).textContent);
    })"""
    page.evaluate("history.pushState = () => {}")  # which a browser allows only so often
    return page.evaluate(search, list(texts))


def run_printed(command, folder):
    """A command of a page, in a shell where the package is installed. Returns what it prints."""
    script = f'cofollow() {{ "{ROOT}/submit.sh" "$@"; }}; {command}'
    path = f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"
    own = os.environ | {"PATH": path, "PYTHONPATH": str(ROOT / "app")}
    done = subprocess.run(
        ["bash", "-c", script], cwd=folder, env=own, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def section(page, title):
    return page.locator("section").filter(
        has=page.get_by_role("heading", name=title, exact=True, level=2)
    )


def number(text):
    """Pages round to four digits."""
    return pytest.approx(float(text.replace(",", "")), rel=6e-4, abs=0)
