"""`after`: what comes after each account."""

from cofollow.commands.base import ORDER
from cofollow.commands.listing import Listing
from cofollow.kernels.scores import NEXT


class After(Listing):
    """List the accounts that users go on to after each account.

    It needs a time column or an order column.

    Returns:
        The table `after`: `account, rank, neighbor, score, count, reason`.
    """

    name = "after"
    purpose = "list what comes after each account"
    example = "orders.csv out/after --time-column time --within 30d"
    common = ("time_column", "top", "within", "min_count", "names", "format", "overwrite")
    refused = ("basket_column", "baskets_per_user", "max_basket")
    formats = ("parquet", "csv", "sqlite", "jsonl")
    takes = (*Listing.takes, *ORDER)
    defaults = {"score": (NEXT,), "min_count": 1, "sequence": True}
    helps = {
        **Listing.helps,
        "score": "how to score a pair: next, which favours what comes soon after, or count",
    }
