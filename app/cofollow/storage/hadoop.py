"""A path on any Hadoop file system, with the part of pathlib's interface that we use.

Only Hadoop's own client has the cluster's credentials and settings.
"""

import errno
import io
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import IO, Any

from pyspark.sql import SparkSession

from cofollow.common.errors import CofollowError, StorageFault
from cofollow.spark import internals

MOST_FILES = 100_000  # as each takes several calls to the JVM
_BLOCK = 1 << 22  # bytes in one call


class HadoopPath:
    def __init__(self, spark: SparkSession, location: str, settings: Any = None) -> None:
        self._spark, self._location = spark, location
        self._settings = settings or internals.session_hadoop_settings(spark)
        with self._explained():
            path = internals.jvm(spark.sparkContext).org.apache.hadoop.fs.Path(location)
            self._system = path.getFileSystem(self._settings)
            self._path = self._system.makeQualified(path)
        self._location = self._path.toString()
        self.name: str = self._path.getName()

    def __str__(self) -> str:
        return self._location

    def __truediv__(self, name: str) -> "HadoopPath":
        return self._at(f"{self}/{name}")

    @property
    def parent(self) -> "HadoopPath":
        return self._at((self._path.getParent() or self._path).toString())

    def resolve(self) -> "HadoopPath":
        return self

    def real_location(self) -> str:
        """Behind any mount or link."""
        if self.exists() or str(self.parent) == str(self):
            return str(self._call("resolvePath").toString() if self.exists() else self)
        return f"{self.parent.real_location().rstrip('/')}/{self.name}"

    def exists(self) -> bool:
        return bool(self._call("exists"))

    def is_dir(self) -> bool:
        return bool(self._call("isDirectory"))

    def files(self) -> Iterator[tuple[str, int, int]]:
        """Each file's path, size and time, at any depth. Object stores list these in bulk."""
        listing = self._call("listFiles", True)
        with self._explained():
            hadoop = internals.jvm(self._spark.sparkContext).org.apache.hadoop
            statuses = hadoop.util.functional.RemoteIterators.toList(listing)
            if (count := statuses.size()) > MOST_FILES:
                raise CofollowError(
                    f"{self} has {count:,} files, and {MOST_FILES:,} is the most. Name fewer "
                    "folders, or let Spark read them, as table:NAME or a DataFrame.",
                    "over_budget",
                )
            for status in statuses:
                yield status.getPath().toString(), status.getLen(), status.getModificationTime()

    def iterdir(self) -> Iterator["HadoopPath"]:
        try:
            return self._paths(self._call("listStatus"))
        except StorageFault as fault:
            if "FileNotFoundException" in str(getattr(fault.__context__, "java_exception", "")):
                raise FileNotFoundError(errno.ENOENT, "No such folder", str(self)) from None
            raise

    def glob(self) -> Iterator["HadoopPath"]:
        return self._paths(self._call("globStatus") or [])

    def mkdir(self, parents: bool = True, exist_ok: bool = True) -> None:
        self._call("mkdirs")

    def remove(self) -> None:
        self._call("delete", True)

    def rmdir(self) -> None:
        """Only if it is empty."""
        self._call("delete", False)

    def mode(self) -> int:
        return int(self._call("getFileStatus").getPermission().toShort())

    def chmod(self, mode: int) -> None:
        hadoop = internals.jvm(self._spark.sparkContext).org.apache.hadoop
        self._call("setPermission", hadoop.fs.permission.FsPermission(f"{mode:o}".zfill(3)))

    def is_zone_root(self) -> bool:
        """Of an HDFS encryption zone. Object stores call files encrypted, but not folders."""
        own, above = (one._call("getFileStatus").isEncrypted() for one in (self, self.parent))
        return bool(own and not above)

    def copy_access_to(self, target: "HadoopPath") -> None:
        """On an object store, all folders have the same, so nothing is asked of it."""
        status, own = self._call("getFileStatus"), target._call("getFileStatus")
        if status.getGroup() != own.getGroup():
            target._call("setOwner", None, status.getGroup())
        if status.hasAcl():
            target._call("modifyAclEntries", self._call("getAclStatus").getEntries())
        if status.hasAcl() or status.getPermission().toShort() != own.getPermission().toShort():
            target._call("setPermission", status.getPermission())  # with the list's mask

    def rename(self, target: "HadoopPath") -> None:
        # Hadoop would move the source into an existing folder, and reports failure by value.
        if target.exists() or not self._call("rename", target._path):
            raise StorageFault(f"Could not rename {self} to {target}.")

    def open(self, mode: str = "rb") -> IO[bytes]:
        if mode == "wb":
            return io.BufferedWriter(_Writer(self._call("create"), self._explained), _BLOCK)
        return io.BufferedReader(_Reader(self._call("open"), self._call("getFileStatus").getLen()))

    def read_bytes(self) -> bytes:
        with self.open() as stream:
            return stream.read()

    def write_bytes(self, data: bytes) -> None:
        with self.open("wb") as stream:
            stream.write(data)

    def _at(self, location: str) -> "HadoopPath":
        return HadoopPath(self._spark, location, self._settings)

    def _paths(self, statuses: Any) -> Iterator["HadoopPath"]:
        return (self._at(status.getPath().toString()) for status in statuses)

    def _call(self, method: str, *arguments: Any) -> Any:
        with self._explained():
            return getattr(self._system, method)(self._path, *arguments)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        from py4j.protocol import Py4JJavaError  # which a Connect client lacks

        try:
            yield
        except Py4JJavaError as error:
            raise StorageFault(f"{self}: {error.java_exception.getMessage()}") from None


class _Writer(io.RawIOBase):
    def __init__(self, stream: Any, explained: Callable[[], AbstractContextManager[None]]) -> None:
        self._stream, self._explained = stream, explained

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        with self._explained():
            self._stream.write(block := bytes(data[:_BLOCK]))
        return len(block)

    def close(self) -> None:
        if not self.closed:
            super().close()
            with self._explained():
                self._stream.close()


class _Reader(io.RawIOBase):
    def __init__(self, stream: Any, size: int) -> None:
        self._stream, self._size, self._at = stream, size, 0

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        """Google's connector refuses a seek to the end, which is how Arrow learns the size."""
        self._at = offset + (0, self._at, self._size)[whence]
        return self._at

    def readall(self) -> bytes:
        return b"".join(iter(lambda: self.read(_BLOCK), b""))

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if self._at >= self._size:
            return 0
        self._stream.seek(self._at)
        data = self._stream.readNBytes(min(len(buffer), _BLOCK))
        self._at += len(data)
        buffer[: len(data)] = data
        return len(data)

    def close(self) -> None:
        if not self.closed:
            self._stream.close()
        super().close()
