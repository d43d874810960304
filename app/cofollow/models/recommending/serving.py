"""A stored run's lists in memory, and suggestions from them for one user at a time."""

from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from cofollow.common.arrays import NOTHING, Array
from cofollow.common.contents import LIST_COLUMNS
from cofollow.data.events import step_weights
from cofollow.kernels.caps import Cap, Caps, shortlist, walk
from cofollow.kernels.csr import Csr
from cofollow.kernels.filling import POPULAR, Fillers
from cofollow.kernels.heaps import Entries, Heaps, account_and_cause
from cofollow.kernels.scores import Scorer
from cofollow.kernels.summing import NO_WEIGHTS, NeighborLists, Users, Workspace, offer_candidates

Id = str | int
_KEPT_LISTS = 10_000


class Neighbor(NamedTuple):
    account: Id
    score: float
    common: int  # the users who follow both


class Suggestion(NamedTuple):
    account: Id
    score: float
    because: Id | None  # None for a filler
    account_name: str | None  # None where the run has no names
    because_name: str | None


class RankedLists:
    """The rows of `similar`, with each list in one piece, best first."""

    def __init__(self, table: pa.Table) -> None:
        if not _is_in_order(table):
            table = table.sort_by([("account", "ascending"), ("rank", "ascending")])
        firsts = np.flatnonzero(table["rank"].to_numpy() == 1)
        owners = table["account"].take(firsts).to_pylist()
        bounds = np.append(firsts, len(table)).tolist()
        self._columns = [table[name] for name in LIST_COLUMNS[2:]]
        self._spans = dict(
            zip(map(str, owners), zip(owners, bounds, bounds[1:], strict=False), strict=True)
        )

    def owner(self, spelling: str) -> Id | None:
        return self._spans[spelling][0] if spelling in self._spans else None

    def columns(self, spelling: str) -> list[pa.ChunkedArray]:
        _, start, stop = self._spans.get(spelling, (None, 0, 0))
        return [column.slice(start, stop - start) for column in self._columns]

    def neighbors(self, spelling: str) -> list[Neighbor]:
        return list(map(Neighbor, *(column.to_pylist() for column in self.columns(spelling))))


class FetchedLists(RankedLists):
    """For a result of any size, each list is fetched when it is first wanted."""

    def __init__(self, fetch: Callable[[str], pa.Table]) -> None:
        self._fetched = lru_cache(_KEPT_LISTS)(lambda spelling: RankedLists(fetch(spelling)))

    def owner(self, spelling: str) -> Id | None:
        return self._fetched(spelling).owner(spelling)

    def columns(self, spelling: str) -> list[pa.ChunkedArray]:
        return self._fetched(spelling).columns(spelling)


