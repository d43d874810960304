"""Suggestions from a stored run's lists, for one user at a time and without Spark."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from cofollow.common.arrays import NOTHING, Array
from cofollow.common.errors import CofollowError
from cofollow.data.events import WEIGHT, EventRules
from cofollow.data.shard import FOLLOWS, Layer
from cofollow.data.steps import OrderRules
from cofollow.data.values import ORDER
from cofollow.kernels.caps import POPULAR, Cap, Caps, shortlist, walk
from cofollow.kernels.csr import Csr
from cofollow.kernels.filling import FILLER_SCORE, Fillers
from cofollow.kernels.heaps import Entries, Heaps, account_and_cause, offer_all
from cofollow.kernels.scores import Scorer
from cofollow.kernels.summing import NO_WEIGHTS, NeighborLists, Users, Workspace, offer_candidates
from cofollow.models.recommending.blending import AGAIN, OwnEntries, Rates, RepeatScores, blend
from cofollow.models.recommending.ranked_lists import Id, RankedLists


class Suggestion(NamedTuple):
    account: Id
    score: float
    because: Id | None  # None for a filler
    account_name: str | None  # None where the run has no names
    because_name: str | None


class Request(NamedTuple):
    """The keywords of `StoredRun.suggest`."""

    top: int
    exclude: Sequence[str]
    fill: bool
    repeats: bool
    max_per_because: int | None


class Server:
    """It calls the kernels of `recommend`. A list is put into their form when it is first used."""

    def __init__(
        self,
        lists: RankedLists,
        accounts: pa.Table,
        candidates: pa.ChunkedArray | None,
        scorer: Scorer,
        in_order: bool,
        length: int | None,
    ) -> None:
        """`length` is that of a full list."""
        self._length, self._share_cut_off = length, scorer.share_cut_off(length)
        self._lists, self._candidates, self._in_order = lists, candidates, in_order
        self._accounts = accounts.sort_by("account")
        self._ids: list[Id] = self._accounts["account"].to_pylist()
        self._index_of = {str(one): at for at, one in enumerate(self._ids)}
        self._unit = scorer.sum_unit(len(self._ids))
        self._rates = Rates.stored_in(self._accounts)
        self._as_bestsellers = self._rates.as_bestsellers() if self._rates else NOTHING
        self._entries: dict[Id, tuple[Array, Array]] = {}
        self._idle: list[tuple[Workspace, Array]] = []  # what no thread is using

    def suggest(self, steps: Sequence[Sequence[str]], asked: Request) -> list[Suggestion]:
        """`steps` are the user's, oldest first."""
        if asked.repeats and not self._rates:
            raise CofollowError("repeats needs a run that was made with --repeats.", "usage")
        rates, history = self._rates if asked.repeats else None, self._history(steps, asked.repeats)
        owners, weights, scale = self._owners(history)
        barred = self._indexes(asked.exclude)
        known = _row(sorted({*self._indexes(history), *barred}))
        totals = np.zeros(len(known.items) if rates else 0)
        user = Users(_row(range(len(owners))), weights, known, totals, np.array([-1]))
        lists, length = self._summable(owners), min(asked.top, len(self._ids))
        best, caps = Heaps.empty(1, length), self._caps(owners, asked)
        space, marks = self._idle.pop() if self._idle else self._room()
        if caps:
            found = shortlist(user, lists, space, caps, length, Entries.none())
        else:
            offer_candidates(user, lists, space, best)
        if rates:
            own = self._own_entries(user, history, barred)
            related = found if caps else best.entries()
            found = blend(related, np.array([scale]), own, 0, RepeatScores.of(rates, 1))
            best, scale = Heaps.empty(1, length), 1.0
        if caps:
            walk(found, caps, best)
        elif rates:
            offer_all(best, *found)
        if asked.fill and rates:
            bestsellers = Fillers(self._bestsellers, Cap.of(None), marks)
            bestsellers.compete(best, self._as_bestsellers, _row(barred), user.own_account)
        elif asked.fill:
            Fillers(self._popular, Cap.of(None), marks).fill(best, known, user.own_account)
        self._idle.append((space, marks))
        _, _, scores, keys = best.ranked(0, 1)
        scores = np.where(scores <= FILLER_SCORE, 0, scores) * scale
        entries = (one.tolist() for one in (*account_and_cause(keys), scores))
        return [self._named(owners, *entry) for entry in zip(*entries, strict=True)]

    def _history(self, steps: Sequence[Sequence[str]], repeats: bool) -> dict[str, float]:
        """Each account's weight, as `recommend` works it out."""
        rows = sorted((one, number) for number, step in enumerate(steps) for one in step)
        distinct = {one: 1.0 for one, _ in rows}
        if not (rows and (self._in_order or repeats)):
            return distinct
        numbers = {one: number for number, one in enumerate(distinct)}
        follows = _row([numbers[one] for one, _ in rows])
        rules = EventRules(order=OrderRules(1) if self._in_order else None, repeats=repeats)
        weighed = rules.weighed(Layer(follows, {ORDER: np.array([step for _, step in rows])}))
        return dict(zip(distinct, weighed[FOLLOWS].values[WEIGHT].tolist(), strict=True))

    def _owners(self, history: dict[str, float]) -> tuple[list[Id], Array, float]:
        """The accounts that have a list, in order of ID, with their weights and their unit."""
        weights = {self._lists.owner(one): weight for one, weight in history.items()}
        owners = sorted(one for one in weights if one is not None)
        if all(weight == 1 for weight in history.values()) or not owners:
            return owners, NO_WEIGHTS, 1.0
        highest = max(weights[one] for one in owners)
        return owners, np.array([weights[one] for one in owners]) / highest, highest

    def _indexes(self, spellings: Iterable[str]) -> list[int]:
        return [self._index_of[one] for one in spellings if one in self._index_of]

    def _caps(self, owners: list[Id], asked: Request) -> Caps | None:
        if not asked.max_per_because:
            return None
        causes = np.arange(len(owners))
        if asked.repeats:  # what the user has is its own cause, and so that of its list
            width = len(self._ids)
            of_lists = [self._index_of.get(str(one), width + at) for at, one in enumerate(owners)]
            causes = np.append(np.array(of_lists, np.int64), np.arange(width))
        return Caps(Cap.of(None), Cap.of(asked.max_per_because, causes), len(owners))

    def _own_entries(self, user: Users, history: dict[str, float], barred: list[int]) -> OwnEntries:
        """What the user has, and may be suggested."""
        accounts = user.known.items
        kept = np.flatnonzero(self._is_allowed[accounts] & ~np.isin(accounts, barred))
        weights = np.array([history[str(self._ids[one])] for one in accounts[kept].tolist()])
        none = np.zeros(len(kept), np.int64)
        return OwnEntries(none, accounts[kept], user.known_totals[kept], none == 0, weights, none)

    def _summable(self, owners: list[Id]) -> NeighborLists:
        for owner in owners:
            if owner not in self._entries:
                neighbors, scores, counts = (
                    one.to_numpy() for one in self._lists.columns(str(owner))
                )
                own = counts > 0  # a filler is no neighbour
                columns = [self._index_of[str(one)] for one in neighbors[own].tolist()]
                cut_off = self._share_cut_off * scores[-1] * (len(columns) == self._length)
                amounts = np.rint((scores[own] - cut_off) / self._unit).astype(np.int64)
                self._entries[owner] = np.array(columns, np.uint32), amounts
        found = [(np.empty(0, np.uint32), NOTHING), *map(self._entries.__getitem__, owners)]
        ends = np.cumsum([len(columns) for columns, _ in found])
        joined = (np.concatenate(column) for column in zip(*found, strict=True))
        spans = np.column_stack((ends[:-1], ends[1:]))
        return NeighborLists(spans, next(joined), next(joined), self._unit, 0, 1)

    def _room(self) -> tuple[Workspace, Array]:
        return Workspace.of(len(self._ids)), np.zeros(len(self._ids) + 1, np.bool_)

    def _named(self, owners: list[Id], account: int, cause: int, score: float) -> Suggestion:
        own = {POPULAR: None, AGAIN: self._ids[account]}
        because = own[cause] if cause in own else owners[cause]
        of_cause = None if because is None else self._index_of.get(str(because))
        names = (None if at is None else self._names[at] for at in (account, of_cause))
        return Suggestion(self._ids[account], score, because, *names)

    @cached_property
    def _is_allowed(self) -> Array:
        is_allowed = np.full(len(self._ids), self._candidates is None)
        if self._candidates is not None:
            is_allowed[self._indexes(map(str, self._candidates.unique().to_pylist()))] = True
        return is_allowed

    @cached_property
    def _popular(self) -> Array:
        order = np.argsort(-self._accounts["followers"].to_numpy(), kind="stable")
        return order[self._is_allowed[order]]

    @cached_property
    def _bestsellers(self) -> Array:
        assert self._rates
        order = self._rates.bestsellers()
        return order[self._is_allowed[order]]

    @cached_property
    def _names(self) -> list[str | None]:
        has_names = "account_name" in self._accounts.column_names
        return self._accounts["account_name"].to_pylist() if has_names else [None] * len(self._ids)


def _row(items: Sequence[int]) -> Csr:
    return Csr(np.array([0, len(items)]), np.array(items, np.uint32))
