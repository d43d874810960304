"""Tell the user what is going on: a line for each phase. On a terminal, each replaces the last."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import count

from pyspark.sql import SparkSession

from cofollow.common.units import printable

_CLEAR_LINE = "\r\x1b[K"
_WIDTH = 20
LOG_SECONDS = 60  # between the lines of a long Spark stage, where there is no terminal


@contextmanager
def progress_lines(spark: SparkSession) -> Iterator[Callable[[str], None]]:
    clear, done = _CLEAR_LINE if sys.stderr.isatty() else "", threading.Event()

    phase = ""

    def write(text: str, end: str = "") -> None:
        with suppress(OSError):  # a closed pipe is no reason to lose the result
            print(clear + printable(text), end=end, file=sys.stderr, flush=True)

    def say(text: str) -> None:
        nonlocal phase
        phase = text if text.endswith("...") else phase
        write(text, "" if clear and text is phase else "\n")

    def draw() -> None:
        started: dict[int, int] = {}
        reached: dict[tuple[int, int], int] = {}  # when so many tasks had first finished
        tracker, every = spark.sparkContext.statusTracker(), 1 if clear else LOG_SECONDS
        with suppress(Exception):  # the run itself reports a dead JVM
            for tick in count(1):
                if done.wait(1):
                    return
                stages = list(filter(None, map(tracker.getStageInfo, tracker.getActiveStageIds())))
                first = min(
                    (started.setdefault(one.stageId, tick - 1) for one in stages), default=tick
                )
                tasks = sum(stage.numTasks for stage in stages)
                finished = sum(stage.numCompletedTasks for stage in stages)
                lately = reached.setdefault((first, finished), tick) - first
                if tasks and (tick - first) % every == 0 and not done.is_set():
                    write(
                        f"{phase} {progress(finished, tasks, tick - first, lately)}",
                        "" if clear else "\n",
                    )

    threading.Thread(target=draw, daemon=True).start()
    try:
        yield say
    finally:
        done.set()
        write("")


def progress(finished: int, tasks: int, seconds: int, finished_at: int) -> str:
    """Of the Spark stages that are running. A stage's tasks are about equally long."""
    bar = "#" * (_WIDTH * finished // tasks)
    line = f"[{bar:{_WIDTH}}] {finished:,} of {tasks:,} tasks, {seconds} s"
    if 0 < finished < tasks and (left := finished_at * tasks / finished - seconds) >= 1:
        line += f", about {left:.0f} s left" if left < 100 else f", about {left / 60:.0f} min left"
    return line
