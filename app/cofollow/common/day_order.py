"""Whether times such as 01/02/2011 have the day or the month first."""

from dataclasses import dataclass


@dataclass
class DayOrder:
    """Where day and month could swap: how many times each order cannot read."""

    day_first_misses: int = 0
    month_first_misses: int = 0
    swappable: tuple[str, str, str] | None = None  # a time, and the two formats

    def __add__(self, other: "DayOrder") -> "DayOrder":
        return DayOrder(
            self.day_first_misses + other.day_first_misses,
            self.month_first_misses + other.month_first_misses,
            self.swappable or other.swappable,
        )

    def is_month_first(self) -> bool:
        return self.month_first_misses < self.day_first_misses

    def is_unsettled(self) -> bool:
        return bool(self.swappable) and self.day_first_misses == self.month_first_misses
