"""Read a column of times as microseconds since 1970. A time with no zone is UTC."""

import warnings
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cofollow.arrays import Array, to_mask, to_numpy
from cofollow.io.read_stats import ReadStats

NO_TIME = np.iinfo(np.int64).min
NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
_MOST_SPELLINGS = 8  # in one batch
_ISO_DATE = r"^\d{4}-\d\d-\d\d"


def read_times(
    column: pa.Array, spelling: str | None, month_first: bool, stats: ReadStats
) -> Array:
    """NO_TIME where a time cannot be read."""
    kind = column.type
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return _microseconds(column.cast(pa.timestamp("us", getattr(kind, "tz", None)), safe=False))
    is_number = pa.types.is_integer(kind) or pa.types.is_floating(kind)
    if spelling == "%s" or (is_number and not spelling):
        return _from_epoch(read_numbers(column))
    encoded = pc.utf8_trim_whitespace(column.cast(pa.large_string())).fill_null("")
    encoded = encoded.dictionary_encode()
    texts, indexes = encoded.dictionary, to_numpy(encoded.indices)
    if spelling:
        return _parsed(texts, spelling)[indexes]
    for zone in (None, "UTC"):  # the common case, without pandas
        with suppress(pa.ArrowInvalid):
            return _microseconds(texts.cast(pa.timestamp("us", zone)))[indexes]
    return _inferred(texts, month_first, stats)[indexes]


def read_numbers(column: pa.Array) -> Array:
    """NaN where a value is missing or no number."""
    if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
        column = pc.utf8_trim_whitespace(column)
        column = pc.if_else(pc.match_substring_regex(column, NUMBER), column, None)
    return np.asarray(column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))


def _microseconds(stamps: pa.Array) -> Array:
    return np.where(to_mask(stamps.is_null()), NO_TIME, to_numpy(stamps.cast(pa.int64())))


def _from_epoch(numbers: Array) -> Array:
    """Seconds, or past the year 5000 the next finer unit. 20111225 is a date."""
    sizes = np.abs(numbers)
    scaled = numbers * np.select([sizes < 1e11, sizes < 1e14, sizes < 1e17], [1e6, 1e3, 1], 1e-3)
    times = np.where(np.abs(scaled) < 2.5e17, np.rint(scaled), NO_TIME).astype(np.int64)
    like_dates = np.flatnonzero((numbers > 19_000_000) & (numbers < 22_000_000))
    if len(like_dates):
        texts = pa.array(numbers[like_dates].astype(np.int64)).cast(pa.string())
        times[like_dates] = _parsed(texts, "%Y%m%d")
    return times


def _inferred(texts: pa.Array, month_first: bool, stats: ReadStats) -> Array:
    times = _from_epoch(read_numbers(texts))
    is_iso = to_mask(pc.match_substring_regex(texts, _ISO_DATE))
    if is_iso.any():
        times[is_iso] = _parsed(texts.filter(is_iso), "ISO8601")
    unread = np.flatnonzero((times == NO_TIME) & ~is_iso)
    guesses = (_guess(texts[at].as_py()) for at in unread[:: 1 + len(unread) // 50])
    for day_first, swapped in sorted(set(filter(None, guesses)))[:_MOST_SPELLINGS]:
        own = texts.take(unread)
        by_day = by_month = _parsed(own, day_first)
        if swapped != day_first:
            by_month = _parsed(own, swapped)
            stats.day_first_misses += int(((by_day == NO_TIME) & (by_month != NO_TIME)).sum())
            stats.month_first_misses += int(((by_month == NO_TIME) & (by_day != NO_TIME)).sum())
            both = (by_day != by_month) & (np.minimum(by_day, by_month) != NO_TIME)
            if both.any():
                stats.swappable = own[both.argmax()].as_py(), day_first, swapped
        times[unread] = by_month if month_first else by_day
        unread = unread[(by_day == NO_TIME) & (by_month == NO_TIME)]
    return times


def _guess(text: str) -> tuple[str, str] | None:
    """The format with the day first, and with the month first. They may be the same."""
    from pandas.tseries.api import guess_datetime_format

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

    times = pd.to_datetime(texts.to_pylist(), format=spelling, utc=True, errors="coerce")
    return np.array(times.as_unit("us").asi8)
