"""One whole job in a session: check, run the command, write, report and publish."""

import json
import shlex
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, replace

from pyspark.sql import SparkSession

from cofollow.commands.asking import explained
from cofollow.commands.base import Command
from cofollow.commands.recording import run_record
from cofollow.commands.result import Result
from cofollow.common.contents import is_evaluation
from cofollow.common.errors import CofollowError, Question, SparkFault, raised_in_task
from cofollow.common.record import RunRecord
from cofollow.common.units import without_passwords
from cofollow.options.output import OutputOptions
from cofollow.output import saved_table, writer
from cofollow.output.change import Earlier, ResultSize
from cofollow.output.checksums import checksums
from cofollow.output.formats import LINE_FORMATS
from cofollow.output.publish import Draft, check_overlap, publishing
from cofollow.output.records import RECORD, REPORT, WORKBOOK
from cofollow.output.run_files import RunFiles
from cofollow.output.writer import Written
from cofollow.reading.inputs import Origin
from cofollow.reading.lineage import Lineage
from cofollow.report.packing import PAGE_ROWS
from cofollow.report.page import Figures, render_page
from cofollow.report.privacy import for_sending, for_storing, has_people_as_accounts
from cofollow.report.workbook import SHEET_ROWS, workbook
from cofollow.spark.conf import dead_key_warnings, settings_in_effect
from cofollow.spark.dataset import Dataset
from cofollow.spark.failures import is_lost_connection
from cofollow.spark.measure import PhaseLog, begin_phase
from cofollow.spark.runtime import Runtime
from cofollow.spark.sessions import start_runtime
from cofollow.storage.paths import AnyPath, resolve

_PROGRESS = {
    "read": "Reading",
    "split": "Holding out follows",
    "followers": "Counting followers",
    "threshold": "Choosing the threshold",
    "significance": "Fitting the null model",
    "pairs": "Counting pairs",
    "solving": "Solving for the weights",
    "summing": "Summing each user's lists",
    "learning": "Learning to rank",
    "groups": "Finding groups",
    "combinations": "Counting the combinations",
    "write": "Writing",
}


@dataclass(frozen=True)
class Job:
    """A checked request: a command, its input, and where and how its result is written."""

    command: Command
    input: Origin
    output: str | None
    writing: OutputOptions
    program: tuple[str, ...] = ("cofollow",)  # the words that came before the command's name

    def __post_init__(self) -> None:
        problem = None
        if self.writing.format not in self.command.formats:
            problem = {
                "mahout": "--format mahout holds neighbour lists, so it is for similar only.",
                "jsonl": "--format jsonl holds lists, so it is for similar, after and recommend.",
            }[self.writing.format]
        elif self.command.reading.by is not None and self.writing.format in LINE_FORMATS:
            problem = f"--format {self.writing.format} has no place for the segments of --by."
        elif self.writing.xlsx and self.command.name == "evaluate":
            problem = "evaluate has no rows for --xlsx. Its figures are in the report."
        elif self.output is None and (
            self.command.needs_output or self.writing.given("save_table", "max_change", "xlsx")
        ):
            problem = "This run needs an OUTPUT."
        if problem:
            raise CofollowError(problem, "usage")

    @classmethod
    def of(
        cls, kind: type[Command], input: Origin, output: str | None, given: Mapping[str, object]
    ) -> "Job":
        writing = {name: value for name, value in given.items() if name in OutputOptions.kinds()}
        own = {name: value for name, value in given.items() if name not in writing}
        command = kind.of(own, kind.name, *OutputOptions.kinds())
        return cls(command, input, output, OutputOptions.of(writing, kind.name))

    def inputs(self) -> list[object]:
        return [self.input, *self.command.locations()]

    @contextmanager
    def offering_command(self) -> Iterator[None]:
        """End a question with this job's command line, with the likeliest answers added."""
        try:
            yield
        except Question as question:
            if question.flags and isinstance(self.input, str):
                places = [self.input, *filter(None, [self.output])]
                words = [*self.program, self.command.name, *places, *question.flags]
                line = shlex.join([*words, *self.writing.flags()])
                question.offer("This command has the likeliest answers", line)
            raise


