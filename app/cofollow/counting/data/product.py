"""What the engine computes: filter(score(LᵀR)), for two sparse user-by-account matrices."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from cofollow.common.arrays import NOTHING, Array, to_numpy
from cofollow.counting.data.vocabulary import Vocabulary
from cofollow.data.ids import IdSet
from cofollow.data.segments import Segments
from cofollow.data.shard import FOLLOWS, Layer, Shard
from cofollow.data.steps import in_order
from cofollow.data.values import NO_OWNER, OWNER
from cofollow.kernels.caps import Cap
from cofollow.kernels.cells import Cells
from cofollow.kernels.csr import Csr
from cofollow.kernels.keys import hash64
from cofollow.kernels.scores import ONE_POPULATION, RIDGE, Populations, Scorer
from cofollow.spark.dataset import Shared


@dataclass(frozen=True)
class Query:
    """A product as a command asks for it, before a threshold says which accounts are in it."""

    left: str = FOLLOWS  # the layer whose accounts are the rows
    right: str = FOLLOWS  # and the columns
    score: str = "count"
    alpha: float = 0
    beta: float = 0
    min_count: int = 1
    min_score: float = -math.inf
    seen_from: Literal["row", "column", "either"] = "row"  # for the score that must reach the floor
    top: int | None = None  # the length of each row's list, if lists are wanted
    wanted_rows: Shared[IdSet] | None = None
    allowed_columns: Shared[IdSet] | None = None
    exclude_followed: bool = False  # leave out what a row's account follows as a user
    category_rule: str | None = None  # keep the pairs "across" categories, or those "within" one
    max_per_category: int | None = None
    significance: float | None = None  # a false discovery rate
    sums_weights: bool = False  # for rp3 beside another score
    user_exponent: float | None = None  # of a user's weight, where it is not alpha
    steps: int = 0  # with order: how far after a row's account a column's may come
    min_users: int = 1  # where baskets or sessions are counted
    is_helper: bool = False  # counted only to filter another product
    by_owner: bool = False  # count the users of those, with a basket taken as two steps
    carries_owners: bool = False  # whether a basket has its user's key in place of a weight
    needs_reach: bool = False  # whether the lists' lengths decide a later cost, and are surveyed
    needs_whole_users: bool = False  # whether a task must see all that its rows' users follow

    def needing_users(self, has_owners: bool) -> "Query":
        """A pair's count is never below its users, and without owners it is its users."""
        least = max(self.min_count, self.min_users)
        return replace(self, min_count=least, min_users=self.min_users if has_owners else 1)

    @property
    def is_lean(self) -> bool:
        """Whether a task needs arrays only for its own stripes of the accounts."""
        return not (self.has_filters or self.needs_reach or self.steps or self.needs_whole_users)

    @property
    def has_filters(self) -> bool:
        """Those of `filters`, which must see every cell."""
        by_category = self.category_rule or self.max_per_category
        return bool(self.significance or by_category or self.min_users > 1)

    @property
    def is_symmetric(self) -> bool:
        """Then an account is no neighbour of itself."""
        return self.left == self.right

    @property
    def is_mutual(self) -> bool:
        """Whether a with b is also b with a."""
        return self.is_symmetric and not self.steps

    @property
    def has_one_matrix(self) -> bool:
        return self.is_symmetric and self.allowed_columns is None

    @property
    def is_triangular(self) -> bool:
        """Whether the cells below the diagonal are enough."""
        is_whole = self.top is None and self.wanted_rows is None and not self.needs_whole_users
        return self.has_one_matrix and is_whole and not self.steps

    @property
    def is_weighted(self) -> bool:
        """Whether cells also sum a weight for each user."""
        return self.score in ("rp3", RIDGE) or self.sums_weights or self.carries_owners


class Neighbors(NamedTuple):
    """Whole neighbour lists, best first, by ID index."""

    account: Array
    rank: Array
    neighbor: Array
    score: Array
    counts: Array

    def narrowed(self) -> "Neighbors":
        """For the cache."""
        account, rank, neighbor, counts = (
            one.astype(np.int32, copy=False) for one in (*self[:3], self.counts)
        )
        return Neighbors(account, rank, neighbor, self.score, counts)


CellFilter = Callable[[Cells], Array]  # which cells to keep, given by ID index


class Operands(NamedTuple):
    """One shard after the followed filter. Accounts are popularity indexes."""

    left: Csr
    right: Csr
    degrees: Array  # what each user's weight comes from; empty unless users are weighted
    own_row: Array  # each user's row as an account, or -1; empty unless follows are excluded


@dataclass(frozen=True)
class Side:
    """One matrix of a product: the `size` most followed accounts of one layer."""

    layer: str
    broadcast: Shared[Vocabulary]
    size: int

    @property
    def vocabulary(self) -> Vocabulary:
        return self.broadcast.value

    def indexes(self, accounts: IdSet) -> Array:
        return self.vocabulary.find_popular(accounts, self.size)

    def filtered(self, shard: Shard, allowed: Shared[IdSet] | None = None) -> Csr:
        """The followed filter."""
        return shard.matrix(self.layer).renumbered(self._kept(shard, allowed))

    def filtered_events(self, shard: Shard, allowed: Shared[IdSet] | None = None) -> Layer:
        """The same, for sequences. Events keep their steps."""
        return shard.layer(in_order(self.layer)).renumbered(self._kept(shard, allowed))

    def _kept(self, shard: Shard, allowed: Shared[IdSet] | None) -> Array:
        indexes = self.indexes(shard.accounts)
        if allowed is not None:
            indexes[allowed.value.find(shard.accounts) < 0] = -1
        return indexes


