"""The users of a saved model, each with a history whose weights are worked out already."""

from dataclasses import replace

import pyarrow as pa

from cofollow.common.arrays import NOTHING
from cofollow.common.record import RunRecord
from cofollow.data.ids import IdSet
from cofollow.data.interactions import IdType, Interactions
from cofollow.data.shard import FOLLOWS, Shard
from cofollow.models.storing.recommender import HISTORIES, HISTORY_FIELDS
from cofollow.options.reading import HistoryOptions
from cofollow.output.run_files import RunFiles
from cofollow.output.stored_batches import stored_batches
from cofollow.reading.inputs import AS_THEY_ARE, Inputs, Log, read_rows
from cofollow.reading.lookups import Lookups
from cofollow.reading.sources.batch_source import batch_source
from cofollow.spark.runtime import Runtime


def stored_histories(
    runtime: Runtime, files: RunFiles, separate_ids: bool, fitted_with: HistoryOptions
) -> Inputs:
    batches = stored_batches(runtime, files, HISTORIES, list(HISTORY_FIELDS))
    found = batches.map(lambda batch: (batch.schema, len(batch))).collect()
    schema = found[0][0]
    if not any(rows for _, rows in found):
        user, account = (IdType(one, not pa.types.is_integer(one)) for one in schema.types[:2])
        return _of_nobody(runtime, user, account, separate_ids, fitted_with)
    sides = {"separate_ids": separate_ids, "same_ids": not separate_ids}
    options = HistoryOptions.among({**AS_THEY_ARE, **sides, "weight_column": "weight"})
    rows = read_rows(runtime, batch_source(batches, schema, options, HISTORIES), options)
    inputs = Inputs.of(Log(rows), options, Lookups(), runtime)
    return replace(inputs, options=fitted_with)


def no_histories(runtime: Runtime, like: Interactions, fitted_with: HistoryOptions) -> Inputs:
    """No user at all, with IDs of the types that some histories have."""
    is_apart = not like.users_are_accounts()
    return _of_nobody(runtime, like.user_type, like.account_type, is_apart, fitted_with)


def _of_nobody(
    runtime: Runtime, user: IdType, account: IdType, separate_ids: bool, options: HistoryOptions
) -> Inputs:
    nobody = IdSet(NOTHING, NOTHING)
    shards = runtime.distribute([Shard((0, 0), nobody, nobody, {})])
    rows = Interactions(shards, 1, 0, 0, 0, user, account, False, separate_ids, RunRecord(), str)
    return Inputs(rows, rows, FOLLOWS, Lookups(), options, Log(rows))
