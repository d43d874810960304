"""Neighbour lists that were counted earlier, from whatever holds them.

A run's folder in any format, a saved model, a loaded run and a DataFrame all become a
`StoredModel`, and only that is ever turned into lists to recommend from.
"""

import math
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from cofollow.common.arrays import take
from cofollow.common.contents import LIST_COLUMNS, contents, main_table
from cofollow.common.errors import ChangedInput, CofollowError, Damaged
from cofollow.common.record import RunRecord, has_two_actions
from cofollow.counting.data.vocabulary import Vocabulary
from cofollow.counting.threshold.followers import count_followers
from cofollow.counting.threshold.qualifying import broadcast_qualifying
from cofollow.data import ids
from cofollow.data.ids import IdSet
from cofollow.data.interactions import IdType
from cofollow.kernels.scores import Scorer
from cofollow.models.recommending.blending import Rates
from cofollow.models.recommending.fitting import AccountLists
from cofollow.models.stored_run import StoredRun
from cofollow.models.storing.ranking import listed_accounts, ranked_lists
from cofollow.output.model_folder import open_at
from cofollow.output.records import METADATA, check_keys, read_record, stored_candidates
from cofollow.output.run_files import RunFiles
from cofollow.output.stored_batches import list_batches, stored_batches
from cofollow.reading.inputs import Inputs
from cofollow.reading.rows import headings
from cofollow.spark.dataset import Dataset, Shared
from cofollow.spark.runtime import Runtime
from cofollow.storage.paths import resolve

_AGAIN = "Make it again with the same --exclude-users."
_STALE = f"The stored run excluded other users, so what rests on one user is left out. {_AGAIN}"
_TODAYS_FILLERS = (
    "This DataFrame does not say how many followers its accounts had, so --fill goes by those of "
    "the input. The DataFrame of similar itself does, and so does a run's folder."
)


class Provenance(NamedTuple):
    """What the DataFrame of `similar` or `after` knows beside its rows."""

    record: RunRecord
    accounts: pa.Table  # `account, followers`, and any rates
    candidates: pa.ChunkedArray | None


PROVENANCE = "_cofollow_run"  # the attribute in which such a DataFrame has it


@dataclass(frozen=True)
class StoredLists:
    """A stored model's lists, made ready for one run of `recommend`."""

    lists: AccountLists
    account_type: IdType
    candidates: Shared[IdSet] | None  # those of both runs
    notes: list[str]


@dataclass(frozen=True)
class StoredModel:
    """Neighbour lists from a run's folder, a loaded run or a DataFrame.

    It needs no folder any more. A DataFrame from elsewhere has only its rows.
    """

    rows: Dataset[pa.RecordBatch]  # the `LIST_COLUMNS`
    record: RunRecord | None = None
    accounts: pa.Table | None = None
    candidates: pa.ChunkedArray | None = None

    @classmethod
    def of(cls, runtime: Runtime, given: object) -> "StoredModel":
        if isinstance(given, StoredRun):  # its folder may hold another night's result by now
            return cls.of_files(runtime, given.files)
        if isinstance(given, str):
            opened = partial(_files_at, runtime, given)
            with unless_replaced(files := opened(), opened):
                return cls.of_files(runtime, files)
        known: Provenance | None = getattr(given, "__dict__", {}).get(PROVENANCE)
        if known:
            _check_kind(known.record)
        return cls(runtime.cache(list_batches(given), now=True), *known or ())

    @classmethod
    def of_files(cls, runtime: Runtime, files: RunFiles) -> "StoredModel":
        def table(name: str, *columns: str) -> pa.Table:
            return pa.concat_tables(files.tables(name, columns))

        _check_kind(record := files.record)
        rows = stored_batches(runtime, files, main_table(record)["name"], LIST_COLUMNS)
        source = stored_candidates(record)
        candidates = table(*source)[source[1]] if source else None
        return cls(rows, record, table("accounts"), candidates)

    def lists_for(self, inputs: Inputs, length: int, fill: bool, runtime: Runtime) -> StoredLists:
        """Up to `length` neighbours each, without what the users of `inputs` must not get."""
        least, notes = self._least_count(inputs), []
        rows = self.rows.map(partial(_within, length, least))
        accounts = self.accounts
        if accounts is None:
            accounts = _with_todays_followers(listed_accounts(rows), inputs, least, runtime)
            notes += [_TODAYS_FILLERS] * fill
        declared = accounts.schema.field("account").type
        is_text = not pa.types.is_integer(declared)
        spelt = accounts["account"].combine_chunks().cast(ids.TEXT if is_text else ids.INTEGER)
        followers = accounts["followers"].to_numpy()
        is_kept, excluded = followers >= least, inputs.lookups.excluded
        if least > 1 and self.record and _counts_baskets(self.record):
            listed = listed_accounts(rows)  # one person may have had any other in several baskets
            is_kept &= (
                listed is not None and IdSet.of(listed.cast(spelt.type))[0].locate(spelt) >= 0
            )
        if excluded and inputs.histories.excludes_accounts:
            is_kept &= excluded.value.listed.locate(spelt) < 0
        if (items := inputs.lookups.excluded_items) is not None:
            is_kept &= items.value.locate(spelt) < 0
        kept = np.flatnonzero(is_kept)
        vocabulary = runtime.broadcast(Vocabulary.of(take(spelt, kept), followers[kept]))
        if rates := Rates.stored_in(accounts):
            rates = rates.take(kept[np.argsort(vocabulary.value.locate(take(spelt, kept)))])
        candidates = self._candidates(inputs, runtime)
        ranked = ranked_lists(runtime, rows, vocabulary, candidates)
        lists = AccountLists(
            {inputs.target: vocabulary},
            [ranked.lists],
            [self._scorer(ranked.highest)],
            ranked.entries,
            ranked.are_rounded,
            rates,
            min(length, self.record["options"].get("top") or length) if self.record else length,
        )
        notes += [_STALE] * (least > 1)
        return StoredLists(lists, IdType(declared, is_text), candidates, notes)

    def _least_count(self, inputs: Inputs) -> int:
        """What one user alone did may be the doing of someone who has been excluded since."""
        excluded, record = inputs.lookups.excluded, self.record
        if excluded is None or excluded.value.is_covered_by((record or {}).get("excluded_digest")):
            return 1
        if not (record and "command" in record):
            raise CofollowError(
                "With --exclude-users, --from must know how its lists were counted, and these do "
                "not say. Pass the run's folder, or the DataFrame of similar as it was returned.",
                "usage",
            )
        if _counts_baskets(record) and record["options"].get("min_users", 1) < 2:
            raise CofollowError(
                "The stored run excluded other users than this one. It counted baskets, so it "
                f"cannot tell what rests on one user. {_AGAIN} With --min-users 2, it need not be."
            )
        return 2

    def _candidates(self, inputs: Inputs, runtime: Runtime) -> Shared[IdSet] | None:
        asked = inputs.lookups.candidates
        if self.candidates is None:
            return asked
        own = IdSet.of(self.candidates.combine_chunks().cast(ids.TEXT))[0]
        return runtime.broadcast(
            own.take(np.flatnonzero(asked.value.find(own) >= 0)) if asked else own
        )

    def _scorer(self, highest: float) -> Scorer:
        """Summing needs only a bound on the scores. The run's own also rounds as it did."""
        if self.record and "users" in self.record:
            return Scorer.of_run(self.record)
        return Scorer.named("count", math.ceil(highest) + 1)


