"""--score ridge: share the credit among each account's neighbours.

Stage 4 counts long lists. They are shuffled once, and every task solves some of them against all.

1. G(a, b) is the sum of d^-0.5 over the users who have both, and G(a, a) over those who have a.
2. An account keeps its best 500 pairs by G(a, b) / b^0.25, so no list is longer. A
   pair that neither of its accounts keeps counts as 0, and so does one that a filter drops.
3. Let N be its best 100 of those by G(a, b) / sqrt(G(b, b)). It solves (G + P) w = G(N, a) over N.
   The penalty P of b is G(b, b), plus 30 times the mean weight of a follow.
4. The weight of b is w (G(b, b) / G(a, a))^0.7, or 0 if that is negative.
5. Those weights are averaged with the 500 values of G(a, b), scaled to the same sum. The values
   count 0.2 + 20/f times as much, where f is G(a, a) in mean weights.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from cofollow.common.arrays import Allocate, Array
from cofollow.counting.data.product import Neighbors, Product, Query
from cofollow.counting.data.totals import add_up, adding_disk
from cofollow.counting.filters import categories_bytes, with_categories
from cofollow.counting.plans.plan import Plan, ProblemSize, ranked_lists
from cofollow.counting.plans.planner import PlannedProduct
from cofollow.counting.threshold.forecast import Forecast
from cofollow.data.shard import Shard
from cofollow.kernels.caps import offer_all_capped
from cofollow.kernels.csr import Csr
from cofollow.kernels.heaps import Heaps, neighbor_key, offer_all
from cofollow.kernels.packing import pack_counts, packed_bytes, unpack_counts
from cofollow.kernels.ridge import Gram, Regressions
from cofollow.kernels.scores import RIDGE, powers
from cofollow.kernels.work import row_reach
from cofollow.pipeline import Counted, Step
from cofollow.spark.dataset import Dataset, Shared
from cofollow.spark.measure import begin_phase
from cofollow.spark.replicated import Replicated, Stripe, Striping
from cofollow.spark.runtime import Runtime, on_disk

MOST_COUNTED = 500  # neighbours of each account, whatever length is asked for
MOST_SOLVED = 100
_USER_EXPONENT = 0.5
_PENALTY = 30  # in follows of the mean weight
_POPULARITY_POWER = 0.7
_PLAIN_ODDS, _FEW_FOLLOWERS = 0.2, 20
_ENTRY_BYTES = 8
_ENTRIES_FOR_A_TASK = 50_000


def as_counted(query: Query) -> Query:
    """The lists that stage 4 must count for a query. A solve needs its neighbours' lists too."""
    if query.score != RIDGE:
        return query
    return replace(
        query,
        top=MOST_COUNTED,
        user_exponent=_USER_EXPONENT,
        min_score=-math.inf,
        wanted_rows=None,
        max_per_category=None,
        needs_reach=True,
    )


@dataclass(frozen=True)
class Ridge(Step):
    """Turn the first query's lists, which were counted by `as_counted`, into the ones asked for."""

    asked: Query

    def forecast(self, before: Forecast) -> Forecast:
        plan, runtime = before.plans[0], before.runtime
        size, partitioning, lists = (
            plan.size,
            _Partitioning.of(plan.size, runtime),
            _lists_bytes(plan, runtime),
        )
        diagonal = runtime.broadcast_bytes(8 * size.all_accounts + 500)
        diagonal += adding_disk(size.shards, size.all_accounts, size.all_follows)
        after = before.shuffling(lists).writing(diagonal)
        if self._lacks_categories():
            after = after.writing(runtime.broadcast_bytes(categories_bytes(size) + 500))
        readers = partitioning.striping.readers(partitioning.tasks, runtime.executors)
        return replace(
            after.fetching("solving", lists * readers * min(partitioning.striping.stripes, 2)),
            rows=[min(size.most_results, size.rows * (self.asked.top or 1)), *before.rows[1:]],
            phase="solving",
            solved=0 if size.list_entries is None else size.most_results,
        )

    def run(self, counted: Counted) -> Counted:
        planned, categories = counted.planned[0], counted.inputs.lookups.categories
        if categories and self._lacks_categories():
            planned = with_categories(planned, categories)
        planned = replace(planned, product=replace(planned.product, query=self.asked))
        lists = _solved(counted.planned[0], planned.product, counted.pairs[0])
        return replace(
            counted, planned=[planned, *counted.planned[1:]], pairs=[lists, *counted.pairs[1:]]
        )

    def _lacks_categories(self) -> bool:
        """A cap needs them, and the counting had none unless a rule did too."""
        return bool(self.asked.max_per_category and not self.asked.category_rule)


