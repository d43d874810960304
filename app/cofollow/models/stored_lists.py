"""Neighbour lists that were counted earlier: a stored run's, a loaded run's or a DataFrame's."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from cofollow.common.arrays import Array, take, to_numpy
from cofollow.common.contents import LIST_COLUMNS, contents, main_table
from cofollow.common.errors import CofollowError
from cofollow.common.record import RunRecord, has_two_actions
from cofollow.counting.data.product import Neighbors
from cofollow.counting.data.vocabulary import Vocabulary
from cofollow.data import ids
from cofollow.data.ids import IdSet
from cofollow.data.interactions import IdType
from cofollow.kernels.scores import Scorer
from cofollow.models.recommending.fitting import AccountLists
from cofollow.models.stored_run import StoredRun
from cofollow.output.checksums import verify
from cofollow.output.records import check_keys, read_record, stored_candidates
from cofollow.output.stored_frames import cache_ranked, read_ranked, read_table
from cofollow.reading.inputs import Inputs
from cofollow.spark.dataset import Dataset, Shared
from cofollow.spark.runtime import Runtime
from cofollow.storage.paths import resolve

_STALE = (
    "The stored run excluded fewer users than this one, so what rests on one user is left out. "
    "Make it again with the same --exclude-users."
)


@dataclass(frozen=True)
class StoredLists:
    lists: AccountLists
    account_type: IdType
    candidates: Shared[IdSet] | None  # those of both runs
    notes: list[str]


@dataclass(frozen=True)
class StoredModel:
    record: RunRecord
    table: Callable[[str, str | None], pa.Table]  # all of it, or one column
    ranked: Callable[[int, int], Dataset[pa.RecordBatch]]  # up to a length, and from a count

    def __post_init__(self) -> None:
        is_parquet, row = (
            self.record["options"]["format"] == "parquet",
            main_table(self.record)["row"],
        )
        if row != "neighbor" or not is_parquet or has_two_actions(self.record):
            message = "--from needs a similar run or an after run, in Parquet and of one action."
            raise CofollowError(message, "usage")

    @classmethod
    def of(cls, runtime: Runtime, run: str | StoredRun) -> "StoredModel":
        return cls._at(runtime, run) if isinstance(run, str) else cls._loaded(runtime, run)

    @classmethod
    def _at(cls, runtime: Runtime, location: str) -> "StoredModel":
        folder = resolve(runtime.spark, location)
        record = read_record(folder)
        if record is None:
            raise CofollowError(f"--from {location} is not a cofollow result.", "missing_input")
        check_keys(folder, record)

        def ranked(length: int, least: int) -> Dataset[pa.RecordBatch]:
            rows = read_ranked(runtime, folder, record, length, least)
            verify(runtime.spark, folder, record, *(one["name"] for one in contents(record)))
            return rows

        return cls(record, partial(read_table, runtime, folder, record), ranked)

    @classmethod
    def _loaded(cls, runtime: Runtime, run: StoredRun) -> "StoredModel":
        """From its memory, as its folder may hold another night's result by now."""

        def table(name: str, column: str | None) -> pa.Table:
            return run.table(name).select([column]) if column else run.table(name)

        def ranked(length: int, least: int) -> Dataset[pa.RecordBatch]:
            return cache_ranked(runtime, run.table().select(LIST_COLUMNS), length, least)

        return cls(run.record, table, ranked)

    def read(self, runtime: Runtime, inputs: Inputs, length: int) -> StoredLists:
        least = _least_count(inputs, self.record["removed"].get("excluded_users", 0))
        accounts, candidates = self.table("accounts", None), inputs.lookups.candidates
        if source := stored_candidates(self.record):
            own = IdSet.of(self.table(*source).column(0).combine_chunks().cast(ids.TEXT))[0]
            own = own.take(np.flatnonzero(candidates.value.find(own) >= 0)) if candidates else own
            candidates = runtime.broadcast(own)
        rows = self.ranked(length, least)  # last, as it checks that all was of one run
        scorer = Scorer.of_run(self.record["options"], self.record["users"])
        counted = _Counted(accounts, rows, self.record["rows"], scorer)
        return counted.for_inputs(runtime, inputs, least, candidates)


