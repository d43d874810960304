"""What a DataFrame reads. On classic Spark, only the private plan tells."""

import io
import re
from collections.abc import Iterator
from contextlib import redirect_stdout
from itertools import islice
from typing import Any
from urllib.parse import unquote

from pyspark.sql import DataFrame

from cofollow.spark.internals import jvm
from cofollow.spark.kind import is_connect

_HARMLESS_OPTIONS = {"path", "paths", "mergeschema"}  # others may leave out files, or change values


def plan_sources(frame: DataFrame) -> Iterator[tuple[str, str]]:
    """Each "table", "path" and "schema" that a frame reads, behind any views and subqueries."""
    if is_connect(frame):
        yield from _told_sources(frame)
        return
    plan = frame._jdf.queryExecution().analyzed()
    for part in [plan, *_each(plan.subqueriesAll())]:
        for leaf in _each(part.collectLeaves()):
            kind = leaf.getClass().getSimpleName()
            if kind == "LogicalRelation":
                yield from (("table", one.qualifiedName()) for one in _each(leaf.catalogTable()))
                if leaf.relation().getClass().getSimpleName() == "HadoopFsRelation":
                    roots = leaf.relation().location().rootPaths()
                    yield from (("path", root.toString()) for root in _each(roots))
            elif kind == "HiveTableRelation":
                yield "table", leaf.tableMeta().qualifiedName()
                hadoop = jvm(frame.sparkSession.sparkContext).org.apache.hadoop
                yield "path", hadoop.fs.Path(leaf.tableMeta().location()).toString()
            elif kind == "DataSourceV2Relation":
                yield "table", leaf.table().name()
                if location := leaf.table().properties().get("location"):
                    yield "path", location
            elif kind == "LogicalRDD":
                yield "schema", leaf.schema().json()
                yield from (("path", path) for path in _scanned_files(leaf.rdd()))


def bare_parquet(frame: DataFrame) -> tuple[list[str], dict[str, str]] | None:
    """Its files, and each column's name in them, if its plan is plain columns of plain Parquet.

    Nothing else will do: Delta and Iceberg have deletes, and a platform may have row policies.
    """
    plan = frame._jdf.queryExecution().optimizedPlan()
    columns = plan.output()
    if _is(plan, "catalyst.plans.logical.Project"):
        columns, plan = plan.projectList(), plan.child()
    if not _is(plan, "execution.datasources.LogicalRelation") or plan.isStreaming():
        return None
    relation = plan.relation()
    is_bare = (
        _is(relation, "execution.datasources.HadoopFsRelation")
        and _is(relation.fileFormat(), "execution.datasources.parquet.ParquetFileFormat")
        and _is(relation.location(), "execution.datasources.InMemoryFileIndex")
        and relation.partitionSchema().isEmpty()
        and {one.lower() for one in _each(relation.options().keys())} <= _HARMLESS_OPTIONS
        and "parquet.field.id" not in plan.schema().json()
    )
    if not is_bare:
        return None
    stored = {one.exprId().id(): one.name() for one in _each(plan.output())}
    own = [one.child() if _is(one, "catalyst.expressions.Alias") else one for one in _each(columns)]
    if not all(_is(one, "catalyst.expressions.AttributeReference") for one in own):
        return None
    names = dict(zip(frame.columns, (stored[one.exprId().id()] for one in own), strict=True))
    return list(map(unquote, relation.location().inputFiles())), names


def _is(value: Any, kind: str) -> bool:
    """Of just that class, as a table format may extend it."""
    return bool(value.getClass().getName() == f"org.apache.spark.sql.{kind}")


def _scanned_files(records: Any) -> Iterator[str]:
    pending = [records]
    while pending:
        one = pending.pop()
        if one.getClass().getSimpleName() == "FileScanRDD":
            for partition in islice(_each(one.filePartitions()), 20):
                yield partition.files()[0].toPath().toString()
        pending += [dependency.rdd() for dependency in _each(one.dependencies())]


def _told_sources(frame: DataFrame) -> Iterator[tuple[str, str]]:
    """What a Connect server says of a frame's plan."""
    with redirect_stdout(io.StringIO()) as plan:
        frame.explain(extended=True)
    yield from (
        ("table", name) for name in re.findall(r"SubqueryAlias (\S+\.\S+)", plan.getvalue())
    )
    yield from (("path", unquote(path)) for path in frame.inputFiles())
    yield "schema", frame.schema.json()


def _each(values: Any) -> Iterator[Any]:
    """Of a Scala collection or option."""
    remaining = values.iterator()
    while remaining.hasNext():
        yield remaining.next()
