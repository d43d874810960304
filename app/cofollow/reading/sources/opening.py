"""Pick the way to read an input: a DataFrame, a catalog's table, a table's folder, or files."""

import re
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from urllib.parse import unquote

import pyspark
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import LongType, StringType, StructField, StructType

from cofollow.common.errors import CofollowError, first_line
from cofollow.common.units import format_moment, listed
from cofollow.options.reading import HistoryOptions
from cofollow.reading.rows.table_columns import TableColumns
from cofollow.reading.sources.files import PARQUET, Opener, inspect_local, open_local
from cofollow.reading.sources.filtering import filtered
from cofollow.reading.sources.frame_source import frame_source
from cofollow.reading.sources.local_files import local_source
from cofollow.reading.sources.partitions import partition_types, prune_partitions
from cofollow.reading.sources.plain_parquet import from_its_files
from cofollow.reading.sources.remote_files import (
    HADOOP_CODECS,
    inspect_remote,
    open_remote,
    remote_source,
    strict_reader,
)
from cofollow.reading.sources.source import Source
from cofollow.reading.sources.workbooks import is_workbook
from cofollow.spark.failures import SPARK_ERRORS
from cofollow.spark.kind import is_connect
from cofollow.spark.runtime import Runtime
from cofollow.storage.locations import TABLE_PREFIX
from cofollow.storage.paths import (
    DataFile,
    data_files,
    files_under,
    literal,
    resolve,
    table_kind,
)
from cofollow.where.condition import all_of, backticked

_DECODED_BY_SPARK = ("orc", "avro")
_SPARK = ".".join(pyspark.__version__.split(".")[:2])
_SCALA = "2.12" if _SPARK == "3.5" else "2.13"
_DELTA = _SCALA if _SPARK < "4.1" else f"{_SPARK}_{_SCALA}"
_NEEDS = {
    "delta": f"--packages io.delta:delta-spark_{_DELTA}:VERSION and Delta's two settings",
    "hudi": f"--packages org.apache.hudi:hudi-spark{_SPARK}-bundle_{_SCALA}:VERSION",
    "iceberg": (
        "--packages org.apache.iceberg:iceberg-spark-runtime-SPARK_SCALA:VERSION, in a Spark that "
        "Iceberg has a build for, such as 4.1. See docs/guides/clusters.md for that"
    ),
    "avro": f"--packages org.apache.spark:spark-avro_{_SCALA}:{pyspark.__version__}",
}


def open_source(
    runtime: Runtime, origin: str | DataFrame, options: HistoryOptions, skips_old: bool = False
) -> Source:
    """`skips_old` means that nothing needs the rows before --recent."""
    is_pruned = False
    if isinstance(origin, DataFrame):
        source = frame_source(origin, options, "the DataFrame", "a table")
        source = from_its_files(runtime, origin, source, options)
    elif is_connect(runtime.spark) and not origin.startswith(TABLE_PREFIX):
        source = frame_source(
            _within_window(_parquet_on_server(runtime.spark, origin), options),
            options,
            origin,
            PARQUET,
        )
    elif (table := open_table(runtime.spark, origin)) is not None:
        table = _within_window(table, options)
        source = from_its_files(
            runtime, table, frame_source(table, options, origin, "a table"), options
        )
    else:
        source, is_pruned = _open_files(runtime, origin, options, skips_old)
    if options.where and not (source.tested or is_pruned or "_metadata" in options.where):
        raise CofollowError(
            f"{source.name}: --where cannot be applied: it names none of the columns "
            f"{listed(source.selection.names)}. A name with spaces or signs goes in backticks.",
            "usage",
        )
    return source


def open_table(spark: SparkSession, location: str) -> DataFrame | None:
    """None if the location is plain files."""
    if location.startswith(TABLE_PREFIX):
        name = location.removeprefix(TABLE_PREFIX)
        with suppress(*SPARK_ERRORS):  # Spark keeps a table's list of files
            if not spark.catalog.isCached(name):
                spark.catalog.refreshTable(name)
        try:
            return strict_reader(spark).table(name)
        except PySparkException as error:
            raise CofollowError(f"{location}: {first_line(error)}", "missing_input") from None
    folder = resolve(spark, location)
    kind = table_kind(folder)
    return (
        None
        if kind in (None, "streaming")
        else _load(spark, location, str(kind), [literal(folder)])
    )


def list_files(spark: SparkSession, location: str) -> list[DataFile]:
    root = resolve(spark, location)
    if table_kind(root) != "streaming":
        return data_files(root, location)
    # Spark keeps to the log of a streaming job's folder, whatever the files hold.
    committed = {
        unquote(one.rpartition("/")[2]) for one in spark.read.text(literal(root)).inputFiles()
    }
    found = (DataFile(path, path, size, time) for path, size, time in sorted(files_under(root)))
    return [file for file in found if file.path.rpartition("/")[2] in committed]


def _parquet_on_server(spark: SparkSession, location: str) -> DataFrame:
    try:
        frame = strict_reader(spark).parquet(location)
        names = frame.inputFiles() if frame.columns else []
    except SPARK_ERRORS as error:
        if "PATH_NOT_FOUND" in str(error):
            raise CofollowError(f"{location}: no such file or folder.", "missing_input") from None
        raise CofollowError(
            f"{location} is not Parquet, and over Spark Connect no other files are read. Read it "
            "with spark.read, and pass the DataFrame.",
            "usage",
        ) from None
    # A table's folder may hold deleted rows, and only the server could look for its log.
    for table in {re.split("/[^/]*=|/[^/]*$", name)[0] for name in names}:
        for log in ("_delta_log/*.json", ".hoodie/*", "../metadata/*.metadata.json"):
            with suppress(*SPARK_ERRORS):
                if spark.read.text(f"{table}/{log}").inputFiles():
                    raise CofollowError(
                        f"{location} is in a table's folder. Name the table as table:NAME."
                    )
    return frame


