"""--where on rows that the workers read.

Unless the condition is plain, Spark judges each distinct value that it tests. The rows then pass
through the JVM as one opaque value for each batch, and so keep their types.
"""

import pickle
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from cofollow.common.arrays import Array, narrowed, take, to_arrow, to_mask, to_numpy
from cofollow.common.day_order import DayOrder
from cofollow.common.errors import CofollowError
from cofollow.common.units import quoted
from cofollow.counting.data.ids import TEXT
from cofollow.options.condition import Condition, Use, backticked
from cofollow.options.reading import HistoryOptions
from cofollow.reading.rows import read_stats as bad
from cofollow.reading.rows.columns import FILTER
from cofollow.reading.rows.read_stats import ReadStats
from cofollow.reading.rows.row_reader import KEPT, RawRows
from cofollow.reading.rows.spellings import GROUPED, blanked, matches
from cofollow.reading.sources.source import Hindsight, Parser, Source
from cofollow.reading.where.comparing import Comparer, analysed, in_utc, refusal
from cofollow.reading.where.plain_conditions import NotPlain, plain_test
from cofollow.spark.arrow_types import for_spark, spark_type
from cofollow.spark.blocks import Blocks
from cofollow.spark.frames import batches_of, frame_of

# What untyped text is, if all its values match. 007 is a code, not a number.
_TYPES = {
    "BIGINT": r"^(0|-?[1-9]\d{0,17})$",
    "DECIMAL(38)": r"^(0|-?[1-9]\d{0,37})$",
    "DOUBLE": r"^[-+]?((0|[1-9]\d*)(\.\d*)?|\.\d+)([eE][-+]?\d+)?$",
    "BOOLEAN": r"(?i)^(true|false)$",
    "TIMESTAMP": r"^(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4})([ T]\d\d?:\d\d.*)?$",
}
_BY_CHANCE = re.compile(r"(?i)\b(rand\w*|uniform|uuid|monotonically_increasing_id)\s*\(")
_ROWS, _ORDER = "cofollow rows", "cofollow order"
_UTC = pa.timestamp("us", "UTC")


