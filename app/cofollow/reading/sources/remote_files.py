"""Spark brings remote files to the workers, which read them by the rules of local ones.

The driver opens the first file and the large ones. Each other file comes whole to a task, which
inspects it there.
"""

import io
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, groupby
from typing import IO, Any
from urllib.parse import unquote

import pyarrow as pa
from pyspark.sql import DataFrameReader, SparkSession

from cofollow.common.errors import CofollowError
from cofollow.options.reading import HistoryOptions
from cofollow.reading.rows.read_stats import ReadStats
from cofollow.reading.rows.row_checks import RawRows
from cofollow.reading.sources.files import PARQUET, InputFile, inspect, inspect_text
from cofollow.reading.sources.source import Corrections, Parser, Source, source_of_files
from cofollow.reading.text import streams
from cofollow.spark.dataset import Dataset
from cofollow.spark.frames import batches_of, rows_of
from cofollow.storage.hadoop import HadoopPath
from cofollow.storage.paths import DataFile, literal, spark_name

WHOLE_FILE_BYTES = 32 << 20  # larger plain text is split
HADOOP_CODECS = (".snappy", ".lz4", ".deflate")
_SAMPLE_LINES = 2000


def strict_reader(spark: SparkSession) -> DataFrameReader:
    """A site may have told Spark to skip damaged files."""
    return spark.read.options(ignoreCorruptFiles=False, ignoreMissingFiles=False)


def open_remote(spark: SparkSession, path: str) -> IO[bytes]:
    return HadoopPath(spark, spark_name(path)).open()


def remote_source(
    spark: SparkSession, name: str, found: list[DataFile], options: HistoryOptions
) -> Source:
    for file in found:
        if file.path.rpartition("/")[2].startswith(("_", ".")):
            raise CofollowError(f"{file.name}: Spark skips files named like this. Rename it.")
        if file.path.endswith((".snappy", ".lz4")):
            with open_remote(spark, file.path) as raw:
                streams.check_hadoop_blocks(raw, file)
    first = next(filter(None, (inspect_remote(spark, file, options) for file in found)), None)
    if first and first.form.layout == "lists":  # which shows that its siblings are lists too
        options = replace(options, layout="lists")
    large = (file for file in found if file.size > WHOLE_FILE_BYTES)
    inspected = [
        one.without_sample() for file in large if (one := inspect_remote(spark, file, options))
    ]
    reading = _Reading({_bare(file.path): file for file in found}, first, inspected, options)

    def tasks(corrections: Corrections) -> tuple[Dataset[Any], Parser]:
        multiline = corrections.multiline
        split = {one.file.path for one in inspected if one.kind != PARQUET and one.is_splittable()}
        split = {path for path in split if not corrections.reads_whole(path)}
        split |= {file.path for file in found if file.path.endswith(HADOOP_CODECS)}
        records: list[Dataset[Any]] = []
        if split:
            lines = strict_reader(spark).text(list(map(literal, sorted(split))))
            position = ("_metadata.file_path", "_metadata.file_block_start")
            records.append(batches_of(lines.selectExpr(*position, "cast(value as binary)")))
        if whole := [literal(file.path) for file in found if file.path not in split]:
            contents = strict_reader(spark).format("binaryFile").load(whole)
            records.append(rows_of(contents.select("_metadata.file_path", "content")))
        return records[0].union(*records[1:]), lambda own, stats: reading.parse(
            own, multiline, stats
        )

    source = source_of_files(name, [first, *inspected] if first else [], len(found), tasks)
    return source if len(found) == 1 else replace(source, id_types={})


def inspect_remote(
    spark: SparkSession, file: DataFile, options: HistoryOptions
) -> InputFile | None:
    with streams.as_user_error(file.name, options.encoding):
        if file.path.endswith(HADOOP_CODECS):
            lines = strict_reader(spark).text(literal(file.path)).head(_SAMPLE_LINES)
            sample = "".join(f"{row.value}\n" for row in lines)
            return inspect_text(file, lambda _: (sample, True), options)
        with open_remote(spark, file.path) as raw:
            return inspect(file, raw, options)


class _Reading:
    """A task's reading of the remote files, or their lines, that Spark hands it."""

    def __init__(
        self,
        files: dict[str, DataFile],
        first: InputFile | None,
        inspected: list[InputFile],
        options: HistoryOptions,
    ) -> None:
        self.files, self.first, self.options = files, first, options
        self.inspected = {one.file.path: one for one in inspected}

    def parse(
        self, records: Iterable[Any], multiline: frozenset[str], stats: ReadStats
    ) -> Iterator[RawRows]:
        for is_whole, own in groupby(records, lambda record: isinstance(record, tuple)):
            if is_whole:
                for path, content in own:
                    yield from self._whole(path, io.BytesIO(content), multiline, stats)
                continue
            for (path, start), runs in groupby(_runs_of_lines(own), lambda run: run[0]):
                yield from self._lines(path, start, (text for _, text in runs), multiline, stats)

    def _compare_with_first(self, one: InputFile) -> None:
        if self.first:
            one.refuse_misfit(self.first)
            self.first.refuse_misfit(one)

    def _whole(
        self, path: str, raw: io.BytesIO, multiline: frozenset[str], stats: ReadStats
    ) -> Iterator[RawRows]:
        file = self.files[_bare(unquote(path))]._replace(size=len(raw.getbuffer()))
        with streams.as_user_error(file.name, self.options.encoding):
            if one := inspect(file, raw, self.options):
                self._compare_with_first(one)
                yield from one.read_from(raw, 0, file.size, file.path in multiline, stats)

    def _lines(
        self,
        path: str,
        start: int,
        chunks: Iterator[bytes],
        multiline: frozenset[str],
        stats: ReadStats,
    ) -> Iterator[RawRows]:
        file, opening = self.files[_bare(unquote(path))], next(chunks)
        with streams.as_user_error(file.name, self.options.encoding):
            one = self.inspected.get(file.path) or inspect_text(
                file, lambda _: (opening.decode("utf-8-sig"), True), self.options
            )
            if one:
                self._compare_with_first(one)
                lines = streams.whole_lines(chain([opening], chunks), file.name)
                yield from one.parse(lines, start, file.path in multiline, stats)


def _runs_of_lines(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[Any, bytes]]:
    for batch in batches:
        paths, starts, lines = (column.to_pylist() for column in batch.columns)
        first = 0
        for split, run in groupby(zip(paths, starts, strict=True)):
            stop = first + sum(1 for _ in run)
            yield split, b"\n".join([*lines[first:stop], b""])
            first = stop


def _bare(uri: str) -> str:
    """Hadoop writes one path with one slash or three after its scheme."""
    return (uri if uri.startswith("/") else uri.split(":", 1)[1]).lstrip("/")
