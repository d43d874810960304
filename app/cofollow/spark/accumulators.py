"""Small facts that tasks report to the driver on the side.

Spark can lose the updates of a task that is retried, so no result may rest on these alone.
"""

from __future__ import annotations

import uuid
import weakref
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from pyspark import AccumulatorParam

if TYPE_CHECKING:  # a Connect client has none
    from pyspark import Accumulator, SparkContext


Reports = dict[str, dict[Hashable, Any]]  # by the name of a `KeyedAccumulator`


class _Awaited(Reports):
    """The driver's. What comes for any other name is dropped."""


class _ByKey(AccumulatorParam[Reports]):
    def zero(self, value: Reports) -> Reports:
        return {}

    def addInPlace(self, value1: Reports, value2: Reports) -> Reports:
        for name, reported in value2.items():
            own = (
                value1.get(name, {})
                if isinstance(value1, _Awaited)
                else value1.setdefault(name, {})
            )
            own.update(reported)
        return value1


Value = TypeVar("Value")
# PySpark never frees an accumulator, so a session has just one, which all share.
_SHARED: weakref.WeakKeyDictionary[SparkContext, Accumulator[Reports]] = weakref.WeakKeyDictionary()


class KeyedAccumulator(Generic[Value]):
    """One value for each key, so that a task that runs twice counts once."""

    def __init__(self, context: SparkContext) -> None:
        if context not in _SHARED:
            _SHARED[context] = context.accumulator(_Awaited(), _ByKey())
        self._name, self._shared = uuid.uuid4().hex, _SHARED[context]
        self._shared.value[self._name] = {}
        weakref.finalize(self, self._shared.value.pop, self._name)

    def report(self, key: Hashable, value: Value) -> None:
        """The value is sent when the task ends, so the task may go on changing it."""
        self._shared.add({self._name: {key: value}})

    def values(self) -> list[Value]:
        reported: dict[Any, Value] = self._shared.value[self._name]
        return [reported[key] for key in sorted(reported)]
