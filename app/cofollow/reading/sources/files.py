"""One input file: what kind it is, and its rows."""

import io
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import IO

import numpy as np
import pyarrow as pa

from cofollow.common.arrays import take, to_arrow
from cofollow.common.errors import ChangedInput, CofollowError, VanishedInput
from cofollow.data import ids
from cofollow.options.reading import HistoryOptions, ReadingOptions
from cofollow.reading.rows.columns import FILTER
from cofollow.reading.rows.nested import reach
from cofollow.reading.rows.read_stats import Example, ReadStats
from cofollow.reading.rows.row_checks import RawRows
from cofollow.reading.rows.table_columns import TableColumns, refuse_text_options, table_columns
from cofollow.reading.sources.statistics import GroupTimes, folder_bounds, group_times
from cofollow.reading.sources.workbooks import is_workbook, sheets_of
from cofollow.reading.text import streams
from cofollow.reading.text.chunks import split_text
from cofollow.reading.text.dialect import Dialect
from cofollow.reading.text.first_lines import cells_of
from cofollow.reading.text.json_lines import json_columns, looks_like_json, parse_json
from cofollow.reading.text.sniffing import sniff
from cofollow.storage.paths import DataFile

PARQUET, JSON, TEXT, WORKBOOK = "Parquet", "JSON Lines", "text", "a workbook"
_SAMPLE_BYTES = 1 << 17
# In one batch of Parquet.
_ROWS_OF_INTEGERS = 1 << 17
_ROWS_OF_TEXT = 1 << 14
_ROWS_OF_LISTS = 1 << 10


