"""The tables and folders behind a run's inputs, which it must never replace."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field

from pyspark.sql import DataFrame, SparkSession

from cofollow.spark.failures import SPARK_ERRORS
from cofollow.spark.internals import default_file_system
from cofollow.spark.plan_sources import plan_sources
from cofollow.storage.locations import TABLE_PREFIX, local_path
from cofollow.storage.paths import AnyPath, resolve, spark_name
from cofollow.where.condition import Condition

_NOTE = "cofollow_lineage"


@dataclass
class Lineage:
    tables: set[str] = field(default_factory=set)  # full names, in lower case
    locations: set[str] = field(default_factory=set)

    @classmethod
    def of(
        cls, spark: SparkSession, inputs: Iterable[object], where: str | None = None
    ) -> "Lineage":
        """What cannot be opened is left for the reader to explain."""
        found = cls()
        names = Condition(where or "").table_names()
        for given in [*inputs, *(f"{TABLE_PREFIX}{name}" for name in names)]:
            if isinstance(given, DataFrame):
                found._add(given)
            elif isinstance(given, str) and given.startswith(TABLE_PREFIX):
                with suppress(*SPARK_ERRORS):
                    found._add(spark.table(given.removeprefix(TABLE_PREFIX)))
            elif isinstance(given, str) and not default_file_system(spark):
                found.locations.add(spark_name(local_path(given) or given))
            elif isinstance(given, str):
                found.locations.add(spark_name(resolve(spark, given)))
        return found

    def paths(self, spark: SparkSession) -> list[AnyPath]:
        """Those that this process can reach."""
        return [
            resolve(spark, one)
            for one in sorted(self.locations)
            if local_path(one) or default_file_system(spark)
        ]

    def shares_files_with(self, other: "Lineage") -> bool:
        """By their names alone."""
        folders = tuple(f"{one.rstrip('/')}/" for one in other.locations)
        return any(f"{one}/".startswith(folders) for one in self.locations)

    def as_notes(self) -> dict[str, object]:
        """For a frame whose plan would not show where it comes from."""
        return {_NOTE: json.dumps([sorted(self.tables), sorted(self.locations)])}

    def _add(self, frame: DataFrame) -> None:
        for kind, value in plan_sources(frame):
            if kind == "table":
                self.tables.add(value.lower().removeprefix("spark_catalog."))
            elif kind == "path":
                self.locations.add(value)
            else:
                for column in json.loads(value)["fields"]:
                    tables, locations = json.loads(column["metadata"].get(_NOTE, "[[], []]"))
                    self.tables.update(tables)
                    self.locations.update(locations)
