"""How the blocks plan cuts a product into tasks, and what that costs."""

import math
from dataclasses import replace

from cofollow.counting.data.product import Query
from cofollow.counting.data.vocabulary import BYTES_PER_ACCOUNT
from cofollow.counting.plans.plan import PlanCost, ProblemSize
from cofollow.kernels.heaps import ENTRY_BYTES
from cofollow.kernels.packing import packed_bytes
from cofollow.spark.runtime import on_disk

_MOST_FOLLOWS_IN_A_STRIPE = 250e6  # a stripe is one record, and Spark holds none past 2 GB
_MORE_TASKS_IF_WHOLE = 3  # times as many as stripes would take
_CHEAP_STRIPES = 16  # past this, visiting each user in each stripe costs more than the counting
_SLICES_OF_MANY_STRIPES = 3  # with fewer rows, a task has room for wider stripes
_MERGED_ENTRY_BYTES = 20
_CACHED_COLUMNS = 1 << 20
_MOST_WORDS = 2**32 - 2**10  # a user is a position in the copy, of 32 bits


def cheapest_partitioning(size: ProblemSize) -> PlanCost:
    """Tasks own whole rows, unless they are so many that a grid saves much traffic."""
    if size.query.needs_whole_users:
        return _with_one_copy(size) or _with_whole_lists(size)
    costs = [_with_one_copy(size) or _in_stripes(size)]
    if size.may_trade_disk and (grid := _grid(size)):
        costs.append(grid)
    return min(costs, key=PlanCost.price)


def copy_words(size: ProblemSize) -> tuple[int, int]:
    """At most, in an executor's copy: of the right side, and of the left if that differs."""
    query = size.query
    right = size.right_follows + size.users * (2 + 2 * query.is_weighted)
    return right, 0 if query.has_one_matrix else size.left_follows + 3 * size.users


def _with_one_copy(size: ProblemSize) -> PlanCost | None:
    """If the follows do not fit a worker, but do fit its executor."""
    query, words = size.query, copy_words(size)
    fits_a_worker = 4 * sum(words) <= size.memory and _fits(size, 1, _slices(size, 1))
    if fits_a_worker or max(words) > _MOST_WORDS:
        return None
    sees_each_cell = query.has_filters or not (query.top or query.needs_whole_users)
    if sees_each_cell and size.columns > _CACHED_COLUMNS:  # only stripes keep its counters cached
        return None
    by_account = size.columns * (8 + 8 * query.is_weighted)
    by_account += 8 * size.left_accounts * query.exclude_followed
    if 4 * sum(words) + by_account > size.room_for_a_copy():
        return None
    for_followers = 4 * size.left_follows / (size.memory / 2)
    tasks = size.whole_rounds(max(_tasks_for_lists(size), for_followers, size.busy_cores))
    written = _cost(size, 1, 1, 1)
    shuffled = written.shuffle_bytes - written.kept_bytes
    reread = shuffled * (min(tasks, size.executors) - 1)
    return PlanCost(1, tasks, shuffled, reread_bytes=reread, is_shared=True)


def _in_stripes(size: ProblemSize) -> PlanCost:
    stripes, slices = _stripes_and_slices(size, 1)
    if stripes > _CHEAP_STRIPES:
        stripes, slices = _stripes_and_slices(size, _SLICES_OF_MANY_STRIPES)
    if stripes > _CHEAP_STRIPES:
        wanted = size.memory * stripes // _CHEAP_STRIPES
        size = replace(size, memory=min(wanted, size.memory + size.spare_memory()))
        stripes, slices = _stripes_and_slices(size, _SLICES_OF_MANY_STRIPES)
    return _cost(size, stripes, slices, 1)


def is_alone(query: Query, stripes: int) -> bool:
    """Whether one stripe is both the rows and the columns."""
    return stripes == 1 and query.has_one_matrix


