"""Workers read local files themselves, which spares every byte a trip through the JVM."""

import math
import pickle
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from cofollow.options.reading import HistoryOptions
from cofollow.reading.rows.read_stats import ReadStats
from cofollow.reading.rows.row_checks import RawRows
from cofollow.reading.sources.files import InputFile
from cofollow.reading.sources.source import Corrections, Parser, Source, source_of_files
from cofollow.reading.sources.window import within_window
from cofollow.spark.dataset import Dataset
from cofollow.spark.runtime import Runtime

Span = tuple[InputFile, int, int]
_SMALLEST_TASK = 1 << 20
_SHORT_OPENING = 200


def local_source(
    runtime: Runtime,
    name: str,
    every_file: list[InputFile],
    options: HistoryOptions,
    skips_old: bool,
) -> Source:
    files, unread = within_window(every_file, options, skips_old)

    runtime.grow_for(sum(one.work for one in files))

    def tasks(corrections: Corrections) -> tuple[Dataset[Any], Parser]:
        multiline = corrections.multiline

        def parse(shares: Iterable[list[Span]], stats: ReadStats) -> Iterator[RawRows]:
            for one, start, stop in (span for share in shares for span in share):
                yield from one.read(start, stop, one.file.path in multiline, stats)

        shares = _spans_by_task(files, corrections, runtime.cores, runtime.memory)
        runtime.charge(len(pickle.dumps(shares)))
        return runtime.distribute(shares, len(shares)), parse

    return replace(source_of_files(name, every_file, len(every_file), tasks), unread=unread)


def _spans_by_task(
    files: list[InputFile], corrections: Corrections, cores: int, memory: int
) -> list[list[Span]]:
    total = max(sum(one.work for one in files), 1)
    rounds = math.ceil(total / (cores * memory / 4))
    target = max(math.ceil(total / (cores * rounds)), min(_SMALLEST_TASK, memory // 4))
    shares: list[list[Span]] = [[]]
    load = 0.0
    for one in files:
        # Only a file's first task knows to skip its opening lines.
        long_opening = getattr(one.form, "skipped_lines", 0) > _SHORT_OPENING
        whole = corrections.reads_whole(one.file.path) or long_opening or not one.is_splittable()
        parts, size = 1 if whole else math.ceil(one.work / target), one.file.size
        for part in range(parts):
            if shares[-1] and load + one.work / parts > target * 1.1:
                shares.append([])
                load = 0
            shares[-1].append((one, size * part // parts, size * (part + 1) // parts))
            load += one.work / parts
    return shares
