"""A path on any Hadoop file system, with the part of pathlib's interface that we use."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark import SparkContext

from cofollow.errors import CofollowError
from cofollow.spark import internals
from cofollow.storage.local import AnyPath, has_scheme, local_path


def resolve(context: SparkContext, location: str) -> AnyPath:
    """As in Spark, a name without a scheme is on the default file system."""
    path = local_path(location)
    default = internals.hadoop_settings(context).get("fs.defaultFS")
    if path and (has_scheme(location) or default.startswith("file:")):
        return path
    return HadoopPath(context, location)


def spark_name(path: AnyPath) -> str:
    return f"file://{path}" if isinstance(path, Path) else str(path)


class HadoopPath:
    def __init__(self, context: SparkContext, location: str) -> None:
        self._context, self._location = context, location
        with self._explained():
            path = internals.jvm(context).org.apache.hadoop.fs.Path(location)
            self._system = path.getFileSystem(internals.hadoop_settings(context))
            self._path = self._system.makeQualified(path)
        self._location = self._path.toString()
        self.name: str = self._path.getName()

    def __str__(self) -> str:
        return self._location

    def __truediv__(self, name: str) -> "HadoopPath":
        return HadoopPath(self._context, f"{self}/{name}")

    @property
    def parent(self) -> "HadoopPath":
        return HadoopPath(self._context, (self._path.getParent() or self._path).toString())

    def literal(self) -> str:
        """The name for Spark's readers, which take every name as a glob."""
        return re.sub(r"[\\\[\]{}*?]", r"\\\g<0>", self._location)

    def resolve(self) -> "HadoopPath":
        return self

    def exists(self) -> bool:
        return bool(self._call("exists"))

    def is_dir(self) -> bool:
        return bool(self._call("isDirectory"))

    def stat(self) -> SimpleNamespace:
        return SimpleNamespace(st_size=self._call("getFileStatus").getLen())

    def iterdir(self) -> Iterator["HadoopPath"]:
        return self._paths(self._call("listStatus"))

    def glob(self) -> Iterator["HadoopPath"]:
        return self._paths(self._call("globStatus") or [])

    def mkdir(self, parents: bool = True, exist_ok: bool = True) -> None:
        self._call("mkdirs")

    def remove(self) -> None:
        self._call("delete", True)

    def rename(self, target: Any) -> None:
        # Hadoop would move the source into an existing folder, and reports failure by value.
        if target.exists() or not self._call("rename", target._path):
            raise CofollowError(f"Could not rename {self} to {target}.")

    def open(self, mode: str = "rb") -> io.BufferedReader:
        return io.BufferedReader(_Reader(self._call("open")))

    def read_bytes(self) -> bytes:
        with self.open() as stream:
            return stream.read(self.stat().st_size)

    def write_bytes(self, data: bytes) -> None:
        stream = self._call("create")
        with self._explained():
            for start in range(0, len(data), 1 << 22):
                stream.write(data[start : start + (1 << 22)])
            stream.close()

    def _paths(self, statuses: Any) -> Iterator["HadoopPath"]:
        return (HadoopPath(self._context, status.getPath().toString()) for status in statuses)

    def _call(self, method: str, *arguments: Any) -> Any:
        with self._explained():
            return getattr(self._system, method)(self._path, *arguments)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except Py4JJavaError as error:
            raise CofollowError(f"{self}: {error.java_exception.getMessage()}") from None


class _Reader(io.RawIOBase):
    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._stream.readNBytes(min(len(buffer), 1 << 22))
        buffer[: len(data)] = data
        return len(data)

    def close(self) -> None:
        if not self.closed:
            self._stream.close()
        super().close()
