"""Links between accounts, and the groups that Leiden finds in them. Accounts are ID indexes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cofollow.common.arrays import NOTHING, Array, sort_order
from cofollow.counting.data.product import Neighbors

_ITERATIONS = 2


class Links(NamedTuple):
    a: Array
    b: Array
    weight: Array

    @classmethod
    def of(cls, lists: Neighbors) -> "Links":
        """Squaring lets the few close neighbours outweigh the many loose ones."""
        one, other = lists.account.astype(np.int32), lists.neighbor.astype(np.int32)
        return cls(np.minimum(one, other), np.maximum(one, other), lists.score**2)

    @classmethod
    def joined(cls, parts: Sequence["Links"], accounts: int) -> "Links":
        """Each link once, with the larger of its two weights, in order of ID."""
        a, b, weight = map(
            np.concatenate, zip(cls(NOTHING, NOTHING, np.empty(0)), *parts, strict=True)
        )
        order = sort_order(a * accounts + b)
        firsts = np.flatnonzero(np.diff((a * accounts + b)[order], prepend=-1))
        return cls(a[order[firsts]], b[order[firsts]], np.maximum.reduceat(weight[order], firsts))

    def both_ways(self) -> "Links":
        """Sorted by `a`."""
        a, b = np.append(self.b, self.a), np.append(self.a, self.b)
        order = sort_order(a)
        return Links(a[order], b[order], np.tile(self.weight, 2)[order])

    def where(self, kept: Array) -> "Links":
        return Links(*(column[kept] for column in self))


class Communities(NamedTuple):
    """Groups and ranks count from 0. Both are -1 for an account with no link."""

    group: Array
    rank: Array
    sizes: Array  # falling
    modularity: float

    @property
    def count(self) -> int:  # type: ignore[override]
        return len(self.sizes)

    def in_order(self) -> Array:
        """Accounts by group and rank, and those without a group last."""
        return np.lexsort((self.rank, self.group, self.group < 0))

    def members(self) -> list[Array]:
        return np.split(self.in_order(), np.cumsum(self.sizes))[:-1]


def find_communities(links: Links, accounts: int, resolution: float, seed: int) -> Communities:
    """The most central member has the most weight on its links within the group."""
    group, rank = np.full((2, accounts), -1)
    if not len(links.weight):
        return Communities(group, rank, NOTHING, 0.0)
    both = links.both_ways()
    is_linked = np.bincount(both.a, minlength=accounts) > 0
    linked, node = np.flatnonzero(is_linked), np.cumsum(is_linked) - 1
    labels = _leiden(Links(node[both.a], node[both.b], both.weight), len(linked), resolution, seed)
    _, firsts, labels, sizes = np.unique(
        labels, return_index=True, return_inverse=True, return_counts=True
    )
    by_size = np.lexsort((firsts, -sizes))
    group[linked], sizes = np.argsort(by_size)[labels], sizes[by_size]
    inside = both.where(group[both.a] == group[both.b])
    strength = np.bincount(inside.a, inside.weight, accounts)
    order = linked[np.lexsort((-strength[linked], group[linked]))]
    rank[order] = np.arange(len(order)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    # The library's own figure has the resolution in it.
    shares = np.bincount(group[both.a], both.weight) / both.weight.sum()
    modularity = inside.weight.sum() / both.weight.sum() - np.sum(shares**2)
    return Communities(group, rank, sizes, float(modularity))


def leading_members(links: Links, found: Communities, followers: Array, most: int) -> list[Array]:
    """Each group's best known: by followers, times the share of link weight within the group."""
    both = links.both_ways()
    inside = both.weight * (found.group[both.a] == found.group[both.b])
    own, whole = (np.bincount(both.a, one, len(followers)) for one in (inside, both.weight))
    standing = followers * own / np.where(whole > 0, whole, 1)
    return [one[np.argsort(-standing[one], kind="stable")[:most]] for one in found.members()]


def _leiden(both: Links, nodes: int, resolution: float, seed: int) -> Array:
    from graspologic_native import leiden_csr  # executors do without it

    starts = np.searchsorted(both.a, np.arange(nodes + 1))
    # The library's randomness is on the scale of the weights, so they average 1.
    weights = both.weight / both.weight.mean()
    _, labels = leiden_csr(
        starts,
        both.b.astype(np.int32),
        weights,
        nodes,
        resolution,
        iterations=_ITERATIONS,
        seed=seed,
    )
    return np.array([labels[node] for node in range(nodes)])
