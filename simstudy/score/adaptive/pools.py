"""The part of the bank from which each item of a test should come."""

from collections.abc import Iterator

import numpy as np

from simstudy.arrays import Bools
from simstudy.score.adaptive.rules import AdaptiveTest
from simstudy.score.adaptive.selection import Bar, slopes_and_locations
from simstudy.score.tabulated import TabulatedItems


class Pools:
    """Content areas take turns by their shares. Strata follow each other from the lowest slopes to the highest.

    Each area is cut into strata by itself, so that every stratum has items of every area (Yi and Chang, 2003).
    """

    def __init__(self, test: AdaptiveTest, bank: TabulatedItems, members: Bools) -> None:
        """`members` has the items of each area."""
        self.whole_bank = np.ones(len(bank.bound_model.items), bool)
        self.length = test.max_items or len(self.whole_bank)
        self._areas = members if test.areas else self.whole_bank[None]
        self._order = test.area_order(self.length) if test.areas else np.zeros(self.length, int)
        self._strata = test.strata if test.select == "a-stratified" else 0
        self._stratum = np.zeros(len(self.whole_bank), int)
        if self._strata:
            by_slope = np.argsort(slopes_and_locations(bank)[0], kind="stable")
            for area in self._areas:
                self._stratum[by_slope[area[by_slope]]] = np.arange(area.sum()) * self._strata // area.sum()

    def area(self, step: int) -> Bools:
        return self._areas[self._order[step]]

    def in_turn(self, step: int) -> Iterator[tuple[Bools, Bar]]:
        """Yield the items to choose from with the highest bar to ignore, and then wider choices for who found none."""
        area = self.area(step)
        if self._strata:
            yield area & (self._stratum == step * self._strata // self.length), Bar.NONE
        yield area, Bar.NONE
        yield area, Bar.EXPOSURE
        if len(self._areas) > 1:
            yield self.whole_bank, Bar.NONE
            yield self.whole_bank, Bar.EXPOSURE
