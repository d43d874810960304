"""A model together with the users whom it serves. It loads itself, and gives what is saved."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from cofollow.common.arrays import NOTHING
from cofollow.common.errors import CofollowError
from cofollow.common.record import RunRecord
from cofollow.common.units import quoted
from cofollow.data import ids
from cofollow.data.events import WEIGHT
from cofollow.data.ids import IdSet
from cofollow.data.shard import BARRED, Shard
from cofollow.kernels.caps import POPULAR
from cofollow.models.recommending.blending import AGAIN, REASONS
from cofollow.models.recommending.fitting import AccountLists, fit
from cofollow.models.recommending.model import Model
from cofollow.models.recommending.rates import count_rates
from cofollow.models.recommending.suggestions import Suggestions
from cofollow.models.storing.stored_model import StoredModel
from cofollow.options.counting import ListOptions
from cofollow.output.decoding import (
    ACCOUNT,
    LIST_FIELDS,
    USER,
    Columns,
    IdDecoder,
    Indexed,
    list_columns,
)
from cofollow.output.model_folder import Metadata, save_folder
from cofollow.output.writer import ResultTable
from cofollow.reading.inputs import Inputs
from cofollow.spark.dataset import Dataset, Shared
from cofollow.spark.runtime import Runtime

HISTORIES = "histories"
HISTORY_FIELDS = {"user": USER, "account": ACCOUNT, "weight": pa.float64()}  # 0 is a dislike
_SUGGESTION_FIELDS = {
    "user": USER,
    "rank": pa.int32(),
    "account": ACCOUNT,
    "score": pa.float64(),
    "because": ACCOUNT,
}


class Asked(NamedTuple):
    """The users who will get lists."""

    shards: Dataset[Shard]
    users: int
    strangers: int  # that were named, and have no history
    unserved: IdSet  # those of them that cannot be filled


@dataclass(frozen=True)
class Recommender:
    """A model with its users' histories, which `recommend` and the Estimator both serve from."""

    model: Model
    lists: AccountLists
    inputs: Inputs
    decoder: IdDecoder
    runtime: Runtime

    @classmethod
    def load(
        cls,
        stored: StoredModel,
        inputs: Inputs,
        listing: ListOptions,
        length: int,
        runtime: Runtime,
    ) -> tuple["Recommender", list[str]]:
        """For the users of `inputs`, with lists of up to `length`. It also gives its notes.

        A run that has no rates takes those of `inputs`, unless they are a saved model's own users.
        """
        found = stored.lists_for(inputs, length, listing.fill, runtime)
        histories = replace(inputs.histories, account_type=found.account_type)
        lookups = replace(inputs.lookups, candidates=found.candidates)
        inputs = replace(inputs, histories=histories, lookups=lookups)
        lists = found.lists
        if inputs.rules.repeats and not lists.rates:
            lists = lists._replace(
                rates=count_rates(inputs, lists.accounts[inputs.target], runtime)
            )
        return cls.serving(lists, inputs, listing, runtime), found.notes

    @classmethod
    def serving(
        cls, lists: AccountLists, inputs: Inputs, listing: ListOptions, runtime: Runtime
    ) -> "Recommender":
        """Of lists that were counted from other rows."""
        histories, accounts = inputs.histories, lists.accounts[inputs.target]
        sizes = inputs.history_sizes()
        is_shared = histories.shards.map(lambda one: (accounts.value.find(one.accounts) >= 0).any())
        if sizes.users and len(accounts.value) and not any(is_shared.collect()):
            raise CofollowError(  # or else every list would be empty, or hold only fillers
                "The stored lists have no account in common with the input. Their IDs are spelt "
                f"like {quoted(str(accounts.value.ids[0]))}."
            )
        named = None if histories.users_are_accounts() else [accounts.value.ids]
        decoder = IdDecoder.of(runtime, histories, inputs.lookups.names, named)
        return cls(fit(lists, inputs, listing, sizes, runtime), lists, inputs, decoder, runtime)

    def save(self, location: str, overwrite: bool, metadata: Metadata, record: RunRecord) -> None:
        save_folder(self.runtime, location, overwrite, metadata, record, self.tables())

    def tables(self) -> list[ResultTable]:
        """All that is saved."""
        neighbors = replace(self.neighbors(), row="neighbor", in_order=self.inputs.options.sequence)
        return [neighbors, self.accounts(), self._histories()]

    def accounts(self) -> ResultTable:
        rates = self.model.rules.rates
        figures = rates.value._asdict() if rates else None
        return self.decoder.accounts_table(self.model.index.accounts.value, figures=figures)

    def neighbors(self) -> ResultTable:
        accounts = self.model.index.accounts
        return self.decoder.table(
            "neighbors",
            LIST_FIELDS,
            self.lists.lists[0],
            lambda block: list_columns(block, accounts.value, accounts.value),
        )

    def asked(self, only: Shared[IdSet] | None) -> Asked:
        """Everyone, or `only` some. With fillers, a stranger gets a list too."""
        shards, nobody = self.inputs.histories.shards, IdSet(NOTHING, NOTHING)
        if only is None:
            return Asked(shards, self.model.sizes.users, 0, nobody)
        known = np.zeros(len(only.value), np.bool_)
        for at in shards.map(lambda one: np.flatnonzero(one.users.find(only.value) >= 0)).collect():
            known[at] = True
        users, unknown = int(known.sum()), only.value.take(np.flatnonzero(~known))
        shards = shards.map(lambda shard: shard.keep_users(only.value.find(shard.users) >= 0))
        if not self.model.rules.fill:
            return Asked(shards, users, len(unknown), unknown)
        fits = self.inputs.histories.user_type.holds(unknown)
        newcomers = Shard((2, 0), unknown.take(np.flatnonzero(fits)), nobody, {})
        shards = shards.union(self.runtime.distribute([newcomers]))
        unserved = unknown.take(np.flatnonzero(~fits))
        return Asked(shards, users + int(fits.sum()), len(unknown), unserved)

    def suggestions(self, shards: Dataset[Shard], top: int) -> ResultTable:
        spelt: dict[object, pa.Array] = {}  # in each task, so that blocks share their arrays
        sides, reasons = self.model.index, ids.from_texts(REASONS)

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

        found = replace(self.model, rules=replace(self.model.rules, top=top)).suggest(shards)
        return self.decoder.table(
            "recommendations", _SUGGESTION_FIELDS, found, columns, "suggestion"
        )

    def _histories(self) -> ResultTable:
        target = self.inputs.target

        def blocks(shard: Shard) -> Iterator[Columns]:
            for name in (target, BARRED):
                follows, values = shard.matrix(name), shard.layer(name).values
                usual = np.full(len(follows.items), float(name == target))
                yield {
                    "user": Indexed(shard.users.ids(), follows.row_of_item()),
                    "account": Indexed(shard.accounts.ids(), follows.items.astype(np.int64)),
                    "weight": values.get(WEIGHT, usual),
                }

        rows = self.inputs.histories.shards.flat_map(blocks)
        return self.decoder.table(HISTORIES, HISTORY_FIELDS, rows, lambda columns: columns)
