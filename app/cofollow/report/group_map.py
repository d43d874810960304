"""Groups as the record lists them, and as the report's map draws them."""

import colorsys
from collections.abc import Sequence
from typing import Any

import numpy as np

from cofollow.common.arrays import Array, take
from cofollow.common.record import Row
from cofollow.data.labels import Labels
from cofollow.models.grouping.bridges import Bridge
from cofollow.models.grouping.communities import Communities, Links
from cofollow.models.grouping.layout import Layout
from cofollow.models.grouping.make_up import make_up
from cofollow.report.lookup import Lookup, account_lookup
from cofollow.report.sample import ReportSample

LISTED_GROUPS, LISTED_MEMBERS, LISTED_BRIDGES = 30, 5, 10
DRAWN_ACCOUNTS = 3000  # up to here, all are drawn
BEST_KNOWN, DRAWN_GROUPS = 2400, 100
NAMED_MEMBERS = 3  # of each group, on the map and in its legend
_COLOURS = "#2f6fd0 #e0731a #2a9d4b #cf3a4a #8a56c9 #0f9aa6 #d255a6 #8f8a14 #94603a #5c6f85".split()


def group_colour(number: int) -> str:
    """Groups count from 1. Past the first few, the golden angle keeps neighbours apart."""
    if number <= len(_COLOURS):
        return _COLOURS[number - 1]
    parts = colorsys.hls_to_rgb(number * 0.381966 % 1, 0.38 + 0.08 * (number % 3), 0.58)
    return "#" + "".join(f"{round(255 * part):02x}" for part in parts)


def group_rows(
    found: Communities, leaders: list[Array], sample: ReportSample, categories: Labels | None
) -> list[Row]:
    side, rows = sample.product.right, []
    for number, own in enumerate(found.members()[:LISTED_GROUPS], 1):
        central = sample.named(side, leaders[number - 1], "account")
        rows.append({"group": number, "size": len(own), "central": central})
        if categories:
            rows[-1] |= make_up(categories.of(take(side.vocabulary.ids, own)).to_pylist())
    return rows


def bridge_rows(bridges: Sequence[Bridge], sample: ReportSample) -> list[Row]:
    def named(account: int, column: str) -> Row:
        return sample.named(sample.product.right, np.array([account]), column)[0]

    return [
        {"group_a": one.group_a + 1, "group_b": one.group_b + 1, "links": one.links}
        | named(one.account_a, "account_a")
        | named(one.account_b, "account_b")
        for one in bridges
    ]


def group_map(
    links: Links,
    found: Communities,
    leaders: list[Array],
    bridges: Sequence[Bridge],
    layout: Layout,
    sample: ReportSample,
) -> tuple[dict[str, Any], Lookup]:
    """Node i of the map is the owner of the lookup's list i. They go by falling followers."""
    drawn = _drawn(found, leaders, bridges, sample.product.right.vocabulary.by_popularity)
    own = (both := links.both_ways()).where(np.isin(both.a, drawn))
    entries = zip(*(one.tolist() for one in (*own, found.group[own.b] + 1)), strict=True)
    lookup = account_lookup(sample, drawn, entries, ["link weight", "group"])
    columns = (layout.accounts[drawn], found.group[drawn] + 1)
    nodes = [
        [round(at.real, 2), round(at.imag, 2), group]
        for at, group in zip(*(one.tolist() for one in columns), strict=True)
    ]
    node_of = {account: node for node, account in enumerate(drawn.tolist())}
    discs = {
        at + 1: [
            *(round(float(x), 2) for x in (center.real, center.imag, layout.radii[at])),
            int(found.sizes[at]),
            group_colour(at + 1),
            [node_of[one] for one in leaders[at][:NAMED_MEMBERS].tolist()],
        ]
        for at in np.unique(found.group[drawn]).tolist()
        for center in [layout.centers[at]]
    }
    ends = [[node_of[one.account_a], node_of[one.account_b]] for one in bridges]
    return {
        "nodes": nodes,
        "discs": discs,
        "bridges": ends,
        "accounts": int(found.sizes.sum()),
    }, lookup


def _drawn(
    found: Communities, leaders: list[Array], bridges: Sequence[Bridge], by_popularity: Array
) -> Array:
    """The most followed, the bridges' ends, and the leaders of their groups and of large ones."""
    grouped = by_popularity[found.group[by_popularity] >= 0]
    if len(grouped) <= DRAWN_ACCOUNTS:
        return grouped
    ends = [end for one in bridges for end in (one.account_a, one.account_b)]
    drawn = np.append(grouped[:BEST_KNOWN], np.array(ends, np.int64))
    groups = {*range(min(found.count, DRAWN_GROUPS)), *found.group[drawn].tolist()}
    return grouped[np.isin(grouped, np.concatenate([drawn, *(leaders[at] for at in groups)]))]
