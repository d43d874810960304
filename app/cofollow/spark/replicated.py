"""Data that is shuffled once, and that every task then reads whole.

The follows, the events, the lists that ridge solves from and the lists that are summed all travel
this way. Writing them once saves disk, at the price of traffic.

What fits a worker is fetched and unpacked by each task. What only fits the executor is *shared*:
one task fetches and unpacks it, and the others there use that copy and leave their input unread.
What fits neither is cut into stripes, which a task reads one after the other.
"""

import math
import uuid
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain, groupby, islice, pairwise
from typing import Any, Generic, NamedTuple, TypeVar, cast

import numpy as np

from cofollow.common.arrays import Allocate
from cofollow.spark.dataset import Dataset
from cofollow.spark.host_copy import copy_in_memory
from cofollow.spark.runtime import Runtime

Piece = TypeVar("Piece")
Block = TypeVar("Block")
T = TypeVar("T")
Record = tuple[int, list[Piece]]  # a stripe's number, and some of its pieces
_KEY_BYTES = 4 << 20  # the shuffle would leave several copies of larger values in the JVM
_KEYS_IN_A_RECORD = 8  # not fewer, as a task is sent its own block again with each record
_PADDING_BYTES = 40 << 20  # Linux lets the socket between the JVM and a worker grow to 36 MB
# A worker that has finished empties its socket, and Spark fills that again at each read of output.
_PADDINGS = 4


class Striping(NamedTuple):
    """How the data is cut up."""

    stripes: int
    keys: int = 1  # of the shuffle, for each stripe
    is_shared: bool = False

    @classmethod
    def of(cls, stripes: int, size: float, is_shared: bool = False) -> "Striping":
        """For about `size` bytes in all."""
        key_bytes = _KEY_BYTES if stripes > 1 else _KEY_BYTES * _KEYS_IN_A_RECORD
        return cls(stripes, max(1, math.ceil(size / stripes / key_bytes)), is_shared)

    @classmethod
    def fitting(cls, size: int, most_stripes: int, runtime: Runtime) -> "Striping":
        """For what takes `size` bytes at most, shuffled or unpacked."""
        stripes = max(1, min(most_stripes, math.ceil(size / runtime.memory)))
        if stripes > 1 and size <= runtime.room_for_a_copy:
            return cls.of(1, size, is_shared=True)
        return cls.of(stripes, size)

    def readers(self, tasks: int, executors: int) -> int:
        """How many of some tasks fetch it all."""
        return min(tasks, executors) if self.is_shared else tasks

    @property
    def tasks(self) -> int:
        """Spark keeps an order only within a task, and one of several stripes must arrive whole."""
        return self.stripes if self.stripes > 1 else self.keys


class Stripe(NamedTuple, Generic[Piece]):
    """One part of the replicated data, as a task reads it."""

    number: int
    pieces: Iterator[Piece]  # each is freed once the next is taken
    copy: tuple[str, ExitStack] | None  # if it is shared: its name, and what the task has claimed

    def unpacked(self, unpack: Callable[[Iterator[Piece], Allocate], T]) -> T:
        """`unpack` must allocate its large arrays by its second argument, and suit every task."""
        if self.copy is None:
            return unpack(self.pieces, np.empty)
        name, claims = self.copy
        return claims.enter_context(copy_in_memory(name, lambda empty: unpack(self.pieces, empty)))


