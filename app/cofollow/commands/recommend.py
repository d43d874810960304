"""`recommend`: each user's best accounts, from the neighbour lists of that user's history."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np
import pyarrow as pa

from cofollow import pipeline
from cofollow.commands.base import NAMES
from cofollow.commands.result import Result, check_lookups, decoder_for, examples, start_result
from cofollow.commands.suggesting import Suggesting
from cofollow.common.arrays import NOTHING
from cofollow.common.errors import CofollowError
from cofollow.common.record import RunRecord
from cofollow.common.units import plural
from cofollow.counting.data.product import Neighbors, Query
from cofollow.counting.data.vocabulary import Vocabulary
from cofollow.counting.threshold.costs import Workload
from cofollow.data import ids
from cofollow.data.ids import IdSet
from cofollow.data.shard import Shard
from cofollow.kernels.filling import POPULAR
from cofollow.models.learning.validation import with_ranker
from cofollow.models.recommending.blending import AGAIN, REASONS
from cofollow.models.recommending.fitting import AccountLists, fit
from cofollow.models.recommending.histories import ModelIndex
from cofollow.models.recommending.model import Model
from cofollow.models.recommending.suggestions import Suggestions
from cofollow.models.stored_lists import StoredLists, StoredModel, read_frame
from cofollow.models.stored_run import StoredRun
from cofollow.options.counting import ThresholdOptions
from cofollow.output.decoding import ACCOUNT, USER, Columns, IdDecoder, Indexed
from cofollow.output.writer import ResultTable, Written
from cofollow.pipeline import Counted
from cofollow.reading.inputs import Inputs, Origin
from cofollow.report.sample import ReportSample
from cofollow.spark.dataset import Dataset, Shared
from cofollow.spark.runtime import Runtime

_FIELDS = {
    "user": USER,
    "rank": pa.int32(),
    "account": ACCOUNT,
    "score": pa.float64(),
    "because": ACCOUNT,
}
_SCORING = ("score", "min_count", "min_score", "alpha", "beta")
_FOR_COUNTING = "plan recent basket_column session_gap steps within learn min_users".split()
_OF_ITS_RESULT = (
    "rows significance change coverage leading_rows accounts_without_neighbors checksums".split()
)


class Fitted(NamedTuple):
    """A model, with the users whom it will serve."""

    model: Model
    lists: Dataset[Neighbors]  # those of the target action
    inputs: Inputs
    decoder: IdDecoder
    result: Result  # without its tables


class Recommend(Suggesting):
    """Each user's best `top` accounts: `user, rank, account, score, because, reason`."""

    name = "recommend"
    purpose = "suggest accounts to each user"
    example = "orders.csv out/lists --time-column time --recent 90d --fill"
    common = ("top", "time_column", "recent", "fill", "names", "format", "overwrite")
    formats = ("parquet", "csv", "sqlite", "jsonl")
    takes = (*NAMES, *Suggesting.takes, "only_users", "from_run")

    def conflicts(self) -> Iterator[str]:
        yield from super().conflicts()
        unused = self.given(*_SCORING, *_FOR_COUNTING) + self.threshold.thresholds_given()
        if self.lookups.from_run is not None and unused:
            yield f"--from takes lists that are counted already, so leave out {unused[0]}."

    def finish(self, counted: Counted) -> Result:
        return self.apply(self.fitted(counted), counted.runtime)

    def fitted(self, counted: Counted) -> Fitted:
        inputs, decoder = counted.inputs, decoder_for(counted, with_users=True)
        sample, found = ReportSample.of(counted, decoder.names), AccountLists.of(counted)
        result = start_result(counted, sample)
        found = found._replace(lists=[sample.of_lists(found.lists[0]), *found.lists[1:]])
        model = fit(found, inputs, self.listing, counted.history_sizes(), counted.runtime)
        if self.listing.learn:
            model, result.record["learning"] = with_ranker(model, counted, self.listing)
        return Fitted(model, found.lists[0], inputs, decoder, result)

    def run(self, runtime: Runtime, origin: Origin, for_report: bool = False) -> Result:
        """With --from, nothing is counted, so the record's counts are those of the stored run."""
        given, length = self.lookups.from_run, self.listing.neighbor_count()
        if given is None:
            return super().run(runtime, origin, for_report)
        if isinstance(given, str | StoredRun):  # before the input, as it is quick to refuse
            run = StoredModel.of(runtime, given)
            inputs = self.inputs(runtime, origin)
            record, stored = run.record, run.read(runtime, inputs, length)
        else:
            inputs = self.inputs(runtime, origin)
            record, accounts = _without_counting(inputs, runtime)
            stored = read_frame(runtime, given, accounts, inputs, length)
        _check_shared_accounts(stored.lists.accounts[inputs.target], inputs)
        return self.apply(self.restored(stored, record, inputs, runtime), runtime)

    def rehearse(self, runtime: Runtime, origin: Origin) -> None:
        if self.lookups.from_run is None:
            return super().rehearse(runtime, origin)
        self.inputs(runtime, origin)

    def restored(
        self, stored: StoredLists, earlier: RunRecord, inputs: Inputs, runtime: Runtime
    ) -> Fitted:
        lookups, sizes = inputs.lookups, inputs.histories.sizes()
        inputs = replace(inputs, lookups=replace(lookups, candidates=stored.candidates))
        histories = replace(inputs.histories, account_type=stored.account_type)
        accounts = stored.lists.accounts[inputs.target].value.ids
        kept = {key: value for key, value in earlier.items() if key not in _OF_ITS_RESULT}
        record = cast(RunRecord, kept) | inputs.model.record
        counted_with = earlier["options"].items()
        record["options"] = {name: value for name, value in counted_with if name in _SCORING}
        record["notes"] = [*inputs.model.record["notes"], *stored.notes]
        record["separate_ids"] = not histories.users_are_accounts()
        record["input_users"] = sizes.users
        result = Result([], record, [*inputs.model.warnings, *check_lookups(lookups, accounts)])
        model = fit(stored.lists, inputs, self.listing, sizes, runtime)
        named = None if histories.users_are_accounts() else [accounts]
        decoder = IdDecoder.of(runtime, histories, lookups.names, named)
        return Fitted(model, stored.lists.lists[0], inputs, decoder, result)

    def apply(self, fitted: Fitted, runtime: Runtime) -> Result:
        model, _, inputs, decoder, result = fitted
        shards = self._asked_for(runtime, inputs, model.sizes.users, result)
        result.tables = self._tables(model.suggest(shards), model.index, decoder)
        return result

    def _asked_for(
        self, runtime: Runtime, inputs: Inputs, users: int, result: Result
    ) -> Dataset[Shard]:
        """Also adds to the result's warnings and record."""
        shards, only, record = inputs.histories.shards, inputs.lookups.users, result.record
        record["users_asked"] = users

        def count_left_out(written: Written) -> RunRecord:
            coverage = written.coverage(record["users_asked"])
            return RunRecord(
                first_rows=written.first_rows,
                users_without_recommendations=coverage["none"],
                coverage=coverage,
            )

        result.after_writing = count_left_out
        if only is None:
            return shards
        known = np.zeros(len(only.value), np.bool_)
        for at in shards.map(lambda one: np.flatnonzero(one.users.find(only.value) >= 0)).collect():
            known[at] = True
        unknown = only.value.take(np.flatnonzero(~known))
        record.update({"users_asked": int(known.sum()), "unknown_users": len(unknown)})
        shards = shards.map(lambda shard: shard.keep_users(only.value.find(shard.users) >= 0))
        if self.listing.fill:
            fits = inputs.histories.user_type.holds(unknown)
            newcomers = unknown.take(np.flatnonzero(fits))
            unknown = unknown.take(np.flatnonzero(~fits))
            record["users_asked"] += len(newcomers)
            shard = Shard((2, 0), newcomers, IdSet(NOTHING, NOTHING), {})
            shards = shards.union(runtime.distribute([shard]))
        if len(unknown):
            count = plural(len(unknown), "user")
            result.warnings.append(f"--only-users has {count} with no follows here.")
            some = examples(unknown.ids()[:5].to_pylist())
            result.personal_warnings.append(f"Those users include {some}.")
        return shards

    def _tables(
        self, suggestions: Dataset[Suggestions], sides: ModelIndex, decoder: IdDecoder
    ) -> list[ResultTable]:
        spelt: dict[object, pa.Array] = {}  # in each task, so that blocks share their arrays
        reasons = ids.from_texts(REASONS)

        def columns(block: Suggestions) -> Columns:
            if block.shard.key not in spelt:
                spelt.clear()
                spelt[block.shard.key] = block.shard.users.ids()
                spelt["causes"] = pa.concat_arrays(
                    [one.value.ids for one in sides.sources.values()]
                )
            causes, reason = block.cause, np.maximum(block.cause - AGAIN + 1, 0)
            if reason.any():  # the target's accounts are the first causes
                causes = np.select(
                    [causes == POPULAR, causes >= AGAIN], [-1, block.account], causes
                )
            return {
                "user": Indexed(spelt[block.shard.key], block.user),
                "rank": block.rank,
                "account": Indexed(sides.accounts.value.ids, block.account),
                "score": block.score,
                "because": Indexed(spelt["causes"], causes),
                "reason": Indexed(reasons, reason),
            }

        table = decoder.table("recommendations", _FIELDS, suggestions, columns, "suggestion")
        return [table, decoder.accounts_table(sides.accounts.value)]


def _check_shared_accounts(stored: Shared[Vocabulary], inputs: Inputs) -> None:
    """Or else every list would be empty, or hold only fillers."""
    shards = inputs.histories.shards
    is_shared = shards.map(lambda shard: bool((stored.value.find(shard.accounts) >= 0).any()))
    if len(stored.value) and not any(is_shared.collect()):
        raise CofollowError(
            "--from has no account in common with the input. Its IDs are spelt like "
            f"{examples(stored.value.ids[:1].to_pylist())}."
        )


def _without_counting(inputs: Inputs, runtime: Runtime) -> tuple[RunRecord, Vocabulary]:
    """A DataFrame of lists has no record and no followers, so the input's own stand in."""
    query, every = Query(inputs.target, inputs.target), ThresholdOptions(min_followers=1)
    workload = Workload([query], every, 0, lambda *_: 0, is_dry_run=True)
    counted = pipeline.run(inputs, workload, runtime, lambda _: None, lambda counted: counted)
    record = start_result(counted, None).record
    record.update(RunRecord(pair_occurrences=0, options={"score": ["given scores"]}))
    return record, counted.qualifying[inputs.target].value
