"""The counts among the most followed accounts, with like accounts side by side."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cofollow.common.arrays import Array
from cofollow.counting.significance.chance import ChanceTest, Tested
from cofollow.kernels.scores import Scorer
from cofollow.report.sample import ReportSample
from cofollow.report.sections import name_or_id


class HeatCell(NamedTuple):
    common: int
    shade: float  # from 0 to 1, by how far above chance the pair is
    tested: Tested | None


HeatRow = tuple[str, list[HeatCell]]


def heat_map_of(sample: ReportSample, counts: Array, chance: ChanceTest | None) -> list[HeatRow]:
    product = sample.product
    if product.segments or not product.query.is_mutual:
        return []
    head = product.right.vocabulary.by_popularity[: len(counts)]
    labels = [name_or_id(row, "account") for row in sample.named(product.right, head, "account")]
    return heat_map(counts, labels, product.scorer.users, chance)


def heat_map(
    counts: Array, labels: Sequence[str], users: int, chance: ChanceTest | None = None
) -> list[HeatRow]:
    """The diagonal of `counts` has the followers."""
    size = len(labels)
    if size < 2:
        return []
    counts = counts[:size, :size]
    a, b = (np.diag(counts)[index].ravel() for index in np.indices(counts.shape))
    npmi = Scorer.named("npmi", users).of(np.maximum(counts.ravel(), 1), a, b).reshape(size, size)
    npmi[counts == 0] = -1
    np.fill_diagonal(npmi, -1)
    order = _cluster_order(npmi)
    shades = np.clip(npmi, 0, None) / max(npmi.max(), 1e-9)

    def cell(row: int, column: int) -> HeatCell:
        common, tested = int(counts[row, column]), None
        if chance and row != column:
            tested = chance.of(common, counts[row, row], counts[column, column])
        return HeatCell(common, round(float(shades[row, column]), 2), tested)

    return [(labels[row], [cell(row, column) for column in order]) for row in order]


def _cluster_order(likeness: Array) -> list[int]:
    """Average-linkage clustering, joining each two clusters at their most alike ends."""
    clusters = [[index] for index in range(len(likeness))]
    while len(clusters) > 1:
        members = np.array(
            [np.isin(range(len(likeness)), cluster) / len(cluster) for cluster in clusters]
        )
        between = members @ likeness @ members.T
        np.fill_diagonal(between, -np.inf)
        first, second = sorted(divmod(int(between.argmax()), len(clusters)))
        one, other = clusters[first], clusters.pop(second)
        ways = [(left, right) for left in (one, one[::-1]) for right in (other, other[::-1])]
        left, right = max(ways, key=lambda way: likeness[way[0][-1], way[1][0]])
        clusters[first] = left + right
    return clusters[0]
