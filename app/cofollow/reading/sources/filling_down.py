"""--where on a column that only an order's first line fills, which then holds for the whole order.

Shopify's exports have an order's status so. A column that any later line fills is left as it is.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from cofollow.common.arrays import Array, take, to_mask
from cofollow.data import ids
from cofollow.options.reading import HistoryOptions
from cofollow.reading.rows import spellings
from cofollow.reading.rows.columns import FILTER, ORDER_OF_LINE, QUANTITY, ColumnRoles
from cofollow.reading.rows.read_stats import ReadStats
from cofollow.reading.rows.row_checks import RawRows
from cofollow.reading.sources.source import Corrections, Parser, Source
from cofollow.spark.dataset import Dataset

_PROBED_ROWS = 1000
_OF_ONE_LINE = ("account", "weight", "action", QUANTITY, ORDER_OF_LINE)


def fillable(selection: ColumnRoles) -> list[str]:
    """The roles that --where reads, and that could be an order's and not a line's."""
    roles = selection.roles
    if ORDER_OF_LINE not in roles:
        return []
    others = [roles.get(one) for one in _OF_ONE_LINE]
    return [role for role, at in roles.items() if role.startswith(FILTER) and at not in others]


def filling_files(source: Source, options: HistoryOptions) -> Source:
    """A first reading notes which lines fill each column. A second fills down, if that is due."""
    by_name = source.selection.missing_by_name(options)
    missing = {role: by_name[role.removeprefix(FILTER)] for role in fillable(source.selection)}

    def tasks(corrections: Corrections) -> tuple[Dataset[Any], Parser]:
        records, parse = source.tasks(corrections)

        def parse_and_fill(own: Iterable[Any], stats: ReadStats) -> Iterator[RawRows]:
            orders = _Orders(missing, corrections.filled_down, stats)
            return map(orders.filled, parse(own, stats))

        return records, parse_and_fill

    return replace(source, tasks=tasks) if missing else source


class _Orders:
    """One task's batches, in the order of their file. An order may run on into the next batch."""

    def __init__(
        self, missing: Mapping[str, Iterable[str]], filling: frozenset[str], stats: ReadStats
    ) -> None:
        self._missing, self._filling, self._lines = missing, filling, stats.order_lines
        self._last_order: int | None = None
        self._last_values: dict[str, pa.Array] = {}

    def filled(self, rows: RawRows) -> RawRows:
        columns = dict(rows.columns)
        orders = columns.pop(ORDER_OF_LINE, None)
        if orders is None:
            return rows
        if not len(orders) or pa.types.is_nested(orders.type):  # such as a cart
            return rows._replace(columns=columns)
        is_later = self._later_lines(orders)
        for role in self._missing.keys() & columns.keys():
            if role in self._filling:
                columns[role] = self._filled(role, columns[role], is_later)
            else:
                is_filled = _is_filled(columns[role], tuple(self._missing[role]))
                self._lines[role, "first"] += int((is_filled[:-1] & is_later[1:]).sum())
                self._lines[role, "later"] += int((is_filled & is_later).sum())
        return rows._replace(columns=columns)

    def _later_lines(self, orders: pa.Array) -> Array:
        """A mask of the lines whose order is that of the line above."""
        keys = ids.unsorted(orders).keys
        is_later = np.append(keys[0] == self._last_order, keys[1:] == keys[:-1])
        self._last_order = int(keys[-1])
        return is_later & _is_filled(orders, ())

    def _filled(self, role: str, column: pa.Array, is_later: Array) -> pa.Array:
        above = self._last_values.get(role, column[:1])
        if above.type != column.type:  # a batch of text is integers if it has no empty field
            above, column = above.cast(ids.TEXT), column.cast(ids.TEXT)
        firsts = np.maximum.accumulate(np.where(is_later, 0, np.arange(1, len(column) + 1)))
        column = take(pa.concat_arrays([above, column]), firsts)
        self._last_values[role] = column[-1:]
        return column


def _is_filled(column: pa.Array, missing: tuple[str, ...]) -> Array:
    column = spellings.blanked(column, missing)
    is_filled = to_mask(column.is_valid())
    return is_filled & (ids.text_sizes(column) > 0) if spellings.is_text(column.type) else is_filled


def filling_frame(
    frame: DataFrame, order: Column, values: Mapping[str, Column]
) -> dict[str, Column]:
    """Those of some columns that are to be filled down, each with its order's value.

    A DataFrame's rows have no order, so such a column is one that no order has on two lines.
    """
    filled = [one.isNotNull().cast("int").alias(f"c{at}") for at, one in enumerate(values.values())]
    lines = frame.select(order.alias("order"), *filled).where("order IS NOT NULL")
    probe, likely = lines.head(_PROBED_ROWS), {}
    for at, name in enumerate(values):
        orders = Counter(row[0] for row in probe if row[at + 1])
        if orders.total() < len(probe) and max(orders.values(), default=0) < 2:
            likely[name] = f"c{at}"
    if not likely:
        return {}
    sums = [F.sum(one).alias(one) for one in likely.values()]
    by_order = lines.groupBy("order").agg(F.count("*").alias("lines"), *sums).where("lines > 1")
    [most] = by_order.agg(*(F.max(one) for one in likely.values())).collect()
    return {
        name: F.when(order.isNull(), values[name]).otherwise(
            F.max(values[name]).over(Window.partitionBy(order))
        )
        for name, count in zip(likely, most, strict=True)
        if count == 1
    }
