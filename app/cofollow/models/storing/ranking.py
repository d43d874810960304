"""Turn stored rows, in any order, into whole neighbour lists with the best first."""

import math
from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from cofollow.common.arrays import NOTHING, Array, split_by
from cofollow.common.errors import CofollowError
from cofollow.counting.data.product import Neighbors
from cofollow.counting.data.vocabulary import Vocabulary
from cofollow.data.ids import IdSet
from cofollow.output.parsing import BATCH_ROWS
from cofollow.spark.dataset import Dataset, Shared
from cofollow.spark.runtime import Runtime

_SORTED_BYTES = 100  # for each row, in the task that sorts it


class RankedRows(NamedTuple):
    lists: Dataset[Neighbors]
    entries: int
    highest: float  # of the scores, without their signs
    are_rounded: bool  # whether float32 holds every score


class _Block(NamedTuple):
    owners: Array  # one for each run of rows
    rows: int
    highest: float
    is_rounded: bool
    is_best_first: bool


def ranked_lists(
    runtime: Runtime,
    rows: Dataset[pa.RecordBatch],
    accounts: Shared[Vocabulary],
    candidates: Shared[IdSet] | None,
) -> RankedRows:
    """Rows of other accounts are left out. Only lists that are scattered are shuffled."""
    lists = runtime.cache(rows.map_each_task(partial(_indexed, accounts, candidates)))
    blocks = lists.map(_described).collect()
    entries, owners = sum(one.rows for one in blocks), [one.owners for one in blocks]
    is_whole = np.bincount(np.concatenate([NOTHING, *owners])).max(initial=0) < 2
    if not (is_whole and all(one.is_best_first for one in blocks)):
        tasks = max(runtime.cores, math.ceil(entries * _SORTED_BYTES / runtime.memory))
        dealt = lists.flat_map(partial(_dealt, tasks)).group_by_key(tasks)
        lists = dealt.values().flat_map(_sorted)
    highest = max((one.highest for one in blocks), default=0)
    return RankedRows(lists, entries, highest, all(one.is_rounded for one in blocks))


def listed_accounts(rows: Dataset[pa.RecordBatch]) -> pa.Array | None:
    """Those that have a list or are in one. None if there are no rows."""

    def distinct(columns: Iterable[pa.Array]) -> list[pa.Array]:
        found = [one.unique() for one in columns if len(one)]
        return (
            [pa.chunked_array([one.cast(found[0].type) for one in found]).unique()] if found else []
        )

    both = rows.flat_map(lambda batch: (batch["account"], batch["neighbor"]))
    return next(iter(distinct(both.map_each_task(distinct).collect())), None)


def _indexed(
    accounts: Shared[Vocabulary],
    candidates: Shared[IdSet] | None,
    batches: Iterable[pa.RecordBatch],
) -> Iterator[Neighbors]:
    vocabulary = accounts.value
    is_allowed = np.ones(len(vocabulary) + 1, np.bool_)
    if candidates is not None:
        is_allowed[:-1] = vocabulary.among(candidates.value)
    is_allowed[-1] = False  # for an account that is gone

    def indexes(column: pa.Array) -> Array:
        coded = column.dictionary_encode()
        found = vocabulary.locate(coded.dictionary.cast(vocabulary.ids.type))
        return np.asarray(found.astype(np.int32)[coded.indices.to_numpy()])

    def blocks() -> Iterator[Neighbors]:
        for batch in filter(len, batches):
            account, neighbor = indexes(batch["account"]), indexes(batch["neighbor"])
            rank, score, count = (batch[one].to_numpy() for one in ("rank", "score", "count"))
            block = Neighbors(account, rank, neighbor, score, count)
            yield _rows(block, is_allowed[neighbor] & (account >= 0))

    return _with_whole_lists(blocks())


def _with_whole_lists(blocks: Iterable[Neighbors]) -> Iterator[Neighbors]:
    """A block may end inside a list, so its last list waits for the next."""
    waiting = None
    for block in blocks:
        if waiting:
            block = Neighbors(*map(np.append, waiting, block))
        if len(block.account):
            last = _firsts(block)[-1]
            waiting = _rows(block, slice(last, None))
            yield _rows(block, slice(last))
    if waiting:
        yield waiting


def _described(block: Neighbors) -> _Block:
    score, firsts = block.score, _firsts(block)
    highest = float(np.abs(score).max(initial=0))
    if not math.isfinite(highest):
        raise CofollowError("--from has a score that is no number.")
    rises = (np.diff(score) > 0) & (np.diff(block.account) == 0)
    is_rounded = highest <= 1 and bool((score.astype(np.float32) == score).all())
    return _Block(block.account[firsts], len(score), highest, is_rounded, not rises.any())


def _dealt(tasks: int, block: Neighbors) -> Iterator[tuple[int, Neighbors]]:
    places = enumerate(split_by(block.account % tasks, tasks))
    return ((task, _rows(block, own)) for task, own in places if len(own))


def _sorted(pieces: list[Neighbors]) -> Iterator[Neighbors]:
    block = Neighbors(*map(np.concatenate, zip(*pieces, strict=True)))
    order = np.lexsort((block.rank, -block.score, block.account))
    starts = range(0, len(order), BATCH_ROWS)
    return _with_whole_lists(_rows(block, order[at : at + BATCH_ROWS]) for at in starts)


def _firsts(block: Neighbors) -> Array:
    return np.flatnonzero(np.diff(block.account, prepend=-1))


def _rows(block: Neighbors, which: Array | slice) -> Neighbors:
    return Neighbors(*(column[which] for column in block))