class Judge:
    """One condition over some columns, which are named in lower case."""

    def __init__(
        self,
        condition: Condition,
        types: Mapping[str, pa.DataType | None],
        time_formats: Mapping[str, str | None],
        missing: Mapping[str, Sequence[str]],
    ) -> None:
        self.condition, self.types, self.time_formats = condition, dict(types), time_formats
        self.missing = missing
        self.times: list[str] = []  # the columns that are also read as times
        spelling = next(iter(time_formats.values()), None)
        comparer = Comparer(
            types, lambda name: backticked(f"{name} as stored"), self._as_time, spelling
        )
        self.sql, self._plain_test = comparer.sql(condition), plain_test(condition, comparer)
        self.untyped = {name for name, kind in types.items() if kind is None}
        uses = condition.uses(list(types))
        self.as_numbers = {use.column for use in uses if any(v.letter == "n" for v in use.values)}
        self.in_functions = {use.column for use in uses if use.operator == "f"}
        # Those of which only the values can tell the type.
        self.open = {use.column for use in uses if comparer.needs_type(use)}
        if condition.has_subquery():
            self.open = self.untyped
        self.casts = {
            name: in_utc(backticked(f"{name} as stored"), kind, condition)
            for name, kind in types.items()
        }

    @property
    def is_plain(self) -> bool:
        return self._plain_test is not None

    def plain_verdicts(
        self, columns: Mapping[str, pa.Array], month_first: bool, order: DayOrder
    ) -> pa.Array:
        """Raises `NotPlain` where Spark must judge after all."""
        assert self._plain_test

        @cache
        def as_times(name: str) -> pa.Array:
            return self._as_times(name, columns[name], month_first, order).cast(pa.int64())

        return self._plain_test(columns, as_times)

    def fitting_types(self, columns: Mapping[str, pa.Array]) -> set[tuple[str, str]]:
        """Each open column, with each type that all these values of it fit."""
        import pyarrow.compute as pc

        texts = {name: columns[name].unique() for name in self.open}
        return {
            (name, kind)
            for name, text in texts.items()
            for kind, pattern in _TYPES.items()
            if pc.all(pc.match_substring_regex(text, pattern), min_count=0).as_py()
        }

    def settle_types(self, fitting: set[tuple[str, str]]) -> None:
        for name in sorted(self.open):
            kind = next((kind for kind in _TYPES if (name, kind) in fitting), "STRING")
            if kind != "TIMESTAMP":
                self.casts[name] = f"CAST({backticked(f'{name} as stored')} AS {kind})"
            elif name not in self.in_functions:  # which may want its spelling
                self.casts[name] = in_utc(self._parsed(name, False), _UTC, self.condition)

    def schema(self) -> pa.Schema:
        stored = {
            f"{name} as stored": spark_type(kind or TEXT) for name, kind in self.types.items()
        }
        kinds = [*stored.values(), *[_UTC] * len(self.times)]
        return pa.schema([(f"column{at}", kind) for at, kind in enumerate(kinds)])

    def stored(self, rows: RawRows) -> dict[str, pa.Array]:
        """A column that a file lacks is null, and so is an empty field of a text file."""
        import pyarrow.compute as pc

        size, columns = len(next(iter(rows.columns.values()))), {}
        for name, kind in self.types.items():
            column = rows.columns.get(FILTER + name)
            if column is None or column.null_count == size:
                column = pa.nulls(size, spark_type(kind or TEXT))
            elif not rows.typed and column.type == TEXT:
                column = pc.if_else(pc.equal(column, ""), None, column)
            if rows.points_may_group and name in self.as_numbers | self.open:
                _refuse_grouped(column, name, rows.file)
            columns[name] = for_spark(blanked(column, self.missing.get(name, ())), kind or TEXT)
        return columns

    def with_times(
        self, columns: Mapping[str, pa.Array], month_first: bool, order: DayOrder
    ) -> list[pa.Array]:
        """The columns of `schema`."""
        times = [self._as_times(name, columns[name], month_first, order) for name in self.times]
        return [*columns.values(), *times]

    def _as_times(
        self, name: str, column: pa.Array, month_first: bool, order: DayOrder
    ) -> pa.Array:
        from cofollow.common.times import NO_TIME, read_times  # Arrow's compute is slow to import

        spelling = self.time_formats.get(name)
        times = read_times(column, spelling, month_first, order)
        if order.day_first_misses:  # then a second reading settles it
            other_way = read_times(column, spelling, not month_first, DayOrder())
            times = np.where(times == NO_TIME, other_way, times)
        return pa.array(times, _UTC, mask=times == NO_TIME)

    def judged(self, frame: DataFrame, *carried: str) -> DataFrame:
        """Some columns of a frame that has those of `schema`, and whether the condition holds."""
        names = [f"{name} as stored" for name in self.types] + [f"{n} as time" for n in self.times]
        kept = [F.col(backticked(name)) for name in carried]
        own = [F.col(f"column{at}").alias(name) for at, name in enumerate(names)]
        typed = [F.expr(self.casts[name]).alias(name) for name in self.types]
        frame = frame.select(*kept, *own).select("*", *typed)
        return frame.select(*kept, verdict(self.sql).alias(KEPT))

    def _as_time(self, use: Use) -> str:
        return self._parsed(use.column, use.operator == "e")

    def _parsed(self, name: str, for_equality: bool) -> str:
        """What is no time is unequal to every time, and an error in any other comparison."""
        self.times += [name] * (name not in self.times)
        time, stored = (backticked(f"{name} as {form}") for form in ("time", "stored"))
        unequal = f"IF({stored} IS NULL, NULL, TIMESTAMP_LTZ'0001-01-02')"
        return f"coalesce({time}, {unequal if for_equality else refusal(stored, 'TIMESTAMP')})"


