"""Where a whole job puts its result."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

from cofollow.options.base import WRITING, Options
from cofollow.options.kinds import Choice, Real, Switch, Text


@dataclass(frozen=True, kw_only=True)
class OutputOptions(Options):
    heading = WRITING

    format: Annotated[
        str,
        Choice("the format of the result's files", ("parquet", "csv", "sqlite", "jsonl", "mahout")),
    ] = "parquet"
    xlsx: Annotated[bool, Switch("also write result.xlsx, for people who use a spreadsheet")] = (
        False
    )
    overwrite: Annotated[
        bool, Switch("replace an earlier result, once the new one is complete")
    ] = False
    fail_if_empty: Annotated[
        bool, Switch("if the result has no rows, fail and keep the earlier one")
    ] = False
    max_change: Annotated[
        float | None,
        Real(
            "if more than this share of the earlier rows would go, fail and keep them; 1 also lets "
            "an empty or much smaller result through",
            0,
            1,
        ),
    ] = None
    save_table: Annotated[
        str | None, Text("also replace this catalog table with the result", metavar="NAME")
    ] = None
    table_format: Annotated[
        str | None,
        Text(
            "the format of that table, such as delta or iceberg (default: Spark's)",
            str.lower,
            metavar="NAME",
        ),
    ] = None

    def conflicts(self) -> Iterator[str]:
        if self.given("table_format") and not self.save_table:
            yield "--table-format needs --save-table."
