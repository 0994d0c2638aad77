"""Responses drawn from a model's probabilities."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from simstudy.arrays import MISSING, Floats, Responses
from simstudy.model.bound import BoundModel, Part, Span, table_pieces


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
    labels, sd = np.array(testlets.labels), testlets.sd * np.char.startswith(bound_model.model.traits, "theta")
    for label in np.unique(labels):
        shifted = theta + sd * rng.standard_normal(theta.shape) if label else theta
        for part in bound_model.parts:
            if (rows := labels[part.items] == label).any():
                numbers = part.items[rows]
                item_set = bound_model.item_models[numbers[0]].item_set(
                    [bound_model.items[number] for number in numbers]
                )
                own = part.of(values)[rows].ravel()
                _draw_part(Span(item_set, numbers, slice(None)), own, shifted, uniforms, rng, responses)
    return responses


def draw_like(
    responses: Responses, bound_model: BoundModel, values: Floats, rng: Generator, theta: Floats | None = None
) -> Responses:
    """Draw data with the gaps of `responses`. Without `theta` the persons are new ones from the fitted population."""
    if theta is None:
        standard = rng.standard_normal((bound_model.population.traits, len(responses)))
        theta = bound_model.population.place(values[bound_model.moments], standard).T
    return np.where(responses == MISSING, MISSING, draw_responses(bound_model, values, theta, rng))


def _draw_part(
    part: Part, values: Floats, theta: Floats, uniforms: Floats, rng: Generator, responses: Responses
) -> None:
    sampled = part.item_set.sample(part.of(values), theta.T, rng)
    if sampled is not None:
        responses[:, part.items] = sampled.T
        return
    for persons, table in table_pieces(part, values, theta.T):
        remaining = uniforms[part.items, persons]
        chosen = np.zeros(remaining.shape, np.int32)
        for category in range(part.item_set.categories - 1):
            remaining -= table[:, category]
            chosen += remaining >= 0
        responses[persons, part.items] = chosen.T
