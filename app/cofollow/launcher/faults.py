"""One line for a failure that is not about the input, from Spark's account of it."""

import re

_DISK_FULL = r"No space left on device|Disk quota exceeded|File too large"
_WHILE_WRITING = r'(?s)(writer|formats)\.py", line \d+, in _?write_[fo]((?!Traceback).)*'
_FAULTS = {
    rf"{_WHILE_WRITING}({_DISK_FULL})": (
        "The disk of OUTPUT is full. Free space there, or make the result smaller with "
        "--min-count or a higher threshold."
    ),
    _DISK_FULL: (
        "A disk is full. Move the scratch files with --conf spark.local.dir=FOLDER, or bound them "
        "with --max-disk. On a cluster it may also be the disk of OUTPUT."
    ),
    r"OutOfMemoryError|GC overhead limit|INVALID_DRIVER_MEMORY|Could not reserve enough space": (
        "The JVM ran out of memory. Raise --driver-memory in local mode, or --executor-memory."
    ),
    r"MemoryError|Cannot allocate memory|Python worker exited unexpectedly": (
        "A Python worker was killed or crashed, most often for lack of memory. Lower --conf "
        "spark.python.worker.memory, use fewer cores with --master, or raise the threshold."
    ),
    r"maxResultSize": "The accounts are too many for the driver. Raise spark.driver.maxResultSize.",
    r"Permission denied|Read-only file system|Mkdirs failed": (
        "A folder cannot be written. Check the permissions of OUTPUT and spark.local.dir."
    ),
    r"(?m)^ConnectionRefusedError|Py4JNetworkError|Answer from Java side is empty": (
        "The JVM ended during the run. If the system killed it, the machine may lack memory: lower "
        "--driver-memory, or use fewer cores with --master."
    ),
}


def explain_fault(log: str) -> str:
    for pattern, advice in _FAULTS.items():
        if re.search(pattern, log):
            return advice
    causes = re.findall(r"(?m)^.*(?:Error|Exception|ERROR)\b[^\n]*: .+$", log)
    causes = [one for one in causes if not re.search("JAVA_GATEWAY_EXITED|py4j.protocol", one)]
    cause = (causes or ["the JVM ended"])[-1].strip()[:400]
    return f"Spark failed: {cause.rstrip('.')}. Put --verbose before the command for its log."
