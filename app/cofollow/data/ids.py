"""Sets of IDs as fixed-width keys, so that text is hashed once and never compared.

A plain 64-bit integer is its own key, whether it was typed or spelt. Any other text has a 127-bit
hash: a key and a high hash. Two IDs with one key are told apart by their high hashes.

For a billion IDs, the chance that any two share all 127 bits is below 1e-20. The hash is not built
to resist someone who crafts IDs against it.
"""

import pickle
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from cofollow.common.arrays import NOTHING, Array, sort_order, take, to_arrow, to_numpy
from cofollow.common.errors import CofollowError
from cofollow.kernels.keys import find_sorted, text_keys
from cofollow.kernels.packing import pack_counts, pack_sorted, unpack_counts, unpack_sorted

INTEGER, TEXT = pa.int64(), pa.large_string()
LONGEST_ID = 4096


@dataclass(frozen=True)
class IdSet:
    """Distinct IDs, sorted by key and then high hash."""

    keys: Array
    high_hashes: Array  # empty if no ID was text
    text: pa.Array | None = None  # None if no ID was text, or if no one needs the spellings

    @classmethod
    def of(cls, ids: pa.Array, keep_text: bool = True) -> tuple["IdSet", Array]:
        """The set of some IDs, and each one's index in it."""
        listed = unsorted(ids) if keep_text else unsorted(ids).without_text()
        return listed.distinct(sort_order(listed.keys))

    @classmethod
    def union(cls, sets: Sequence["IdSet"]) -> tuple["IdSet", list[Array]]:
        """The union, and the indexes in it of each set's IDs."""
        if len(sets) == 1:
            return sets[0], [np.arange(len(sets[0]), dtype=np.uint32)]
        keys, high_hashes, text = np.concatenate([one.keys for one in sets]), NOTHING, None
        hashed = [one for one in sets if len(one.high_hashes)]
        if hashed:
            high_hashes = np.concatenate([one.every_high_hash() for one in sets])
            if all(one.text is not None for one in hashed):
                text = pa.concat_arrays([one.ids().cast(TEXT) for one in sets])
        # NumPy's stable sort merges runs that are sorted already, which pays if they are few.
        order = np.argsort(keys, kind="stable") if len(sets) <= 16 else sort_order(keys)
        union, indexes = cls(keys, high_hashes, text).distinct(order)
        return union, np.split(indexes, np.cumsum([len(one) for one in sets[:-1]]))

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def nbytes(self) -> int:
        return self.keys.nbytes + self.high_hashes.nbytes + (self.text.nbytes if self.text else 0)

    def ids(self) -> pa.Array:
        if not len(self.high_hashes):
            return to_arrow(self.keys)
        assert self.text is not None, "these IDs were read without their spellings"
        return self.text

    def every_high_hash(self) -> Array:
        return self.high_hashes if len(self.high_hashes) else np.zeros(len(self), np.int64)

    def take(self, indexes: Array) -> "IdSet":
        """Indexes must rise, to keep the set sorted."""
        if not len(self.high_hashes):
            return IdSet(self.keys[indexes], NOTHING)
        text = None if self.text is None else take(self.text, indexes)
        return IdSet(self.keys[indexes], self.high_hashes[indexes], text)

    def find(self, wanted: "IdSet") -> Array:
        """The index in this set of each wanted ID, or -1."""
        return find_sorted(self.keys, self.high_hashes, wanted.keys, wanted.high_hashes)

    def locate(self, ids: pa.Array) -> Array:
        """As `find`, for IDs in any order."""
        wanted, indexes = IdSet.of(ids, keep_text=False)
        return self.find(wanted)[indexes]

    def distinct(self, order: Array) -> tuple["IdSet", Array]:
        """Make a true set of entries that `order` sorts by key, and give each entry's index."""
        keys = self.keys[order]
        is_new = np.ones(len(order), np.bool_)
        np.not_equal(keys[1:], keys[:-1], out=is_new[1:])
        if len(self.high_hashes) and not is_new.all():
            high_hashes = self.high_hashes[order]
            if (~is_new[1:] & (high_hashes[1:] != high_hashes[:-1])).any():  # two IDs share a key
                order = np.lexsort((self.high_hashes, self.keys))
                is_new[1:] |= np.diff(self.high_hashes[order]) != 0
        del keys
        indexes = np.empty(len(order), np.uint32)
        indexes[order] = np.cumsum(is_new, dtype=np.uint32) - np.uint32(1)
        return self.take(order if is_new.all() else order[is_new]), indexes

    def pack(self) -> bytes:
        if self.text is not None:
            return pack_ids(self.text)  # its keys follow from it
        return b"k" + pickle.dumps((pack_sorted(self.keys), self.high_hashes), 5)

    @classmethod
    def unpack(cls, packed: bytes) -> "IdSet":
        if packed[:1] != b"k":
            return unsorted(unpack_ids(packed))
        keys, high_hashes = pickle.loads(memoryview(packed)[1:])
        return cls(unpack_sorted(keys), high_hashes)

    def without_text(self) -> "IdSet":
        return replace(self, text=None)


