"""What the driver tells the user, through the one stream that spark-submit gives it."""

import os
import re
import sys

from cofollow.bundle import LAUNCHER_PID

SCRATCH_FOLDERS = "COFOLLOW_SCRATCH_FOLDERS"
# These let the launcher tell our lines from Spark's log, and stdout from stderr.
RESULT, PROGRESS, ERROR, FAULT = "\x1eR", "\x1eP", "\x1eE", "\x1eF"

_FAULTS = {
    r"No space left on device|Disk quota exceeded|File too large": (
        "A disk is full. Free space at OUTPUT, move the scratch files with "
        "--conf spark.local.dir=FOLDER, or bound them with --max-disk."
    ),
    r"OutOfMemoryError|GC overhead limit|INVALID_DRIVER_MEMORY|Could not reserve enough space": (
        "The JVM ran out of memory. Raise --driver-memory in local mode, or --executor-memory."
    ),
    r"MemoryError|Cannot allocate memory|Python worker exited unexpectedly": (
        "A Python worker ran out of memory or was killed. Lower --conf "
        "spark.python.worker.memory, use fewer cores with --master, or raise the threshold."
    ),
    r"maxResultSize": "The accounts are too many for the driver. Raise spark.driver.maxResultSize.",
    r"No module named '(numba|numpy|pyarrow)": (
        "The executors' Python needs numba, numpy and pyarrow. See docs/clusters.md."
    ),
    r"Permission denied|Read-only file system|Mkdirs failed": (
        "A folder cannot be written. Check the permissions of OUTPUT and spark.local.dir."
    ),
}


def say(kind: str, text: str) -> None:
    if LAUNCHER_PID in os.environ:
        print("".join(f"{kind}{line}\n" for line in text.split("\n")), end="", flush=True)
    else:
        print(text, file=sys.stdout if kind == RESULT else sys.stderr, flush=True)


def explain_fault(log: str) -> str:
    """One line for a failure that is not about the input, from Spark's account of it."""
    for pattern, advice in _FAULTS.items():
        if re.search(pattern, log):
            return advice
    causes = re.findall(r"(?m)^.*(?:Error|Exception|ERROR)\b[^\n]*: .+$", log)
    cause = (causes or log.strip().splitlines() or ["it was killed"])[-1].strip()[:400]
    return f"Spark failed: {cause.rstrip('.')}. Put --verbose before the command for its log."