def _open_files(
    runtime: Runtime, name: str, options: HistoryOptions, skips_old: bool
) -> tuple[Source, bool]:
    """Also whether --where names a partition column."""
    spark, condition = runtime.spark, options.condition()
    files = [file for file in list_files(spark, name) if file.size]
    keys = partition_types(files)  # of all folders, so that pruning cannot change them
    is_local = isinstance(resolve(spark, name), Path)
    is_local &= not any(file.path.endswith(HADOOP_CODECS) for file in files)
    opener: Opener = open_local
    if not is_local and any(map(is_workbook, files)):
        if not all(map(is_workbook, files)):
            raise CofollowError(f"{name} has workbooks among other files. Keep one kind there.")
        is_local, opener = True, partial(open_remote, spark)  # only the driver opens a workbook

    def own_columns(file: DataFile) -> list[str]:
        if (kind := file.path.rpartition(".")[2].lower()) in _DECODED_BY_SPARK:
            return _load(spark, name, kind, [literal(file.path)]).columns
        found = (
            inspect_local([file], options, opener)
            if is_local
            else [inspect_remote(spark, file, options)]
        )
        return [column for one in found if one for column in one.own_columns()]

    if is_pruned := bool(condition.columns(list(keys))):
        files, rest = prune_partitions(spark, name, files, options, own_columns)
        options = replace(options, where=all_of(rest))
    if files and (source := _through_spark(spark, name, files, keys, options, is_local)):
        return source, is_pruned
    if is_local:
        source = local_source(
            runtime, name, inspect_local(files, options, opener), options, skips_old
        )
    else:
        source = remote_source(spark, name, files, options)
    if options.where and (source.tested or is_pruned):
        source = filtered(spark, source, options.condition(), options)
    return source, is_pruned


def _through_spark(
    spark: SparkSession,
    name: str,
    files: list[DataFile],
    keys: dict[str, str],
    options: HistoryOptions,
    is_local: bool,
) -> Source | None:
    """For ORC, Avro, and Parquet that is remote. None leaves it to our reader."""
    kind = files[0].path.rpartition(".")[2].lower()
    if kind in _DECODED_BY_SPARK:
        return frame_source(
            _with_partitions(spark, name, kind, files, keys), options, name, kind, True
        )
    first = None if is_local else inspect_remote(spark, files[0], options)
    if not first or first.kind != PARQUET:
        return None
    try:
        frame = _with_partitions(spark, name, "parquet", files, keys)
    except CofollowError:  # the files' types differ, or one is damaged
        return None
    assert isinstance(first.form, TableColumns)
    inner = {".".join(path) for path in first.form.paths.values() if path[1:]}
    names = [one for one in first.form.selection.names if one not in inner]
    if not {*names} <= {*frame.columns} <= {*names, *keys}:
        return None
    frame = _within_window(frame.select(*(backticked(one, True) for one in names)), options)
    return replace(frame_source(frame, options, name, PARQUET, True), id_types=first.form.id_types)


def _within_window(table: DataFrame, options: HistoryOptions) -> DataFrame:
    """So that Spark skips files and row groups. The reader still makes the cut itself."""
    name = str(options.time_column)
    kind = dict(table.dtypes).get(name)
    if kind not in ("timestamp", "timestamp_ntz", "date") or not options.may_skip_by_time():
        return table
    for sign, moment in (
        (">=", options.moment(options.since)),
        ("<", options.moment(options.until)),
    ):
        if moment is not None:
            time = format_moment(moment)
            value = f"TIMESTAMP'{time}'" if kind == "timestamp" else f"TIMESTAMP_NTZ'{time[:-6]}'"
            column = backticked(name, True)
            table = table.where(f"{column} IS NULL OR {column} {sign} {value}")
    return table


def _with_partitions(
    spark: SparkSession, name: str, kind: str, files: list[DataFile], keys: dict[str, str]
) -> DataFrame:
    paths = [literal(file.path) for file in files]
    frame = _load(spark, name, kind, paths)
    own = {column.lower() for column in frame.columns}
    types = {"string": StringType(), "bigint": LongType()}
    missing = [
        StructField(key, types[kind]) for key, kind in keys.items() if key.lower() not in own
    ]
    if not missing:
        return frame
    schema = StructType([*frame.schema, *missing])
    return _load(spark, name, kind, paths, schema, basePath=re.split("/[^/]*=", paths[0])[0])


def _load(
    spark: SparkSession,
    name: str,
    kind: str,
    paths: list[str],
    schema: StructType | None = None,
    **options: str,
) -> DataFrame:
    reader = strict_reader(spark).format(kind).options(**options)
    if kind in ("parquet", "orc"):
        reader = reader.option("mergeSchema", True)
    try:
        return (reader.schema(schema) if schema else reader).load(paths if paths[1:] else paths[0])
    except SPARK_ERRORS as error:
        if kind in _NEEDS and re.search("(?i)find (the )?data source|CONFIGURE_SPARK", str(error)):
            message = f"{name} is {kind.title()}, which Spark reads only with {_NEEDS[kind]}."
            raise CofollowError(message, "usage") from None
        raise CofollowError(f"{name} cannot be read as {kind}: {first_line(error)}") from None
