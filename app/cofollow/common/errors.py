"""The errors that users are meant to see."""

import re
from typing import Literal

from cofollow.common.units import without_passwords

ErrorKind = Literal[
    "usage",
    "missing_input",
    "bad_input",
    "changed_input",
    "output_exists",
    "empty_result",
    "over_budget",
    "too_different",
    "fault",
]


class CofollowError(ValueError):
    """Bad input or options. The message names the place, the cause and the way out.

    `kind` lets a scheduler tell late data from a broken job. docs/scheduling.md lists the kinds.
    """

    status = 2  # of the command line

    def __init__(self, message: str, kind: ErrorKind = "bad_input") -> None:
        super().__init__(without_passwords(message))
        self.kind = kind


class ChangedInput(CofollowError):
    def __init__(self, message: str) -> None:
        super().__init__(message, "changed_input")


class VanishedInput(ChangedInput):
    """A task did not find a local file."""

    path = ""


class MissingColumn(CofollowError):
    """An option names a column that the input lacks."""


class StorageFault(CofollowError):
    """A disk or the network failed. A task raises it, so that Spark tries again."""

    def __init__(self, message: str) -> None:
        super().__init__(message, "fault")


class SparkFault(CofollowError):
    """A failure of Spark itself."""

    status = 1

    def __init__(self, message: str) -> None:
        super().__init__(message, "fault")


def raised_in_task(error: Exception) -> CofollowError | None:
    """Our own error, from the stack trace in which Spark hands it to the driver."""
    if re.search(r"No module named '(numba|numpy|pandas|pyarrow)", str(error)):
        needs = "The executors' Python needs numba, numpy, pandas and pyarrow."
        return CofollowError(f"{needs} See docs/clusters.md.", "usage")
    found = re.search(r"cofollow\.common\.errors\.(\w+): (.+)", str(error))
    return globals()[found[1]](found[2]) if found else None


def first_line(error: Exception) -> str:
    return str(getattr(error, "java_exception", error)).strip().partition("\n")[0][:300]
