"""Find the data files of a file, folder or glob. Local paths need no JVM."""

import glob
import json
import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple, TypeAlias
from urllib.parse import unquote

from pyspark.sql import SparkSession

from cofollow.common.errors import CofollowError, StorageFault
from cofollow.spark import internals
from cofollow.storage.hadoop import HadoopPath
from cofollow.storage.locations import has_scheme, local_path

AnyPath: TypeAlias = Path | HadoopPath
# Beside one of these, a folder's files are not the table: some are deleted or uncommitted.
TABLE_MARKERS = {"_delta_log": "delta", ".hoodie": "hudi", "_spark_metadata": "streaming"}
_NOT_DATA = re.compile(
    r"\..*|_SUCCESS|_temporary|_(common_)?metadata|_(started|committed).*"
    r"|.*\._COPYING_|.*_\$folder\$|~\$.*\.xls[xm]"  # the last is Excel's lock on an open file
)
_COMMIT_MARKER = re.compile(r"_(started|committed)_\d+")


class DataFile(NamedTuple):
    path: str
    name: str  # as messages give it
    size: int
    modified: int

    def partition(self) -> dict[str, str | None]:
        """The columns that its `key=value` folders hold."""
        found = (part.partition("=") for part in self.path.split("/")[:-1] if "=" in part)
        return {
            unquote(key): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
            for key, _, value in found
        }


def resolve(spark: SparkSession, location: str) -> AnyPath:
    """As in Spark, a name without a scheme is on the default file system."""
    path, default = local_path(location), internals.default_file_system(spark)
    if default is None:
        if path is None:
            raise CofollowError(
                f"{location}: over Spark Connect, OUTPUT and files of names or IDs are on the "
                "client. Give a local path, a DataFrame or table:NAME, and see --save-table.",
                "usage",
            )
        return path
    if path and (has_scheme(location) or default.startswith("file:")):
        return path
    return HadoopPath(spark, location)


def real_path(path: AnyPath) -> PurePosixPath:
    """One spelling for each place."""
    name = path.real_location() if isinstance(path, HadoopPath) else str(path)
    local = local_path(name)
    return PurePosixPath(local.resolve() if local else re.sub(r"^s3[an]:", "s3:", name))


def spark_name(path: AnyPath | str) -> str:
    return f"file://{path}" if str(path).startswith("/") else str(path)


def literal(path: AnyPath | str) -> str:
    """The name for Spark's readers, which take every name as a glob."""
    return re.sub(r"[\\\[\]{}*?]", r"\\\g<0>", spark_name(path))


def remove(path: AnyPath) -> None:
    if isinstance(path, HadoopPath):
        path.remove()
    elif path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def matches(path: AnyPath) -> list[AnyPath]:
    """A name that exists is taken as it is, even if it looks like a glob."""
    if path.exists():
        return [path]
    if isinstance(path, HadoopPath):
        return list(path.glob())
    root = _fixed_part(path)
    patterns = _without_braces(str(path.relative_to(str(root))))
    found = {n for one in patterns for n in glob.glob(one, root_dir=str(root), recursive=True)}
    return [root / name for name in sorted(found)]


def table_kind(folder: AnyPath) -> str | None:
    if not folder.is_dir():
        return None
    if (folder / "metadata").is_dir():
        if (folder / "metadata" / "version-hint.text").exists():
            return "iceberg"
        if any(one.name.endswith(".metadata.json") for one in (folder / "metadata").iterdir()):
            raise CofollowError(
                f"{folder} is an Iceberg table, and only its catalog knows which files are "
                "current. Name it as table:NAME."
            )
    return next((kind for name, kind in TABLE_MARKERS.items() if (folder / name).exists()), None)


