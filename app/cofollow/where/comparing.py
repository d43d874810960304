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
from cofollow.spark.failures import SPARK_ERRORS
from cofollow.where.condition import Condition, Role, Span, Use, Value, backticked

ISO_DATE = r"\d{4}-\d\d-\d\d"
_DATE = re.compile(r"(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3\d{4})([ T].*)?")
_NUMBER = re.compile(r"-?\d+(\.\d+)?")
INSTANT = pa.timestamp("us", "UTC")
EXACT_DIGITS = 15  # of a double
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
        kind, texts = INSTANT if needs_instants(condition) else pa.timestamp("us"), {}
        for value in filter(None, map(condition.value, condition.nodes("cast"))):
            is_zoned = re.match(r"(?i)timestamp\s*['\"]", condition[value.span[0] :])
            if is_zoned and (time := self.moment(value, "other")) is not None:
                texts[value.span] = _literal(time, kind)
        for use in condition.uses(list(self.types)):
            texts |= self._rewritten(use, condition)
        return condition.replaced(texts)

    def needs_type(self, use: Use) -> bool:
        """Whether only the column's own values can tell how to read it."""
        is_quoted_number = all(_is_quoted_number(value) for value in use.values)
        is_open = use.role in ("argument", "other") or (use.role == "order" and is_quoted_number)
        return is_open and self.types[use.column] is None

    def _rewritten(self, use: Use, condition: Condition) -> dict[Span, str]:
        kind, column, values = self.types[use.column], self.as_stored(use.column), use.values
        is_text, kinds = kind is None or kind == pa.string(), {value.kind for value in values}
        if self.needs_type(use):
            return {use.span: backticked(use.column, True)} if use.is_dotted else {}
        if use.role in ("argument", "other"):
            return {use.span: in_utc(column, kind, condition)} if use.is_dotted else {}
        if not values:
            return {use.span: column}
        if kind is not None and pa.types.is_nested(kind) and not pa.types.is_struct(kind):
            name = condition[slice(*use.span)]
            raise CofollowError(
                f"--where compares {name}, which holds several values in a row. Test it with "
                f"array_contains({name}, ...), or leave out one ID with --missing.",
                "usage",
            )
        moments = {value.span: self.moment(value, use.role) for value in values}
        if len(times := {at: one for at, one in moments.items() if one is not None}) == len(values):
            if is_text or pa.types.is_integer(kind):
                if not (as_time := self.as_time(use)):
                    return {use.span: column}
                column, kind = as_time, INSTANT
            return {use.span: column} | {at: _literal(time, kind) for at, time in times.items()}
        if is_text and kinds == {"boolean"}:
            return {use.span: _strict_cast(column, "BOOLEAN")}
        if is_text and kinds == {"number"}:
            is_long = any(re.match(rf"-?\d{{{EXACT_DIGITS + 1}}}", one.content) for one in values)
            return {use.span: _strict_cast(column, "DECIMAL(38)" if is_long else "DOUBLE")}
        is_whole = not is_text and (pa.types.is_integer(kind) or pa.types.is_decimal(kind))
        if is_whole and all(one.kind == "number" or _is_quoted_number(one) for one in values):
            return {use.span: column} | {one.span: one.content for one in values}
        if (is_text or is_whole) and "text" in kinds:
            numbers = {one.span: f"'{one.content}'" for one in values if one.kind == "number"}
            return {use.span: column if is_text else f"CAST({column} AS STRING)"} | numbers
        return {use.span: column}

    def moment(self, value: Value, role: Role) -> int | None:
        """In microseconds, or None if it is no time."""
        text = value.content
        if value.kind not in ("text", "time") or not _DATE.fullmatch(text):
            return None
        with suppress(ValueError):
            return parse_iso_time(text)
        if role != "order" and value.kind != "time":
            return None
        from cofollow.common.times import read_time  # Arrow's compute is slow to import

        time = read_time(text, self.time_format) or read_time(text, None)
        if time is None:
            message = f"--where has {quoted(text)}, which is no time or could be two."
            raise CofollowError(f"{message} Write it like '2011-11-09 08:30'.", "usage")
        return time


def needs_instants(condition: Condition) -> bool:
    """Whether it sets times against the clock or the epoch, which have a zone."""
    return bool(_INSTANTS.search(condition))


def in_utc(sql: str, kind: pa.DataType | None, condition: Condition) -> str:
    """Functions such as hour() read a timestamp in the session's zone, unless it has no zone."""
    if kind != INSTANT or needs_instants(condition):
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
    if kind == INSTANT:
        return f"TIMESTAMP_LTZ'{text}'"
    if pa.types.is_date(kind) and "T00:00:00+" in text:
        return f"DATE'{text[:10]}'"
    return f"TIMESTAMP_NTZ'{text.removesuffix('+00:00')}'"


def _is_quoted_number(value: Value) -> bool:
    return value.kind == "text" and bool(_NUMBER.fullmatch(value.content))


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
