"""What the Estimator must do in any kind of session."""

import pytest
from pyspark.ml import Pipeline, PipelineModel

from cofollow.ml import CoFollow, RecallEvaluator
from oracle import Oracle, ridge_sums
from support import close_to, random_edges, rows

EDGES = sorted(set(random_edges(4)))


def lists_of(frame):
    return {row[0]: [tuple(one) for one in row.recommendations] for row in frame.collect()}


def check_a_saved_pipeline(spark, path):
    """IDs of two types, in columns with awkward names."""
    edges = [(user, f"{item:03}") for user, item in EDGES]
    sums, schema = ridge_sums(Oracle(edges)), "`the customer` int, `sku.id` string"
    estimator = CoFollow(userCol="the customer", itemCol="sku.id", fill=False)
    fitted = Pipeline(stages=[estimator]).fit(spark.createDataFrame(edges, schema))
    fitted.write().overwrite().save(path)
    loaded = PipelineModel.load(path)

    pairs = [(user, f"{item:03}") for user in range(27) for item in range(0, 20, 3)]
    pairs += [pairs[0], (0, "3")]
    expected = [(*pair, sums.get(pair[0], {}).get(pair[1], 0.0)) for pair in pairs]
    asked = spark.createDataFrame([*pairs, (None, "003")], schema)
    for pipeline in (fitted, loaded):
        found = pipeline.transform(asked).collect()
        assert [row.prediction for row in found if row[0] is None] == [0]
        assert sorted(tuple(row) for row in found if row[0] is not None) == close_to(expected, 1e-6)

    model, again = fitted.stages[0], loaded.stages[0]
    best = model.recommendForAllUsers(3)
    assert best.schema.simpleString() == (
        "struct<the customer:int,"
        "recommendations:array<struct<sku.id:string,rating:double,because:string>>>"
    )
    lists = lists_of(best)
    assert lists.keys() == sums.keys()
    for user, own in lists.items():
        new = {x: total for x, total in sums[user].items() if (user, x) not in edges}
        assert [one[1] for one in own] == pytest.approx(sorted(new.values())[::-1][:3])
        assert all(new[x] == pytest.approx(total) and (user, by) in edges for x, total, by in own)
    assert lists_of(again.recommendForAllUsers(3)) == lists
    assert rows(again.neighbors) == rows(model.neighbors)


def check_ranks(spark, **params):
    """Of every pair, in an order of its own, and with a user who is new."""
    rated = [(user, item, (user + item) % 5) for user, item in EDGES]
    train = spark.createDataFrame(rated, "user int, item int, stars int")
    model = CoFollow(rankCol="place", **params).fit(train)
    asked = [(user, item, 3) for item in range(19) for user in range(26, -1, -1)]
    asked = [(user, item, user * item % 4) for user, item, _ in asked + asked[:30]]
    frame = spark.createDataFrame(asked, train.schema)
    lists = lists_of(model.recommendForUserSubset(frame, 100))
    listed = {
        (user, one[0]): (one[1], rank) for user in lists for rank, one in enumerate(lists[user], 1)
    }
    scored = model.transform(frame)
    found = scored.collect()
    assert [row[:3] for row in found] == asked
    assert {row[:2]: row[3:] for row in found if row.place} == listed
    least = max(params.get("minWeight", 1), 1) if "weightCol" in params else 0
    disliked = {row[:2] for row in rated if row[2] < least}
    assert not any(row.prediction for row in found if row[:2] in disliked)

    liked = {}
    for user, item, stars in asked:
        if stars >= least:
            liked.setdefault(user, set()).add(item)
    recalls = [
        len(own & {one[0] for one in lists.get(user, [])[:5]}) / len(own)
        for user, own in liked.items()
    ]
    recall = RecallEvaluator(rankCol="place", k=5).evaluate(scored)
    assert recall == pytest.approx(sum(recalls) / len(recalls))
