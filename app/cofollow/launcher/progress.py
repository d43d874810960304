"""Tell the user what is going on: a line for each phase, and on a terminal a bar for long ones."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from pyspark.sql import SparkSession

from cofollow.units import printable

_CLEAR_LINE = "\r\x1b[K"
_WIDTH = 30


@contextmanager
def progress_lines(spark: SparkSession) -> Iterator[Callable[[str], None]]:
    clear, done = _CLEAR_LINE if sys.stderr.isatty() else "", threading.Event()

    def say(text: str, end: str = "\n") -> None:
        with suppress(OSError):  # a closed pipe is no reason to lose the result
            print(clear + printable(text), end=end, file=sys.stderr, flush=True)

    def draw() -> None:
        tracker, seconds = spark.sparkContext.statusTracker(), 0
        with suppress(Exception):  # the run itself reports a dead JVM
            while not done.wait(1):
                stages = list(filter(None, map(tracker.getStageInfo, tracker.getActiveStageIds())))
                seconds, tasks = seconds + 1, sum(stage.numTasks for stage in stages)
                finished = sum(stage.numCompletedTasks for stage in stages)
                if tasks and not done.is_set():
                    bar = "#" * (_WIDTH * finished // tasks)
                    say(f"[{bar:{_WIDTH}}] {finished:,} of {tasks:,} tasks, {seconds} s", end="")

    if clear:
        threading.Thread(target=draw, daemon=True).start()
    try:
        yield say
    finally:
        done.set()
        say("", end="")
