"""`similar`: each account's best neighbours."""

from collections.abc import Iterator

from cofollow.commands.base import POWERS
from cofollow.commands.listing import Listing
from cofollow.counting.plans.plan import ProblemSize
from cofollow.kernels.scores import RIDGE, SCORES
from cofollow.models.catalog import catalog_bytes, with_room_for
from cofollow.reading.inputs import Inputs, Origin
from cofollow.spark.runtime import Runtime

# By these, two rare accounts that one user happens to share would come first.
_RATIOS = ("cosine", "jaccard", "overlap", "confidence", "lift", "npmi")


class Similar(Listing):
    """List each account's best neighbours: the accounts that share most of its users.

    Returns:
        The table `similar`: `account, rank, neighbor, score, count, reason`.
    """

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
    takes = (*Listing.takes, *POWERS, "significance", "catalog", "order_column")
    defaults = {"score": ("cosine",)}
    helps = {
        **Listing.helps,
        "score": f"how to score a pair: {', '.join(SCORES)}, {RIDGE}",
        "min_count": "keep the pairs that at least N users or baskets share (default 2 for "
        f"{', '.join(_RATIOS)}, and otherwise 1)",
    }

    def conflicts(self) -> Iterator[str]:
        yield from super().conflicts()
        if self.reading.order_column is not None and not self.listing.repeats:
            yield "similar uses --order-column only for --repeats. For what comes next, run after."
        if self.lookups.catalog is not None and self.listing.exclude_followed:
            yield "--catalog could add what an account follows, against --exclude-followed."

    def inputs(self, runtime: Runtime, origin: Origin) -> Inputs:
        inputs = super().inputs(runtime, origin)
        if inputs.lookups.catalog is not None:
            return with_room_for(inputs.lookups.catalog, inputs)
        return inputs

    def broadcasts(self, inputs: Inputs, size: ProblemSize) -> list[int]:
        sizes = super().broadcasts(inputs, size)
        catalog, names = inputs.lookups.catalog, inputs.lookups.names
        if catalog is not None and names is not None:
            sizes.append(catalog_bytes(catalog, names))
        return sizes

    def count_floor(self) -> int:
        return self.scoring.min_count or (2 if self.scores()[0] in _RATIOS else 1)
