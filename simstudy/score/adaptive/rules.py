"""The rules of an adaptive test: how it selects items, limits their use and stops."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from simstudy.arrays import Bools, Floats, Ints
from simstudy.errors import InputError
from simstudy.selection import ItemSelection
from simstudy.settings import Choice, ListOf, Number, Whole, setting

SELECTIONS = ("information", "kl", "a-stratified", "random", "in-order")
LONGEST = 5_000


class Criterion(ABC):
    """A way to select items that comes from outside the library."""

    @abstractmethod
    def merits(self, theta: Floats, offered: Mapping[str, Callable[[], Any]], rng: Generator, items: int) -> Floats:
        """Return how good each item would be for each person, shaped (persons, items)."""

    @abstractmethod
    def content(self) -> dict[str, Any]: ...


class Area(NamedTuple):
    """A part of the bank, and the share of every test that it should fill."""

    name: str
    items: ItemSelection
    share: float


@dataclass(frozen=True)
class AdaptiveTest:
    """A test ends at `max_items`, or once it has `min_items` and meets `se` or `cut`."""

    select: str | Criterion = setting(
        "information", Choice(SELECTIONS), "How the next item is chosen. It may also be a function of your own."
    )
    max_items: int | None = setting(None, Whole(1, LONGEST), "The longest test. By default it may use the whole bank.")
    min_items: int = setting(1, Whole(1, LONGEST), "The shortest test.")
    se: float | None = setting(None, Number(0.01, 10), "A test ends once the score's standard error is below this.")
    cut: tuple[float, ...] = setting((), ListOf(Number(-20, 20)), "A test ends once the score's interval holds no cut.")
    confidence: float = setting(0.95, Number(0.5, 0.9999), "The level of the interval that is compared with `cut`.")
    start: float | None = setting(
        None, Number(-6, 6), "The trait for which the first item is chosen. By default it is the population's mean."
    )
    strata: int = setting(4, Whole(2, 100), "The number of strata under `a-stratified`.")
    randomesque: int = setting(1, Whole(1, 100), "Each item is drawn at random from this many best ones.")
    max_exposure: float | None = setting(
        None, Number(0.01, 1), "The largest share of persons who should see an item, by Sympson and Hetter's method."
    )
    areas: tuple[Area, ...] = ()

    @property
    def varies_in_length(self) -> bool:
        return self.se is not None or bool(self.cut)

    def content(self) -> dict[str, Any]:
        """Return the settings that take effect."""
        found = {key: value for key, value in vars(self).items() if value not in (None, ()) and key != "areas"}
        if isinstance(self.select, Criterion):
            found["select"] = self.select.content()
        if self.areas:
            found["content"] = [area._asdict() | {"items": area.items.content()} for area in self.areas]
        return {key: value for key, value in found.items() if key not in self.idle_settings()}

    def idle_settings(self) -> dict[str, str]:
        """Return the settings that the others leave without effect, each with the reason."""
        idle = {}
        if not self.cut:
            idle["confidence"] = "applies only with cut"
        if not self.varies_in_length:
            idle["min_items"] = "applies only with se or cut"
        if self.select != "a-stratified":
            idle["strata"] = "applies only with select: a-stratified"
        if self.select == "random":
            idle["randomesque"] = "does not apply with select: random"
        if self.select in ("random", "in-order"):
            idle["start"] = f"does not apply with select: {self.select}"
        return idle

    def may_stop(self, theta: Floats, se: Floats) -> Bools:
        """Return who meets `se` or `cut`. A score with no standard error meets neither."""
        met = se < (self.se or 0)
        if self.cut:
            nearest = np.abs(theta[:, None] - self.cut).min(axis=1)
            met |= nearest > NormalDist().inv_cdf((1 + self.confidence) / 2) * se
        return met

    def area_order(self, length: int) -> Ints:
        """Return the area of each item of a test: the one furthest below its share (Kingsbury and Zara, 1989)."""
        shares, counts = np.array([area.share for area in self.areas]), np.zeros(len(self.areas))
        order = np.empty(length, int)
        for step in range(length):
            order[step] = np.argmax((shares * (step + 1) - counts).round(9))
            counts[order[step]] += 1
        return order

    def area_members(self, items: int | Sequence[str]) -> Bools:
        """Return which items each area has, shaped (areas, items), for a bank of this size or with these names."""
        members = np.zeros((len(self.areas), items if isinstance(items, int) else len(items)), bool)
        for row, area in zip(members, self.areas, strict=True):
            row[list(area.items.numbers(items))] = True
        return members

    def check(self, items: int | Sequence[str]) -> None:
        """Refuse rules that contradict each other, or that a bank of this size or with these names cannot meet."""
        members = self.area_members(items)
        bank = members.shape[1]
        if self.max_items is None and not self.varies_in_length:
            raise InputError("an adaptive test needs a rule to stop by. Set max_items, se or cut.")
        if self.max_items is None and (self.areas or self.select == "a-stratified"):
            raise InputError(f"{'content' if self.areas else 'a-stratified'} needs max_items, to plan a test. Set it.")
        if self.max_items and self.min_items > self.max_items:
            raise InputError(f"min_items is {self.min_items}, but max_items is {self.max_items}. Make them agree.")
        for name, length in (("max_items", self.max_items or 0), ("min_items", self.min_items)):
            if length > bank:
                raise InputError(
                    f"the bank would run out: it has {bank} items, and {name} is {length}. "
                    "Use a larger bank or a shorter test."
                )
        longest = self.max_items or bank
        if self.select == "a-stratified" and self.strata > longest:
            raise InputError(f"a test of {longest} items cannot pass through {self.strata} strata. Use fewer strata.")
        shortest = self.min_items if self.varies_in_length else longest
        self._check_exposure("the bank", bank, shortest)
        if self.areas:
            self._check_areas(members, shortest, longest)

    def _check_areas(self, members: Bools, shortest: int, longest: int) -> None:
        for item in np.flatnonzero(members.sum(axis=0) != 1):
            where = "more than one area" if members[:, item].any() else "no area"
            raise InputError(f"item {item + 1} is in {where} of content. Put each item in one.")
        order = self.area_order(longest)
        for number, (area, size) in enumerate(zip(self.areas, members.sum(axis=1), strict=True)):
            if (quota := (order == number).sum()) > size:
                raise InputError(
                    f"the quota of {area.name} cannot be met: a test of {longest} items needs {quota} from it, and it "
                    f"has {size}. Lower its share or max_items, or give it more items."
                )
            self._check_exposure(area.name, size, (order[:shortest] == number).sum())

    def _check_exposure(self, pool: str, items: int, used: int) -> None:
        if self.max_exposure and self.max_exposure < 1 and self.max_exposure * items <= used:
            raise InputError(
                f"max_exposure cannot be {self.max_exposure:g}: everyone sees at least {used} of the {items} items in "
                f"{pool}, so the mean exposure is at least {used / items:.3g}. Raise it, or use more items."
            )
