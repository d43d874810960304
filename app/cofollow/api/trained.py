"""What a `CoFollowModel` holds: a fitted model in a session, and its answers as DataFrames."""

import weakref
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame

from cofollow.api.keywords import warn
from cofollow.api.params import as_params
from cofollow.commands.asking import explained
from cofollow.commands.listing import LIST_FIELDS, list_columns
from cofollow.commands.recommend import Fitted, Recommend
from cofollow.commands.result import Result
from cofollow.common.arrays import to_numpy
from cofollow.common.doubts import DOUBTS
from cofollow.common.record import RunRecord
from cofollow.counting.data.vocabulary import Vocabulary
from cofollow.data import ids
from cofollow.data.events import WEIGHT
from cofollow.data.shard import Shard
from cofollow.models.recommending import holdout, metrics
from cofollow.models.recommending.predicting import predictions
from cofollow.models.stored_lists import read_frame
from cofollow.options.counting import LONGEST_LIST
from cofollow.options.reading import HistoryOptions
from cofollow.output.decoding import ACCOUNT, USER, Columns, Fields, Indexed
from cofollow.reading.inputs import read_rows, reading_lines
from cofollow.reading.lookups import read_users
from cofollow.spark.dataset import Dataset
from cofollow.spark.frames import frame_of, to_table
from cofollow.spark.runtime import Runtime
from cofollow.spark.sessions import start_runtime

TABLES = ("neighbors", "histories", "accounts")
SERVING = ("fill", "repeats", "max_per_because", "same_ids", "separate_ids", "work_dir")
# For rows whose IDs were checked at `fit`, or that only ask a question.
_AS_THEY_ARE: dict[str, object] = {
    "user_column": "user",
    "account_column": "account",
    "missing": "",
    "accept": list(DOUBTS),
}


class Trained:
    """Its caches are freed with it. A DataFrame that outlives it is computed again."""

    def __init__(self, command: Recommend, fitted: Fitted, runtime: Runtime) -> None:
        self._command, self._fitted, self._runtime = command, fitted, runtime
        self.serving = {name: command.values()[name] for name in SERVING}
        if not runtime.ends_its_blocks:
            weakref.finalize(self, runtime.close).atexit = False

    @classmethod
    def fit(cls, frame: DataFrame, options: Mapping[str, Any]) -> "Trained":
        command = Recommend.among(options)
        budget, work_dir = command.threshold.disk_budget(), command.reading.work_dir
        runtime = start_runtime(frame.sparkSession, budget, work_dir=work_dir)
        try:
            with explained(runtime, frame, command):
                fitted = command.count(runtime, frame, command.fitted)
        except BaseException:
            runtime.close()
            raise
        result = fitted.result
        told = [*result.record["notes"], *result.warnings, *result.personal_warnings]
        warn([*reading_lines(result.record), *told], as_params)
        return cls(command, fitted, runtime)

    @classmethod
    def restore(cls, tables: Mapping[str, DataFrame], serving: Mapping[str, Any]) -> "Trained":
        """From what `tables` gave."""
        histories, accounts = tables["histories"], to_table(tables["accounts"])
        command = Recommend.among({**serving, **_AS_THEY_ARE, "weight_column": "weight"})
        runtime = start_runtime(histories.sparkSession, work_dir=command.reading.work_dir)
        inputs = command.inputs(runtime, histories)
        kind = ids.TEXT if inputs.model.account_type.is_text else ids.INTEGER
        spelt, followers = (column.combine_chunks() for column in accounts.columns)
        known = Vocabulary.of(spelt.cast(kind), followers.to_numpy())
        stored = read_frame(runtime, tables["neighbors"], known, inputs, LONGEST_LIST)
        return cls(
            command, command.restored(stored, RunRecord(options={}), inputs, runtime), runtime
        )

    def tables(self) -> dict[str, DataFrame]:
        accounts = self._fitted.decoder.accounts_table(self._fitted.model.index.accounts.value)
        frames = self.neighbors(), self._histories(), accounts.frame(self._runtime.spark)
        return dict(zip(TABLES, frames, strict=True))

    def neighbors(self) -> DataFrame:
        accounts = self._fitted.model.index.accounts

        columns = self._fitted.lists.map(
            lambda one: list_columns(one, accounts.value, accounts.value)
        )
        return self._frame(LIST_FIELDS, columns)

    def recommendations(self, top: int, users: DataFrame | None, names: list[str]) -> DataFrame:
        """A row for each user. `names` are those of the user's column and the item's."""
        runtime, (model, _, inputs, _, _) = self._runtime, self._fitted
        top = replace(self._command.listing, top=top).top  # which checks it
        if users is not None:
            only = runtime.broadcast(read_users(runtime.spark, users))
            inputs = replace(inputs, lookups=replace(inputs.lookups, users=only))
        model = replace(model, rules=replace(model.rules, top=top))
        fitted = self._fitted._replace(model=model, inputs=inputs, result=Result([], {}, []))
        flat = self._command.apply(fitted, runtime).tables[0]
        user, item = (flat.schema.field(name).type for name in ("user", "account"))
        entry = pa.struct({names[1]: item, "rating": pa.float64(), "because": item})
        schema = pa.schema([(names[0], user), ("recommendations", pa.list_(entry))])

        def nested(batch: pa.RecordBatch) -> pa.RecordBatch:
            firsts = np.flatnonzero(to_numpy(batch["rank"]) == 1)
            columns = [batch[name] for name in ("account", "score", "because")]
            entries = pa.StructArray.from_arrays(columns, fields=list(entry))
            lists = pa.ListArray.from_arrays(np.append(firsts, len(batch)).astype("i4"), entries)
            return pa.record_batch([batch["user"].take(firsts), lists], schema=schema)

        assert isinstance(flat.batches, Dataset)
        return frame_of(runtime.spark, flat.batches.map(nested), schema)

    def scores(self, pairs: DataFrame) -> DataFrame:
        """`user, account, score`, for those of the pairs that something links."""
        runtime, (model, _, inputs, _, _) = self._runtime, self._fitted
        found: Dataset[Columns] = runtime.distribute([])
        if not pairs.isEmpty():
            options = HistoryOptions.among({**_AS_THEY_ARE, "skip_bad_rows": True})
            asked = read_rows(runtime, pairs, options)
            both = holdout.join_with_test(inputs.histories, asked, None, None, runtime)
            found = predictions(model, metrics.test_histories(both, inputs.target, False))
        return self._frame({"user": USER, "account": ACCOUNT, "score": pa.float64()}, found)

    def _histories(self) -> DataFrame:
        inputs, target = self._fitted.inputs, self._fitted.inputs.target

        def columns(shard: Shard) -> Columns:
            follows, values = shard.matrix(target), shard.layer(target).values
            return {
                "user": Indexed(shard.users.ids(), follows.row_of_item()),
                "account": Indexed(shard.accounts.ids(), follows.items.astype(np.int64)),
                "weight": values.get(WEIGHT, np.ones(len(follows.items))),
            }

        fields = {"user": USER, "account": ACCOUNT, "weight": pa.float64()}
        return self._frame(fields, inputs.histories.shards.map(columns))

    def _frame(self, fields: Fields, blocks: Dataset[Columns]) -> DataFrame:
        table = self._fitted.decoder.table("", fields, blocks, lambda columns: columns)
        return table.frame(self._runtime.spark)
