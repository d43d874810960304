"""Run each command of the README and the recipes, and compare the output that they show."""

import json
import re
import subprocess
import sys

import pytest

from support import ROOT

pytestmark = pytest.mark.slow
PAGES = [(ROOT / name).read_text() for name in ("README.md", "docs/recipes.md")]
PARTS = {
    part.split("\n")[0].strip("# "): part
    for page in PAGES
    for part in re.split(r"(?m)^(?=## )", page)
    if "```" in part
}
_MEASURED = re.compile(r"[\d.]+ s, [\d.]+ \w?B shuffled")


def steps(part):
    """Each command line, with the output that is shown for it."""
    for kind, text, output in re.findall(r"(?s)```(\w*)\n(.*?)```(?:\s*```text\n(.*?)```)?", part):
        if kind == "sh":
            yield ["bash", "-eo", "pipefail", "-c", text], output
        elif kind == "python":
            yield [sys.executable, "-c", text], output


def as_pattern(shown):
    """A line of three dots stands for any lines."""
    lines = _MEASURED.sub("MEASURED", shown).splitlines()
    return "".join(r"(.*\n)*?" if line == "..." else re.escape(line) + r" *\n" for line in lines)


@pytest.mark.parametrize("title", PARTS)
def test_the_commands_give_the_output_that_is_shown(title, tmp_path):
    for name in ("submit.sh", "examples", "conf", "notebooks"):
        (tmp_path / name).symlink_to(ROOT / name)
    found = list(steps(PARTS[title]))
    assert found
    for words, shown in found:
        # These two would run this test again, and wait for a browser. So they are only started.
        words[-1] = re.sub(r"dev (pytest|jupyter lab)\b", r"dev \1 --version", words[-1])
        done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, timeout=400)
        assert done.returncode == 0, done.stderr
        if shown:
            assert re.fullmatch(as_pattern(shown), _MEASURED.sub("MEASURED", done.stdout)), (
                done.stdout
            )


def test_every_link_between_pages_leads_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for file, anchor in re.findall(r"\]\(([^)#:]*)#?([\w-]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), (page.name, file)
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text()) if anchor else [""]
            anchors = [re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings]
            assert anchor in anchors, (page.name, file, anchor)


def test_plain_spark_submit_runs_as_the_manual_gives_it(tmp_path):
    [line] = re.findall(r"(?s)```\n(spark-submit .*?)```", (ROOT / "docs/clusters.md").read_text())
    for name in ("app", "examples"):
        (tmp_path / name).symlink_to(ROOT / name)
    done = subprocess.run(["bash", "-c", line], cwd=tmp_path, capture_output=True, timeout=400)
    record = json.loads(done.stdout)
    given = dict(re.findall(r"--conf (\S+)=(\S+)", line))
    assert given.items() <= record["settings"].items()
    assert record["rows"] > 0