class Server:
    """It calls the kernels of `recommend`. A list is put into their form when it is first used."""

    def __init__(
        self,
        lists: RankedLists,
        accounts: pa.Table,
        candidates: pa.ChunkedArray | None,
        scorer: Scorer,
        in_order: bool,
    ) -> None:
        self._lists, self._candidates, self._in_order = lists, candidates, in_order
        self._accounts = accounts.sort_by("account")
        self._ids: list[Id] = self._accounts["account"].to_pylist()
        self._index_of = {str(one): at for at, one in enumerate(self._ids)}
        self._unit = scorer.sum_unit(len(self._ids))
        self._entries: dict[Id, tuple[Array, Array]] = {}
        self._idle: list[tuple[Workspace, Array]] = []  # what no thread is using

    def suggest(
        self, given: Sequence[str], top: int, exclude: Sequence[str], fill: bool, most: int | None
    ) -> list[Suggestion]:
        owners, weights, scale = self._history(given)
        known = [self._index_of[one] for one in (*given, *exclude) if one in self._index_of]
        history, lists = _row(range(len(owners))), self._summable(owners)
        user = Users(history, weights, _row(known), NO_WEIGHTS, np.array([-1]))
        best = Heaps.empty(1, min(top, len(self._ids)))
        space, marks = self._idle.pop() if self._idle else self._room()
        if most:
            caps = Caps(Cap.of(None), Cap.of(most, np.arange(len(owners))), len(owners))
            length = best.scores.shape[1]
            walk(shortlist(user, lists, space, caps, length, Entries.none()), caps, best)
        else:
            offer_candidates(user, lists, space, best)
        if fill:
            Fillers(self._popular, Cap.of(None), marks).fill(best, user.known, user.own_account)
        self._idle.append((space, marks))
        _, _, totals, keys = best.ranked(0, 1)
        accounts, causes = (one.tolist() for one in account_and_cause(keys))
        return [
            self._named(at, 0.0, None)
            if cause == POPULAR
            else self._named(at, total, owners[cause])
            for at, total, cause in zip(accounts, (totals * scale).tolist(), causes, strict=True)
        ]

    def _history(self, given: Sequence[str]) -> tuple[list[Id], Array, float]:
        """The accounts that have a list, in order of ID, with their weights and their unit."""
        weights: dict[Id, float] = {}
        for back, weight in enumerate(step_weights(np.arange(len(given))).tolist(), 1):
            if (owner := self._lists.owner(given[-back])) is not None:
                weights[owner] = weights.get(owner, 0) + weight
        owners = sorted(weights)
        if not (self._in_order and owners):
            return owners, NO_WEIGHTS, 1.0
        highest = max(weights.values())
        return owners, np.array([weights[one] for one in owners]) / highest, highest

    def _summable(self, owners: list[Id]) -> NeighborLists:
        for owner in owners:
            if owner not in self._entries:
                neighbors, scores, counts = (
                    one.to_numpy() for one in self._lists.columns(str(owner))
                )
                own = counts > 0  # a filler is no neighbour
                columns = [self._index_of[str(one)] for one in neighbors[own].tolist()]
                amounts = np.rint(scores[own] / self._unit).astype(np.int64)
                self._entries[owner] = np.array(columns, np.uint32), amounts
        found = [(np.empty(0, np.uint32), NOTHING), *map(self._entries.__getitem__, owners)]
        ends = np.cumsum([len(columns) for columns, _ in found])
        joined = (np.concatenate(column) for column in zip(*found, strict=True))
        spans = np.column_stack((ends[:-1], ends[1:]))
        return NeighborLists(spans, next(joined), next(joined), self._unit, 0, 1)

    def _room(self) -> tuple[Workspace, Array]:
        return Workspace.of(len(self._ids)), np.zeros(len(self._ids) + 1, np.bool_)

    def _named(self, account: int, score: float, because: Id | None) -> Suggestion:
        cause = None if because is None else self._index_of.get(str(because))
        names = (None if at is None else self._names[at] for at in (account, cause))
        return Suggestion(self._ids[account], score, because, *names)

    @cached_property
    def _popular(self) -> Array:
        order = np.argsort(-self._accounts["followers"].to_numpy(), kind="stable")
        if self._candidates is None:
            return order
        allowed = [self._index_of[str(one)] for one in self._candidates.unique().to_pylist()]
        return order[np.isin(order, allowed)]

    @cached_property
    def _names(self) -> list[str | None]:
        has_names = "account_name" in self._accounts.column_names
        return self._accounts["account_name"].to_pylist() if has_names else [None] * len(self._ids)


def ranked_pairs(pairs: pa.Table, users: int, is_ordered: bool) -> pa.Table:
    """The rows of `pairs` as lists, by llr."""
    import pyarrow.compute as pc

    counts = (pairs[name].to_numpy() for name in ("count", "followers_a", "followers_b"))
    scores, names = (
        Scorer.named("llr", users).of(*counts),
        ["account", "neighbor", "score", "count"],
    )
    ways = ["ab"] if is_ordered else ["ab", "ba"]
    table = pa.concat_tables(
        pa.table([pairs[f"account_{a}"], pairs[f"account_{b}"], scores, pairs["count"]], names)
        for a, b in map(tuple, ways)
    )
    order = [("account", "ascending"), ("score", "descending"), ("count", "descending")]
    table = table.sort_by([*order, ("neighbor", "ascending")])
    return table.append_column(
        "rank", pa.array(_ranks(pc.rank(table["account"], tiebreaker="min")))
    )


def _ranks(firsts: pa.Array) -> Array:
    return np.arange(len(firsts)) + 2 - firsts.to_numpy().astype(np.int64)


def _is_in_order(table: pa.Table) -> bool:
    """A run writes its lists so. A copy made by another tool may not."""
    import pyarrow.compute as pc

    ranks, accounts = table["rank"].to_numpy(), table["account"]
    goes_on = (np.diff(ranks) == 1) & pc.equal(accounts[1:], accounts[:-1]).to_numpy()
    return bool((ranks[:1] == 1).all() and (goes_on | (ranks[1:] == 1)).all())


def _row(items: Sequence[int]) -> Csr:
    return Csr(np.array([0, len(items)]), np.array(items, np.uint32))
