import base64
import random
import re
import shlex
import subprocess
import zlib
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

from cofollow.common.errors import CofollowError
from cofollow.data import ids
from cofollow.data.shard import NO_ACCOUNT
from cofollow.options.reading import HistoryOptions, SideOptions
from cofollow.reading.rows.read_stats import ReadStats
from cofollow.reading.rows.row_reader import RowReader
from cofollow.reading.side_tables.accounts import InputAccounts
from cofollow.reading.side_tables.cells import file_cells
from cofollow.reading.side_tables.id_lists import listed_users
from cofollow.reading.side_tables.labelling import Labelling
from cofollow.reading.sources.files import inspect_local
from cofollow.reading.text.streams import as_user_error
from cofollow.storage.paths import data_files

ROOT = Path(__file__).resolve().parents[2]
SUBMIT = ROOT / "submit.sh"
EXAMPLE = ROOT / "examples" / "follows.csv"
NAMES = ROOT / "examples" / "names.tsv"
EXAMPLE_PAIRS = 739
QUICK_SPARK = {
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.shuffle.partitions": "3",
    "spark.driver.defaultJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
    "spark.python.unix.domain.socket.enabled": "true",
    "spark.python.daemon.module": "small_sizes",
    "spark.log.level": "OFF",
}


def public(name):
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"the public file {name} is not here")
    return path


def quick_if(cases, is_quick):
    """The other cases belong to the slow tier."""
    return [one if is_quick(one) else pytest.param(one, marks=pytest.mark.slow) for one in cases]


def submit(*words, **settings):
    words = [SUBMIT, *map(str, words)]
    return subprocess.run(words, capture_output=True, text=True, timeout=400, **settings)


def offered(refusal):
    """The words of the command that a refusal ends with, without the program."""
    lead, line = str(refusal.value).splitlines()[-2:]
    assert lead.startswith("This command has the likeliest answers"), refusal.value
    return shlex.split(line)[1:]


def save_workbook(path, **sheets):
    """Each sheet is a list of rows."""
    import openpyxl  # which the Connect client lacks

    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, own in sheets.items():
        sheet = book.create_sheet(title)
        for row in own:
            sheet.append(list(row))
    book.save(path)
    return path


def rows(frame):
    return sorted(map(tuple, frame.collect()))


def stored(folder):
    return sorted(tuple(row.values()) for row in pq.read_table(folder).to_pylist())


def contents(folder):
    """Each file's bytes. A report's packed rows are added to it, so that they can be searched."""
    found = {str(f.relative_to(folder)): f.read_bytes() for f in folder.rglob("*") if f.is_file()}
    for packed in re.findall(rb'const packed = "(.*)"', found.get("report.html", b"")):
        found["report.html"] += zlib.decompress(base64.b64decode(packed))
    return found


def close_to(expected, tolerance=1e-9):
    """Floats to nine places, and everything else exactly."""
    return [
        tuple(
            pytest.approx(x, rel=tolerance, abs=tolerance) if isinstance(x, float) else x
            for x in row
        )
        for row in sorted(expected)
    ]


def write_rows(path, text):
    """With " / " for a line break."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text.replace(" / ", "\n") + "\n")
    return path


def random_edges(seed, users=25, accounts=18, follows=170, spell=int):
    """Skewed, with repeats, self-follows and many ties."""
    chance = random.Random(seed)
    return [
        (spell(chance.randrange(users)), spell(int(accounts * chance.random() ** 2)))
        for _ in range(follows)
    ]


def write_edges(path, edges):
    path.write_text("".join(f"{user},{account}\n" for user, account in edges))
    return path


def read_alone(path, parts=1, **given):
    """The reader without Spark: the set of follows, and its stats. Baskets are numbered.

    It takes two passes where quotes span lines, as `load` does; test_sources.py runs that one.
    """
    options = HistoryOptions(**given)
    files = inspect_local(data_files(path, path.name), options)
    if not files:
        raise CofollowError("the input is empty")
    for multiline in (False, True):
        stats, follows, baskets, one = ReadStats(), set(), 0, files[0]
        count = parts if one.is_splittable() and not multiline else 1
        for part in range(count):
            bounds = one.file.size * part // count, one.file.size * (part + 1) // count
            for rows in one.read(*bounds, multiline, stats):
                for batch in RowReader(options).follows(rows, stats, baskets):
                    baskets += len(batch.lengths)
                    owners = np.repeat(np.array(batch.users.to_pylist(), object), batch.lengths)
                    pairs = zip(owners, batch.accounts.to_pylist(), strict=True)
                    follows |= {
                        (str(user), str(account))
                        for user, account in pairs
                        if account != NO_ACCOUNT
                    }
        if not stats.multiline_files:
            break
    stats.check(path.name, options.skip_bad_rows)
    return follows, stats


def lookup_rows(
    path, role="name", column=None, encoding="utf-8", accounts=(), heading="", **labelling
):
    """A file of names beside some accounts, or with no `role` a list of users, as rows of text."""
    (file,) = data_files(path, path.name)
    id_column = labelling.pop("id_column", None)
    named = tuple(one for one in (id_column, column) if isinstance(one, str))
    options = SideOptions(encoding=encoding, headings=named, is_list=not role)
    with as_user_error(path.name, encoding):
        tables = list(file_cells(file, path.read_bytes(), options))
    known = InputAccounts(heading, ids.from_texts(list(accounts)))
    wanted = Labelling(role, id_column, column, known, (), **labelling)
    parts = [wanted.read(one)[:2] if role else listed_users(one, heading)[:1] for one in tables]
    return [row for part in parts for row in zip(*(one.to_pylist() for one in part), strict=True)]
