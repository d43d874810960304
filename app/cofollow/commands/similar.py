"""`similar`: each account's best neighbours."""

from cofollow.commands.base import POWERS
from cofollow.commands.listing import Listing
from cofollow.kernels.scores import RIDGE, SCORES

# By these, two rare accounts that one user happens to share would come first.
_RATIOS = ("cosine", "jaccard", "overlap", "confidence", "lift", "npmi")


class Similar(Listing):
    """Each account's best `top` neighbours: `account, rank, neighbor, score, count, reason`."""

    name = "similar"
    purpose = "list each account's best neighbours"
    example = "orders.csv out/similar --basket-column order_id --score llr --min-count 3"
    common = (
        "basket_column",
        "top",
        "score",
        "min_count",
        "min_followers",
        "names",
        "format",
        "overwrite",
    )
    formats = ("parquet", "csv", "sqlite", "jsonl", "mahout")
    has_ridge = True
    takes = (*Listing.takes, *POWERS, "significance")
    defaults = {"score": ("cosine",)}
    helps = {
        "score": f"how to score a pair: {', '.join(SCORES)}, {RIDGE}",
        "min_count": "keep the pairs that at least N users or baskets share (default 2 for "
        f"{', '.join(_RATIOS)}, and otherwise 1)",
    }

    def count_floor(self) -> int:
        return self.scoring.min_count or (2 if self.scores()[0] in _RATIOS else 1)
