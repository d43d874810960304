"""`similar`: each account's best neighbours."""

from collections.abc import Iterator
from dataclasses import dataclass

from cofollow.commands.listing import Listing
from cofollow.commands.pairing import UnorderedPairing
from cofollow.options.counting import Scores


@dataclass(frozen=True, kw_only=True)
class Similar(Listing, UnorderedPairing):
    """Each account's best `top` neighbours: `account, rank, neighbor, score, count, reason`."""

    name = "similar"
    purpose = "list each account's best neighbours"
    example = "orders.csv out/similar --basket-column order_id --score llr --min-count 3"
    common = (
        "user_column",
        "account_column",
        "basket_column",
        "top",
        "score",
        "min_count",
        "min_followers",
        "names",
        "format",
        "overwrite",
    )
    formats = ("parquet", "csv", "jsonl", "mahout")

    score: Scores = ("cosine",)

    def conflicts(self) -> Iterator[str]:
        yield from super().conflicts()
        if self.exclude_followed and self.session_gap:
            yield "--exclude-followed cannot go with --session-gap, as a session is no account."
