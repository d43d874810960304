"""Partition folders such as day=2024-05-01: their types, and skipping them by --where."""

from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
from pyspark.sql import SparkSession

from cofollow.common.arrays import to_mask
from cofollow.common.day_order import DayOrder
from cofollow.common.errors import CofollowError
from cofollow.data import ids
from cofollow.options.reading import ReadingOptions
from cofollow.reading.rows.read_stats import ReadStats
from cofollow.reading.rows.spellings import blanked
from cofollow.spark.frames import from_table
from cofollow.storage.paths import DataFile
from cofollow.where.comparing import analysed, evaluating_condition
from cofollow.where.condition import KEPT, Condition
from cofollow.where.judge import Judge
from cofollow.where.plain import NotPlain

_FILE = "file number"


def partition_types(files: Sequence[DataFile]) -> dict[str, str]:
    """With these, Spark does not read account=007 as 7."""
    values = _values(files, lower=False)
    spelt = {key: column.drop_null().cast(ids.TEXT) for key, column in values.items()}
    return {
        key: "string" if ids.unsorted(one).high_hashes.any() else "bigint"
        for key, one in spelt.items()
    }


def prune_partitions(
    spark: SparkSession,
    name: str,
    files: list[DataFile],
    options: ReadingOptions,
    own_columns: Callable[[DataFile], list[str]],
) -> tuple[list[DataFile], list[Condition]]:
    """The files that may hold a wanted row, and the parts of the condition that are left to test.

    Where a file has a column that a folder names too, the file's holds.
    """
    condition, missing = options.condition(), options.missing_in_condition("")
    values = {
        key: blanked(column, missing).cast(pa.string())
        for key, column in _values(files, lower=True).items()
    }
    kept, rest = _pruned(spark, name, files, condition, values)
    if rest != condition.conjuncts():
        example = next(file for file in [*kept, *files] if file.partition())
        with suppress(CofollowError):  # a file that cannot be read says so in its turn
            own = {column.lower() for column in own_columns(example)}
            if own & values.keys():
                values = {key: column for key, column in values.items() if key not in own}
                kept, rest = _pruned(spark, name, files, condition, values)
    if not kept:
        raise CofollowError(f"{name}: no partition meets --where.", "missing_input")
    return kept, rest


def _pruned(
    spark: SparkSession,
    name: str,
    files: list[DataFile],
    condition: Condition,
    values: dict[str, pa.Array],
) -> tuple[list[DataFile], list[Condition]]:
    is_kept, rest = np.ones(len(files), np.bool_), []
    keys_of = [set(map(str.lower, file.partition())) for file in files]
    for part in condition.conjuncts():
        keys = part.columns(list(values))
        meets = _meets(spark, name, part, {key: values[key] for key in keys}) if keys else None
        lacks_key = np.array([not own.issuperset(keys) for own in keys_of])
        if meets is not None:
            is_kept &= meets | lacks_key
        if meets is None or lacks_key.any():
            rest.append(part)
    return [file for file, wanted in zip(files, is_kept, strict=True) if wanted], rest


def _meets(
    spark: SparkSession, name: str, condition: Condition, values: dict[str, pa.Array]
) -> np.ndarray | None:
    """For each file. None if the condition needs more than these columns."""
    judge, stats = Judge(condition, dict.fromkeys(values), {}), ReadStats(follows=1)
    judge.settle_types(judge.fitting_types(values))
    judge.with_times(values, False, stats.day_order)
    stats.check(name, skip_bad_rows=False)
    columns = judge.with_times(values, stats.day_order.is_month_first(), DayOrder())
    with suppress(NotPlain):
        if judge.is_plain:
            verdicts = judge.plain_verdicts(values, stats.day_order.is_month_first(), DayOrder())
            return to_mask(verdicts.fill_null(False))
    table = pa.table(columns, schema=judge.schema())
    folders = from_table(spark, table.append_column(_FILE, pa.array(range(len(table)))))
    try:
        judged = analysed(name, lambda: judge.judged(folders, _FILE).where(KEPT))
    except CofollowError:
        return None
    with evaluating_condition(name, condition, "usage"):
        return np.isin(np.arange(len(table)), [row[_FILE] for row in judged.collect()])


def _values(files: Sequence[DataFile], lower: bool) -> dict[str, pa.Array]:
    found = [{k.lower() if lower else k: v for k, v in file.partition().items()} for file in files]
    keys = dict.fromkeys(key for one in found for key in one)
    return {key: pa.array([one.get(key) for one in found], pa.string()) for key in keys}
