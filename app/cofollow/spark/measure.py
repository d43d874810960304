"""Time, shuffle and spill for each phase of a run."""

from __future__ import annotations

import time
import uuid
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import asdict, dataclass, field, fields
from typing import TYPE_CHECKING, Self, cast

from pyspark.sql import SparkSession

from cofollow.common.record import PhaseRow
from cofollow.spark import internals
from cofollow.spark.accumulators import KeyedAccumulator
from cofollow.spark.failures import SPARK_ERRORS
from cofollow.spark.kind import is_connect

if TYPE_CHECKING:  # a Connect client has none
    from pyspark import SparkContext

_OPEN_LOGS: ContextVar[tuple[PhaseLog, ...]] = ContextVar("cofollow_runs", default=())


@dataclass(frozen=True)
class Phase:
    """Bytes are Spark's counters. Records are ours, since Spark sees only pickled batches.

    Under Spark Connect nothing but the time can be measured.
    """

    name: str
    seconds: float
    shuffle_bytes: int | None = None
    spill_bytes: int | None = None
    tasks: int | None = None
    records_mapped: int | None = None
    records_combined: int | None = None
    records_reduced: int | None = None
    fetch_bytes: int | None = None  # of shuffle files, and of cached blocks that every task reads


@dataclass
class _OpenPhase:
    name: str
    tag: str = field(default_factory=lambda: f"cofollow-{uuid.uuid4()}")
    started: float = field(default_factory=time.perf_counter)
    tallies: list[KeyedAccumulator[Mapping[str, int]]] = field(default_factory=list)


class PhaseLog:
    """The phases of a `with` block. Each lasts until the next begins, or the block ends."""

    def __init__(self, spark: SparkSession, on_phase: Callable[[str], None] | None = None) -> None:
        self.phases: list[Phase] = []
        self._context, self._announce = None if is_connect(spark) else spark.sparkContext, on_phase
        self._open: _OpenPhase | None = None

    @property
    def shuffle_bytes(self) -> int | None:
        return sum(one.shuffle_bytes or 0 for one in self.phases) if self._context else None

    @property
    def spill_bytes(self) -> int | None:
        return sum(one.spill_bytes or 0 for one in self.phases) if self._context else None

    def to_dicts(self) -> list[PhaseRow]:
        return [cast(PhaseRow, asdict(phase)) for phase in self.phases]

    def __enter__(self) -> Self:
        self._token = _OPEN_LOGS.set((*_OPEN_LOGS.get(), self))
        self._begin("other")
        return self

    def __exit__(self, *_: object) -> None:
        _OPEN_LOGS.reset(self._token)
        self._end()

    def _begin(self, name: str) -> None:
        if self._open and self._open.name == name:
            return
        self._end()
        self._open = _OpenPhase(name)
        if self._context:
            self._context.addJobTag(self._open.tag)
        if self._announce and name != "other":
            self._announce(name)

    def _end(self) -> None:
        phase, self._open = self._open, None
        if phase is None:
            return
        seconds = round(time.perf_counter() - phase.started, 3)
        if self._context is None:
            self.phases += [Phase(phase.name, seconds)] * (phase.name != "other")
            return
        counts: Counter[str] = Counter()
        with suppress(
            *SPARK_ERRORS, OSError
        ):  # a busy driver can time out, and this is only a metric
            self._context.removeJobTag(phase.tag)
            counts.update(internals.stage_counters(self._context, phase.tag))
        for tally in phase.tallies:
            for reported in tally.values():
                counts.update(reported)
        if counts["tasks"] or phase.name != "other":
            figures = (counts[counter.name] for counter in fields(Phase)[2:])
            self.phases.append(Phase(phase.name, seconds, *figures))


def begin_phase(name: str) -> None:
    for log in _OPEN_LOGS.get():
        log._begin(name)


def phase_tally(context: SparkContext) -> KeyedAccumulator[Mapping[str, int]]:
    """What tasks report to it is added to the fields of the current phase."""
    tally: KeyedAccumulator[Mapping[str, int]] = KeyedAccumulator(context)
    for log in _OPEN_LOGS.get():
        if log._open:
            log._open.tallies.append(tally)
    return tally
