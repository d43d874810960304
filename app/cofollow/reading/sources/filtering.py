"""--where on rows that the workers read.

Unless the condition is plain, Spark judges each distinct value that it tests. The rows then pass
through the JVM as one opaque value for each batch, and so keep their types.
"""

import pickle
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from cofollow.common.arrays import Array, narrowed, take, to_arrow, to_mask, to_numpy
from cofollow.common.errors import CofollowError
from cofollow.common.units import quoted
from cofollow.data.ids import TEXT
from cofollow.options.reading import HistoryOptions
from cofollow.reading.rows import read_stats as bad
from cofollow.reading.rows.columns import FILTER
from cofollow.reading.rows.read_stats import ReadStats
from cofollow.reading.rows.row_checks import RawRows
from cofollow.reading.rows.spellings import GROUPED, blanked, matches
from cofollow.reading.sources.filling_down import filling_files
from cofollow.reading.sources.source import Corrections, Parser, Source
from cofollow.spark.arrow_types import for_spark, spark_type
from cofollow.spark.dataset import Dataset
from cofollow.spark.frames import batches_of, frame_of
from cofollow.where.comparing import analysed
from cofollow.where.condition import KEPT, Condition, backticked
from cofollow.where.judge import TYPES, Judge
from cofollow.where.plain import NotPlain

_BY_CHANCE = re.compile(r"(?i)\b(rand\w*|uniform|uuid|monotonically_increasing_id)\s*\(")
_ROWS, _ORDER = "cofollow rows", "cofollow order"


def _stored(
    judge: Judge, missing: Mapping[str, Sequence[str]], rows: RawRows
) -> dict[str, pa.Array]:
    """A column that a file lacks is null, and so is an empty field of a text file."""
    import pyarrow.compute as pc

    size, columns = len(next(iter(rows.columns.values()))), {}
    for name, kind in judge.types.items():
        column = rows.columns.get(FILTER + name)
        if column is None or column.null_count == size:
            column = pa.nulls(size, spark_type(kind or TEXT))
        elif not rows.typed and column.type == TEXT:
            column = pc.if_else(pc.equal(column, ""), None, column)
        if rows.points_may_group and name in judge.as_numbers | judge.open and _is_grouped(column):
            raise CofollowError(
                f"{rows.file}: --where reads {quoted(name)}, which has {bad.GROUPED}."
            )
        columns[name] = for_spark(blanked(column, missing.get(name, ())), kind or TEXT)
    return columns


def _is_grouped(column: pa.Array) -> bool:
    return column.type == TEXT and bool(matches(column, GROUPED).any())


def filtered(
    spark: SparkSession, source: Source, condition: Condition, options: HistoryOptions
) -> Source:
    source = filling_files(source, options)
    types = {role.removeprefix(FILTER): kind for role, kind in source.tested.items()}
    time_column = source.selection.named().get("time", "").lower()
    missing = source.selection.missing_by_name(options)
    judge = Judge(condition, types, {time_column: options.time_format})
    stored = partial(_stored, judge, missing)
    corrections = _settle_types(judge, source, stored) if judge.open else Corrections()
    schema = pa.schema([(_ROWS, pa.binary()), (_ORDER, pa.int64()), *judge.schema()])
    has_chance = bool(_BY_CHANCE.search(condition))

    def tasks(corrections: Corrections) -> tuple[Dataset[Any], Parser]:
        records, parse = source.tasks(corrections)

        def parse_and_judge(own: Iterable[Any], stats: ReadStats) -> Iterator[RawRows]:
            try:
                for rows in parse(own, stats):
                    kept = judge.plain_verdicts(
                        stored(rows), corrections.month_first, stats.day_order
                    )
                    yield rows._replace(columns=_untested(rows) | {KEPT: kept})
            except NotPlain:
                stats.needs_spark = True

        if judge.is_plain and not corrections.needs_spark:
            return records, parse_and_judge

        def to_batches(task: int, own: Iterable[Any]) -> Iterator[pa.RecordBatch]:
            stats, sent = ReadStats(), task << 40

            def batch(carried: object, size: int, columns: list[pa.Array]) -> pa.RecordBatch:
                first = pa.array([size.to_bytes(4) + pickle.dumps(carried, 5)], pa.binary())
                opaque = pa.concat_arrays([first, pa.nulls(size - 1, pa.binary())])
                order = to_arrow(sent + np.arange(size))
                return pa.record_batch([opaque, order, *columns], schema=schema)

            with stats.noting_failure():
                for rows in parse(own, stats):
                    tested, size = stored(rows), len(next(iter(rows.columns.values())))
                    if not size:
                        continue
                    firsts = slots = np.arange(size)
                    if not has_chance:
                        firsts, slots = _distinct(list(tested.values()), size)
                    tested = {name: take(column, firsts) for name, column in tested.items()}
                    carried = rows._replace(columns=_untested(rows), locate=None), narrowed(slots)
                    columns = judge.with_times(tested, corrections.month_first, stats.day_order)
                    yield batch(carried, len(firsts), columns)
                    sent += len(firsts)
            yield batch(stats, 1, [pa.nulls(1, kind) for kind in schema.types[2:]])

        frame = frame_of(spark, records.map_tasks(to_batches), schema)
        judged = analysed(source.name, lambda: judge.judged(frame, _ROWS, _ORDER))
        if condition.nodes("select"):  # its join may have shuffled the rows
            order = F.col(backticked(_ORDER))
            judged = judged.repartition(max(records.tasks, 1), F.shiftright(order, 40))
            judged = judged.sortWithinPartitions(order)
        return batches_of(judged.drop(_ORDER)), _with_verdicts

    return replace(source, tasks=tasks, corrections=corrections)