def _lists_bytes(plan: Plan, runtime: Runtime) -> int:
    size, entries = plan.size, plan.size.most_results
    length = min(size.query.top or 1, size.columns)
    pieces = (
        plan.cost.tasks
        + 2 * size.rows * length // size.batch
        + _Partitioning.of(size, runtime).striping.tasks
    )
    counts = packed_bytes(entries, size.increments)
    return on_disk(_ENTRY_BYTES * (entries + size.rows) + counts, 2 * pieces)


def _solved(
    planned: PlannedProduct, asked: Product, lists: Dataset[Neighbors]
) -> Dataset[Neighbors]:
    runtime, partitioning = planned.runtime, _Partitioning.of(planned.plan.size, planned.runtime)
    if not (planned.product.left.size and lists.tasks):
        return lists
    solver = _Solver(asked, runtime.broadcast(_diagonal(planned)), partitioning)
    tasks = lists.tasks
    pieces = lists.map_tasks(lambda task, own: solver.pieces(task, tasks, own))
    shuffled = Replicated.of(pieces, partitioning.striping, runtime)
    begin_phase("solving")
    # With several stripes there is a first round, in which each task picks out its own lists.
    return shuffled.read_in(
        partitioning.tasks, solver.solve_task, min(partitioning.striping.stripes, 2)
    )


def _diagonal(planned: PlannedProduct) -> Array:
    """G(a, a), by ID index."""
    product = planned.product

    def weigh(shard: Shard) -> Array:
        follows, accounts = shard.matrix(product.left.layer), product.left.vocabulary
        sums = np.zeros(len(accounts) + 1, np.int64)  # the last takes the accounts left out
        weights = product.weights(follows.lengths())
        sums[accounts.find(shard.accounts)] = row_reach(follows, weights, len(shard.accounts))
        return sums[:-1]

    size, length = planned.plan.size, len(product.left.vocabulary)
    sums = add_up(planned.shards.map(weigh), size.shards, length, planned.runtime)
    return sums * product.scorer.weight_unit


