"""The neighbour lists of a stored run, for recommending without counting again."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from cofollow.common.arrays import Array, take, to_numpy
from cofollow.common.contents import contents, main_table
from cofollow.common.errors import CofollowError
from cofollow.common.record import RunRecord, has_two_actions
from cofollow.counting.data import ids
from cofollow.counting.data.ids import IdSet
from cofollow.counting.data.interactions import IdType
from cofollow.counting.data.product import Neighbors
from cofollow.counting.data.vocabulary import Vocabulary
from cofollow.kernels.scores import Scorer
from cofollow.models.recommending.fitting import AccountLists
from cofollow.output.checksums import verify
from cofollow.output.records import check_keys, read_record, stored_candidates
from cofollow.output.stored_frames import read_ranked, read_table
from cofollow.reading.inputs import Inputs
from cofollow.spark.dataset import Shared
from cofollow.spark.runtime import Runtime
from cofollow.storage.paths import AnyPath, resolve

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
    folder: AnyPath
    record: RunRecord

    @classmethod
    def at(cls, runtime: Runtime, location: str) -> "StoredModel":
        folder = resolve(runtime.spark, location)
        record = read_record(folder)
        if record is None:
            raise CofollowError(f"--from {location} is not a cofollow result.", "missing_input")
        check_keys(folder, record)
        is_parquet = record["options"]["format"] == "parquet"
        if main_table(record)["row"] != "neighbor" or not is_parquet or has_two_actions(record):
            message = "--from needs a similar run or an after run, in Parquet and of one action."
            raise CofollowError(message, "usage")
        return cls(folder, record)

    def read(self, runtime: Runtime, inputs: Inputs, length: int) -> StoredLists:
        # What one user alone did may be the doing of someone who has been excluded since.
        now, then = (
            one["removed"].get("excluded_users", 0) for one in (inputs.model.record, self.record)
        )
        least = 2 if now > then else 1
        table = read_table(runtime, self.folder, self.record, "accounts")
        rows = read_ranked(runtime, self.folder, self.record, length, least)
        candidates = self._candidates(runtime, inputs.lookups.candidates)
        verify(
            runtime.spark, self.folder, self.record, *(one["name"] for one in contents(self.record))
        )

        declared = table.schema.field("account").type
        is_text = not pa.types.is_integer(declared)
        spelt = table["account"].combine_chunks().cast(ids.TEXT if is_text else ids.INTEGER)
        followers = table["followers"].to_numpy()
        is_kept, excluded = followers >= least, inputs.lookups.excluded
        if excluded and inputs.histories.users_are_accounts():
            is_kept &= excluded.value.listed.locate(spelt) < 0
        kept = np.flatnonzero(is_kept)
        accounts = runtime.broadcast(Vocabulary.of(take(spelt, kept), followers[kept]))
        lists = rows.map_each_task(partial(_whole_lists, accounts, candidates))
        scorer = Scorer.of_run(self.record["options"], self.record["users"])
        found = AccountLists({inputs.target: accounts}, [lists], [scorer], self.record["rows"])
        return StoredLists(found, IdType(declared, is_text), candidates, [_STALE] * (least > 1))

    def _candidates(self, runtime: Runtime, given: Shared[IdSet] | None) -> Shared[IdSet] | None:
        if not (source := stored_candidates(self.record)):
            return given
        column = read_table(runtime, self.folder, self.record, *source).column(0)
        own = IdSet.of(column.combine_chunks().cast(ids.TEXT))[0]
        return runtime.broadcast(
            own.take(np.flatnonzero(given.value.find(own) >= 0)) if given else own
        )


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
        distinct, at = IdSet.of(column.cast(vocabulary.ids.type), keep_text=False)
        return vocabulary.find(distinct)[at]

    for batch in batches:
        account, rank, neighbor, score = batch.columns
        ranks = to_numpy(rank)
        block = Neighbors(indexes(account), ranks, indexes(neighbor), score.to_numpy(), ranks)
        is_kept = is_allowed[block.neighbor] & (block.account >= 0)
        block = Neighbors(*(column[is_kept] for column in block))
        if waiting:
            block = Neighbors(*map(np.append, waiting, block))
        is_last = block.account == block.account[-1:]
        waiting = Neighbors(*(column[is_last] for column in block))
        yield Neighbors(*(column[~is_last] for column in block))
    if waiting:
        yield waiting
