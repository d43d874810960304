"""--min-users where baskets or sessions are counted: one more product counts their users.

The pairs with enough users are broadcast, and cut the product that was asked for.
"""

from collections.abc import Sequence

import numpy as np

from cofollow.common.arrays import NOTHING, Array
from cofollow.common.errors import CofollowError
from cofollow.counting.data.product import CellFilter, Query
from cofollow.counting.plans.plan import Plan
from cofollow.counting.plans.planner import PlannedProduct
from cofollow.kernels.cells import Cells
from cofollow.kernels.packing import pack_sorted, packed_bytes, packed_count, unpack_sorted
from cofollow.spark.runtime import Runtime


def user_queries(queries: Sequence[Query]) -> list[Query]:
    return [
        Query(
            one.left,
            one.right,
            min_count=one.min_users,
            top=2**31,  # whole rows, as for lists
            wanted_rows=one.wanted_rows,
            allowed_columns=one.allowed_columns,
            steps=1,
            by_owner=True,
        )
        for one in queries
        if one.min_users > 1
    ]


def broadcast_disk(plans: Sequence[Plan], runtime: Runtime) -> int:
    sizes = [plan.size for plan in plans if plan.size.query.by_owner]
    pairs = [min(size.cells, size.steps // size.query.min_count) for size in sizes]
    return sum(runtime.broadcast_bytes(packed_bytes(count, 2**62) + 200) for count in pairs)


def with_enough_users(counts: list[PlannedProduct]) -> list[PlannedProduct]:
    """The command's own products, without those of `user_queries`."""
    of_users = (one for one in counts if one.product.query.by_owner)
    return [
        one.where(_among(next(of_users))) if one.product.query.min_users > 1 else one
        for one in counts
        if not one.product.query.by_owner
    ]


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


def _among(users: PlannedProduct) -> CellFilter:
    width, runtime = len(users.product.right.vocabulary), users.runtime

    def keys(cells: Cells) -> Array:
        return cells.row.astype(np.int64) * width + cells.column

    found = users.cells().map(lambda cells: pack_sorted(np.sort(keys(cells)))).collect()
    if (count := sum(map(packed_count, found))) > max(runtime.memory, 1 << 20) // 8:
        raise CofollowError(
            f"{count:,} pairs have enough users, which are too many for a worker to hold. Raise "
            "--min-users or the threshold, or pass --conf spark.python.worker.memory=2g.",
            "over_budget",
        )
    every = np.sort(np.concatenate([NOTHING, *map(unpack_sorted, found)]))
    enough = runtime.broadcast(_Keys(pack_sorted(every)))
    return lambda cells: enough.value.holds(keys(cells))
