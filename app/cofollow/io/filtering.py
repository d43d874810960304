"""--where on files: skip whole partitions, and have Spark judge the rows of the others."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark import RDD
from pyspark.sql import SparkSession

from cofollow.arrays import to_arrow
from cofollow.data.ids import TEXT
from cofollow.errors import CofollowError
from cofollow.io.columns import FILTER
from cofollow.io.frame_source import by_position, checking_condition, column_named, meets
from cofollow.io.paths import DataFile
from cofollow.io.read_stats import ReadStats
from cofollow.io.rows import KEPT, RawRows, is_list
from cofollow.io.source import Parser, Source
from cofollow.spark import internals
from cofollow.spark.frames import batches_of, frame_of

_TYPES = ("bigint", "double", "string")
# 007 is a code, not a number.
_PATTERNS = (r"^(0|-?[1-9]\d{0,17})$", r"^[-+]?((0|[1-9]\d*)(\.\d*)?|\.\d+)([eE][-+]?\d+)?$")
_FILE = "cofollow file"


def partition_types(files: Sequence[DataFile]) -> dict[str, str]:
    partitions = [file.partition() for file in files]
    keys = dict.fromkeys(key for one in partitions for key in one)
    return {k: _TYPES[_type_of(pa.array([one.get(k) for one in partitions], TEXT))] for k in keys}


def prune_partitions(
    spark: SparkSession, name: str, files: list[DataFile], condition: str
) -> tuple[list[DataFile], str | None]:
    """The files that may hold a wanted row, and the condition if any of it is left to test."""
    types = partition_types(files)
    with checking_condition(name):
        parts = internals.conjuncts(spark, condition)
        known = {key.lower() for key in types}
        on_folders = [f"({sql})" for sql, columns in parts if columns and columns <= known]
        if not on_folders:
            return files, condition
        values = {key: pa.array([f.partition().get(key) for f in files], TEXT) for key in types}
        folders = spark.createDataFrame(pa.table(values | {_FILE: np.arange(len(files))}))
        typed = [column_named(key).cast(kind).alias(key) for key, kind in types.items()]
        kept = folders.select(*typed, column_named(_FILE)).where(" AND ".join(on_folders))
        files = [files[at] for at in sorted(row[_FILE] for row in kept.collect())]
    if not files:
        raise CofollowError(f"{name}: no partition meets --where {condition}.", "missing_input")
    return files, None if len(on_folders) == len(parts) else condition


def filtered(spark: SparkSession, source: Source, condition: str) -> Source:
    """For untyped rows. A first pass finds which columns hold only numbers."""
    tested = [role for role in source.selection.roles if role.startswith(FILTER)]
    roles = [role for role in source.selection.roles if role not in tested] or ["user", "account"]
    if source.baskets and "user" in roles:
        roles.remove("user")
    multiline: set[str] = set()
    stats, types = _survey(*source.tasks(multiline), tested)
    if stats.multiline_files:
        multiline = stats.multiline_files
        stats, types = _survey(*source.tasks(multiline), tested)
    if stats.failure:
        raise stats.failure
    records, parse = source.tasks(multiline)
    has_lists = types.pop()
    kinds = {role: pa.list_(TEXT) if role == "account" and has_lists else TEXT for role in roles}
    names = {role: role.removeprefix(FILTER) for role in tested}
    schema = pa.schema(
        [(f"cofollow {at}", kind) for at, kind in enumerate(kinds.values())]
        + [(_FILE, TEXT), *((name, TEXT) for name in names.values())]
    )

    def to_batches(own: Iterable[Any]) -> Iterator[pa.RecordBatch]:
        for rows in parse(own, ReadStats()):
            columns = [_as(rows.columns[role], kind) for role, kind in kinds.items()]
            columns.append(pa.repeat(pa.scalar(rows.file, TEXT), len(columns[0])))
            columns += [_as_text(rows.columns[role]) for role in tested]
            yield pa.record_batch(columns, schema=schema)

    def parse_judged(batches: Iterable[pa.RecordBatch], stats: ReadStats) -> Iterator[RawRows]:
        for batch in batches:
            *columns, files, kept = batch.columns
            for file in files.unique().to_pylist():
                own = [column.filter(pc.equal(files, file)) for column in (*columns, kept)]
                yield RawRows(dict(zip([*roles, KEPT], own, strict=True)), file, False)

    frame = frame_of(spark, records.mapPartitions(to_batches), schema)
    carried = [column_named(name) for name in schema.names[: len(roles) + 1]]
    typed = [
        column_named(name).cast(_TYPES[kind]).alias(name)
        for name, kind in zip(names.values(), types, strict=True)
    ]
    with checking_condition(source.name):
        judged = frame.select(*carried, *typed).select(*by_position([*carried, meets(condition)]))
        batches = batches_of(judged)
    stats.multiline_files = set()
    return replace(source, tasks=lambda _: (batches, parse_judged), earlier=stats)


def _survey(records: RDD[Any], parse: Parser, tested: list[str]) -> tuple[ReadStats, list[int]]:
    """Each tested column's index in `_TYPES`, and last whether accounts come in arrays."""

    def survey_task(own: Iterable[Any]) -> Iterator[tuple[ReadStats, list[int]]]:
        stats, types = ReadStats(), [0] * (len(tested) + 1)
        try:
            for rows in parse(own, stats):
                found = [_type_of(_as_text(rows.columns[role])) for role in tested]
                found.append("account" in rows.columns and is_list(rows.columns["account"].type))
                types = list(map(max, types, found))
        except CofollowError as error:
            stats.failure = error
        yield stats, types

    stats, types = zip(*records.mapPartitions(survey_task).collect(), strict=True)
    return ReadStats.total(stats), np.max(types, axis=0).tolist()


def _type_of(column: pa.Array) -> int:
    fits = (pc.all(pc.match_substring_regex(column, one), min_count=0) for one in _PATTERNS)
    return next((at for at, all_fit in enumerate(fits) if all_fit.as_py()), len(_PATTERNS))


def _as_text(column: pa.Array) -> pa.Array:
    """An empty field is null."""
    column = column.cast(TEXT)
    return pc.if_else(pc.equal(column, ""), None, column)


def _as(column: pa.Array, kind: pa.DataType) -> pa.Array:
    if is_list(kind) and not is_list(column.type):
        column = pa.ListArray.from_arrays(to_arrow(np.arange(len(column) + 1, dtype="i4")), column)
    return column.cast(kind)
