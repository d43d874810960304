"""Quality on public data. Each test skips where its files are absent."""

import random
import shutil

import pandas as pd
import pytest
from sklearn.metrics import normalized_mutual_info_score

import cofollow
from oracle import Oracle
from support import public, write_edges

pytestmark = pytest.mark.quality


@pytest.mark.parametrize(
    ("chosen", "target"), [(["--recent", "14d"], 0.072), (["--recent", "60d", "--repeats"], 0.163)]
)
def test_next_months_purchases_with_the_settings_that_won_the_month_before(command, chosen, target):
    words = ["--user-column", "CustomerID", "--account-column", "StockCode", "--fill", *chosen]
    words += ["--where", "Quantity > 0 AND CustomerID IS NOT NULL", "--half-life", "90d"]
    words += ["--time-column", "InvoiceDate", "--test-from", "2011-11-09"]
    record = command("evaluate", public("online-retail/online-retail.csv.gz"), *words)
    assert record["metrics"][0]["recall"] >= target
    assert (record["verdict"]["low"] > 0, record["warnings"]) == (True, [])


def test_the_default_lists_on_dense_and_on_sparse_data(command):
    shop = ["--user-column", "CustomerID", "--account-column", "StockCode", "--top", 20]
    shop += ["--where", "Quantity > 0 AND CustomerID IS NOT NULL"]
    dense = command("evaluate", public("online-retail/online-retail.csv.gz"), *shop)
    train, test = (public(f"gowalla-lightgcn/{name}.txt.gz") for name in ("train", "test"))
    places = ("--layout", "lists", "--separate-ids", "--test", test, "--top", 20)
    assert dense["metrics"][0]["recall"] >= 0.295
    assert command("evaluate", train, *places)["metrics"][0]["recall"] >= 0.184


def test_a_shops_emails_and_cart_have_variety(command, here, tmp_path):
    source = public("online-retail/online-retail.csv.gz")
    sold = (
        pd.read_csv(source, dtype={"StockCode": str})
        .query("Quantity > 0")
        .dropna(subset="Description")
    )
    names = sold.groupby("StockCode").Description.agg(lambda own: own.mode()[0])
    family = names.str.split().str[:2].str.join(" ")
    names.to_csv(tmp_path / "names.csv")
    family.rename("category").to_csv(tmp_path / "families.csv")
    reading = ["--user-column", "CustomerID", "--account-column", "StockCode"]
    reading += ["--where", "Quantity > 0 AND CustomerID IS NOT NULL"]
    email = [
        *reading,
        "--time-column",
        "InvoiceDate",
        "--recent",
        "14d",
        "--half-life",
        "90d",
        "--fill",
    ]
    by_family = ["--categories", tmp_path / "families.csv", "--max-per-category", 2]
    both, named = [*by_family, "--max-per-because", 2], ["--names", tmp_path / "names.csv"]
    command("recommend", source, tmp_path / "emails", *email, *both, *named)
    lists = pd.read_parquet(tmp_path / "emails" / "recommendations")
    assert lists.groupby(["user", lists.account.map(family)]).size().max() == 2
    assert set(lists.groupby("user").size()) == {10}
    recalls = [
        command("evaluate", source, *email, *caps, "--test-from", "2011-11-09")["metrics"][0][
            "recall"
        ]
        for caps in (by_family, both)
    ]
    assert min(recalls) > 0.06
    baskets = ["--basket-column", "InvoiceNo", "--score", "llr", "--min-count", 5, "--top", 50]
    command("similar", source, tmp_path / "model", *reading, *baskets, *named)
    cart = ["22423", "85099B", "22720"]  # a cake stand, a jumbo bag and cake tins
    found = cofollow.load(tmp_path / "model").suggest(cart, 8, max_per_because=3)
    print([(one.account_name, one.because_name) for one in found])
    assert {one.because for one in found} == set(cart)


def test_three_actions_beat_the_best_published_hit_rate(command, tmp_path):
    for action in ("view", "cart", "buy"):
        (tmp_path / f"action={action}").mkdir()
        shutil.copy(public(f"taobao-3-actions/{action}.csv.gz"), tmp_path / f"action={action}")
    words = ["--action-column", "action", "--target-action", "buy"]
    record = command("evaluate", tmp_path, *words, "--test", public("taobao-3-actions/test.csv.gz"))
    found = {row["model"]: row["recall"] for row in record["metrics"]}
    print(record["metrics"])
    assert found["rp3"] > 0.3324 > found["seen"] > 0.25


def shuffled(edges, chance):
    """Curveball trades, which keep every user's and every account's degree."""
    lists = list(Oracle(edges).follows.values())
    for _ in range(30 * len(lists)):
        one, other = chance.sample(lists, 2)
        traded, share = sorted(one ^ other), len(one - other)
        chance.shuffle(traded)
        one.difference_update(traded)
        other.difference_update(traded)
        one.update(traded[:share])
        other.update(traded[share:])
    return [(user, account) for user, own in enumerate(lists) for account in own]


def test_real_follows_have_significant_pairs_and_shuffled_ones_have_none(command, tmp_path):
    real = public("twitter-us-politicians/follows.csv.gz")
    edges = shuffled(pd.read_csv(real).itertuples(index=False), random.Random(1))
    found = [
        command("pairs", source, tmp_path / f"out-{source.stem}", "--significance", 0.01)["rows"]
        for source in (real, write_edges(tmp_path / "shuffled.csv", edges))
    ]
    print(found)
    assert found[0] >= 28_000
    assert found[1] <= 5


def groups_beside(command, output, folder, follows, labels):
    command("groups", public(f"{folder}/{follows}"), output)
    found = pd.read_parquet(output / "groups").dropna().rename(columns={"group": "found"})
    return found.merge(pd.read_csv(public(f"{folder}/{labels}")), on="account")


def test_olympic_accounts_group_by_sport(command, tmp_path):
    both = groups_beside(command, tmp_path / "out", "twitter-olympics", "follows.csv", "groups.csv")
    assert normalized_mutual_info_score(both.found, both.group) >= 0.89


def test_politicians_group_by_party(command, tmp_path):
    both = groups_beside(
        command, tmp_path / "out", "twitter-us-politicians", "follows.csv.gz", "accounts.csv"
    )
    parties = pd.crosstab(both.found, both.party)
    large = parties[parties.sum(axis=1) >= 10]
    assert (large[["D", "R"]].min(axis=1) / large.sum(axis=1)).max() <= 0.1
