"""Arrays of IDs: Arrow int64 where every ID is a plain integer, and text otherwise.

The two kinds match by spelling. A set of integer IDs is always sorted.
"""

import pickle
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cofollow.kernels import fields
from cofollow.kernels.jit import Array
from cofollow.kernels.packing import pack_counts, pack_sorted, unpack_counts, unpack_sorted

INTEGER, TEXT = pa.int64(), pa.large_string()
LONGEST_ID = 4096


def to_arrow(values: Array) -> pa.Array:
    """Wrap numbers without `pa.array`, which imports pandas in every worker."""
    buffer = pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, buffer])


def to_numpy(values: pa.Array) -> Array:
    """View signed integers without nulls."""
    if not len(values):
        return np.empty(0, np.int64)
    view = np.frombuffer(values.buffers()[1], f"i{values.type.byte_width}")
    return view[values.offset : values.offset + len(values)]


def from_bytes(offsets: Array, data: Array | bytes) -> pa.Array:
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(TEXT, len(offsets) - 1, buffers)


def spans(words: pa.Array) -> tuple[Array, Array, Array]:
    """The bytes of text IDs, with the start and end of each."""
    _, offsets, data = words.buffers()
    bounds = np.frombuffer(offsets, np.int64)[words.offset : words.offset + len(words) + 1]
    return np.frombuffer(data or b"", np.uint8).copy(), bounds[:-1], bounds[1:]


def take(ids: pa.Array, places: Array) -> pa.Array:
    return ids.take(to_arrow(places))


def concat(parts: Sequence[pa.Array]) -> pa.Array:
    kind = TEXT if any(part.type == TEXT for part in parts) else INTEGER
    return pa.concat_arrays([part.cast(kind) for part in parts])


def encode(ids: pa.Array, sort_text: bool = False) -> tuple[pa.Array, Array]:
    """The set of IDs, and each entry's place in it."""
    encoded = ids.dictionary_encode()
    distinct, places = encoded.dictionary, to_numpy(encoded.indices)
    if ids.type == TEXT and not sort_text:
        return distinct, places
    order = sort_order(distinct)
    sorted_place = np.empty(len(order), np.int32)
    sorted_place[order] = np.arange(len(order))
    return take(distinct, order), sorted_place[places]


def sort_order(ids: pa.Array) -> Array:
    """Integers by value, and text by code point."""
    return np.argsort(to_numpy(ids)) if ids.type == INTEGER else to_numpy(pc.sort_indices(ids))


def locate(known: pa.Array, wanted: pa.Array) -> Array:
    """Each wanted ID's place in a set, or -1."""
    if not len(known) or not len(wanted):
        return np.full(len(wanted), -1)
    if known.type == wanted.type == INTEGER:
        values, needles = to_numpy(known), to_numpy(wanted)
        places = np.minimum(np.searchsorted(values, needles), len(values) - 1)
        return np.where(values[places] == needles, places, -1)
    found = pc.index_in(wanted.cast(TEXT), value_set=known.cast(TEXT))
    return to_numpy(found.fill_null(to_arrow(np.array([-1], np.int32))[0])).astype(np.int64)


def fingerprints(ids: pa.Array) -> Array:
    """Well-mixed 63-bit hashes that depend on the spelling alone."""
    if ids.type == INTEGER or not len(ids):
        return mix(to_numpy(ids))
    text = spans(ids)
    values, plain = fields.read_integers(*text)
    return mix(np.where(plain, values, fields.hash_spans(*text)))


def mix(values: Array) -> Array:
    """SplitMix64's finaliser, less its last bit."""
    bits = values.view(np.uint64)
    bits = (bits ^ bits >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> 27) * np.uint64(0x94D049BB133111EB)
    return np.asarray((bits ^ bits >> 31) >> 1).view(np.int64)


def split_by(buckets: Array, count: int) -> list[Array]:
    """For each bucket, the places that belong to it, in rising order."""
    buckets = buckets.astype(np.min_scalar_type(count))
    ends = np.cumsum(np.bincount(buckets, minlength=count))
    return np.split(np.argsort(buckets, kind="stable"), ends[:-1])


def pack_ids(ids: pa.Array) -> bytes:
    if ids.type == INTEGER:
        return b"i" + pack_sorted(to_numpy(ids))
    text, starts, ends = spans(ids)
    data = text[starts[0] : ends[-1]] if len(ids) else text[:0]
    squeezed = pa.Codec("zstd", 1).compress(data, asbytes=True)
    return b"t" + pickle.dumps((pack_counts(ends - starts), squeezed))


def unpack_ids(packed: bytes) -> pa.Array:
    if packed[:1] == b"i":
        return to_arrow(unpack_sorted(packed[1:]))
    lengths, squeezed = pickle.loads(packed[1:])
    offsets = np.append(0, np.cumsum(unpack_counts(lengths)))
    return from_bytes(offsets, pa.decompress(squeezed, int(offsets[-1]), "zstd"))