@dataclass(frozen=True)
class Product:
    """A query with its qualifying accounts and its scorer: all that a task needs to count."""

    query: Query
    left: Side
    right: Side
    scorer: Scorer
    filters: tuple[CellFilter, ...] = ()  # see `filters`
    categories: Shared[Array] | None = None  # by ID index: of the columns, and then of the rows
    segments: Segments | None = None
    by_segment: Populations = ONE_POPULATION

    @classmethod
    def of(
        cls, query: Query, qualifying: Mapping[str, Shared[Vocabulary]], users: int
    ) -> "Product":
        def side(layer: str) -> Side:
            # No count exceeds an account's followers.
            size = np.count_nonzero(qualifying[layer].value.followers >= query.min_count)
            return Side(layer, qualifying[layer], int(size))

        scorer = Scorer.named(query.score, users, query.alpha, query.beta)
        return cls(query, side(query.left), side(query.right), scorer)

    def in_segments(self, segments: Segments | None, users: Array) -> "Product":
        """`users` is by segment."""
        return replace(self, segments=segments, by_segment=Populations(users, np.zeros(len(users))))

    def segments_of(self, side: Side, accounts: Array | slice = slice(None)) -> Array:
        """By ID index. Without segments, all are in the first."""
        if self.segments is None:
            return np.zeros_like(side.vocabulary.followers[accounts])
        return self.segments.segment_of(to_numpy(side.vocabulary.ids)[accounts])

    def populations(self, rows: Array) -> Populations:
        """What the scores of some rows rest on, by their ID indexes."""
        if self.segments is None:
            return ONE_POPULATION
        return self.by_segment.take(self.segments_of(self.left, rows))

    @property
    def asks_about_each_cell(self) -> bool:
        """Then no kernel may rank lists by itself, as it skips most cells."""
        return bool(self.filters or self.query.max_per_category)

    def cap(self) -> Cap:
        """On the categories in each list."""
        return Cap.of(
            self.query.max_per_category, self.categories.value if self.categories else None
        )

    def rows(self, stripe: int = 0, stripes: int = 1) -> Array:
        if self.query.wanted_rows is None:
            return np.arange(stripe, self.left.size, stripes)
        rows = self.left.indexes(self.query.wanted_rows.value)
        return np.sort(rows[(rows >= 0) & (rows % stripes == stripe)]).astype(np.int64)

    def widths(self, rows: Array) -> Array:
        """How many columns each row needs."""
        return rows if self.query.is_triangular else np.full(len(rows), self.right.size)

    def operands(self, shard: Shard) -> Operands:
        query = self.query
        right = self.right.filtered(shard, query.allowed_columns)
        left = right if query.has_one_matrix else self.left.filtered(shard)
        degrees = own_row = NOTHING
        if query.carries_owners:  # a guest's basket is a user of its own
            owners = shard.layer(OWNER).values[OWNER]
            degrees = hash64(np.where(owners == NO_OWNER, ~hash64(shard.users.keys), owners))
        elif query.is_weighted:
            degrees = shard.matrix(query.left).lengths()
            if not query.is_symmetric:
                degrees *= shard.matrix(query.right).lengths()
        if query.exclude_followed:
            own_row = self.left.indexes(shard.users)
        return Operands(left, right, degrees, own_row)

    def weights(self, degrees: Array) -> Array:
        """Across two layers, a user's degree is the geometric mean of the two."""
        query = self.query
        if query.carries_owners:
            return degrees
        exponent = query.alpha if query.user_exponent is None else query.user_exponent
        if not query.is_symmetric:
            exponent /= 2
        highest = int(degrees.max(initial=0))
        if highest < len(degrees):  # many users share few degrees
            return self.scorer.user_weights(np.maximum(np.arange(highest + 1), 1), exponent)[
                degrees
            ]
        return self.scorer.user_weights(np.maximum(degrees, 1), exponent)

    def filtered(self, cells: Cells) -> Cells:
        """Turn a plan's cells into a result's, by ID index. Every filter of pairs applies here.

        Before this, `operands` and `rows` have left out the accounts that are not wanted, and the
        plan has given a count of 0 to a pair that is followed. Lists with no filter but the floors
        are ranked by kernels that hold to those themselves, and skip most cells.
        """
        query = self.query
        kept = cells.counts >= query.min_count
        if query.is_symmetric:
            kept &= cells.row != cells.column
        cells = cells if kept.all() else cells.where(kept)
        cells = cells._replace(
            row=self.left.vocabulary.by_popularity[cells.row],
            column=self.right.vocabulary.by_popularity[cells.column],
        )
        if query.min_score > -math.inf:
            cells = cells.where(self.scores(cells) >= query.min_score)
        for keeps in self.filters:
            cells = cells.where(keeps(cells))
        return cells

    def followers(self, cells: Cells) -> tuple[Array, Array]:
        left, right = self.left.vocabulary, self.right.vocabulary
        return left.followers[cells.row], right.followers[cells.column]

    def scores(self, cells: Cells) -> Array:
        a, b = self.followers(cells)
        ways = {"row": [(a, b)], "column": [(b, a)], "either": [(a, b), (b, a)]}
        figures = cells.weight, self.populations(cells.row)
        scores = [
            self.scorer.of(cells.counts, *way, *figures) for way in ways[self.query.seen_from]
        ]
        return np.maximum(*scores) if scores[1:] else scores[0]
