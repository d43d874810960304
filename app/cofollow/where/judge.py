"""One condition over columns of Arrow, judged here if it is plain, and otherwise by Spark."""

from collections.abc import Mapping
from functools import cache

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from cofollow.common.day_order import DayOrder
from cofollow.spark.arrow_types import spark_type
from cofollow.where.comparing import INSTANT, Comparer, in_utc, refusal
from cofollow.where.condition import KEPT, Condition, Use, backticked
from cofollow.where.plain import plain_test

# What untyped text is, if all its values match. 007 is a code, not a number.
TYPES = {
    "BIGINT": r"^(0|-?[1-9]\d{0,17})$",
    "DECIMAL(38)": r"^(0|-?[1-9]\d{0,37})$",
    "DOUBLE": r"^[-+]?((0|[1-9]\d*)(\.\d*)?|\.\d+)([eE][-+]?\d+)?$",
    "BOOLEAN": r"(?i)^(true|false)$",
    "TIMESTAMP": r"^(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4})([ T]\d\d?:\d\d.*)?$",
}


class Judge:
    """One condition over some columns, which are named in lower case."""

    def __init__(
        self,
        condition: Condition,
        types: Mapping[str, pa.DataType | None],
        time_formats: Mapping[str, str | None],
    ) -> None:
        self.condition, self.types, self.time_formats = condition, dict(types), time_formats
        self.times: list[str] = []  # the columns that are also read as times
        spelling = next(iter(time_formats.values()), None)
        comparer = Comparer(
            types, lambda name: backticked(f"{name} as stored"), self._as_time, spelling
        )
        self.sql, self._plain_test = comparer.sql(condition), plain_test(condition, comparer)
        uses = condition.uses(list(types))
        self.as_numbers = {
            use.column for use in uses if any(v.kind == "number" for v in use.values)
        }
        self.in_functions = {use.column for use in uses if use.role == "argument"}
        # Those of which only the values can tell the type.
        self.open = {use.column for use in uses if comparer.needs_type(use)}
        if condition.nodes("select"):
            self.open = {name for name, kind in types.items() if kind is None}
        self.casts = {
            name: in_utc(backticked(f"{name} as stored"), kind, condition)
            for name, kind in types.items()
        }

    @property
    def is_plain(self) -> bool:
        return self._plain_test is not None

    def plain_verdicts(
        self, columns: Mapping[str, pa.Array], month_first: bool, order: DayOrder
    ) -> pa.Array:
        """Raises `NotPlain` where Spark must judge after all."""
        assert self._plain_test

        @cache
        def as_times(name: str) -> pa.Array:
            return self._as_times(name, columns[name], month_first, order).cast(pa.int64())

        return self._plain_test.verdicts(columns, as_times)

    def fitting_types(self, columns: Mapping[str, pa.Array]) -> set[tuple[str, str]]:
        """Each open column, with each type that all these values of it fit."""
        import pyarrow.compute as pc

        texts = {name: columns[name].unique() for name in self.open}
        return {
            (name, kind)
            for name, text in texts.items()
            for kind, pattern in TYPES.items()
            if pc.all(pc.match_substring_regex(text, pattern), min_count=0).as_py()
        }

    def settle_types(self, fitting: set[tuple[str, str]]) -> None:
        for name in sorted(self.open):
            kind = next((kind for kind in TYPES if (name, kind) in fitting), "STRING")
            if kind != "TIMESTAMP":
                self.casts[name] = f"CAST({backticked(f'{name} as stored')} AS {kind})"
            elif name not in self.in_functions:  # which may want its spelling
                self.casts[name] = in_utc(self._parsed(name, False), INSTANT, self.condition)

    def schema(self) -> pa.Schema:
        stored = {
            f"{name} as stored": spark_type(kind or pa.string())
            for name, kind in self.types.items()
        }
        kinds = [*stored.values(), *[INSTANT] * len(self.times)]
        return pa.schema([(f"column{at}", kind) for at, kind in enumerate(kinds)])

    def with_times(
        self, columns: Mapping[str, pa.Array], month_first: bool, order: DayOrder
    ) -> list[pa.Array]:
        """The columns of `schema`."""
        times = [self._as_times(name, columns[name], month_first, order) for name in self.times]
        return [*columns.values(), *times]

    def _as_times(
        self, name: str, column: pa.Array, month_first: bool, order: DayOrder
    ) -> pa.Array:
        from cofollow.common.times import NO_TIME, read_times  # Arrow's compute is slow to import

        spelling = self.time_formats.get(name)
        times = read_times(column, spelling, month_first, order)
        if order.day_first_misses:  # then a second reading settles it
            other_way = read_times(column, spelling, not month_first, DayOrder())
            times = np.where(times == NO_TIME, other_way, times)
        return pa.array(times, INSTANT, mask=times == NO_TIME)

    def judged(self, frame: DataFrame, *carried: str) -> DataFrame:
        """Some columns of a frame that has those of `schema`, and whether the condition holds."""
        names = [f"{name} as stored" for name in self.types] + [f"{n} as time" for n in self.times]
        kept = [F.col(backticked(name)) for name in carried]
        own = [F.col(f"column{at}").alias(name) for at, name in enumerate(names)]
        typed = [F.expr(self.casts[name]).alias(name) for name in self.types]
        frame = frame.select(*kept, *own).select("*", *typed)
        return frame.select(*kept, verdict(self.sql).alias(KEPT))

    def _as_time(self, use: Use) -> str:
        return self._parsed(use.column, use.role == "equality")

    def _parsed(self, name: str, for_equality: bool) -> str:
        """What is no time is unequal to every time, and an error in any other comparison."""
        self.times += [name] * (name not in self.times)
        time, stored = (backticked(f"{name} as {form}") for form in ("time", "stored"))
        unequal = f"IF({stored} IS NULL, NULL, TIMESTAMP_LTZ'0001-01-02')"
        return f"coalesce({time}, {unequal if for_equality else refusal(stored, 'TIMESTAMP')})"


def verdict(sql: str) -> Column:
    """True, false or null. A condition that is no boolean is refused."""
    return F.expr(sql) & F.lit(True)
