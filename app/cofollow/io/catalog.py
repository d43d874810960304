"""Save a result as a table of the session's catalog."""

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession

from cofollow.errors import CofollowError
from cofollow.io.opening import spark_cause
from cofollow.options.output import OutputOptions

_BUILT_IN = ("parquet", "orc", "avro", "csv", "json", "hive")


def check_table(spark: SparkSession, options: OutputOptions, inputs: list[str]) -> None:
    name = options.save_table
    if not name:
        return
    if f"table:{name}".lower() in map(str.lower, inputs):
        raise CofollowError(f"--save-table {name} is also an input. Pick another name.", "usage")
    try:
        exists = spark.catalog.tableExists(name)
    except PySparkException as error:
        if "DELTA_MISSING_DELTA_TABLE" in str(error):  # how Delta says no of a path
            return
        raise CofollowError(f"--save-table {name}: {spark_cause(error)}", "usage") from None
    if exists and not options.overwrite:
        message = f"The table {name} exists. Pass --overwrite to replace it."
        raise CofollowError(message, "output_exists")


def save_table(result: DataFrame, name: str, provider: str) -> None:
    try:
        if provider in _BUILT_IN:  # these have no log to commit to, so Spark drops and creates
            result.write.format(provider).saveAsTable(name, mode="overwrite")
        else:
            result.writeTo(name).using(provider).createOrReplace()
    except (PySparkException, Py4JJavaError) as error:
        raise CofollowError(f"--save-table {name}: {spark_cause(error)}", "fault") from None
