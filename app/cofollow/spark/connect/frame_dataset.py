"""A dataset as a DataFrame with a binary column, and the work that is still to be done on them.

A row is `task, data`. A partition holds whole tasks, each in one run of rows. A row without data
says that its task exists, so that a task with no blocks runs too.
"""

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import chain, count, groupby
from typing import Any, TypeVar, cast

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

from cofollow.common.errors import CofollowError
from cofollow.spark.connect import side_values
from cofollow.spark.dataset import Dataset

T = TypeVar("T")
U = TypeVar("U")
Batches = Iterable[pa.RecordBatch]
Tasks = Iterator[tuple[int, Iterable[Any]]]
_SIDE = -1  # in place of a task
_ROWS = pa.schema({"task": pa.int32(), "data": pa.binary()})
_PRODUCT = "shuffle_replicate_nl"  # a cross join that shuffles nothing


@dataclass(frozen=True, eq=False)
class FrameDataset(Dataset[T]):
    frame: DataFrame
    task_count: int  # for a caller's own frame only a guess, until it is kept
    read: Callable[[Batches], Tasks]  # a partition's tasks, each with its blocks
    is_plain: bool = False  # whether the frame is `task, data` with no work left

    @classmethod
    def of_rows(cls, rows: DataFrame, tasks: int) -> "FrameDataset[Any]":
        return cls(rows, tasks, lambda batches: _tasks(batches, _loaded), True)

    @classmethod
    def of_list(cls, spark: SparkSession, blocks: list[T], tasks: int) -> Dataset[T]:
        empty = cls.of_rows(_empty_tasks(spark, tasks), tasks)
        size = len(blocks)
        return empty.map_tasks(lambda at, _: blocks[size * at // tasks : size * (at + 1) // tasks])

    @classmethod
    def of_batches(cls, frame: DataFrame) -> Dataset[pa.RecordBatch]:
        def read(batches: Batches) -> Tasks:
            from pyspark import TaskContext

            yield cast(TaskContext, TaskContext.get()).partitionId(), batches

        return cls(frame, 2, read)

    @property
    def tasks(self) -> int:
        return self.task_count

    def map_tasks(self, work: Callable[[int, Iterable[T]], Iterable[U]]) -> "FrameDataset[U]":
        read = self.read

        def worked(batches: Batches) -> Tasks:
            return ((task, work(task, blocks)) for task, blocks in read(batches))

        return FrameDataset(self.frame, self.tasks, worked)

    def collect(self, tasks: Sequence[int] | None = None) -> list[T]:
        assert tasks is None  # see `has_rdds`
        table = self._rows().where("data IS NOT NULL").toArrow()
        rows = sorted(_each_row(table.to_batches()), key=lambda row: row[0])
        side_values.deliver(data for task, data in rows if task == _SIDE)
        return [pickle.loads(data) for task, data in rows if task != _SIDE]

    def in_turn(self) -> Iterator[T]:
        rows = self._blocks().where("data IS NOT NULL").toLocalIterator()
        return (pickle.loads(row.data) for row in rows)

    def union(self, *others: Dataset[Any]) -> Dataset[T]:
        parts, tasks = [], 0
        for one in (self, *map(frame_dataset, others)):
            task = F.when(F.col("task") == _SIDE, _SIDE).otherwise(F.col("task") + tasks)
            parts.append(one._rows().select(task.alias("task"), "data"))
            tasks += one.tasks
        return (
            FrameDataset.of_rows(reduce(lambda a, b: a.union(b), parts), tasks) if others else self
        )

    def in_one_task(self) -> Dataset[T]:
        return FrameDataset.of_rows(self._blocks().coalesce(1).withColumn("task", F.lit(0)), 1)

    def reduce_by_key(
        self,
        combine: Callable[[U, U], U],
        tasks: int,
        *,
        task_of: Callable[[int], int] = int,
        may_spill: bool = False,
    ) -> Dataset[tuple[int, U]]:
        if may_spill:
            message = "--plan classic needs RDDs, which Spark Connect lacks. Leave it out."
            raise CofollowError(message, "usage")

        def combined(records: Iterable[tuple[int, U]]) -> Iterator[tuple[int, U]]:
            totals: dict[int, U] = {}
            for key, value in records:
                totals[key] = combine(totals[key], value) if key in totals else value
            return ((key, totals.pop(key)) for key in sorted(totals))

        def addressed(batches: Batches) -> Tasks:
            for _, records in read(batches):
                yield from ((task_of(one[0]) % tasks, [one]) for one in combined(records))

        def arrived(batches: Batches) -> Tasks:
            by_task: dict[int, list[Any]] = {}
            for task, records in _tasks(batches, _loaded, in_runs=False):
                by_task.setdefault(task, []).extend(records)
            return ((task, combined(by_task.pop(task))) for task in sorted(by_task))

        read, spark = self.read, self.frame.sparkSession
        rows = (
            FrameDataset[Any](self.frame, tasks, addressed)
            ._rows()
            .union(_empty_tasks(spark, tasks))
        )
        slot = F.array(*map(F.lit, _slots(tasks)))[F.greatest("task", F.lit(0))]
        return FrameDataset(rows.repartition(tasks, slot), tasks, arrived)

    def sliced(self, slices: int) -> Dataset[tuple[int, T]]:
        numbers = self.frame.sparkSession.range(0, slices, 1, slices).hint(_PRODUCT)
        task = (F.col("id") * self.tasks + F.col("task")).cast("int").alias("task")
        rows = numbers.crossJoin(self._blocks()).select(task, "id", "data")
        return _Sliced(rows, slices * self.tasks, lambda batches: _tasks(batches, _loaded))

    def cartesian(self, other: Dataset[U], groups: int = 1) -> Dataset[tuple[T, U]]:
        assert groups == 1  # see `has_rdds`
        others = frame_dataset(other.in_one_task())._blocks().select(F.col("data").alias("other"))
        rows = self._joinable().hint(_PRODUCT).crossJoin(others)

        def pair(*values: Any) -> tuple[Any, Any]:
            return _loaded(*values[:-1]), _loaded(values[-1])

        return FrameDataset(rows, self.tasks, lambda batches: _tasks(batches, pair))

    def keep(
        self, now: bool, on_disk: bool = False, copies: int = 1
    ) -> tuple[Dataset[T], Callable[[bool], None]]:
        """The server frees them when the client no longer refers to them."""
        return self.kept_as(lambda rows: rows.localCheckpoint()), lambda _: None

    def kept_as(self, store: Callable[[DataFrame], DataFrame]) -> Dataset[T]:
        """Always at once, since that is also how the side values come back."""
        rows = store(self._rows())
        small = rows.where(f"task = {_SIDE} OR data IS NULL").collect()
        side_values.deliver(row.data for row in small if row.task == _SIDE)
        tasks = max((row.task for row in small), default=_SIDE) + 1
        return FrameDataset.of_rows(rows.where(f"task <> {_SIDE}"), tasks)

    def drop(self) -> None:
        """Nothing could compute them again, so they stay until the run ends."""

    def as_frame(self, schema: StructType) -> DataFrame:
        """Of blocks that are Arrow batches."""
        read = self.read

        def batches(own: Batches) -> Iterator[pa.RecordBatch]:
            return chain.from_iterable(blocks for _, blocks in read(own))

        return self.frame.mapInArrow(batches, schema)

    def _rows(self) -> DataFrame:
        read = self.read

        def rows(batches: Batches) -> Iterator[pa.RecordBatch]:
            side_values.take_reported()  # what a failed task left
            for task, blocks in read(batches):
                yield _row(task, None)
                yield from (_row(task, pickle.dumps(block, 5)) for block in blocks)
            yield _row(_SIDE, side_values.take_reported())

        return self.frame if self.is_plain else self.frame.mapInArrow(rows, "task int, data binary")

    def _blocks(self) -> DataFrame:
        return self._rows().where(f"task <> {_SIDE}")

    def _joinable(self) -> DataFrame:
        return self._blocks()


class _Sliced(FrameDataset[T]):
    def _joinable(self) -> DataFrame:
        return self.frame  # no need to pass through Python first


def frame_dataset(blocks: Dataset[T]) -> FrameDataset[T]:
    return cast(FrameDataset[T], blocks)


def _loaded(*values: Any) -> Any:
    """A block, or a slice's number and a block."""
    block = pickle.loads(values[-1])
    return (values[0], block) if values[1:] else block


def _tasks(batches: Batches, load: Callable[..., Any], in_runs: bool = True) -> Tasks:
    def own_rows() -> Iterator[tuple[Any, ...]]:
        for row in _each_row(batches):
            if row[0] == _SIDE:
                side_values.pass_on(row[-1])
            else:
                yield row

    seen = set()
    for task, rows in groupby(own_rows(), lambda row: row[0]):
        if in_runs and task in seen:
            raise RuntimeError("This Spark has changed the order of a task's rows.")
        seen.add(task)
        yield task, (load(*row[1:]) for row in rows if all(one is not None for one in row))


def _each_row(batches: Batches) -> Iterator[tuple[Any, ...]]:
    for batch in batches:
        for row in zip(*batch.columns, strict=True):
            yield tuple(
                one.as_buffer() if one.is_valid and hasattr(one, "as_buffer") else one.as_py()
                for one in row
            )


def _row(task: int, data: bytes | None) -> pa.RecordBatch:
    return pa.record_batch([[task], [data]], schema=_ROWS)


def _empty_tasks(spark: SparkSession, tasks: int) -> DataFrame:
    return spark.range(0, tasks, 1, tasks).selectExpr("int(id) task", "binary(NULL) data")


def _slots(tasks: int) -> list[int]:
    """For each task, a number that Spark's hash sends to a partition of its own."""
    slots: dict[int, int] = {}
    for number in count():
        slots.setdefault(_murmur3(number) % tasks, number)
        if len(slots) == tasks:
            break
    return [slots[task] for task in range(tasks)]


def _murmur3(number: int) -> int:
    """Spark's `hash` of an int."""

    def turned(bits: int, by: int) -> int:
        return (bits % 2**32 << by | bits % 2**32 >> 32 - by) % 2**32

    bits = (
        turned(42 ^ turned(number * 0xCC9E2D51, 15) * 0x1B873593, 13) * 5 + 0xE6546B64
    ) % 2**32 ^ 4
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
        bits = (bits ^ bits >> shift) * factor % 2**32
    return bits - (bits >> 31 << 32)
