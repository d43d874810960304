"""Weeks, months, quarters and years, as the segments of --by. They are those of UTC."""

from datetime import date, timedelta

import numpy as np
import pyarrow as pa

from cofollow.common.arrays import Array, to_arrow, to_numpy
from cofollow.data import ids
from cofollow.data.time_span import DAY

_FIRST_DAY = date(1970, 1, 1)


def periods_of(times: Array, period: str) -> pa.DictionaryArray:
    """Such as 2024-W09, 2024-03, 2024-Q1 and 2024. A week is ISO's, from Monday."""
    days = to_arrow(times // DAY).dictionary_encode()
    names = [_name(_FIRST_DAY + timedelta(one), period) for one in days.dictionary.to_pylist()]
    periods = ids.from_texts(names).dictionary_encode()
    indexes = to_numpy(periods.indices)[to_numpy(days.indices)]
    return pa.DictionaryArray.from_arrays(to_arrow(indexes.astype(np.int32)), periods.dictionary)


def _name(day: date, period: str) -> str:
    year, week, _ = day.isocalendar()
    return {
        "week": f"{year:04}-W{week:02}",
        "month": f"{day.year:04}-{day.month:02}",
        "quarter": f"{day.year:04}-Q{(day.month + 2) // 3}",
        "year": f"{day.year:04}",
    }[period]
