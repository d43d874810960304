"""The one error that users are meant to see."""

import re
from typing import Literal

ErrorKind = Literal[
    "usage",
    "missing_input",
    "bad_input",
    "changed_input",
    "output_exists",
    "empty_result",
    "over_budget",
    "fault",
]
INPUT_CHANGED = "changed during the run"


class CofollowError(ValueError):
    """Bad input or options. The message names the place, the cause and the way out.

    `kind` lets a scheduler tell late data from a broken job. docs/scheduling.md lists the kinds.
    """

    status = 2  # of the command line

    def __init__(self, message: str, kind: ErrorKind = "bad_input") -> None:
        super().__init__(message)
        self.kind = kind


class SparkFault(CofollowError):
    """A failure that is not about the input."""

    status = 1

    def __init__(self, message: str) -> None:
        super().__init__(message, "fault")


def raised_in_task(error: Exception) -> CofollowError | None:
    """Our own error, from the stack trace in which Spark hands it to the driver."""
    found = re.search(r"cofollow\.errors\.CofollowError: (.+)", str(error))
    if not found:
        return None
    return CofollowError(found[1], "changed_input" if INPUT_CHANGED in found[1] else "bad_input")