def _cost(size: ProblemSize, stripes: int, slices: int, groups: int) -> PlanCost:
    query = size.query
    shuffled = packed_bytes(size.right_follows, size.users * (size.columns + stripes))
    entries = min(size.right_follows, size.users * stripes)
    if query.carries_owners:
        shuffled += 8 * entries
    elif query.is_weighted:
        degrees = size.all_follows if query.is_symmetric else size.all_follows**2
        shuffled += packed_bytes(entries, 2 * stripes * degrees)
    if query.exclude_followed:
        shuffled += packed_bytes(entries, entries * size.left_accounts)
    blocks = 2 * size.shards * stripes
    if not query.has_one_matrix:
        shuffled += packed_bytes(size.left_follows, size.users * (size.left_accounts + stripes))
        blocks *= 2
    # Each slice of rows reads all columns, and each group of columns reads all rows.
    reread = int(
        shuffled * (stripes * slices + (0 if is_alone(query, stripes) else slices * groups))
    )
    tasks, written = stripes * slices * groups, on_disk(shuffled, blocks)
    written += (kept := size.kept_on_disk(written))
    if groups > 1 and query.top:
        entries = size.rows * groups * min(query.top, size.columns)
        pieces = groups * (tasks + 2 * entries // size.batch)
        written += on_disk(
            _MERGED_ENTRY_BYTES * min(entries, size.cells, size.increments), 3 * pieces
        )
    return PlanCost(stripes, tasks, written, reread_bytes=reread, groups=groups, kept_bytes=kept)


def _with_whole_lists(size: ProblemSize) -> PlanCost:
    """A rule may join any of a user's accounts, so only the rows can be split."""
    slices = _slices(size, 1)
    while not _fits(size, 1, slices) and slices < size.rows:
        slices = size.whole_rounds(1.25 * slices)
    cost = _cost(size, 1, slices, 1)
    if _fits(size, 1, slices):
        return cost
    return replace(
        cost,
        obstacle="The follows of one account's users would not fit a task. Raise the floor, or "
        "pass --max-follows or a larger --conf spark.python.worker.memory.",
    )


def _grid(size: ProblemSize) -> PlanCost | None:
    """As square as memory allows, so that traffic grows with the root of the tasks."""
    tasks = size.busy_cores
    stripes = max(2, math.ceil(max(math.sqrt(tasks), _tasks_for_lists(size))))
    while stripes < tasks and not _fits(size, stripes, 1):
        stripes += 1 + stripes // 16
    groups = int(tasks // stripes)
    is_possible = groups > 1 and stripes <= min(size.left_accounts, size.columns)
    return _cost(size, stripes, 1, groups) if is_possible else None


def _tasks_for_lists(size: ProblemSize) -> float:
    return size.rows * min(size.query.top or 0, size.columns) * ENTRY_BYTES / (size.memory / 2)


def _stripes_and_slices(size: ProblemSize, least_slices: int) -> tuple[int, int]:
    """The fewest stripes that fit. Short lists are best kept whole, in more slices of the rows."""

    def slices_of(stripes: int) -> int:
        return max(least_slices, _slices(size, stripes))

    stripes, most_stripes = 1, max(1, min(size.left_accounts, size.columns))
    while stripes < most_stripes and not _fits(size, stripes, slices_of(stripes)):
        stripes += 1 + stripes // 16
    stripes = min(stripes, most_stripes)
    if stripes > 1 and size.query.has_one_matrix:
        most_slices = min(_MORE_TASKS_IF_WHOLE * stripes * _slices(size, stripes), size.rows)
        for slices in range(_slices(size, 1), most_slices + 1):
            if slices % size.cores == 0 and _fits(size, 1, slices):
                return 1, slices
    return stripes, slices_of(stripes)


def _slices(size: ProblemSize, stripes: int) -> int:
    """How many tasks share one stripe's rows."""
    # Each task fetches every stripe, so their number follows the cores and not the work.
    needed = _tasks_for_lists(size)
    tasks = size.whole_rounds(max(needed, size.busy_cores))
    slices = math.ceil(tasks / stripes)
    if 1 < stripes < 4 * size.cores and stripes * slices % size.cores:
        slices += 1  # a last round with idle cores costs less when tasks are short
    return slices


def _fits(size: ProblemSize, stripes: int, slices: int) -> bool:
    """Whether a task can hold one stripe's follows, and the followers of its own rows."""
    query, in_stripe = size.query, max(size.left_follows, size.right_follows) / stripes
    in_rows = size.left_follows / (stripes * slices)
    user_bytes = 4 + 8 * query.is_weighted
    if is_alone(query, stripes):
        if query.wanted_rows is None:  # a list is kept if one of its accounts is the task's
            length = (
                size.increments * (1 + query.is_triangular) / max(in_stripe, 1)
                + query.is_triangular
            )
            in_stripe *= 1 - (1 - 1 / slices) ** max(length, 1)
        needed = 4 * (in_stripe + in_rows) + user_bytes * min(size.users, in_rows)
    else:  # packed stripes come in pairs, and the followers are numbered again for each
        needed = 7 * in_stripe + 12 * in_rows + (8 + user_bytes) * min(size.users, in_rows)
    has_room = (
        needed <= 0.75 * size.memory and BYTES_PER_ACCOUNT * size.columns <= stripes * size.memory
    )
    return has_room and in_stripe <= _MOST_FOLLOWS_IN_A_STRIPE
