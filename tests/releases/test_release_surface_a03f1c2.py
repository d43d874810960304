"""What the third release's manual added to the surface of the first two.

Lines may be added to this file. One may change only with an upgrade step in CHANGELOG.md.
"""

import inspect
import json
import re

import pytest

import cofollow
from support import ROOT

EVENTS = ROOT / "tests" / "releases" / "inputs" / "events.csv"
EVERYWHERE = "session_gap baskets_per_user exclude_users"
ORDER = "order_column steps within"
SUGGESTING = f"{EVERYWHERE} {ORDER} sequence exclude_action min_users categories max_per_category"
SUGGESTING += " max_per_because learn seed"
KEYWORDS = {
    "stats": EVERYWHERE,
    "pairs": f"{EVERYWHERE} min_users",
    "similar": f"{EVERYWHERE} min_users fill max_per_category",
    "after": f"{ORDER} session_gap exclude_users time_column score top min_count min_score fill "
    "from_action candidates categories category_rule max_per_category only_accounts names",
    "recommend": SUGGESTING,
    "audience": f"{EVERYWHERE} min_users",
    "evaluate": f"{SUGGESTING} histories lists",
    "groups": f"{EVERYWHERE} min_users categories",
}
METRICS = "model min_followers recall ndcg coverage test_users users_with_list known_users"
METRICS += " recall_known recall_new recent half_life baseline hit_rate mrr top_account_share"


@pytest.mark.parametrize("name", KEYWORDS)
def test_keywords_and_flags(name, launch):
    keywords = KEYWORDS[name].split()
    assert {*keywords, "work_dir"} <= set(inspect.signature(getattr(cofollow, name)).parameters)
    flags = {"--" + one.replace("_", "-") for one in [*keywords, "verbose"]}
    flags |= set() if name == "evaluate" else {"--max-change"}
    assert flags <= set(re.findall(r"--[\w-]+", launch(name, "--help")[1]))


def test_the_defaults_of_order():
    found = inspect.signature(cofollow.after).parameters
    assert [found[name].default for name in ("steps", "top", "score")] == [10, 10, ("next",)]


@pytest.mark.usefixtures("here")
def test_serving_and_the_guard(spark, tmp_path):
    job, options = (spark, "after", EVENTS, tmp_path / "out"), {"time_column": "at", "fill": True}
    cofollow.run(*job, **options)
    record = cofollow.run(*job, **options, overwrite=True, max_change=0.5)
    assert record["change"].keys() >= {"users_before", "rows_before", "kept", "came", "went"}
    with pytest.raises(cofollow.CofollowError) as failure:
        cofollow.run(*job, **options, overwrite=True, max_change=0.1, top=1)
    assert failure.value.kind == "too_different"

    run = cofollow.load(tmp_path / "out")
    assert run.table().column_names == "account rank neighbor score count reason".split()
    [one] = run.suggest(["tea"], top=1, exclude=(), fill=True, max_per_because=None)
    assert (one.because, one.account_name, one.because_name) == ("tea", None, None)
    first, *_, last = run.neighbors("tea")  # a full list, which is summed above its cut
    assert (one.account, one.score) == (
        first.account,
        pytest.approx(first.score - 0.9 * last.score),
    )


@pytest.mark.usefixtures("here")
def test_json_lines_and_metrics(spark, tmp_path):
    cofollow.run(spark, "similar", EVENTS, tmp_path / "out", format="jsonl")
    line = json.loads(next(tmp_path.glob("out/similar/part-*")).read_text().splitlines()[0])
    assert list(line) == ["account", "entries"]
    assert list(line["entries"][0])[:4] == ["rank", "neighbor", "score", "count"]
    record = cofollow.run(spark, "evaluate", EVENTS, time_column="at", holdout="last")
    assert record["metrics"][0].keys() >= set(METRICS.split())
