"""The names, keywords, flags, columns and exit statuses that programs were written against.

Lines may be added to this file. One may change only with an upgrade step in CHANGELOG.md.
"""

import re

import pytest

import cofollow
from oracle import F_EDGES
from support import write_edges

NAMES = "CofollowError audience evaluate measure pairs read_follows recommend similar"
NAMES += " spark_defaults stats"

READING = {"layout": "edges", "delimiter": ";", "header": True, "encoding": "cp1252"}
READING |= {"user_column": "who", "account_column": 2, "id_type": "text", "skip_bad_rows": True}
READING |= {"separate_ids": True, "drop_self_follows": True, "max_follows": 9}
EVERYWHERE = READING | {"min_followers": 2, "top_accounts": 3, "percentile": 50, "plan": "tiles"}
EVERYWHERE |= {"max_occurrences": 1e9, "max_disk": "2GB"}
SCORED = EVERYWHERE | {"score": "rp3", "min_count": 2, "min_score": 0.5, "alpha": 1, "beta": 0.5}
KEYWORDS = {
    "stats": EVERYWHERE | {"names": {"a": "A"}},
    "pairs": SCORED | {"names": "names.tsv", "only_accounts": ["a"]},
    "similar": SCORED | {"names": "n", "top": 3, "exclude_followed": True, "only_accounts": "f"},
    "recommend": SCORED | {"names": "n", "top": 3, "neighbors": 9, "only_users": ["u1"]},
    "audience": SCORED | {"names": "n", "top": 3, "like": ["a", "b"]},
    "evaluate": SCORED | {"top": 3, "neighbors": 9, "test": "t.csv", "holdout": 0.5, "seed": 1},
}
COLUMNS = {
    "pairs": "account_a:string account_b:string count:bigint followers_a:bigint followers_b:bigint",
    "similar": "account:string rank:int neighbor:string score:double count:bigint reason:string",
    "recommend": "user:string rank:int account:string score:double because:string reason:string",
    "audience": "rank:int user:string score:double",
    "evaluate": "model:string min_followers:bigint recall:double ndcg:double coverage:double "
    "test_users:bigint users_with_list:bigint",
}
PHASE = "name seconds shuffle_bytes spill_bytes tasks records_mapped records_combined"
PHASE += " records_reduced"
COSTS = "min_followers accounts follows_kept pair_occurrences plan predicted_disk_bytes max_rows"
COSTS += " max_output_bytes classic_disk_bytes"


def test_names():
    assert set(NAMES.split()) <= set(cofollow.__all__)
    assert all(callable(getattr(cofollow, name)) for name in cofollow.__all__)
    assert issubclass(cofollow.CofollowError, ValueError)


@pytest.mark.parametrize("name", KEYWORDS)
def test_keywords(name):
    """Options are checked first, so a complaint about the follows means that they passed."""
    function = getattr(cofollow, name)
    needed = {"score": "rp3"} if name != "stats" else {}
    needed |= {"like": "a"} if name == "audience" else {}
    for keyword, value in KEYWORDS[name].items():
        for given in (needed | {keyword: value}, {keyword: None} | needed):
            with pytest.raises(cofollow.CofollowError, match="takes a Spark DataFrame"):
                function(follows=7, **given)
    with pytest.raises(cofollow.CofollowError, match="has no option colour"):
        function(7, colour="red", **needed)


def test_reading_keywords(spark):
    for keyword, value in READING.items():
        with pytest.raises(cofollow.CofollowError, match="no such file"):
            cofollow.read_follows(spark=spark, path="missing.csv", **{keyword: value})


@pytest.mark.parametrize("name", [*KEYWORDS, "show"])
def test_flags(name, launch):
    keywords = ["like", "top"]
    if name != "show":
        keywords = [*KEYWORDS[name], "no_header", "format", "overwrite", "fail_if_empty"]
    status, text, _ = launch(name, "--help")
    assert status == 0
    assert {"--" + one.replace("_", "-") for one in keywords} <= set(re.findall(r"--[\w-]+", text))


def test_columns_and_attributes(spark, follows):
    loaded = follows(F_EDGES)
    assert loaded.dtypes == [("user", "string"), ("account", "string")]
    for name, columns in COLUMNS.items():
        given = {"audience": {"like": "a"}, "evaluate": {"test": loaded}}.get(name, {})
        found = [":".join(one) for one in getattr(cofollow, name)(loaded, **given).dtypes]
        if name == "evaluate":  # whose columns are selected by name, as CHANGELOG.md says
            assert {*columns.split()} <= {*found}
        else:
            assert found == columns.split()
    with cofollow.measure(spark, on_phase=print) as run:
        stats = cofollow.stats(follows(F_EDGES))
    assert (stats.users, stats.accounts, stats.follows, stats.min_followers) == (6, 5, 12, 1)
    assert list(stats.followers) == ["mean", "deviation", "p50", "p90", "p99", "p99.9", "max"]
    assert set(COSTS.split()) <= set(stats.cost_table[0])
    assert stats.accounts_frame.dtypes == [("account", "string"), ("followers", "bigint")]
    assert set(PHASE.split()) <= set(run.to_dicts()[0])
    assert {phase.name for phase in run.phases} == {"read", "followers", "threshold"}
    assert run.spill_bytes == 0 < run.shuffle_bytes


def test_config_keys():
    keys = "shuffle.manager shuffle.sort.bypassMergeThreshold shuffle.compress io.compression.codec"
    keys += " python.worker.memory driver.memory executor.memory memory.fraction"
    keys += " memory.storageFraction rdd.compress locality.wait buffer.size"
    assert {f"spark.{key}" for key in keys.split()} <= set(cofollow.spark_defaults())


def test_exit_statuses(launch, tmp_path):
    """0, 1 and 130 from a whole run are in test_submit.py."""
    source = write_edges(tmp_path / "f.csv", F_EDGES)
    assert launch("--version")[0] == 0
    assert launch("pairs", source)[0] == 2
    assert launch("pairs", tmp_path / "missing.csv", tmp_path / "out")[0] == 2
    assert launch("--properties-file", tmp_path / "missing.conf", "stats", source)[0] == 1
