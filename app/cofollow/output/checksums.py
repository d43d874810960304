"""A size and a CRC-32 for each file of a result, as run.json keeps them."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

from pyspark.sql import SparkSession

from cofollow.common.errors import ChangedInput
from cofollow.common.record import Checksums, RunRecord
from cofollow.output.records import check_file, check_names, read_record
from cofollow.output.run_files import checksum_of
from cofollow.output.writer import part_files
from cofollow.storage.hadoop import HadoopPath
from cofollow.storage.paths import AnyPath, literal

# Remote files of these sizes go whole through the executors. The driver is slow to read many.
BY_EXECUTORS = range(1 << 20, 256 << 20)


def checksums(
    spark: SparkSession, folder: AnyPath, tables: Iterable[str], files: Iterable[str] = ()
) -> Checksums:
    sizes = {f"{one}/{name}": n for one in tables for name, n in part_files(folder / one).items()}
    found: Checksums = {}
    paths = [literal(f"{folder}/{name}") for name in sizes if sizes[name] in BY_EXECUTORS]
    if paths and isinstance(folder, HadoopPath):
        rows = spark.read.format("binaryFile").load(paths)
        for path, size, crc in rows.selectExpr("path", "length", "crc32(content)").collect():
            found["/".join(path.split("/")[-2:])] = [size, crc]
    others = [name for name in (*sizes, *files) if name not in found]
    with ThreadPoolExecutor(8) as readers:
        found |= zip(others, readers.map(_read, [folder / name for name in others]), strict=True)
    return dict(sorted(found.items()))


def verify(spark: SparkSession, folder: AnyPath, record: RunRecord, *tables: str) -> None:
    """Call it after the tables were read, so that it also shows if they were replaced meanwhile."""
    if "checksums" not in record:
        return
    found = checksums(spark, folder, tables)
    if read_record(folder) != record:
        raise ChangedInput(f"{folder} was replaced while it was read. Run again.")
    for table in tables:
        check_names(folder, record, table, [one for one in found if one.startswith(f"{table}/")])
    for name, checksum in found.items():
        check_file(folder, record, name, checksum)


def _read(path: AnyPath) -> list[int]:
    with path.open("rb") as file:
        return checksum_of(file)
