"""Rows as one integer each, user * width + account, which a single sort puts in order."""

import numpy as np

from cofollow.common.arrays import NOTHING, Array, read_only, typed
from cofollow.kernels.jit import helper, kernel, prefetch, signed

_AHEAD = 16
WIDEST_SPAN = 2**50


def rekey(
    keys: Array, width: int, users: Array | int, accounts: Array, new_width: int, out: Array
) -> None:
    """Renumber both sides. `users` has each user's new number, or is added to it."""
    shift, numbers = (users, NOTHING) if isinstance(users, int) else (0, users)
    numbers, accounts = read_only(typed(numbers, np.int64)), typed(accounts, np.uint32)
    _rekey(keys, max(width, 1), numbers, shift, accounts, new_width, out)


def number_users(keys: Array, width: int, distinct: bool) -> tuple[Array, Array]:
    """Close the gaps between the users of sorted keys, in place: the users, and the new keys."""
    users = np.empty(len(keys) + 1, np.int64)  # pages that are never written cost nothing
    count, size = _number_users(keys, max(width, 1), distinct, users)
    return users[:count], keys[:size]


def partition_keys(
    keys: Array, width: int, bucket_of: Array, number_of: Array, buckets: int
) -> tuple[Array, Array]:
    """An order of the keys by their users' buckets, with the users renumbered, and the bounds."""
    ends, out = np.zeros(buckets + 1, np.int64), np.empty_like(keys)
    _partition(
        keys, max(width, 1), typed(bucket_of, np.uint32), typed(number_of, np.uint32), ends, out
    )
    return out, np.append(0, ends[:-1])


def used_accounts(keys: Array, width: int, used: Array) -> None:
    _mark_accounts(keys, max(width, 1), used)


@helper
def split_key(key: int, width: int) -> tuple[np.uint64, int]:
    """Integer division is slow. For users up to `WIDEST_SPAN`, floats are off by one at most."""
    user = signed(key * (1.0 / width))
    rest = signed(np.uint64(key) - np.uint64(user) * np.uint64(width))
    error = signed(rest >= width) - signed(rest < 0)
    return np.uint64(user + error), rest - error * width


@kernel
def _rekey(
    keys: Array, width: int, users: Array, shift: int, accounts: Array, new_width: int, out: Array
) -> None:
    for at in range(len(keys)):
        user, account = split_key(keys[at], width)
        number = signed(user) + shift
        if len(users):
            prefetch(users, signed(split_key(keys[min(at + _AHEAD, len(keys) - 1)], width)[0]))
            number = users[user]
        out[at] = number * new_width + signed(accounts[np.uint64(account)])


@kernel
def _number_users(keys: Array, width: int, distinct: bool, users: Array) -> tuple[int, int]:
    count = size = 0
    last_user = last_key = -1
    for at in range(len(keys)):
        key = keys[at]
        user, account = split_key(key, width)
        # Always write, and advance only for something new: no branch to mispredict.
        users[np.uint64(count)] = user
        count += signed(user) != last_user
        keys[np.uint64(size)] = (count - 1) * width + account
        size += key != last_key or not distinct
        last_user, last_key = signed(user), key
    return count, size


@kernel
def _partition(
    keys: Array, width: int, bucket_of: Array, number_of: Array, ends: Array, out: Array
) -> None:
    for key in keys:
        ends[bucket_of[split_key(key, width)[0]] + np.uint32(1)] += 1
    for bucket in range(1, len(ends)):
        ends[bucket] += ends[bucket - 1]
    for key in keys:
        user, account = split_key(key, width)
        out[np.uint64(ends[bucket_of[user]])] = signed(number_of[user]) * width + account
        ends[bucket_of[user]] += 1


@kernel
def _mark_accounts(keys: Array, width: int, used: Array) -> None:
    for key in keys:
        used[np.uint64(split_key(key, width)[1])] = True
