"""The small files beside the input: lists of IDs, and IDs with their names."""

import csv
import io
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame

from cofollow.errors import CofollowError
from cofollow.options import Options
from cofollow.reading import columns, ids, streams
from cofollow.reading.files import is_parquet
from cofollow.reading.sample import COMMENT
from cofollow.spark.job import Job
from cofollow.storage.hadoop import resolve
from cofollow.storage.local import data_files
from cofollow.units import format_size, quoted

LARGEST_LOOKUP = 256_000_000
_ID_HEADING = re.compile(r"(?i)(node|vertex)?[ _]?ids?|(user|account|item|product)s?")


@dataclass(frozen=True)
class Names:
    ids: pa.Array
    names: pa.Array

    def of(self, column: pa.Array) -> pa.Array:
        """Null where an ID has no name."""
        places = ids.locate(self.ids, column.cast(ids.TEXT))
        return self.names.take(pa.array(places, mask=places < 0))


def read_ids(job: Job, given: Any, options: Options) -> pa.Array:
    """The distinct IDs of a file with one a line, a DataFrame's first column or a collection."""
    if isinstance(given, str | DataFrame):
        values = [row[0] for row in _rows(job, given, options, named=False)]
    else:
        values = [str(value) for value in given]
    return pa.array(list(dict.fromkeys(values)), ids.TEXT)


def read_names(job: Job, given: Any, options: Options) -> Names:
    """From a file or DataFrame with ID and name in its first two columns, or from a mapping."""
    rows: Iterable[Any]
    rows = given.items() if isinstance(given, Mapping) else _rows(job, given, options, named=True)
    names: dict[str, str] = {}
    for key, name, *_ in rows:
        if name and names.setdefault(str(key), str(name)) != str(name):
            raise CofollowError(
                f"--names gives the ID {quoted(str(key))} two names, "
                f"{quoted(names[str(key)])} and {quoted(str(name))}. Keep one."
            )
    return Names(pa.array(list(names), ids.TEXT), pa.array(list(names.values()), pa.string()))


def _rows(job: Job, given: Any, options: Options, named: bool) -> list[list[str]]:
    if isinstance(given, DataFrame):
        return _typed_rows(given.toArrow(), "the DataFrame", named)
    rows = []
    for path in data_files(resolve(job.context, given), given):
        too_large = f"{given} is past the limit of {format_size(LARGEST_LOOKUP)} for a lookup file."
        if path.stat().st_size > LARGEST_LOOKUP:
            raise CofollowError(too_large)
        if is_parquet(path, given):
            with streams.explained(given, options.encoding):
                table = pq.read_table(pa.BufferReader(path.read_bytes()))
            rows += _typed_rows(table, given, named)
            continue
        text, complete = streams.read_text(path, given, options.encoding, LARGEST_LOOKUP)
        if not complete:
            raise CofollowError(too_large)
        rows += text_rows(text, given, named)
    if not rows:
        raise CofollowError(f"{given} is empty.")
    return rows


def _typed_rows(table: pa.Table, name: str, named: bool) -> list[list[str]]:
    if table.num_columns < 1 + named:
        raise CofollowError(f"{name} needs an ID and a name in its first two columns.")
    wanted = [column.cast(ids.TEXT).to_pylist() for column in table.columns[: 1 + named]]
    return [list(row) for row in zip(*wanted, strict=True) if row[0] is not None]


def text_rows(text: str, name: str, named: bool) -> list[list[str]]:
    """Rows below any comments, title and header. A missed header is only an unknown ID."""
    lines = re.split(r"\r\n?|\n", text.replace("\ufeff", ""))
    while lines and (COMMENT.match(lines[0].lstrip()) or not lines[0].strip()):
        lines.pop(0)
    sample = [re.sub(r'"[^"\t]*"', "q", line.strip(" ")) for line in lines[:1000] if line.strip()]
    delimiter = _delimiter(sample, named)
    if delimiter == "\t":  # quotes in a TSV are mostly part of the name
        cells = [[_unquoted(cell.strip()) for cell in line.split("\t")] for line in lines]
    elif delimiter == " ":
        cells = [[_unquoted(cell) for cell in line.strip().split(None, 1)] for line in lines]
    elif delimiter:
        cells = _csv_rows("\n".join(lines), delimiter, name)
    elif named and sample:
        raise CofollowError(
            f"{name} has one column, and --names needs an ID and then a name. "
            "If line n names ID n, number the lines first: nl -ba -w1 FILE."
        )
    else:
        cells = [[_unquoted(line.strip())] for line in lines]
    rows = [[cell.strip() for cell in row] for row in cells if row and row[0].strip()]
    rows = [row for row in rows if len(row) > named]
    for index, row in enumerate(rows[:10]):
        if _is_id_heading(row[0]) and not any(any(above[1:]) for above in rows[:index]):
            is_title = named or all(" " in above[0] for above in rows[:index])
            rows = rows[index * is_title :]
            break
    if rows and named and _is_id_heading(rows[0][1]) and "name" in rows[0][0].lower():
        return [[row[1], row[0]] for row in rows[1:]]
    has_header = len(rows) > 1 and _is_id_heading(rows[0][0])
    return rows[has_header:]


def _is_id_heading(cell: str) -> bool:
    """Fewer words than in a header of follows, as "book" alone could well be an ID."""
    is_id = columns.is_heading(cell) and cell.lower().endswith(("id", "code", "key", "sku"))
    return is_id or bool(_ID_HEADING.fullmatch(cell))


def _delimiter(sample: list[str], named: bool) -> str | None:
    """The sign that ends the ID on most lines."""
    if sum("\t" in line for line in sample) > len(sample) / 2:
        return "\t"
    if named and sum(bool(re.match(r"\d+ +[^\s,;|]", line)) for line in sample) > len(sample) * 0.9:
        return " "
    firsts = [found[0] for line in sample if (found := re.search("[,;|]", line))]
    common = [sign for sign in ",;|" if firsts.count(sign) > len(sample) / 2]
    if not common and named and sample and all(" " in line for line in sample):
        return " "
    return common[0] if common else None


def _csv_rows(text: str, delimiter: str, name: str) -> list[list[str]]:
    text = re.sub(f'" +(?=[{delimiter}]|$)', '"', text, flags=re.MULTILINE)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        return list(reader)
    except csv.Error as error:
        raise CofollowError(
            f"{name}: the quotes near line {reader.line_num} do not match ({error}). "
            "Fix them, or save the file with tabs."
        ) from None


def _unquoted(cell: str) -> str:
    enclosed = re.fullmatch(r'"((?:[^"]|"")*)"', cell)
    return enclosed[1].replace('""', '"') if enclosed else cell
