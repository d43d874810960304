"""What the reader notes about its rows for the doubts, and what those notes come to."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from cofollow.common.arrays import Array, take
from cofollow.data import ids
from cofollow.reading.rows import headings
from cofollow.reading.rows.read_stats import ReadStats

_MOST_RATINGS = 30  # distinct ones, of which the lowest and the highest are kept
_MOST_WATCHED_ACTIONS = 100  # a column with more holds something else
_LARGEST_QUANTITY = 20  # that a cell of a matrix is likely to hold
_STARS = {half / 2 for half in range(11)}


def note_ratings(ratings: Array, stats: ReadStats) -> None:
    found = sorted(stats.ratings | set(np.unique(ratings[np.isfinite(ratings)]).tolist()))
    stats.ratings = {*found[: _MOST_RATINGS // 2], *found[-_MOST_RATINGS // 2 :]}


def ratings_of(stats: ReadStats, has_heading: bool) -> list[float]:
    """A column without a heading holds ratings only if its values are those of five stars."""
    return sorted(stats.ratings) if has_heading or stats.ratings <= _STARS else []


def note_actions(column: pa.Array, rows: Array, stats: ReadStats) -> None:
    if pa.types.is_nested(column.type) or len(stats.watched_actions) > _MOST_WATCHED_ACTIONS:
        return
    counted = take(column, rows).cast(ids.TEXT).drop_null().value_counts()
    for one in counted[: _MOST_WATCHED_ACTIONS + 1].to_pylist():
        stats.watched_actions[one["values"]] += one["counts"]


def actions_of(stats: ReadStats) -> list[str]:
    """Commonest first."""
    found = sorted(stats.watched_actions.items(), key=lambda one: (-one[1], one[0]))
    return [name for name, _ in found] if len(found) <= _MOST_WATCHED_ACTIONS else []


def note_cells(names: Sequence[str], values: Array, stats: ReadStats) -> None:
    """Of a matrix. `values` has a column for each name, with NaN where a cell is no number."""
    is_amount = (values > 0) & (values != 1)
    kinds = {
        "unread": np.isnan(values),
        "filled": values > 0,
        "amounts": is_amount,
        "no quantities": is_amount & ((values > _LARGEST_QUANTITY) | (values != np.rint(values))),
    }
    for kind, mask in kinds.items():
        counts = zip(names, mask.sum(axis=0).tolist(), strict=True)
        stats.cells.update({(name, kind): count for name, count in counts if count})
    stats.cells["", "rows"] += len(values)


def odd_in_matrix(names: Sequence[str], cells: Counter[tuple[str, str]]) -> list[str]:
    """The columns that hold dates, totals, or numbers among ones and zeros."""
    rows = cells["", "rows"]
    binary = [one for one in names if not (cells[one, "amounts"] or cells[one, "unread"])]

    def is_odd(name: str) -> bool:
        if 2 * cells[name, "unread"] > rows:
            return True
        is_always_there = cells[name, "amounts"] > 0 and cells[name, "filled"] >= 0.9 * rows
        if 2 * len(binary) >= len(names):
            return is_always_there or cells[name, "no quantities"] > 0
        return is_always_there and headings.is_measure(name)

    odd = list(filter(is_odd, names))
    return odd if len(odd) < len(names) else []
