"""Time, shuffle and spill for each phase of a run."""

import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import asdict, dataclass, field
from typing import Any

from pyspark import SparkContext
from pyspark.sql import SparkSession

from cofollow.errors import CofollowError
from cofollow.spark import internals
from cofollow.spark.tally import Tally
from cofollow.summary import phase_table

_OPEN_RUNS: ContextVar[tuple["Run", ...]] = ContextVar("cofollow_runs", default=())


@dataclass(frozen=True)
class Phase:
    """Bytes are Spark's counters. Records are ours, since Spark sees only pickled batches."""

    name: str
    seconds: float
    shuffle_bytes: int
    spill_bytes: int
    tasks: int
    records_mapped: int
    records_combined: int
    records_reduced: int


@dataclass
class _OpenPhase:
    name: str
    tag: str = field(default_factory=lambda: f"cofollow-{uuid.uuid4()}")
    started: float = field(default_factory=time.perf_counter)
    tallies: list[Tally] = field(default_factory=list)


class Run:
    """The phases of a `measure` block. Each lasts until the next begins, or the block ends."""

    def __init__(self, context: SparkContext, announce: Callable[[str], None] | None) -> None:
        self.phases: list[Phase] = []
        self._context, self._announce = context, announce
        self._open: _OpenPhase | None = None

    @property
    def shuffle_bytes(self) -> int:
        return sum(phase.shuffle_bytes for phase in self.phases)

    @property
    def spill_bytes(self) -> int:
        return sum(phase.spill_bytes for phase in self.phases)

    def to_dicts(self) -> list[dict[str, Any]]:
        return [asdict(phase) for phase in self.phases]

    def __repr__(self) -> str:
        return phase_table(self.to_dicts()).text()

    def _repr_html_(self) -> str:
        return phase_table(self.to_dicts()).html()

    def _begin(self, name: str) -> None:
        self._end()
        self._open = _OpenPhase(name)
        self._context.addJobTag(self._open.tag)
        if self._announce and name != "other":
            self._announce(name)

    def _end(self) -> None:
        phase, self._open = self._open, None
        if phase is None:
            return
        self._context.removeJobTag(phase.tag)
        counters = internals.stage_counters(self._context, phase.tag)
        records: Counter[str] = Counter()
        for counts in (counts for tally in phase.tallies for counts in tally.values()):
            records.update(counts)
        for step in ("mapped", "combined", "reduced"):
            counters[f"records_{step}"] = records[step]
        if counters["tasks"] or phase.name != "other":
            seconds = round(time.perf_counter() - phase.started, 3)
            self.phases.append(Phase(phase.name, seconds, **counters))


@contextmanager
def measure(spark: SparkSession, on_phase: Callable[[str], None] | None = None) -> Iterator[Run]:
    """Collect each phase's counters. Results are lazy, so run the action inside the block."""
    run = Run(context_of(spark), on_phase)
    token = _OPEN_RUNS.set((*_OPEN_RUNS.get(), run))
    run._begin("other")
    try:
        yield run
    finally:
        _OPEN_RUNS.reset(token)
        run._end()


def begin_phase(name: str) -> None:
    for run in _OPEN_RUNS.get():
        run._begin(name)


def count_records_in_phase(tally: Tally) -> None:
    for run in _OPEN_RUNS.get():
        if run._open:
            run._open.tallies.append(tally)


def context_of(spark: SparkSession) -> SparkContext:
    if type(spark).__module__.startswith("pyspark.sql.connect"):
        raise CofollowError("Spark Connect has no RDDs, so use a classic Spark session.")
    return spark.sparkContext
