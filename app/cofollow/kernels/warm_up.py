"""Run every kernel once on a few values, so that none is compiled in the middle of a run."""

import os
from contextlib import suppress

import numpy as np

from cofollow.common.arrays import NOTHING
from cofollow.kernels import (
    caps,
    fields,
    keys,
    ordered,
    packing,
    row_keys,
    signals,
    tails,
    top,
    windows,
    work,
)
from cofollow.kernels.cells import count_cells
from cofollow.kernels.compiler import compiled_mark
from cofollow.kernels.csr import Csr, filled_rows
from cofollow.kernels.filling import Fillers
from cofollow.kernels.heaps import Entries, Heaps, offer_all
from cofollow.kernels.intersecting import Follows, add_common
from cofollow.kernels.narrowing import owners_of_cells, users_of_cells
from cofollow.kernels.offering import RowSide
from cofollow.kernels.ridge import Gram, Regressions
from cofollow.kernels.scores import ONE_POPULATION, Scorer
from cofollow.kernels.strongest import llr_above
from cofollow.kernels.summing import NeighborLists, Users, Workspace, offer_candidates
from cofollow.kernels.trees import Trees
from cofollow.kernels.user_lists import FollowerStack, UserLists, follows_of_rows


def is_compiled() -> bool:
    mark = compiled_mark()
    return mark is None or mark.exists()


def warm_up() -> None:
    """The first time, another process compiles the largest kernel meanwhile."""
    mark, helper = compiled_mark(), None
    if mark is None:  # nothing can be kept, so compile only what a run needs
        return
    follows = Csr.of(np.array([1]), np.array([0]))
    lists, positions = UserLists.of(follows, NOTHING, 1)
    stack = FollowerStack(np.array([1]))
    stack.add(follows_of_rows(follows, np.array([0]))[0], positions)
    followers = stack.followers()
    FollowerStack(np.array([1])).add_from(lists, False, np.array([0]), 1)
    if not mark.exists() and not (helper := os.fork()):
        try:
            _rank(lists, followers)
            _learn(follows)
        finally:
            os._exit(0)
    _read()
    _rearrange(follows)
    _finish(follows)
    _in_order(follows)
    [cells] = count_cells(followers, lists, np.array([1]), 1, 1)
    owners_of_cells(users_of_cells(followers, lists, cells), lists)
    if helper:
        os.waitpid(helper, 0)
    _rank(lists, followers)
    _learn(follows)
    with suppress(OSError):  # an image may hold the cache, and be read-only
        mark.touch()


def _read() -> None:
    text, span = np.frombuffer(bytearray(b"a\n"), np.uint8), (np.array([0]), np.array([1]))
    fields.split_fields(
        text, np.where(np.arange(256) == 10, fields.NEWLINE, 0).astype("u1"), False, True
    )
    fields.copy_spans(text, *span, np.array([False]))
    found, high_hashes = keys.text_keys(text, *span)
    table = keys.HashTable(np.zeros(4, np.uint32), *np.zeros((2, 2), np.int64))
    keys.assign_codes(table, 0, found, high_hashes, np.zeros(1, np.uint32), np.zeros(1, np.int64))
    keys.find_sorted(found, high_hashes, found, high_hashes)
    rows = keys.hash64(found) * 0
    row_keys.rekey(rows, 1, 0, np.array([0]), 1, rows)
    row_keys.number_users(rows, 1, True)
    row_keys.partition_keys(rows, 1, *keys.buckets_of(found, 1), 1)
    row_keys.used_accounts(rows, 1, np.array([False]))
    packing.unpack_sorted(packing.pack_sorted(rows))


def _rearrange(follows: Csr) -> None:
    zero = np.array([0])
    Csr.from_keys(follows.keys(1), 1, 1).take(zero).renumbered(zero).transposed(1)
    filled_rows(zero, 1)
    work.sum_work(follows, zero, follows, zero, 1)
    work.row_reach(follows, zero, 1)
    work.dense_counts(follows, 1)


