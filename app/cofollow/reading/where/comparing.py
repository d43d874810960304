"""Give --where one meaning for every source.

A plain comparison reads its column as the kind of value that stands on the other side: as numbers,
as times, as booleans or as text. So it never depends on what else today's rows hold.

The session's time zone and ANSI mode are the caller's, and changing them would change the caller's
own frames. So the SQL that is made here says itself that times are UTC and that casts are strict.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import pyarrow as pa
from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame

from cofollow.common.errors import CofollowError, ErrorKind
from cofollow.common.units import format_moment, parse_iso_time, quoted
from cofollow.options.condition import Condition, Token, Use, backticked
from cofollow.reading.rows.nested import is_list
from cofollow.spark.failures import SPARK_ERRORS

ISO_DATE = r"\d{4}-\d\d-\d\d"
_DATE = re.compile(r"(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3\d{4})([ T].*)?")
_NUMBER = re.compile(r"-?\d+(\.\d+)?")
_INSTANT = pa.timestamp("us", "UTC")
_EXACT_DIGITS = 15  # of a double
_INSTANTS = re.compile(r"(?i)\b(now|current_timestamp|\w*unix_\w+|timestamp_(sec|mi)\w+)\b")
_BAD_VALUE = re.compile(
    r"\[(?:CAST_\w+|\w+_BY_ZERO|ARITHMETIC_OVERFLOW|CANNOT_PARSE_TIMESTAMP|INVALID_ARRAY_INDEX\w*"
    r"|NUMERIC_VALUE_OUT_OF_RANGE[\w.]*)\] (.*?\.)\s"
)


@dataclass(frozen=True)
class Comparer:
    types: Mapping[str, pa.DataType | None]  # by column; None is untyped text
    as_stored: Callable[[str], str]  # the SQL for a column
    # The SQL for a column of text or digits as times, or None if text compares as those would.
    as_time: Callable[[Use], str | None]
    time_format: str | None = None

    def sql(self, condition: Condition) -> str:
        kind = _INSTANT if needs_instants(condition) else pa.timestamp("us")
        stamps = (one for one in condition.tokens if re.match(r"(?i)timestamp\s*['\"]", one.text))
        moments = {one: self.moment(one, "") for one in stamps}
        texts = {one: _literal(time, kind) for one, time in moments.items() if time is not None}
        for use in condition.uses(list(self.types)):
            texts |= self._rewritten(use, condition)
        return condition.replaced(texts)

    def needs_type(self, use: Use) -> bool:
        """Whether only the column's own values can tell how to read it."""
        is_quoted_number = all(_is_quoted_number(value) for value in use.values)
        is_open = use.operator in "f?" or (use.operator == "o" and is_quoted_number)
        return is_open and self.types[use.column] is None

    def _rewritten(self, use: Use, condition: Condition) -> dict[Token, str]:
        kind, column, values = self.types[use.column], self.as_stored(use.column), use.values
        is_text = kind is None or kind == pa.string()
        letters = {value.letter for value in values}
        if self.needs_type(use):
            return {use.token: backticked(use.column, True)} if use.token.names()[1:] else {}
        if use.operator in "f?":
            return {use.token: in_utc(column, kind, condition)} if use.token.names()[1:] else {}
        if not values:
            return {use.token: column}
        if is_list(kind):
            name = use.token.text
            raise CofollowError(
                f"--where compares {name}, which holds several values in a row. Test it with "
                f"array_contains({name}, ...), or leave out one ID with --missing.",
                "usage",
            )
        moments = [self.moment(value, use.operator) for value in values]
        if len(times := [one for one in moments if one is not None]) == len(values):
            if is_text or pa.types.is_integer(kind):
                if not (as_time := self.as_time(use)):
                    return {use.token: column}
                column, kind = as_time, _INSTANT
            literals = (_literal(time, kind) for time in times)
            return {use.token: column, **dict(zip(values, literals, strict=True))}
        if is_text and letters == {"b"}:
            return {use.token: _strict_cast(column, "BOOLEAN")}
        if is_text and letters == {"n"}:
            is_long = any(re.match(rf"\d{{{_EXACT_DIGITS + 1}}}", one.text) for one in values)
            return {use.token: _strict_cast(column, "DECIMAL(38)" if is_long else "DOUBLE")}
        is_whole = not is_text and (pa.types.is_integer(kind) or pa.types.is_decimal(kind))
        if is_whole and all(one.letter == "n" or _is_quoted_number(one) for one in values):
            return {use.token: column, **{one: one.content() for one in values}}
        if (is_text or is_whole) and "s" in letters:
            numbers = {one: f"'{one.text}'" for one in values if one.letter == "n"}
            return {use.token: column if is_text else f"CAST({column} AS STRING)", **numbers}
        return {use.token: column}

    def moment(self, value: Token, operator: str) -> int | None:
        """In microseconds, or None if it is no time."""
        text = value.content()
        if value.letter not in "st" or not _DATE.fullmatch(text):
            return None
        with suppress(ValueError):
            return parse_iso_time(text)
        if operator != "o" and value.letter != "t":
            return None
        from cofollow.common.times import read_time  # Arrow's compute is slow to import

        time = read_time(text, self.time_format) or read_time(text, None)
        if time is None:
            message = f"--where has {quoted(text)}, which is no time or could be two."
            raise CofollowError(f"{message} Write it like '2011-11-09 08:30'.", "usage")
        return time