@dataclass(frozen=True)
class InputFile:
    """One file of the input, with all that a task must know to read it."""

    file: DataFile
    kind: str
    form: Dialect | TableColumns
    encoding: str
    work: int  # about how many bytes of plain text it stands for
    groups: tuple[GroupTimes | None, ...] = ()  # if a window of time may rule some out
    wanted_groups: tuple[int, ...] = ()  # or else all
    content: bytes = b""  # of a workbook's sheet, which tasks are sent

    def is_splittable(self) -> bool:
        return self.encoding == "utf-8" and not streams.compression_of(self.file.path)

    def own_columns(self) -> list[str]:
        """Of those that are read, the ones that no folder's name gives."""
        own = self.form.own_roles() if isinstance(self.form, Dialect) else self.form.paths
        return [name for role, name in self.form.selection.named().items() if role in own]

    def refuse_misfit(self, other: "InputFile") -> None:
        """A file without a header may be the rest of one that has it, or something else."""
        own, headed = self.form, other.form
        if not (isinstance(own, Dialect) and isinstance(headed, Dialect)):
            return
        if own.is_shifted_beside(headed):
            cause = f"the header of {other.file.name} puts the columns in another order"
        elif own.is_catalogue_beside(headed):
            cause = f"shares no account with {other.file.name}"
        else:
            return
        user, account = (headed.selection.roles[role] + 1 for role in ("user", "account"))
        raise CofollowError(
            f"{self.file.name} has no header, and {cause}. If that header holds for both, pass "
            f"--user-column {user} --account-column {account}. If not, give the file a header, "
            "or move it."
        )

    def describe(self) -> str:
        form = self.form.describe()
        return f"{self.kind}: {form.replace(', comma separated', '') if self.content else form}"

    def without_sample(self) -> "InputFile":
        """As tasks are sent it."""
        if isinstance(self.form, Dialect):
            return replace(self, form=replace(self.form, accounts=frozenset()))
        return self

    def read(self, start: int, stop: int, multiline: bool, stats: ReadStats) -> Iterator[RawRows]:
        """The rows that start in a byte range of a local file."""
        if self.content:
            yield from self.read_from(io.BytesIO(self.content), start, stop, multiline, stats)
            return
        with streams.as_user_error(self.file.name, self.encoding), self._open() as raw:
            yield from self.read_from(raw, start, stop, multiline, stats)
            self._check_unchanged(raw)

    def read_from(
        self, raw: IO[bytes], start: int, stop: int, multiline: bool, stats: ReadStats
    ) -> Iterator[RawRows]:
        if self.kind == PARQUET:
            return map(self._with_partition, self._row_groups(raw, start, stop))
        if self.is_splittable():
            chunks = streams.byte_range(raw, start, stop)
        else:
            raw.seek(0)
            chunks = streams.decoded(raw, self.file.path, self.encoding)
        return self.parse(streams.whole_lines(chunks, self.file.name), start, multiline, stats)

    def parse(
        self, chunks: Iterable[bytes], start: int, multiline: bool, stats: ReadStats
    ) -> Iterator[RawRows]:
        """The lines from the byte `start` on."""
        name = self.file.name
        if isinstance(self.form, TableColumns):
            yield from map(self._with_partition, parse_json(chunks, self.form, name, start, stats))
            return
        for chunk in split_text(chunks, self.form, not start, multiline):
            stats.lines[name, start] = chunk.lines_so_far
            if not multiline and chunk.has_odd_quotes():
                stats.multiline_files.add(self.file.path)
                return  # as the file will be read again
            if (
                multiline
                and not stats.swallowing_row
                and (row := chunk.swallowing_row()) is not None
            ):
                stats.swallowing_row = Example(name, chunk.line_number(row), start)
            if rows := chunk.rows(name, start, stats):
                yield self._with_partition(rows)

    def _row_groups(self, raw: IO[bytes], start: int, stop: int) -> Iterator[RawRows]:
        import pyarrow.parquet as pq

        assert isinstance(self.form, TableColumns)
        # Spark writes times as INT96, which as nanoseconds would wrap around in 2262.
        file = pq.ParquetFile(
            raw, buffer_size=1 << 20, pre_buffer=False, coerce_int96_timestamp_unit="us"
        )
        wanted, paths = self.wanted_groups or range(file.num_row_groups), self.form.paths
        groups = [
            one
            for at, one in enumerate(wanted)
            if start <= at * self.file.size // len(wanted) < stop
        ]
        rows = _ROWS_OF_TEXT if pa.string() in self.form.id_types.values() else _ROWS_OF_INTEGERS
        if self.form.layout != "edges":
            rows = _ROWS_OF_LISTS
        for batch in file.iter_batches(
            rows, groups, list({path[0] for path in paths.values()}), use_threads=False
        ):
            columns = {role: reach(batch[path[0]], path[1:]) for role, path in paths.items()}
            yield RawRows(columns, self.file.name, True)

    def _with_partition(self, rows: RawRows) -> RawRows:
        partition, size = self.file.partition(), len(next(iter(rows.columns.values())))
        for role, name in self.form.selection.named().items():
            column = rows.columns.get(role)
            if name in partition and (column is None or column.null_count == size):
                value = ids.unsorted(pa.array([partition[name] or ""], ids.TEXT))
                typed = value.text if value.high_hashes[0] else to_arrow(value.keys)
                if partition[name] is None and role.startswith(FILTER):
                    typed = pa.nulls(1, ids.TEXT)
                rows.columns[role] = take(typed, np.zeros(size, np.int64))
        return rows

    def _open(self) -> IO[bytes]:
        if not os.path.exists(self.file.path):
            error = VanishedInput(f"{self.file.name} changed during the run: it is gone.")
            error.path = self.file.path
            raise error
        raw = open(self.file.path, "rb")  # noqa: SIM115
        self._check_unchanged(raw)
        return raw

    def _check_unchanged(self, raw: IO[bytes]) -> None:
        status = os.fstat(raw.fileno())
        if (status.st_size, status.st_mtime_ns) != (self.file.size, self.file.modified):
            message = f"{self.file.name} changed during the run. Run again once it holds still."
            raise ChangedInput(message)


Opener = Callable[[str], IO[bytes]]


def open_local(path: str) -> IO[bytes]:
    return open(path, "rb")


def inspect_local(
    files: list[DataFile], options: HistoryOptions, opener: Opener = open_local
) -> list[InputFile]:
    """Leave out files without rows. One file of lists shows that its siblings are lists too."""
    found: list[InputFile] = []
    for file in files:
        with streams.as_user_error(file.name, options.encoding), opener(file.path) as raw:
            found += inspect_parts(file, raw, options, *found[-1:])
    layouts = {one.form.layout for one in found}
    if "lists" in layouts and any(getattr(one.form, "two_fields_assumed", 0) for one in found):
        return inspect_local(files, replace(options, layout="lists"), opener)
    if "baskets" in layouts and len(layouts) > 1:
        raise CofollowError(f"{files[0].name}: baskets cannot be mixed with files that have users.")
    headed = {one.form.describe(): one for one in found if getattr(one.form, "header", ())}
    for one, other in product(found, headed.values()):
        one.refuse_misfit(other)
    return [one.without_sample() for one in found]


