"""Save a result as a table of the session's catalog, and replace no table but our own."""

import json
import re
import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from urllib.parse import unquote

from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession

from cofollow.common.errors import CofollowError, StorageFault, first_line
from cofollow.options.output import OutputOptions
from cofollow.output.change import ResultSize
from cofollow.output.publish import overlaps
from cofollow.reading.lineage import Lineage
from cofollow.spark.failures import SPARK_ERRORS
from cofollow.spark.internals import default_file_system
from cofollow.storage.paths import AnyPath, remove, resolve
from cofollow.where.condition import backticked, sql_text

_BUILT_IN = ("parquet", "orc", "avro", "csv", "json", "hive")
_MARK = "cofollow.result"
_SIZE = "cofollow.size"
_MARK_FILE = ".cofollow"  # by which a table's files are known when its catalog has forgotten it
# What a catalog or a format sets by itself.
_NOT_THE_USERS = re.compile(
    r"(?i)format(-version)?|current-snapshot-id|provider|location|owner|external|type|comment"
    r"|(option|spark\.sql|delta\.feature)\..*|delta\.(min\w+Version|\w+\.maxColumnId)"
    r"|transient_\w+|last_modified_\w+|num\w+|\w+ResultSize|COLUMN_STATS_ACCURATE"
)


@dataclass(frozen=True)
class TableTarget:
    name: str
    provider: str
    exists: bool = False
    properties: Mapping[str, str] = field(default_factory=dict)  # of the table that exists
    external_location: str | None = None
    leftover: AnyPath | None = None  # our files, of a table that the catalog has forgotten

    @property
    def size(self) -> ResultSize | None:
        return ResultSize(*json.loads(self.properties[_SIZE])) if _SIZE in self.properties else None

    def save(self, rows: DataFrame, size: ResultSize, check_output: Callable[[], None]) -> None:
        """`check_output` is called at the last moment at which nothing has changed."""
        kept = {k: v for k, v in self.properties.items() if not _NOT_THE_USERS.fullmatch(k)}
        properties = kept | {_MARK: "true", _SIZE: json.dumps(size)}
        try:
            if self.provider in _BUILT_IN and (self.exists or self.leftover):
                self._replace(rows, properties, check_output)
                return
            check_output()
            if self.leftover:
                remove(self.leftover)
            if self.provider in _BUILT_IN:
                self._create(self.name, rows, properties)
                return
            commit = rows.writeTo(self.name).using(self.provider)
            for key, value in properties.items():
                commit.tableProperty(key, value)
            commit.createOrReplace()
            _mark_files(rows.sparkSession, self.name)
        except SPARK_ERRORS as error:
            raise StorageFault(f"--save-table {self.name}: {first_line(error)}") from None

    def _replace(
        self, rows: DataFrame, properties: dict[str, str], check_output: Callable[[], None]
    ) -> None:
        """With no log to commit to, the new rows are first made safe under another name."""
        spark, (*above, table) = rows.sparkSession, _words(self.name)
        token = uuid.uuid4().hex[:8]
        own, new, old = (
            [*above, f"{table}{end}"] for end in ("", f"_new_{token}", f"_old_{token}")
        )

        def rename(source: list[str], target: list[str]) -> None:
            spark.sql(f"ALTER TABLE {_spelt(source)} RENAME TO {_spelt(target[-2:])}")

        try:
            self._create(_spelt(new), rows, properties)
            check_output()
            if self.leftover:
                remove(self.leftover)
            else:
                rename(own, old)
            if self.external_location:
                self._create(
                    self.name, spark.table(_spelt(new)), properties, self.external_location
                )
            else:
                rename(new, own)
        finally:
            # Whatever failed, leave a whole table. An external one's files may be gone by now.
            if not _exists(spark, self.name) and _exists(spark, _spelt(old)):
                rename(new if self.external_location else old, own)
            for name in (new, old):
                spark.sql(f"DROP TABLE IF EXISTS {_spelt(name)}")

    def _create(
        self, name: str, rows: DataFrame, properties: dict[str, str], location: str | None = None
    ) -> None:
        writer = rows.write.format(self.provider).options(**{"path": location} if location else {})
        writer.saveAsTable(name, mode="overwrite")
        pairs = (f"{sql_text(key)} = {sql_text(value)}" for key, value in properties.items())
        rows.sparkSession.sql(f"ALTER TABLE {name} SET TBLPROPERTIES ({', '.join(pairs)})")
        _mark_files(rows.sparkSession, name)


