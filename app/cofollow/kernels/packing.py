"""Elias-Fano coding of sorted integers.

Its size follows from the length and the range alone, which lets a run state its disk in advance.
"""

import math
import struct
from collections.abc import Iterator

import numpy as np

from cofollow.common.arrays import Array, typed
from cofollow.kernels.jit import kernel, signed, trailing_zeros

_HEADER = struct.Struct("<qqq")
_ONE, _6, _63 = np.uint64(1), np.uint64(6), np.uint64(63)
UNPACKED_CELLS = 1 << 16  # at a time, by those who unpack in turn


def pack_sorted(values: Array) -> bytes:
    values = typed(values, np.int64)
    count = len(values)
    first = int(values[0]) if count else 0
    span = int(values[-1]) - first if count else 0
    low_bits = max(0, (span // max(count, 1)).bit_length() - 1)
    words = np.zeros(_low_words(count, low_bits) + (count + (span >> low_bits)) // 64 + 1, "<u8")
    _encode(values, low_bits, _low_words(count, low_bits), words)
    return b"".join([_HEADER.pack(count, first, low_bits), words.data])


def unpack_sorted(packed: bytes) -> Array:
    return next(unpack_in_turn(packed, packed_count(packed)), np.empty(0, np.int64))


def unpack_in_turn(packed: bytes, size: int) -> Iterator[Array]:
    """About `size` values at a time, which stay in the processor's cache."""
    count, first, low_bits = _HEADER.unpack_from(packed)
    words = np.frombuffer(packed, "<u8", offset=_HEADER.size)
    done, word = 0, _low_words(count, low_bits)
    while done < count:
        values = np.empty(min(size, count - done) + 64, np.int64)
        found, word = _decode(
            words, first, low_bits, _low_words(count, low_bits), done, word, values
        )
        done += found
        yield values[:found]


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
    # The words that are being filled stay in registers, and are stored without being read.
    lows = marks = mark_word = np.uint64(0)
    for index in range(len(values)):
        offset, bit = np.uint64(values[index] - values[0]), np.uint64(index) * width
        lows |= (offset & mask) << (bit & _63)
        words[bit >> _6] = lows
        if (bit & _63) + width > _63:
            lows = (offset & mask) >> _ONE >> (_63 - (bit & _63))
        mark = (offset >> width) + np.uint64(index)
        marks = (marks if mark >> _6 == mark_word else np.uint64(0)) | _ONE << (mark & _63)
        mark_word = mark >> _6
        words[np.uint64(low_words) + mark_word] = marks
    words[np.uint64(len(values)) * width >> _6] = lows


@kernel
def _decode(
    words: Array, first: int, low_bits: int, low_words: int, done: int, word: int, values: Array
) -> tuple[int, int]:
    """Go on from a word of marks. Returns how many values were found, and the next word."""
    width = np.uint64(low_bits)
    mask = (_ONE << width) - _ONE
    found = 0
    while word < len(words) and found < len(values) - 64:
        marks = words[word]
        while marks:
            values[np.uint64(found)] = (
                (word - low_words) * 64 + signed(trailing_zeros(marks)) - found - done
            )
            found += 1
            marks &= marks - _ONE
        word += 1
    for at in range(found):
        bit = np.uint64(done + at) * width
        low = words[bit >> _6] >> (bit & _63) | words[(bit >> _6) + _ONE] << _ONE << (
            _63 - (bit & _63)
        )
        values[at] = first + np.int64(np.uint64(values[at]) << width | low & mask)
    return found, word
