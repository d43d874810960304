"""The command line's Spark session. This process is the driver, and the JVM ends with it."""

import logging
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import IO, Any

import psutil
from pyspark import SparkContext
from pyspark.errors import PySparkRuntimeError
from pyspark.sql import SparkSession

from cofollow.common.errors import CofollowError, SparkFault
from cofollow.launcher import daemon
from cofollow.launcher.early_daemon import early_daemon
from cofollow.launcher.faults import explain_fault
from cofollow.launcher.java import QuickStart, find_java
from cofollow.launcher.scratch import own_scratch
from cofollow.launcher.site import spark_home, spark_version
from cofollow.launcher.submission import Submission
from cofollow.spark import internals
from cofollow.spark.conf import planned_cores

_JAVA_OPTIONS = ("spark.driver.defaultJavaOptions", "spark.driver.extraJavaOptions")
_FILE_SPLITS = "spark.sql.files.minPartitionNum"
_LOG_TAIL_BYTES = 200_000


@contextmanager
def submitted_session() -> Iterator[SparkSession]:
    """spark-submit has started the JVM already, so its heap is all that we cannot set."""
    defaults: dict[str, Any] = Submission([], internals.submitted_settings()).defaults()
    defaults.pop("spark.driver.memory", None)
    try:
        with SparkSession.builder.config(map=defaults).getOrCreate() as spark:
            _split_files_for_planned_cores(spark)
            yield spark
    except CofollowError:
        raise
    except Exception as error:
        traceback.print_exc()
        raise SparkFault(explain_fault(traceback.format_exc())) from error


@contextmanager
def own_session(submission: Submission, name: str, is_typical: bool) -> Iterator[SparkSession]:
    """Spark's log is kept aside, to explain a fault. A typical run may save a quick start."""
    java, defaults = find_java(17 if spark_version() >= (4, 0) else 8), {"spark.app.name": name}
    os.environ.update(submission.environment(), SPARK_HOME=str(spark_home()))
    os.environ.setdefault("SPARK_LAUNCHER_OPTS", "-XX:TieredStopAtLevel=1")
    with ExitStack() as cleanup:
        log = cleanup.enter_context(tempfile.TemporaryFile())
        if not submission.shows_log:
            logging.disable()
        quick = None
        if submission.is_local:
            scratch = own_scratch(submission.settings.get("spark.local.dir"))
            os.environ["SPARK_LOCAL_DIRS"] = cleanup.enter_context(scratch)
            if not any(key in submission.settings for key in _JAVA_OPTIONS):
                quick = QuickStart(java, is_typical)
                cleanup.callback(quick.discard)
        cleanup.callback(_kill_new_children, psutil.Process().children())
        fork = (
            cleanup.enter_context(early_daemon(daemon.serve))
            if submission.has_our_workers
            else None
        )

        def meanwhile() -> None:
            if not submission.is_local:  # the driver of a cluster needs few kernels
                return
            from cofollow.kernels.warm_up import is_compiled  # with numba

            if not is_compiled():
                print("Compiling the kernels. This happens once.", file=sys.stderr)
            daemon.preload()
            if fork:
                fork()

        try:
            output = sys.stderr.buffer if submission.shows_log else log
            jvm = _start_jvm(submission, defaults, quick, output, meanwhile)
            on_interrupt = signal.getsignal(signal.SIGINT)  # which PySpark replaces
            spark = internals.LazySession(SparkContext.getOrCreate())
            internals.hush_accumulator_server(spark.sparkContext)
            signal.signal(signal.SIGINT, on_interrupt)
            if not submission.is_local or "spark.eventLog.enabled" in submission.settings:
                cleanup.callback(_stop, spark)
            if not submission.is_local:
                _split_files_for_planned_cores(spark)
            yield spark
        except CofollowError:
            raise
        except Exception as error:
            if submission.shows_log:
                traceback.print_exc()
            log.seek(max(0, log.seek(0, os.SEEK_END) - _LOG_TAIL_BYTES))
            story = log.read().decode(errors="replace") + traceback.format_exc()
            raise SparkFault(explain_fault(story)) from error
        if quick and quick.is_saving:
            _stop(spark)
            quick.save(jvm)


def _split_files_for_planned_cores(spark: SparkSession) -> None:
    """Spark would count only the executors that have come so far."""
    settings = dict(spark.sparkContext.getConf().getAll())
    if _FILE_SPLITS not in settings and (cores := planned_cores(settings)):
        spark.conf.set(_FILE_SPLITS, str(cores))


def _start_jvm(
    submission: Submission,
    defaults: dict[str, str],
    quick: QuickStart | None,
    log: IO[bytes],
    meanwhile: Callable[[], None],
) -> "subprocess.Popen[bytes]":
    def start(settings: dict[str, str]) -> "subprocess.Popen[bytes]":
        words = [*submission.arguments(settings), "pyspark-shell"]
        os.environ["PYSPARK_SUBMIT_ARGS"] = shlex.join(words)
        return internals.start_jvm(log, meanwhile)

    if quick:
        with suppress(PySparkRuntimeError):  # this Java, or the site's own flags, reject ours
            return start(defaults | {_JAVA_OPTIONS[0]: quick.flags()})
        quick.is_saving = False
    return start(defaults)


def _stop(spark: SparkSession) -> None:
    with suppress(Exception):  # a dead JVM must not hide what killed it
        spark.sparkContext.stop()


def _kill_new_children(earlier: list[psutil.Process]) -> None:
    """The JVM has nothing left to do that is worth the wait. An earlier child is the shell's."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    ours = [child for child in psutil.Process().children() if child not in earlier]
    for child in ours:
        with suppress(psutil.Error):
            for process in [child, *child.children(recursive=True)]:
                with suppress(psutil.Error):
                    process.kill()
    psutil.wait_procs(ours, timeout=0.03)  # the system frees their memory without us
