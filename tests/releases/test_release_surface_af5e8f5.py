"""What the second release added to the surface that test_release_surface.py holds.

Lines may be added to this file. One may change only with an upgrade step in CHANGELOG.md.
"""

import inspect
import json
import re

import pytest

import cofollow
from support import ROOT

EVENTS = ROOT / "tests" / "releases" / "inputs" / "events.csv"
READING = dict.fromkeys(
    [
        "layout",
        "delimiter",
        "list_separator",
        "header",
        "user_column",
        "account_column",
        "id_type",
        "where",
    ]
)
READING |= dict.fromkeys(
    ["undirected", "skip_bad_rows", "separate_ids", "same_ids", "drop_self_follows"], False
)
READING |= {"encoding": "utf-8", "max_follows": None}
COMMON = READING | {"recent": (), "min_followers": (), "plan": "auto"}
COMMON |= dict.fromkeys(
    ["time_column", "time_format", "since", "until", "basket_column", "action_column"]
)
COMMON |= dict.fromkeys(
    ["target_action", "top_accounts", "percentile", "max_occurrences", "max_disk"]
)
NAMED = COMMON | {"names": None, "name_column": None}
SCORED = {"score": ("rp3",), "min_count": 1, "min_score": None, "alpha": (), "beta": ()}
PAIRING = NAMED | SCORED | {"category_rule": None}
PAIRING |= dict.fromkeys(
    ["from_action", "only_accounts", "candidates", "categories", "significance"]
)
SUGGESTING = SCORED | {"weight_column": None, "half_life": (), "top": 10, "neighbors": ()}
SUGGESTING |= {"score": (), "repeats": False, "fill": False, "candidates": None}
DEFAULTS = {
    "read_follows": READING,
    "stats": NAMED | {"from_action": None},
    "pairs": PAIRING | {"score": ()},
    "similar": PAIRING
    | {"score": ("cosine",), "min_count": None, "top": 10, "exclude_followed": False},
    "recommend": NAMED | SUGGESTING | {"only_users": None, "from_run": None},
    "audience": NAMED | SCORED | {"top": 1000, "like": ()},
    "evaluate": COMMON | SUGGESTING | {"test": None, "test_from": None, "holdout": None, "seed": 0},
    "groups": NAMED | {"neighbors": 20, "min_count": 1, "resolution": 1.0, "seed": 0},
}
WRITING = {"format": "csv", "overwrite": True, "fail_if_empty": True}
WRITING |= {"save_table": "t", "table_format": "delta"}
COMMANDS = [name for name in DEFAULTS if name != "read_follows"]


def test_names_and_positions():
    assert {*DEFAULTS, "load", "release", "run"} <= set(cofollow.__all__)
    leading = {"run": "spark command input output", "load": "output", "release": "spark"}
    leading |= {"read_follows": "spark path", "audience": "follows", "groups": "follows"}
    for name, words in leading.items():
        found = list(inspect.signature(getattr(cofollow, name)).parameters)
        assert found[: len(words.split())] == words.split()


@pytest.mark.parametrize("name", DEFAULTS)
def test_keywords_and_their_defaults(name):
    found = inspect.signature(getattr(cofollow, name)).parameters
    assert {keyword: found[keyword].default for keyword in DEFAULTS[name]} == DEFAULTS[name]


@pytest.mark.parametrize("name", COMMANDS)
def test_flags(name, launch):
    keywords = [*DEFAULTS[name], *WRITING, "json", "config"]
    flags = {"--" + one.replace("from_run", "from").replace("_", "-") for one in keywords}
    assert flags <= set(re.findall(r"--[\w-]+", launch(name, "--help")[1]))


def test_config_keys_are_the_keywords(launch, tmp_path):
    """Keys are checked first, so a complaint about the input means that they passed."""
    keys = {key for name in COMMANDS for key in DEFAULTS[name]} - {*DEFAULTS["stats"]}
    lines = [f"{key} = {json.dumps(value)}" for key, value in WRITING.items()]
    lines += [f"{key} = 1" for key in keys] + ["[stats]", "min_followers = 2"]
    (tmp_path / "job.toml").write_text("\n".join(lines))
    words = ["stats", tmp_path / "missing.csv", tmp_path / "out", "--config", tmp_path / "job.toml"]
    assert "no such file" in launch(*words)[2]


@pytest.mark.parametrize(
    ("kind", "words"),
    [
        ("usage", ["pairs", EVENTS]),
        ("missing_input", ["stats", EVENTS.with_name("missing.csv")]),
        ("bad_input", ["stats", EVENTS, "--user-column", "colour"]),
        ("output_exists", ["pairs", EVENTS, ROOT / "docs"]),
    ],
)
def test_error_kinds_before_spark(kind, words, launch):
    status, text, _ = launch(*words, "--json")
    assert (status, json.loads(text)["error"]["kind"]) == (2, kind)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("empty_result", {"min_count": 999, "fail_if_empty": True}),
        ("over_budget", {"max_disk": 1}),
        ("missing_input", {"time_column": "at", "since": "2030-01-01"}),
        ("fault", {"names": "nowhere:///names.tsv"}),
    ],
)
def test_error_kinds_in_a_run(kind, options, spark, tmp_path):
    with pytest.raises(cofollow.CofollowError) as failure:
        cofollow.run(spark, "pairs", EVENTS, tmp_path / "out", **options)
    assert (failure.value.kind, failure.value.status) == (kind, 2)


def test_a_stored_run(spark, tmp_path):
    record = cofollow.run(spark, "similar", EVENTS, tmp_path / "out")
    run = cofollow.load(tmp_path / "out")
    assert run.record["rows"] == record["rows"] == run.table().num_rows
    assert run.neighbors(account="tea")[0]._fields == ("account", "score", "common")
    assert run.suggest(accounts=["tea"], top=1)[0]._fields[:3] == ("account", "score", "because")
    assert list(run.pair(a="tea", b="jam")) == "account rank neighbor score count reason".split()
