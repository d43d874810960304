"""The default model's quality on made-up data, so that a clone without public data checks it."""

import numpy as np
import pandas as pd

import cofollow


def made_up_shop(chance, users=1500, products=600, tastes=30):
    """Each customer buys within two tastes, and some bestsellers. Popularity is a power law."""
    popularity = 1 / np.arange(5, products + 5)
    taste, rows = chance.integers(tastes, size=products), []
    for user in range(users):
        odds = popularity * np.where(np.isin(taste, chance.integers(tastes, size=2)), 20, 1)
        own = chance.choice(products, chance.integers(5, 30), False, odds / odds.sum())
        rows += [(user, product) for product in own]
    return pd.DataFrame(rows, columns=["customer", "product"])


def test_the_default_model_beats_counts_and_bestsellers(spark, here, tmp_path):
    made_up_shop(np.random.default_rng(0)).to_parquet(source := tmp_path / "shop.parquet")
    default, bestsellers = cofollow.run(spark, "evaluate", source)["metrics"]
    counts, _ = cofollow.run(spark, "evaluate", source, score="count")["metrics"]
    assert default["recall"] > 1.2 * counts["recall"] > 1.2 * bestsellers["recall"]
    assert default["recall"] > 0.245  # it is 0.250