def unsorted(ids: pa.Array) -> IdSet:
    """The keys of IDs in their own order, repeats included."""
    if ids.type == INTEGER:
        return IdSet(to_numpy(ids), NOTHING)
    ids = ids.cast(TEXT)
    return IdSet(*text_keys(*spans(ids)), ids)


def from_bytes(offsets: Array, data: Array | bytes) -> pa.Array:
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(TEXT, len(offsets) - 1, buffers)


def spelling(value: object) -> str:
    """Of an ID that a caller gives. pandas makes floats of integers where some are missing."""
    if not isinstance(value, float | np.floating):
        return str(value)
    if not (float(value).is_integer() and abs(value) < 2 ** (np.finfo(type(value)).nmant + 1)):
        raise CofollowError(
            f"{value} is a float, which is no ID. Pass an integer or text.", "usage"
        )
    return str(int(value))


def from_texts(texts: Sequence[str]) -> pa.Array:
    """Without `pa.array`, which imports pandas."""
    encoded = [text.encode() for text in texts]
    return from_bytes(np.cumsum([0, *map(len, encoded)], dtype=np.int64), b"".join(encoded))


def spans(words: pa.Array) -> tuple[Array, Array, Array]:
    """The bytes of text IDs, with the start and end of each."""
    if not len(words):
        return np.empty(0, np.uint8), NOTHING, NOTHING
    _, offsets, data = words.buffers()
    bounds = np.frombuffer(offsets, np.int64)[words.offset : words.offset + len(words) + 1]
    return np.frombuffer(data or b"", np.uint8), bounds[:-1], bounds[1:]


def text_sizes(ids: pa.Array) -> Array:
    """The bytes of each ID's text, which for integers is none."""
    if ids.type == INTEGER:
        return np.zeros(len(ids), np.int64)
    _, starts, ends = spans(ids.cast(TEXT))
    return ends - starts


def as_type(ids: pa.Array, kind: pa.DataType) -> pa.Array:
    if pa.types.is_decimal(kind):  # Arrow refuses to cast integers to a narrow decimal
        ids = ids.cast(TEXT)
    return ids.cast(kind)


def pack_ids(ids: pa.Array) -> bytes:
    """Text in any order, or sorted integers."""
    if ids.type == INTEGER:
        return b"i" + pack_sorted(to_numpy(ids))
    text, starts, ends = spans(ids)
    data = text[starts[0] : ends[-1]] if len(ids) else text
    squeezed = pa.Codec("zstd", 1).compress(data, asbytes=True)
    return b"t" + pickle.dumps((pack_counts(ends - starts), squeezed))


def unpack_ids(packed: bytes) -> pa.Array:
    if packed[:1] == b"i":
        return to_arrow(unpack_sorted(packed[1:]))
    lengths, squeezed = pickle.loads(memoryview(packed)[1:])
    offsets = np.append(0, np.cumsum(unpack_counts(lengths)))
    return from_bytes(offsets, pa.decompress(squeezed, int(offsets[-1]), "zstd"))
