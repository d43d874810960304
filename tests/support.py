import random
import subprocess
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from cofollow.errors import CofollowError
from cofollow.options import READING_OPTIONS, make_options
from cofollow.reading.files import inspect_files
from cofollow.reading.findings import UNCLOSED, Findings

ROOT = Path(__file__).resolve().parents[1]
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
    "spark.python.daemon.module": "cofollow.spark.daemon",
    "spark.log.level": "OFF",
}


def public(name):
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"the public file {name} is not here")
    return path


def submit(*words, **settings):
    words = [SUBMIT, *map(str, words)]
    return subprocess.run(words, capture_output=True, text=True, timeout=400, **settings)


def rows(frame):
    return sorted(map(tuple, frame.collect()))


def stored(folder):
    return sorted(tuple(row.values()) for row in pq.read_table(folder).to_pylist())


def contents(folder):
    return {str(f.relative_to(folder)): f.read_bytes() for f in folder.rglob("*") if f.is_file()}


def close_to(expected):
    """Floats to nine places, and everything else exactly."""
    return [
        tuple(pytest.approx(x, rel=1e-9, abs=1e-9) if isinstance(x, float) else x for x in row)
        for row in sorted(expected)
    ]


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
    """The reader without Spark: the set of follows, and the findings. Baskets are numbered."""
    options = make_options("read_follows", given, READING_OPTIONS)
    files = inspect_files([(path, path.name)], options)
    if not files:
        raise CofollowError("the input is empty")
    for multiline in (False, True):
        found, follows, baskets = Findings(), set(), 0
        file = files[0]
        count = parts if file.is_splittable() and not multiline else 1
        for part in range(count):
            bounds = file.size * part // count, file.size * (part + 1) // count
            for batch in file.read(*bounds, multiline, found):
                users = batch.users.to_pylist() or range(baskets, baskets + len(batch.lengths))
                baskets += len(batch.lengths)
                owners = [u for u, n in zip(users, batch.lengths, strict=True) for _ in range(n)]
                accounts = batch.accounts.to_pylist()
                follows |= {(str(u), str(a)) for u, a in zip(owners, accounts, strict=True)}
        if not found.bad[UNCLOSED]:
            break
    found.follows = len(follows)
    found.check(path.name, options.skip_bad_rows)
    return follows, found
