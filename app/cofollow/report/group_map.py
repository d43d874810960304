"""Groups as the record lists them, and as the report's map draws them."""

import colorsys
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cofollow.common.arrays import Array, take
from cofollow.common.record import Row
from cofollow.data import ids
from cofollow.data.labels import Labels
from cofollow.models.grouping.bridges import Bridge
from cofollow.models.grouping.communities import Communities, Links
from cofollow.models.grouping.make_up import make_up
from cofollow.models.grouping.placement import Placement
from cofollow.report.packing import Known
from cofollow.report.sample import ReportSample
from cofollow.report.sections import name_or_id

LISTED_GROUPS, LISTED_MEMBERS, LISTED_BRIDGES = 30, 5, 10
DRAWN_ACCOUNTS = 3000  # up to here, all are drawn
BEST_KNOWN, DRAWN_GROUPS = 2400, 100
LISTED_LINKS = 10  # of each account that is drawn
NAMED_MEMBERS = 3  # of each group, on the map and in its legend
_COLOURS = "#2f6fd0 #e0731a #2a9d4b #cf3a4a #8a56c9 #0f9aa6 #d255a6 #8f8a14 #94603a #5c6f85".split()


class Drawing(NamedTuple):
    """The map, as templates/map-drawing.js reads it.

    Node i is known[i], and they go by falling followers. A node is its place and its group. Its
    list is its number, its followers, its best links and the number of all its links.
    """

    known: list[Known]
    parts: dict[str, Any]
    accounts: int  # that have a group

    def with_categories(self, categories: Labels | None) -> "Drawing":
        """Each node also gets the number of its category among the commonest, or -1."""
        if categories is None:
            return self
        nodes = self.parts["nodes"]
        own = categories.of(
            ids.from_texts([one[0] for one in self.known[: len(nodes)]])
        ).to_pylist()
        names = [name for name, _ in Counter(filter(None, own)).most_common(len(_COLOURS) - 1)]
        nodes = [
            [*node, names.index(one) if one in names else -1]
            for node, one in zip(nodes, own, strict=True)
        ]
        coloured = list(zip(names, _COLOURS, strict=False))
        return self._replace(parts=self.parts | {"nodes": nodes, "categories": coloured})


def group_colour(number: int) -> str:
    """Groups count from 1. Past the first few, the golden angle keeps neighbours apart."""
    if number <= len(_COLOURS):
        return _COLOURS[number - 1]
    parts = colorsys.hls_to_rgb(number * 0.381966 % 1, 0.38 + 0.08 * (number % 3), 0.58)
    return "#" + "".join(f"{round(255 * part):02x}" for part in parts)


def group_rows(
    found: Communities, leaders: list[Array], sample: ReportSample, categories: Labels | None
) -> list[Row]:
    side = sample.product.right
    rows: list[Row] = []
    for number, own in enumerate(found.members()[:LISTED_GROUPS], 1):
        central = sample.named(side, leaders[number - 1], "account")
        rows.append({"group": number, "size": len(own), "central": central})
        if categories:
            rows[-1] |= make_up(categories.of(take(side.vocabulary.ids, own)).to_pylist())
    times = Counter(row.get("name") for row in rows)
    for row in rows:
        if "name" in row and times[row["name"]] > 1:  # so that no two are named alike
            row["name"] += f", led by {name_or_id(row['central'][0], 'account')}"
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
    layout: Placement,
    sample: ReportSample,
) -> Drawing:
    side = sample.product.right
    drawn = _drawn(found, leaders, bridges, side.vocabulary.by_popularity)
    both = links.both_ways()
    own = both.where(np.flatnonzero(np.isin(both.a, drawn)))
    own = own.where(np.lexsort((own.b, -own.weight, own.a)))
    starts, stops = (np.searchsorted(own.a, drawn, end) for end in ("left", "right"))
    best = [
        range(start, min(stop, start + LISTED_LINKS))
        for start, stop in zip(starts, stops, strict=True)
    ]
    named = list(
        dict.fromkeys([*drawn.tolist(), *(int(own.b[at]) for span in best for at in span)])
    )
    place, followers = (
        {one: at for at, one in enumerate(named)},
        side.vocabulary.followers[named].tolist(),
    )
    rows = sample.named(side, np.array(named), "account")
    known = [
        (str(row["account"]), row.get("account_name"), count)
        for row, count in zip(rows, followers, strict=True)
    ]
    lists = [
        [
            node,
            followers[node],
            [[place[own.b[at]], float(f"{own.weight[at]:.4g}")] for at in span],
            int(count),
        ]
        for node, (span, count) in enumerate(zip(best, stops - starts, strict=True))
    ]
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
    parts = {"nodes": nodes, "discs": discs, "bridges": ends, "lists": lists, "categories": []}
    return Drawing(known, parts, int(found.sizes.sum()))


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
