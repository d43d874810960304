"""What a learned ranker knows of each candidate: sums over the lists of the user's history."""

import math
from typing import NamedTuple

import numpy as np

from cofollow.common.arrays import Array, typed
from cofollow.kernels.csr import Csr
from cofollow.kernels.jit import helper, kernel, prefetch, signed
from cofollow.kernels.summing import WHOLE_SHARE, NeighborLists

# In the order of their columns.
DIRECT = (
    "weighted sum of scores",
    "scores from the latest or heaviest rows",
    "plain sum of scores",
    "largest single score",
    "number of lists that hold it",
    "cosine",
    "sum of the scores' roots",
    "common users with the latest or heaviest rows",
    "how high it stands in the lists",
)
SECOND_HOP = ("scores from the other candidates", "shares from the other candidates")
COSINE = DIRECT.index("cosine")
_HOP_DEPTH = 50  # of each list


class Candidates(NamedTuple):
    accounts: Csr  # by user
    signals: Array  # a row for each
    slots: Array  # by column of a stripe; left at 0


class Terms(NamedTuple):
    """The lists that each user adds up."""

    lists: Csr
    weights: Array  # at most 1; empty if all are 1


def add_direct(
    terms: Terms, lists: NeighborLists, first_signal: Array, damping: Array, found: Candidates
) -> None:
    """By list, `first_signal` says where its sums go, and `damping` is 1 / sqrt(followers)."""
    _add_direct(terms, lists, typed(first_signal, np.int64), damping, found)


def add_second_hop(
    terms: Terms, lists: NeighborLists, first_signal: int, found: Candidates
) -> None:
    _add_second_hop(terms, lists, int(first_signal), found)


def copy_own(terms: Terms, signal: int, found: Candidates) -> None:
    """Give each candidate its weight among the terms. There must be a slot for every account."""
    _copy_own(terms, int(signal), found)


def shares_of_highest(starts: Array, signals: Array, out: Array) -> None:
    """Copy the signals, and after them put each as a share of its user's highest."""
    _shares(starts, signals, np.empty(signals.shape[1], np.float32), out)


@helper
def _mark(found: Candidates, user: int, stripe: int, stripes: int, on: bool) -> None:
    for at in range(found.accounts.starts[user], found.accounts.starts[user + 1]):
        column, own_stripe = divmod(found.accounts.items[at], np.uint32(stripes))
        if own_stripe == stripe:
            found.slots[column] = (at + 1) * on


@helper
def _fetch(terms: Terms, at: int, lists: NeighborLists) -> None:
    begin = lists.spans[terms.lists.items[min(at, len(terms.lists.items) - 1)], 0]
    for ahead in (0, 16, 32):
        prefetch(lists.columns, begin + ahead)
    prefetch(lists.details, 3 * begin)


@kernel
def _add_direct(
    terms: Terms, lists: NeighborLists, first_signal: Array, damping: Array, found: Candidates
) -> None:
    out = found.signals
    for user in range(len(found.accounts.starts) - 1):
        _mark(found, user, lists.stripe, lists.stripes, True)
        for term in range(terms.lists.starts[user], terms.lists.starts[user + 1]):
            _fetch(terms, term + 1, lists)
            one, weight = terms.lists.items[term], terms.weights[term] if len(terms.weights) else 1
            first, sharp = first_signal[one], weight**4
            for at in range(lists.spans[one, 0], lists.spans[one, 1]):
                row = signed(found.slots[lists.columns[np.uint64(at)]]) - 1
                if row < 0:
                    continue
                score, count = lists.amounts[at] * lists.unit, lists.details[at, 0]
                out[row, first] += weight * score
                out[row, first + 1] += sharp * score
                out[row, first + 2] += score
                out[row, first + 3] = max(out[row, first + 3], weight * score)
                out[row, first + 4] += 1
                out[row, first + 5] += weight * count * damping[one]
                out[row, first + 6] += weight * math.sqrt(max(score, 0))
                out[row, first + 7] += sharp * count
                out[row, first + 8] += weight / (4 + lists.details[at, 1])
        _mark(found, user, lists.stripe, lists.stripes, False)


@kernel
def _add_second_hop(terms: Terms, lists: NeighborLists, first: int, found: Candidates) -> None:
    for user in range(len(found.accounts.starts) - 1):
        _mark(found, user, lists.stripe, lists.stripes, True)
        for term in range(terms.lists.starts[user], terms.lists.starts[user + 1]):
            _fetch(terms, term + 2, lists)
            one, weight = terms.lists.items[term], terms.weights[term]
            begin = lists.spans[one, 0]
            for at in range(begin, min(lists.spans[one, 1], begin + _HOP_DEPTH)):
                row = signed(found.slots[lists.columns[np.uint64(at)]]) - 1
                if row >= 0 and lists.details[at, 1] <= _HOP_DEPTH:
                    found.signals[row, first] += weight * lists.amounts[at] * lists.unit
                    found.signals[row, first + 1] += weight * lists.details[at, 2] / WHOLE_SHARE
        _mark(found, user, lists.stripe, lists.stripes, False)


@kernel
def _copy_own(terms: Terms, signal: int, found: Candidates) -> None:
    for user in range(len(found.accounts.starts) - 1):
        _mark(found, user, 0, 1, True)
        for term in range(terms.lists.starts[user], terms.lists.starts[user + 1]):
            row = signed(found.slots[terms.lists.items[term]]) - 1
            if row >= 0:
                found.signals[row, signal] = terms.weights[term] if len(terms.weights) else 1
        _mark(found, user, 0, 1, False)


@kernel
def _shares(starts: Array, signals: Array, scale: Array, out: Array) -> None:
    width = len(scale)
    for user in range(len(starts) - 1):
        scale[:] = 1e-30
        for row in range(starts[user], starts[user + 1]):
            for at in range(width):
                scale[at] = max(scale[at], signals[row, at])
        for row in range(starts[user], starts[user + 1]):
            own, copy, shares = signals[row], out[row, :width], out[row, width : 2 * width]
            for at in range(width):
                copy[at], shares[at] = own[at], max(own[at], 0) / scale[at]
