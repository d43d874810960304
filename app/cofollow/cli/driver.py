"""The program that spark-submit runs."""

import os
import shutil
import signal
import sys
import threading
import time
import traceback
from contextlib import suppress
from importlib import import_module
from typing import Any

import psutil

from cofollow.bundle import LAUNCHER_PID
from cofollow.cli.arguments import Invocation, parse_job
from cofollow.cli.messages import ERROR, FAULT, SCRATCH_FOLDERS, explain_fault, say
from cofollow.errors import CofollowError
from cofollow.spark.daemon import prefer_installed_pyspark, start_numba
from cofollow.units import printable


def main() -> int:
    if LAUNCHER_PID in os.environ:
        threading.Thread(target=_die_with_launcher, daemon=True).start()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        _run(parse_job(sys.argv[1:]))
    except CofollowError as error:
        say(ERROR, printable(str(error)))
        return 2
    except KeyboardInterrupt:
        return 130
    except Exception:
        traceback.print_exc(file=sys.stdout)  # the launcher shows it only with --verbose
        say(FAULT, explain_fault(traceback.format_exc()))
        return 1
    return 0


def _run(invocation: Invocation) -> None:
    prefer_installed_pyspark()
    from pyspark.sql import SparkSession

    import_module("pyspark.sql.classic.dataframe")
    # The JVM takes seconds to start its context, and our imports can use the wait.
    importer = threading.Thread(target=_import_ahead)
    importer.start()
    spark = SparkSession.builder.getOrCreate()
    # Likewise Spark SQL, which only the writer needs, can load while the workers start.
    threading.Thread(target=_start_sql, args=[spark], daemon=True).start()
    importer.join()
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        import_module("cofollow.cli.commands").run_command(spark, invocation)
    finally:
        with suppress(Exception):  # a dead JVM must not hide what killed it
            spark.stop()


def _import_ahead() -> None:
    import_module("cofollow.cli.commands")
    start_numba()


def _start_sql(spark: Any) -> None:
    with suppress(Exception):  # the run may have ended already
        spark.range(0).selectExpr("cast(id as string)").inputFiles()


def _die_with_launcher() -> None:
    """Nothing else stops the JVM after a SIGKILL to the launcher, or us after one to the JVM."""
    jvm = psutil.Process(os.getppid())
    with suppress(psutil.Error):
        launcher = psutil.Process(int(os.environ[LAUNCHER_PID]))
        while launcher.status() != psutil.STATUS_ZOMBIE and os.getppid() == jvm.pid:
            time.sleep(0.2)
    with suppress(psutil.Error):
        # If the JVM died before we looked, our parent is whichever process adopted us.
        if jvm.environ().get(LAUNCHER_PID) == os.environ[LAUNCHER_PID]:
            jvm.kill()
    for folder in filter(None, os.environ.get(SCRATCH_FOLDERS, "").split(",")):
        shutil.rmtree(folder, ignore_errors=True)
    os._exit(1)
