"""Fill the short lists of `similar` and `after`, as those of `recommend` are filled."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from cofollow.common.arrays import NOTHING, Array, take
from cofollow.counting.data.product import Neighbors, Product, Side
from cofollow.counting.plans.plan import BATCH_CELLS
from cofollow.kernels.caps import NO_CAP, POPULAR, Cap
from cofollow.kernels.csr import Csr
from cofollow.kernels.filling import Fillers
from cofollow.kernels.heaps import LAST_INDEX, Heaps, account_and_cause, offer_all
from cofollow.spark.dataset import Dataset
from cofollow.spark.runtime import Runtime


def with_every_owner(
    lists: Dataset[Neighbors], product: Product, runtime: Runtime
) -> Dataset[tuple[Array, Neighbors]]:
    """Blocks with their accounts, and empty ones for the wanted accounts that have no list."""
    query, left = product.query, product.left.vocabulary
    lists = runtime.cache(lists)
    is_bare = (
        np.ones(len(left), bool)
        if query.wanted_rows is None
        else left.among(query.wanted_rows.value)
    )
    for owners in lists.map(lambda block: block.account[block.rank == 1]).collect():
        is_bare[owners] = False
    bare, stride = np.flatnonzero(is_bare), max(1, BATCH_CELLS // (query.top or 1))
    batches = [bare[at : at + stride] for at in range(0, len(bare), stride)]
    empty = Neighbors(NOTHING, NOTHING, NOTHING, np.empty(0), NOTHING)
    own = lists.map(lambda block: (block.account[block.rank == 1], block))
    return own.union(runtime.distribute([(owners, empty) for owners in batches], runtime.cores))


@dataclass(frozen=True)
class Padding:
    """A filler has a count and a score of 0."""

    product: Product

    def padded(self, lists: Dataset[Neighbors], runtime: Runtime) -> Dataset[Neighbors]:
        return with_every_owner(lists, self.product, runtime).map_each_task(self._pad_task)

    def _length(self) -> int:
        return max(1, min(self.product.query.top or 1, len(self.product.right.vocabulary)))

    def _pad_task(self, blocks: Iterable[tuple[Array, Neighbors]]) -> Iterator[Neighbors]:
        product, query, accounts = self.product, self.product.query, self.product.right.vocabulary
        popular, allowed = accounts.most_followed(), query.allowed_columns
        if allowed is not None:
            popular = popular[accounts.among(allowed.value)[popular]]
        numbers = product.categories.value if product.categories else None
        cap = Cap.of(query.max_per_category or NO_CAP, numbers)
        if (
            query.category_rule == "across" and not query.max_per_category
        ):  # so that fillers are pruned
            cap = Cap.of(self._length(), numbers)
        fillers = Fillers.of(popular, len(accounts), cap, len(popular) if product.segments else 1)
        groups = self._groups(product.right, fillers.popular)
        order = np.argsort(groups, kind="stable")
        fillers, groups = fillers._replace(popular=fillers.popular[order]), groups[order]
        for owners, block in blocks:
            rows = np.cumsum(block.rank == 1) - 1
            best = Heaps.empty(len(owners), self._length())
            keys = (LAST_INDEX - block.neighbor.astype(np.int64)) << 32 | np.arange(len(rows))
            offer_all(best, rows, -block.rank, keys)
            self._fill(best, owners, fillers, groups)
            row, rank, _, key = best.ranked(0, len(owners))
            neighbor, at = account_and_cause(key)
            at[at == POPULAR] = -1
            scores, counts = np.append(block.score, 0)[at], np.append(block.counts, 0)[at]
            yield Neighbors(owners[row], rank, neighbor, scores, counts)

    def _groups(self, side: Side, accounts: Array) -> Array:
        """A list is filled from its own segment, and under --category-rule within, its category."""
        product = self.product
        groups = product.segments_of(side, accounts).astype(np.int64)
        if product.query.category_rule == "within":
            return groups << 32 | self._categories(side, accounts)
        return groups

    def _categories(self, side: Side, accounts: Array) -> Array:
        assert self.product.categories
        first = len(self.product.right.vocabulary) if side is self.product.left else 0
        return self.product.categories.value[first + accounts]

    def _fill(self, best: Heaps, owners: Array, fillers: Fillers, groups: Array) -> None:
        """`groups` are those of the fillers, which are sorted by them."""
        itself, left, right = owners, self.product.left, self.product.right
        if not self.product.query.is_symmetric:  # each action numbers its accounts apart
            itself = right.vocabulary.locate(take(left.vocabulary.ids, owners))
        own = self._groups(left, owners)
        spans = np.column_stack([np.searchsorted(groups, own, side) for side in ("left", "right")])
        is_across = self.product.query.category_rule == "across"
        skipped = self._categories(left, owners) if is_across else NOTHING
        fillers.fill(best, Csr.of(np.zeros(len(owners)), NOTHING), itself, skipped, spans)