def _counts_baskets(record: RunRecord) -> bool:
    """Or sessions, or orders that stand in for users. Then a count of 2 may be one person."""
    options, user = record["options"], record.get("columns", {}).get("user")
    has_sessions = options.get("session_gap") and main_table(record)["direction"] != "time"
    has_orders = headings.plain(user or "") in headings.BASKETS
    is_bare = not user and re.search(r"\b(baskets|matrix)\b", record["read_as"])
    return bool(options.get("basket_column") or has_sessions or has_orders or is_bare)


@contextmanager
def unless_replaced(files: RunFiles, open_again: Callable[[], RunFiles]) -> Iterator[None]:
    """A folder that a nightly run replaces while it is read is not damaged."""
    try:
        yield
    except Damaged:
        if open_again().record == files.record:
            raise
        raise ChangedInput(f"{files.folder} was replaced while it was read. Try again.") from None


def _files_at(runtime: Runtime, location: str) -> RunFiles:
    folder = resolve(runtime.spark, location)
    if (folder / METADATA).exists():
        return open_at(folder)[1]
    record = read_record(folder)
    if record is None:
        raise CofollowError(f"--from {location} is not a cofollow result.", "missing_input")
    check_keys(folder, record)
    return RunFiles(folder, record, runtime.driver_scratch())


def _check_kind(record: RunRecord) -> None:
    has_lists = contents(record) and main_table(record)["row"] == "neighbor"
    if not has_lists or has_two_actions(record):
        raise CofollowError("--from needs a similar run or an after run, of one action.", "usage")
    if "segments" in record:
        raise CofollowError("--from needs a run that was made without --by.", "usage")


def _within(length: int, least: int, batch: pa.RecordBatch) -> pa.RecordBatch:
    """A filler has a count of 0, so it goes too."""
    if any(column.null_count for column in batch.columns):
        raise CofollowError("--from has a row with an empty field.")
    is_kept = (batch["rank"].to_numpy() <= length) & (batch["count"].to_numpy() >= least)
    return batch if is_kept.all() else batch.filter(is_kept)


def _with_todays_followers(
    listed: pa.Array | None, inputs: Inputs, least: int, runtime: Runtime
) -> pa.Table:
    followers = count_followers(inputs.model, runtime)
    known = broadcast_qualifying(followers, 1, runtime)[inputs.target].value
    declared = inputs.model.account_type.declared if listed is None else listed.type
    kind = ids.INTEGER if pa.types.is_integer(declared) else ids.TEXT
    parts = [one.cast(kind) for one in (listed,) if one is not None]
    spelt = pa.chunked_array(parts + [known.ids] * (known.ids.type == kind), kind).unique()
    counts = np.append(known.followers, least)[known.locate(spelt)]
    return pa.table({"account": spelt.cast(declared), "followers": counts})
