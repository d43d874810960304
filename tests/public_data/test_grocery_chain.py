"""A category manager's questions on The Complete Journey, which is simulated, against pandas."""

import pandas as pd
import pytest

from support import public

pytestmark = [pytest.mark.quality, pytest.mark.usefixtures("here")]
SOLD = ("--basket-column", "basket_id", "--where", "quantity > 0")


@pytest.fixture(scope="module")
def sales():
    return pd.read_parquet(public("complete-journey/transactions.parquet")).query("quantity > 0")


def by_pandas(rows, item, least):
    """`rows` have a `segment`. Lift is by its own baskets."""
    rows = rows[["segment", "basket_id", item]].drop_duplicates()
    baskets = rows.groupby("segment").basket_id.nunique().rename("baskets")
    rows["followers"] = rows.groupby(["segment", item]).basket_id.transform("size")
    rows = rows[rows.followers >= least].rename(columns={item: "account"})
    both = rows.merge(rows, on=["segment", "basket_id"], suffixes=("_a", "_b"))
    keys = ["segment", "account_a", "account_b", "followers_a", "followers_b"]
    pairs = both.query("account_a < account_b").groupby(keys).size().reset_index(name="count")
    pairs = pairs[pairs["count"] >= least].join(baskets, "segment")
    pairs["lift"] = pairs["count"] * pairs.pop("baskets") / pairs.followers_a / pairs.followers_b
    return pairs


def assert_same(found, expected):
    keys = [one for one in ("segment", "account_a", "account_b") if one in found]
    tables = (one[found.columns].sort_values(keys, ignore_index=True) for one in (found, expected))
    pd.testing.assert_frame_equal(*tables, check_dtype=False)
    assert len(found) > 10_000


def test_pairs_by_store(command, sales, tmp_path):
    source, words = (
        public("complete-journey/transactions.parquet"),
        ("--min-count", 3, "--score", "lift"),
    )
    command("pairs", source, tmp_path / "out", *SOLD, *words, "--by", "store_id")
    expected = by_pandas(sales.assign(segment=sales.store_id), "product_id", 3)
    assert_same(pd.read_parquet(tmp_path / "out" / "pairs"), expected)


def test_pairs_of_categories(command, sales, tmp_path):
    source, products = (
        public(f"complete-journey/{one}.parquet") for one in ("transactions", "products")
    )
    words = "--categories", products, "--category-column", "product_category", "--level", "category"
    command("pairs", source, tmp_path / "out", *SOLD, *words, "--score", "lift")
    known = sales.merge(pd.read_parquet(products).dropna(subset="product_category"))
    expected = by_pandas(known.assign(segment=0), "product_category", 1)
    assert_same(pd.read_parquet(tmp_path / "out" / "pairs"), expected)


def test_no_leading_rule_is_one_households(command, sales, tmp_path):
    source = public("complete-journey/transactions.parquet")
    words = "--min-count", 30, "--min-confidence", 0.3, "--format", "csv"
    command("rules", source, tmp_path / "out", *SOLD, *words)
    rules = pd.read_csv(tmp_path / "out" / "rules" / "part-00000.csv", dtype={"antecedent": str})
    baskets = sales.groupby("product_id").basket_id.agg(set)
    household = sales.groupby("basket_id").household_id.first()
    assert len(rules) == 5704
    for rule in rules[:100].itertuples():
        products = [*map(int, rule.antecedent.split(" + ")), rule.consequent]
        shares = household[list(set.intersection(*baskets[products]))].value_counts()
        assert (rule.count, rule.users) == (shares.sum(), len(shares))
        assert 2 * shares.max() <= shares.sum()
