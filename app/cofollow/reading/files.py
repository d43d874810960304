"""One input file: what kind it is, and its rows."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from cofollow.errors import CofollowError
from cofollow.options import TEXT_OPTIONS, Options, flag
from cofollow.reading import streams, tables
from cofollow.reading.dialect import Dialect
from cofollow.reading.findings import Findings
from cofollow.reading.shard import Rows
from cofollow.reading.sniffing import sniff
from cofollow.reading.tables import Shape
from cofollow.reading.text import parse_text
from cofollow.storage.local import AnyPath

_SAMPLE_BYTES = 1 << 17
_JSON = re.compile(r'\s*((#|//|```).*\s+)*(\{\s*("|$)|\[\s*([{\["]|$))', re.MULTILINE)


@dataclass(frozen=True)
class InputFile:
    path: str
    name: str  # as messages give it
    size: int
    kind: str
    form: Dialect | Shape
    encoding: str
    id_type: str | None

    def is_splittable(self) -> bool:
        return self.encoding == "utf-8" and not streams.compression_of(self.path)

    def weight(self) -> int:
        """About how many bytes of plain text it stands for."""
        return self.size * (3 if self.kind == "Parquet" or not self.is_splittable() else 1)

    def read(self, start: int, stop: int, multiline: bool, found: Findings) -> Iterator[Rows]:
        """The rows that start in a byte range of a local file."""
        with streams.explained(self.name, self.encoding), open(self.path, "rb") as raw:
            if self.kind == "Parquet":
                yield from self._row_groups(pq.ParquetFile(raw), start, stop, found)
                return
            if self.is_splittable():
                blocks = streams.byte_range(raw, start, stop)
            else:
                blocks = streams.decoded(raw, self.path, self.encoding)
            yield from self.parse(
                streams.whole_lines(blocks, self.name), not start, multiline, found
            )

    def parse(
        self, chunks: Iterable[bytes], at_start: bool, multiline: bool, found: Findings
    ) -> Iterator[Rows]:
        if isinstance(self.form, Shape):
            return tables.parse_json(chunks, self.form, self.name, self.id_type, found)
        return parse_text(
            chunks,
            self.form,
            self.name,
            self.id_type,
            found,
            at_start=at_start,
            multiline=multiline,
        )

    def _row_groups(
        self, file: pq.ParquetFile, start: int, stop: int, found: Findings
    ) -> Iterator[Rows]:
        assert isinstance(self.form, Shape)
        count = file.num_row_groups
        groups = [group for group in range(count) if start <= group * self.size // count < stop]
        rows = 1 << (17 if self.form.layout == "edges" else 10)
        for batch in file.iter_batches(rows, groups, self.form.names(), use_threads=False):
            yield tables.parse_batch(batch, self.form, self.name, self.id_type, found)


def is_parquet(path: AnyPath, name: str) -> bool:
    with streams.explained(name, "utf-8"), path.open("rb") as raw:
        start = raw.read(5)
    # A text file could start with the same four letters, but hardly with Thrift's next byte.
    return start == b"PAR1\x15" or (start[:4] == b"PAR1" and path.name.endswith(".parquet"))


def inspect_files(paths: list[tuple[AnyPath, str]], options: Options) -> list[InputFile]:
    """Leave out files without rows. One file of lists shows that its siblings are lists too."""
    files = [file for path, name in paths if (file := _inspect(path, name, options))]
    layouts = {file.form.layout for file in files}
    if "lists" in layouts and any(getattr(file.form, "two_fields_assumed", 0) for file in files):
        return inspect_files(paths, replace(options, layout="lists"))
    if "baskets" in layouts and len(layouts) > 1:
        raise CofollowError(f"{files[0].name}: baskets cannot be mixed with files that have users.")
    return files


def refuse_text_options(options: Options, name: str) -> None:
    for option in TEXT_OPTIONS:
        if getattr(options, option) != getattr(Options(), option):
            raise CofollowError(f"{name} is not delimited text, so leave out {flag(option)}.")


def _inspect(path: AnyPath, name: str, options: Options) -> InputFile | None:
    size = path.stat().st_size
    form: Dialect | Shape | None
    if isinstance(path, Path) and is_parquet(path, name):
        refuse_text_options(options, name)
        with streams.explained(name, options.encoding), path.open("rb") as raw:
            schema: pa.Schema = pq.read_schema(raw)
        kind, form = "Parquet", tables.shape_of(schema, options, name)
    else:
        kind, form = _inspect_text(path, name, options)
    if form is None:
        return None
    return InputFile(str(path), name, size, kind, form, options.encoding, options.id_type)


def _inspect_text(path: AnyPath, name: str, options: Options) -> tuple[str, Dialect | Shape | None]:
    limit = _SAMPLE_BYTES
    while True:  # until the sample gets past the opening comments
        sample, complete = streams.read_text(path, name, options.encoding, limit)
        if _JSON.match(sample) and not options.delimiter:
            return "JSON Lines", tables.json_shape(sample, options, name)
        dialect = sniff(sample, options, name)
        if dialect or complete:
            return "text", dialect
        if limit > streams.LONGEST_LINE:
            raise CofollowError(f"{name} starts with more than 64 MB of comments or blank lines.")
        limit *= 8
