"""Count the work of a product at several thresholds at once, without making any pair."""

from typing import NamedTuple

import numpy as np

from cofollow.common.arrays import Array, typed
from cofollow.kernels.csr import Csr
from cofollow.kernels.jit import kernel, signed


class Sums(NamedTuple):
    """At each threshold, over the users, with l and r a user's follows on the left and right."""

    products: Array  # the sum of l * r
    lefts: Array  # the sum of l
    users: Array  # with an l above 0
    largest: Array  # the largest l * r
    largest_user: Array


def sum_work(left: Csr, left_levels: Array, right: Csr, right_levels: Array, count: int) -> Sums:
    """An account's level is how many of the `count` rising thresholds it reaches."""
    sums = Sums(*(np.zeros(count, np.int64) for _ in Sums._fields))
    at_level = np.zeros((2, count + 1), np.int64)
    same = left is right and left_levels is right_levels
    left_levels, right_levels = typed(left_levels, np.uint8), typed(right_levels, np.uint8)
    _sum_work(left, left_levels, right, right_levels, same, at_level, sums)
    return sums


def sum_ordered_work(
    left: Csr, left_levels: Array, windows: Array, right_levels: Array, count: int
) -> Sums:
    """`windows` has a start and a stop for each left event, which both rise, among the right ones.

    A product is then the pairs of an event with those of its window. `right_levels` is by event.
    """
    sums = Sums(*(np.zeros(count, np.int64) for _ in Sums._fields))
    levels = typed(left_levels, np.uint8), typed(right_levels, np.uint8)
    _sum_windows(left, *levels, typed(windows, np.uint32), np.zeros((2, count + 1), np.int64), sums)
    return sums


def row_reach(left: Csr, partners: Array, width: int) -> Array:
    """For each account, the sum of `partners` over its followers."""
    reach = np.zeros(width, np.int64)
    _add_reach(left, typed(partners, np.int64), reach)
    return reach


def dense_counts(follows: Csr, width: int) -> Array:
    """The whole matrix of pair counts, for a few accounts."""
    counts = np.zeros((width, width), np.int64)
    _count_densely(follows, counts)
    return counts


@kernel
def _sum_work(
    left: Csr,
    left_levels: Array,
    right: Csr,
    right_levels: Array,
    same: bool,
    at_level: Array,
    sums: Sums,
) -> None:
    lefts, rights = at_level[0], at_level[0 if same else 1]
    for user in range(len(left.starts) - 1):
        highest = 0
        for at in range(left.starts[user], left.starts[user + 1]):
            level = left_levels[left.items[np.uint64(at)]]
            lefts[level] += 1
            highest = max(highest, signed(level))
        if not same:
            for at in range(right.starts[user], right.starts[user + 1]):
                level = right_levels[right.items[np.uint64(at)]]
                rights[level] += 1
                highest = max(highest, signed(level))
        on_left = on_right = 0
        for below in range(highest - 1, -1, -1):
            level = np.uint64(below)
            on_left, on_right = on_left + lefts[below + 1], on_right + rights[below + 1]
            lefts[below + 1] = rights[below + 1] = 0
            sums.products[level] += on_left * on_right
            sums.lefts[level] += on_left
            sums.users[level] += on_left > 0
            if on_left * on_right > sums.largest[level]:
                sums.largest[level], sums.largest_user[level] = on_left * on_right, user


@kernel
def _sum_windows(
    left: Csr, left_levels: Array, right_levels: Array, windows: Array, room: Array, sums: Sums
) -> None:
    in_window, own, start, stop = room[0], room[1], 0, 0
    for user in range(len(left.starts) - 1):
        highest = 0
        for at in range(left.starts[user], left.starts[user + 1]):
            for level in right_levels[stop : windows[1, at]]:
                in_window[level] += 1
            for level in right_levels[start : windows[0, at]]:
                in_window[level] -= 1
            start, stop = signed(windows[0, at]), signed(windows[1, at])
            reaching, left_level = stop - start, signed(left_levels[left.items[np.uint64(at)]])
            for level in range(left_level):
                reaching -= in_window[np.uint64(level)]
                own[np.uint64(level)] += reaching
            highest = max(highest, left_level)
        for level in range(highest):
            sums.products[level] += own[level]
            sums.users[level] += 1
            if own[level] > sums.largest[level]:
                sums.largest[level], sums.largest_user[level] = own[level], user
            own[level] = 0


@kernel
def _add_reach(left: Csr, partners: Array, reach: Array) -> None:
    for user in range(len(partners)):
        for at in range(left.starts[user], left.starts[user + 1]):
            reach[left.items[np.uint64(at)]] += partners[user]


@kernel
def _count_densely(follows: Csr, counts: Array) -> None:
    for user in range(len(follows.starts) - 1):
        accounts = follows.items[follows.starts[user] : follows.starts[user + 1]]
        for row in accounts:
            for column in accounts:
                counts[row, column] += 1
