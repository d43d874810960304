"""`recommend`: each user's best accounts, from the neighbour lists of that user's history."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from os import PathLike
from typing import Annotated

import numpy as np
import pyarrow as pa

from cofollow.commands.base import NamingCommand
from cofollow.commands.result import Result, check_lookups, decoder_for, examples, start_result
from cofollow.commands.suggesting import Suggesting
from cofollow.common.arrays import NOTHING
from cofollow.common.record import RunRecord
from cofollow.common.units import plural
from cofollow.counting.data import ids
from cofollow.counting.data.ids import IdSet
from cofollow.counting.data.shard import Shard
from cofollow.kernels.filling import POPULAR
from cofollow.kernels.scores import Scorer
from cofollow.models.recommending.blending import AGAIN, REASONS
from cofollow.models.recommending.histories import ModelIndex
from cofollow.models.recommending.models import SummedLists
from cofollow.models.recommending.stored_lists import StoredModel
from cofollow.models.recommending.suggestions import Suggestions
from cofollow.options.kinds import Location
from cofollow.output.decoding import ACCOUNT, USER, Columns, IdDecoder, Indexed
from cofollow.output.writer import ResultTable, Written
from cofollow.pipeline import Counted
from cofollow.reading.inputs import Inputs, Lookups, Origin
from cofollow.reading.lookups import IdList, read_ids
from cofollow.report.sample import ReportSample
from cofollow.spark.blocks import Blocks
from cofollow.spark.measure import begin_phase
from cofollow.spark.runtime import Runtime

_FIELDS = {
    "user": USER,
    "rank": pa.int32(),
    "account": ACCOUNT,
    "score": pa.float64(),
    "because": ACCOUNT,
}
_SCORING = ("score", "min_count", "min_score", "alpha", "beta")
_FOR_COUNTING = (
    *_SCORING,
    "plan",
    "recent",
    "basket_column",
    "session_gap",
    "steps",
    "within",
    "learn",
    "min_users",
)


@dataclass(frozen=True, kw_only=True)
class Recommend(NamingCommand, Suggesting):
    """Each user's best `top` accounts: `user, rank, account, score, because, reason`."""

    name = "recommend"
    purpose = "suggest accounts to each user"
    example = "orders.csv out/lists --time-column time --recent 90d --fill"
    common = (
        "user_column",
        "account_column",
        "top",
        "time_column",
        "recent",
        "fill",
        "names",
        "format",
        "overwrite",
    )
    formats = ("parquet", "csv", "jsonl")

    only_users: Annotated[IdList | None, Location("give lists only to the users in this file")] = (
        None
    )
    from_run: Annotated[
        str | PathLike[str] | None,
        Location(
            "count nothing, and use the lists of this stored similar or after run",
            metavar="RUN",
            flag="--from",
        ),
    ] = None

    def conflicts(self) -> Iterator[str]:
        yield from super().conflicts()
        unused = self.given(*_FOR_COUNTING) + self.thresholds_given()
        if self.from_run is not None and unused:
            yield f"--from takes lists that are counted already, so leave out {unused[0]}."

    def read_lookups(self, runtime: Runtime) -> Lookups:
        lookups = super().read_lookups(runtime)
        if self.only_users is None:
            return lookups
        users = read_ids(runtime.spark, self.only_users, self.encoding, "user")
        if lookups.excluded is not None:
            users = users.take(np.flatnonzero(lookups.excluded.value.listed.find(users) < 0))
        return replace(lookups, users=runtime.broadcast(users))

    def run(self, runtime: Runtime, origin: Origin, for_report: bool = False) -> Result:
        return (
            super().run(runtime, origin, for_report)
            if self.from_run is None
            else self._serve(runtime, origin)
        )

    def finish(self, counted: Counted) -> Result:
        inputs, decoder = counted.inputs, decoder_for(counted, with_users=True)
        sample = ReportSample.of(counted, decoder.names)
        result = start_result(counted, sample)
        sizes = counted.history_sizes()
        shards = self._asked_for(counted.runtime, inputs, sizes.users, result)
        model = self.model(counted, self.summed_lists(counted, sizes, sample), result)
        rules = self.capped(self.rules(inputs), inputs, model.index.accounts, counted.runtime)
        suggestions = model.suggestions(shards, sizes.users, rules)
        result.tables = self._tables(suggestions, model.index, decoder)
        return result

    def _serve(self, runtime: Runtime, origin: Origin) -> Result:
        """Nothing is counted, so the record's counts are those of the stored run."""
        begin_phase("read")
        lookups = self.read_lookups(runtime)
        run = StoredModel.at(runtime, str(self.from_run))  # first, as it is quick to refuse
        inputs = Inputs.of(self.read(runtime, origin, lookups), self.reading(), lookups, runtime)
        stored = run.read(runtime, inputs, self.neighbors)
        inputs = replace(inputs, lookups=replace(lookups, candidates=stored.candidates))
        histories, accounts = (
            replace(inputs.histories, account_type=stored.account_type),
            stored.accounts,
        )
        record = run.record | inputs.model.record
        counted_with = run.record["options"].items()
        record["options"] = {name: value for name, value in counted_with if name in _SCORING}
        record["notes"] = [*inputs.model.record["notes"], *stored.notes]
        record["separate_ids"] = not histories.users_are_accounts()
        for key in (
            "rows",
            "significance",
            "change",
            "leading_rows",
            "accounts_without_neighbors",
            "checksums",
        ):
            record.pop(key, None)  # type: ignore[misc]
        result = Result(
            [], record, [*inputs.model.warnings, *check_lookups(lookups, accounts.value.ids)]
        )
        sizes = histories.sizes()
        record["input_users"] = sizes.users
        shards = self._asked_for(runtime, inputs, sizes.users, result)
        sides = ModelIndex({inputs.target: accounts}, inputs.target, accounts, histories.parts)
        scorer = Scorer.of_run(record["options"], record["users"])
        model = SummedLists.of(runtime, sides, [stored.lists], run.record["rows"], [scorer], sizes)
        rules = self.capped(self.rules(inputs), inputs, accounts, runtime)
        suggestions = model.suggestions(shards, sizes.users, rules)
        named = None if histories.users_are_accounts() else [accounts.value.ids]
        result.tables = self._tables(
            suggestions, sides, IdDecoder.of(runtime, histories, lookups.names, named)
        )
        return result

    def _asked_for(
        self, runtime: Runtime, inputs: Inputs, users: int, result: Result
    ) -> Blocks[Shard]:
        """Also adds to the result's warnings and record."""
        shards, only, record = inputs.histories.shards, inputs.lookups.users, result.record
        record["users_asked"] = users

        def count_left_out(written: Written) -> RunRecord:
            left_out = record["users_asked"] - written.lists
            return RunRecord(first_rows=written.first_rows, users_without_recommendations=left_out)

        result.after_writing = count_left_out
        if only is None:
            return shards
        known = shards.map(lambda shard: shard.users.find(only.value) >= 0).reduce(np.logical_or)
        unknown = only.value.take(np.flatnonzero(~known))
        record.update({"users_asked": int(known.sum()), "unknown_users": len(unknown)})
        shards = shards.map(lambda shard: shard.keep_users(only.value.find(shard.users) >= 0))
        if self.fill:  # but text has no place in a column of integers
            fits = (unknown.every_high_hash() == 0) | inputs.histories.user_type.is_text
            newcomers = unknown.take(np.flatnonzero(fits))
            unknown = unknown.take(np.flatnonzero(~fits))
            record["users_asked"] += len(newcomers)
            shard = Shard((2, 0), newcomers, IdSet(NOTHING, NOTHING), {})
            shards = shards.union(runtime.blocks_of([shard]))
        if len(unknown):
            count = plural(len(unknown), "user")
            result.warnings.append(f"--only-users has {count} with no follows here.")
            some = examples(unknown.ids()[:5].to_pylist())
            result.personal_warnings.append(f"Those users include {some}.")
        return shards

    def _tables(
        self, suggestions: Blocks[Suggestions], sides: ModelIndex, decoder: IdDecoder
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
