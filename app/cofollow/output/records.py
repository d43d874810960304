"""Read a stored run's record, and hold its tables to it."""

import json
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import pyarrow as pa

from cofollow.common.contents import contents, main_table
from cofollow.common.errors import CofollowError, Damaged, first_line, raised_in_task
from cofollow.common.record import FORMAT_VERSION, RunRecord

if TYPE_CHECKING:  # `show` and `load` do without PySpark
    from cofollow.storage.paths import AnyPath

RECORD = "run.json"
REPORT, WORKBOOK = "report.html", "result.xlsx"  # for people. They are never read back
METADATA = "metadata"  # the folder that Spark ML reads, in a saved model
MODEL_TABLES, SPARE = ("neighbors", "accounts", "histories"), "spare"  # its other folders
_IN_EVERY_RECORD = """format_version command input options read_as removed users accounts follows
    followers min_followers threshold_reason qualifying_accounts pair_occurrences plan plan_reason
    predicted_disk_bytes cost_table phases settings rows first_rows strongest_pairs separate_ids
    single_user_rows""".split()


def read_record(output: "AnyPath") -> RunRecord | None:
    """The run.json of one of our results, or None."""
    if not (output / RECORD).exists():
        return None
    try:
        return parse_record((output / RECORD).read_bytes(), output)
    except (IsADirectoryError, PermissionError):
        return None


def parse_record(content: bytes, output: "AnyPath") -> RunRecord | None:
    try:
        record: RunRecord = json.loads(content)
    except (json.JSONDecodeError, UnicodeError):
        return None
    if not isinstance(record, dict) or record.get("tool") != "cofollow":
        return None
    version = record.get("format_version")
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise CofollowError(f"{output} was written by a newer cofollow. Upgrade to use it.")
    return record


def is_our_metadata(content: bytes) -> bool:
    """Whether it is that of a saved model or Estimator, and not of another part of Spark ML."""
    return bool(re.search(rb'"class": ?"cofollow\.ml\.|"tool": "cofollow"', content))


def check_keys(output: "AnyPath", record: RunRecord) -> None:
    """Before the result is read. A damaged one may still be replaced."""
    if lacking := missing_keys(record):
        raise damaged(output / RECORD, f"it has no {lacking[0]}")


def missing_keys(record: RunRecord) -> list[str]:
    return [key for key in _IN_EVERY_RECORD if key not in record]


def damaged(what: object, cause: str) -> Damaged:
    return Damaged(f"{what} is missing or damaged: {cause}. {Damaged.cure}")


@contextmanager
def as_damage(table: object, *of_spark: type[Exception]) -> Iterator[None]:
    kinds: tuple[type[Exception], ...] = (OSError, KeyError, UnicodeError, json.JSONDecodeError)
    try:
        yield
    except (*kinds, pa.ArrowException, *of_spark) as error:
        raise raised_in_task(error) or damaged(table, first_line(error)) from None


def stored_candidates(record: RunRecord) -> tuple[str, str] | None:
    """The table and the column with what a run's --candidates or --catalog allowed."""
    if not (record["options"].get("candidates") or record["options"].get("catalog")):
        return None
    # A run that did not store them still shows some.
    is_stored = any(one["name"] == "candidates" for one in contents(record))
    return ("candidates", "account") if is_stored else (main_table(record)["name"], "neighbor")


def check_names(folder: object, record: RunRecord, part: str, found: Collection[str]) -> None:
    """That one table, or one file, has the recorded paths. An early release recorded none."""
    stored = [one for one in record.get("checksums", found) if one.partition("/")[0] == part]
    for name in sorted({*stored} ^ {*found}):
        raise damaged(f"{folder}/{name}", "it is not ours" if name in found else "it is not there")
    if not found:
        raise damaged(f"{folder}/{part}", "it is not there")


def check_file(folder: object, record: RunRecord, name: str, checksum: list[int]) -> None:
    if record.get("checksums", {}).get(name, checksum) != checksum:
        raise damaged(f"{folder}/{name}", "its checksum is not the recorded one")


def check_rows(folder: "AnyPath", record: RunRecord, found: int) -> None:
    """A stored table must have the rows that its run counted."""
    for table in contents(record):
        if table["name"] == folder.name and table["rows"] not in (found, None):
            raise damaged(folder, f"it has {found:,} rows, and run.json says {table['rows']:,}")
