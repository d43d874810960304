"""A stored run's lists in memory, each found by its account."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from cofollow.common.arrays import Array
from cofollow.common.contents import LIST_COLUMNS
from cofollow.kernels.scores import Scorer

Id = str | int
_KEPT_LISTS = 10_000


class Neighbor(NamedTuple):
    account: Id
    score: float
    common: int  # the users who follow both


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


def ranked_pairs(pairs: pa.Table, users: int, is_ordered: bool) -> pa.Table:
    """The rows of `pairs` as lists, by llr."""
    import pyarrow.compute as pc

    pairs = pairs.filter(pc.greater(pairs["count"], 0))  # a given pair may have none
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
