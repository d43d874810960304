"""What a task found while reading, for the driver to sum and judge."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pyarrow as pa

from cofollow.common.day_order import DayOrder
from cofollow.common.errors import CofollowError, Question, StorageFault, VanishedInput
from cofollow.common.record import BadRows
from cofollow.common.units import plural, quoted
from cofollow.data.ids import LONGEST_ID
from cofollow.data.segments import MOST_SEGMENTS
from cofollow.data.time_span import TimeSpan

UNCLOSED = "a quote that is never closed"
STRAY = "text after a closing quote"
NOT_INTEGER = "an ID that is not a plain 64-bit integer, against --id-type integer"
TOO_LONG = f"an ID longer than the limit of {LONGEST_ID:,} bytes"
WRONG_WIDTH = "a different number of fields from the rows above"
NOT_TWO_FIELDS = "other than two fields (see --layout baskets and --layout lists)"
OTHER_SEPARATOR = "another separator than the rows above (see --delimiter and --layout)"
LATE_COMMENT = "a comment mark below the opening lines"
NOT_JSON = "no JSON object with IDs as strings or integers"
NOT_TIME = "a time that cannot be read (see --time-format)"
NOT_YEAR = "a time outside the years 1 to 9999"
NOT_ORDER = "an order that is missing or no number"
GROUPED = "a number such as 1.200, whose point may mark thousands (write 1200 or 1.2)"
NOT_WEIGHT = "a weight that is missing, negative or no number"
NOT_WHOLE = "a float for an ID that is not whole, or too large to be exact"
NOT_RATING = "a rating that is no number"
NOT_CELL = "a cell that is neither true, false nor a number"


class Example(NamedTuple):
    """Where a row is. It holds no field but those that the job reads."""

    file: str
    line: int | None = None  # counted from `start`
    start: int = 0  # the byte at which its task began to read
    fields: str = ""


class Cure(NamedTuple):
    """What to do about bad rows, in words and as options."""

    text: str
    answers: dict[str, Any] = {}


SKIPPING = Cure("Fix them, or pass --skip-bad-rows.")


@dataclass
class ReadStats:
    rows: int = 0
    follows: int = 0  # repeats included
    bad: Counter[str] = field(default_factory=Counter)
    examples: dict[str, Example] = field(default_factory=dict)
    removed: Counter[str] = field(default_factory=Counter)
    actions: Counter[str] = field(default_factory=Counter)
    segments: set[str] = field(default_factory=set)
    text_roles: set[str] = field(default_factory=set)
    lines: dict[tuple[str, int], int] = field(default_factory=dict)  # by file and starting byte
    exponents: dict[str, str] = field(default_factory=dict)  # an ID with one, for each role
    point_zeros: set[tuple[str, int]] = field(default_factory=set)  # some IDs such as 7.0, by role
    matched: set[int] = field(default_factory=set)  # see `Exclusion`
    nearly_matched: set[int] = field(default_factory=set)
    excluded_items_met: set[int] = field(default_factory=set)  # by their indexes
    has_text_users: bool = False
    returns: int = 0
    ratings: set[float] = field(default_factory=set)  # see `watching`
    watched_actions: Counter[str] = field(default_factory=Counter)
    cells: Counter[tuple[str, str]] = field(default_factory=Counter)
    order_lines: Counter[tuple[str, str]] = field(default_factory=Counter)  # see `filling_down`
    names: list[pa.Table] = field(default_factory=list)  # see `log_names`
    dislikes: int = 0  # follows whose weight or rating bars their account
    listing_rows: int = 0  # that list their user's accounts
    empty_rows: int = 0  # those of them that list none
    beyond_window: int = 0  # follows that were kept only because they bar an account
    needs_spark: bool = False  # to judge --where
    undecided: int = 0  # rows for which --where was null
    basket_rows: int = 0  # in a sample, and those of them whose basket has several users
    shared_basket_rows: int = 0
    day_order: DayOrder = field(default_factory=DayOrder)
    assumed_now: int | None = None  # by which old rows were left unread
    times: TimeSpan = field(default_factory=TimeSpan)
    multiline_files: set[str] = field(default_factory=set)  # where a quote may span lines
    swallowing_row: Example | None = None
    failure: CofollowError | None = None  # a fault that no skipping can mend

    def note_bad(self, reason: str, count: int, example: Example) -> None:
        self.bad[reason] += count
        self.examples.setdefault(reason, example)

    def check_segments(self) -> None:
        if len(self.segments) > MOST_SEGMENTS:
            raise CofollowError(
                f"--by has more than the limit of {MOST_SEGMENTS:,} values. Is it the right column?"
            )

    @contextmanager
    def noting_failure(self) -> Iterator[None]:
        """Raised in a task, bad input would be retried and buried in a stack trace."""
        try:
            yield
        except StorageFault:
            raise
        except CofollowError as error:
            self.failure = error

    def add(self, part: "ReadStats") -> None:
        """Counts add up, sets are joined, and of examples the first stays."""
        for name, theirs in vars(part).items():
            ours = getattr(self, name)
            if type(ours) is dict:
                setattr(self, name, ours | {k: v for k, v in theirs.items() if k not in ours})
            elif isinstance(ours, set):
                ours |= theirs
            elif name in (
                "failure",
                "swallowing_row",
                "assumed_now",
                "needs_spark",
                "has_text_users",
            ):
                setattr(self, name, ours or theirs)
            else:
                setattr(self, name, ours + theirs)

    @classmethod
    def total(cls, parts: Iterable["ReadStats"]) -> "ReadStats":
        whole = cls()
        for part in parts:
            whole.add(part)
        return whole

    def first_line_roles(self) -> frozenset[str]:
        """Those that some order's first line fills, and none of its later lines."""
        lines = self.order_lines
        return frozenset(
            role for role, _ in lines if lines[role, "first"] and not lines[role, "later"]
        )

    def withhold_fields(self) -> None:
        self.examples = {reason: one._replace(fields="") for reason, one in self.examples.items()}

    def line_of(self, example: Example) -> str:
        """Such as "line 7", or nothing in a file without lines."""
        if example.line is None:
            return ""
        earlier = [
            n for (f, at), n in self.lines.items() if f == example.file and at < example.start
        ]
        return f"line {sum(earlier) + example.line:,}"

    def bad_rows(self) -> list[BadRows]:
        return [
            BadRows(reason=reason, rows=self.bad[reason], file=one.file, example=self.line_of(one))
            for reason, one in self.examples.items()
        ]

    def check(
        self, source: str, skip_bad_rows: bool, is_filtered: bool = False, cure: Cure = SKIPPING
    ) -> None:
        """Raise what the tasks found, unless it is bad rows that may be skipped."""
        if isinstance(self.failure, VanishedInput) and os.path.exists(self.failure.path):
            raise CofollowError(
                f"The executors cannot see {self.failure.path}. They read it themselves, so on a "
                "cluster it must be on storage that they share.",
                "usage",
            )
        if self.failure:
            raise self.failure
        if self.day_order.swappable and self.day_order.is_unsettled():
            time, day_first, month_first = self.day_order.swappable
            raise CofollowError(
                f"{source}: times such as {quoted(time)} are ambiguous, as day and month could "
                f"swap. Pass --time-format '{day_first}' or --time-format '{month_first}'."
            )
        if self.bad and not skip_bad_rows:
            causes = "; ".join(
                f"{self.bad[reason]:,} with {reason}{self._first(one, source)}"
                for reason, one in self.examples.items()
            )
            rows = plural(self.bad.total(), "row")
            raise Question(
                f"{source}: {rows} cannot be read: {causes}. {cure.text}", **cure.answers
            )
        if self.follows <= self.beyond_window:
            raise self._empty(source, is_filtered)
        if 2 * self.shared_basket_rows > self.basket_rows:
            raise Question(
                f"{source}: most baskets have several users, as when each user's are numbered from "
                "1. Pass --baskets-per-user to count each user's apart, or --no-baskets-per-user "
                "if users really share them.",
                baskets_per_user=True,
            )

    def refuse_day_numbers(self, source: str) -> None:
        if 20_000e6 < self.times.newest < 80_000e6:
            raise CofollowError(
                f"{source}: the latest time is {self.times.newest / 1e6:.0f}, which looks like a "
                "spreadsheet's day number. Save the column as dates, or pass --time-format '%s' "
                "if it is seconds."
            )

    def _first(self, example: Example, source: str) -> str:
        fields = example.fields and f"({example.fields})"
        parts = [self.line_of(example), fields, f"in {example.file}" * (example.file != source)]
        return f", the first being {' '.join(filter(None, parts))}" if any(parts) else ""

    def _empty(self, source: str, is_filtered: bool) -> CofollowError:
        message = f"{source}: the input is empty: it holds no follows"
        if self.bad:
            message += f" after skipping {plural(self.bad.total(), 'bad row')}"
        if self.removed.total() or is_filtered:
            message += " that --where, --since and --until keep"
        if self.matched:
            message += ", without those of --exclude-users"
        return CofollowError(f"{message}.", "missing_input")
