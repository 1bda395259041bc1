"""How much a learner keeps, and how much it does in a round, counted and never timed."""

import pickle
import sys
import tracemalloc
from collections.abc import Callable
from typing import Any

import cloudpickle

_BYTES_A_LINE = 8


def state_bytes(learner: Any) -> int | None:
    """The size of its pickle, if it has one."""
    try:
        return len(cloudpickle.dumps(learner, pickle.HIGHEST_PROTOCOL))
    except Exception:
        return None


def lines_of(action: Callable[[], Any]) -> int:
    """How many lines of Python it runs."""
    lines, previous = 0, sys.gettrace()

    def count(*_: Any) -> Any:
        nonlocal lines
        lines += 1
        return count

    sys.settrace(count)
    try:
        action()
    finally:
        sys.settrace(previous)
    return lines


def work_of(action: Callable[[], Any]) -> int:
    """The most bytes that it holds at once, with each line of Python counted as one number.

    A pass over a history shows in one or the other, whether numpy or a loop makes it.
    """
    was_tracing = tracemalloc.is_tracing()
    tracemalloc.start()
    tracemalloc.reset_peak()
    held = tracemalloc.get_traced_memory()[0]
    try:
        lines = lines_of(action)
    finally:
        peak = tracemalloc.get_traced_memory()[1]
        if not was_tracing:
            tracemalloc.stop()
    return peak - held + _BYTES_A_LINE * lines
