"""Responses drawn from a model's probabilities."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.random import Generator
from numpy.typing import DTypeLike

from simstudy.arrays import MISSING, Floats, Ints, Responses
from simstudy.model.abilities import Samples
from simstudy.model.bound import BoundModel, Part, table_pieces
from simstudy.model.contract import ItemModel
from simstudy.model.item_set import ItemSet
from simstudy.model.items import Item
from simstudy.simulate.booklets import Assignment
from simstudy.simulate.draw_kernels import choose_categories
from simstudy.simulate.uniforms import Uniforms
from simstudy.traits.distribution import trait_family

RESPONSES_A_SET = 4000
"""To begin on a set of items takes as long as to draw this many responses."""


@dataclass(frozen=True)
class Testlets:
    """Within a testlet, each of a person's theta traits is shifted by a normal effect."""

    sd: float
    labels: tuple[int, ...]
    """Each item's testlet, or 0 if it stands alone."""


def draw_responses(
    bound_model: BoundModel,
    values: Floats,
    theta: Floats,
    rng: Generator,
    testlets: Testlets | None = None,
    dtype: DTypeLike = np.int32,
    assignment: Assignment | None = None,
) -> Responses:
    """What the `assignment` leaves out is missing. It changes none of the other responses."""
    shape = len(theta), len(bound_model.items)
    # An item set that samples by itself takes random numbers for everyone.
    samples = any(isinstance(part.item_set, Samples) for part in bound_model.parts)
    sparse = assignment if assignment and not samples and _is_sparse(assignment, *shape) else None
    responses = np.full(shape, MISSING, dtype) if sparse else np.empty(shape, dtype)
    uniforms, everyone = Uniforms(rng, *shape, is_sparse=sparse is not None), np.arange(len(theta))
    for part, its_values, traits in _parts_with_traits(bound_model, values, theta, rng, testlets):
        if isinstance(part.item_set, Samples):
            responses[:, part.items] = part.item_set.sample(part.of(its_values), traits.T, rng).T
        elif sparse:
            for rows, persons in sparse.among(part.items):
                _draw_part(*_some_of(part, its_values, rows), traits[persons], persons, uniforms, responses)
        else:
            _draw_part(part, its_values, traits, everyone, uniforms, responses)
    if assignment and not sparse:
        assignment.blank(responses)
    return responses


def _is_sparse(assignment: Assignment, persons: int, items: int) -> bool:
    """Whether to draw set by set costs less than to draw every response."""
    return 2 * assignment.responses + RESPONSES_A_SET * len(assignment.takers) < persons * items


def _parts_with_traits(
    bound_model: BoundModel, values: Floats, theta: Floats, rng: Generator, testlets: Testlets | None
) -> Iterator[tuple[Part, Floats, Floats]]:
    """Yield items that are answered with the same traits, then their values and those traits."""
    if testlets is None:
        yield from ((part, values, theta) for part in bound_model.parts)
        return
    labels = np.array(testlets.labels)
    traits = bound_model.model.traits
    sd = testlets.sd * np.array([trait_family(trait) == trait_family(traits[0]) for trait in traits])
    for label in np.unique(labels):
        shifted = theta + sd * rng.standard_normal(theta.shape) if label else theta
        for part in bound_model.parts:
            if (rows := labels[part.items] == label).any():
                yield *_some_of(part, values, np.flatnonzero(rows)), shifted


def draw_like(
    responses: Responses, bound_model: BoundModel, values: Floats, rng: Generator, theta: Floats | None = None
) -> Responses:
    """Draw data with the gaps of `responses`. Without `theta` the persons are new ones from the fitted population."""
    if theta is None:
        theta = bound_model.distribution.draw(values[bound_model.trait_span], rng, len(responses))
    return np.where(responses == MISSING, MISSING, draw_responses(bound_model, values, theta, rng))


def _draw_part(
    part: Part, values: Floats, theta: Floats, persons: Ints, uniforms: Uniforms, responses: Responses
) -> None:
    """`theta` has a row for each of the `persons`."""
    if len(part.items) > uniforms.items_at_once:
        for first in range(0, len(part.items), uniforms.items_at_once):
            rows = np.arange(len(part.items))[first : first + uniforms.items_at_once]
            _draw_part(*_some_of(part, values, rows), theta, persons, uniforms, responses)
        return
    numbers = uniforms.of(part.items, persons)
    for points, table in table_pieces(part, values, theta.T):
        choose_categories(np.ascontiguousarray(table), numbers, points.start, persons, part.items, responses)


def _some_of(part: Part, values: Floats, rows: Ints) -> tuple[Part, Floats]:
    """Return some of a part's items as a part of their own, with their values."""
    item_set = _item_set(part.model, tuple(part.item_set.items[row] for row in rows.tolist()))
    return Part(item_set, part.items[rows], slice(None), part.model), part.of(values)[rows].ravel()


@lru_cache(maxsize=64)
def _item_set(model: ItemModel, items: tuple[Item, ...]) -> ItemSet:
    return model.item_set(items)