def _refuse_grouped(column: pa.Array, name: str, file: str) -> None:
    if column.type == TEXT and matches(column, GROUPED).any():
        raise CofollowError(f"{file}: --where reads {quoted(name)}, which has {bad.GROUPED}.")


def verdict(sql: str) -> Column:
    """True, false or null. A condition that is no boolean is refused."""
    return F.expr(sql) & F.lit(True)


def filtered(
    spark: SparkSession, source: Source, condition: Condition, options: HistoryOptions
) -> Source:
    types = {role.removeprefix(FILTER): kind for role, kind in source.tested.items()}
    time_column = source.selection.named().get("time", "").lower()
    missing = source.selection.missing_by_name(options)
    judge = Judge(condition, types, {time_column: options.time_format}, missing)
    hindsight = _settle_types(judge, source) if judge.open else Hindsight()
    schema = pa.schema([(_ROWS, pa.binary()), (_ORDER, pa.int64()), *judge.schema()])
    has_chance = bool(_BY_CHANCE.search(condition.text))

    def tasks(hindsight: Hindsight) -> tuple[Blocks[Any], Parser]:
        records, parse = source.tasks(hindsight)

        def parse_and_judge(own: Iterable[Any], stats: ReadStats) -> Iterator[RawRows]:
            try:
                for rows in parse(own, stats):
                    kept = judge.plain_verdicts(
                        judge.stored(rows), hindsight.month_first, stats.day_order
                    )
                    yield rows._replace(columns=_untested(rows) | {KEPT: kept})
            except NotPlain:
                stats.needs_spark = True

        if judge.is_plain and not hindsight.needs_spark:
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
                    tested, size = judge.stored(rows), len(next(iter(rows.columns.values())))
                    if not size:
                        continue
                    firsts = slots = np.arange(size)
                    if not has_chance:
                        firsts, slots = _distinct(list(tested.values()), size)
                    tested = {name: take(column, firsts) for name, column in tested.items()}
                    carried = rows._replace(columns=_untested(rows), locate=None), narrowed(slots)
                    columns = judge.with_times(tested, hindsight.month_first, stats.day_order)
                    yield batch(carried, len(firsts), columns)
                    sent += len(firsts)
            yield batch(stats, 1, [pa.nulls(1, kind) for kind in schema.types[2:]])

        frame = frame_of(spark, records.map_tasks(to_batches), schema)
        judged = analysed(source.name, lambda: judge.judged(frame, _ROWS, _ORDER))
        if condition.has_subquery():  # its join may have shuffled the rows
            order = F.col(backticked(_ORDER))
            judged = judged.repartition(max(records.tasks, 1), F.shiftright(order, 40))
            judged = judged.sortWithinPartitions(order)
        return batches_of(judged.drop(_ORDER)), _with_verdicts

    return replace(source, tasks=tasks, hindsight=hindsight)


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


def _settle_types(judge: Judge, source: Source) -> Hindsight:
    """A first pass over the rows."""
    hindsight, everything = Hindsight(), {(name, kind) for name in judge.open for kind in _TYPES}
    while True:
        records, parse = source.tasks(hindsight)

        def survey(own: Iterable[Any], parse: Parser = parse) -> Iterator[Any]:
            stats, fitting = ReadStats(), set(everything)
            with stats.noting_failure():
                for rows in parse(own, stats):
                    fitting &= judge.fitting_types(judge.stored(rows))
            yield stats, fitting

        found = records.map_each_task(survey).collect()
        learnt = hindsight.after(ReadStats.total(stats for stats, _ in found))
        if learnt == hindsight:
            judge.settle_types(everything.intersection(*(fitting for _, fitting in found)))
            return hindsight
        hindsight = learnt
