"""`similar`: each account's best neighbours."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

from cofollow.commands.listing import Listing
from cofollow.commands.pairing import UnorderedPairing
from cofollow.options.counting import LARGEST_COUNT, Scores
from cofollow.options.kinds import Int

# By these, two rare accounts that one user happens to share would come first.
_RATIOS = ("cosine", "jaccard", "overlap", "confidence", "lift", "npmi")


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
    min_count: Annotated[
        int | None,
        Int(
            "keep the pairs that at least N users or baskets share (default 2 for "
            f"{', '.join(_RATIOS)}, and otherwise 1)",
            1,
            LARGEST_COUNT,
        ),
    ] = None

    def count_floor(self) -> int:
        return self.min_count or (2 if self.scores()[0] in _RATIOS else 1)

    def recorded(self) -> dict[str, object]:
        return super().recorded() | {"min_count": self.count_floor()}

    def conflicts(self) -> Iterator[str]:
        yield from super().conflicts()
        if self.exclude_followed and self.session_gap:
            yield "--exclude-followed cannot go with --session-gap, as a session is no account."
