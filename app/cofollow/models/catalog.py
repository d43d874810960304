"""A list for every account of a catalog. One with too few neighbours borrows those of like names.

Words stand for users here, so the kernel that counts pairs compares the names too.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import pyarrow as pa

from cofollow.common.arrays import Array, take, to_numpy
from cofollow.common.errors import CofollowError
from cofollow.common.record import RunRecord
from cofollow.common.units import quoted
from cofollow.counting.data.product import Neighbors, Product, Side
from cofollow.counting.data.vocabulary import Vocabulary
from cofollow.counting.plans.plan import BATCH_CELLS, best_lists
from cofollow.counting.threshold.qualifying import most_followed
from cofollow.data import ids
from cofollow.data.ids import IdSet
from cofollow.data.interactions import IdType
from cofollow.data.labels import Labels
from cofollow.kernels.cells import count_cells
from cofollow.kernels.csr import Csr
from cofollow.kernels.user_lists import UserLists, as_positions
from cofollow.models.recommending.padding import with_every_owner
from cofollow.pipeline import Counted
from cofollow.reading.inputs import Inputs
from cofollow.spark.dataset import Dataset, Shared
from cofollow.spark.runtime import Runtime

ALIKE = -1  # the count of a borrowed entry, until it is written
MOST_OF_A_WORD = 1000  # its most followed accounts, so that the work grows as the catalog does
_SALES_POWER = 0.2
_WEIGHT_UNIT = 2.0**-20
_OWN = 2.0**40  # less its place in the block, an own entry's score: above any likeness


def with_room_for(catalog: IdSet, inputs: Inputs) -> Inputs:
    """With a type of ID that also holds those of the catalog, such as a new SKU among numbers."""
    if inputs.model.account_type.holds(catalog).all():
        return inputs
    kind, notes = IdType(ids.INTEGER, False), inputs.model.record["notes"]
    if not (fits := kind.holds(catalog)).all():
        cause = f"--catalog has the ID {quoted(str(catalog.ids()[int(np.argmin(fits))].as_py()))}"
        if inputs.options.id_type == "integer":
            raise CofollowError(f"{cause}, against --id-type integer.")
        kind, notes = IdType(pa.string(), True), [*notes, f"{cause}, so all IDs are text."]
    record = inputs.model.record | RunRecord(notes=notes)
    model = replace(inputs.model, account_type=kind, record=record)
    return replace(inputs, model=model, histories=replace(inputs.histories, account_type=kind))


def catalog_bytes(catalog: IdSet, names: Labels) -> int:
    """A bound on what `Catalog` has sent to the tasks: IDs, names, categories and bare accounts."""
    return 2 * catalog.nbytes + 32 * len(catalog) + names.most_bytes(len(catalog)) + 2000


@dataclass(frozen=True)
class Catalog:
    counted: Product
    whole: Product  # the same, with the catalog on both sides

    @classmethod
    def of(cls, counted: Counted) -> "Catalog":
        product, inputs, runtime = counted.products[0], counted.inputs, counted.runtime
        listed, excluded = inputs.lookups.catalog, inputs.lookups.excluded
        assert listed is not None
        if excluded and inputs.model.excludes_accounts:
            listed = listed.take(np.flatnonzero(excluded.value.listed.find(listed) < 0))
        allowed = runtime.broadcast(listed.without_text())
        sold = most_followed(counted.followers, inputs.target, len(listed), allowed)
        kind = ids.TEXT if inputs.model.account_type.is_text else ids.INTEGER
        followers = np.append(sold.followers, 0)[sold.find(listed)]
        accounts = Vocabulary.of(listed.ids().cast(kind), followers)
        side, numbers = Side(inputs.target, runtime.broadcast(accounts), len(accounts)), None
        if product.categories and inputs.lookups.categories:
            numbers = runtime.broadcast(np.tile(inputs.lookups.categories.numbers(accounts.ids), 2))
        return cls(product, replace(product, left=side, right=side, categories=numbers))

    def extended(
        self, lists: Dataset[Neighbors], names: Shared[Labels], runtime: Runtime
    ) -> Dataset[Neighbors]:
        """The lists come by the ID indexes of `counted`, and leave by those of `whole`."""
        counted, whole = self.counted, self.whole

        def renumbered(blocks: Iterable[Neighbors]) -> Iterator[Neighbors]:
            sides = counted.left.vocabulary, counted.right.vocabulary
            left, right = (whole.left.vocabulary.locate(one.ids) for one in sides)
            for one in blocks:
                yield one._replace(account=left[one.account], neighbor=right[one.neighbor])

        def borrow(blocks: Iterable[tuple[Array, Neighbors]]) -> Iterator[Neighbors]:
            likeness = _Likeness(whole, names.value)
            for owners, block in blocks:
                yield from likeness.extended(owners, block)

        return with_every_owner(lists.map_each_task(renumbered), whole, runtime).map_each_task(
            borrow
        )


class _Likeness:
    """The cosine of two names' words, each weighed by its rarity. Sales settle close calls."""

    def __init__(self, product: Product, names: Labels) -> None:
        accounts, allowed = product.right.vocabulary, product.query.allowed_columns
        assert allowed is not None
        self.product, size = product, len(accounts)
        self.words, width = _words(names.of(accounts.ids))
        rarity = np.log(size / np.maximum(self.words.item_counts(width), 1))
        weights = np.rint(rarity / _WEIGHT_UNIT).astype(np.int64)
        totals = np.bincount(self.words.row_of_item(), weights[self.words.items], size)
        self.factors = (1.0 + accounts.followers) ** _SALES_POWER / np.sqrt(np.maximum(totals, 1))
        popular = accounts.most_followed()
        popular = popular[accounts.among(allowed.value)[popular]]
        holders = self.words.take(popular).transposed(width)
        places = np.arange(len(holders.items)) - np.repeat(holders.starts[:-1], holders.lengths())
        is_kept = (places < MOST_OF_A_WORD) & np.repeat(weights > 0, holders.lengths())
        self.lists, self.positions = UserLists.of(
            holders.where(is_kept).renumbered(popular), weights, size
        )

    def extended(self, owners: Array, block: Neighbors) -> Iterator[Neighbors]:
        has_room = ~np.isin(owners, block.account[block.rank == self.product.query.top])
        own = block.account, block.neighbor, _OWN - np.arange(len(block.rank)), block.counts
        entries = chain([own], self._alike(owners[has_room], block))
        for found in best_lists(entries, self.product, BATCH_CELLS):
            is_own = found.counts > 0
            at = np.where(is_own, _OWN - found.score, -1).astype(np.int64)
            scores, counts = np.append(block.score, 0)[at], np.where(is_own, found.counts, ALIKE)
            yield found._replace(score=scores, counts=counts)

    def _alike(
        self, owners: Array, block: Neighbors
    ) -> Iterator[tuple[Array, Array, Array, Array]]:
        size, rule = self.product.right.size, self.product.query.category_rule
        listed = np.sort(np.append(block.account.astype(np.int64) * size + block.neighbor, size**2))
        words = as_positions(self.words.take(owners), self.positions)
        for cells in count_cells(words, self.lists, np.full(len(owners), size), 1, BATCH_CELLS):
            a, b = owners[cells.row].astype(np.int64), cells.column
            kept = (a != b) & (listed[np.searchsorted(listed, a * size + b)] != a * size + b)
            if rule and (categories := self.product.categories):
                kept &= (categories.value[a] == categories.value[b]) == (rule == "within")
            scores = cells.weight[kept] * self.factors[b[kept]]
            yield a[kept], b[kept], scores, np.zeros(len(scores), np.int64)


def _words(names: pa.Array) -> tuple[Csr, int]:
    """Each name's distinct words as numbers, and how many words there are."""
    import pyarrow.compute as pc

    # An accented letter can be stored as one character or as two.
    spelt = pc.utf8_normalize(pc.utf8_lower(names.fill_null("")), "NFD")
    split = pc.split_pattern_regex(spelt, r"[^\pL\pM\pN]+")
    words, rows = split.flatten(), to_numpy(pc.list_parent_indices(split))
    filled = np.flatnonzero(ids.text_sizes(words))
    coded = take(words, filled).dictionary_encode()
    width = len(coded.dictionary)
    keys = np.sort(rows[filled] * width + to_numpy(coded.indices))
    return Csr.from_keys(keys, len(names), width), width
