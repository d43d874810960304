"""Elias-Fano coding of sorted integers.

Its size follows from the length and the range alone, which lets a run state its disk in advance.
"""

import math
import struct

import numpy as np

from cofollow.arrays import Array, typed
from cofollow.kernels.jit import kernel

_HEADER = struct.Struct("<qqq")
_ONE = np.uint64(1)


def pack_sorted(values: Array) -> bytes:
    values = typed(values, np.int64)
    count = len(values)
    first = int(values[0]) if count else 0
    span = int(values[-1]) - first if count else 0
    low_bits = max(0, (span // max(count, 1)).bit_length() - 1)
    words = np.zeros(_low_words(count, low_bits) + (count + (span >> low_bits)) // 64 + 1, "<u8")
    _encode(values, low_bits, _low_words(count, low_bits), words)
    return _HEADER.pack(count, first, low_bits) + words.tobytes()


def unpack_sorted(packed: bytes) -> Array:
    count, first, low_bits = _HEADER.unpack_from(packed)
    values = np.empty(count, np.int64)
    words = np.frombuffer(packed, "<u8", offset=_HEADER.size)
    _decode(words, first, low_bits, _low_words(count, low_bits), values)
    return values


def packed_count(packed: bytes) -> int:
    return int(_HEADER.unpack_from(packed)[0])


def pack_counts(counts: Array) -> bytes:
    """Pack integers that are not negative, as their running total."""
    totals = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=totals[1:])
    return pack_sorted(totals)


def unpack_counts(packed: bytes) -> Array:
    return np.diff(unpack_sorted(packed))


def packed_bytes(count: float, span: float) -> int:
    """The most that `count` values within `span` take, in any number of parts, less headers."""
    return math.ceil(count * (2 + math.log2(1 + span / count)) / 8) if count else 0


def _low_words(count: int, low_bits: int) -> int:
    return count * low_bits // 64 + 2


@kernel
def _encode(values: Array, low_bits: int, low_words: int, words: Array) -> None:
    width = np.uint64(low_bits)
    mask = (_ONE << width) - _ONE
    for index in range(len(values)):
        offset = np.uint64(values[index] - values[0])
        bit = index * low_bits
        words[bit >> 6] |= (offset & mask) << np.uint64(bit & 63)
        words[(bit >> 6) + 1] |= (offset & mask) >> _ONE >> np.uint64(63 - (bit & 63))
        mark = np.int64(offset >> width) + index
        words[low_words + (mark >> 6)] |= _ONE << np.uint64(mark & 63)


@kernel
def _decode(words: Array, first: int, low_bits: int, low_words: int, values: Array) -> None:
    width = np.uint64(low_bits)
    mask = (_ONE << width) - _ONE
    index = 0
    for at in range(low_words, len(words)):
        marks = words[at]
        while marks:
            lowest = np.float64(marks & (~marks + _ONE))
            # The exponent of a power of two is the place of its bit.
            mark = (at - low_words) * 64 + (np.float64(lowest).view(np.int64) >> 52) - 1023
            bit = index * low_bits
            low = words[bit >> 6] >> np.uint64(bit & 63)
            low |= words[(bit >> 6) + 1] << _ONE << np.uint64(63 - (bit & 63))
            values[index] = first + np.int64(np.uint64(mark - index) << width | low & mask)
            index += 1
            marks &= marks - _ONE
