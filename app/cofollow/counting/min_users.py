"""--min-users where baskets or sessions are counted: one more product counts their users.

The kernel for sequences does that, as it counts a pair once for each user. The pairs with enough
users are broadcast, and filter the product that was asked for.
"""

import numpy as np

from cofollow.common.arrays import NOTHING, Array
from cofollow.common.errors import CofollowError
from cofollow.counting.data.product import CellFilter, Query
from cofollow.counting.plans.planner import PlannedProduct
from cofollow.kernels.cells import Cells
from cofollow.kernels.packing import pack_sorted, packed_count, unpack_sorted


def users_query(query: Query) -> Query:
    return Query(
        query.left,
        query.right,
        min_count=query.min_users,
        wanted_rows=query.wanted_rows,
        allowed_columns=query.allowed_columns,
        steps=1,
        by_owner=True,
        is_helper=True,
    )


class _Keys:
    """Sorted, and packed while they travel."""

    def __init__(self, packed: bytes) -> None:
        self.packed, self._keys = packed, NOTHING

    def holds(self, wanted: Array) -> Array:
        if not len(self._keys):
            self._keys = np.append(unpack_sorted(self.packed), 2**62)
        return self._keys[np.searchsorted(self._keys, wanted)] == wanted

    def __reduce__(self) -> tuple[object, ...]:
        return _Keys, (self.packed,)


def has_enough_users(users: PlannedProduct) -> CellFilter:
    width, runtime = len(users.product.right.vocabulary), users.runtime

    def keys(cells: Cells) -> Array:
        return cells.row.astype(np.int64) * width + cells.column

    # They stay in the executors until it is known that they fit.
    packed = runtime.cache(users.cells().map(lambda cells: pack_sorted(np.sort(keys(cells)))))
    if (count := sum(packed.map(packed_count).collect())) > max(runtime.memory, 1 << 20) // 8:
        raise CofollowError(
            f"{count:,} pairs have enough users, which are too many for a worker to hold. Raise "
            "--min-users or the threshold, or pass --conf spark.python.worker.memory=2g.",
            "over_budget",
        )
    every = np.sort(np.concatenate([NOTHING, *map(unpack_sorted, packed.collect())]))
    packed.drop()
    enough = runtime.broadcast(_Keys(pack_sorted(every)))
    return lambda cells: enough.value.holds(keys(cells))
