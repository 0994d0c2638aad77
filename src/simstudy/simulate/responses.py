"""Responses drawn from a model's probabilities."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from simstudy.arrays import MISSING, Floats, Responses
from simstudy.model.form import Form, Part, Span, table_pieces


@dataclass(frozen=True)
class Testlets:
    """Within a testlet, each of a person's theta traits is shifted by a normal effect."""

    sd: float
    labels: tuple[int, ...]
    """Each item's testlet, or 0 if it stands alone."""


def draw_responses(
    form: Form, values: Floats, theta: Floats, rng: Generator, testlets: Testlets | None = None
) -> Responses:
    responses = np.empty((len(theta), len(form.items)), np.int32)
    uniforms = rng.random((len(form.items), len(theta)))
    if testlets is None:
        for part in form.parts:
            _draw_part(part, values, theta, uniforms, rng, responses)
        return responses
    labels, sd = np.array(testlets.labels), testlets.sd * np.char.startswith(form.model.traits, "theta")
    for label in np.unique(labels):
        shifted = theta + sd * rng.standard_normal(theta.shape) if label else theta
        for part in form.parts:
            if (rows := labels[part.items] == label).any():
                numbers = part.items[rows]
                block = form.item_models[numbers[0]].block([form.items[number] for number in numbers])
                own = part.of(values)[rows].ravel()
                _draw_part(Span(block, numbers, slice(None)), own, shifted, uniforms, rng, responses)
    return responses


def draw_like(
    responses: Responses, form: Form, values: Floats, rng: Generator, theta: Floats | None = None
) -> Responses:
    """Draw data with the gaps of `responses`. Without `theta` the persons are new ones from the fitted population."""
    if theta is None:
        standard = rng.standard_normal((form.population.traits, len(responses)))
        theta = form.population.place(values[form.moments], standard).T
    return np.where(responses == MISSING, MISSING, draw_responses(form, values, theta, rng))


def _draw_part(
    part: Part, values: Floats, theta: Floats, uniforms: Floats, rng: Generator, responses: Responses
) -> None:
    sampled = part.block.sample(part.of(values), theta.T, rng)
    if sampled is not None:
        responses[:, part.items] = sampled.T
        return
    for persons, table in table_pieces(part, values, theta.T):
        remaining = uniforms[part.items, persons]
        chosen = np.zeros(remaining.shape, np.int32)
        for category in range(part.block.categories - 1):
            remaining -= table[:, category]
            chosen += remaining >= 0
        responses[persons, part.items] = chosen.T
