"""The errors that users are meant to see."""

import re
from collections.abc import Callable
from typing import Any, Literal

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
    """Raised for bad input or options. The message names the place, the cause and the way out.

    Attributes:
        kind: Such as "missing_input" or "usage", so that a scheduler can tell late data from a
            broken job.
    """

    status = 2  # of the command line

    def __init__(self, message: str, kind: ErrorKind = "bad_input") -> None:
        super().__init__(without_passwords(message))
        self.kind = kind

    def lines(self) -> list[str]:
        return [str(self)]

    def respell(self, respelt: Callable[[str], str]) -> None:
        """Put the message into other words, such as keywords for flags."""
        self.args = (respelt(str(self)),)


class ChangedInput(CofollowError):
    def __init__(self, message: str) -> None:
        super().__init__(message, "changed_input")


class Damaged(CofollowError):
    """A stored result or model is not what was written."""

    cure = "Copy it again, or run its job again."


class VanishedInput(ChangedInput):
    """A task did not find a local file."""

    path = ""


class Question(CofollowError):
    """The input could be meant in several ways, and an option would settle it.

    `answers` are the likeliest options, by keyword. They are offered, and never assumed.
    """

    def __init__(self, message: str, **answers: Any) -> None:
        super().__init__(message)
        self.answers = answers
        self.causes = [without_passwords(message)]  # those of the later questions are added
        self.brief = self.causes[0]  # without the cells of a first row, which could be data
        self.flags: list[str] = []  # of a whole command line that has the answers
        self._offer: list[str] = []

    def __str__(self) -> str:
        return "\n".join(self.lines())

    def lines(self) -> list[str]:
        return [*self.causes, *self._offer]

    def respell(self, respelt: Callable[[str], str]) -> None:
        self.causes = list(map(respelt, self.causes))

    def offer(self, lead: str, text: str) -> None:
        """End the message with the answers, as a command or as keywords."""
        if blanks := [one for one in self.answers.values() if is_placeholder(one)]:
            lead += f", with your own in place of {' and '.join(blanks)}"
        self._offer = [f"{lead}:", f"  {without_passwords(text)}"]


class MissingColumn(Question):
    """An option names a column that the input lacks."""


def placeholder(role: str) -> str:
    """What an answer has where no column is likely."""
    return f"{role.upper()}_COLUMN"


def is_placeholder(answer: object) -> bool:
    return isinstance(answer, str) and bool(re.fullmatch("[A-Z]+_COLUMN", answer))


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
        return CofollowError(f"{needs} See docs/guides/clusters.md.", "usage")
    found = re.search(r"cofollow\.common\.errors\.(\w+): (.+)", str(error))
    return globals()[found[1]](found[2]) if found else None


def first_line(error: Exception) -> str:
    return str(getattr(error, "java_exception", error)).strip().partition("\n")[0][:300]