def check_table(spark: SparkSession, options: OutputOptions, inputs: Lineage) -> TableTarget:
    name = str(options.save_table)
    exists, has_files = _exists(spark, name), default_file_system(spark)
    folder = _folder_of_new(spark, name) if has_files and not exists else None
    own = Lineage.of(spark, [f"table:{name}"] if exists else [])
    places = [folder] if folder else own.paths(spark)
    is_read = has_files and any(
        overlaps(place, given) for place in places for given in inputs.paths(spark)
    )
    if is_read or own.tables & inputs.tables or own.shares_files_with(inputs):
        raise CofollowError(f"--save-table {name} is also an input. Pick another name.", "usage")
    if not exists:
        provider = options.table_format or str(spark.conf.get("spark.sql.sources.default")).lower()
        return TableTarget(name, provider, leftover=_leftover(folder, options))
    facts = _facts(spark, name)
    is_table = "Provider" in facts  # and no view
    properties = (
        dict(map(tuple, spark.sql(f"SHOW TBLPROPERTIES {name}").collect())) if is_table else {}
    )
    _refuse_unless_ours(f"The table {name}", properties.get(_MARK) == "true", options)
    location = facts.get("Location") if facts.get("Type") == "EXTERNAL" else None
    provider = options.table_format or facts["Provider"].lower()
    return TableTarget(name, provider, True, properties, location)


def refuse_passing_catalog(spark: SparkSession, name: str) -> None:
    """For a session that ends with the run."""
    if _is_passing(spark, name):
        raise CofollowError(
            f"This Spark has no metastore, so it would forget the table {name} when the run ends. "
            "Pass --conf spark.sql.catalogImplementation=hive, or use the files in OUTPUT.",
            "usage",
        )


def _facts(spark: SparkSession, name: str) -> dict[str, str]:
    return {row[0]: row[1] for row in spark.sql(f"DESCRIBE TABLE EXTENDED {name}").collect()}


def _words(name: str) -> list[str]:
    found = re.findall(r"`((?:[^`]|``)*)`|(\w+)", name)
    return [bare or in_backticks.replace("``", "`") for in_backticks, bare in found]


def _spelt(names: list[str]) -> str:
    return ".".join(backticked(one, True) for one in names)


def _mark_files(spark: SparkSession, name: str) -> None:
    """Only a catalog in memory forgets."""
    if default_file_system(spark) and _is_passing(spark, name):
        (resolve(spark, unquote(_facts(spark, name)["Location"])) / _MARK_FILE).write_bytes(b"")


def _is_passing(spark: SparkSession, name: str) -> bool:
    in_memory = spark.conf.get("spark.sql.catalogImplementation") == "in-memory"
    return in_memory and "/" not in name and _is_in_session_catalog(spark, name)


def _exists(spark: SparkSession, name: str) -> bool:
    try:
        return spark.catalog.tableExists(name)
    except PySparkException as error:
        if "DELTA_MISSING_DELTA_TABLE" in str(error):  # how Delta says no of a path
            return False
        raise CofollowError(f"--save-table {name}: {first_line(error)}", "usage") from None


def _is_in_session_catalog(spark: SparkSession, name: str) -> bool:
    first, *others = _words(name)
    if others and first != "spark_catalog" and spark.conf.get(f"spark.sql.catalog.{first}", None):
        return False
    return len(others) > 1 or spark.catalog.currentCatalog() == "spark_catalog"


def _folder_of_new(spark: SparkSession, name: str) -> AnyPath | None:
    """Where Spark's own catalog would put a table."""
    *databases, table = _words(name)
    if "/" in table:
        return resolve(spark, table)
    if not _is_in_session_catalog(spark, name):
        return None
    try:
        database = spark.catalog.getDatabase((databases or [spark.catalog.currentDatabase()])[-1])
    except PySparkException as error:
        raise StorageFault(f"--save-table {name}: {first_line(error)}") from None
    return resolve(spark, database.locationUri) / table.lower() if database.locationUri else None


def _leftover(folder: AnyPath | None, options: OutputOptions) -> AnyPath | None:
    if not (folder and folder.exists() and any(folder.iterdir())):
        return None
    is_ours = (folder / _MARK_FILE).exists()
    _refuse_unless_ours(f"The folder {folder} of --save-table", is_ours, options)
    return folder


def _refuse_unless_ours(what: str, is_ours: bool, options: OutputOptions) -> None:
    if not is_ours:
        message = f"{what} exists and is not a cofollow result, so it is never replaced."
        raise CofollowError(f"{message} Pick another name, or drop it first.", "output_exists")
    if not options.overwrite:
        raise CofollowError(f"{what} exists. Pass --overwrite to replace it.", "output_exists")
