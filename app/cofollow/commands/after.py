"""`after`: what comes after each account."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from cofollow.commands.listing import Listing
from cofollow.commands.result import Result, check_order
from cofollow.counting.data.product import Query
from cofollow.kernels.scores import NEXT
from cofollow.options.counting import OrderedScores
from cofollow.options.reading import HistoryOptions, OrderOptions
from cofollow.pipeline import Counted
from cofollow.reading.inputs import Inputs


@dataclass(frozen=True, kw_only=True)
class After(Listing, OrderOptions):
    """The `top` accounts that come after each: `account, rank, neighbor, score, count, reason`."""

    name = "after"
    purpose = "list what comes after each account"
    example = "orders.csv out/after --time-column time --within 30d"
    common = (
        "user_column",
        "account_column",
        "time_column",
        "top",
        "within",
        "min_count",
        "names",
        "format",
        "overwrite",
    )
    refused = ("basket_column", "baskets_per_user")
    formats = ("parquet", "csv", "jsonl")

    score: OrderedScores = (NEXT,)

    @classmethod
    def offered(cls, name: str, choices: tuple[str, ...]) -> tuple[str, ...]:
        return ("auto", "blocks") if name == "plan" else super().offered(name, choices)

    def needing_order(self) -> list[str]:
        return [self.name]

    def conflicts(self) -> Iterator[str]:
        yield from super().conflicts()
        yield from self.with_order(self.name, self.scores())

    def reading(self) -> HistoryOptions:
        return self.part(HistoryOptions, sequence=True)

    def query(self, inputs: Inputs) -> Query:
        return replace(super().query(inputs), steps=self.steps)

    def finish(self, counted: Counted) -> Result:
        check_order(counted)
        return super().finish(counted)
