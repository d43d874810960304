"""The pass over the input, which is made once whether or not its rows fit the cache.

Rows are usually cached as read, and shuffled by user only if that proves necessary. Of a large
input, the first tasks show whether to shuffle in the same pass, or to keep the rows on disk.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from cofollow.common.errors import ChangedInput
from cofollow.data.interactions import cached_bytes
from cofollow.data.shard import Shard
from cofollow.reading.rows.read_stats import UNCLOSED, ReadStats
from cofollow.reading.rows.row_reader import RowReader
from cofollow.reading.shards.building import FollowBatch, sort_rows
from cofollow.reading.shards.regrouping import (
    BRINGING_TOGETHER,
    Rows,
    ShardSummary,
    buckets_for,
    is_scattered,
    merged_shards,
    regroup,
    sample_size,
    summarize,
)
from cofollow.reading.shards.sorted_rows import PackedRows, SortedRows
from cofollow.reading.sources.source import Corrections, Parser, Source
from cofollow.spark.dataset import Dataset
from cofollow.spark.runtime import Runtime

_Finding = ShardSummary | ReadStats
_Record = tuple[Rows, ShardSummary] | ReadStats
MOST_UNPROBED_ROUNDS = 4  # of tasks
_TOLERATED_GROWTH = 1.5  # of the shards, over what the first tasks foretold


class Read(NamedTuple):
    """Each task ends with its ReadStats. As a record, they outlive a retry as the rows do."""

    summaries: list[ShardSummary]
    stats: ReadStats
    shards: Callable[[], tuple[Dataset[Shard], int]]  # with a bound on their number
    drop: Callable[[], None]


@dataclass(frozen=True)
class _Tasks:
    parse: Parser
    reader: RowReader
    spell_users: bool
    memory: int
    count: int

    def as_records(self, task: int, own: Iterable[Any], packs: bool = False) -> Iterator[_Record]:
        stats = ReadStats()
        with stats.noting_failure():
            for rows, is_grouped in self._sorted(task, own, stats):
                # Rows in no order will most likely be shuffled, and need no shard before that.
                stays = (is_grouped or self.count == 1) and not packs
                summary = summarize(rows, sample_size(self.count), not stays)
                yield rows.shard() if stays else rows.pack(), summary
                del rows
        yield stats

    def by_bucket(self, task: int, own: Iterable[Any], buckets: int) -> Iterator[tuple[int, Any]]:
        """Every bucket gets the checksum of all that was read, and one more gets the findings."""
        stats = ReadStats()
        with stats.noting_failure():
            for rows, _ in self._sorted(task, own, stats):
                summary, pieces = summarize(rows, 0, True), dict(rows.partition(buckets))
                del rows
                yield from ((at, (summary.checksum, pieces.pop(at, None))) for at in range(buckets))
                yield buckets, (summary.key, summary)
        yield buckets, ((0, task), stats)

    def _sorted(
        self, task: int, own: Iterable[Any], stats: ReadStats
    ) -> Iterator[tuple[SortedRows, bool]]:
        def batches() -> Iterator[FollowBatch]:
            for rows in self.parse(own, stats):
                yield from self.reader.follows(rows, stats, first_basket=(task << 40) + stats.rows)
                if UNCLOSED in stats.bad and not self.reader.options.skip_bad_rows:
                    return  # looking for the end of each such quote would take long

        return sort_rows(task, batches(), self.memory, self.spell_users)


def read_source(
    runtime: Runtime, source: Source, reader: RowReader, spell_users: bool, corrections: Corrections
) -> Read:
    inputs, parse = source.tasks(corrections)
    tasks = _Tasks(parse, reader, spell_users, runtime.memory, max(inputs.tasks, 1))
    records = runtime.cache(inputs.map_tasks(tasks.as_records))
    if runtime.is_free_to_trade_disk and inputs.tasks > MOST_UNPROBED_ROUNDS * runtime.cores:
        probed = range(min(inputs.tasks, max(2, runtime.cores)))
        summaries = _summaries(records.map(_finding).collect(probed))
        peak_bytes = _peak_bytes(summaries) * inputs.tasks // len(probed)
        fits = runtime.fits_cache(cached_bytes(peak_bytes))
        # The first tasks may share no user by chance. Past the cache, guessing so would cost more.
        is_unordered = any(one.is_packed for one in summaries)
        if is_unordered and not source.baskets and (not fits or is_scattered(summaries)):
            records.drop()
            return _shuffled_as_read(runtime, source, inputs, tasks, peak_bytes)
        if not fits:
            records.drop()
            packed = inputs.map_tasks(lambda task, own: tasks.as_records(task, own, packs=True))
            records = runtime.keep_on_disk(packed)
    found = records.map(_finding).collect()
    summaries = _summaries(found)

    def shards() -> tuple[Dataset[Shard], int]:
        rows = _verified(records, summaries, source.name)
        return regroup(runtime, rows, summaries, source.baskets, records.drop)

    return Read(summaries, _stats(found), shards, records.drop)


def _shuffled_as_read(
    runtime: Runtime, source: Source, inputs: Dataset[Any], tasks: _Tasks, peak_bytes: int
) -> Read:
    runtime.grow_for(peak_bytes)
    buckets, changed = buckets_for(runtime, peak_bytes), _changed(source.name)
    pieces = inputs.map_tasks(lambda task, own: tasks.by_bucket(task, own, buckets))
    grouped = runtime.group_within_budget(pieces, buckets + 1, BRINGING_TOGETHER)
    [unordered] = grouped.values().collect([buckets])
    found = [finding for _, finding in sorted(unordered, key=lambda one: one[0])]
    summaries = _summaries(found)
    if (peak_bytes := _peak_bytes(summaries)) > _TOLERATED_GROWTH * buckets * runtime.memory:
        return _shuffled_as_read(runtime, source, inputs, tasks, peak_bytes)
    expected = sum(one.checksum for one in summaries)

    def verify(record: tuple[int, list[Any]]) -> Iterator[tuple[int, list[PackedRows]]]:
        bucket, own = record
        if bucket < buckets:
            if sum(checksum for checksum, _ in own) != expected:  # a task was run again
                raise changed
            if packed := [piece for _, piece in own if piece]:
                yield bucket, packed

    def shards() -> tuple[Dataset[Shard], int]:
        return merged_shards(runtime, grouped.flat_map(verify), peak_bytes), buckets

    return Read(summaries, _stats(found), shards, lambda: None)


def _verified(records: Dataset[_Record], summaries: list[ShardSummary], name: str) -> Dataset[Rows]:
    """Spark reads again what drops out of its cache. That must give the same shards, or fail."""
    checksums = {one.key: one.checksum for one in summaries}
    counts = Counter(key[1] for key in checksums)
    changed = _changed(name)

    def verify(task: int, own: Iterable[_Record]) -> Iterator[Rows]:
        missing = counts[task]
        for record in own:
            if isinstance(record, ReadStats):
                if record.failure or missing:
                    raise changed
            elif checksums.get(record[0].key) != record[1].checksum:
                raise changed
            else:
                missing -= 1
                yield record[0]

    return records.map_tasks(verify)


def _changed(name: str) -> ChangedInput:
    return ChangedInput(
        f"{name} changed during the run: reading it again gave other rows, or another order "
        "of rows. Run again once it holds still. A DataFrame can be saved or checkpointed first."
    )


def _finding(record: _Record) -> _Finding:
    return record if isinstance(record, ReadStats) else record[1]


def _summaries(found: list[_Finding]) -> list[ShardSummary]:
    return [one for one in found if isinstance(one, ShardSummary)]


def _stats(found: list[_Finding]) -> ReadStats:
    return ReadStats.total(one for one in found if isinstance(one, ReadStats))


def _peak_bytes(summaries: list[ShardSummary]) -> int:
    return sum(one.peak_bytes for one in summaries)
