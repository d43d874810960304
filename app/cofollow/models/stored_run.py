"""A finished local run, opened without a JVM."""

import os
import unicodedata
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any

import pyarrow as pa

from cofollow.common.contents import LIST_COLUMNS, contents, main_table
from cofollow.common.errors import CofollowError
from cofollow.common.record import Row, RunRecord
from cofollow.common.units import listed, plural, quoted
from cofollow.data.ids import spelling
from cofollow.kernels.heaps import Heaps
from cofollow.kernels.scores import Scorer
from cofollow.models.recommending.ranked_lists import (
    FetchedLists,
    Id,
    Neighbor,
    RankedLists,
    ranked_pairs,
)
from cofollow.models.recommending.serving import Request, Server, Suggestion
from cofollow.output.records import as_damage, check_rows, stored_candidates
from cofollow.output.snapshot import Snapshot
from cofollow.storage.locations import local_path


class StoredRun:
    """A finished run, as `load` opens it.

    It holds the result as it was when it was opened, whatever happens to the folder later.
    Accounts are matched by their spelling, so 7 and "7" are the same.

    Attributes:
        record: The run's `run.json`, as a dict.
    """

    def __init__(self, location: str | os.PathLike[str]) -> None:
        folder = local_path(os.fspath(location))
        if folder is None:
            raise CofollowError(
                f"Copy {location} to this machine first: it must be local.", "usage"
            )
        self.folder, self.files = folder, Snapshot(folder)
        self.record: RunRecord = self.files.record
        self.result = main_table(self.record)
        self.table_name = self.result["name"]
        self._format: str = self.record["options"]["format"]
        self._datasets: dict[str, Any] = {}
        self._within: dict[str, list[str]] = {}  # the segment, if this stands for one

    def segment(self, value: Id) -> "StoredRun":
        """Pick one segment of a run that was made with `by`.

        Args:
            value: The segment, such as a store's ID.

        Returns:
            A `StoredRun` that answers as a run of that segment alone would.
        """
        if "segments" not in self.record:
            raise CofollowError("This run has no segments, as it was made without --by.", "usage")
        within = {"segment": [spelling(value)]}
        found = self._read("segments", None, within)["users"].to_pylist()
        if not found:
            raise CofollowError(
                f"This run has no segment {quoted(str(value))}. {self._some_segments()}"
            )
        own = object.__new__(StoredRun)
        vars(own).update({k: v for k, v in vars(self).items() if k not in ("_lists", "_server")})
        own._within, own.record = within, self.record | RunRecord(users=found[0])
        del own.record["segments"]
        return own

    def check_unsegmented(self, cure: str = "Pick one with run.segment(value).") -> None:
        """An account has other neighbours in each segment."""
        if count := self.record.get("segments"):
            message = f"This run has {plural(count, 'segment')}. {cure} {self._some_segments()}"
            raise CofollowError(message, "usage")

    def _some_segments(self) -> str:
        largest = self.table("segments").sort_by([("users", "descending")])["segment"][:10]
        return f"The largest are {listed(list(map(str, largest.to_pylist())), 10)}."

    def table(self, name: str | None = None, **wanted: list[str]) -> pa.Table:
        """Read a table of the run.

        Args:
            name: Such as "accounts". The default is the result itself.
            **wanted: Keep the rows in which this column has one of these texts.

        Returns:
            An Arrow table.
        """
        return self._read(name or self.table_name, None, wanted)

    def neighbors(self, account: Id) -> list[Neighbor]:
        """Look up an account's neighbours, in a run of `similar`, `after` or `pairs`.

        Args:
            account: Its ID.

        Returns:
            Named tuples of `account, score, common`, best first. `common` is the pair's count. The
            neighbours in a run of `pairs` are scored by llr.
        """
        return self._lists.neighbors(spelling(account))

    def pair(self, a: Id, b: Id) -> Row | None:
        """Look up the stored row of two accounts.

        Args:
            a: One ID. If the run has a row for each way, this is the one that it starts from.
            b: The other ID.

        Returns:
            The row as a dict, or None if the run does not have the pair.
        """
        self.check_unsegmented()
        both = spelling(a), spelling(b)
        ways = [both] if self.is_ordered() else [both, both[::-1]]
        first, second = self.pair_columns()
        rows = (
            self.table(None, **{first: [one], second: [other]}).to_pylist() for one, other in ways
        )
        return next((found[0] for found in rows if found and found[0]["count"]), None)

    def suggest(
        self,
        accounts: Iterable[Id | Iterable[Id]],
        top: int = 10,
        *,
        exclude: Iterable[Id] = (),
        fill: bool = False,
        repeats: bool = False,
        max_per_because: int | None = None,
    ) -> list[Suggestion]:
        """Suggest accounts for a cart or a history, from a run of `similar` or `after`.

        The list is the one that `recommend` would make from this run.

        Args:
            accounts: The IDs that the user has. With `repeats`, and in a run of `after`, they are
                steps, oldest first. A step is one ID, or a list of IDs for a basket.
            top: The length of the list.
            exclude: IDs that must not be suggested, such as what is out of stock.
            fill: Whether to fill a short list with the most followed accounts.
            repeats: Whether to predict the next basket. The run must have been made with `repeats`.
            max_per_because: The most suggestions that may stem from one of `accounts`.

        Returns:
            Named tuples of `account, score, because, account_name, because_name`, best first. The
            names are None unless the run had names.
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
        steps = list(map(_spellings, _several(accounts)))
        if top < 1 or not (steps or fill):
            return []
        request = Request(top, _spellings(exclude), fill, repeats, max_per_because)
        return self._server.suggest(steps, request)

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
        return b"".join(self.files.parts(name))

    def check(self) -> None:
        """That every table is whole."""
        for name in (one["name"] for one in contents(self.record)):
            list(self.files.parts(name)) if self._format == "mahout" else self._head(name, 0)

    def first_rows(self) -> list[Row]:
        """As the record has them, but with the users that it does not name."""
        rows = self.record["first_rows"]
        if not rows:
            return rows
        named = self._head(self.table_name, len(rows)).to_pylist()
        return [row | own for row, own in zip(rows, named, strict=True)]

    def _head(self, name: str, rows: int) -> pa.Table:
        if self._format != "sqlite":
            return self._dataset(name).head(rows)
        parts = self.files.tables(name)
        head = next(parts)
        while len(head) < rows:
            head = pa.concat_tables([head, next(parts)])
        return head[:rows]

    def _dataset(self, name: str) -> Any:
        """Only Parquet is read as it is needed."""
        from pyarrow import dataset

        if name not in self._datasets:
            with as_damage(self.folder / name):
                if self.files.format_of(name) == "parquet":
                    parquet = dataset.ParquetFileFormat()
                    parts = list(map(parquet.make_fragment, self.files.parts(name)))
                    rows = dataset.FileSystemDataset(parts, parts[0].physical_schema, parquet)
                    check_rows(self.folder / name, self.record, rows.count_rows())
                else:
                    rows = dataset.dataset(pa.concat_tables(self.files.tables(name)))
            self._datasets[name] = rows
        return self._datasets[name]

    def _read(self, name: str, columns: list[str] | None, wanted: dict[str, list[str]]) -> pa.Table:
        import pyarrow.compute as pc

        if self._within and "segment" not in wanted:
            rows = self._read(name, columns, wanted | self._within)
            return rows.select([one for one in rows.column_names if one != "segment"])
        with as_damage(self.folder / name):
            schema = self._head(name, 0).schema
            typed = {one: _typed(wanted[one], schema.field(one).type) for one in wanted}
            if self._format == "sqlite":
                values = {one: own.to_pylist() for one, own in typed.items()}
                found = pa.concat_tables(self.files.database.rows(self.files.entry(name), values))
                return found.select(columns or found.column_names)
            keep = pc.scalar(True)
            for column, own in typed.items():
                keep &= pc.field(column).isin(own)
            return self._dataset(name).to_table(columns, filter=keep)

    @cached_property
    def _lists(self) -> RankedLists:
        self.check_unsegmented()
        if self._format == "sqlite":
            return FetchedLists(self._lists_of)
        if self.pair_columns()[0] == "account":
            return RankedLists(self._read(self.table_name, LIST_COLUMNS, {}))
        return RankedLists(ranked_pairs(self.table(), self.record["users"], self.is_ordered()))

    def _lists_of(self, account: str) -> pa.Table:
        """Some lists, among which is that of the account."""
        first, second = self.pair_columns()
        if first == "account":
            return self.table(account=[account])
        sides = [first] if self.is_ordered() else [first, second]
        pairs = pa.concat_tables(self.table(None, **{one: [account]}) for one in sides)
        return ranked_pairs(pairs, self.record["users"], self.is_ordered())

    @cached_property
    def _server(self) -> Server:
        scorer = Scorer.of_run(self.record)
        with ThreadPoolExecutor(1) as reader:  # reading and loading numba take about as long
            lists = reader.submit(lambda: self._lists)
            Heaps.empty(1, 1).ranked(0, 1)
        source = stored_candidates(self.record)
        allowed = self._read(source[0], [source[1]], {}).column(0) if source else None
        in_order = self.result["direction"] == "time"
        length = self.record["options"].get("top")
        return Server(lists.result(), self.table("accounts"), allowed, scorer, in_order, length)


def load(output: str | os.PathLike[str]) -> StoredRun:
    """Open a finished run, without Spark or a JVM.

    Args:
        output: The run's folder, on this machine, in any format but Mahout's.

    Returns:
        A `StoredRun`.
    """
    return StoredRun(output)


def _several(given: Any) -> Iterable[Any]:
    return given if isinstance(given, Iterable) and not isinstance(given, str | bytes) else [given]


def _spellings(accounts: Id | Iterable[Id]) -> list[str]:
    return list(map(spelling, _several(accounts)))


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
