"""Write a result table under Spark's commit protocol, without turning it into JVM rows.

Workers encode whole files. Spark's text writer copies each one out as a single "line", and the
line separator that it appends is the file's own ending.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cofollow.output.formats import ENDINGS, EXTENSIONS, encode_file, encode_files
from cofollow.output.publish import remove
from cofollow.reading import ids
from cofollow.results.setting import ResultTable
from cofollow.spark.frames import binary_frame
from cofollow.spark.job import Job
from cofollow.spark.tally import Tally
from cofollow.storage.hadoop import spark_name
from cofollow.storage.local import AnyPath, children

FIRST_ROWS = 50
_ONE_FILE_BYTES = 64 << 20


@dataclass
class Written:
    rows: int = 0
    lists: int = 0  # rows of rank 1
    first_rows: list[dict[str, Any]] = field(default_factory=list)
    listed: list[pa.Array] = field(default_factory=list)  # accounts with a list, for Mahout


def write_table(job: Job, table: ResultTable, root: AnyPath, kind: str) -> Written:
    tally, schema, folder = Tally(job.context), table.schema, root / table.name

    def encode_task(task: int, batches: Iterable[pa.RecordBatch]) -> Iterator[bytes]:
        written = Written()
        tally.report(task, written)
        files = encode_files((_noted(batch, written, kind) for batch in batches), schema, kind)
        return (file[: -len(ENDINGS[kind])] for file in files)

    files = binary_frame(job.spark, table.batches.mapPartitionsWithIndex(encode_task))
    files.selectExpr("cast(data as string)").write.options(
        lineSep=ENDINGS[kind], maxRecordsPerFile=1, compression="none"
    ).text(spark_name(folder))
    _name_files(folder, schema, kind)
    parts = tally.values()
    return Written(
        sum(part.rows for part in parts),
        sum(part.lists for part in parts),
        [row for part in parts for row in part.first_rows][:FIRST_ROWS],
        [accounts for part in parts for accounts in part.listed],
    )


def write_batch(batch: pa.RecordBatch, folder: AnyPath, kind: str) -> None:
    """Write a table that the driver holds."""
    folder.mkdir(parents=True, exist_ok=True)
    content = encode_file(batch, iter(()), batch.schema, kind)
    (folder / _file_name(0, kind)).write_bytes(content)


def add_lone_accounts(folder: AnyPath, accounts: pa.Array, written: Written) -> None:
    """In Mahout's format, an account without neighbours stands alone on its line."""
    listed = pa.chunked_array(written.listed, accounts.type)
    lone = accounts.filter(pc.invert(pc.is_in(accounts, value_set=listed)))
    if len(lone):
        last = max((file for file in folder.iterdir() if file.name.startswith("part-")), key=str)
        lines = "".join(f"{account}\n" for account in lone.to_pylist())
        last.write_bytes(last.read_bytes() + lines.encode())


def _noted(batch: pa.RecordBatch, written: Written, kind: str) -> pa.RecordBatch:
    if not written.rows and "user" in batch.schema.names:
        written.first_rows = batch.slice(0, FIRST_ROWS).to_pylist()
    written.rows += len(batch)
    if "rank" in batch.schema.names:
        firsts = np.flatnonzero(ids.to_numpy(batch["rank"]) == 1)
        written.lists += len(firsts)
        if kind == "mahout":
            written.listed.append(ids.take(batch["account"], firsts))
    return batch


def _name_files(folder: AnyPath, schema: pa.Schema, kind: str) -> None:
    """Spark names its files .txt, with checksums beside them. Small text becomes one file."""
    parts = []
    for file in children(folder):
        if file.name.startswith("part-") and file.stat().st_size:
            parts.append(file)
        elif file.name != "_SUCCESS":
            remove(file)
    empty = encode_file(None, iter(()), schema, kind)
    small = kind != "parquet" and sum(part.stat().st_size for part in parts) <= _ONE_FILE_BYTES
    if small or not parts:
        bodies = [part.read_bytes()[len(empty) :] for part in parts]
        (folder / _file_name(0, kind)).write_bytes(b"".join([empty, *bodies]))
        for part in parts:
            remove(part)
    else:
        for number, part in enumerate(parts):
            part.rename(folder / _file_name(number, kind))  # type: ignore[arg-type]


def _file_name(number: int, kind: str) -> str:
    return f"part-{number:05}.{EXTENSIONS[kind]}"
