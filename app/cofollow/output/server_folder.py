"""A saved model on storage that only a Spark Connect server reaches.

Spark can write and empty a folder there, but rename none. So a model that replaces another is
written twice: first into a spare folder, which stands in while the real one is rewritten. In each,
the metadata goes first and comes last.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from cofollow.common.errors import CofollowError, StorageFault, first_line
from cofollow.common.record import Checksums, RunRecord
from cofollow.output.records import METADATA, MODEL_TABLES, SPARE, as_damage, is_our_metadata
from cofollow.output.run_files import RunFiles
from cofollow.output.stored_batches import whole_files
from cofollow.output.writer import MOST_ROWS
from cofollow.spark.failures import SPARK_ERRORS
from cofollow.storage.paths import AnyPath, literal, spark_name

Completing = Callable[[Sequence[int | None], Checksums], dict[str, Any]]  # gives the metadata


@dataclass(frozen=True)
class _Place:
    """All that `RunFiles` needs of a path that the client cannot open."""

    location: str

    def __str__(self) -> str:
        return self.location

    def __truediv__(self, name: str) -> "_Place":
        return _Place(f"{self}/{name}")

    @property
    def name(self) -> str:
        return self.location.rpartition("/")[2]


class ServerFiles(RunFiles):
    reach = "tasks"

    def __init__(self, spark: SparkSession, location: str, record: RunRecord) -> None:
        super().__init__(cast(AnyPath, _Place(location)), record)
        self._spark = spark

    def paths(self, name: str) -> list[str]:
        return [f"{name}/{one}" for one in _names(self._spark, f"{self.folder}/{name}")]

    def _bytes(self, path: str) -> pa.Buffer:
        with as_damage(self.folder / path, *SPARK_ERRORS):
            [row] = whole_files(self._spark, self.folder / path).select("content").collect()
        return pa.py_buffer(bytes(row[0]))


def whole_copy(spark: SparkSession, location: str) -> str:
    """The folder itself, or its spare one if a save has stopped between the two."""
    location = location.rstrip("/")
    for folder in (location, f"{location}/{SPARE}"):
        if _metadata(spark, folder):
            return folder
    if not _names(spark, location, at_any_depth=True):
        raise CofollowError(f"{location}: no such file or folder.", "missing_input")
    return location


def save(
    spark: SparkSession,
    location: str,
    overwrite: bool,
    tables: Mapping[str, DataFrame],
    completed: Completing,
) -> None:
    location = location.rstrip("/")
    spare, earlier = f"{location}/{SPARE}", _metadata(spark, location)
    if found := _names(spark, location, at_any_depth=True):
        is_begun = {*found} <= {*MODEL_TABLES, METADATA, SPARE}
        if not (is_our_metadata(earlier) if earlier else is_begun):
            message = "exists and is not a cofollow model, so it is never replaced."
            raise CofollowError(f"{location} {message} Pick another place.", "output_exists")
        if not overwrite:
            message = f"{location} already exists. Use write().overwrite() to replace it."
            raise CofollowError(message, "output_exists")
    if earlier:
        _write(spark, spare, tables, completed)
        tables = {name: spark.read.parquet(literal(f"{spare}/{name}")) for name in tables}
    _write(spark, location, tables, completed)
    for name in {*MODEL_TABLES, SPARE} - tables.keys() if found else ():
        _empty(spark, f"{location}/{name}")


def _write(
    spark: SparkSession, folder: str, tables: Mapping[str, DataFrame], completed: Completing
) -> None:
    _empty(spark, f"{folder}/{METADATA}")
    found: Checksums = {}
    for name, frame in tables.items():
        writer = frame.write.option("maxRecordsPerFile", MOST_ROWS)
        writer.parquet(spark_name(f"{folder}/{name}"), "overwrite")
        files = whole_files(spark, f"{folder}/{name}").select("path", "length", F.crc32("content"))
        found |= {f"{name}/{path.rpartition('/')[2]}": own for path, *own in files.collect()}
    _write_line(spark, f"{folder}/{METADATA}", json.dumps(completed([None] * len(tables), found)))


def _write_line(spark: SparkSession, folder: str, line: str | None) -> None:
    rows = spark.range(0, bool(line), 1, 1).select(F.lit(line or ""))
    rows.write.mode("overwrite").text(spark_name(folder), compression="none")


def _empty(spark: SparkSession, folder: str) -> None:
    _write_line(spark, folder, None)


def _metadata(spark: SparkSession, folder: str) -> bytes:
    files = ServerFiles(spark, folder, RunRecord())
    return b"".join(files.parts(METADATA)) if files.paths(METADATA) else b""


def _names(spark: SparkSession, folder: str, at_any_depth: bool = False) -> list[str]:
    """Its files of data, or at any depth, the entries that hold any file."""
    try:
        if not at_any_depth:
            rows = whole_files(spark, folder).select("path").collect()
            return sorted(row[0].rpartition("/")[2] for row in rows)
        reader = spark.read.format("binaryFile").option("recursiveFileLookup", True)
        paths = [row[0] for row in reader.load(literal(folder)).select("path").collect()]
    except SPARK_ERRORS as error:
        if "PATH_NOT_FOUND" in str(error):
            return []
        raise StorageFault(f"{folder}: {first_line(error)}") from None
    own = f"/{folder.rpartition('/')[2]}/"
    return sorted({path.rpartition(own)[2].partition("/")[0] for path in paths})
