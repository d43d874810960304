import random
import subprocess
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest

from cofollow.common.errors import CofollowError
from cofollow.options.reading import HistoryOptions
from cofollow.reading.lookup_text import Label, unquoted
from cofollow.reading.lookups import file_columns
from cofollow.reading.rows.read_stats import ReadStats
from cofollow.reading.rows.row_reader import RowReader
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


def rows(frame):
    return sorted(map(tuple, frame.collect()))


def stored(folder):
    return sorted(tuple(row.values()) for row in pq.read_table(folder).to_pylist())


def contents(folder):
    return {str(f.relative_to(folder)): f.read_bytes() for f in folder.rglob("*") if f.is_file()}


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
                    follows |= {(str(user), str(account)) for user, account in pairs}
        if not stats.multiline_files:
            break
    stats.check(path.name, options.skip_bad_rows)
    return follows, stats


def lookup_rows(path, noun="name", column=None, encoding="utf-8"):
    """A file of names, or with no `noun` of IDs, as rows of text."""
    (file,) = data_files(path, path.name)
    with as_user_error(path.name, encoding), path.open("rb") as raw:
        parts = list(file_columns(file, raw, encoding, Label(noun, column) if noun else "user"))
    parts = parts if noun else [[unquoted(one)] for [one] in parts]
    return [row for part in parts for row in zip(*(one.to_pylist() for one in part), strict=True)]