def _finish(follows: Csr) -> None:
    zero, one, best = np.array([0]), np.array([1]), Heaps.empty(1, 1)
    regressions, shared = Regressions.over(follows), np.ones(1, np.float32)
    regressions.gather(Gram(np.zeros((1, 2), np.int64), follows.items, shared))
    regressions.solve(shared, np.ones(1), np.ones(1))
    add_common(zero, follows, Follows(follows, follows, follows, one), *np.zeros((2, 1), np.int64))
    Scorer.named("rp3", 1).of(one, one, one)
    Scorer.named("rp3", 1).user_weights(one, 1.0)
    llr_above(0, 1, ONE_POPULATION, one, (zero, one), (zero, one))
    tails.upper_tails(np.ones((1, 1)), np.ones((1, 1)), zero, zero, one)
    tails.tails_within(np.ones((1, 1)), np.ones((1, 1)), zero, zero, one, 1.0)
    lists = NeighborLists(np.zeros((1, 2), np.int64), follows.items, one, 1.0, 0, 1)
    users = Users(follows, np.empty(0), follows, np.empty(0), zero)
    for amounts in (one, one.astype(np.float32)):
        offer_candidates(users, lists._replace(amounts=amounts), Workspace.of(1), best)
    no_caps = caps.Caps(caps.Cap.of(None), caps.Cap.of(None), 1)
    found = caps.shortlist(users, lists, Workspace.of(1), no_caps, 1, Entries.none())
    caps.walk(found, no_caps, best)
    fillers = Fillers.of(zero, 1, no_caps.category, 0)
    fillers.fill(best, follows, zero)
    fillers.compete(best, np.ones(1), follows, zero)
    caps.offer_all_capped(best, zero, zero, zero, no_caps.category)
    offer_all(best, zero, zero, zero)
    best.ranked(0, 1)


def _in_order(follows: Csr) -> None:
    zero, one = np.array([0]), np.array([1])
    follows.order_by([zero])
    spans = windows.windows(zero, zero, zero)
    windows.within_windows(spans, zero, zero)
    work.sum_ordered_work(follows, zero, spans, zero, 1)
    visits = ordered.Visits(follows, np.zeros(4, np.uint32), np.zeros(2, np.uint32), one)
    list(ordered.count_ordered(visits, 1, 1))
    scorer, floors, best = Scorer.named("count", 1), top.Floors(1, 0.0), Heaps.empty(1, 1)
    ordered.offer_ordered(visits, one, zero, one, zero, scorer, ONE_POPULATION, floors, best)
    events = ordered.Events(follows, zero)
    ordered.add_nearest(events, events, spans, zero, True, np.zeros((1, 2), np.int64))


def _learn(follows: Csr) -> None:
    one, sums = np.ones(1), np.zeros((1, len(signals.DIRECT)), np.float32)
    lists = NeighborLists(np.zeros((1, 2), np.int64), follows.items, np.array([1]), 1.0, 0, 1)
    terms, found = signals.Terms(follows, one), signals.Candidates(follows, sums, np.zeros(1, "u4"))
    signals.add_direct(terms, lists, np.array([0]), one, found)
    signals.add_second_hop(terms, lists, 0, found)
    signals.copy_own(terms, 0, found)
    signals.shares_of_highest(follows.starts, sums, np.hstack((sums, sums)))
    Trees.empty(1).scores(sums)


def _rank(lists: UserLists, followers: Csr) -> None:
    one, nobody = np.ones(1, np.int32), np.array([-1])
    rows, scorer = RowSide(followers, one, nobody, nobody), Scorer.named("count", 1)
    floors, columns = top.Floors(1, 0.0), top.ColumnSide.of(lists, one, one, scorer)
    for kind in top.COUNTERS:
        top.offer_neighbors(rows, columns, scorer, floors, Heaps.empty(1, 1), [kind])


def _rank_wide_rows() -> None:
    """Few runs need it, and those are long. So only an image has it beforehand."""
    follows, one, none = Csr.of(np.array([1]), np.array([0])), np.ones(1, np.int32), np.array([-1])
    lists = UserLists.of(follows, NOTHING, top.MOST_DIRECT_COLUMNS + 1)[0]
    scorer, rows = Scorer.named("count", 1), RowSide(follows, one, none, none)
    columns = top.ColumnSide.of(lists, one, one, scorer)
    top.offer_neighbors(rows, columns, scorer, top.Floors(2, 0.0), Heaps.empty(1, 1))


if __name__ == "__main__":  # to fill the cache of an image
    warm_up()
    _rank_wide_rows()
