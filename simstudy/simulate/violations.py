"""Ways in which persons depart from any model: careless answers, omissions, and running out of time."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

from simstudy.arrays import MISSING, Bools, Floats, Responses
from simstudy.model.items import Item
from simstudy.settings import REQUIRED, Choice, ListOf, Number, changed_settings, setting
from simstudy.simulate.uniforms import Uniforms
from simstudy.sparse import SparseResponses, Stored, some_rows_at_a_time

SHARE = Number(0, 1)
LOG_ODDS = Number(-10, 10)


def chances(rate: float, slope: float, trait: Floats) -> Floats:
    """Return logistic(c + slope * trait) for each person, with the c that makes their mean `rate`."""
    if not slope or rate in (0, 1):
        return np.full(len(trait), rate)
    from scipy.optimize import brentq
    from scipy.special import expit

    reach = 40 + abs(slope) * np.abs(trait).max()
    return expit(brentq(lambda c: expit(c + slope * trait).mean() - rate, -reach, reach) + slope * trait)


def omit_at_random(responses: Stored, rates: Floats, rng: Generator) -> None:
    """Omit each response with its person's rate. Every item has a random number, whether or not it was given."""
    if isinstance(responses, SparseResponses):
        uniforms = Uniforms(rng, *responses.shape, is_sparse=True).at(np.arange(len(responses)), responses.items)
        responses.categories[uniforms < rates[:, None]] = MISSING
        return
    first = 0
    for rows in some_rows_at_a_time(responses):
        rows[rng.random(rows.shape) < rates[first : first + len(rows), None]] = MISSING
        first += len(rows)


@dataclass(frozen=True)
class ShareOfPersons:
    """A share of the persons, which leans to high values of the standardised first trait if `slope` is positive."""

    persons: float = setting(REQUIRED, SHARE, "The share of persons.")
    slope: float = setting(0.0, LOG_ODDS, "The change in the log odds of being one, for each SD of the first trait.")

    def choose(self, trait: Floats, rng: Generator) -> Bools:
        return rng.random(len(trait)) < chances(self.persons, self.slope, trait)


@dataclass(frozen=True)
class NotReached(ShareOfPersons):
    """Each stops at an item drawn evenly from the last share `items` of those that they were given."""

    items: float = setting(
        0.5, SHARE, "Each stops at an item drawn evenly from this last share of their booklet, and the rest is missing."
    )

    def apply(self, responses: Responses, trait: Floats, rng: Generator) -> None:
        stopping = self.choose(trait, rng)
        left = np.cumsum(responses[stopping, ::-1] != MISSING, axis=1, dtype=np.int16)[:, ::-1]
        lost = rng.integers(np.maximum(np.rint(self.items * left[:, :1]).astype(int), 1)) + 1
        responses[stopping] = np.where(left <= lost, MISSING, responses[stopping])


@dataclass(frozen=True)
class Careless(ShareOfPersons):
    """Each answers an item without regard to it with the chance `items`."""

    items: float = setting(1.0, SHARE, "The chance that they ignore each item.")
    style: str = setting(
        "random", Choice(("random", "straight")), "They answer at `random`, or `straight` with one category throughout."
    )
    right: float | None = setting(
        None,
        SHARE,
        "Their chance of being right on a right-or-wrong item.",
        default_text="1 / options, or 1 / 2 if the model has no options",
    )

    def apply(self, responses: Responses, items: tuple[Item, ...], trait: Floats, rng: Generator) -> Bools:
        """Return which responses are careless. An item that a person was not given stays missing."""
        persons, careless = np.flatnonzero(self.choose(trait, rng)), np.zeros(responses.shape, bool)
        habits = rng.random(len(persons))
        for number, item in enumerate(items):
            places = habits if self.style == "straight" else rng.random(len(persons))
            blind = item.format.guess(item, places, self.right)
            affected = (rng.random(len(persons)) < self.items) & (responses[persons, number] != MISSING)
            responses[persons[affected], number] = blind[affected]
            careless[persons[affected], number] = True
        return careless


@dataclass(frozen=True)
class OmissionsByResponse:
    """The chance that a response is omitted depends on what it would have been, so it is not missing at random."""

    wrong: float | None = setting(None, SHARE, "The chance of omitting a wrong answer, or an item's lowest score.")
    right: float | None = setting(
        None, SHARE, "The chance for a right answer, or the highest score. Between the two it is linear in the score."
    )
    by_category: tuple[float, ...] = setting(
        (), ListOf(SHARE), "A list with the chance for each category, in place of those two."
    )

    def objection(self, item: Item) -> str | None:
        if self.by_category and len(self.by_category) != item.categories:
            return f"has {len(self.by_category)} chances, but some items have {item.categories} categories"
        if not self.by_category and not item.format.has_summed_score(item):
            return "needs items with right answers or ordered scores. Give a key, or use by_category"
        return None

    def rates(self, item: Item) -> Floats:
        """Return the chance for each category."""
        if self.wrong is None or self.right is None:
            return np.array(self.by_category)
        credit = item.credit()
        return np.interp(credit, [credit.min(), credit.max()], [self.wrong, self.right])

    def apply(self, responses: Responses, items: tuple[Item, ...], rng: Generator) -> None:
        rates = {item: self.rates(item) for item in set(items)}
        for item, column in zip(items, responses.T, strict=True):
            # A response that is missing already stays so, whichever rate its code picks.
            column[rng.random(len(column)) < rates[item][column]] = MISSING

    def content(self) -> dict[str, Any]:
        return changed_settings(self)