class _Partitioning(NamedTuple):
    """How the lists and the solving are divided among tasks."""

    striping: Striping  # of whole lists
    room: int  # for a stripe's entries
    tasks: int
    batch: int

    @classmethod
    def of(cls, size: ProblemSize, runtime: Runtime) -> "_Partitioning":
        entries = size.most_results
        striping = Striping.fitting(entries * _ENTRY_BYTES, size.rows, runtime)
        stripes = striping.stripes
        tasks = min(size.cores, entries / _ENTRIES_FOR_A_TASK)
        if stripes > 1:  # then a task holds all its regressions from one stripe to the next
            members = min(entries, size.rows * MOST_SOLVED)
            held = 2 * MOST_SOLVED * members + _ENTRY_BYTES * entries
            tasks = max(tasks, held / (size.memory / 2))
        room = min(entries, 2 * entries // stripes)
        return cls(striping, room, size.whole_rounds(tasks), size.batch)


class _Piece(NamedTuple):
    """Some whole lists."""

    number: int  # which settles its stripe and its task
    accounts: Array
    lengths: Array
    neighbors: Array
    shared: Array
    counts: bytes

    def rows(self) -> Array:
        return np.repeat(np.arange(len(self.lengths)), self.lengths)


@dataclass(frozen=True)
class _Solver:
    """One task's work: it solves its own lists, looking up their neighbours' lists."""

    product: Product
    diagonal: Shared[Array]
    partitioning: _Partitioning

    def pieces(
        self, task: int, tasks: int, blocks: Iterable[Neighbors]
    ) -> Iterator[tuple[int, _Piece]]:
        stripes, scorer = self.partitioning.striping.stripes, self.product.scorer
        followers = self.product.left.vocabulary.followers
        of_row, of_column = powers(followers, scorer.alpha), powers(followers, scorer.beta)
        for turn, block in enumerate(one for one in blocks if len(one.rank)):
            number, firsts = turn * tasks + task, np.flatnonzero(block.rank == 1)
            shared = block.score * (of_row[block.account] * of_column[block.neighbor])
            piece = _Piece(
                number,
                block.account[firsts].astype(np.int32),
                np.diff(firsts, append=len(shared)).astype(np.int32),
                block.neighbor.astype(np.uint32),
                shared.astype(np.float32),
                pack_counts(block.counts - 1),
            )
            yield number % stripes, piece

    def solve_task(self, task: int, stripes: Iterator[Stripe[_Piece]]) -> Iterator[Neighbors]:
        partitioning, count = self.partitioning, self.partitioning.striping.stripes
        weigher = _Weigher(self.product, self.diagonal.value, partitioning.batch)

        def own(pieces: Iterable[_Piece]) -> list[_Piece]:
            return [one for one in pieces if one.number % partitioning.tasks == task]

        if count == 1:
            gram, pieces = next(stripes).unpacked(self._joined)
            for piece in own(pieces):
                chosen, regressions = weigher.nearest(piece)
                regressions.gather(gram)
                yield from weigher.lists(piece, chosen, regressions)
            return
        pieces = [piece for stripe in islice(stripes, count) for piece in own(stripe.pieces)]
        nearest = list(map(weigher.nearest, pieces))
        for stripe in stripes:
            gram = stripe.unpacked(self._joined)[0]
            for _, regressions in nearest:
                regressions.gather(gram)
            del gram  # before the next stripe arrives
        for piece, found in zip(pieces, nearest, strict=True):
            yield from weigher.lists(piece, *found)

    def _joined(self, pieces: Iterable[_Piece], empty: Allocate) -> tuple[Gram, list[_Piece]]:
        """Also the pieces again, as views. Pages that are never written cost nothing."""
        spans, views, stop = np.zeros((len(self.diagonal.value), 2), np.int64), [], 0
        neighbors, shared = (
            empty(self.partitioning.room, kind) for kind in (np.uint32, np.float32)
        )
        for piece in pieces:
            start, stop = stop, stop + len(piece.neighbors)
            if stop > len(neighbors):
                neighbors, shared = np.resize(neighbors, 2 * stop), np.resize(shared, 2 * stop)
            ends = start + np.cumsum(piece.lengths, dtype=np.int64)
            spans[piece.accounts] = np.column_stack((ends - piece.lengths, ends))
            neighbors[start:stop], shared[start:stop] = piece.neighbors, piece.shared
            views.append(piece._replace(neighbors=neighbors[start:stop], shared=shared[start:stop]))
        return Gram(spans, neighbors, shared), views


class _Weigher:
    """The recipe, for one piece at a time."""

    def __init__(self, product: Product, diagonal: Array, batch: int) -> None:
        accounts = product.left.vocabulary
        self._asked, self._diagonal, self._batch = product.query, diagonal, batch
        segments = product.segments_of(product.left)
        totals = (np.bincount(segments, one)[segments] for one in (diagonal, accounts.followers))
        self._mean_weights = next(totals) / next(totals)  # of a follow in each account's segment
        self._penalties = diagonal + _PENALTY * self._mean_weights
        self._roots, self._popularity = np.sqrt(diagonal), powers(diagonal, _POPULARITY_POWER)
        self._cap = product.cap()
        wanted = self._asked.wanted_rows
        self._is_wanted = accounts.among(wanted.value) if wanted else np.ones(len(accounts), bool)

    def nearest(self, piece: _Piece) -> tuple[Array, Regressions]:
        """The entries that are solved for: each list's best by cosine."""
        rows, is_wanted = piece.rows(), self._is_wanted[piece.accounts]
        is_chosen = (is_wanted & (piece.lengths <= MOST_SOLVED))[rows]
        at = np.flatnonzero(is_wanted[rows] & ~is_chosen)
        best = Heaps.empty(len(piece.accounts), MOST_SOLVED)
        offer_all(best, rows[at], piece.shared[at] / self._roots[piece.neighbors[at]], -at)
        is_chosen[-best.entries().keys] = True
        chosen, sizes = (
            np.flatnonzero(is_chosen),
            np.minimum(piece.lengths, MOST_SOLVED) * is_wanted,
        )
        return chosen, Regressions.over(Csr.of(sizes, piece.neighbors[chosen]))

    def lists(self, piece: _Piece, chosen: Array, regressions: Regressions) -> Iterator[Neighbors]:
        rows, members = piece.rows(), regressions.members.items
        solution = regressions.solve(
            piece.shared[chosen], self._diagonal[members], self._penalties[members]
        )
        ratios = self._popularity[members] / self._popularity[piece.accounts][rows[chosen]]
        weights = np.zeros(len(rows))
        weights[chosen] = np.maximum(solution, 0) * ratios
        # The fewer an account's followers, the more of its list goes by the plain sums.
        followers = self._diagonal[piece.accounts] / self._mean_weights[piece.accounts]
        odds = _PLAIN_ODDS + _FEW_FOLLOWERS / followers
        plain = piece.shared.astype(np.float64)
        weights += plain * (odds * np.bincount(rows, weights) / np.bincount(rows, plain))[rows]
        weights /= (1 + odds)[rows]
        # Rounded, so that neighbours with the same users tie.
        weights = np.minimum(weights, 1).astype(np.float32).astype(np.float64)
        keys = neighbor_key(piece.neighbors, unpack_counts(piece.counts) + 1)
        is_kept = (weights > 0) & (weights >= self._asked.min_score)
        at = slice(None) if is_kept.all() else is_kept
        best = Heaps.empty(len(piece.accounts), min(self._asked.top or 1, int(piece.lengths.max())))
        offer_all_capped(best, rows[at], weights[at], keys[at], self._cap)
        return ranked_lists(best, piece.accounts, self._batch)
