"""The library. Keyword options are named as the command line's flags are."""

import os
import warnings
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from cofollow import pipeline
from cofollow.errors import CofollowError
from cofollow.evaluation import compare_models
from cofollow.options import COMMAND_OPTIONS, READING_OPTIONS, Options, make_options
from cofollow.reading import ids
from cofollow.reading.follows import Follows, load_follows, without_unwanted
from cofollow.reading.shard import Shard
from cofollow.reading.source import file_source, frame_source
from cofollow.results.facts import run_facts
from cofollow.results.metrics import METRICS_SCHEMA
from cofollow.results.setting import ResultTable, Setting, as_type
from cofollow.spark.frames import frame_of
from cofollow.spark.job import Job
from cofollow.spark.measure import begin_phase, context_of
from cofollow.summary import cost_table, plan_lines, reading_lines, statistics_table

_AFTER_READING = ("separate_ids", "drop_self_follows", "max_follows")


@dataclass(frozen=True)
class Stats:
    """`cost_table` has a dict for each threshold, and `accounts_frame` a row for each account."""

    users: int
    accounts: int
    follows: int
    followers: dict[str, float]
    min_followers: int
    cost_table: list[dict[str, Any]]
    accounts_frame: DataFrame
    _facts: dict[str, Any]

    def __repr__(self) -> str:
        tables = [table(self._facts).text() for table in (statistics_table, cost_table)]
        return "\n\n".join([*tables, "\n".join(plan_lines(self._facts))])

    def _repr_html_(self) -> str:
        tables = [table(self._facts).html() for table in (statistics_table, cost_table)]
        return "".join([*tables, *(f"<p>{line}</p>" for line in plan_lines(self._facts))])


def read_follows(spark: SparkSession, path: str | os.PathLike[str], **options: Any) -> DataFrame:
    """Read a file, folder, glob or URI into distinct `user, account` rows.

    The files are read and checked at once. Pass the DataFrame on as it is, and the other
    functions use the packed follows behind it.
    """
    checked = make_options("read_follows", options, READING_OPTIONS)
    job = Job(spark)
    follows = _load(job, os.fspath(path), checked)
    marks = {"baskets": follows.baskets, "separate_ids": follows.separate_ids}
    schema = pa.schema({"user": follows.user_type, "account": follows.account_type})

    def to_rows(shard: Shard) -> pa.RecordBatch:
        users = ids.take(shard.users, shard.followers.items)
        accounts = ids.take(shard.accounts, shard.followers.owners())
        return pa.record_batch(list(map(as_type, (users, accounts), schema.types)), schema)

    batches = follows.shards.map(to_rows).flatMap(
        lambda batch: (batch.slice(start, 1 << 19) for start in range(0, len(batch), 1 << 19))
    )
    frame = frame_of(spark, batches, schema).withMetadata("user", {"cofollow": marks})
    vars(frame)["_cofollow"] = follows
    return frame


def stats(follows: DataFrame, **options: Any) -> Stats:
    """Follower statistics, the cost of `pairs` at each threshold, and the threshold chosen."""
    setting, table = _run("stats", follows, options)
    facts = run_facts(setting)
    keys = ("users", "accounts", "follows", "followers", "min_followers", "cost_table")
    accounts = frame_of(follows.sparkSession, table.batches, table.schema)
    return Stats(**{key: facts[key] for key in keys}, accounts_frame=accounts, _facts=facts)


def pairs(follows: DataFrame, **options: Any) -> DataFrame:
    """`account_a, account_b, count, followers_a, followers_b`, and a column for each `score`."""
    return _frame("pairs", follows, options)


def similar(follows: DataFrame, **options: Any) -> DataFrame:
    """Each account's best `top` neighbours: `account, rank, neighbor, score, count`."""
    return _frame("similar", follows, options)


def recommend(follows: DataFrame, **options: Any) -> DataFrame:
    """Each user's best `top` new accounts: `user, rank, account, score, because`."""
    return _frame("recommend", follows, options)


def audience(follows: DataFrame, like: Any, **options: Any) -> DataFrame:
    """The `top` users most drawn to the accounts in `like`: `rank, user, score`."""
    return _frame("audience", follows, {**options, "like": like})


def evaluate(follows: DataFrame, **options: Any) -> DataFrame:
    """Recall, NDCG and coverage for each `score` and `min_followers`, and for the baseline."""
    job, loaded, checked = _start("evaluate", follows, options)
    test = None
    if checked.test is not None:
        test = _load(job, checked.test, replace(checked, max_follows=None))
    setting, rows = compare_models(job, loaded, test, checked, watch=False)
    _warn(setting.warnings)
    return job.spark.createDataFrame(pa.Table.from_pylist(rows, METRICS_SCHEMA))


def _frame(command: str, follows: DataFrame, given: dict[str, Any]) -> DataFrame:
    setting, table = _run(command, follows, given)
    threshold = setting.threshold
    if threshold.by_default and threshold.chosen.threshold > 1:
        _warn([f"Chose min_followers={threshold.chosen.threshold}: {threshold.reason}."])
    return frame_of(follows.sparkSession, table.batches, table.schema)


def _run(command: str, follows: DataFrame, given: dict[str, Any]) -> tuple[Setting, ResultTable]:
    setting, table = pipeline.run(*_start(command, follows, given), watch=False)
    _warn(setting.warnings)
    return setting, table


def _start(command: str, frame: DataFrame, given: dict[str, Any]) -> tuple[Job, Follows, Options]:
    options = make_options(command, given, COMMAND_OPTIONS[command])
    if not isinstance(frame, DataFrame):
        raise CofollowError(f"{command} takes a Spark DataFrame, such as read_follows returns.")
    context_of(frame.sparkSession)
    job = Job(frame.sparkSession, options.max_disk)
    return job, _load(job, frame, options), options


def _load(job: Job, origin: DataFrame | str, options: Options) -> Follows:
    begin_phase("read")
    if isinstance(origin, str):
        follows = load_follows(job, file_source(job, origin, options), options)
    elif "_cofollow" in vars(origin) and not _changes_reading(options):
        return without_unwanted(job, vars(origin)["_cofollow"], options)
    else:
        follows = load_follows(job, frame_source(origin, options), options)
        marks: dict[str, Any] = next(
            (f.metadata["cofollow"] for f in origin.schema if "cofollow" in f.metadata), {}
        )
        if marks.get("baskets") or marks.get("separate_ids"):
            plain = replace(options, max_follows=None)
            follows = without_unwanted(job, replace(follows, **marks), plain)
    _warn(reading_lines(follows.found.bad_rows(), follows.removed))
    return follows


def _changes_reading(options: Options) -> bool:
    names = set(READING_OPTIONS) - {*_AFTER_READING, "skip_bad_rows"}
    return any(getattr(options, name) != getattr(Options(), name) for name in names)


def _warn(messages: list[str]) -> None:
    for message in messages:
        warnings.warn(message, stacklevel=4)
