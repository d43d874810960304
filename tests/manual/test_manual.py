"""Run each command of the README and the manual, and compare the output that they show."""

import json
import re
import subprocess
import sys

import pytest

import manual_page
from support import ROOT

PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md"))]
WITH_COMMANDS = [one for one in PAGES if manual_page.BLOCK.search(one.read_text())]


def without_measurements(text):
    """Time and bytes differ between machines. Whether anything was spilled does not."""
    text = re.sub(r"(blocks|tiles) +[\d.]+ kB", "PREDICTED", text)
    text = re.sub(r"[\d.]+ s, [\d.]+ \w?B shuffled", "MEASURED", text)
    return re.sub(r"[\d.]+ [kM]B spilled", "SOME spilled", text)


def as_pattern(shown):
    """A line of three dots stands for any lines."""
    lines = without_measurements(shown).splitlines()
    return "".join(r"(.*\n)*?" if line == "..." else re.escape(line) + r" *\n" for line in lines)


@pytest.mark.slow
@pytest.mark.parametrize("page", WITH_COMMANDS, ids=lambda page: page.stem)
def test_the_commands_give_the_output_that_is_shown(page, tmp_path):
    for name in ("submit.sh", "examples", "conf", "notebooks"):
        (tmp_path / name).symlink_to(ROOT / name)
    words = [sys.executable, manual_page.__file__, page, "printed.json"]
    done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    printed = json.loads((tmp_path / "printed.json").read_text())
    for block, output in zip(manual_page.BLOCK.finditer(page.read_text()), printed, strict=True):
        if block[3] is not None:
            assert re.fullmatch(as_pattern(block[3]), without_measurements(output)), output


def test_every_link_leads_somewhere_in_the_repository():
    """The site's build checks its own links. Anchors are spelt another way outside it."""
    for page in PAGES:
        for file, anchor in re.findall(r"\]\(([^)#:]*)#?([\w-]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), (page.name, file)
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text()) if anchor else [""]
            anchors = [re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings]
            assert anchor in anchors, (page.name, file, anchor)


def test_every_page_is_in_the_menu_of_the_site():
    listed = re.findall(r'"(\S+\.md)"', (ROOT / "zensical.toml").read_text())
    assert sorted(ROOT / "docs" / one for one in listed) == sorted(ROOT.glob("docs/**/*.md"))


def test_the_reference_is_what_the_code_declares(tmp_path):
    subprocess.run([sys.executable, ROOT / "conf/make_reference.py", tmp_path], check=True)
    made = {page.name: page.read_text() for page in tmp_path.iterdir()}
    kept = {name: (ROOT / "docs/reference" / name).read_text() for name in made}
    assert len(made) == 3
    assert kept == made, "Run: conf/with-env.sh dev python conf/make_reference.py"


@pytest.mark.slow
def test_plain_spark_submit_runs_as_the_manual_gives_it(tmp_path):
    guide = (ROOT / "docs/guides/clusters.md").read_text()
    [line] = re.findall(r"(?s)```shell\n(spark-submit .*?)```", guide)
    for name in ("app", "examples"):
        (tmp_path / name).symlink_to(ROOT / name)
    done = subprocess.run(["bash", "-c", line], cwd=tmp_path, capture_output=True, timeout=400)
    record = json.loads(done.stdout)
    given = dict(re.findall(r"--conf (\S+)=(\S+)", line))
    assert given.items() <= record["settings"].items()
    assert record["rows"] > 0
