"""A finished local run, opened without a JVM."""

import os
import unicodedata
import zlib
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any

import pyarrow as pa

from cofollow.common.contents import LIST_COLUMNS, contents, main_table
from cofollow.common.errors import CofollowError
from cofollow.common.record import Row, RunRecord
from cofollow.data.ids import spelling
from cofollow.kernels.heaps import Heaps
from cofollow.kernels.scores import Scorer
from cofollow.models.recommending.serving import (
    Id,
    Neighbor,
    RankedLists,
    Server,
    Suggestion,
    ranked_pairs,
)
from cofollow.output import sqlite
from cofollow.output.formats import format_of
from cofollow.output.parsing import read_part
from cofollow.output.records import (
    RECORD,
    as_damage,
    check_files,
    check_keys,
    check_rows,
    damaged,
    parse_record,
    stored_candidates,
)
from cofollow.output.snapshot import snapshot
from cofollow.storage.locations import local_path


class StoredRun:
    """`record` is its run.json. Accounts are matched by their spelling, so 7 and "7" are one.

    It holds the result as it was when it was opened, whatever happens to the folder later.
    """

    def __init__(self, location: str | os.PathLike[str]) -> None:
        folder = local_path(os.fspath(location))
        if folder is None:
            raise CofollowError(
                f"Copy {location} to this machine first: it must be local.", "usage"
            )
        self._files = snapshot(folder)
        self._sound: set[str] = set()  # the tables and files whose checksums were checked
        record = parse_record(bytes(self._files.get(RECORD, b"")), folder)
        if record is None:
            message = f"{location} is not a cofollow result: it has no run.json of ours."
            raise CofollowError(message, "missing_input")
        check_keys(folder, record)
        self.folder = folder
        self.record: RunRecord = record
        self.result = main_table(record)
        self.table_name = self.result["name"]
        self._format: str = record["options"]["format"]
        self._datasets: dict[str, Any] = {}

    def table(self, name: str | None = None, **wanted: list[str]) -> pa.Table:
        """The result, or another table of the run. Keywords keep the rows with those values."""
        return self._read(name or self.table_name, None, wanted)

    def neighbors(self, account: Id) -> list[Neighbor]:
        """Best first. Those of a `pairs` run are scored by llr."""
        return self._lists.neighbors(spelling(account))

    def pair(self, a: Id, b: Id) -> Row | None:
        """The stored row of two accounts, as seen from `a` if there is one for each way."""
        both = spelling(a), spelling(b)
        ways = [both] if self.is_ordered() else [both, both[::-1]]
        first, second = self.pair_columns()
        rows = (
            self.table(None, **{first: [one], second: [other]}).to_pylist() for one, other in ways
        )
        return next((found[0] for found in rows if found and found[0]["count"]), None)

    def suggest(
        self,
        accounts: Iterable[Id],
        top: int = 10,
        *,
        exclude: Iterable[Id] = (),
        fill: bool = False,
        max_per_because: int | None = None,
    ) -> list[Suggestion]:
        """What `recommend` would give a user who follows these, from this run's lists.

        An `after` run takes the accounts as a sequence, oldest first. Nothing in `exclude` is
        suggested. With `fill`, a new visitor and an unknown account get the most followed.
        """
        if self.result["row"] != "neighbor":
            command = self.record["command"]
            raise CofollowError(
                f"Suggesting needs a similar run or an after run, and this one is {command}.",
                "usage",
            )
        if max_per_because is not None and max_per_because < 1:
            raise CofollowError(
                f"max_per_because must be 1 or more, not {max_per_because}.", "usage"
            )
        given, barred = _spellings(accounts), _spellings(exclude)
        if top < 1 or not (given or fill):
            return []
        return self._server.suggest(given, top, barred, fill, max_per_because)

    def pair_columns(self) -> list[str]:
        if self.result["row"] not in ("pair", "neighbor"):
            message = f"This run stores no pairs, as it is {self.record['command']}."
            raise CofollowError(message, "usage")
        return self.result["keys"]

    def near_matches(self, text: str) -> list[Row]:
        """The accounts whose ID and name hold every word, in any order, case and accent."""
        words, found = _plain(text).split(), []
        for row in self.table("accounts").to_pylist():
            spelt = _plain(f"{row['account']} {row.get('account_name') or ''}")
            if words and all(word in spelt for word in words):
                found.append(row)
        return sorted(found, key=lambda row: -row["followers"])

    def is_ordered(self) -> bool:
        """Whether a with b is not b with a."""
        return self.result["direction"] != "none"

    def file(self, name: str) -> bytes:
        return b"".join(self._checked(name))

    def check(self) -> None:
        """That every table is whole."""
        for name in (one["name"] for one in contents(self.record)):
            self._checked(name) if self._format == "mahout" else self._dataset(name)

    def first_rows(self) -> list[Row]:
        """As the record has them, but with the users that it does not name."""
        rows = self.record["first_rows"]
        if not rows:
            return rows
        named = self._dataset(self.table_name).head(len(rows)).to_pylist()
        return [row | own for row, own in zip(rows, named, strict=True)]

    def _checked(self, part: str) -> list[pa.Buffer]:
        """The files of a table, or one file."""
        own = {name: one for name, one in self._files.items() if name.partition("/")[0] == part}
        if part not in self._sound:
            found = {name: [len(one), zlib.crc32(one)] for name, one in own.items()}
            check_files(self.folder, self.record, part, found)
            self._sound.add(part)
        if not own:
            raise damaged(self.folder / part, "it is not there")
        return [own[name] for name in sorted(own)]

    def _dataset(self, name: str) -> Any:
        if name not in self._datasets:
            with as_damage(self.folder / name):
                rows = self._opened(name)
                check_rows(self.folder / name, self.record, rows.count_rows())
            self._datasets[name] = rows
        return self._datasets[name]

    def _opened(self, name: str) -> Any:
        """Only Parquet is read as it is needed."""
        from pyarrow import dataset

        kind = format_of(self._format, name == self.table_name)
        if kind == "mahout":
            message = f"{self.folder} is in Mahout's format, which has no counts to look up."
            raise CofollowError(f"{message} Open its files directly.", "usage")
        if kind == "parquet":
            parquet = dataset.ParquetFileFormat()
            parts = list(map(parquet.make_fragment, self._checked(name)))
            return dataset.FileSystemDataset(parts, parts[0].physical_schema, parquet)
        entry = {one["name"]: one for one in contents(self.record)}[name]
        if kind == "sqlite":
            tables = sqlite.read_table(self._checked(sqlite.FILE_NAME)[0], entry)
        else:
            tables = (read_part(file, kind, entry) for file in self._checked(name))
        return dataset.dataset(pa.concat_tables(tables))

    def _read(self, name: str, columns: list[str] | None, wanted: dict[str, list[str]]) -> pa.Table:
        import pyarrow.compute as pc

        rows, keep = self._dataset(name), pc.scalar(True)
        with as_damage(self.folder / name):
            for column, values in wanted.items():
                keep &= pc.field(column).isin(_typed(values, rows.schema.field(column).type))
            return rows.to_table(columns, filter=keep)

    @cached_property
    def _lists(self) -> RankedLists:
        if self.pair_columns()[0] == "account":
            return RankedLists(self._read(self.table_name, LIST_COLUMNS, {}))
        return RankedLists(ranked_pairs(self.table(), self.record["users"], self.is_ordered()))

    @cached_property
    def _server(self) -> Server:
        scorer = Scorer.of_run(self.record["options"], self.record["users"])
        with ThreadPoolExecutor(1) as reader:  # reading and loading numba take about as long
            lists = reader.submit(lambda: self._lists)
            Heaps.empty(1, 1).ranked(0, 1)
        source = stored_candidates(self.record)
        allowed = self._read(source[0], [source[1]], {}).column(0) if source else None
        in_order = self.result["direction"] == "time"
        return Server(lists.result(), self.table("accounts"), allowed, scorer, in_order)


def load(output: str | os.PathLike[str]) -> StoredRun:
    """Open a finished local run, without a JVM."""
    return StoredRun(output)


def _spellings(accounts: Iterable[Id]) -> list[str]:
    is_several = isinstance(accounts, Iterable) and not isinstance(accounts, str)
    return list(map(spelling, accounts if is_several else [accounts]))


def _plain(text: str) -> str:
    letters = unicodedata.normalize("NFKD", text.casefold())
    return "".join(
        one if one.isalnum() else " " for one in letters if not unicodedata.combining(one)
    )


def _typed(values: list[str], kind: pa.DataType) -> pa.Array:
    """007 is not the integer 7."""
    typed = []
    for value in values:
        try:
            one = pa.array([value]).cast(kind)
        except (pa.ArrowInvalid, UnicodeError):
            continue
        if str(one[0].as_py()) == value:
            typed.append(one[0].as_py())
    return pa.array(typed, kind)
