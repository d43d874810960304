"""The cost model: how each plan would be cut up, and the most that it would write."""

import math
from dataclasses import dataclass

from cofollow.kernels.heaps import ENTRY_BYTES
from cofollow.kernels.packing import packed_bytes
from cofollow.spark.job import on_disk

_STEPS_FOR_A_TASK = 5e6  # less work than this is not worth another core
_MOST_STEPS_IN_A_TASK = 5e9
_IDLE_WORKER_BYTES = 350 << 20  # Python's merger counts the whole process
_DICT_ENTRY_BYTES = 150
CANDIDATE_BYTES = 12


@dataclass(frozen=True)
class Load:
    """The size of a counting job, and of the machines that run it."""

    users: int
    accounts: int
    rows: int
    follows: int
    all_follows: int
    occurrences: int
    whole_rows: bool
    top: int | None
    weighted: bool
    exclude_followed: bool
    shards: int
    memory: int
    cores: int

    @property
    def cells(self) -> int:
        return self.rows * self.accounts if self.whole_rows else math.comb(self.accounts, 2)

    @property
    def steps(self) -> int:
        """Increments of a cell, the diagonal and the marks for followed accounts included."""
        return 2 * (self.occurrences + self.follows) if self.whole_rows else self.occurrences

    @property
    def most_results(self) -> int:
        pairs = min(self.cells, self.occurrences * (1 + self.whole_rows))
        return min(pairs, self.rows * self.top) if self.top else pairs


@dataclass(frozen=True)
class Layout:
    plan: str
    groups: int  # tiles, or groups of columns
    tasks: int
    batch: int  # result rows handled at a time
    shuffle_bytes: int
    fits: bool = True


def tiles_layout(load: Load) -> Layout:
    tiles = _whole_rounds(max(load.cells * 64 / load.memory, load.cells / 1e6), load, load.rows)
    total = load.steps * (1 + load.exclude_followed)
    size = packed_bytes(load.shards * (load.cells + tiles), total)
    size += 8 * load.shards * load.cells * load.weighted
    # A map task holds all of its tiles, packed, until it ends.
    fits = size / load.shards <= load.memory / 4
    tasks = min(tiles, max(load.cores, math.ceil(size / load.shards / (load.memory / 16))))
    return Layout("tiles", tiles, tasks, _batch(load), on_disk(size, load.shards * tiles), fits)


def blocks_layout(load: Load) -> Layout:
    groups = 1
    while groups < load.accounts and _block_memory(load, groups) > 0.75 * load.memory:
        groups += 1 + groups // 16
    groups = min(groups, max(load.accounts, 1))
    lists = load.rows * min(load.top or 0, load.accounts) * ENTRY_BYTES
    steps = load.steps * load.rows / max(load.accounts, 1)
    needed = max(lists / (load.memory / 4), steps / _MOST_STEPS_IN_A_TASK)
    wanted = _whole_rounds(max(needed, min(steps / _STEPS_FOR_A_TASK, load.cores)), load, load.rows)
    slices = math.ceil(wanted / groups)
    if 1 < groups < 4 * load.cores and groups * slices % load.cores:
        slices += 1  # a last round with idle cores costs less when tasks are short
    entries = min(load.follows, load.users * groups)
    size = packed_bytes(load.follows, load.users * (load.accounts + groups))
    size += packed_bytes(entries, 2 * groups * load.all_follows) * load.weighted
    size += packed_bytes(entries, entries * load.accounts) * load.exclude_followed
    size = on_disk(size, 2 * load.shards * groups)
    return Layout("blocks", groups, groups * slices, _batch(load), size)


def classic_layout(load: Load) -> Layout:
    """Only a bound, as no one knows how many pairs are distinct before they are counted."""
    combined = min(load.shards * load.cells, load.steps)
    distinct = min(load.cells, load.steps)
    tasks = min(
        _whole_rounds(distinct * _DICT_ENTRY_BYTES * 4 / load.memory, load, load.rows), 2000
    )
    tasks = max(tasks, min(load.cores, load.rows))
    record = 10 + 3 * (load.accounts > 46_000) + 14 * load.weighted
    size = combined * record
    if _IDLE_WORKER_BYTES + distinct * _DICT_ENTRY_BYTES > 0.9 * load.memory:
        # The first spill of each task pickles and compresses its records one by one.
        first_spills = min(combined, (load.shards + tasks) * load.memory // 100)
        size += (load.steps + 2 * combined) * record + 2 * first_spills * (30 + record)
    return Layout("classic", 1, tasks, _batch(load), on_disk(size, 10 * load.shards * tasks))


def candidate_groups(entries: int, accounts: int, memory: int) -> int:
    """Groups of neighbour-list entries, each small enough to pass through a worker."""
    return max(1, min(accounts, math.ceil(entries * CANDIDATE_BYTES / (memory / 5))))


def candidates_bytes(load: Load, layout: Layout) -> int:
    """What recommending adds: the neighbour lists, shuffled once."""
    groups = candidate_groups(load.most_results, load.accounts, load.memory)
    batches = layout.tasks * layout.groups + load.rows * (load.top or 1) // layout.batch
    lists = min(load.most_results, load.rows * groups)
    return on_disk(load.most_results * CANDIDATE_BYTES + 8 * lists, 2 * batches * groups)


def _block_memory(load: Load, groups: int) -> float:
    follows = load.follows / groups
    return (10 * follows + 40 * min(load.users, follows)) * (1.5 if groups > 1 else 1)


def _whole_rounds(parts: float, load: Load, most: int) -> int:
    rounded = math.ceil(parts / load.cores) * load.cores if parts > load.cores else math.ceil(parts)
    return max(1, min(rounded, most))


def _batch(load: Load) -> int:
    return max(1, min(load.memory // 512, 1 << 20))
