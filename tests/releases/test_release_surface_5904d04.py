"""What the fourth release's manual added to the surface of the first three.

Lines may be added to this file. One may change only with an upgrade step in CHANGELOG.md.
"""

import inspect
import re

import pytest

import cofollow
from cofollow.ml import CoFollow, CoFollowModel
from support import ROOT

EVENTS = ROOT / "tests" / "releases" / "inputs" / "events.csv"
EVERYWHERE = "item_column missing accept list_separator where"
NAMES = f"{EVERYWHERE} names name_column"
KEYWORDS = {
    "stats": f"{NAMES} max_basket",
    "pairs": f"{NAMES} max_basket category_column",
    "similar": f"{NAMES} max_basket category_column catalog",
    "after": f"{NAMES} category_column",
    "rules": f"{NAMES} max_basket basket_column min_count min_support min_confidence max_length",
    "overlap": f"{NAMES} like exclude_users",
    "recommend": f"{NAMES} max_basket category_column",
    "audience": f"{NAMES} max_basket",
    "evaluate": f"{EVERYWHERE} max_basket category_column",
    "groups": f"{NAMES} max_basket category_column",
}
DOUBTS = "stand-in float-ids returns negative-action one-each swallowed-rows"
PARAMS = """userCol itemCol predictionCol score neighbors alpha beta minCount minScore minUsers
    minFollowers topAccounts percentile maxOccurrences maxDisk plan fill repeats maxPerBecause
    weightCol timeCol timeFormat since until recent halfLife sessionGap basketCol basketsPerUser
    sequence orderCol steps within where maxFollows sameIds missing accept skipBadRows workDir"""
METHODS = "recommendForAllUsers recommendForUserSubset transform neighbors save write load"
COLUMNS = {
    "rules": "antecedent consequent count support confidence lift",
    "overlap": "accounts users",
}


@pytest.mark.parametrize("name", KEYWORDS)
def test_keywords_and_flags(name, launch):
    keywords = KEYWORDS[name].split()
    assert set(keywords) <= set(inspect.signature(getattr(cofollow, name)).parameters)
    text = launch(name, "--help")[1]
    assert {"--" + one.replace("_", "-") for one in keywords} <= set(re.findall(r"--[\w-]+", text))
    assert all(word in text for word in [*DOUBTS.split(), "sqlite"])


def test_the_estimator():
    estimator = CoFollow()
    for name in PARAMS.split():
        value = getattr(estimator, f"get{name[0].upper()}{name[1:]}")()
        assert getattr(estimator, f"set{name[0].upper()}{name[1:]}")(value) is estimator
    defaults = estimator.getUserCol(), estimator.getItemCol(), estimator.getFill()
    assert defaults == ("user", "item", True)
    assert set(METHODS.split()) <= set(dir(CoFollowModel))


@pytest.mark.usefixtures("here")
@pytest.mark.parametrize("name", COLUMNS)
def test_columns_and_the_record(name, spark, tmp_path):
    (tmp_path / "job.toml").write_text('user_column = "customer"\n[overlap]\nlike = ["tea", "jam"]')
    record = cofollow.run(spark, name, EVENTS, tmp_path / "out", config=tmp_path / "job.toml")
    columns = COLUMNS[name].split()
    assert cofollow.load(tmp_path / "out").table().column_names[: len(columns)] == columns
    assert record.keys() >= {"contents", "checksums", "written", "notes", "leading_rows"}
    assert record["contents"][0].keys() >= {*"name row keys direction rows integer_ids".split()}
