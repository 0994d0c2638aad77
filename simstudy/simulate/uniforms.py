"""The uniform number behind each response, which is the same whichever other responses are drawn."""

from functools import cached_property

import numpy as np
from numpy.random import PCG64, Generator

from simstudy.arrays import Floats, Ints
from simstudy.simulate.draw_kernels import repeat_leap, uniforms_at

UNIFORMS_AT_ONCE = 4_000_000
PCG64_MULTIPLIER = 0x2360ED051FC65DA44385DF649FCCF645


class Uniforms:
    """The numbers of `rng.random((rows, columns))`. If they are many, only those that are asked for are made."""

    def __init__(self, rng: Generator, rows: int, columns: int, is_sparse: bool = False) -> None:
        self._rows, self._columns, self._all = rows, columns, None
        self.rows_at_once = max(UNIFORMS_AT_ONCE // columns, 1)
        if rows <= self.rows_at_once and not is_sparse:
            self._all = rng.random((rows, columns))
        else:
            assert isinstance(rng.bit_generator, PCG64)
            self._start = rng.bit_generator.state
            # Each uniform takes one step. Advancing would also drop the unused half of a step of earlier integers.
            advanced = rng.bit_generator.advance(rows * columns).state
            advanced["has_uint32"], advanced["uinteger"] = self._start["has_uint32"], self._start["uinteger"]
            rng.bit_generator.state = advanced

    def of(self, rows: Ints) -> Floats:
        """Return whole rows, which are in rising order."""
        if self._all is not None:
            return self._all if len(rows) == self._rows else self._all[rows]
        uniforms, bits = np.empty((len(rows), self._columns)), PCG64(0)
        for row, numbers in zip(rows.tolist(), uniforms, strict=True):
            bits.state = self._start
            Generator(bits.advance(row * self._columns)).random(out=numbers)
        return uniforms

    def at(self, rows: Ints, columns: Ints) -> Floats:
        """Return some of those that are sparse. `columns` has a row for each of `rows`, or one for all."""
        uniforms = np.empty((len(rows), columns.shape[1]))
        uniforms_at(*self._leaps, rows, columns, uniforms)
        return uniforms

    @cached_property
    def _leaps(self) -> tuple[Ints, Ints, Ints]:
        """The generator's state, the leaps over 1, 2, ... rows, and those over 1, 2, ... columns."""
        by_row, by_column = (np.empty((count, 4), np.uint64) for count in (self._rows, self._columns))
        by_column[0] = _words(PCG64_MULTIPLIER, self._start["state"]["inc"])
        repeat_leap(by_column)
        by_row[0] = by_column[-1]
        repeat_leap(by_row)
        return _words(self._start["state"]["state"]), by_row, by_column


def _words(*numbers: int) -> Ints:
    return np.array([word for number in numbers for word in divmod(number, 2**64)], np.uint64)
