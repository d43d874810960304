"""An event's window: the events that come after it, as a span of some that are sorted by step."""

import numpy as np

from cofollow.common.arrays import Array, typed
from cofollow.kernels.jit import kernel, signed


def windows(steps: Array, reach: Array, later_steps: Array) -> Array:
    """For each event, the start and the stop of those that come after it among some others."""
    ends = np.zeros(int(later_steps[-1]) + 1 if len(later_steps) else 1, np.uint32)
    spans = np.empty((2, len(steps)), np.uint32)
    steps, reach, later_steps = (typed(one, np.uint32) for one in (steps, reach, later_steps))
    _find(steps, reach, later_steps, ends, spans)
    return spans


def within_windows(spans: Array, accounts: Array, steps: Array) -> tuple[Array, Array]:
    """The events in any of some rising spans, as rows of two words, and the spans among these."""
    events, new_spans = np.empty((len(steps), 2), np.uint32), np.empty(spans.shape, np.uint32)
    spans, accounts, steps = (typed(one, np.uint32) for one in (spans, accounts, steps))
    size = _copy(spans, accounts, steps, events, new_spans)
    return events[:size].copy(), new_spans


@kernel
def _find(steps: Array, reach: Array, later_steps: Array, ends: Array, spans: Array) -> None:
    for at in range(len(later_steps)):
        ends[later_steps[at]] = at + 1
    end, last = np.uint32(0), np.uint64(len(ends) - 1)
    for step in range(len(ends)):
        end = ends[step] = max(end, ends[step])
    for at in range(len(steps)):
        spans[0, at] = ends[min(np.uint64(steps[at]), last)]
        spans[1, at] = ends[min(np.uint64(steps[at]) + reach[at], last)]


@kernel
def _copy(spans: Array, accounts: Array, steps: Array, events: Array, new_spans: Array) -> int:
    size = copied = 0
    for at in range(spans.shape[1]):
        start, stop = signed(spans[0, at]), signed(spans[1, at])
        for event in range(max(start, copied), stop):
            row, place = np.uint64(size), np.uint64(event)
            events[row, 0], events[row, 1] = accounts[place], steps[place]
            size += 1
        copied = stop
        new_spans[0, at], new_spans[1, at] = size - (stop - start), size
    return size
