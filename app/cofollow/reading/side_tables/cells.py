"""Read a small table whole, on the driver, with the reader that the log goes through."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from os import PathLike

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from cofollow.common.arrays import take, to_mask
from cofollow.common.errors import CofollowError
from cofollow.common.units import format_size
from cofollow.data import ids
from cofollow.data.labels import LARGEST_LOOKUP
from cofollow.kernels.fields import PLAIN
from cofollow.options.reading import SideOptions
from cofollow.reading.rows import headings, spellings
from cofollow.reading.rows.read_stats import ReadStats
from cofollow.reading.sources.files import InputFile, inspect_parts
from cofollow.reading.sources.opening import list_files, open_table
from cofollow.reading.text import streams
from cofollow.reading.text.dialect import Dialect
from cofollow.reading.text.first_lines import SIGNS
from cofollow.spark.frames import to_table
from cofollow.storage.paths import DataFile, resolve


@dataclass(frozen=True)
class TextCells:
    """A table of text, in which an empty cell is ""."""

    name: str
    header: tuple[str, ...]  # empty unless its headings are known
    columns: list[pa.Array]
    is_text: bool = True  # whether its first row could be either a header or data
    has_whole_lines: bool = False  # its one column is lines as they were written, with any quotes

    def __len__(self) -> int:
        return len(self.columns[0]) if self.columns else 0

    def names(self) -> Sequence[str]:
        return self.header or headings.placeholders(len(self.columns))

    def first_row(self) -> tuple[str, ...]:
        return tuple(column[0].as_py() for column in self.columns) if len(self) else ()

    def without_first_row(self) -> "TextCells":
        return replace(self, columns=[column[1:] for column in self.columns])

    def with_header(self) -> "TextCells":
        """Take the first row as the header. Each file that went into the table may have had it."""
        import pyarrow.compute as pc

        header = self.first_row()
        pairs = zip(self.columns, header, strict=True)
        is_header = np.logical_and.reduce([to_mask(pc.equal(*pair)) for pair in pairs])
        rows = np.flatnonzero(~is_header)
        return replace(self, header=header, columns=[take(one, rows) for one in self.columns])

    def without_header(self) -> "TextCells":
        """Take the header as the first row."""
        pairs = zip(self.header, self.columns, strict=True)
        columns = [pa.concat_arrays([ids.from_texts([cell]), column]) for cell, column in pairs]
        return replace(self, header=(), columns=columns)


def read_cells(
    spark: SparkSession, given: str | PathLike[str] | DataFrame, options: SideOptions
) -> list[TextCells]:
    """One table for each header that the files have."""
    name = "the DataFrame" if isinstance(given, DataFrame) else str(given)
    frame = given if isinstance(given, DataFrame) else open_table(spark, name)
    if frame is not None:
        table = to_table(frame)
        flat = [at for at, kind in enumerate(table.schema.types) if not pa.types.is_nested(kind)]
        columns = [_as_text(table.column(at).combine_chunks()) for at in flat]
        return [TextCells(name, tuple(table.column_names[at] for at in flat), columns, False)]
    files = list_files(spark, name)
    if sum(file.size for file in files) > LARGEST_LOOKUP:
        raise _too_large(name)
    alike: dict[object, list[TextCells]] = {}
    for file in files:
        path = resolve(spark, file.path if ":/" in file.path else f"file:{file.path}")
        with streams.as_user_error(file.name, options.encoding):
            for part in file_cells(file, path.read_bytes(), options):
                alike.setdefault((part.header, len(part.columns)), []).append(part)
    return [replace(_stacked(parts), name=name) for parts in alike.values()]


def file_cells(file: DataFile, content: bytes, options: SideOptions) -> Iterator[TextCells]:
    """Those of a file, or of each sheet of a workbook."""
    for at, one in enumerate(inspect_parts(file, io.BytesIO(content), options)):
        parts, stats = _batches(one, content)
        has_tabs = isinstance(one.form, Dialect) and one.form.delimiter in "\t "
        if has_tabs and (stats.bad or stats.swallowing_row):  # nobody minds quotes in a TSV
            plain = replace(options, has_stray_quotes=True)
            parts, stats = _batches(inspect_parts(file, io.BytesIO(content), plain)[at], content)
        for reason, example in stats.examples.items():
            raise CofollowError(
                f"{one.file.name}: {stats.line_of(example)} has {reason}. Mend it, or save the "
                "file with tabs."
            )
        if parts:
            yield _tidied(_stacked(parts), options)


def _batches(one: InputFile, content: bytes) -> tuple[list[TextCells], ReadStats]:
    form, stats, parts, size = one.form, ReadStats(), [], 0
    is_text = isinstance(form, Dialect)
    header = form.header if isinstance(form, Dialect) else form.selection.names
    has_quotes = isinstance(form, Dialect) and form.quote == PLAIN
    has_whole_lines = has_quotes and len(form.selection.names) == 1
    for rows in one.read_from(io.BytesIO(one.content or content), 0, one.file.size, True, stats):
        columns = [_as_text(rows.columns[role]) for role in form.selection.roles]
        size += sum(int(ids.text_sizes(column).sum()) for column in columns)
        if size > LARGEST_LOOKUP:
            raise _too_large(one.file.name)
        if has_quotes and not has_whole_lines:
            columns = list(map(unquoted, columns))
        parts.append(TextCells(one.file.name, header, columns, is_text, has_whole_lines))
    return parts, stats


def _tidied(cells: TextCells, options: SideOptions) -> TextCells:
    """Whole lines are an ID each, or else an ID and then its name."""
    if not cells.has_whole_lines:
        return cells
    import pyarrow.compute as pc

    [lines] = cells.columns
    if not options.is_list:
        both = pc.extract_regex(lines, r"^(?P<a>\S*)\s*(?P<b>.*)").flatten()
        return replace(cells, columns=list(map(unquoted, both)), has_whole_lines=False)
    # A spreadsheet ends a line with the signs of its empty columns.
    lines = pc.utf8_trim(pc.replace_substring_regex(lines, f'([{SIGNS}]("")?)+$', ""), " \xa0")
    filled = np.flatnonzero(ids.text_sizes(pc.utf8_trim(lines, '"' + SIGNS)))
    return replace(cells, columns=[take(lines, filled)])


def _stacked(parts: Sequence[TextCells]) -> TextCells:
    columns = zip(*(one.columns for one in parts), strict=True)
    return replace(parts[0], columns=list(map(pa.concat_arrays, columns)))


def _as_text(column: pa.Array) -> pa.Array:
    """A float is spelt as the whole number that it stands for, if all of its column do."""
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    whole, is_unfit = spellings.whole_numbers(column)
    try:
        text = (column if is_unfit.any() else whole).cast(ids.TEXT)
    except pa.ArrowException:  # such as a picture, which has no role here
        text = pa.nulls(len(column), ids.TEXT)
    return text.fill_null("") if text.null_count else text


def unquoted(column: pa.Array) -> pa.Array:
    import pyarrow.compute as pc

    enclosed = pc.match_substring_regex(column, r'^"([^"]|"")*"$')
    if not pc.any(enclosed).as_py():
        return column
    inside = pc.replace_substring(pc.utf8_slice_codeunits(column, 1, -1), '""', '"')
    return pc.if_else(enclosed, inside, column)


def _too_large(name: str) -> CofollowError:
    limit = format_size(LARGEST_LOOKUP)
    return CofollowError(f"{name} is past the limit of {limit} for a lookup file.", "over_budget")