def needs_instants(condition: Condition) -> bool:
    """Whether it sets times against the clock or the epoch, which have a zone."""
    return bool(_INSTANTS.search(condition.text))


def in_utc(sql: str, kind: pa.DataType | None, condition: Condition) -> str:
    """Functions such as hour() read a timestamp in the session's zone, unless it has no zone."""
    if kind != _INSTANT or needs_instants(condition):
        return sql
    return f"(TIMESTAMP_NTZ'1970-01-01' + INTERVAL '0.000001' SECOND * unix_micros({sql}))"


def refusal(sql: str, kind: str) -> str:
    """Null for a null, and for any other value the error that `evaluating_condition` knows."""
    before, after = '[CAST_INVALID_INPUT] The value "', f'" cannot be cast to {kind}. '
    words = f"'{before}', CAST({sql} AS STRING), '{after}'"
    return f"IF({sql} IS NULL, NULL, raise_error(concat({words})))"


def _strict_cast(sql: str, kind: str) -> str:
    return f"coalesce(try_cast({sql} AS {kind}), {refusal(sql, kind)})"


def _literal(moment: int, kind: pa.DataType) -> str:
    """Of the column's own type, as Spark would convert between types in the session's zone."""
    text = format_moment(moment)
    if kind == _INSTANT:
        return f"TIMESTAMP_LTZ'{text}'"
    if pa.types.is_date(kind) and "T00:00:00+" in text:
        return f"DATE'{text[:10]}'"
    return f"TIMESTAMP_NTZ'{text.removesuffix('+00:00')}'"


def _is_quoted_number(value: Token) -> bool:
    return value.letter == "s" and bool(_NUMBER.fullmatch(value.content()))


def analysed(name: str, with_condition: Callable[[], DataFrame]) -> DataFrame:
    try:
        frame = with_condition()
        _ = frame.schema  # Spark Connect analyses a frame only when it is asked something
        return frame
    except AnalysisException as error:
        cause = re.split(" SQLSTATE| Did you mean", str(error).strip().splitlines()[0])[0]
        raise CofollowError(f"{name}: --where cannot be applied: {cause}", "usage") from None


@contextmanager
def evaluating_condition(
    name: str, condition: str | None, kind: ErrorKind = "bad_input"
) -> Iterator[None]:
    """A value can fail where its column passed, as when text is compared with a number."""
    try:
        yield
    except SPARK_ERRORS as error:
        cause = _BAD_VALUE.search(str(error))
        if not (condition and cause):
            raise
        is_no_number = "be cast" in cause[1] and "TIMESTAMP" not in cause[1]
        cure = " To compare as text, put the value in single quotes." * is_no_number
        raise CofollowError(f"{name}: --where cannot be applied: {cause[1]}{cure}", kind) from None
