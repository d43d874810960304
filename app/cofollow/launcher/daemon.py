"""PySpark's worker daemon for local mode, made to start workers and end tasks sooner."""

import gc
import os
import sys
from importlib import import_module

from cofollow.launcher.early_daemon import hand_over, take_over


def prefer_installed_pyspark() -> None:
    """Spark puts its zips and a jar first. They hold no compiled modules, and tasks reread them."""
    if os.environ.get("SPARK_HOME") in [os.path.join(path, "pyspark") for path in sys.path]:
        sys.path[:] = [p for p in sys.path if not p.endswith((".jar", "pyspark.zip", "-src.zip"))]


def start_numba() -> None:
    """The first kernel that a process loads costs far more than the rest."""
    import numpy as np

    from cofollow.kernels.packing import pack_sorted

    pack_sorted(np.zeros(1, np.int64))


def preload() -> None:
    """Once for all workers, which share these pages after the fork."""
    gc.disable()
    start_numba()
    import_module("cofollow.commands")
    import_module("pyarrow.parquet")
    import_module("pyspark.worker")
    gc.freeze()  # PySpark collects garbage after every task
    gc.enable()


def main() -> None:
    is_early = sys.argv[-1].isdigit()
    if not is_early and hand_over():
        return
    prefer_installed_pyspark()
    preload()
    if is_early:
        take_over(int(sys.argv.pop()))
        prefer_installed_pyspark()
    import_module("pyspark.daemon").manager()


if __name__ == "__main__":
    main()
