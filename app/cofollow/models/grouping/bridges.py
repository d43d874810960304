"""The links that run between groups."""

from typing import NamedTuple

import numpy as np

from cofollow.models.grouping.communities import Communities, Links


class Bridge(NamedTuple):
    """Two groups, the earlier first, and the ends of their strongest link."""

    group_a: int
    group_b: int
    links: int
    account_a: int
    account_b: int


def find_bridges(links: Links, found: Communities, most: int) -> list[Bridge]:
    """Those with the most links."""
    a, b, weight = links.where(found.group[links.a] != found.group[links.b])
    is_reversed = found.group[a] > found.group[b]
    a, b = np.where(is_reversed, b, a), np.where(is_reversed, a, b)
    strongest_first = np.argsort(-weight, kind="stable")
    a, b = a[strongest_first], b[strongest_first]
    both = found.group[a] * found.count + found.group[b]
    _, firsts, counts = np.unique(both, return_index=True, return_counts=True)
    chosen = np.argsort(-counts, kind="stable")[:most]
    a, b = a[firsts[chosen]], b[firsts[chosen]]
    columns = (found.group[a], found.group[b], counts[chosen], a, b)
    return list(map(Bridge, *(column.tolist() for column in columns)))
