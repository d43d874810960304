"""The folder of a saved model: a run's folder, with Spark's `metadata/` added.

The metadata is one line of JSON. It holds the run's record too, with the checksum of every other
file, and a checksum of itself. So a model loads from that line, wherever Spark can read it.
"""

import json
import re
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from pyspark.sql import SparkSession

from cofollow.common.contents import table_entry
from cofollow.common.errors import CofollowError, StorageFault, first_line, raised_in_task
from cofollow.common.record import Checksums, RowKind, RunRecord
from cofollow.output import server_folder
from cofollow.output.checksums import checksums
from cofollow.output.publish import publishing, staging_of, tidy
from cofollow.output.records import METADATA, RECORD, as_damage, damaged
from cofollow.output.run_files import RunFiles
from cofollow.output.server_folder import ServerFiles
from cofollow.output.writer import ResultTable, write_tables
from cofollow.spark.failures import SPARK_ERRORS
from cofollow.spark.runtime import Runtime
from cofollow.storage.paths import AnyPath, resolve

Metadata = dict[str, Any]
_FORMAT_VERSION = 2  # the first had no record, and no checksums
_FORMAT_1_TABLES: dict[str, RowKind] = {
    "neighbors": "neighbor",
    "accounts": "account",
    "histories": "other",
}


def save_folder(
    runtime: Runtime,
    location: str,
    overwrite: bool,
    metadata: Metadata,
    record: RunRecord,
    tables: Sequence[ResultTable] = (),
) -> None:
    """If it fails at any moment, the earlier model stays whole."""
    spark, names = runtime.spark, [one.name for one in tables]

    def completed(rows: Sequence[int | None], found: Checksums) -> Metadata:
        entries = [
            table_entry(record, one.name, one.row, one.in_order, count)
            for one, count in zip(tables, rows, strict=True)
        ]
        own = RunRecord(tables=names, contents=entries, files=[METADATA], checksums=found)
        own["rows"] = next(iter(rows), None) or 0
        whole = {**metadata, "formatVersion": _FORMAT_VERSION, "record": record | own}
        whole = json.loads(json.dumps(whole, default=str))
        return whole | {"checksum": _checksum(whole)}

    if not runtime.shares_files:
        frames = {one.name: one.frame(spark) for one in tables}
        with _in_a_models_words(location):
            return server_folder.save(spark, location, overwrite, frames, completed)
    with (
        _in_a_models_words(location),
        publishing(resolve(spark, location), overwrite) as (folder, _),
    ):
        rows = [one.rows for one in write_tables(runtime, list(tables), folder, "parquet")]
        whole = completed(rows, checksums(spark, folder, names))
        (folder / METADATA).mkdir()
        (folder / METADATA / "part-00000").write_bytes(json.dumps(whole).encode())
        (folder / RECORD).write_bytes(json.dumps(whole["record"], indent=2).encode())


def open_folder(runtime: Runtime, location: str) -> tuple[Metadata, RunFiles]:
    spark = runtime.spark
    if not runtime.shares_files:
        folder = server_folder.whole_copy(spark, location)
        return _opened(lambda record: ServerFiles(spark, folder, record))
    return open_at(_recovered(spark, location))


def open_at(folder: AnyPath) -> tuple[Metadata, RunFiles]:
    return _opened(lambda record: RunFiles(folder, record))


def _recovered(spark: SparkSession, location: str) -> AnyPath:
    """A save that was killed as it swapped file by file has left the earlier model beside it."""
    folder = resolve(spark, location)
    if not (folder / METADATA).exists() and staging_of(folder.resolve()).exists():
        tidy(folder)
    if not folder.exists():
        raise CofollowError(f"{location}: no such file or folder.", "missing_input")
    return folder


def _opened(files_of: Callable[[RunRecord], RunFiles]) -> tuple[Metadata, RunFiles]:
    bare = files_of(RunRecord())
    place = bare.folder / METADATA
    with as_damage(place):
        metadata = json.loads(bytes(next(bare.parts(METADATA))))
        if not isinstance(metadata, dict):
            raise damaged(place, "it holds no object")
        version = metadata.get("formatVersion")
        if "checksum" in metadata or "record" in metadata:
            if metadata.pop("checksum") != _checksum(metadata):
                raise damaged(place, "its checksum is not the recorded one")
        else:
            metadata["record"] = _format_1_record()
    if (version or 0) > _FORMAT_VERSION:
        raise CofollowError(f"{bare.folder} was saved by a newer cofollow. Upgrade to use it.")
    return metadata, files_of(metadata["record"])


def _format_1_record() -> RunRecord:
    record = RunRecord(options={"format": "parquet"})
    record["contents"] = [
        table_entry(record, name, row, False, None) for name, row in _FORMAT_1_TABLES.items()
    ]
    return record


def _checksum(metadata: Mapping[str, Any]) -> int:
    return zlib.crc32(json.dumps(metadata).encode())


@contextmanager
def _in_a_models_words(location: str) -> Iterator[None]:
    try:
        yield
    except CofollowError as error:
        error.respell(_respelt)
        raise
    except (OSError, *SPARK_ERRORS) as error:
        cause = re.findall(r"(?m)^\w*Error: (.*)", str(error))[-1:] or [first_line(error)]
        message = f"{location} could not be saved, and any earlier model stays: {cause[0]}."
        raise raised_in_task(error) or StorageFault(message) from error


def _respelt(message: str) -> str:
    message = message.replace("holds a result. Pass --overwrite", "already exists. Use --overwrite")
    return message.replace("--overwrite", "write().overwrite()").replace("OUTPUT ", "")
