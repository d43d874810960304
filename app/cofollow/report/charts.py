"""The geometry of the report's charts. The template draws them as inline SVG."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cofollow.arrays import Array
from cofollow.kernels.scores import Scorer

WIDTH, HEIGHT = 420, 260
LEFT, RIGHT, TOP, BOTTOM = 56, 404, 22, 216
HeatRow = tuple[str, list[tuple[int, float]]]  # a label, and each cell's count and shade


class Chart(NamedTuple):
    lines: dict[str, list[tuple[float, float]]]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    mark: float


def log_chart(
    series: dict[str, list[tuple[int, int]]], threshold: int, unit: str = ""
) -> Chart | None:
    """Lines on two logarithmic axes, with the threshold marked. None without points."""
    series = {name: [point for point in points if point[1] > 0] for name, points in series.items()}
    points = [point for own in series.values() for point in own]
    if not points:
        return None
    x_of, x_ticks = _axis([threshold, *(x for x, _ in points)], LEFT, RIGHT, "")
    y_of, y_ticks = _axis([y for _, y in points], BOTTOM, TOP, unit)
    lines = {name: [(x_of(x), y_of(y)) for x, y in own] for name, own in series.items()}
    return Chart(lines, x_ticks, y_ticks, x_of(threshold))


def heat_map(counts: Array, labels: list[str], users: int) -> list[HeatRow]:
    """Cells shaded by how far above chance a pair is, with like accounts side by side."""
    size = len(labels)
    if size < 2:
        return []
    counts = counts[:size, :size]
    a, b = (np.diag(counts)[index].ravel() for index in np.indices(counts.shape))
    npmi = Scorer.named("npmi", users).of(np.maximum(counts.ravel(), 1), a, b).reshape(size, size)
    npmi[counts == 0] = -1
    np.fill_diagonal(npmi, -1)
    order = _group_order(npmi)
    shades = np.clip(npmi, 0, None) / max(npmi.max(), 1e-9)
    return [
        (
            labels[row],
            [(int(counts[row, at]), round(float(shades[row, at]), 2)) for at in order],
        )
        for row in order
    ]


def _group_order(likeness: Array) -> list[int]:
    """Average-linkage clustering, joining each two groups at their most alike ends."""
    groups = [[index] for index in range(len(likeness))]
    while len(groups) > 1:
        members = np.array([np.isin(range(len(likeness)), group) / len(group) for group in groups])
        between = members @ likeness @ members.T
        np.fill_diagonal(between, -np.inf)
        first, second = sorted(divmod(int(between.argmax()), len(groups)))
        one, other = groups[first], groups.pop(second)
        ways = [(left, right) for left in (one, one[::-1]) for right in (other, other[::-1])]
        left, right = max(ways, key=lambda way: likeness[way[0][-1], way[1][0]])
        groups[first] = left + right
    return groups[0]


def _axis(
    values: list[int], start: int, end: int, unit: str
) -> tuple[Callable[[float], float], list[tuple[float, str]]]:
    low = math.floor(math.log10(min(values)))
    high = max(math.ceil(math.log10(max(values))), low + 1)

    def place(value: float) -> float:
        return round(start + (end - start) * (math.log10(value) - low) / (high - low), 1)

    powers = range(low, high + 1, 1 + (high - low) // 8)
    suffixes = ("", "k", "M", "G" if unit else "bn", "T", "P", "E")
    gap = " " if unit else ""
    return place, [(place(10**p), f"{10 ** (p % 3)}{gap}{suffixes[p // 3]}{unit}") for p in powers]
