"""Rules, held to two other tools. Each test skips where its file is absent."""

import gzip

import pandas as pd
import pytest
from mlxtend.frequent_patterns import apriori, association_rules
from pyspark.ml.fpm import FPGrowth

import cofollow
from support import close_to, public, rows


def baskets_in(path, sign):
    with gzip.open(path, "rt") as lines:
        return [{one.strip() for one in line.strip().split(sign)} for line in lines]


@pytest.mark.slow
@pytest.mark.parametrize(("confidence", "count"), [(0.5, 15), (0.3, 125)])
def test_the_grocery_rules_are_those_of_mlxtend(spark, confidence, count):
    path = public("groceries/groceries.csv.gz")
    matrix = pd.DataFrame([dict.fromkeys(own, 1) for own in baskets_in(path, ",")]).notna()
    frequent = apriori(matrix, min_support=0.01, use_colnames=True)
    theirs = association_rules(frequent, len(matrix), min_threshold=confidence - 1e-12)
    expected = [
        (sorted(one.antecedents), *one.consequents, one.support, one.confidence, one.lift)
        for one in theirs.itertuples()
    ]
    baskets = cofollow.read_follows(spark, path, layout="baskets")
    found = cofollow.rules(baskets, min_support=0.01, min_confidence=confidence).drop("count")
    assert (rows(found), len(expected)) == (close_to(expected), count)


@pytest.mark.slow
def test_the_browsing_rules_are_those_of_fp_growth(spark):
    path = public("cs246-browsing/browsing.txt.gz")
    sessions = spark.createDataFrame([[list(own)] for own in baskets_in(path, " ")], ["items"])
    theirs = FPGrowth(minSupport=99.5 / 31_101, minConfidence=0).fit(sessions).associationRules
    expected = [
        (sorted(one.antecedent), *one.consequent, one.support, one.confidence, one.lift)
        for one in theirs.collect()
    ]
    baskets = cofollow.read_follows(spark, path, layout="baskets")
    found = cofollow.rules(baskets, min_count=100, max_length=5).drop("count")
    assert rows(found) == close_to(expected)
    assert max(len(one[0]) for one in expected) > 2
