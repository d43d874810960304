"""The two types through which the engine uses Spark: blocks in tasks, and a shared value."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from itertools import chain, islice
from typing import Any, Generic, Protocol, TypeVar

T = TypeVar("T")
U = TypeVar("U")
Value = TypeVar("Value", covariant=True)


class Shared(Protocol[Value]):
    """A value that every task reads. `Runtime.broadcast` makes one."""

    @property
    def value(self) -> Value: ...

    def __hash__(self) -> int: ...


class Dataset(ABC, Generic[Value]):
    """A few large records in each of some tasks. Nothing runs until they are kept or collected."""

    @property
    @abstractmethod
    def tasks(self) -> int: ...

    @abstractmethod
    def map_tasks(self, work: Callable[[int, Iterable[Value]], Iterable[U]]) -> "Dataset[U]":
        """`work` gets a task's number and its blocks, also if there are none."""

    @abstractmethod
    def collect(self, tasks: Sequence[int] | None = None) -> list[Value]:
        """In order of task. Where a runtime `has_rdds`, it can run just some."""

    @abstractmethod
    def union(self, *others: "Dataset[Any]") -> "Dataset[Value]": ...

    @abstractmethod
    def in_one_task(self) -> "Dataset[Value]": ...

    @abstractmethod
    def reduce_by_key(
        self: "Dataset[tuple[int, T]]",
        combine: Callable[[T, T], T],
        tasks: int,
        *,
        task_of: Callable[[int], int] = int,
        may_spill: bool = False,
    ) -> "Dataset[tuple[int, T]]":
        """Combine before and after a shuffle, into task `task_of(key) % tasks`."""

    @abstractmethod
    def sliced(self, slices: int) -> "Dataset[tuple[int, Value]]":
        """Each task so many times, with the slice's number beside each block."""

    @abstractmethod
    def cartesian(self, other: "Dataset[U]", groups: int = 1) -> "Dataset[tuple[Value, U]]":
        """Each block with every block of the other in turn. Tasks read those again and again.

        The other's tasks are dealt into `groups`, and each task here becomes one for each group.
        """

    @abstractmethod
    def keep(
        self, now: bool, on_disk: bool = False, copies: int = 1
    ) -> tuple["Dataset[Value]", Callable[[bool], None]]:
        """For `Runtime.cache`. The function frees them, and waits for that if it is told to."""

    @abstractmethod
    def drop(self) -> None:
        """Free kept blocks. They are computed again if they are needed."""

    def in_turn(self) -> Iterable[Value]:
        """On the driver, and if it can be done, without holding them all."""
        return self.collect()

    def map_each_task(self, work: Callable[[Iterable[Value]], Iterable[U]]) -> "Dataset[U]":
        return self.map_tasks(lambda _, blocks: work(blocks))

    def map(self, work: Callable[[Value], U]) -> "Dataset[U]":
        return self.map_tasks(lambda _, blocks: map(work, blocks))

    def flat_map(self, work: Callable[[Value], Iterable[U]]) -> "Dataset[U]":
        return self.map_tasks(lambda _, blocks: chain.from_iterable(map(work, blocks)))

    def filter(self, keeps: Callable[[Value], bool]) -> "Dataset[Value]":
        return self.map_tasks(lambda _, blocks: filter(keeps, blocks))

    def keys(self: "Dataset[tuple[T, Any]]") -> "Dataset[T]":
        return self.map(operator.itemgetter(0))

    def values(self: "Dataset[tuple[Any, T]]") -> "Dataset[T]":
        return self.map(operator.itemgetter(1))

    def reduce_in_tasks(self: "Dataset[T]", combine: Callable[[T, T], T]) -> "Dataset[T]":
        def in_task(blocks: Iterable[T]) -> Iterator[T]:
            remaining = iter(blocks)
            return (reduce(combine, remaining, first) for first in islice(remaining, 1))

        return self.map_each_task(in_task)

    def reduce(self: "Dataset[T]", combine: Callable[[T, T], T], *start: T) -> T:
        """For small values, as each task's goes to the driver. It needs a `start` or a block."""
        return reduce(combine, [*start, *self.reduce_in_tasks(combine).collect()])

    def group_by_key(
        self: "Dataset[tuple[int, T]]", tasks: int, keys_per_task: int = 1
    ) -> "Dataset[tuple[int, list[T]]]":
        """Keys count from 0, and fill the tasks in order."""
        listed = self.map(lambda record: (record[0], [record[1]]))
        return listed.reduce_by_key(operator.iadd, tasks, task_of=lambda key: key // keys_per_task)
