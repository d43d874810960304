"""How near two accounts would come by chance. The score `next` sets each pair against that."""

import math
from dataclasses import replace

import numpy as np

from cofollow.common.arrays import Array
from cofollow.counting.data.product import Product, Side
from cofollow.data.shard import Shard
from cofollow.data.steps import REACH, STEP
from cofollow.kernels.ordered import Events, nearest_distances
from cofollow.kernels.scores import NEXT, NEXT_FADING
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
    steps, is_symmetric = query.steps, query.is_symmetric

    def pairs_by_distance(shard: Shard) -> Array:
        left = sides[0].filtered_events(shard)
        right = left if is_symmetric else sides[1].filtered_events(shard)
        if not (len(left.follows.items) and len(right.follows.items)):
            return np.zeros(steps, np.int64)
        spans = windows(left.values[STEP], left.values[REACH], right.values[STEP])
        events = [Events(one.follows, one.values[STEP]) for one in (left, right)]
        return nearest_distances(events[0], events[1], spans, sides[1].size, steps, is_symmetric)

    pairs = shards.map(pairs_by_distance).reduce(np.add).tolist()
    nearness = math.fsum(count * distance**-NEXT_FADING for distance, count in enumerate(pairs, 1))
    follows = math.prod(int(one.vocabulary.followers.sum()) for one in sides)
    return replace(product, scorer=product.scorer._replace(chance=nearness / max(follows, 1)))
