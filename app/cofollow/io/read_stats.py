"""What a task found while reading, for the driver to sum and judge."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from cofollow.data.ids import LONGEST_ID
from cofollow.errors import CofollowError
from cofollow.record import BadRows
from cofollow.units import plural, quoted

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
NOT_WEIGHT = "a weight that is missing, negative or no number"
NOT_CELL = "a cell that is neither true, false nor a number"


@dataclass
class ReadStats:
    rows: int = 0
    follows: int = 0  # repeats included
    bad: Counter[str] = field(default_factory=Counter)
    examples: dict[str, tuple[str, str]] = field(default_factory=dict)
    removed: Counter[str] = field(default_factory=Counter)
    actions: Counter[str] = field(default_factory=Counter)
    text_roles: set[str] = field(default_factory=set)
    float_ids: dict[str, str] = field(default_factory=dict)  # an example for each role
    # Where day and month could swap: how many rows each order cannot read.
    day_first_misses: int = 0
    month_first_misses: int = 0
    swappable: tuple[str, str, str] | None = None  # a time, and the two formats
    newest: int | None = None
    multiline_files: set[str] = field(default_factory=set)  # where a quote may span lines
    failure: CofollowError | None = None  # a fault that no skipping can mend

    def note_bad(self, reason: str, count: int, file: str, example: str) -> None:
        self.bad[reason] += count
        self.examples.setdefault(reason, (file, example[:200]))

    def note_time(self, time: int | None) -> None:
        self.newest = max((one for one in (self.newest, time) if one is not None), default=None)

    @classmethod
    def total(cls, parts: Iterable["ReadStats"]) -> "ReadStats":
        whole = cls()
        for part in parts:
            whole.rows += part.rows
            whole.follows += part.follows
            for reason, count in part.bad.items():
                whole.note_bad(reason, count, *part.examples[reason])
            whole.removed.update(part.removed)
            whole.actions.update(part.actions)
            whole.text_roles |= part.text_roles
            whole.float_ids = part.float_ids | whole.float_ids
            whole.day_first_misses += part.day_first_misses
            whole.month_first_misses += part.month_first_misses
            whole.swappable = whole.swappable or part.swappable
            whole.note_time(part.newest)
            whole.multiline_files |= part.multiline_files
            whole.failure = whole.failure or part.failure
        return whole

    def bad_rows(self) -> list[BadRows]:
        return [
            {"reason": reason, "rows": self.bad[reason], "file": file, "example": example}
            for reason, (file, example) in self.examples.items()
        ]

    def warnings(self, columns: dict[str, str]) -> list[str]:
        return [
            f"The {role} column{' ' + quoted(columns[role]) if role in columns else ''} holds "
            f"{quoted(example)}. IDs that went through a float are spelt like this, and no longer "
            "match their integers. Export them as text. --id-type text accepts them as they are."
            for role, example in self.float_ids.items()
        ]

    def check(self, source: str, skip_bad_rows: bool) -> None:
        if self.failure:
            raise self.failure
        if self.swappable and self.day_first_misses == self.month_first_misses:
            time, day_first, month_first = self.swappable
            raise CofollowError(
                f"{source}: times such as {quoted(time)} are ambiguous, as day and month could "
                f"swap. Pass --time-format '{day_first}' or --time-format '{month_first}'."
            )
        if self.bad and not skip_bad_rows:
            causes = "; ".join(
                f"{self.bad[reason]:,} with {reason}, the first being {quoted(example)}"
                + (f" in {file}" if file != source else "")
                for reason, (file, example) in self.examples.items()
            )
            raise CofollowError(
                f"{source}: {plural(self.bad.total(), 'row')} cannot be read: {causes}. "
                "Fix them, or pass --skip-bad-rows."
            )
        if not self.follows:
            raise self._empty(source)

    def refuse_day_numbers(self, source: str) -> None:
        if self.newest is not None and 20_000e6 < self.newest < 80_000e6:
            raise CofollowError(
                f"{source}: the latest time is {self.newest / 1e6:.0f}, which looks like a "
                "spreadsheet's day number. Save the column as dates, or pass --time-format '%s' "
                "if it is seconds."
            )

    def _empty(self, source: str) -> CofollowError:
        message = f"{source}: the input is empty: it holds no follows"
        if self.bad:
            message += f" after skipping {plural(self.bad.total(), 'bad row')}"
        if self.removed.total():
            message += " that --where, --since and --until keep"
        return CofollowError(f"{message}.", "missing_input")
