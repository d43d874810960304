"""A file's text as UTF-8 chunks of whole lines."""

import codecs
import errno
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import pyarrow as pa

from cofollow.common.errors import CofollowError, Question, StorageFault
from cofollow.common.units import format_size
from cofollow.storage.paths import DataFile

CHUNK_BYTES = 1 << 20
LONGEST_LINE = 64_000_000
_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
_LASTING = (errno.ENOENT, errno.EACCES, errno.EPERM, errno.EISDIR, errno.EINVAL, errno.ELOOP)
_LINE_END = re.compile(rb"\r\n?|\n")


def compression_of(name: str) -> str | None:
    return _CODECS.get(Path(name).suffix.lower())


@contextmanager
def as_user_error(name: str, encoding: str) -> Iterator[None]:
    """Turn what can go wrong with a file's bytes into our own error."""
    try:
        yield
    except UnicodeError as error:
        # Windows and its spreadsheets save text in one of these.
        likely = "cp1252" if isinstance(error, UnicodeDecodeError) else "utf-16"
        raise Question(
            f"{name} is not {encoding} text. Pass its --encoding, such as cp1252 or utf-16. "
            "An archive must be named .gz, .bz2 or .zst.",
            **({"encoding": likely} if encoding == "utf-8" else {}),
        ) from None
    except (OSError, pa.ArrowException) as error:
        cause = getattr(error, "strerror", None) or f"it is truncated or damaged ({error})"
        may_pass = getattr(error, "errno", None) not in (None, *_LASTING)
        raise (StorageFault if may_pass else CofollowError)(
            f"{name} cannot be read: {cause}."
        ) from None


def is_parquet(raw: IO[bytes], name: str) -> bool:
    start = raw.read(5)
    raw.seek(0)
    if start.startswith(b"PK\x03\x04"):
        raise CofollowError(f"{name} is a zip archive. Unpack it, or name a workbook .xlsx.")
    if start.startswith(b"\xd0\xcf\x11\xe0"):
        raise CofollowError(f"{name} is an old or locked workbook. Save it as .xlsx or as CSV.")
    # A text file could start with the same four letters, but hardly with Thrift's next byte.
    return start == b"PAR1\x15" or (start[:4] == b"PAR1" and name.endswith(".parquet"))


def check_hadoop_blocks(raw: IO[bytes], file: DataFile) -> None:
    """Hadoop takes a .snappy or .lz4 file that stops inside a block for a whole one.

    A block is its plain length, and then chunks that each have their own length. A block of more
    than the writer's buffer has several.
    """

    def length_at(position: int) -> int:
        raw.seek(position)
        return int.from_bytes(raw.read(4))

    def ends_with_a_block(chunk_bytes: int) -> bool:
        at = 0
        while at < file.size:
            chunks, at = -(-length_at(at) // chunk_bytes), at + 4
            for _ in range(chunks):
                at += 4 + length_at(min(at, file.size))
        return at == file.size

    buffer = 256 << 10
    overhead = buffer // 6 + 32 if file.path.endswith(".snappy") else buffer // 255 + 16
    if not (ends_with_a_block(buffer - overhead) or ends_with_a_block(1 << 32)):
        raise CofollowError(f"{file.name} cannot be read: it is truncated or damaged.")


class _KeptOpen:
    """Arrow closes the stream that it decompresses."""

    closed = False

    def __init__(self, raw: IO[bytes]) -> None:
        self.read = raw.read

    def close(self) -> None:
        self.closed = True


def decoded(raw: IO[bytes], name: str, encoding: str) -> Iterator[bytes]:
    """Decompress by the file's name, and recode to UTF-8."""
    compression = compression_of(name)
    stream = raw
    if compression:
        stream = pa.CompressedInputStream(pa.PythonFile(_KeptOpen(raw), "r"), compression)
    blocks = iter(lambda: stream.read(CHUNK_BYTES), b"")
    if encoding == "utf-8":
        return blocks
    return (text.encode() for text in codecs.iterdecode(blocks, encoding))


def read_text(raw: IO[bytes], file: DataFile, encoding: str, limit: int) -> tuple[str, bool]:
    """Whole lines from the start, to about `limit` bytes, and whether that is all of the file."""
    raw.seek(0)
    data = b""
    for chunk in whole_lines(decoded(raw, file.path, encoding), file.name):
        data += chunk
        if len(data) > limit:
            break
    check_utf8(data)
    cut = _LINE_END.search(data, limit)
    return data[: cut.end() if cut else None].decode("utf-8-sig"), len(data) <= limit


def check_utf8(chunk: bytes) -> None:
    if b"\0" in chunk:
        raise UnicodeError  # UTF-16 or binary data
    if not chunk.isascii():
        chunk.decode()


def byte_range(raw: IO[bytes], start: int, stop: int) -> Iterator[bytes]:
    """The lines that start in a range of an uncompressed file."""
    raw.seek(max(start - 1, 0))
    at, started = raw.tell(), start == 0
    while start < stop and (block := raw.read(CHUNK_BYTES)):
        last = _LINE_END.search(block, max(stop - 1 - at, 0))
        first = None if started else _LINE_END.search(block)
        if started or first:
            yield block[first.end() if first else 0 : last.end() if last else None]
            started = True
        at += len(block)
        if last or (not started and at >= stop):
            return


def whole_lines(blocks: Iterator[bytes], name: str) -> Iterator[bytes]:
    unfinished: list[bytes] = []
    for block in blocks:
        cut = block.rfind(b"\n") + 1 or block.rfind(b"\r", 0, -1) + 1
        if cut:
            yield b"".join([*unfinished, block[:cut]])
            unfinished.clear()
        unfinished.append(block[cut:])
        if sum(map(len, unfinished)) > LONGEST_LINE:
            raise CofollowError(
                f"{name} has a line longer than the limit of {format_size(LONGEST_LINE)}. "
                "A user's follows may be spread over several lines."
            )
    if any(unfinished):
        yield b"".join([*unfinished, b"\n"])
