"""Count given pairs of accounts, by intersecting their followers."""

from typing import NamedTuple

import numpy as np

from cofollow.common.arrays import Array, typed
from cofollow.kernels.csr import Csr
from cofollow.kernels.jit import kernel, prefetch, signed

_VISIT_COST = 12  # of going to a user's follows, in entries that could be read meanwhile
_AHEAD = 8


class Follows(NamedTuple):
    """Those of some users, both ways round."""

    left_followers: Csr
    right_followers: Csr
    right_follows: Csr
    weights: Array  # by user; empty unless they are summed


def add_common(rows: Array, wanted: Csr, follows: Follows, counts: Array, weights: Array) -> None:
    """For each left account in `rows`, add its followers in common with each of its `wanted`."""
    is_follower = np.zeros(follows.right_follows.row_count(), np.bool_)
    slots = np.zeros(follows.right_followers.row_count(), np.uint32)
    _intersect(typed(rows, np.int64), wanted, follows, is_follower, slots, counts, weights)


@kernel
def _intersect(
    rows: Array,
    wanted: Csr,
    follows: Follows,
    is_follower: Array,
    slots: Array,
    counts: Array,
    weights: Array,
) -> None:
    """A row is met from whichever side is less work: its followers' follows, or the others'."""
    left, right, lists, of_users = follows
    usual_length = len(lists.items) / max(len(is_follower), 1)
    for row in range(len(rows)):
        users = left.items[left.starts[rows[row]] : left.starts[rows[row] + 1]]
        pairs, theirs = range(wanted.starts[row], wanted.starts[row + 1]), 0
        for pair in pairs:
            theirs += right.starts[wanted.items[pair] + 1] - right.starts[wanted.items[pair]]
        if len(users) * (usual_length + _VISIT_COST) < theirs:
            for pair in pairs:
                slots[wanted.items[pair]] = pair + 1
            for turn in range(len(users)):
                prefetch(lists.starts, signed(users[min(turn + 2 * _AHEAD, len(users) - 1)]))
                prefetch(lists.items, lists.starts[users[min(turn + _AHEAD, len(users) - 1)]])
                user = users[turn]
                for account in lists.items[lists.starts[user] : lists.starts[user + 1]]:
                    if slots[account]:
                        counts[slots[account] - 1] += 1
                        weights[slots[account] - 1] += of_users[user] if len(of_users) else 0
            for pair in pairs:
                slots[wanted.items[pair]] = 0
        else:
            for user in users:
                is_follower[user] = True
            for pair in pairs:
                account = wanted.items[pair]
                for user in right.items[right.starts[account] : right.starts[account + 1]]:
                    if is_follower[user]:
                        counts[pair] += 1
                        weights[pair] += of_users[user] if len(of_users) else 0
            for user in users:
                is_follower[user] = False
