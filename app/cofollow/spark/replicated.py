"""Data that is shuffled once, and that every task then reads whole.

The follows, the events, the lists that ridge solves from and the lists that are summed all travel
this way. Writing them once saves disk, at the price of traffic. What would not fit a worker is cut
into stripes, which a task reads one after the other.
"""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, groupby, islice
from typing import Any, Generic, NamedTuple, TypeVar

from cofollow.spark.dataset import Dataset
from cofollow.spark.runtime import Runtime

Piece = TypeVar("Piece")
Block = TypeVar("Block")
T = TypeVar("T")
Record = tuple[int, list[Piece]]  # a stripe's number, and some of its pieces
_KEY_BYTES = 4 << 20  # the shuffle would leave several copies of larger values in the JVM
_KEYS_IN_A_RECORD = 8  # not fewer, as a task is sent its own block again with each record


class Striping(NamedTuple):
    """How the data is cut up."""

    stripes: int
    keys: int = 1  # of the shuffle, for each stripe

    @classmethod
    def of(cls, stripes: int, size: float) -> "Striping":
        """For about `size` bytes in all."""
        key_bytes = _KEY_BYTES if stripes > 1 else _KEY_BYTES * _KEYS_IN_A_RECORD
        return cls(stripes, max(1, math.ceil(size / stripes / key_bytes)))

    @property
    def tasks(self) -> int:
        """Spark keeps an order only within a task, and one of several stripes must arrive whole."""
        return self.stripes if self.stripes > 1 else self.keys


class Stripe(NamedTuple, Generic[Piece]):
    number: int
    pieces: Iterator[Piece]  # each is freed once the next is taken


@dataclass(frozen=True)
class Replicated(Generic[Piece]):
    records: Dataset[Record[Piece]]
    striping: Striping
    runtime: Runtime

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
        return self._read(pairs, lambda number: number, work)

    def read_for(
        self,
        blocks: Dataset[Block],
        key: Callable[[Block], Hashable],
        work: Callable[[Block, Iterator[Stripe[Piece]]], Iterable[T]],
        rounds: int = 1,
    ) -> Dataset[T]:
        """The same for each of some blocks, which stay where they are. `key` tells them apart."""
        return self._read(blocks.cartesian(self._repeated(rounds)), key, work)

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
    ) -> Dataset[T]:
        tally = self.runtime.phase_tally()  # Spark does not count reading a cache as a fetch

        def in_task(task: int, own: Iterable[tuple[Block, Record[Piece]]]) -> Iterator[T]:
            fetched = {"fetch_bytes": 0}
            tally.report(task, fetched)

            def pieces(records: Iterable[Record[Piece]]) -> Iterator[Piece]:
                for _, some in records:
                    fetched["fetch_bytes"] += _payload(some)
                    while some:
                        yield some.pop()

            for _, of_block in groupby(own, lambda pair: key(pair[0])):
                block, first = next(of_block)
                fetched["fetch_bytes"] += _payload(also_fetched(block))
                records = chain([first], (record for _, record in of_block))  # noqa: B031
                stripes = groupby(records, lambda record: record[0])
                yield from work(block, (Stripe(at, pieces(some)) for at, some in stripes))

        return pairs.map_tasks(in_task)


def _payload(value: Any) -> int:
    if isinstance(value, tuple | list):
        return sum(map(_payload, value))
    return len(value) if isinstance(value, bytes) else int(getattr(value, "nbytes", 0))
