"""The times in each row group of a file, as its footer or its folder's name gives them."""

from typing import Any, NamedTuple

import pyarrow as pa

from cofollow.common.day_order import DayOrder
from cofollow.options.reading import HistoryOptions
from cofollow.reading.rows.table_columns import TableColumns


class GroupTimes(NamedTuple):
    rows: int
    oldest: int
    newest: int
    has_every_id: bool  # so that leaving it unread hides no bad row


def group_times(
    parquet: Any, form: TableColumns, folder_time: str | None, options: HistoryOptions
) -> tuple[GroupTimes | None, ...]:
    """None for a group whose statistics are missing, or may not bound its times."""
    metadata, found = parquet.metadata, []
    leaves = {metadata.schema.column(at).path: at for at in range(metadata.num_columns)}
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        places = {role: leaves.get(".".join(path)) for role, path in form.paths.items()}
        stats = {r: None if at is None else group.column(at).statistics for r, at in places.items()}
        if "time" in form.paths:
            bounds = _bounds(stats["time"], parquet.schema_arrow, form.paths["time"], options)
        else:
            bounds = folder_bounds(folder_time, options)
        is_full = all(_is_full(one) for role, one in stats.items() if ":" not in role)
        found.append(GroupTimes(group.num_rows, bounds[0], bounds[1], is_full) if bounds else None)
    return tuple(found)


def folder_bounds(text: str | None, options: HistoryOptions) -> tuple[int, int] | None:
    return _times(pa.array([text, text], pa.string()), options)


def _bounds(stats: Any, schema: pa.Schema, path: tuple[str, ...], options: HistoryOptions) -> Any:
    if path[1:] or not _is_full(stats):
        return None
    kind = schema.field(path[0]).type
    if pa.types.is_timestamp(kind) or kind == pa.date32():
        unit = stats.logical_type.to_json()  # which may be finer than that of `kind`
        stored = next(
            (u for w, u in (("milli", "ms"), ("micro", "us"), ("nano", "ns")) if w in unit), None
        )
        return _times(
            pa.array([stats.min_raw, stats.max_raw], pa.timestamp(stored) if stored else kind),
            options,
        )
    # Numbers of one length are in one unit. Text may be in any zone, unless it is all the same.
    is_number = pa.types.is_integer(kind) and options.time_format in (None, "%s") and stats.min > 0
    if stats.min == stats.max or (is_number and len(str(stats.min)) == len(str(stats.max))):
        return _times(pa.array([stats.min, stats.max]), options)
    return None


def _times(ends: pa.Array, options: HistoryOptions) -> tuple[int, int] | None:
    from cofollow.common.times import FIRST_TIME, LAST_TIME, read_times  # slow to import

    order = DayOrder()
    oldest, newest = read_times(ends, options.time_format, False, order).tolist()
    is_sure = FIRST_TIME <= oldest <= newest <= LAST_TIME and order == DayOrder()
    return (oldest, newest) if is_sure else None


def _is_full(stats: Any) -> bool:
    has_all = stats is not None and stats.has_min_max and stats.has_null_count
    return has_all and not stats.null_count and stats.min_raw != b""
