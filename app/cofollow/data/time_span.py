"""The oldest and newest times of a log, and whether a few rows lie far beyond the rest."""

from dataclasses import dataclass, field

import numpy as np

from cofollow.common.arrays import NOTHING, Array

MOST_OUTLIERS = 1000
DAY = 86_400 * 10**6


@dataclass(frozen=True)
class TimeSpan:
    """Times are microseconds since 1970."""

    rows: int = 0
    oldest: int = 2**62
    latest: Array = field(default_factory=lambda: NOTHING)  # the newest times, rising

    @classmethod
    def of(cls, times: Array) -> "TimeSpan":
        return cls(len(times), int(times.min(initial=2**62)), _latest(times))

    @property
    def newest(self) -> int:
        return int(self.latest.max(initial=-(2**62)))

    def __add__(self, other: "TimeSpan") -> "TimeSpan":
        return TimeSpan(
            self.rows + other.rows,
            min(self.oldest, other.oldest),
            _latest(np.append(self.latest, other.latest)),
        )

    def outliers(self, least_gap: float) -> tuple[int, int]:
        """How many rows stand apart after a gap, and the newest time of the others."""
        few = min(max(min(3, self.rows // 4), self.rows // 200), MOST_OUTLIERS)
        gaps = np.diff(self.latest)
        for at in np.flatnonzero(gaps > max(least_gap, DAY)):
            count, before = len(gaps) - int(at), gaps[:at][gaps[:at] > 0]
            if count <= few and gaps[at] > 20 * (np.median(before) if len(before) else 0):
                return count, int(self.latest[at])
        return 0, self.newest


def _latest(times: Array) -> Array:
    dropped = len(times) - 2 * MOST_OUTLIERS
    return np.sort(np.partition(times, dropped)[dropped:] if dropped > 0 else times)
