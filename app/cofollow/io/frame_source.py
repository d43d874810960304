"""Read a DataFrame: the caller's own, a catalog's table, or files that Spark decodes."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import pyarrow as pa
from py4j.protocol import Py4JJavaError
from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from cofollow.errors import CofollowError
from cofollow.io.columns import FILTER
from cofollow.io.read_stats import ReadStats
from cofollow.io.rows import KEPT, RawRows
from cofollow.io.source import Source
from cofollow.io.tables import refuse_text_options, table_columns
from cofollow.options.reading import ReadingOptions
from cofollow.spark.frames import batches_of
from cofollow.spark.internals import to_arrow_type


def frame_source(
    frame: DataFrame, options: ReadingOptions, name: str, kind: str, count_filtered: bool = False
) -> Source:
    """--where goes to the frame's own source, unless the rows left out are to be counted."""
    refuse_text_options(options, name)
    schema = pa.schema([(field.name, to_arrow_type(field.dataType)) for field in frame.schema])
    table = table_columns(schema, replace(options, where=None), name)
    named = {r: column for r, column in table.selection.named().items() if FILTER not in r}
    if any(frame.columns.count(column) > 1 for column in named.values()):
        raise CofollowError(f"{name} has two columns of one name. Select the two that you mean.")
    chosen = {role: column_named(column) for role, column in named.items()}
    with checking_condition(name):
        if options.where and count_filtered:
            chosen[KEPT] = meets(options.where)
        elif options.where:
            frame = frame.where(options.where)
        batches = batches_of(frame.select(*by_position(chosen.values())))
    roles = list(chosen)

    def parse(own: Iterable[pa.RecordBatch], stats: ReadStats) -> Iterator[RawRows]:
        return (RawRows(dict(zip(roles, one.columns, strict=True)), name, True) for one in own)

    description, baskets = f"{kind}: {table.describe()}", "user" not in named
    return Source(
        name, description, table.selection, baskets, lambda _: (batches, parse), table.id_types
    )


def column_named(name: str) -> Column:
    return F.col("`" + name.replace("`", "``") + "`")


def by_position(columns: Iterable[Column]) -> list[Column]:
    """`mapInArrow` trips on dots in names."""
    return [column.alias(f"column{at}") for at, column in enumerate(columns)]


def meets(condition: str) -> Column:
    return F.when(F.expr(condition), True).otherwise(False)


@contextmanager
def checking_condition(name: str) -> Iterator[None]:
    try:
        yield
    except AnalysisException as error:
        cause = str(error).strip().splitlines()[0].split(" SQLSTATE")[0]
        raise CofollowError(f"{name}: --where cannot be applied: {cause}", "usage") from None


@contextmanager
def evaluating_condition(name: str, condition: str | None) -> Iterator[None]:
    """A value can fail where its column passed, as when text is compared with a number."""
    try:
        yield
    except (Py4JJavaError, PySparkException) as error:
        cause = re.search(r"\[(CAST_INVALID_INPUT|DIVIDE_BY_ZERO)\] (.*?\.)\s", str(error))
        if not (condition and cause):
            raise
        raise CofollowError(f"{name}: --where cannot be applied: {cause[2]}") from None
