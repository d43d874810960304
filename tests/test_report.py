import shutil

import numpy as np
import pytest
from cofollow.output.charts import heat_map
from playwright.sync_api import sync_playwright

from support import EXAMPLE, NAMES

HOSTILE = "</script><img src=x onerror=alert(1)>"


def test_the_report_works_offline_in_a_browser(command, tmp_path):
    chromium = next(filter(None, map(shutil.which, ("chromium", "google-chrome"))), None)
    if not chromium:
        pytest.skip("no Chromium on PATH")
    source, names = tmp_path / "follows.csv", tmp_path / "names.tsv"
    source.write_text(EXAMPLE.read_text().replace("telescopes", "<b>id</b>"))
    names.write_text(NAMES.read_text().replace("Space Daily", HOSTILE))
    command("pairs", source, tmp_path / "out", "--names", names)
    address, errors, requests = (tmp_path / "out" / "report.html").as_uri(), [], []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.on("console", lambda message: errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address)
        page.fill("#search", "sourd")
        assert page.inner_text("#chosen").startswith("Sourdough (sourdough)")
        assert page.inner_text("#neighbors td >> nth=0") == "Baking Daily (baking_daily)"
        page.fill("#search", "<b>")
        assert page.inner_text("#neighbors td >> nth=0") == f"{HOSTILE} (space_daily)"
        assert "<b>id</b>" in page.inner_text("#strongest")
        assert page.locator("img, td b").count() == 0
        page.set_viewport_size({"width": 375, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
    assert (errors, requests) == ([], [address])


def test_the_heat_map_puts_groups_side_by_side():
    counts = np.array(
        [[50 if a == b else 30 if a % 3 == b % 3 else 5 for a in range(9)] for b in range(9)]
    )
    order = "".join(label for label, _ in heat_map(counts, list("xyzxyzxyz"), 300))
    assert sorted(order[start : start + 3] for start in (0, 3, 6)) == ["xxx", "yyy", "zzz"]
