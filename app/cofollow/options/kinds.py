"""The kinds of value that an option can take. Each knows its help and checks a value."""

import math
import numbers
import os
from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass
from datetime import date

from cofollow.common.units import parse_size
from cofollow.where.condition import Condition


@dataclass(frozen=True)
class Kind:
    """`checked` takes a flag's text or a keyword's value. Its ValueError follows the flag."""

    help: str
    _: KW_ONLY
    metavar: str = ""
    flag: str = ""  # where it is not the keyword with dashes
    is_flag: bool = True  # or else only the library takes it
    filters: bool = False  # whether it can leave a pair out of a result, which `show` then says

    def checked(self, value: object) -> object:
        return value

    def words(self, flag: str, value: object) -> list[str]:
        return [f"{flag}={value}"] if str(value).startswith("-") else [flag, str(value)]


@dataclass(frozen=True)
class Switch(Kind):
    negatable: bool = False

    def checked(self, value: object) -> bool:
        word = str(value).lower()  # Spark's own options are spelt "true" and "false"
        if word not in ("true", "false", "1", "0"):
            raise ValueError(f"must be true or false, not {value!r}.")
        return word in ("true", "1")

    def words(self, flag: str, value: object) -> list[str]:
        return [flag if value else flag.replace("--", "--no-")]


@dataclass(frozen=True)
class Real(Kind):
    low: float = -math.inf
    high: float = math.inf
    _: KW_ONLY
    metavar: str = "X"

    def checked(self, value: object) -> float:
        return float(self._in_range(value, "a number"))

    def words(self, flag: str, value: object) -> list[str]:
        return super().words(flag, str(value).removesuffix(".0"))

    def _in_range(self, value: object, noun: str, whole: bool = False) -> float:
        number = _as_number(value)
        if abs(number) < 1e300 and self.low <= number <= self.high and not (whole and number % 1):
            return number
        if self.high < math.inf:
            noun += f" from {self.low:,} to {self.high:,}"
        elif self.low > -math.inf:
            noun += f" of at least {self.low}"
        raise ValueError(f"must be {noun}, not {value!r}.")


@dataclass(frozen=True, kw_only=True)
class RealOrWord(Kind):
    number: Real
    word: str

    def checked(self, value: object) -> float | str:
        if str(value).strip().lower() == self.word:
            return self.word
        try:
            return self.number.checked(value)
        except ValueError as error:
            raise ValueError(str(error).replace(", not ", f", or {self.word}, not ", 1)) from None


@dataclass(frozen=True)
class Int(Real):
    low: float = 1
    _: KW_ONLY
    metavar: str = "N"

    def checked(self, value: object) -> int:
        return int(self._in_range(value, "a whole number", whole=True))


@dataclass(frozen=True)
class Size(Int):
    def checked(self, value: object) -> int:
        return super().checked(parse_size(value) if isinstance(value, str) else value)


@dataclass(frozen=True)
class Choice(Kind):
    choices: tuple[str, ...]

    def checked(self, value: object) -> str:
        word = str(value).strip().lower()
        if word not in self.choices:
            raise ValueError(f'cannot be "{value}". Choose from {", ".join(self.choices)}.')
        return word


@dataclass(frozen=True)
class Text(Kind):
    """`tidy` gives the usual spelling. `parse` only proves that the text can be read."""

    tidy: Callable[[str], str] = str
    parse: Callable[[str], object] = str

    def checked(self, value: object) -> str:
        text = self.tidy(value.isoformat() if isinstance(value, date) else str(value))
        self.parse(text)
        return text


class Sql(Kind):
    def checked(self, value: object) -> Condition:
        return value if isinstance(value, Condition) else Condition.checked(str(value))


@dataclass(frozen=True, kw_only=True)
class Column(Kind):
    metavar: str = "COLUMN"

    def checked(self, value: object) -> str | int:
        text = str(value)
        if not text.lstrip("-").isdecimal():
            return text
        if int(text) < 1:
            raise ValueError(f"counts columns from 1, so it cannot be {value}.")
        return int(text)


@dataclass(frozen=True, kw_only=True)
class Location(Kind):
    """Another input. The library also takes the data itself."""

    metavar: str = "FILE"

    def checked(self, value: object) -> object:
        return os.fspath(value) if isinstance(value, os.PathLike) else value


@dataclass(frozen=True)
class ListOf(Kind):
    """A comma list. With `repeated`, the flag is given again instead, as IDs may hold commas."""

    each: Kind
    repeated: bool = False

    def checked(self, value: object) -> tuple[object, ...]:
        if isinstance(value, str):
            value = [value] if self.repeated else value.split(",")
        values = value if isinstance(value, Iterable) else [value]
        return tuple(dict.fromkeys(map(self.each.checked, values)))

    def words(self, flag: str, value: object) -> list[str]:
        values = value if isinstance(value, list) else [value]
        values = values if self.repeated else [",".join(map(str, values))]
        return [word for one in values for word in self.each.words(flag, one)]


def _as_number(value: object) -> float:
    """NaN for what is no number. Text may be 1e9, as budgets are large."""
    if isinstance(value, bool) or not isinstance(value, str | numbers.Real):
        return math.nan
    try:
        return int(str(value))
    except ValueError:
        pass
    try:
        return float(value)
    except ValueError:
        return math.nan
