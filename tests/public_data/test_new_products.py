"""How well a product that has never sold borrows its page, on Online Retail."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import cofollow
from support import public


def judged(spark, day):
    """Of the new products' real ten best: how many their lists and the bestsellers hold, of all."""
    log = pd.read_csv(public("online-retail/online-retail.csv.gz"), dtype=str).dropna(
        subset="Description"
    )
    log = log[log.Quantity.astype(int) > 0].drop_duplicates(["InvoiceNo", "StockCode"])
    days = (pd.to_datetime(log.InvoiceDate) - pd.Timestamp(day)).dt.days
    before, after = log[days.between(-90, -1)], log[days.between(0, 59)]
    after = after[after.groupby("InvoiceNo").StockCode.transform("size") <= 100]
    baskets, (items, products) = pd.factorize(after.InvoiceNo)[0], pd.factorize(after.StockCode)
    matrix = sparse.csc_array((np.ones(len(items)), (baskets, items)))
    sales, is_old = matrix.sum(axis=0), products.isin(before.StockCode)
    new = np.flatnonzero(~products.isin(log.StockCode[days < 0]) & (sales >= 20))
    cosines = (matrix[:, new].T @ matrix).toarray() / np.sqrt(sales) * is_old
    best = np.argsort(-cosines, kind="stable")[:, :10]
    truth = {products[at]: set(products[own]) for at, own in zip(new, best, strict=True)}
    known = pd.concat([before, after[after.StockCode.isin(truth)]])
    found = cofollow.similar(
        before[["InvoiceNo", "StockCode"]],
        basket_column="InvoiceNo",
        max_basket=100,
        catalog=dict(zip(known.StockCode, known.Description, strict=True)),
        only_accounts=list(truth),
        candidates=set(before.StockCode),
    ).collect()
    assert {row.reason for row in found} == {"alike"}
    bestsellers = set(before.StockCode.value_counts().index[:10])
    ours = sum(row.neighbor in truth[row.account] for row in found)
    theirs = sum(len(bestsellers & own) for own in truth.values())
    return ours, theirs, 10 * len(truth)


@pytest.mark.slow
def test_borrowed_lists_hold_real_neighbours(spark):
    """From September alone, they hold 8.8%."""
    ours, bestsellers, places = np.array([judged(spark, f"2011-{m}-01") for m in ("05", "09")]).T
    assert ours.sum() >= 0.09 * places.sum()
    assert (ours >= 2 * bestsellers).all()
