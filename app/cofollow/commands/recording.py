"""The record of a run, as far as it is known before anything is written."""

from datetime import UTC, datetime

from cofollow.commands.base import Command
from cofollow.commands.result import Result
from cofollow.common.contents import table_entry
from cofollow.common.record import FORMAT_VERSION, VERSION, RunRecord
from cofollow.options.output import OutputOptions
from cofollow.output import sqlite
from cofollow.reading.inputs import Origin


def run_record(
    command: Command, origin: Origin, writing: OutputOptions, result: Result
) -> RunRecord:
    asked = RunRecord(
        tool="cofollow",
        version=VERSION,
        format_version=FORMAT_VERSION,
        written=datetime.now(UTC).isoformat(timespec="seconds"),
        command=command.name,
        input=origin if isinstance(origin, str) else "a DataFrame",
        options=command.recorded() | writing.recorded() | result.record.get("options", {}),
        flags=command.flags(),
        tables=[table.name for table in result.tables],
        files=[*result.files, *[sqlite.FILE_NAME] * (writing.format == "sqlite")],
        personal_warnings=result.personal_warnings,
    )
    asked["contents"] = [
        table_entry(asked, one.name, one.row, one.in_order, None)
        | {"integer_ids": one.integer_ids()}
        for one in result.tables
    ]
    unsampled = RunRecord(single_user_rows=0, result_occurrences=0, strongest_pairs=[])
    return asked | result.record | asked | unsampled | RunRecord(first_rows=[])
