"""The library's functions. Their keywords are the commands' own options."""

import hashlib
import logging
import os
from collections.abc import Callable
from dataclasses import replace
from inspect import cleandoc
from typing import TYPE_CHECKING, Any, ParamSpec, Protocol, TypeAlias, TypeVar, Union

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from cofollow.api.keywords import Described, Keywords, keyword_errors, warn
from cofollow.api.notebook import Statistics
from cofollow.commands import COMMANDS
from cofollow.commands.after import After
from cofollow.commands.asking import explained
from cofollow.commands.audience import Audience
from cofollow.commands.base import Command
from cofollow.commands.evaluate import Evaluate
from cofollow.commands.groups import Groups
from cofollow.commands.overlap import Overlap
from cofollow.commands.pairs import Pairs
from cofollow.commands.recommend import Recommend
from cofollow.commands.recording import run_record
from cofollow.commands.result import Result
from cofollow.commands.rules import Rules
from cofollow.commands.similar import Similar
from cofollow.commands.stats import Stats
from cofollow.common.arrays import to_arrow
from cofollow.common.errors import CofollowError
from cofollow.common.record import RunRecord
from cofollow.config import read_config
from cofollow.data.shard import Shard
from cofollow.job import Job, run_job, task_errors
from cofollow.models.storing.stored_model import PROVENANCE, Provenance
from cofollow.options.output import OutputOptions
from cofollow.options.reading import HistoryOptions, ReadingOptions
from cofollow.output.decoding import ACCOUNT, USER, Columns, IdDecoder, Indexed
from cofollow.reading.inputs import MARKS, PACKED, read_rows, reading_lines
from cofollow.reading.lineage import Lineage
from cofollow.report.privacy import for_storing
from cofollow.spark.arrow_types import is_local_table, local_frame
from cofollow.spark.measure import begin_phase
from cofollow.spark.runtime import Runtime
from cofollow.spark.sessions import start_runtime

if TYPE_CHECKING:
    import pandas

Follows: TypeAlias = Union[DataFrame, pa.Table, "pandas.DataFrame"]
Location: TypeAlias = str | os.PathLike[str]
P = ParamSpec("P")
R = TypeVar("R", covariant=True)
_TAKES = """Args:
    follows: The rows, as a Spark DataFrame or as a pandas, Polars or Arrow table.
"""


class _Function(Protocol[P, R]):
    def __call__(self, follows: Follows, *args: P.args, **options: P.kwargs) -> R: ...


class _Reader(Protocol[P]):
    def __call__(
        self, spark: SparkSession, path: Location, *args: P.args, **options: P.kwargs
    ) -> DataFrame: ...


def _function(
    options: type[Command],
    answer: Callable[[Command, Result, SparkSession], R],
    _: Callable[P, Keywords],
) -> _Function[P, R]:
    def function(follows: Follows, *args: P.args, **given: P.kwargs) -> R:
        _refuse_positional(args)
        with keyword_errors():
            options.of(given, options.name)  # a wrong option is told before a wrong table
            frame = _as_frame(follows, options.name)
            command = options.of(_with_frames(frame.sparkSession, given), options.name)
            budget, work_dir = command.threshold.disk_budget(), command.reading.work_dir
            runtime = start_runtime(frame.sparkSession, budget, work_dir=work_dir)
            with explained(runtime, frame, command), task_errors():
                result = command.run(runtime, frame)
            warn(_warnings(frame, result))
            return answer(command, result, frame.sparkSession)

    function.__name__ = function.__qualname__ = options.name
    function.__doc__ = cleandoc(options.__doc__ or "").replace("Returns:", f"{_TAKES}\nReturns:")
    return Described(function, options, options.example, "follows")


def _refuse_positional(arguments: tuple[object, ...]) -> None:
    if arguments:
        raise TypeError("Options are given as keywords.")


def _frame(command: Command, result: Result, spark: SparkSession) -> DataFrame:
    table = command.main_table(result)
    frame = table.frame(spark)
    if (
        table.row == "neighbor" and command.reading.by is None
    ):  # so that `from_run` gives what the run's folder would
        accounts, *allowed = (one.whole() for one in result.tables[1:])
        record = run_record(command, frame, OutputOptions(), result)
        candidates = allowed[0]["account"] if allowed else None
        vars(frame)[PROVENANCE] = Provenance(record, accounts, candidates)
    return frame


def _statistics(command: Command, result: Result, spark: SparkSession) -> Statistics:
    accounts = command.main_table(result).frame(spark)
    record = run_record(command, accounts, OutputOptions(), result)
    counts = (record["users"], record["accounts"], record["follows"], record["followers"])
    choice = (record["min_followers"], record["cost_table"])
    return Statistics(*counts, *choice, accounts, record)


