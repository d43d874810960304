"""What a task found while reading, for the driver to sum and judge."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from cofollow.errors import CofollowError
from cofollow.reading.ids import LONGEST_ID
from cofollow.units import plural, quoted

NO_USER, NO_ACCOUNT = "no user", "no account"
UNCLOSED = "a quote that is never closed"
STRAY = "text after a closing quote"
NOT_INTEGER = "an ID that is not a plain 64-bit integer, against --id-type integer"
TOO_LONG = f"an ID longer than the limit of {LONGEST_ID:,} bytes"
WRONG_WIDTH = "a different number of fields from the rows above"
NOT_TWO_FIELDS = "other than two fields (--layout says how to read those)"
OTHER_SEPARATOR = "another separator than the rows above (see --delimiter and --layout)"
LATE_COMMENT = "a comment mark below the opening lines"
NOT_JSON = "no JSON object with IDs as strings or integers"


@dataclass
class Findings:
    rows: int = 0
    follows: int = 0  # repeats included
    bad: Counter[str] = field(default_factory=Counter)
    examples: dict[str, tuple[str, str]] = field(default_factory=dict)
    text_users: bool = False
    text_accounts: bool = False
    odd_id: str | None = None  # one that is not an integer, among many that are
    failure: str | None = None  # a fault that no skipping can mend

    def note_bad(self, reason: str, count: int, file: str, example: str) -> None:
        self.bad[reason] += count
        self.examples.setdefault(reason, (file, example[:200]))

    @classmethod
    def total(cls, parts: Iterable["Findings"]) -> "Findings":
        whole = cls()
        for part in parts:
            whole.rows += part.rows
            whole.follows += part.follows
            for reason, count in part.bad.items():
                whole.note_bad(reason, count, *part.examples[reason])
            whole.text_users |= part.text_users
            whole.text_accounts |= part.text_accounts
            whole.odd_id = whole.odd_id or part.odd_id
            whole.failure = whole.failure or part.failure
        return whole

    def bad_rows(self) -> list[dict[str, Any]]:
        return [
            {"reason": reason, "rows": self.bad[reason], "file": file, "example": example}
            for reason, (file, example) in self.examples.items()
        ]

    def doubts(self) -> list[str]:
        if self.odd_id is None:
            return []
        return [
            f"Nearly all IDs are integers, but {quoted(self.odd_id)} is not, so its column is "
            "text. --id-type integer makes such rows bad rows, and --id-type text accepts them."
        ]

    def check(self, source: str, skip_bad_rows: bool) -> None:
        if self.failure:
            raise CofollowError(self.failure)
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
            skipped = f" after skipping {plural(self.bad.total(), 'bad row')}" if self.bad else ""
            raise CofollowError(f"{source}: the input is empty: it holds no follows{skipped}.")
