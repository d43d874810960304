"""Run one command under caps, and measure its whole process tree from outside."""

import os
import subprocess
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

MEMORY_CAP = 16e9
SCRATCH_CAP = 20e9
_SAMPLE_SECONDS = 0.25
_SAMPLING_SHARE = 0.05  # of a core, at most


@dataclass
class Usage:
    wall: float = 0
    cpu: float = 0
    memory: int = 0  # peak of the summed proportional set sizes
    scratch: int = 0  # peak size of the folder
    stopped: str = ""
    log: str = ""
    lines: dict[str, float] = field(default_factory=dict)  # when each was printed


def run_measured(command: list[str], timeout: float, cores: int, until: str = "") -> Usage:
    """It is ended once it prints `until`."""
    usage, cpu, seen = Usage(), {}, set()
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile("w+") as log:
        allowed = sorted(os.sched_getaffinity(0))[:cores]
        started = due = time.perf_counter()
        process = psutil.Popen(
            command,
            env={**os.environ, "SPARK_LOCAL_DIRS": scratch, "SPARK_LOCAL_IP": "127.0.0.1"},
            stdout=log,
            stderr=subprocess.STDOUT,
            preexec_fn=lambda: os.sched_setaffinity(0, allowed),
        )
        try:
            while not usage.stopped and not _ended(process):
                if (now := time.perf_counter()) >= due:  # which takes long for a large job
                    usage.memory = max(usage.memory, _sample(process, seen, cpu))
                    due = now + (time.perf_counter() - now) / _SAMPLING_SHARE
                usage.scratch = max(usage.scratch, _folder_bytes(Path(scratch)))
                printed = os.pread(log.fileno(), 1 << 20, 0).decode(errors="replace")
                for line in printed.splitlines():
                    usage.lines.setdefault(line, time.perf_counter() - started)
                caps = {
                    "time": time.perf_counter() - started > timeout,
                    "memory": usage.memory > MEMORY_CAP,
                    "disk": usage.scratch > SCRATCH_CAP,
                    "as asked": bool(until) and until in printed,
                }
                usage.stopped = next((name for name, passed in caps.items() if passed), "")
            usage.wall = time.perf_counter() - started
        finally:
            for member in seen:
                with suppress(psutil.Error):
                    member.kill()
            psutil.wait_procs(list(seen), timeout=10)
        log.seek(0)
        usage.cpu, usage.log = sum(cpu.values()), log.read()
    if process.returncode and not usage.stopped:
        raise RuntimeError(f"{command} failed:\n{usage.log[-3000:]}")
    return usage


def _folder_bytes(folder: Path) -> int:
    sizes = {}  # by inode, since Spark renames a file when it is complete
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):
                status = os.stat(os.path.join(parent, name))
                sizes[status.st_ino] = status.st_size
    return sum(sizes.values())


def _ended(process: psutil.Popen) -> bool:
    with suppress(psutil.TimeoutExpired):
        process.wait(_SAMPLE_SECONDS)
        return True
    return False


def _sample(root: psutil.Process, seen: set[psutil.Process], cpu: dict[int, float]) -> int:
    memory = 0
    with suppress(psutil.Error):
        seen.update([root, *root.children(recursive=True)])
    for member in seen:
        with suppress(psutil.Error):
            cpu[member.pid] = sum(member.cpu_times()[:2])
            memory += member.memory_full_info().pss
    return memory
