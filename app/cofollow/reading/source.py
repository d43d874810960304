"""Turn files or a DataFrame into tasks that yield rows of follows."""

import io
import math
import pickle
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
from pyspark import RDD
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import to_arrow_schema

from cofollow.errors import CofollowError
from cofollow.options import Options
from cofollow.reading import streams, tables
from cofollow.reading.files import InputFile, inspect_files, is_parquet, refuse_text_options
from cofollow.reading.findings import Findings
from cofollow.reading.shard import Rows
from cofollow.spark.frames import batches_of
from cofollow.spark.job import Job
from cofollow.storage.hadoop import HadoopPath, resolve
from cofollow.storage.local import data_files

Parser = Callable[[Iterable[Any], Findings], Iterator[Rows]]
Span = tuple[InputFile, int, int]
_SMALLEST_TASK = 1 << 20
_SHORT_OPENING = 200


@dataclass(frozen=True)
class Source:
    """`tasks(multiline)` gives an RDD and the function that parses one of its partitions."""

    name: str
    description: str
    baskets: bool
    tasks: Callable[[bool], tuple[RDD[Any], Parser]]
    user_type: pa.DataType | None = None
    account_type: pa.DataType | None = None


def file_source(job: Job, location: str, options: Options) -> Source:
    root = resolve(job.context, location)
    paths = data_files(root, location)
    remote = [path for path in paths if isinstance(path, HadoopPath)]
    for hidden in (path for path in remote if path.name.startswith(("_", "."))):
        raise CofollowError(f"{hidden}: Spark skips remote files named like this. Rename it.")
    if remote and is_parquet(remote[0], str(remote[0])):
        frame = job.spark.read.parquet(*(path.literal() for path in remote))
        return frame_source(frame, options, location, "Parquet")
    named = [(path, location if str(path) == str(root) else str(path)) for path in paths]
    files = inspect_files(named, options)
    if not files:
        raise CofollowError(f"{location}: the input is empty: it holds no follows.")
    literals = {str(path): path.literal() for path in remote}

    def tasks(multiline: bool) -> tuple[RDD[Any], Parser]:
        if isinstance(root, Path):
            return _local_tasks(job, files, multiline)
        return _remote_tasks(job, files, [literals[file.path] for file in files], multiline)

    forms = list(dict.fromkeys(f"{file.kind}: {file.form.describe()}" for file in files))
    description = "; ".join(forms[:3]) + (f"; {len(forms) - 3} more" if forms[3:] else "")
    if len(files) > 1:
        description = f"{len(files):,} files of {description}"
    types = [
        {getattr(file.form, column, None) for file in files}
        for column in ("user_type", "account_type")
    ]
    user_type, account_type = (kinds.pop() if len(kinds) == 1 else None for kinds in types)
    baskets = files[0].form.layout == "baskets"
    return Source(location, description, baskets, tasks, user_type, account_type)


def frame_source(
    frame: DataFrame, options: Options, name: str = "the DataFrame", kind: str = "a table"
) -> Source:
    refuse_text_options(options, name)
    shape = tables.shape_of(_arrow_schema(frame), options, name)
    if any(frame.columns.count(column) > 1 for column in shape.names()):
        raise CofollowError(f"{name} has two columns of one name. Select the two that you mean.")
    chosen = frame.select(*("`" + column.replace("`", "``") + "`" for column in shape.names()))
    chosen = chosen.toDF(*("user", "account")[-len(chosen.columns) :])  # Spark trips on dots
    id_type = options.id_type

    def parse(batches: Iterable[pa.RecordBatch], found: Findings) -> Iterator[Rows]:
        for batch in batches:
            batch = batch.rename_columns(shape.names())
            yield tables.parse_batch(batch, shape, name, id_type, found)

    return Source(
        name,
        f"{kind}: {shape.describe()}",
        baskets=shape.user is None,
        tasks=lambda _: (batches_of(chosen), parse),
        user_type=shape.user_type,
        account_type=shape.account_type,
    )


def _arrow_schema(frame: DataFrame) -> pa.Schema:
    """A column that Arrow cannot hold is no reason to fail, unless it is one that we need."""
    fields = []
    for field in frame.schema:
        try:
            fields.append(to_arrow_schema(type(frame.schema)([field]))[0])
        except TypeError:
            fields.append(pa.field(field.name, pa.binary()))
    return pa.schema(fields)


def _local_tasks(job: Job, files: list[InputFile], multiline: bool) -> tuple[RDD[Any], Parser]:
    """Workers read local files themselves, which spares every byte a trip through the JVM."""
    total = sum(file.weight() for file in files)
    rounds = math.ceil(total / (job.cores * job.memory / 4))
    target = max(math.ceil(total / (job.cores * rounds)), min(_SMALLEST_TASK, job.memory // 4))
    groups: list[list[Span]] = [[]]
    load = 0.0
    for file in files:
        # Only a file's first task knows to skip its opening lines.
        long_opening = getattr(file.form, "skipped_lines", 0) > _SHORT_OPENING
        whole = multiline or long_opening or not file.is_splittable()
        parts = 1 if whole else math.ceil(file.weight() / target)
        for part in range(parts):
            if groups[-1] and load + file.weight() / parts > target * 1.1:
                groups.append([])
                load = 0
            groups[-1].append((file, file.size * part // parts, file.size * (part + 1) // parts))
            load += file.weight() / parts

    def parse(own_groups: Iterable[list[Span]], found: Findings) -> Iterator[Rows]:
        for file, start, stop in (span for group in own_groups for span in group):
            yield from file.read(start, stop, multiline, found)

    job.charge(len(pickle.dumps(groups)))
    return job.context.parallelize(groups, len(groups)), parse


def _remote_tasks(
    job: Job, files: list[InputFile], literals: list[str], multiline: bool
) -> tuple[RDD[Any], Parser]:
    """Spark splits plain UTF-8 files into lines. Other files come whole, as bytes."""
    by_path = {_bare(file.path): file for file in files}

    def parse_whole(rows: Iterable[Any], found: Findings) -> Iterator[Rows]:
        for path, content in rows:
            file = by_path[_bare(unquote(path))]
            with streams.explained(file.name, file.encoding):
                blocks = streams.decoded(io.BytesIO(content), file.path, file.encoding)
                chunks = streams.whole_lines(blocks, file.name)
                yield from file.parse(chunks, True, multiline, found)

    def parse_lines(batches: Iterable[pa.RecordBatch], found: Findings) -> Iterator[Rows]:
        for (path, start), runs in groupby(_runs_of_lines(batches), lambda run: run[0]):
            file = by_path[_bare(unquote(path))]
            with streams.explained(file.name, file.encoding):
                chunks = streams.whole_lines((text for _, text in runs), file.name)
                yield from file.parse(chunks, not start, False, found)

    reader = job.spark.read.options(ignoreCorruptFiles=False, ignoreMissingFiles=False)
    if multiline or not all(file.is_splittable() for file in files):
        frame = reader.format("binaryFile").load(literals)
        return frame.select("_metadata.file_path", "content").rdd, parse_whole
    lines = reader.text(literals).selectExpr(
        "_metadata.file_path", "_metadata.file_block_start", "cast(value as binary)"
    )
    return batches_of(lines), parse_lines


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
    return uri.split(":", 1)[1].lstrip("/")
