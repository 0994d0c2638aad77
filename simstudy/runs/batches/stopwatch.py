"""Time the fits of one process, leaving out the compiling and loading of code, and show its supervisor where it is."""

import sys
import time
from pathlib import Path
from typing import Any

import locket

from simstudy.compiled.numba_private import around_compiling
from simstudy.runs.replicate.clock import cpu_seconds, set_back

POSITION, COMPILING, IMPORTS = range(3)
"""The slots of the array that a process shares with its supervisor."""
BETWEEN_FITS = -1


class Stopwatch:
    def __init__(self, shared: Any, lock: Path) -> None:
        self._shared, self._lock = shared, locket.lock_file(lock)
        self._started = self._paused = self._cpu_at_pause = 0.0

    def install(self) -> None:
        around_compiling(self._pause, self._resume)
        sys.meta_path.insert(0, self)

    def start(self, position: int) -> None:
        self._shared[POSITION] = position
        self._started = time.perf_counter()

    def stop(self) -> float:
        self._shared[POSITION] = BETWEEN_FITS
        return time.perf_counter() - self._started

    def _pause(self) -> None:
        """One process compiles a kernel while the others wait, and they then find it in the cache."""
        self._shared[COMPILING] += 1
        if self._shared[COMPILING] == 1:
            self._paused, self._cpu_at_pause = time.perf_counter(), cpu_seconds()
            self._lock.acquire()

    def _resume(self) -> None:
        if self._shared[COMPILING] == 1:
            self._lock.release()
            self._started += time.perf_counter() - self._paused
            set_back(self._cpu_at_pause)
        self._shared[COMPILING] -= 1

    def find_spec(self, *_: Any, **__: Any) -> None:
        """Count each import, and leave finding it to the usual finders."""
        self._shared[IMPORTS] += 1
