"""Adopt the site's own Spark, if it has one, before PySpark is imported."""

import os
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from cofollow.common.errors import CofollowError
from cofollow.spark.versions import check_version


def adopt_site() -> None:
    home = spark_home()
    if "SPARK_HOME" in os.environ and (home / "python" / "pyspark" / "__init__.py").exists():
        sys.path[:0] = [str(home / "python"), *map(str, home.glob("python/lib/py4j-*.zip"))]
        spark_version()  # before an older PySpark fails on an import
    elif not find_spec("pyspark"):
        message = "There is no Spark here. Set SPARK_HOME, or install one: pip install pyspark"
        raise CofollowError(message, "usage")
    script = conf_folder() / "spark-env.sh"
    if script.exists() and "SPARK_ENV_LOADED" not in os.environ:
        words = ["bash", "-c", 'set -a; . "$0" >&2; env -0', str(script)]
        output = subprocess.run(
            words, stdout=subprocess.PIPE, env={**os.environ, "SPARK_HOME": str(home)}
        ).stdout
        entries = (entry.partition("=") for entry in os.fsdecode(output).split("\0") if entry)
        os.environ.update({name: value for name, _, value in entries})
        os.environ["SPARK_ENV_LOADED"] = "1"  # or Spark would load it again, over our choices


def spark_home() -> Path:
    package = find_spec("pyspark")
    return Path(os.environ.get("SPARK_HOME") or Path(str(package and package.origin)).parent)


def conf_folder() -> Path:
    return Path(os.environ.get("SPARK_CONF_DIR") or spark_home() / "conf")


def spark_version() -> tuple[int, int]:
    jar = next(spark_home().glob("jars/spark-core_*.jar"), None)
    found = jar and re.search(r"_[\d.]+-(\d+\.\d+)", jar.name)
    if not found:
        message = f"{spark_home()} holds no Spark. Correct SPARK_HOME, or unset it."
        raise CofollowError(message, "usage")
    return check_version(found[1], str(spark_home()))
