"""Tell the user what is going on: a line for each phase. On a terminal, each replaces the last."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from pyspark.sql import SparkSession

from cofollow.common.units import printable

_CLEAR_LINE = "\r\x1b[K"
_WIDTH = 20


@contextmanager
def progress_lines(spark: SparkSession) -> Iterator[Callable[[str], None]]:
    clear, done = _CLEAR_LINE if sys.stderr.isatty() else "", threading.Event()

    phase = ""

    def write(text: str, end: str = "") -> None:
        with suppress(OSError):  # a closed pipe is no reason to lose the result
            print(clear + printable(text), end=end, file=sys.stderr, flush=True)

    def say(text: str) -> None:
        nonlocal phase
        if clear and text.endswith("..."):
            write(phase := text)
        else:
            write(text, "\n")

    def draw() -> None:
        tracker, seconds = spark.sparkContext.statusTracker(), 0
        with suppress(Exception):  # the run itself reports a dead JVM
            while not done.wait(1):
                stages = list(filter(None, map(tracker.getStageInfo, tracker.getActiveStageIds())))
                seconds, tasks = seconds + 1, sum(stage.numTasks for stage in stages)
                finished = sum(stage.numCompletedTasks for stage in stages)
                if tasks and not done.is_set():
                    bar = "#" * (_WIDTH * finished // tasks)
                    write(f"{phase} [{bar:{_WIDTH}}] {finished:,} of {tasks:,} tasks, {seconds} s")

    if clear:
        threading.Thread(target=draw, daemon=True).start()
    try:
        yield say
    finally:
        done.set()
        write("")