def read_frame(
    runtime: Runtime, frame: object, known: Vocabulary, inputs: Inputs, length: int
) -> StoredLists:
    """The DataFrame of `similar` has no followers, so they are those that are `known`."""
    least = _least_count(inputs, 0)
    rows = cache_ranked(runtime, frame, length, least)
    found = rows.map_each_task(_described).collect()
    declared = found[0][0].type if found else inputs.model.account_type.declared
    kind = ids.INTEGER if pa.types.is_integer(declared) else ids.TEXT
    listed = [own.cast(kind) for own, _, _ in found] + [known.ids] * (known.ids.type == kind)
    spelt = pa.chunked_array(listed, kind).unique()
    followers = np.append(known.followers, least)[known.locate(spelt)]
    accounts = pa.table({"account": spelt.cast(declared), "followers": followers})
    # Summing needs only a bound on the scores, such as that of a count.
    scorer = Scorer.named("count", math.ceil(max((most for _, most, _ in found), default=0)) + 1)
    counted = _Counted(accounts, rows, sum(size for _, _, size in found), scorer)
    return counted.for_inputs(runtime, inputs, least, inputs.lookups.candidates)


def _described(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[pa.Array, float, int]]:
    """A task's accounts, its largest score and its rows."""
    accounts, most, size = [], 0.0, 0
    for batch in batches:
        highest = float(np.abs(batch["score"].to_numpy(zero_copy_only=False)).max(initial=0))
        if any(column.null_count for column in batch.columns) or not math.isfinite(highest):
            raise CofollowError(
                "--from has a row with an empty field or a score that is no number."
            )
        accounts += [batch["account"].unique(), batch["neighbor"].unique()]
        most, size = max(most, highest), size + len(batch)
    if size:
        yield (
            pa.chunked_array([one.cast(accounts[0].type) for one in accounts]).unique(),
            most,
            size,
        )


def _least_count(inputs: Inputs, excluded_then: int) -> int:
    """What one user alone did may be the doing of someone who has been excluded since."""
    return 2 if inputs.model.record["removed"].get("excluded_users", 0) > excluded_then else 1


@dataclass(frozen=True)
class _Counted:
    accounts: pa.Table
    rows: Dataset[pa.RecordBatch]
    entries: int  # at most
    scorer: Scorer

    def for_inputs(
        self, runtime: Runtime, inputs: Inputs, least: int, candidates: Shared[IdSet] | None
    ) -> StoredLists:
        declared = self.accounts.schema.field("account").type
        is_text = not pa.types.is_integer(declared)
        spelt = self.accounts["account"].combine_chunks().cast(ids.TEXT if is_text else ids.INTEGER)
        followers = self.accounts["followers"].to_numpy()
        is_kept, excluded = followers >= least, inputs.lookups.excluded
        if excluded and inputs.histories.excludes_accounts:
            is_kept &= excluded.value.listed.locate(spelt) < 0
        kept = np.flatnonzero(is_kept)
        accounts = runtime.broadcast(Vocabulary.of(take(spelt, kept), followers[kept]))
        lists = self.rows.map_each_task(partial(_whole_lists, accounts, candidates))
        found = AccountLists({inputs.target: accounts}, [lists], [self.scorer], self.entries)
        return StoredLists(found, IdType(declared, is_text), candidates, [_STALE] * (least > 1))


def _whole_lists(
    accounts: Shared[Vocabulary],
    candidates: Shared[IdSet] | None,
    batches: Iterable[pa.RecordBatch],
) -> Iterator[Neighbors]:
    """A batch may end inside a list, so its last list waits for the next."""
    vocabulary, waiting = accounts.value, None
    is_allowed = (
        np.ones(len(vocabulary), np.bool_)
        if candidates is None
        else vocabulary.among(candidates.value)
    )
    is_allowed = np.append(is_allowed, False)  # for an account that is gone

    def indexes(column: pa.Array) -> Array:
        return vocabulary.locate(column.cast(vocabulary.ids.type))

    for batch in batches:
        account, rank, neighbor, score, counts = batch.columns
        block = Neighbors(
            indexes(account), to_numpy(rank), indexes(neighbor), score.to_numpy(), to_numpy(counts)
        )
        is_kept = is_allowed[block.neighbor] & (block.account >= 0)
        block = Neighbors(*(column[is_kept] for column in block))
        if waiting:
            block = Neighbors(*map(np.append, waiting, block))
        is_last = block.account == block.account[-1:]
        waiting = Neighbors(*(column[is_last] for column in block))
        yield Neighbors(*(column[~is_last] for column in block))
    if waiting:
        yield waiting
