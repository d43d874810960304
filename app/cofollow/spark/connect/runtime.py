"""A run in a Spark Connect session, which has no context, broadcast or accumulator."""

import pickle
import tempfile
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar
from weakref import WeakKeyDictionary, ref

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from cofollow.common.errors import CofollowError, StorageFault, first_line
from cofollow.common.units import format_size, parse_size
from cofollow.spark.accumulators import KeyedAccumulator
from cofollow.spark.connect.frame_dataset import FrameDataset, frame_dataset
from cofollow.spark.connect.side_values import SideValues
from cofollow.spark.dataset import Dataset, Shared
from cofollow.spark.failures import SPARK_ERRORS
from cofollow.spark.internals import at_exit, leave_checkpoints_at_exit
from cofollow.spark.runtime import Runtime
from cofollow.spark.shipping import zip_file

T = TypeVar("T")
_LARGEST_REQUEST = 120_000_000  # of the 128 MiB that Spark allows
_USUAL_MEMORY = "256m"  # a platform may give a task 1 GB in all
# One row group to a file, as Spark may give each row group to another partition.
_AS_THEY_ARE = {
    "compression": "none",
    "parquet.enable.dictionary": "false",
    "parquet.block.size": "2000000000",
}


@dataclass
class _Session:
    cores: int
    folders: list[str]  # in which blocks are kept


_SESSIONS: "WeakKeyDictionary[SparkSession, _Session]" = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class _InClosure(Generic[T]):
    value: T


class ConnectRuntime(Runtime):
    shares_files = has_rdds = False

    def __init__(
        self,
        spark: SparkSession,
        max_disk: int | None,
        announce: Callable[[str], None],
        work_dir: str | None,
    ) -> None:
        self._folder = work_dir and f"{work_dir.rstrip('/')}/cofollow-{uuid.uuid4().hex}"
        self.ends_its_blocks = bool(work_dir)
        super().__init__(spark, max_disk, announce)

    def _start(self) -> None:
        if self.spark not in _SESSIONS:
            _SESSIONS[self.spark] = _prepare(self.spark)
            at_exit(partial(_release_at_exit, ref(self.spark)))
        self.memory, self.is_local = worker_memory(self.spark), False
        self.cores = self._most_cores = _SESSIONS[self.spark].cores

    def close(self) -> None:
        with suppress(*SPARK_ERRORS):  # a lost connection must not hide what it broke
            _remove(self.spark, [self._folder] if self._folder else [])

    def distribute(self, blocks: Sequence[T], tasks: int = 1) -> Dataset[T]:
        return FrameDataset.of_list(self.spark, list(blocks), tasks)

    def cache(self, blocks: Dataset[T], now: bool = False) -> Dataset[T]:
        return frame_dataset(blocks).kept_as(self._staged) if self._folder else blocks.keep(now)[0]

    def cache_for_all(self, blocks: Dataset[T], on_disk: bool = False) -> Dataset[T]:
        return self.cache(blocks)

    def hold(self, blocks: Dataset[T]) -> Dataset[T]:
        return self.cache(blocks)

    def hold_rows(self, frame: DataFrame) -> DataFrame:
        if not self._folder:
            return frame.localCheckpoint()
        frame.write.parquet(place := self._new_place())
        return self.spark.read.schema(frame.schema).parquet(place)

    def may_cache(self) -> bool:
        """Some platforms forbid it."""
        try:
            self.spark.range(0).localCheckpoint()
        except SPARK_ERRORS:
            return False
        return True

    def broadcast(self, value: T) -> Shared[T]:
        if (size := len(pickle.dumps(value, 5))) > _LARGEST_REQUEST:
            raise CofollowError(
                f"The accounts, or a list of IDs or names, take {format_size(size)}, and a request "
                f"over Spark Connect holds {format_size(_LARGEST_REQUEST)}. Raise --min-followers, "
                "or use a classic session.",
                "over_budget",
            )
        return _InClosure(value)

    def accumulator(self) -> KeyedAccumulator[Any]:
        return SideValues()

    def phase_tally(self) -> KeyedAccumulator[Mapping[str, int]]:
        return SideValues()

    def settings(self) -> dict[str, str]:
        return {}

    def driver_scratch(self) -> str:
        return tempfile.gettempdir()

    def _staged(self, rows: DataFrame) -> DataFrame:
        rows.write.options(**_AS_THEY_ARE).parquet(place := self._new_place())
        return self.spark.read.schema("task int, data binary").parquet(place)

    def _new_place(self) -> str:
        folders = _SESSIONS[self.spark].folders
        if self._folder and self._folder not in folders:
            try:
                self.spark.range(0).write.parquet(self._folder)
            except SPARK_ERRORS as error:
                raise StorageFault(f"--work-dir cannot be written: {first_line(error)}") from None
            folders.append(self._folder)
        return f"{self._folder}/{uuid.uuid4().hex}"


def worker_memory(spark: SparkSession) -> int:
    with suppress(*SPARK_ERRORS):  # a platform may hide its settings
        return parse_size(str(spark.conf.get("spark.python.worker.memory", _USUAL_MEMORY)))
    return parse_size(_USUAL_MEMORY)


def release(spark: SparkSession) -> None:
    if spark in _SESSIONS:
        _remove(spark, list(_SESSIONS[spark].folders))


def _release_at_exit(session: "ref[SparkSession]") -> None:
    """`work_dir` holds the packed log, and is on shared storage."""
    if (spark := session()) and not spark.is_stopped:  # type: ignore[attr-defined]
        with suppress(*SPARK_ERRORS):
            release(spark)


def _prepare(spark: SparkSession) -> _Session:
    if spark.version < "4" or not hasattr(DataFrame, "toArrow"):
        message = "Over Spark Connect, the client and the server must be 4.0 or later."
        raise CofollowError(f"{message} On 3.5, use a classic session.", "usage")
    with suppress(ImportError):  # a platform's client may differ
        leave_checkpoints_at_exit()
    with suppress(*SPARK_ERRORS):  # a server that allows no artifacts may have the package
        spark.addArtifact(zip_file(), pyfile=True)
    with suppress(*SPARK_ERRORS):  # or each task of a cross join holds one whole side in the heap
        spark.conf.set("spark.sql.cartesianProductExec.buffer.in.memory.threshold", "2")
    # A range is cut into as many partitions as the cluster has cores.
    last = (
        spark.range(100_000).select(F.spark_partition_id().alias("at")).agg(F.max("at")).collect()
    )
    return _Session(last[0][0] + 1, [])


def _remove(spark: SparkSession, folders: list[str]) -> None:
    """Spark can only empty a folder. A worker then removes it, if it is a mounted one."""

    def remove(batches: Any) -> Any:
        from pyarrow import ArrowException, fs

        for folder in used:
            with suppress(OSError, ArrowException):
                if folder.startswith(("/", "file:")):
                    system, path = fs.FileSystem.from_uri(folder)
                    system.delete_dir(path)
        return batches

    used = [folder for folder in folders if folder in _SESSIONS[spark].folders]
    for folder in used:
        spark.range(0).write.parquet(folder, mode="overwrite")
        _SESSIONS[spark].folders.remove(folder)
    if used:
        spark.range(0, 1, 1, 1).mapInArrow(remove, "id long").collect()
