"""Small operations on NumPy arrays, and views between them and Arrow's."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]
Allocate = Callable[[Any, Any], Array]  # as `np.empty`, with a shape and a type
NOTHING = np.empty(0, np.int64)


def typed(values: Array, dtype: DTypeLike) -> Array:
    """Contiguous and writable, as numba would compile a kernel again for any other array."""
    return np.require(values, dtype, ["C", "W"])


def read_only(values: Array) -> Array:
    view = values.view()
    view.flags.writeable = False
    return view


def narrowed(values: Array) -> Array:
    """Integers that are not negative, in the narrowest type that holds them."""
    return values.astype(np.min_scalar_type(values.max(initial=0)), copy=False)


def to_arrow(values: Array) -> pa.Array:
    """Wrap numbers without `pa.array`, which takes half a second to import pandas in a worker."""
    buffer = pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, buffer])


def to_numpy(values: pa.Array) -> Array:
    """View signed integers, whatever the nulls among them hold. It imports no pandas either."""
    if not len(values):
        return NOTHING
    view = np.frombuffer(values.buffers()[1], f"i{values.type.bit_width // 8}")
    return view[values.offset : values.offset + len(values)]


def to_mask(values: pa.Array) -> Array:
    return to_numpy(values.cast(pa.int8())) > 0


def take(values: pa.Array, indexes: Array) -> pa.Array:
    return values.take(to_arrow(indexes))


def sort_order(keys: Array) -> Array:
    """A stable argsort of int64. Sorting each key with its index in the low bits is 4x faster."""
    if len(keys) < 2:
        return np.arange(len(keys))
    lowest, index_bits = keys.min(), len(keys).bit_length()
    dropped_bits = max(0, (int(keys.max()) - int(lowest)).bit_length() + index_bits - 64)
    packed = (keys - lowest).view(np.uint64)
    packed >>= np.uint64(dropped_bits)
    packed <<= np.uint64(index_bits)
    packed |= np.arange(len(keys), dtype=np.uint32)
    packed.sort()
    packed &= np.uint64((1 << index_bits) - 1)
    order = packed.view(np.int64)
    if dropped_bits:
        nearly_sorted = keys[order]
        if (nearly_sorted[1:] < nearly_sorted[:-1]).any():
            return order[np.argsort(nearly_sorted, kind="stable")]
    return order


def split_by(buckets: Array, count: int) -> list[Array]:
    """For each bucket, the indexes that belong to it, in rising order."""
    buckets = buckets.astype(np.min_scalar_type(count))
    if count <= 12:
        return [np.flatnonzero(buckets == bucket) for bucket in range(count)]
    ends = np.cumsum(np.bincount(buckets, minlength=count))
    return np.split(np.argsort(buckets, kind="stable"), ends[:-1])
