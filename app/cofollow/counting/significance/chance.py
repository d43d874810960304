"""A run's test against chance, for the few pairs that someone asks about. It needs no Spark."""

import io
from bisect import bisect_left
from typing import NamedTuple
from zipfile import BadZipFile

import numpy as np

from cofollow.common.arrays import Array
from cofollow.common.errors import CofollowError
from cofollow.kernels.tails import upper_tail

FILE_NAME = "null_model.npz"


class Tested(NamedTuple):
    expected: float
    p_value: float
    passes: bool


class ChanceTest(NamedTuple):
    """The null model knows an account only by its followers."""

    followers: Array  # each distinct count, rising
    means: Array  # a row for each of those
    squares: Array
    largest_p: float  # that passes

    @classmethod
    def from_bytes(cls, content: bytes) -> "ChanceTest":
        try:
            with np.load(io.BytesIO(content)) as arrays:
                return cls(*(arrays[name] for name in cls._fields))
        except (OSError, ValueError, KeyError, EOFError, BadZipFile) as error:
            raise CofollowError(f"{FILE_NAME} is missing or damaged: {error}") from None

    def to_bytes(self) -> bytes:
        np.savez(file := io.BytesIO(), **self._asdict())
        return file.getvalue()

    def of(self, count: int, followers_a: int, followers_b: int) -> Tested:
        a, b = np.searchsorted(self.followers, [followers_a, followers_b]).tolist()
        expected, tail = upper_tail(self.means, self.squares, a, b, max(count, 1))
        p_value = tail if count else 1.0
        # Compiled and plain arithmetic can differ in the last bits.
        passes = count > 0 and p_value <= self.largest_p * (1 + 1e-9)
        return Tested(expected, p_value, bool(passes))

    def least_passing(self, followers_a: int, followers_b: int) -> int | None:
        """The lowest count that would pass. None if no possible one would."""
        counts = range(min(followers_a, followers_b) + 1)
        least = bisect_left(counts, True, key=lambda c: self.of(c, followers_a, followers_b).passes)
        return least if least in counts else None