def data_files(path: AnyPath, location: str) -> list[DataFile]:
    """Without hidden files and writers' markers. Parts of a table's folder are refused."""
    found, root = matches(path), _fixed_part(path)
    if not found:
        raise CofollowError(f"{location}: no such file or folder.", "missing_input")
    folder = root if root.is_dir() else root.parent
    while "=" in folder.name and not table_kind(folder):
        folder = folder.parent
    if table_kind(folder):
        raise _inside_table(location, str(folder))
    for above in re.finditer("/data(?=/|$)", str(root)):  # where Iceberg keeps a table's files
        folder = root
        while len(str(folder)) > max(above.start(), 1) and str(folder.parent) != str(folder):
            folder = folder.parent
        with suppress(StorageFault, PermissionError):  # a reader may have no rights up there
            if table_kind(folder) == "iceberg":
                raise _inside_table(location, str(folder))
    files, markers = {}, []
    for name, size, modified in sorted(entry for one in found for entry in files_under(one)):
        below = name.removeprefix(str(root)).split("/")
        if TABLE_MARKERS.keys() & below or name.endswith(".metadata.json"):
            raise _inside_table(location, re.split(r"/(_delta|\.hoodie|_spark|metadata/)", name)[0])
        if _COMMIT_MARKER.fullmatch(below[-1]):
            markers.append(name)
        if not (any(map(_NOT_DATA.fullmatch, below)) or any(map(_is_hidden_folder, below[:-1]))):
            files[name] = DataFile(name, location if name == str(path) else name, size, modified)
    for name in _not_committed(root, markers, list(files)):
        del files[name]
    if not files:
        raise CofollowError(f"{location}: the folder holds no data files.", "missing_input")
    return list(files.values())


def files_under(path: AnyPath) -> Iterator[tuple[str, int, int]]:
    """Each file's path, size and time."""
    if isinstance(path, HadoopPath):
        yield from path.files()
        return
    pending = [path]
    while pending:
        one = pending.pop()
        is_hidden = one != path and (
            _NOT_DATA.fullmatch(one.name) or (_is_hidden_folder(one.name) and one.is_dir())
        )
        if one != path and (one.name in TABLE_MARKERS or _COMMIT_MARKER.fullmatch(one.name)):
            yield str(one), 0, 0
        elif is_hidden:
            continue
        elif one.is_dir():
            pending += one.iterdir()
        elif one.is_file():
            yield str(one), one.stat().st_size, one.stat().st_mtime_ns
        else:
            raise CofollowError(f"{one} is not a regular file. Save the data to a file first.")


def _is_hidden_folder(name: str) -> bool:
    """As in Spark. Writers stage their files in such folders."""
    return name.startswith("_") and "=" not in name


def _not_committed(root: AnyPath, markers: list[str], files: list[str]) -> list[str]:
    """Databricks leaves the parts of a failed or replaced write in place, for two days."""
    present, replaced = set(markers), set()
    writes: dict[str, dict[str, list[str]]] = {}
    for name in files if markers else ():
        folder, _, own = name.rpartition("/")
        if found := re.search(r"-tid-(\d+)-", own):
            writes.setdefault(folder, {}).setdefault(found[1], []).append(name)
    for folder, numbered in writes.items():
        for number, own_files in numbered.items():
            committed = f"{folder}/_committed_{number}"
            if committed not in present and f"{folder}/_started_{number}" in present:
                replaced.update(own_files)
            elif committed in present and len(numbered) > 1:
                with suppress(ValueError, KeyError, TypeError):
                    log = json.loads((root / committed.removeprefix(f"{root}/")).read_bytes())
                    replaced.update(f"{folder}/{name}" for name in log["removed"])
    return [name for name in files if name in replaced]


def _inside_table(location: str, table: str) -> CofollowError:
    return CofollowError(
        f"{location} takes files from the table {table}, and some may hold deleted or uncommitted "
        "rows. Name the table's own folder or table:NAME, and narrow it with --where."
    )


def _fixed_part(path: AnyPath) -> AnyPath:
    """Only the part of a path that does not exist can be a pattern."""
    while not path.exists() and str(path.parent) != str(path):
        path = path.parent
    return path


def _without_braces(pattern: str) -> list[str]:
    """Hadoop's globs know {a,b}, and Python's do not."""
    match = re.search(r"\{([^{}]*)\}", pattern)
    if not match:
        return [pattern]
    before, after = pattern[: match.start()], pattern[match.end() :]
    return [one for word in match[1].split(",") for one in _without_braces(before + word + after)]
