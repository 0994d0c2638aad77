"""The CPU time that a fit takes."""

import os
import time
from functools import cache
from itertools import pairwise

LONGEST_USEFUL_TICK = 0.0005

_left_out = 0.0


def cpu_seconds() -> float:
    """Return a reading of the clock by which fits are timed."""
    return _reading() - _left_out


def set_back(seconds: float) -> None:
    """Return the clock to an earlier reading, so that the time since then counts for no fit."""
    global _left_out
    _left_out = _reading() - seconds


def _reading() -> float:
    """The seconds of an outside program count too.

    The CPU clock of Windows ticks every 15.6 ms, which is longer than many fits, and leaves out other programs.
    With such a clock the time that passes stands in, as a fit keeps one core busy.
    """
    if _tick() > LONGEST_USEFUL_TICK:
        return time.perf_counter()
    return time.thread_time() + sum(os.times()[2:4])


@cache
def _tick() -> float:
    """Measured, since the resolution that Windows states is that of its unit, 100 ns."""
    readings = [time.thread_time()]
    while len(readings) < 4:
        if (now := time.thread_time()) != readings[-1]:
            readings.append(now)
    return min(later - earlier for earlier, later in pairwise(readings))
