"""Read a DataFrame: the caller's own, a catalog's table, or files that Spark decodes."""

import re
from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from cofollow.common.errors import CofollowError
from cofollow.options.reading import HistoryOptions
from cofollow.reading.rows.columns import FILTER, ORDER_OF_LINE
from cofollow.reading.rows.read_stats import ReadStats
from cofollow.reading.rows.row_checks import RawRows
from cofollow.reading.rows.spellings import is_text
from cofollow.reading.rows.table_columns import TableColumns, refuse_text_options, table_columns
from cofollow.reading.sources.filling_down import fillable, filling_frame
from cofollow.reading.sources.filtering import filtered
from cofollow.reading.sources.source import Source
from cofollow.spark.frames import batches_of
from cofollow.spark.internals import to_arrow_type
from cofollow.where.comparing import ISO_DATE, Comparer, analysed, in_utc
from cofollow.where.condition import KEPT, Condition, Use, all_of, backticked, sql_text
from cofollow.where.judge import verdict

_PROBED_ROWS = 1000
# A null anywhere among these kinds of node leaves a comparison null.
_STRICT = "and or not paren eq neq lt lte gt gte in between like ilike regexplike neg".split()
_STRICT += "column identifier literal boolean cast datatype".split()


class _ForWorkers(Exception):
    """A column holds times in a spelling that Spark may not read as we do."""


def frame_source(
    frame: DataFrame, options: HistoryOptions, name: str, kind: str, count_filtered: bool = False
) -> Source:
    """--where goes to the frame's own source, unless the rows left out are to be counted."""
    refuse_text_options(options, name)
    table, spark = table_columns(arrow_schema(frame), options, name), frame.sparkSession
    if any(frame.columns.count(path[0]) > 1 for path in table.paths.values()):
        raise CofollowError(f"{name} has two columns of one name. Select the two that you mean.")
    sql_of = {r: ".".join(backticked(one, True) for one in path) for r, path in table.paths.items()}

    types = {role.removeprefix(FILTER): kind for role, kind in table.tested.items()}
    missing = table.selection.missing_by_name(options)
    stored = {one: _blanked(sql_of[FILTER + one], types[one], missing[one]) for one in types}
    frame, filled_down = _filled_down(frame, table, sql_of, stored)
    sql_of.pop(ORDER_OF_LINE, None)

    def as_time(use: Use) -> None:
        """Text such as 2024-05-01 sorts as its dates do, and a table can skip files by it."""
        column = F.expr(stored[use.column])
        if all(one.kind == "text" and re.fullmatch(ISO_DATE, one.content) for one in use.values):
            first = frame.select(column).where(column.isNotNull()).head(_PROBED_ROWS)
            if all(re.fullmatch(ISO_DATE, str(row[0])) for row in first):
                return
        raise _ForWorkers

    comparer = Comparer(
        types, lambda one: backticked(f"{one} as stored"), as_time, options.time_format
    )
    here, for_workers = [], []
    for part in options.condition().conjuncts() if options.where else ():
        try:
            here.append(comparer.sql(part))
        except _ForWorkers:
            for_workers.append(part)
    if for_workers and count_filtered:
        here, for_workers = [], [options.condition()]
    roles = [role for role in sql_of if for_workers or not role.startswith(FILTER)]
    # `mapInArrow` trips on dots in names, so columns go by number.
    chosen = {f"cofollow_{at}": F.expr(sql_of[role]) for at, role in enumerate(roles)}
    if sql := all_of(here) or "":
        tested = {f"{one} as stored": F.expr(own) for one, own in stored.items()}
        # Outside plain comparisons, the condition names a column as the user wrote it.
        for use in options.condition().uses(list(types)):
            column, *inner = table.paths[FILTER + use.column]
            own = in_utc(stored[use.column], types[use.column], options.condition())
            if (
                use.role in ("argument", "other")
                and not inner
                and own != sql_of[FILTER + use.column]
            ):
                tested[column] = F.expr(own)
        tested |= {f"{one} as read": F.expr(sql_of[FILTER + one]) for one in types}
        both = frame.withColumns(chosen | tested)
        if count_filtered:
            roles.append(KEPT)
            rows = analysed(name, lambda: both.select(*chosen, verdict(sql).alias(KEPT)))
        else:
            skipping = all_of([*here, *filter(None, map(_for_skipping, here))]) or sql
            rows = analysed(name, lambda: both.where(skipping).select(*chosen))
    else:
        rows = frame.select(*(column.alias(alias) for alias, column in chosen.items()))
    batches = batches_of(rows)

    def parse(own: Iterable[pa.RecordBatch], stats: ReadStats) -> Iterator[RawRows]:
        return (RawRows(dict(zip(roles, one.columns, strict=True)), name, True) for one in own)

    source = Source(
        name,
        f"{kind}: {table.describe()}",
        table.selection,
        not table.selection.has_users(),
        lambda _: (batches, parse),
        table.id_types,
        table.tested,
        counts_filtered=count_filtered,
        filled_down=filled_down,
    )
    rest = all_of(for_workers)
    return filtered(spark, source, Condition(rest), options) if rest else source


def arrow_schema(frame: DataFrame) -> pa.Schema:
    return pa.schema([(field.name, to_arrow_type(field.dataType)) for field in frame.schema])


def _filled_down(
    frame: DataFrame, table: TableColumns, sql_of: dict[str, str], stored: dict[str, str]
) -> tuple[DataFrame, frozenset[str]]:
    """Also the roles that were. `stored` is each tested column, with its missing values as null."""
    values = {}
    for role in fillable(table.selection):
        (column, *inner), kind = table.paths[role], table.tested[role]
        if not (inner or pa.types.is_nested(kind)) and frame.schema[column].nullable:
            sql = stored[role.removeprefix(FILTER)]
            values[role] = F.expr(f"nullif({sql}, '')" if is_text(kind) else sql)
    filled = filling_frame(frame, F.expr(sql_of[ORDER_OF_LINE]), values) if values else {}
    for role, value in filled.items():
        frame = frame.withColumn(table.paths[role][0], value)
    return frame, frozenset(filled)


def _for_skipping(sql: str) -> str | None:
    """A source can skip files only by a bare column. A part that no null can meet implies this."""
    part = Condition(sql)
    if any(node.key not in _STRICT for node in part.tree.walk()):
        return None
    uses = part.uses([name[0] for name in part.names if name[0].endswith(" as stored")])
    return part.replaced({u.span: backticked(re.sub("stored$", "read", u.column)) for u in uses})


def _blanked(sql: str, kind: pa.DataType, missing: Sequence[str]) -> str:
    if pa.types.is_integer(kind):
        values = [one for one in missing if re.fullmatch(r"0|-?[1-9]\d*", one)]
    else:
        values = [sql_text(one) for one in missing if is_text(kind)]
    return f"IF({sql} IN ({', '.join(values)}), NULL, {sql})" if values else sql
