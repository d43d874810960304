"""The accounts of one side of a product that reach a threshold."""

import os
import uuid
from functools import cached_property

import numpy as np
import pyarrow as pa

from cofollow.common.arrays import Array, sort_order, take, to_numpy
from cofollow.data import ids
from cofollow.data.ids import IdSet
from cofollow.kernels.packing import pack_counts, unpack_counts
from cofollow.spark.host_copy import copy_in_scratch

BYTES_PER_ACCOUNT = 48  # in a worker: the vocabulary, and a kernel's counters
HOST_BYTES, HOST_BYTES_OF_TEXT = 20, 40  # for each account of a `HostVocabulary`
_IMPORT_MARK = uuid.uuid4().hex


class Vocabulary:
    """The qualifying accounts, by which tasks turn IDs into numbers and back. Each has two.

    Its *ID index* is its position in order of ID, which settles ties and is what results hold.
    Its *popularity index* runs from the most followed account to the least. Plans count by it, as
    the accounts that reach any threshold are then the first so many.
    """

    def __init__(self, sorted_ids: pa.Array, followers: Array) -> None:
        self.ids, self.followers = sorted_ids, followers.astype(np.int32)

    @classmethod
    def of(cls, distinct_ids: pa.Array, followers: Array) -> "Vocabulary":
        if distinct_ids.type == ids.INTEGER:
            order = sort_order(to_numpy(distinct_ids))
        else:
            import pyarrow.compute as pc

            order = to_numpy(pc.sort_indices(distinct_ids).cast(ids.INTEGER))
        return cls(take(distinct_ids, order), followers[order])

    def most_followed(self) -> Array:
        """ID indexes by falling followers. Between equals the smaller ID comes first."""
        return np.argsort(-self.followers, kind="stable")

    def __len__(self) -> int:
        return len(self.ids)

    def __reduce__(self) -> tuple[object, ...]:
        return _unpacked, self._packed

    @cached_property
    def _packed(self) -> tuple[bytes, bytes]:
        return ids.pack_ids(self.ids), pack_counts(self.followers)

    @cached_property
    def by_popularity(self) -> Array:
        """ID indexes. Between equals the larger ID comes first, which the top kernel relies on."""
        return sort_order(self.followers.astype(np.int64))[::-1].astype(np.int32)

    @cached_property
    def popularity_index(self) -> Array:
        """By ID index, with a last entry that takes -1 to -1."""
        indexes = np.full(len(self) + 1, -1, np.int32)
        indexes[self.by_popularity] = np.arange(len(self), dtype=np.int32)
        return indexes

    @cached_property
    def _by_key(self) -> tuple[IdSet, Array | None]:
        listed = ids.unsorted(self.ids).without_text()
        if self.ids.type == ids.INTEGER:
            return listed, None
        keyed, key_index = listed.distinct(sort_order(listed.keys))
        id_index = np.full(len(self) + 1, -1, np.int32)
        id_index[key_index] = np.arange(len(self), dtype=np.int32)
        return keyed, id_index

    def find(self, wanted: IdSet) -> Array:
        """Each ID's ID index, or -1."""
        keyed, id_index = self._by_key
        found = keyed.find(wanted)
        return found if id_index is None else id_index[found]

    def locate(self, wanted: pa.Array) -> Array:
        """As `find`, for IDs in any order."""
        distinct, at = IdSet.of(wanted, keep_text=False)
        return self.find(distinct)[at]

    def among(self, wanted: IdSet) -> Array:
        """A mask by ID index."""
        mask = np.zeros(len(self) + 1, np.bool_)
        mask[self.find(wanted)] = True
        return mask[:-1]

    def find_popular(self, wanted: IdSet, size: int) -> Array:
        """Each ID's popularity index if that is below `size`, and otherwise -1."""
        indexes = self.popularity_index[self.find(wanted)]
        indexes[indexes >= size] = -1
        return indexes


class HostVocabulary(Vocabulary):
    """A vocabulary that an executor's workers share, as it is too large for each to have one."""

    def __reduce__(self) -> tuple[object, ...]:
        return _from_host, (self._name, _this_process(), *self._packed)

    @cached_property
    def _name(self) -> str:
        return uuid.uuid4().hex


def _this_process() -> tuple[str, int]:
    """A worker in another container may have the driver's number, and a forked one its mark."""
    return _IMPORT_MARK, os.getpid()


def _from_host(name: str, driver: tuple[str, int], *packed: bytes) -> Vocabulary:
    def every_array() -> dict[str, object]:
        whole = _unpacked(*packed)
        derived = [
            "by_popularity",
            "popularity_index",
            *["_by_key"] * (whole.ids.type != ids.INTEGER),
        ]
        return {one: getattr(whole, one) for one in ("ids", "followers", *derived)}

    if driver == _this_process():
        return _unpacked(*packed)
    shared = Vocabulary.__new__(Vocabulary)
    vars(shared).update(copy_in_scratch(name, every_array))
    return shared


def _unpacked(packed_ids: bytes, packed_followers: bytes) -> Vocabulary:
    return Vocabulary(ids.unpack_ids(packed_ids), unpack_counts(packed_followers))
