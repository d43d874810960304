"""Read a column of times as microseconds since 1970. A time with no zone is UTC."""

import warnings
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cofollow.common.arrays import Array, take, to_mask, to_numpy
from cofollow.common.day_order import DayOrder
from cofollow.common.units import parse_iso_time

NO_TIME = np.iinfo(np.int64).min
FIRST_TIME, LAST_TIME = -62_135_596_800 * 10**6, 253_402_300_800 * 10**6 - 1  # years 1 to 9999
NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_MOST_SPELLINGS = 8  # in one batch
_ISO_DATE = r"^\d{4}-\d\d-\d\d"
_DATE_DIGITS = (8, 12, 14, 17)  # to the day, the minute, the second or the millisecond


def read_times(column: pa.Array, spelling: str | None, month_first: bool, order: DayOrder) -> Array:
    """NO_TIME where a time cannot be read."""
    kind = column.type
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return _microseconds(column.cast(pa.timestamp("us", getattr(kind, "tz", None)), safe=False))
    if spelling == "%s":
        return _from_epoch(read_numbers(column))
    if not spelling and (pa.types.is_integer(kind) or pa.types.is_floating(kind)):
        return _from_digits(column)
    encoded = pc.utf8_trim_whitespace(column.cast(pa.large_string())).fill_null("")
    encoded = encoded.dictionary_encode()
    texts, indexes = encoded.dictionary, to_numpy(encoded.indices)
    if spelling:
        return _with_any_fraction(texts, spelling)[indexes]
    if pc.any(pc.ends_with(texts, " UTC")).as_py():
        texts = pc.replace_substring_regex(texts, " UTC$", "")
    for zone in (None, "UTC"):  # the common case, without pandas
        with suppress(pa.ArrowInvalid):
            return _microseconds(texts.cast(pa.timestamp("us", zone)))[indexes]
    return _inferred(texts, month_first, order)[indexes]


def read_time(text: str, spelling: str | None) -> int | None:
    """One time, as a column would be read. None if it is no time, or could be two."""
    order = DayOrder()
    times = [read_times(pa.array([text]), spelling, way, order)[0] for way in (False, True)]
    time = int(max(times))
    return time if FIRST_TIME <= time <= LAST_TIME and not order.swappable else None


def read_numbers(column: pa.Array) -> Array:
    """NaN where a value is missing or no number."""
    if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
        column = pc.utf8_trim_whitespace(column)
        column = pc.if_else(pc.match_substring_regex(column, NUMBER), column, None)
    return np.asarray(column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))


def _microseconds(stamps: pa.Array) -> Array:
    return np.where(to_mask(stamps.is_null()), NO_TIME, to_numpy(stamps.cast(pa.int64())))


def _from_epoch(numbers: Array) -> Array:
    """Seconds, or past the year 5000 the next finer unit."""
    sizes = np.abs(numbers)
    scaled = numbers * np.select([sizes < 1e11, sizes < 1e14, sizes < 1e17], [1e6, 1e3, 1], 1e-3)
    return np.where(np.abs(scaled) < 2.5e17, np.rint(scaled), NO_TIME).astype(np.int64)


def _from_digits(column: pa.Array) -> Array:
    """Numbers count from 1970, but 20111225 and 20111225083000 spell dates."""
    numbers = read_numbers(column)
    times = _from_epoch(numbers)
    for digits in _DATE_DIGITS:
        century = 10.0 ** (digits - 2)
        rows = np.flatnonzero((numbers > 19 * century) & (numbers < 22 * century))
        if len(rows):
            whole = numbers[rows].astype(np.int64)
            with suppress(pa.ArrowInvalid):  # 17 digits do not fit a float
                whole = to_numpy(take(column, rows).cast(pa.int64()))
            times[rows] = _spelt_dates(whole * 10 ** (_DATE_DIGITS[-1] - digits))
    return times


def _spelt_dates(digits: Array) -> Array:
    """From yyyymmddHHMMSSfff."""
    year, milliseconds = digits // 10**13, digits % 10**5
    month, day, hour, minute = (digits // 10**place % 100 for place in (11, 9, 7, 5))
    months = ((year - 1970) * 12 + month - 1).astype("M8[M]")
    days = months.astype("M8[D]") + (day - 1)
    is_valid = (month >= 1) & (month <= 12) & (days.astype("M8[M]") == months)
    is_valid &= (hour < 24) & (minute < 60) & (milliseconds < 60_000)
    minutes = (days.astype(np.int64) * 24 + hour) * 60 + minute
    return np.where(is_valid, (minutes * 60_000 + milliseconds) * 1000, NO_TIME)


def _with_any_fraction(texts: pa.Array, spelling: str) -> Array:
    """Exports leave out a fraction of a second that is 0."""
    times = _parsed(texts, spelling)
    unread = np.flatnonzero(times == NO_TIME)
    if len(unread) and "%S" in spelling:
        other = spelling.replace(".%f", "") if "%f" in spelling else spelling.replace("%S", "%S.%f")
        times[unread] = _parsed(take(texts, unread), other)
    return times


def _inferred(texts: pa.Array, month_first: bool, order: DayOrder) -> Array:
    times = _from_digits(texts)
    is_iso = to_mask(pc.match_substring_regex(texts, _ISO_DATE))
    if is_iso.any():
        times[is_iso] = _parsed(take(texts, np.flatnonzero(is_iso)), "ISO8601")
    unread = np.flatnonzero((times == NO_TIME) & ~is_iso)
    guesses = (_guess(texts[at].as_py()) for at in unread[:: 1 + len(unread) // 50])
    for day_first, swapped in sorted(set(filter(None, guesses)))[:_MOST_SPELLINGS]:
        own = texts.take(unread)
        by_day = by_month = _parsed(own, day_first)
        if swapped != day_first:
            by_month = _parsed(own, swapped)
            order.day_first_misses += int(((by_day == NO_TIME) & (by_month != NO_TIME)).sum())
            order.month_first_misses += int(((by_month == NO_TIME) & (by_day != NO_TIME)).sum())
            both = (by_day != by_month) & (np.minimum(by_day, by_month) != NO_TIME)
            if both.any():
                order.swappable = own[both.argmax()].as_py(), day_first, swapped
        times[unread] = by_month if month_first else by_day
        unread = unread[(by_day == NO_TIME) & (by_month == NO_TIME)]
    return times


def _guess(text: str) -> tuple[str, str] | None:
    """The format with the day first, and with the month first. They may be the same."""
    from pandas._libs.tslibs.parsing import guess_datetime_format  # public only from 2.2

    with warnings.catch_warnings(action="ignore"):
        spelling = guess_datetime_format(text)
    if not spelling or "%d" not in spelling or "%Y" not in spelling:
        return None
    if "%m" not in spelling or spelling.startswith("%Y"):
        return spelling, spelling
    neutral = spelling.replace("%d", "{}").replace("%m", "{}")
    return neutral.format("%d", "%m"), neutral.format("%m", "%d")


def _parsed(texts: pa.Array, spelling: str) -> Array:
    import pandas as pd  # slow to import, and most runs do without

    spelt = texts.to_pylist()
    form = None if spelling == "ISO8601" and pd.__version__ < "2" else spelling
    parsed = pd.to_datetime(spelt, format=form, utc=True, errors="coerce")
    times = parsed.tz_localize(None).to_numpy().astype("M8[us]").view(np.int64)
    if spelling == "ISO8601":  # pandas ends in 2262, and 9999-12-31 is common
        for at in np.flatnonzero(times == NO_TIME):
            with suppress(ValueError):
                times[at] = parse_iso_time(spelt[at])
    return times
