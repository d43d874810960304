"""Run one command in a session: read, run the pipeline, write, report and publish."""

import json
from contextlib import nullcontext
from dataclasses import asdict, replace
from typing import Any

import pyarrow as pa
from pyspark.sql import SparkSession

from cofollow import __version__, pipeline
from cofollow.cli.arguments import Invocation
from cofollow.cli.messages import PROGRESS, RESULT, say
from cofollow.defaults import dead_key_warnings, settings_in_effect
from cofollow.errors import CofollowError
from cofollow.evaluation import compare_models
from cofollow.options import Options
from cofollow.output import writer
from cofollow.output.formats import refuse_unless_mahout_holds
from cofollow.output.labels import strongest_pairs
from cofollow.output.publish import FORMAT_VERSION, check_output, publishing
from cofollow.output.report import render_report
from cofollow.reading import ids
from cofollow.reading.follows import Follows, load_follows
from cofollow.reading.source import file_source
from cofollow.results.facts import run_facts
from cofollow.results.highlights import Seen
from cofollow.results.pairs import qualifying_accounts
from cofollow.results.setting import ResultTable, Setting
from cofollow.spark.job import Job
from cofollow.spark.measure import begin_phase, measure
from cofollow.storage.hadoop import resolve
from cofollow.storage.local import AnyPath
from cofollow.summary import reading_lines, summary
from cofollow.units import plural, printable

_PROGRESS = {
    "read": "Reading",
    "split": "Holding out follows",
    "followers": "Counting followers",
    "threshold": "Choosing the threshold",
    "pairs": "Counting pairs",
    "write": "Writing",
}


def run_command(spark: SparkSession, invocation: Invocation) -> None:
    options = invocation.options
    job = Job(spark, options.max_disk, announce=_tell)
    settings = dict(job.context.getConf().getAll())
    for warning in dead_key_warnings(settings):
        _tell(f"Warning: {warning}")
    output = resolve(job.context, invocation.output) if invocation.output else None
    if output:
        inputs = [resolve(job.context, location) for location in invocation.inputs()]
        check_output(output, inputs, options.overwrite)
    with publishing(output, options.overwrite) if output else nullcontext() as folder:
        with measure(spark, lambda phase: _tell(f"{_PROGRESS[phase]}...")) as measured:
            setting, outcome = _compute(job, invocation, folder)
        seen = setting.highlights.total()
        run = {
            **_description(invocation, setting, seen),
            **outcome,
            "phases": measured.to_dicts(),
            "settings": settings_in_effect(settings),
            "warnings": dead_key_warnings(settings) + setting.warnings,
        }
        for warning in setting.warnings:
            _tell(f"Warning: {warning}")
        if options.fail_if_empty and not run["rows"]:
            raise CofollowError("The result is empty, so --fail-if-empty left OUTPUT as it was.")
        if folder:
            (folder / "run.json").write_bytes(json.dumps(run, indent=2, default=str).encode())
            report = render_report(run, setting, seen)
            (folder / "report.html").write_bytes(report.encode(errors="replace"))
    say(RESULT, "\n" + summary(run))
    if output:
        say(RESULT, f"\nWrote {plural(run['rows'], 'row')} and report.html to {invocation.output}")


def _compute(job: Job, invocation: Invocation, folder: AnyPath | None) -> tuple[Setting, Any]:
    options = invocation.options
    begin_phase("read")
    follows = _read(job, invocation.input, options)
    if options.command != "evaluate":
        setting, table = pipeline.run(job, follows, options, watch=True)
        if folder is None:
            return setting, {"rows": setting.followers.histogram.accounts_from(1)}
        return setting, _write(setting, table, folder)
    test = _read(job, options.test, replace(options, max_follows=None)) if options.test else None
    setting, metrics = compare_models(job, follows, test, options, watch=True)
    if folder:
        writer.write_batch(qualifying_accounts(setting), folder / "accounts", options.format)
    return setting, {"rows": len(metrics), "metrics": metrics}


def _read(job: Job, location: str, options: Options) -> Follows:
    source = file_source(job, location, options)
    _tell(f"{location}: {source.description}.")
    follows = load_follows(job, source, options)
    for line in reading_lines(follows.found.bad_rows(), follows.removed):
        _tell(line)
    return follows


def _write(setting: Setting, table: ResultTable, folder: AnyPath) -> dict[str, Any]:
    command, kind = setting.options.command, setting.options.format
    if command == "stats":
        begin_phase("write")
    else:
        accounts = qualifying_accounts(setting)
        writer.write_batch(accounts, folder / "accounts", "csv" if kind == "mahout" else kind)
    if kind == "mahout":
        refuse_unless_mahout_holds(accounts["account"])
    written = writer.write_table(setting.job, table, folder, kind)
    if kind == "mahout":
        writer.add_lone_accounts(folder / table.name, _asked_for(setting, accounts), written)
    outcome = {"rows": written.rows, "first_rows": written.first_rows}
    if command == "recommend":
        outcome["users_without_recommendations"] = setting.facts["users_asked"] - written.lists
    return outcome


def _asked_for(setting: Setting, accounts: pa.RecordBatch) -> pa.Array:
    only, everyone = setting.request.only, accounts["account"]
    return everyone.filter(ids.locate(only.value, everyone) >= 0) if only else everyone


def _description(invocation: Invocation, setting: Setting, seen: Seen) -> dict[str, Any]:
    options = asdict(invocation.options)
    thresholds = options["min_followers"]
    options["min_followers"] = thresholds if thresholds[1:] else next(iter(thresholds), None)
    return {
        "tool": "cofollow",
        "version": __version__,
        "format_version": FORMAT_VERSION,
        "command": options.pop("command"),
        "input": invocation.input,
        "options": options,
        **run_facts(setting),
        "single_user_rows": seen.lone_pairs,
        "result_occurrences": seen.occurrences,
        "strongest_pairs": strongest_pairs(setting, seen),
        "first_rows": [],
    }


def _tell(text: str) -> None:
    say(PROGRESS, printable(text))
