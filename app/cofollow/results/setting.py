"""Everything that steps 1 to 3 settle, as the commands' last steps need it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark import RDD, Broadcast

from cofollow.counting.planner import Plan
from cofollow.counting.request import Request
from cofollow.kernels.jit import Array
from cofollow.kernels.scores import Scorer
from cofollow.options import Options
from cofollow.reading import ids
from cofollow.reading.follows import Follows
from cofollow.reading.lookups import Names
from cofollow.results.highlights import Highlights
from cofollow.spark.job import Job
from cofollow.threshold.choice import Threshold
from cofollow.threshold.followers import Followers

Columns = dict[str, pa.Array | Array]


@dataclass(frozen=True)
class Setting:
    job: Job
    options: Options
    follows: Follows
    followers: Followers
    threshold: Threshold
    request: Request
    names: Broadcast[Names] | None
    only_users: Broadcast[pa.Array] | None
    highlights: Highlights
    warnings: list[str] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)  # the command's own, for run.json

    @property
    def plan(self) -> Plan:
        return self.threshold.chosen.plan

    def scorer(self, name: str) -> Scorer:
        return Scorer.named(name, self.followers.users, self.options.alpha, self.options.beta)

    def fixed_point_unit(self, terms: int) -> float:
        """The finest power of two in which so many scores add up within 64 bits."""
        return float(2.0 ** (int(self.request.scorer.largest() * terms).bit_length() - 62))

    def table(
        self, name: str, blocks: RDD[Any], fields: dict[str, Any], fill: Callable[[Any], Columns]
    ) -> "ResultTable":
        """In `fields`, "account" and "user" stand for the types of those IDs."""
        id_types = {"account": self.follows.account_type, "user": self.follows.user_type}
        namable = ("account",) if self.follows.separate_ids else ("account", "user")
        named = [column for column, kind in fields.items() if self.names and str(kind) in namable]
        schema = pa.schema(
            [(column, id_types.get(kind, kind)) for column, kind in fields.items()]
            + [(f"{column}_name", pa.string()) for column in named]
        )
        names = self.names

        def to_batch(block: Any) -> pa.RecordBatch:
            columns = {
                column: ids.to_arrow(values) if isinstance(values, np.ndarray) else values
                for column, values in fill(block).items()
            }
            if names:
                columns |= {f"{column}_name": names.value.of(columns[column]) for column in named}
            arrays = [as_type(columns[column.name], column.type) for column in schema]
            return pa.RecordBatch.from_arrays(arrays, schema=schema)

        def to_batches(own_blocks: Iterable[Any]) -> Iterator[pa.RecordBatch]:
            return filter(len, map(to_batch, own_blocks))

        return ResultTable(name, schema, blocks.mapPartitions(to_batches), to_batch)


@dataclass(frozen=True)
class ResultTable:
    name: str
    schema: pa.Schema
    batches: RDD[pa.RecordBatch]
    to_batch: Callable[[Any], pa.RecordBatch]  # for a block that the driver holds


def as_type(values: pa.Array, kind: pa.DataType) -> pa.Array:
    if pa.types.is_decimal(kind):  # Arrow refuses to cast integers to a narrow decimal
        values = values.cast(ids.TEXT)
    return values.cast(kind)