def _reader(_: Callable[P, ReadingOptions]) -> _Reader[P]:
    def read_follows(
        spark: SparkSession, path: Location, *args: P.args, **options: P.kwargs
    ) -> DataFrame:
        """Read a file or a table as the command line would, for the other functions to work on.

        The input is read and checked at once. Pass the DataFrame on as it is, and later calls
        reuse what was read and counted. A transformed one is read anew. It has no times or
        baskets, so for an event log pass your own DataFrame, or use `run`.

        Args:
            spark: The session.
            path: A file, folder, glob, URI or `table:NAME`.

        Returns:
            A DataFrame of distinct `user, account` rows.
        """
        _refuse_positional(args)
        with keyword_errors():
            reading = ReadingOptions.of(options, "read_follows")
            runtime = start_runtime(spark, work_dir=reading.work_dir)
            with explained(runtime, os.fspath(path), reading):
                return _read(runtime, os.fspath(path), reading)

    return Described(read_follows, ReadingOptions, "--user-column customer", "spark", "path")


read_follows = _reader(ReadingOptions)
stats = _function(Stats, _statistics, Keywords)
pairs = _function(Pairs, _frame, Keywords)
rules = _function(Rules, _frame, Keywords)
similar = _function(Similar, _frame, Keywords)
after = _function(After, _frame, Keywords)
recommend = _function(Recommend, _frame, Keywords)
audience = _function(Audience, _frame, Keywords)
evaluate = _function(Evaluate, _frame, Keywords)
overlap = _function(Overlap, _frame, Keywords)
groups = _function(Groups, _frame, Keywords)


def run(
    spark: SparkSession,
    command: str,
    input: Location | Follows,
    output: Location | None = None,
    *,
    config: Location | None = None,
    **options: Any,
) -> RunRecord:
    """Run the command line's whole job in your session: its checks, its folder and its report.

    Args:
        spark: The session.
        command: The command's name, such as "similar".
        input: A file, folder, glob, URI or `table:NAME`, or the rows themselves.
        output: A new folder for the result. `stats`, `evaluate` and `overlap` need none.
        config: A TOML file of options. Keywords win over it.
        **options: The command's options, and those of writing, such as `format` and `overwrite`.

    Returns:
        The run's record, as a dict with the keys of `run.json`.
    """
    with keyword_errors():
        if command not in COMMANDS:
            raise CofollowError(f"The command must be one of {', '.join(COMMANDS)}.", "usage")
        if config is not None:
            options = read_config(os.fspath(config), command) | options
        is_named = isinstance(input, str | os.PathLike)
        origin = os.fspath(input) if is_named else _as_frame(input, command, spark)  # type: ignore[arg-type]
        job = Job.of(
            COMMANDS[command],
            origin,
            None if output is None else os.fspath(output),
            _with_frames(spark, options),
        )
        record = run_job(spark, job, logging.getLogger("cofollow").info)
        told = [*record["notes"], *record["warnings"], *record["personal_warnings"]]
        warn([*reading_lines(record), *told])
        return for_storing(record)


def _read(runtime: Runtime, location: str, options: ReadingOptions) -> DataFrame:
    begin_phase("read")
    follows = read_rows(runtime, location, HistoryOptions.among(options.values()))
    warn([*reading_lines(follows.record), *follows.record["notes"], *follows.warnings])
    # Each input numbers its baskets from elsewhere, so that a union keeps them apart.
    digest = hashlib.sha256(f"{location} {follows.record} {follows.checksum}".encode()).digest()
    first_basket = int.from_bytes(digest[:8]) >> 2 if follows.baskets else 0

    def columns(shard: Shard) -> Columns:
        users = to_arrow(shard.users.keys + first_basket) if first_basket else shard.users.ids()
        matrix = shard.matrix()
        accounts = Indexed(shard.accounts.ids(), matrix.items.astype(np.int64))
        return {"user": Indexed(users, matrix.row_of_item()), "account": accounts}

    decoder = IdDecoder.of(runtime, follows, None, None)
    table = decoder.table("follows", {"user": USER, "account": ACCOUNT}, follows.shards, columns)
    marks = {name: getattr(follows, name) for name in MARKS}
    lineage = Lineage.of(runtime.spark, [location], options.where)
    frame = table.frame(runtime.spark, lineage.as_notes()).withMetadata(
        "user", {"cofollow": marks, **lineage.as_notes()}
    )
    vars(frame)[PACKED] = replace(follows, warnings=())
    return frame


def _as_frame(follows: Follows, name: str, spark: SparkSession | None = None) -> DataFrame:
    if isinstance(follows, DataFrame):
        return follows
    if not is_local_table(follows):
        kinds = (
            "a Spark DataFrame, such as read_follows returns, or a pandas, Polars or Arrow table"
        )
        raise CofollowError(f"{name} takes {kinds}.", "usage")
    spark = spark or SparkSession.getActiveSession()
    if spark is None:
        raise CofollowError(f"Start a SparkSession before {name} is given a local table.", "usage")
    return local_frame(spark, follows)


def _with_frames(spark: SparkSession, options: dict[str, Any]) -> dict[str, Any]:
    """A local table is taken wherever a DataFrame is."""
    return {k: local_frame(spark, v) if is_local_table(v) else v for k, v in options.items()}


def _warnings(frame: DataFrame, result: Result) -> list[str]:
    packed = vars(frame).get(PACKED)
    told = [*reading_lines(packed.record), *packed.record["notes"]] if packed else []
    lines = [*reading_lines(result.record), *result.record["notes"]]
    messages = [line for line in lines if line not in told]
    return messages + result.warnings + result.personal_warnings
