"""How near two accounts would come by chance. The score `next` sets each pair against that."""

from dataclasses import replace

import numpy as np

from cofollow.common.arrays import Array
from cofollow.counting.data.product import Product, Side
from cofollow.data.shard import Shard
from cofollow.data.steps import REACH, STEP
from cofollow.kernels.ordered import Events, add_nearest
from cofollow.kernels.scores import NEXT, NEXT_FADING, powers
from cofollow.kernels.windows import windows
from cofollow.spark.dataset import Dataset


def with_chance(product: Product, shards: Dataset[Shard]) -> Product:
    """Give its scorer the nearness of all pairs, for each pair of follows.

    All accounts that qualify count, so no filter of the result changes a score.
    """
    query = product.query
    if query.score != NEXT:
        return product
    sides = [
        Side(one.layer, one.broadcast, len(one.vocabulary)) for one in (product.left, product.right)
    ]
    segments = product.segments
    count = segments.count if segments else 1

    def pairs_by_distance(shard: Shard) -> Array:
        left, pairs = sides[0].filtered_events(shard), np.zeros((count, query.steps + 1), np.int64)
        right = left if query.is_symmetric else sides[1].filtered_events(shard)
        if len(left.follows.items) and len(right.follows.items):
            spans = windows(left.values[STEP], left.values[REACH], right.values[STEP])
            before, after = (Events(one.follows, one.values[STEP]) for one in (left, right))
            own = np.zeros(len(shard.users), np.int64)
            own = segments.of_users(shard, (query.left,)) if segments else own
            add_nearest(before, after, spans, own, query.is_symmetric, pairs)
        return pairs[:, 1:]

    def follows(side: Side) -> Array:
        found = np.bincount(product.segments_of(side), side.vocabulary.followers, count)
        return np.maximum(found, 1)

    weights = powers(np.arange(1, query.steps + 1), -NEXT_FADING)
    nearness = (shards.map(pairs_by_distance).reduce(np.add) * weights).sum(axis=1)
    chances = nearness / (follows(sides[0]) * follows(sides[1]))
    product = replace(product, scorer=product.scorer._replace(chance=float(chances.max())))
    if segments:
        return replace(product, by_segment=product.by_segment._replace(chances=chances))
    return product
