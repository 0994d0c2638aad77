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
from simstudy.sparse import Stored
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
) -> Responses:
    responses = np.empty((len(theta), len(bound_model.items)), dtype)
    uniforms = Uniforms(rng, *responses.shape[::-1])
    for part, its_values, traits in _parts_with_traits(bound_model, values, theta, rng, testlets):
        if isinstance(part.item_set, Samples):
            responses[:, part.items] = part.item_set.sample(part.of(its_values), traits.T, rng).T
        elif len(part.items) <= uniforms.rows_at_once:
            _choose(part, its_values, traits, uniforms.of(part.items), part.items, responses)
        else:
            for first in range(0, len(part.items), uniforms.rows_at_once):
                some, their_values = _some_of(
                    part, its_values, np.arange(len(part.items))[first:][: uniforms.rows_at_once]
                )
                _choose(some, their_values, traits, uniforms.of(some.items), some.items, responses)
    return responses


def draw_assigned(
    assignment: Assignment,
    bound_model: BoundModel,
    values: Floats,
    theta: Floats,
    rng: Generator,
    testlets: Testlets | None,
    dtype: DTypeLike,
) -> Stored:
    """Return the responses of `draw_responses` that the `assignment` keeps. If they are few, no others are drawn."""
    persons, items = len(theta), len(bound_model.items)
    if samples_everyone(bound_model) or not _is_sparse(assignment, persons, items):
        responses = draw_responses(bound_model, values, theta, rng, testlets, dtype)
        assignment.blank(responses)
        return responses
    uniforms, by_item = Uniforms(rng, items, persons, is_sparse=True), [np.empty(0, np.int32)] * items
    for part, its_values, traits in _parts_with_traits(bound_model, values, theta, rng, testlets):
        for rows, takers in assignment.among(part.items):
            some, their_values = _some_of(part, its_values, rows)
            drawn = np.empty((len(takers), len(rows)), np.int32)
            _choose(
                some, their_values, traits[takers], uniforms.at(some.items, takers[None]), np.arange(len(rows)), drawn
            )
            for column, item in enumerate(some.items.tolist()):
                by_item[item] = drawn[:, column]
    return assignment.by_person(by_item, persons)


def samples_everyone(bound_model: BoundModel) -> bool:
    """An item set that samples by itself takes random numbers for all persons, whoever is given its items."""
    return any(isinstance(part.item_set, Samples) for part in bound_model.parts)


def _is_sparse(assignment: Assignment, persons: int, items: int) -> bool:
    """Whether to draw set by set costs less than to draw every response."""
    return 2 * int(assignment.counts.sum()) + RESPONSES_A_SET * len(assignment.takers) < persons * items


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


def _choose(part: Part, values: Floats, theta: Floats, uniforms: Floats, columns: Ints, responses: Responses) -> None:
    """Fill in these `columns` of `responses`, which has a row for each of `theta`."""
    for points, table in table_pieces(part, values, theta.T):
        choose_categories(np.ascontiguousarray(table), uniforms, points.start, columns, responses)


def _some_of(part: Part, values: Floats, rows: Ints) -> tuple[Part, Floats]:
    """Return some of a part's items as a part of their own, with their values."""
    item_set = _item_set(part.model, tuple(part.item_set.items[row] for row in rows.tolist()))
    return Part(item_set, part.items[rows], slice(None), part.model), part.of(values)[rows].ravel()


@lru_cache(maxsize=64)
def _item_set(model: ItemModel, items: tuple[Item, ...]) -> ItemSet:
    return model.item_set(items)
