"""What a `CoFollowModel` holds: a recommender in a session, and its answers as DataFrames."""

import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from cofollow.api.keywords import warn
from cofollow.api.params import as_params
from cofollow.commands.asking import explained
from cofollow.commands.recommend import Recommend
from cofollow.commands.recording import run_record
from cofollow.common.arrays import to_numpy
from cofollow.common.errors import CofollowError
from cofollow.common.record import RunRecord
from cofollow.models.recommending import holdout, metrics
from cofollow.models.recommending.predicting import predictions
from cofollow.models.storing.histories import no_histories, stored_histories
from cofollow.models.storing.recommender import Recommender
from cofollow.models.storing.stored_model import StoredModel, unless_replaced
from cofollow.options.counting import LONGEST_LIST
from cofollow.options.output import OutputOptions
from cofollow.output.decoding import ACCOUNT, USER, IdDecoder
from cofollow.output.model_folder import Metadata, open_folder
from cofollow.reading.inputs import read_as_they_are, reading_lines
from cofollow.reading.lookups import read_users
from cofollow.report.privacy import for_storing
from cofollow.spark.dataset import Dataset
from cofollow.spark.frames import frame_of
from cofollow.spark.runtime import Runtime
from cofollow.spark.sessions import start_runtime


class _Fit(Recommend):
    keeps_lists = True


class Trained:
    """Its caches are freed with it. A DataFrame that outlives it is computed again."""

    def __init__(
        self,
        recommender: Recommender,
        options: Mapping[str, Any],
        record: RunRecord,
        parent: "Trained | None" = None,
    ) -> None:
        """`options` and `record` are those of the fit. A `parent` has cached the lists."""
        self._recommender, self._record, self._parent = recommender, record, parent
        self.options, self.runtime = dict(options), recommender.runtime
        if not self.runtime.ends_its_blocks:
            weakref.finalize(self, self.runtime.close).atexit = False

    @classmethod
    def fit(cls, frame: DataFrame, options: Mapping[str, Any]) -> "Trained":
        command = _Fit.among(options)
        with _running(frame.sparkSession, command) as runtime, explained(runtime, frame, command):
            fitted, result = command.fitted(command.count(runtime, frame))
        told = [*result.record["notes"], *result.warnings, *result.personal_warnings]
        warn([*reading_lines(result.record), *told], as_params)
        result.tables = fitted.tables()
        record = run_record(command, frame, OutputOptions(), result)
        record["command"] = "after" if command.reading.sequence else "similar"  # whose lists it has
        record["options"]["top"] = command.neighbor_count()
        record |= RunRecord(phases=[], settings={}, warnings=result.warnings)
        return cls(fitted, options, for_storing(record))

    @classmethod
    def load(
        cls, spark: SparkSession, path: str, work_dir: str | None
    ) -> tuple["Trained", Metadata]:
        plain = start_runtime(spark)
        metadata, files = open_folder(plain, path)
        if "serving" not in metadata:
            raise CofollowError(f"{path} is no CoFollowModel.")
        # The folder of the fit may be another site's, so it is the last resort.
        stored_dir = metadata["serving"].get("work_dir")
        work_dir = work_dir or (stored_dir if stored_dir and not plain.may_cache() else None)
        options = metadata["serving"] | {"work_dir": work_dir}
        command = Recommend.among(options)
        with (
            _running(spark, command) as runtime,
            unless_replaced(files, lambda: open_folder(plain, path)[1]),
        ):
            stored = StoredModel.of_files(runtime, files)
            is_apart = files.record.get("separate_ids", not options["same_ids"])
            inputs = stored_histories(runtime, files, is_apart, command.reading)
            loaded, _ = Recommender.load(stored, inputs, command.listing, LONGEST_LIST, runtime)
        return cls(loaded, options, files.record), metadata

    def save(self, path: str, overwrite: bool, metadata: Metadata) -> None:
        self._recommender.save(path, overwrite, metadata | {"serving": self.options}, self._record)

    def with_histories(self, frame: DataFrame | None, columns: Mapping[str, Any]) -> "Trained":
        """`columns` are the options that name those of the user and the item."""
        fitted = self._recommender
        if frame is not None and "user_column" not in self.options:
            raise CofollowError(
                "This model was saved without its Params, so it cannot weigh new histories as it "
                "did its own. Fit it again.",
                "usage",
            )
        is_apart = not fitted.inputs.histories.users_are_accounts()
        sides = {"separate_ids": is_apart, "same_ids": not is_apart}
        command = Recommend.among({**self.options, **columns, **sides})
        with _running(self.runtime.spark, command) as runtime:
            if frame is None:
                inputs = no_histories(runtime, fitted.inputs.histories, command.reading)
            else:
                with explained(runtime, frame, command):
                    inputs = command.inputs(runtime, frame)
                warn([*reading_lines(inputs.model.record), *inputs.model.warnings], as_params)
            kind = fitted.inputs.histories.account_type
            inputs = replace(inputs, histories=replace(inputs.histories, account_type=kind))
            fresh = Recommender.serving(fitted.lists, inputs, command.listing, runtime)
        return Trained(fresh, self.options, self._record, self._parent or self)

    def neighbors(self) -> DataFrame:
        return self._recommender.neighbors().frame(self.runtime.spark)

    def recommendations(self, top: int, users: DataFrame | None, names: list[str]) -> DataFrame:
        """A row for each user. `names` are those of the user's column and the item's."""
        runtime, recommender = self.runtime, self._recommender
        top = Recommend.among({"top": top}).listing.top  # which checks it
        only = None if users is None else runtime.broadcast(read_users(runtime.spark, users))
        flat = recommender.suggestions(recommender.asked(only).shards, top)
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

    def scores(self, pairs: DataFrame, with_ranks: bool) -> DataFrame:
        """`user, account, score, rank`, for those of some pairs that have either."""
        runtime, model, inputs = self.runtime, self._recommender.model, self._recommender.inputs
        asked = read_as_they_are(runtime, pairs)
        both = holdout.join_with_test(inputs.histories, asked, None, None, runtime)
        found = predictions(model, metrics.test_histories(both, inputs.target, False), with_ranks)
        fields = {"user": USER, "account": ACCOUNT, "score": pa.float64(), "rank": pa.int32()}
        table = IdDecoder.of(runtime, asked, None, None).table("", fields, found, lambda one: one)
        return table.frame(runtime.spark)


@contextmanager
def _running(spark: SparkSession, command: Recommend) -> Iterator[Runtime]:
    """A runtime that stays open, unless the block fails."""
    budget, work_dir = command.threshold.disk_budget(), command.reading.work_dir
    runtime = start_runtime(spark, budget, work_dir=work_dir)
    try:
        yield runtime
    except BaseException:
        runtime.close()
        raise
