"""A DataFrame that is only local Parquet files is read as those are, with no trip through Spark."""

import os
from dataclasses import replace

import pyarrow as pa
from pyspark.sql import DataFrame

from cofollow.options.reading import HistoryOptions
from cofollow.reading.rows.table_columns import TableColumns, table_columns
from cofollow.reading.sources.files import PARQUET, InputFile, work_of_parquet
from cofollow.reading.sources.frame_source import arrow_schema
from cofollow.reading.sources.local_files import local_source
from cofollow.reading.sources.source import Source
from cofollow.spark.plan_sources import bare_parquet
from cofollow.spark.runtime import Runtime
from cofollow.storage.locations import local_path
from cofollow.storage.paths import DataFile

# Spark and Arrow read these alike. They differ on old dates, and on what a decimal may be.
_ALIKE = (pa.int16(), pa.int32(), pa.int64(), pa.float32(), pa.float64(), pa.string(), pa.bool_())


def from_its_files(
    runtime: Runtime, frame: DataFrame, source: Source, options: HistoryOptions
) -> Source:
    """`source` reads the frame through Spark, and stays so unless the same rows are certain."""
    if options.where or not runtime.is_local or not (found := bare_parquet(frame)):
        return source
    (locations, stored_as), schema = found, arrow_schema(frame)
    form = table_columns(schema, options, source.name)
    types = {stored_as[name]: schema.field(name).type for name, *_ in form.paths.values()}
    if not all(kind in _ALIKE for kind in types.values()):
        return source
    form = replace(form, paths={role: (stored_as[name],) for role, [name] in form.paths.items()})
    files = [_if_as_expected(one, source.name, form, types) for one in locations]
    if not (files and all(files)):
        return source
    own = local_source(runtime, source.name, list(filter(None, files)), options, False)
    return replace(source, tasks=own.tasks)


def _if_as_expected(
    location: str, name: str, form: TableColumns, types: dict[str, pa.DataType]
) -> InputFile | None:
    import pyarrow.parquet as pq

    path = local_path(location)
    if path is None or path.name.startswith("_") or "=" in str(path):
        return None
    try:
        status, footer = os.stat(path), pq.read_metadata(path)
    except (OSError, pa.ArrowException):
        return None  # Spark will say what is wrong
    if not types.items() <= {one.name: one.type for one in footer.schema.to_arrow_schema()}.items():
        return None
    file = DataFile(str(path), name, status.st_size, status.st_mtime_ns)
    return InputFile(file, PARQUET, form, "utf-8", work_of_parquet(file, form, footer.num_rows))
