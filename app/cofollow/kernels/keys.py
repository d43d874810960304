"""Turn IDs into fixed-width keys, and number the distinct ones."""

from typing import NamedTuple

import numpy as np

from cofollow.common.arrays import Array, read_only, typed
from cofollow.kernels.fields import read_integers
from cofollow.kernels.jit import helper, kernel, prefetch, signed

_AHEAD = 12  # look-ups miss the cache, so each is announced this many rows early


class HashTable(NamedTuple):
    """Open addressing. A slot holds a code plus one, and the code's ID is in the other arrays."""

    slots: Array
    keys: Array
    high_hashes: Array


def text_keys(text: Array, starts: Array, ends: Array) -> tuple[Array, Array]:
    """A key and a high hash for each span. A plain integer gets its value and 0."""
    keys, is_integer = read_integers(text, starts, ends)
    high_hashes = np.zeros(len(keys), np.int64)
    _hash(
        read_only(text),
        typed(starts, np.int64),
        typed(ends, np.int64),
        is_integer,
        keys,
        high_hashes,
    )
    return keys, high_hashes


def hash64(keys: Array) -> Array:
    """Well-mixed hashes that are not negative: SplitMix64's finaliser, less its last bit."""
    hashes = np.empty(len(keys), np.int64)
    _mix_all(read_only(np.ascontiguousarray(keys)), hashes)
    return hashes


def buckets_of(keys: Array, buckets: int) -> tuple[Array, Array]:
    """Each key's bucket by its hash, and its place among the keys of that bucket."""
    bucket_of, places = np.empty((2, len(keys)), np.uint32)
    _assign_buckets(read_only(keys), np.zeros(buckets, np.uint32), bucket_of, places)
    return bucket_of, places


def assign_codes(
    table: HashTable, size: int, keys: Array, high_hashes: Array, codes: Array, new_rows: Array
) -> int:
    """Fill `codes`, adding unknown IDs after the first `size`. Returns how many were added.

    `high_hashes` is empty if all IDs so far are integers. `new_rows` gets the added rows.
    """
    return _assign(table, size, read_only(keys), read_only(high_hashes), codes, new_rows)


def find_sorted(keys: Array, high_hashes: Array, wanted_keys: Array, wanted_highs: Array) -> Array:
    """Each wanted ID's index among the known, or -1. Both are sorted. Missing hashes are 0."""
    found = np.empty(len(wanted_keys), np.int64)
    _find(
        read_only(keys),
        read_only(high_hashes),
        read_only(wanted_keys),
        read_only(wanted_highs),
        found,
    )
    return found


@helper
def _mix(bits: np.uint64) -> np.uint64:
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return bits ^ bits >> np.uint64(31)


@helper
def _word(text: Array, start: int, size: int) -> np.uint64:
    word = np.uint64(0)
    for offset in range(size):
        word |= np.uint64(text[np.uint64(start + offset)]) << np.uint64(8 * offset)
    return word


@kernel
def _hash(
    text: Array, starts: Array, ends: Array, is_integer: Array, keys: Array, high_hashes: Array
) -> None:
    for row in range(len(keys)):
        if is_integer[row]:
            continue
        at, end = starts[row], ends[row]
        one = _mix(np.uint64(end - at))
        other = ~one
        while at < end:
            if end - at >= 8:
                word = _word(text, at, 8)
            elif end - starts[row] >= 8:
                word = _word(text, end - 8, 8)
            else:
                word = _word(text, at, end - at)
            # Each half of the state takes in the word and the other half.
            one, other = _mix(one ^ word) + other, _mix(other + word) ^ one
            at += 8
        keys[row] = np.int64(_mix(one))
        high_hashes[row] = np.int64(_mix(other) | np.uint64(1))


@kernel
def _mix_all(keys: Array, hashes: Array) -> None:
    for row in range(len(keys)):
        hashes[row] = _mix(np.uint64(keys[row])) >> np.uint64(1)


@kernel
def _assign_buckets(keys: Array, sizes: Array, bucket_of: Array, places: Array) -> None:
    for row in range(len(keys)):
        # The low half, as the high one picks the sample of users.
        bucket = (_mix(np.uint64(keys[row])) & np.uint64(0xFFFFFFFF)) * np.uint64(
            len(sizes)
        ) >> np.uint64(32)
        bucket_of[row], places[row] = bucket, sizes[bucket]
        sizes[bucket] += 1


@kernel
def _assign(
    table: HashTable, size: int, keys: Array, high_hashes: Array, codes: Array, new_rows: Array
) -> int:
    mask, has_highs, added = np.uint64(len(table.slots) - 1), len(high_hashes) > 0, 0
    for row in range(len(keys)):
        if row + 2 * _AHEAD < len(keys):
            prefetch(table.slots, signed(_mix(np.uint64(keys[row + 2 * _AHEAD])) & mask))
            soon = signed(table.slots[_mix(np.uint64(keys[row + _AHEAD])) & mask])
            prefetch(table.keys, soon - 1)
            if has_highs:
                prefetch(table.high_hashes, soon - 1)
        slot = _mix(np.uint64(keys[row])) & mask
        while True:
            code = signed(table.slots[slot]) - 1
            if code < 0:
                code = size + added
                table.slots[slot], table.keys[code], new_rows[added] = code + 1, keys[row], row
                if has_highs:
                    table.high_hashes[code] = high_hashes[row]
                added += 1
                break
            if table.keys[code] == keys[row] and (
                not has_highs or table.high_hashes[code] == high_hashes[row]
            ):
                break
            slot = (slot + np.uint64(1)) & mask
        codes[row] = code
    return added


@kernel
def _find(
    keys: Array, high_hashes: Array, wanted_keys: Array, wanted_highs: Array, found: Array
) -> None:
    start = 0
    for row in range(len(found)):
        while start < len(keys) and keys[start] < wanted_keys[row]:
            start += 1
        high = wanted_highs[row] if len(wanted_highs) else 0
        at, found[row] = start, -1
        while at < len(keys) and keys[at] == wanted_keys[row]:
            if (high_hashes[at] if len(high_hashes) else 0) == high:
                found[row] = at
            at += 1
