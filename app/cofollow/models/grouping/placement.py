"""Place the accounts: each group is a disc near the groups that it is linked to.

A force layout takes time in the square of its nodes. So it places the groups, and then each group's
leading members. The others settle among their neighbours.
"""

from typing import NamedTuple

import numpy as np

from cofollow.common.arrays import Array
from cofollow.models.grouping.communities import Communities, Links

_PLACED_GROUPS = 200
_PLACED_MEMBERS = 3000  # in all groups together
_GOLDEN_ANGLE = np.pi * (3 - np.sqrt(5))
_GAP = 1.12


class Placement(NamedTuple):
    """Positions are complex numbers. An account takes about a unit circle's area."""

    accounts: Array
    centers: Array
    radii: Array


def lay_out(links: Links, found: Communities, seed: int) -> Placement:
    radii, group = np.sqrt(found.sizes), found.group
    between = Links(group[links.a], group[links.b], links.weight)
    centers = _centers(between, radii, seed)
    inside = links.where(between.a == between.b)
    share = min(1, _PLACED_MEMBERS / max(found.sizes.sum(), 1))
    leading = np.minimum(np.maximum(found.sizes * share, 8), 600).astype(int)
    offsets, is_placed = np.zeros(len(group), complex), np.zeros(len(group), np.bool_)
    among_leading = inside.where(
        np.maximum(found.rank[inside.a], found.rank[inside.b]) < leading[group[inside.a]]
    )
    members = found.members()
    for number, own in enumerate(members[:_PLACED_GROUPS]):
        a, b, weight = among_leading.where(group[among_leading.a] == number)
        first = own[: leading[number]]
        offsets[first] = _springs(
            Links(found.rank[a], found.rank[b], np.sqrt(weight)), len(first), seed
        )
        is_placed[first] = True
    offsets = _settled(offsets, is_placed, inside.both_ways())
    # Accounts without a group stand around the map.
    outer = np.max(np.abs(centers) + radii, initial=0)
    positions = _spiral(np.cumsum(group < 0) * 2.0 + outer**2 + 4, np.cumsum(group < 0))
    for own, center, radius in zip(members, centers, radii, strict=True):
        positions[own] = center + radius * _evened(offsets[own])
    return Placement(positions, centers, radii)


def _springs(links: Links, nodes: int, seed: int) -> Array:
    import rustworkx  # executors do without it

    graph = rustworkx.PyGraph()
    graph.add_nodes_from(range(nodes))
    weights = links.weight / links.weight.mean() if len(links.weight) else links.weight
    graph.add_edges_from(
        list(zip(links.a.tolist(), links.b.tolist(), weights.tolist(), strict=True))
    )
    placed = rustworkx.spring_layout(graph, weight_fn=float, num_iter=80, seed=seed)
    return np.nan_to_num([complex(*placed[node]) for node in range(nodes)])


def _centers(between: Links, radii: Array, seed: int) -> Array:
    """The largest group first, each at the free spot nearest to where its links pull it."""
    count = min(len(radii), _PLACED_GROUPS)
    a, b, weight = between.where(
        (between.a != between.b) & (np.maximum(between.a, between.b) < count)
    )
    totals = np.bincount(np.minimum(a, b) * count + np.maximum(a, b), weight)
    pairs = np.flatnonzero(totals)
    pulled = _springs(Links(*np.divmod(pairs, max(count, 1)), np.sqrt(totals[pairs])), count, seed)
    extent = np.sqrt(np.sum(radii[:count] ** 2))
    turns = np.arange(6000)
    spots = _spiral(turns * (2.6 * extent) ** 2 / len(turns), turns)
    wanted, centers = extent * _evened(pulled), np.zeros(len(radii), complex)
    room = np.full(len(spots), np.inf)
    for number in range(count):
        # Slides and screens are wider than high.
        target = wanted[number].real * 1.3 + wanted[number].imag * 0.7j
        distances = np.abs(spots - target) + 10 * extent * (room < _GAP * radii[number])
        centers[number] = spots[distances.argmin()]
        room = np.minimum(room, np.abs(spots - centers[number]) - _GAP * radii[number])
    outer = np.max(np.abs(centers) + radii, initial=0) + 2 * radii[count:].max(initial=0)
    centers[count:] = _spiral(
        outer**2 + np.cumsum(2.5 * radii[count:] ** 2), np.arange(count, len(radii))
    )
    return centers


def _settled(offsets: Array, is_placed: Array, both: Links) -> Array:
    """Each round, the accounts next to a placed one take the mean of those."""
    for _ in range(8):
        a, b, weight = both.where(~is_placed[both.a] & is_placed[both.b])
        total, x, y = (
            np.bincount(a, weight * one, len(offsets))
            for one in (1, offsets[b].real, offsets[b].imag)
        )
        offsets[total > 0] = (x + 1j * y)[total > 0] / total[total > 0]
        is_placed = is_placed | (total > 0)
    turns = np.arange(len(offsets))
    return offsets + 0.06 * np.sqrt(turns * 0.7548776662 % 1) * np.exp(1j * _GOLDEN_ANGLE * turns)


def _evened(points: Array) -> Array:
    """Spread points over the unit disc, keeping their order around and from the middle."""
    if len(points) < 2:
        return 0 * points
    points = points - points.mean()
    turns = np.argsort(np.argsort(np.angle(points), kind="stable")) / len(points)
    outward = np.argsort(np.argsort(np.abs(points), kind="stable"))
    return np.asarray(np.sqrt((outward + 0.5) / len(points)) * -np.exp(2j * np.pi * turns))


def _spiral(squared_radii: Array, turns: Array) -> Array:
    return np.asarray(np.sqrt(squared_radii) * np.exp(1j * _GOLDEN_ANGLE * turns))