def run_job(spark: SparkSession, job: Job, say: Callable[[str], None]) -> RunRecord:
    """The record that it returns names users. `for_storing` gives the one that may be kept."""

    def announce(line: str) -> None:
        say(without_passwords(line))

    command, writing = job.command, job.writing
    runtime = start_runtime(
        spark, command.threshold.disk_budget(), announce, command.reading.work_dir
    )
    settings = runtime.settings()
    for warning in (dead_keys := dead_key_warnings(settings)):
        announce(f"Warning: {warning}")
    output = resolve(spark, job.output) if job.output else None
    inputs = Lineage.of(spark, job.inputs(), command.reading.where)
    if output:
        check_overlap(output, inputs.paths(spark))
    if writing.save_table:
        saved_table.check_table(spark, writing, inputs)
    with (
        closing(runtime),
        publishing(output, writing.overwrite) if output else nullcontext() as draft,
        job.offering_command(),
        explained(runtime, job.input, command),
        task_errors(),
    ):
        earlier = output and Earlier.at(output, command.name, writing, runtime.driver_scratch())
        with PhaseLog(spark, lambda phase: announce(f"{_PROGRESS.get(phase, phase)}...")) as log:
            result = command.run(runtime, job.input, SHEET_ROWS if writing.xlsx else PAGE_ROWS + 1)
            written = _write(runtime, result, draft.folder, writing.format) if draft else []
        record = _record(job, result, written)
        record["phases"], record["settings"] = log.to_dicts(), settings_in_effect(settings)
        record["warnings"], size = dead_keys + result.warnings, ResultSize.of(record)
        if writing.fail_if_empty and size.is_empty:
            message = "The result is empty, so --fail-if-empty left OUTPUT as it was."
            raise CofollowError(" ".join([message, *result.warnings]), "empty_result")
        if draft:
            record["checksums"] = checksums(spark, draft.folder, record["tables"], record["files"])
            if earlier:
                record |= earlier.compared(draft.folder, record, writing.max_change)
            files = RunFiles(draft.folder, record, runtime.driver_scratch())
            if writing.xlsx:
                rows, order, _ = result.leading_rows(files, SHEET_ROWS)
                (draft.folder / WORKBOOK).write_bytes(workbook(rows, record, order))
            _write_report(job, result, files)
            stored = json.dumps(for_storing(record), indent=2, default=str)
            (draft.folder / RECORD).write_bytes(stored.encode())
            if writing.save_table:
                _save_table(runtime, job, result, size, draft)
        for warning in [*record["warnings"][len(dead_keys) :], *record["personal_warnings"]]:
            announce(f"Warning: {warning}")
    return record


@contextmanager
def task_errors() -> Iterator[None]:
    """Give an error that a task raised its plain form again."""
    try:
        yield
    except Exception as error:
        if is_lost_connection(error):
            raise SparkFault("The connection to Spark was lost. OUTPUT is as it was.") from error
        if isinstance(error, CofollowError):
            raise
        if ours := raised_in_task(error):
            raise ours from None
        raise


def _write(runtime: Runtime, result: Result, folder: AnyPath, kind: str) -> list[Written]:
    first = result.tables[0]
    if isinstance(first.batches, Dataset) and not runtime.shares_files:  # a table may want them too
        result.tables[0] = first = replace(first, batches=runtime.cache(first.batches))
    if result.writing_phase:
        begin_phase(result.writing_phase)
    written = writer.write_tables(runtime, result.tables, folder, kind)
    for name, content in result.files.items():
        with (folder / name).open("wb") as file:
            file.writelines(content())
    return written


def _record(job: Job, result: Result, written: list[Written]) -> RunRecord:
    record = run_record(job.command, job.input, job.writing, result)
    if result.sample:
        record |= result.sample.record()
    for entry, own in zip(record["contents"], written, strict=False):
        entry["rows"] = own.rows
    if written:
        record.setdefault("rows", written[0].rows)
        record.update(RunRecord(fillers=written[0].fillers) | result.after_writing(written[0]))
    return record


def _write_report(job: Job, result: Result, written: RunFiles) -> None:
    record = written.record
    try:
        public = for_sending(record, (one for one in job.inputs() if isinstance(one, str)))
        if has_people_as_accounts(record):
            figures = Figures(result.figures().followers)
        else:
            figures = result.for_page(written)
        page = render_page(public, figures, job.command.filters_in(record["options"]))
    except Exception as error:  # the result is worth more than its report
        record["warnings"].append(f"The result is whole, but its report failed: {error!r}.")
    else:
        (written.folder / REPORT).write_bytes(page.encode(errors="replace"))


def _save_table(runtime: Runtime, job: Job, result: Result, size: ResultSize, draft: Draft) -> None:
    spark = runtime.spark
    target = saved_table.check_table(spark, job.writing, Lineage())  # it may have come meanwhile
    if job.writing.max_change != 1:
        size.check_replaces(target.size, f"the table {target.name}")
    if (
        job.writing.format == "parquet"
        and runtime.shares_files
        and not is_evaluation(result.record)
    ):
        rows = writer.read_back(spark, draft.folder / result.tables[0].name, "parquet")
    else:
        rows = job.command.main_table(result).frame(spark)
    target.save(rows, size, draft.check)
    try:
        draft.check()
    except CofollowError as error:
        raise CofollowError(f"{error} The table has the new rows already.", error.kind) from None
