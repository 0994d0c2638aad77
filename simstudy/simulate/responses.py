"""Responses drawn from a model's probabilities."""

from dataclasses import dataclass

import numpy as np
from numpy.random import PCG64, Generator
from numpy.typing import DTypeLike

from simstudy.arrays import MISSING, Floats, Ints, Responses
from simstudy.model.abilities import Samples
from simstudy.model.bound import BoundModel, Part, table_pieces
from simstudy.traits.distribution import trait_family

UNIFORMS_AT_ONCE = 4_000_000


@dataclass(frozen=True)
class Testlets:
    """Within a testlet, each of a person's theta traits is shifted by a normal effect."""

    sd: float
    labels: tuple[int, ...]
    """Each item's testlet, or 0 if it stands alone."""


class Uniforms:
    """The numbers of `rng.random((items, persons))`. If they are many, only those of a few items are held at a time."""

    def __init__(self, rng: Generator, persons: int, items: int) -> None:
        self._persons, self._all = persons, None
        self.items_at_once = max(UNIFORMS_AT_ONCE // persons, 1)
        if items <= self.items_at_once:
            self._all = rng.random((items, persons))
        else:
            assert isinstance(rng.bit_generator, PCG64)
            self._start = rng.bit_generator.state
            # Each uniform takes one step. Advancing would also drop the unused half of a step of earlier integers.
            advanced = rng.bit_generator.advance(items * persons).state
            advanced["has_uint32"], advanced["uinteger"] = self._start["has_uint32"], self._start["uinteger"]
            rng.bit_generator.state = advanced

    def of(self, items: Ints) -> Floats:
        """Return a new array with a row for each of `items`."""
        if self._all is not None:
            return self._all[items]
        uniforms, bits = np.empty((len(items), self._persons)), PCG64(0)
        for item, row in zip(items.tolist(), uniforms, strict=True):
            bits.state = self._start
            Generator(bits.advance(item * self._persons)).random(out=row)
        return uniforms


def draw_responses(
    bound_model: BoundModel,
    values: Floats,
    theta: Floats,
    rng: Generator,
    testlets: Testlets | None = None,
    dtype: DTypeLike = np.int32,
) -> Responses:
    shape = len(theta), len(bound_model.items)
    responses, uniforms = np.empty(shape, dtype), Uniforms(rng, *shape)
    if testlets is None:
        for part in bound_model.parts:
            _draw_part(part, values, theta, uniforms, rng, responses)
        return responses
    labels = np.array(testlets.labels)
    traits = bound_model.model.traits
    sd = testlets.sd * np.array([trait_family(trait) == trait_family(traits[0]) for trait in traits])
    for label in np.unique(labels):
        shifted = theta + sd * rng.standard_normal(theta.shape) if label else theta
        for part in bound_model.parts:
            if (rows := labels[part.items] == label).any():
                _draw_part(*_some_of(part, values, np.flatnonzero(rows)), shifted, uniforms, rng, responses)
    return responses


def draw_like(
    responses: Responses, bound_model: BoundModel, values: Floats, rng: Generator, theta: Floats | None = None
) -> Responses:
    """Draw data with the gaps of `responses`. Without `theta` the persons are new ones from the fitted population."""
    if theta is None:
        theta = bound_model.distribution.draw(values[bound_model.trait_span], rng, len(responses))
    return np.where(responses == MISSING, MISSING, draw_responses(bound_model, values, theta, rng))


def _draw_part(
    part: Part, values: Floats, theta: Floats, uniforms: Uniforms, rng: Generator, responses: Responses
) -> None:
    if isinstance(part.item_set, Samples):
        responses[:, part.items] = part.item_set.sample(part.of(values), theta.T, rng).T
        return
    if len(part.items) > uniforms.items_at_once:
        for first in range(0, len(part.items), uniforms.items_at_once):
            rows = np.arange(len(part.items))[first : first + uniforms.items_at_once]
            _draw_part(*_some_of(part, values, rows), theta, uniforms, rng, responses)
        return
    remaining = uniforms.of(part.items)
    chosen = np.zeros(remaining.shape, np.min_scalar_type(part.item_set.categories))
    for persons, table in table_pieces(part, values, theta.T):
        for category in range(part.item_set.categories - 1):
            remaining[:, persons] -= table[:, category]
            chosen[:, persons] += remaining[:, persons] >= 0
    responses[:, part.items] = chosen.T


def _some_of(part: Part, values: Floats, rows: Ints) -> tuple[Part, Floats]:
    """Return some of a part's items as a part of their own, with their values."""
    return Part(part.subset(rows), part.items[rows], slice(None), part.model), part.of(values)[rows].ravel()
