"""Pick the way to read an input: a DataFrame, a catalog's table, a table's folder, or files."""

import re
from dataclasses import replace
from pathlib import Path

import pyspark
from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession

from cofollow.errors import CofollowError
from cofollow.io.files import PARQUET
from cofollow.io.filtering import filtered, partition_types, prune_partitions
from cofollow.io.frame_source import frame_source
from cofollow.io.local_files import local_source
from cofollow.io.paths import TABLE_PREFIX, DataFile, data_files, literal, resolve, table_kind
from cofollow.io.remote_files import HADOOP_CODECS, inspect_remote, remote_source, strict_reader
from cofollow.io.source import Source
from cofollow.options.reading import ReadingOptions
from cofollow.spark.runtime import Runtime

_SPARK = ".".join(pyspark.__version__.split(".")[:2])
_NEEDS = {
    "delta": f"--packages io.delta:delta-spark_{_SPARK}_2.13:VERSION and Delta's two settings",
    "hudi": f"--packages org.apache.hudi:hudi-spark{_SPARK}-bundle_2.13:VERSION",
    "iceberg": f"--packages org.apache.iceberg:iceberg-spark-runtime-{_SPARK}_2.13:VERSION",
    "avro": f"--packages org.apache.spark:spark-avro_2.13:{pyspark.__version__}",
}


def open_source(runtime: Runtime, origin: str | DataFrame, options: ReadingOptions) -> Source:
    if isinstance(origin, DataFrame):
        return frame_source(origin, options, "the DataFrame", "a table")
    if (table := open_table(runtime.spark, origin)) is not None:
        return frame_source(table, options, origin, "a table")
    root = resolve(runtime.context, origin)
    files, condition = [file for file in data_files(root, origin) if file.size], options.where
    if condition:
        files, condition = prune_partitions(runtime.spark, origin, files, condition)
        options = replace(options, where=condition)
    is_local = isinstance(root, Path) and not any(f.path.endswith(HADOOP_CODECS) for f in files)
    if files and (source := _through_spark(runtime.spark, origin, files, options, is_local)):
        return source
    if is_local:
        source = local_source(runtime, origin, files, options)
    else:
        source = remote_source(runtime.spark, origin, files, options)
    return filtered(runtime.spark, source, condition) if condition else source


def open_table(spark: SparkSession, location: str) -> DataFrame | None:
    """None if the location is plain files."""
    if location.startswith(TABLE_PREFIX):
        try:
            return strict_reader(spark).table(location.removeprefix(TABLE_PREFIX))
        except PySparkException as error:
            raise CofollowError(f"{location}: {spark_cause(error)}", "missing_input") from None
    folder = resolve(spark.sparkContext, location)
    kind = table_kind(folder)
    if kind is None:
        return None
    # Spark itself keeps to the log of a streaming job's folder.
    return _load(spark, location, "parquet" if kind == "streaming" else kind, [literal(folder)])


def _through_spark(
    spark: SparkSession, name: str, files: list[DataFile], options: ReadingOptions, is_local: bool
) -> Source | None:
    """For ORC, Avro, and Parquet that is remote or filtered. None leaves it to our reader."""
    kind = files[0].path.rpartition(".")[2].lower()
    if kind in ("orc", "avro"):
        return frame_source(_with_partitions(spark, name, kind, files), options, name, kind, True)
    if is_local and not options.where:
        return None
    first = inspect_remote(spark, files[0], options)
    if not first or first.kind != PARQUET:
        return None
    try:
        frame = _with_partitions(spark, name, "parquet", files)
    except CofollowError:  # the files' types differ, or one is damaged
        return None
    names = first.form.selection.names
    if not {*names} <= {*frame.columns} <= {*names, *partition_types(files)}:
        return None
    source = frame_source(
        frame.select(*map(frame.__getitem__, _quoted(names))), options, name, PARQUET, True
    )
    return replace(source, id_types=getattr(first.form, "id_types", {}))


def _with_partitions(spark: SparkSession, name: str, kind: str, files: list[DataFile]) -> DataFrame:
    paths = [literal(file.path) for file in files]
    frame, types = _load(spark, name, kind, paths), partition_types(files)
    if not types.keys() - frame.columns:
        return frame
    # With a schema, Spark does not read account=007 as 7.
    columns = [f"`{key}` {kind}" for key, kind in types.items() if key not in frame.columns]
    schema = ", ".join([frame.schema.toDDL(), *columns])
    return _load(spark, name, kind, paths, schema, basePath=re.split("/[^/]*=", paths[0])[0])


def _load(
    spark: SparkSession, name: str, kind: str, paths: list[str], schema: str = "", **options: str
) -> DataFrame:
    reader = strict_reader(spark).format(kind).options(**options)
    if kind in ("parquet", "orc"):
        reader = reader.option("mergeSchema", True)
    try:
        return (reader.schema(schema) if schema else reader).load(paths if paths[1:] else paths[0])
    except (PySparkException, Py4JJavaError) as error:
        if kind in _NEEDS and re.search("(?i)find (the )?data source|CONFIGURE_SPARK", str(error)):
            message = f"{name} is {kind.title()}, which Spark reads only with {_NEEDS[kind]}."
            raise CofollowError(message, "usage") from None
        raise CofollowError(f"{name} cannot be read as {kind}: {spark_cause(error)}") from None


def _quoted(names: tuple[str, ...]) -> list[str]:
    return ["`" + name.replace("`", "``") + "`" for name in names]


def spark_cause(error: Exception) -> str:
    return str(getattr(error, "java_exception", error)).strip().splitlines()[0][:300]
