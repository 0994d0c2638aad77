"""Responses drawn from a model's probabilities."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from simstudy.arrays import MISSING, Floats, Responses
from simstudy.model.abilities import Samples
from simstudy.model.bound import BoundModel, Part, table_pieces
from simstudy.traits.distribution import trait_family


@dataclass(frozen=True)
class Testlets:
    """Within a testlet, each of a person's theta traits is shifted by a normal effect."""

    sd: float
    labels: tuple[int, ...]
    """Each item's testlet, or 0 if it stands alone."""


def draw_responses(
    bound_model: BoundModel, values: Floats, theta: Floats, rng: Generator, testlets: Testlets | None = None
) -> Responses:
    responses = np.empty((len(theta), len(bound_model.items)), np.int32)
    uniforms = rng.random((len(bound_model.items), len(theta)))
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
                within = Part(part.subset(np.flatnonzero(rows)), part.items[rows], slice(None), part.model)
                _draw_part(within, part.of(values)[rows].ravel(), shifted, uniforms, rng, responses)
    return responses


def draw_like(
    responses: Responses, bound_model: BoundModel, values: Floats, rng: Generator, theta: Floats | None = None
) -> Responses:
    """Draw data with the gaps of `responses`. Without `theta` the persons are new ones from the fitted population."""
    if theta is None:
        theta = bound_model.distribution.draw(values[bound_model.trait_span], rng, len(responses))
    return np.where(responses == MISSING, MISSING, draw_responses(bound_model, values, theta, rng))


def _draw_part(
    part: Part, values: Floats, theta: Floats, uniforms: Floats, rng: Generator, responses: Responses
) -> None:
    if isinstance(part.item_set, Samples):
        responses[:, part.items] = part.item_set.sample(part.of(values), theta.T, rng).T
        return
    for persons, table in table_pieces(part, values, theta.T):
        remaining = uniforms[part.items, persons]
        chosen = np.zeros(remaining.shape, np.int32)
        for category in range(part.item_set.categories - 1):
            remaining -= table[:, category]
            chosen += remaining >= 0
        responses[persons, part.items] = chosen.T