def _untested(rows: RawRows) -> dict[str, pa.Array]:
    return {role: column for role, column in rows.columns.items() if not role.startswith(FILTER)}


def _with_verdicts(batches: Iterable[pa.RecordBatch], stats: ReadStats) -> Iterator[RawRows]:
    waiting: list[Any] = []
    verdicts = pa.nulls(0, pa.bool_())
    for batch in batches:
        opaque, new = batch.columns
        waiting += [opaque[at] for at in np.flatnonzero(to_mask(opaque.is_valid()))]
        verdicts = pa.concat_arrays([verdicts, new])
        while waiting and (size := int.from_bytes(waiting[0].as_buffer()[:4])) <= len(verdicts):
            carried = pickle.loads(waiting.pop(0).as_buffer()[4:])
            own, verdicts = verdicts[:size], verdicts[size:]
            if isinstance(carried, ReadStats):
                stats.add(carried)
            else:
                rows, slots = carried
                yield rows._replace(columns=rows.columns | {KEPT: take(own, slots)})


def _distinct(columns: list[pa.Array], size: int) -> tuple[Array, Array]:
    """A row for each distinct combination of values, and each row's place among those."""
    slots, count = np.zeros(size, np.int64), 1
    for column in columns:
        if pa.types.is_nested(column.type):
            return np.arange(size), np.arange(size)
        encoded = column.dictionary_encode(null_encoding="encode")
        if count > 1:
            both = slots * len(encoded.dictionary) + to_numpy(encoded.indices)
            encoded = to_arrow(both).dictionary_encode()
        slots, count = to_numpy(encoded.indices).astype(np.int64), len(encoded.dictionary)
    rows = np.empty(count, np.int64)
    rows[slots] = np.arange(size)
    return rows, slots


def _settle_types(
    judge: Judge, source: Source, stored: Callable[[RawRows], dict[str, pa.Array]]
) -> Corrections:
    """A first pass over the rows."""
    corrections, everything = Corrections(), {(name, kind) for name in judge.open for kind in TYPES}
    while True:
        records, parse = source.tasks(corrections)

        def survey(own: Iterable[Any], parse: Parser = parse) -> Iterator[Any]:
            stats, fitting = ReadStats(), set(everything)
            with stats.noting_failure():
                for rows in parse(own, stats):
                    fitting &= judge.fitting_types(stored(rows))
            yield stats, fitting

        found = records.map_each_task(survey).collect()
        learnt = corrections.after(ReadStats.total(stats for stats, _ in found))
        if learnt == corrections:
            judge.settle_types(everything.intersection(*(fitting for _, fitting in found)))
            return corrections
        corrections = learnt