def inspect_parts(
    file: DataFile, raw: IO[bytes], options: HistoryOptions, sibling: InputFile | None = None
) -> list[InputFile]:
    """A workbook has a part for each sheet. Any other file is one part, unless it has no rows."""
    if not is_workbook(file):
        return list(filter(None, [inspect(file, raw, options, sibling)]))
    as_csv, parts = replace(options, delimiter=",", encoding="utf-8"), []
    for sheet in sheets_of(file, raw.read()):
        if one := inspect(sheet.file, io.BytesIO(sheet.content), as_csv):
            parts.append(replace(one, kind=WORKBOOK, work=sheet.text_bytes, content=sheet.content))
    return parts


def inspect(
    file: DataFile, raw: IO[bytes], options: HistoryOptions, sibling: InputFile | None = None
) -> InputFile | None:
    """A `sibling` that is written alike saves working it all out again."""
    if not streams.is_parquet(raw, file.name):
        read_start = partial(streams.read_text, raw, file, options.encoding)
        found = _like(sibling, file, read_start) or inspect_text(file, read_start, options)
        if found and options.may_skip_by_time():
            return _with_folder_time(found, options)
        return found
    import pyarrow.parquet as pq

    refuse_text_options(options, file.name)
    parquet = pq.ParquetFile(raw)
    form = table_columns(parquet.schema_arrow, options, file.name, list(file.partition()))
    work = work_of_parquet(file, form, parquet.metadata.num_rows)
    groups: tuple[GroupTimes | None, ...] = ()
    if options.may_skip_by_time():
        folder_time = file.partition().get(form.selection.named()["time"])
        groups = group_times(parquet, form, folder_time, options)
    return InputFile(file, PARQUET, form, "utf-8", work, groups)


def work_of_parquet(file: DataFile, form: TableColumns, rows: int) -> int:
    return max(12 * rows if form.layout == "edges" else 3 * file.size, 1)


def _like(
    sibling: InputFile | None, file: DataFile, read_start: Callable[[int], tuple[str, bool]]
) -> InputFile | None:
    """The same first line, if it is a header, leaves nothing to find out but lists in cells."""
    if not (sibling and isinstance(form := sibling.form, Dialect) and form.layout == "edges"):
        return None
    first, _, rest = read_start(_SAMPLE_BYTES)[0].partition("\n")
    is_same = form.skipped_lines == 1 and tuple(cells_of(first, form.delimiter)) == form.header
    is_same &= list(file.partition()) == list(sibling.file.partition())
    if (
        sibling.content
        or not is_same
        or (form.width < 3 and set(rest) & set(',;| "') - {form.delimiter})
    ):
        return None
    return InputFile(file, TEXT, form, sibling.encoding, _work_of_text(file))


def _with_folder_time(found: InputFile, options: HistoryOptions) -> InputFile:
    """Nobody knows how many rows it has, or what IDs, so only --since and --until skip it."""
    name = found.form.selection.named().get("time", "")
    if name in found.own_columns() or not (
        bounds := folder_bounds(found.file.partition().get(name), options)
    ):
        return found
    is_outside = bounds[1] < options.window()[0] or bounds[0] >= options.window()[1]
    return replace(found, groups=(GroupTimes(0, *bounds, False),)) if is_outside else found


def _work_of_text(file: DataFile) -> int:
    return file.size * (3 if streams.compression_of(file.path) else 1)


def inspect_text(
    file: DataFile, read_start: Callable[[int], tuple[str, bool]], options: ReadingOptions
) -> InputFile | None:
    limit, partition = _SAMPLE_BYTES, list(file.partition())
    work = _work_of_text(file)
    while True:  # until the sample gets past the opening comments
        sample, complete = read_start(limit)
        if looks_like_json(sample) and not options.delimiter:
            form = json_columns(sample, options, file.name, partition)
            return InputFile(file, JSON, form, options.encoding, work)
        dialect = sniff(sample, options, file.name, partition)
        if dialect or complete:
            return InputFile(file, TEXT, dialect, options.encoding, work) if dialect else None
        if limit > streams.LONGEST_LINE:
            raise CofollowError(f"{file.name} starts with over 64 MB of comments or blank lines.")
        limit *= 8
