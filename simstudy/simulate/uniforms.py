"""The uniform number behind each response, which is the same whichever other responses are drawn."""

from functools import cached_property

import numpy as np
from numpy.random import PCG64, Generator

from simstudy.arrays import Floats, Ints
from simstudy.simulate.draw_kernels import repeat_leap, uniforms_at

UNIFORMS_AT_ONCE = 4_000_000
PCG64_MULTIPLIER = 0x2360ED051FC65DA44385DF649FCCF645


class Uniforms:
    """The numbers of `rng.random((items, persons))`. If they are many, only those that are asked for are made."""

    def __init__(self, rng: Generator, persons: int, items: int, is_sparse: bool = False) -> None:
        self._persons, self._items, self._all = persons, items, None
        self.items_at_once = max(UNIFORMS_AT_ONCE // persons, 1)
        if items <= self.items_at_once and not is_sparse:
            self._all = rng.random((items, persons))
        else:
            assert isinstance(rng.bit_generator, PCG64)
            self._start = rng.bit_generator.state
            # Each uniform takes one step. Advancing would also drop the unused half of a step of earlier integers.
            advanced = rng.bit_generator.advance(items * persons).state
            advanced["has_uint32"], advanced["uinteger"] = self._start["has_uint32"], self._start["uinteger"]
            rng.bit_generator.state = advanced

    def of(self, items: Ints, persons: Ints) -> Floats:
        """Return a row for each of `items` and a column for each of `persons`. Both are in rising order."""
        is_everyone = len(persons) == self._persons
        if self._all is not None:
            rows = self._all if len(items) == self._items else self._all[items]
            return rows if is_everyone else rows.take(persons, axis=1)
        uniforms = np.empty((len(items), len(persons)))
        if not is_everyone:
            uniforms_at(*self._leaps, items, persons, uniforms)
            return uniforms
        bits = PCG64(0)
        for item, row in zip(items.tolist(), uniforms, strict=True):
            bits.state = self._start
            Generator(bits.advance(item * self._persons)).random(out=row)
        return uniforms

    @cached_property
    def _leaps(self) -> tuple[Ints, Ints, Ints]:
        """The generator's state, the leaps over 1, 2, ... items, and those over 1, 2, ... persons."""
        by_item, by_person = (np.empty((count, 4), np.uint64) for count in (self._items, self._persons))
        by_person[0] = _words(PCG64_MULTIPLIER, self._start["state"]["inc"])
        repeat_leap(by_person)
        by_item[0] = by_person[-1]
        repeat_leap(by_item)
        return _words(self._start["state"]["state"]), by_item, by_person


def _words(*numbers: int) -> Ints:
    return np.array([word for number in numbers for word in divmod(number, 2**64)], np.uint64)
