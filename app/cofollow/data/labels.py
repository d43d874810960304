"""A name or a category for each of some IDs."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from cofollow.common.arrays import Array, take, to_numpy
from cofollow.data.ids import IdSet, text_sizes

LARGEST_LOOKUP = 256_000_000  # bytes of names, categories or listed IDs
_BYTES_PER_LABEL = 24  # besides its text


@dataclass(frozen=True)
class Labels:
    ids: IdSet
    texts: pa.Array

    def of(self, ids: pa.Array) -> pa.Array:
        """Null where an ID has none."""
        return self.at(self.ids.locate(ids))

    def at(self, indexes: Array) -> pa.Array:
        return self.texts.take(pa.array(indexes, mask=indexes < 0))

    def only(self, ids: pa.Array) -> "Labels":
        found = self.ids.locate(ids)
        kept = np.unique(found[found >= 0])
        return Labels(self.ids.take(kept), take(self.texts, kept))

    def numbers(self, ids: pa.Array) -> Array:
        """The same number for the same label. An ID with no label has a number of its own."""
        encoded, found = self.texts.dictionary_encode(), self.ids.locate(ids)
        own = len(encoded.dictionary) + IdSet.of(ids, keep_text=False)[1].astype(np.int64)
        labelled = np.append(to_numpy(encoded.indices), 0)[found]
        return np.where(found < 0, own, labelled).astype(np.int32)

    def longest(self) -> int:
        return int(text_sizes(self.texts).max(initial=0))

    def most_bytes(self, count: int) -> int:
        """A bound on the pickled size of any `count` of them."""
        count = min(count, len(self.ids))
        return count * _BYTES_PER_LABEL + min(self.texts.nbytes, count * self.longest()) + 1000
