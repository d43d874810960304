"""PySpark's worker daemon for local mode, with a shorter import path.

Spark puts its zips and a jar first. Zips hold no compiled modules, and every task rereads them.
"""

import sys


def prefer_installed_pyspark() -> None:
    if any(path.endswith("site-packages") for path in sys.path if _has_pyspark(path)):
        sys.path[:] = [path for path in sys.path if not _is_sparks(path)]


def _has_pyspark(path: str) -> bool:
    import os

    return os.path.join(path, "pyspark") == os.environ.get("SPARK_HOME")


def _is_sparks(path: str) -> bool:
    return path.endswith((".jar", "pyspark.zip", "-src.zip"))


if __name__ == "__main__":
    prefer_installed_pyspark()
    from pyspark.daemon import manager

    manager()
