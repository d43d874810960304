"""Check what can be checked without a JVM, and then run the command line's job."""

import importlib
import json
import os
import subprocess
import sys
import tempfile
from contextlib import AbstractContextManager
from dataclasses import replace
from itertools import chain

from pyspark.sql import SparkSession

from cofollow.commands.asking import follow_up
from cofollow.commands.base import Command
from cofollow.common.errors import CofollowError, MissingColumn, Question, SparkFault
from cofollow.common.package_files import bundled, write_zip
from cofollow.job import Job, run_job
from cofollow.launcher.arguments import parse_job
from cofollow.launcher.progress import progress_lines
from cofollow.launcher.session import own_session, submitted_session
from cofollow.launcher.showing import answer_show
from cofollow.launcher.site import spark_home
from cofollow.launcher.submission import Submission, is_verbose, read_submission, split_arguments
from cofollow.models.learning.fitting import library
from cofollow.output.publish import check_overlap, check_replaceable, tidy
from cofollow.output.saved_table import refuse_passing_catalog
from cofollow.reading.sources.files import inspect_local
from cofollow.reading.sources.workbooks import is_workbook
from cofollow.report.privacy import for_storing
from cofollow.report.summary import summary
from cofollow.storage.locations import local_path
from cofollow.storage.paths import DataFile, data_files, table_kind

_DECODED_BY_SPARK = (".orc", ".avro", ".snappy", ".lz4", ".deflate")


def answer(arguments: list[str], is_submitted: bool) -> str:
    """What goes to stdout."""
    spark_options, arguments = split_arguments(arguments)
    as_json = "--json" in arguments
    if arguments[:1] == ["show"]:
        return answer_show(arguments[1:])
    program = "cofollow" if is_submitted else os.environ.get("COFOLLOW_PROGRAM", "cofollow")
    job = replace(parse_job(arguments), program=(program, *chain(*spark_options)))
    session: AbstractContextManager[SparkSession] = submitted_session()
    if not is_submitted:
        submission = read_submission(spark_options)
        if not submission.driver_is_here:
            return _submit(job, submission, as_json)
        if job.command.listing.learn:
            _provide_lightgbm()
        if submission.plain_paths_are_local:
            _check_local_paths(job)
        session = own_session(submission, f"cofollow {job.command.name}", bool(job.output))
    with session as spark, progress_lines(spark) as announce:
        if job.writing.save_table:
            refuse_passing_catalog(spark, job.writing.save_table)
        record = run_job(spark, job, announce)
    if as_json:
        return json.dumps(for_storing(record), default=str)
    verbose = "--verbose" in arguments or is_verbose(spark_options)
    return summary(record, verbose, job.output)


def _provide_lightgbm() -> None:
    """submit.sh names its installer, which is called the first time that it is needed."""
    try:
        library()
    except CofollowError:
        if installer := os.environ.get("COFOLLOW_INSTALLER"):
            subprocess.run([installer, "learn", "true"], stdin=subprocess.DEVNULL)
            importlib.invalidate_caches()
        library()


def _check_local_paths(job: Job) -> None:
    paths = {
        location: path for location in map(str, job.inputs()) if (path := local_path(location))
    }
    files = {name: data_files(path, name) for name, path in paths.items() if not table_kind(path)}
    if output := job.output and local_path(job.output):
        check_overlap(output, paths.values())
        check_replaceable(output, job.writing.overwrite)
        tidy(output)
    # A missing column shows in the first file. With --where, that file may be one to skip.
    first = files.get(str(job.input), [])[:1]
    is_ours = first and not first[0].path.endswith(_DECODED_BY_SPARK) and not is_workbook(first[0])
    if is_ours and job.command.reading.columns() and not job.command.reading.where:
        with job.offering_command():
            _check_columns(first, job.command)


def _check_columns(files: list[DataFile], command: Command) -> None:
    try:
        inspect_local(files, command.reading)
    except MissingColumn as error:
        follow_up(error, command, lambda amended: inspect_local(files, amended.reading))
        raise
    except Question:
        pass  # the job asks it, together with what the rows themselves raise


def _submit(job: Job, submission: Submission, as_json: bool) -> str:
    """In cluster deploy mode, the driver and its messages are on the cluster."""
    if as_json:
        raise CofollowError("In cluster deploy mode, read OUTPUT/run.json for --json.", "usage")
    locations = [str(job.input), *filter(None, [job.output])]
    words = [job.command.name, *job.command.flags(), *job.writing.flags(), "--", *locations]
    with tempfile.TemporaryDirectory() as folder:
        options = submission.arguments(
            {"spark.app.name": f"cofollow {job.command.name}"}, write_zip(folder)
        )
        command = [
            str(spark_home() / "bin" / "spark-submit"),
            *options,
            str(bundled("main.py")),
            *words,
        ]
        try:
            status = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=sys.stderr).returncode
        except KeyboardInterrupt:
            print(
                "The application goes on in the cluster until it is killed there.", file=sys.stderr
            )
            raise
    if status:
        raise SparkFault("The application failed. The end of its driver's log says why.")
    return f"The application ended. Its record is in {job.output or 'the log'}."