@dataclass(frozen=True)
class Replicated(Generic[Piece]):
    """Data that was shuffled once, and that any number of tasks can read whole."""

    records: Dataset[Record[Piece]]
    striping: Striping
    runtime: Runtime
    copy_name: str | None = None

    @classmethod
    def of(
        cls,
        pieces: Dataset[tuple[int, Piece]],
        striping: Striping,
        runtime: Runtime,
        *,
        on_disk: bool = False,
        outlasts_counting: bool = False,
    ) -> "Replicated[Piece]":
        """Shuffle at once. Each piece comes with its stripe's number."""
        stripes, keys = striping.stripes, striping.keys

        def keyed(task: int, own: Iterable[tuple[int, Piece]]) -> Iterator[tuple[int, Piece]]:
            turns = [task] * stripes
            for stripe, piece in own:
                yield stripe * keys + turns[stripe] % keys, piece
                turns[stripe] += 1

        def as_records(task: int, own: Iterable[list[Piece]]) -> Iterator[Record[Piece]]:
            """At least one, so that every task sees every stripe."""
            stripe, remaining = task if stripes > 1 else 0, iter(own)
            yield stripe, list(chain.from_iterable(islice(remaining, _KEYS_IN_A_RECORD)))
            while more := list(chain.from_iterable(islice(remaining, _KEYS_IN_A_RECORD))):
                yield stripe, more

        if not pieces.tasks:
            pieces = runtime.distribute([])
        if striping.is_shared:
            records = _led_by_padding(pieces.map_tasks(keyed), keys)
            return cls(records, striping, runtime, f"cofollow-{uuid.uuid4().hex}")
        shuffled = pieces.map_tasks(keyed).group_by_key(striping.tasks, keys if stripes > 1 else 1)
        keep = runtime.cache_for_all if outlasts_counting else runtime.cache_for_counting
        return cls(keep(shuffled.values().map_tasks(as_records), on_disk), striping, runtime)

    def read_in(
        self,
        tasks: int,
        work: Callable[[int, Iterator[Stripe[Piece]]], Iterable[T]],
        rounds: int = 1,
    ) -> Dataset[T]:
        """`work` gets its task's number and every stripe, `rounds` times over."""
        pairs = self._repeated(rounds).in_one_task().sliced(tasks)
        return self._read(pairs, lambda number: number, work, is_last=lambda _: True)

    def read_for(
        self,
        blocks: Dataset[Block],
        slices: int,
        key: Callable[[Block], Hashable],
        work: Callable[[int, Block, Iterator[Stripe[Piece]]], Iterable[T]],
        rounds: int = 1,
    ) -> Dataset[T]:
        """The same for each slice of some blocks, which stay where they are and differ in `key`."""
        if not self.copy_name:
            pairs = blocks.sliced(slices).cartesian(self._repeated(rounds))
            return self._read(pairs, lambda own: key(own[1]), lambda own, rest: work(*own, rest))
        return self._read(
            blocks.map_each_task(_marking_the_last).sliced(slices).cartesian(self.records),
            lambda own: key(own[1][0]),
            lambda own, stripes: work(own[0], own[1][0], stripes),
            is_last=lambda own: own[1][1],
        )

    def read_beside(
        self,
        other: "Replicated[Piece]",
        slices: int,
        groups: int,
        work: Callable[[tuple[int, Record[Piece]], Iterator[Stripe[Piece]]], Iterable[T]],
    ) -> Dataset[T]:
        """A task has a slice's number and one whole stripe of `other`, and reads one group here."""
        assert other.striping.keys == 1
        pairs = other.records.sliced(slices).cartesian(self.records, groups)
        return self._read(pairs, lambda own: (own[0], own[1][0]), work, lambda own: own[1][1])

    def _repeated(self, rounds: int) -> Dataset[Record[Piece]]:
        if rounds == 1:
            return self.records
        once = self.records.in_one_task()
        return once.union(*[once] * (rounds - 1))

    def _read(
        self,
        pairs: Dataset[tuple[Block, Record[Piece]]],
        key: Callable[[Block], Hashable],
        work: Callable[[Block, Iterator[Stripe[Piece]]], Iterable[T]],
        also_fetched: Callable[[Block], Sequence[Piece]] = lambda _: (),
        is_last: Callable[[Block], bool] = lambda _: False,
    ) -> Dataset[T]:
        copy_name = self.copy_name
        tally = self.runtime.phase_tally()  # Spark does not count reading a cache as a fetch

        def in_task(task: int, own: Iterable[tuple[Block, Record[Piece]]]) -> Iterator[T]:
            fetched = {"fetch_bytes": 0}
            tally.report(task, fetched)

            def pieces(records: Iterable[Record[Piece]]) -> Iterator[Piece]:
                for _, some in records:
                    fetched["fetch_bytes"] += 0 if copy_name else _payload(some)
                    while some:
                        yield some.pop()

            for _, of_block in groupby(own, lambda pair: key(pair[0])):
                block, first = next(of_block)
                fetched["fetch_bytes"] += _payload(also_fetched(block))
                records = chain([first], (record for _, record in of_block))  # noqa: B031
                stripes = groupby(records, lambda record: record[0])
                with ExitStack() as claims:
                    copy = (copy_name, claims) if copy_name else None
                    yield from work(block, (Stripe(at, pieces(some), copy) for at, some in stripes))
                if copy_name and is_last(block):
                    return  # as `take` does, so that Spark fetches no more

        return pairs.map_tasks(in_task)


def _led_by_padding(keyed: Dataset[tuple[int, Piece]], keys: int) -> Dataset[Record[Piece]]:
    """Shuffle what one task of each executor will read, and that is therefore not cached.

    Spark reads a task's input ahead until the socket to its worker is full. So the first records
    come from an empty part of the shuffle and only fill that socket.
    """

    def shifted(task: int, own: Iterable[tuple[int, Piece]]) -> Iterator[tuple[int, Piece | None]]:
        if not task:
            yield 0, None  # with this it has a preferred host as the others do, and stays first
        yield from ((key + 1, piece) for key, piece in own)

    def as_records(task: int, own: Iterable[list[Any]]) -> list[Record[Piece]]:
        pieces = list(chain.from_iterable(own))
        if task:
            return [(0, pieces)]
        return [(0, []), *[(0, _Padding(bytes(_PADDING_BYTES)))] * _PADDINGS]

    shuffled = keyed.map_tasks(shifted).group_by_key(keys + 1).values()
    shuffled.map(len).collect([0])  # which runs the map tasks now, in their own phase
    return shuffled.map_tasks(as_records)


class _Padding(list[Any]):
    """A list of no pieces that takes room on its way."""

    def __init__(self, content: bytes) -> None:
        super().__init__()
        self.content = content


def _marking_the_last(blocks: Iterable[Block]) -> Iterator[tuple[Block, bool]]:
    for block, following in pairwise(chain(blocks, [None])):
        yield cast(Block, block), following is None


def _payload(value: Any) -> int:
    if isinstance(value, tuple | list):
        return sum(map(_payload, value))
    return len(value) if isinstance(value, bytes) else int(getattr(value, "nbytes", 0))
