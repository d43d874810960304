"""How much memory an executor has beside its heap, for Python's workers and what they share."""

import math
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from cofollow.common.units import parse_size

_MB = 1 << 20
_JVM_OVERHEAD = 400 * _MB
# A core's two workers with nothing to do: as YARN adds them up, and with shared pages counted once.
_IDLE_WORKERS, _IDLE_WORKERS_ONCE = 600 * _MB, 200 * _MB
_SMALLEST_WORKER = 64 * _MB
_USABLE_SHARE = 0.75  # of a machine, which other programs use too
_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def has_containers(master: str) -> bool:
    return master.startswith(("yarn", "k8s:"))


def needed_overhead(cores: int, worker_memory: int) -> int:
    """Spark runs a Python worker on each side of a cache, so a core has two."""
    return _JVM_OVERHEAD + cores * (2 * worker_memory + _IDLE_WORKERS)


def as_setting(size: int) -> str:
    return f"{math.ceil(size / _MB)}m"


def tasks_of_an_executor(settings: Mapping[str, str]) -> int:
    """At least."""
    cores = int(settings.get("spark.executor.cores", 1))
    return max(1, cores // int(settings.get("spark.task.cpus", 1)))


def executor_heap(settings: Mapping[str, str]) -> int:
    return _size(settings.get("spark.executor.memory", "1g"))


def given_overhead(settings: Mapping[str, str]) -> int:
    """0 if it is not set."""
    return _size(settings.get("spark.executor.memoryOverhead", "0"))


@dataclass(frozen=True)
class Container:
    """An executor on YARN or Kubernetes, which is killed if its processes outgrow it."""

    heap: int
    overhead: int
    python: int  # spark.executor.pyspark.memory, which is added to those two
    cores: int
    counts_pages_once: bool  # YARN charges a shared page to every process that maps it

    @classmethod
    def of(cls, settings: Mapping[str, str]) -> "Container | None":
        """By Spark's own rules for the settings that are absent."""
        if not has_containers(master := settings.get("spark.master", "")):
            return None
        heap, is_yarn = executor_heap(settings), master.startswith("yarn")
        factor = "0.1" if is_yarn else settings.get("spark.kubernetes.memoryOverheadFactor", "0.1")
        factor = settings.get("spark.executor.memoryOverheadFactor", factor)
        least = _size(settings.get("spark.executor.minMemoryOverhead", "384m"))
        overhead = given_overhead(settings) or max(int(heap * float(factor)), least)
        python = _size(settings.get("spark.executor.pyspark.memory", "0"))
        # That setting limits each worker's addresses, shared or not.
        return cls(heap, overhead, python, tasks_of_an_executor(settings), not (is_yarn or python))

    def spare(self, worker_memory: int) -> int:
        """What is left beside the heap and the workers. It is negative if they do not fit."""
        return self.overhead + self.python - needed_overhead(self.cores, worker_memory)

    def worker_memory(self, wanted: int) -> int:
        """The most that fits, up to `wanted`. With none, the workers borrow from the heap."""
        return min(wanted, max(self.spare(0) // (2 * self.cores), _SMALLEST_WORKER))

    def charge(self, shared: int, workers_a_core: int) -> int:
        """For memory that so many workers of each core map."""
        return shared if self.counts_pages_once else shared * self.cores * workers_a_core

    def room_for_a_copy(self, worker_memory: int) -> int:
        """While tasks read a copy, the second worker of each core holds nothing."""
        return (self.spare(worker_memory) + self.cores * worker_memory) // self.charge(1, 1)

    def fitting_overhead(self, worker_memory: int, charged: int = 0) -> str:
        size = needed_overhead(self.cores, worker_memory) + charged
        return f"--conf spark.executor.memoryOverhead={as_setting(size)}"


def room_on_a_machine(beside_heap: int, cores: int, worker_memory: int) -> int:
    """For a copy, where nothing but the machine limits an executor."""
    return int(_USABLE_SHARE * beside_heap) - cores * (worker_memory + _IDLE_WORKERS_ONCE)


def this_machine() -> tuple[int, int]:
    """Its memory, or that of the container that this process is in, and its cores."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for limit in _CGROUP_LIMITS:
        with suppress(OSError, ValueError):  # "max" is none
            limits.append(int(Path(limit).read_text()))
    return min(limits), os.cpu_count() or 1


def _size(text: str) -> int:
    """Spark takes a plain number as MiB, and 2gb as 2g."""
    text = text.strip().lower()
    return parse_size(f"{text}m" if text.isdigit() else text.removesuffix("b"))
