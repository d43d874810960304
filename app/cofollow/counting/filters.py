"""The filters that need more than a pair's own figures: categories, --min-users and --significance.

Each is added to a product, and `Product.filtered` applies it to the cells of every plan.
"""

from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa

from cofollow.common.arrays import Array
from cofollow.counting.data.product import Query
from cofollow.counting.min_users import has_enough_users, users_query
from cofollow.counting.plans.plan import Plan, ProblemSize
from cofollow.counting.plans.planner import PlannedProduct
from cofollow.counting.significance.false_discovery import (
    Significance,
    cells_within,
    control_discoveries,
)
from cofollow.counting.significance.null_model import null_model_bytes
from cofollow.counting.threshold.followers import FollowerCounts
from cofollow.data.labels import Labels
from cofollow.kernels.cells import Cells
from cofollow.kernels.packing import packed_bytes
from cofollow.spark.runtime import Runtime


def with_helpers(queries: Sequence[Query]) -> list[Query]:
    """The queries, and then those that their filters count. All pairs are tested for chance."""
    helpers = [Query(one.right, one.right, is_helper=True) for one in queries if one.significance]
    return [*queries, *helpers, *(users_query(one) for one in queries if one.min_users > 1)]


def filters_disk(plans: Sequence[Plan], runtime: Runtime) -> int:
    """A bound on what `with_filters` broadcasts."""
    sizes = []
    for size in (plan.size for plan in plans):
        query = size.query
        if query.by_owner:
            sizes.append(packed_bytes(min(size.cells, size.increments // query.min_count), 2**62))
        elif query.is_helper:
            sizes.append(null_model_bytes(size.columns, size.right_follows))
        elif query.category_rule or query.max_per_category:
            sizes.append(categories_bytes(size))
    return sum(runtime.broadcast_bytes(size + 500) for size in sizes)


def categories_bytes(size: ProblemSize) -> int:
    return 8 * (size.left_accounts + size.columns)


def with_filters(
    planned: Sequence[PlannedProduct], followers: FollowerCounts, categories: Labels | None
) -> tuple[list[PlannedProduct], Significance | None]:
    """The products of `with_helpers` that were asked for."""
    helpers, asked, significance = (one for one in planned if one.product.query.is_helper), [], None
    for one in (one for one in planned if not one.product.query.is_helper):
        query = one.product.query
        if query.significance:
            significance = control_discoveries(next(helpers), followers, query.significance)
            one = cells_within(one, significance.model, significance.test.largest_p)
        if query.min_users > 1:
            one = one.where(has_enough_users(next(helpers)))
        if categories and (query.category_rule or query.max_per_category):
            one = with_categories(one, categories)
        asked.append(one)
    return asked, significance


def with_categories(planned: PlannedProduct, categories: Labels) -> PlannedProduct:
    """An account with no category is a category of its own."""
    left, right = planned.product.left.vocabulary, planned.product.right.vocabulary
    accounts, segments = pa.concat_arrays([right.ids, left.ids]), planned.product.segments
    numbers = planned.runtime.broadcast(
        categories.numbers(segments.own_ids(accounts) if segments else accounts)
    )
    planned = replace(planned, product=replace(planned.product, categories=numbers))
    rule, width = planned.product.query.category_rule, len(right)

    def obeys_rule(cells: Cells) -> Array:
        is_same = numbers.value[width + cells.row] == numbers.value[cells.column]
        return is_same == (rule == "within")

    return planned.where(obeys_rule) if rule else planned
