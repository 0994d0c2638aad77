"""The likelihood of each person's responses at trait values of their own."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from simstudy.arrays import Floats, Ints, Responses
from simstudy.compiled.lanes import LANES, aligned_empty, lanes_of
from simstudy.model.bound import BoundModel
from simstudy.score.modes import by_differences

STEP = 1e-6
RESPONSES_AT_ONCE = 200_000


class Placement(NamedTuple):
    """Person i has the points centres[i] + factors[i] @ z, for each z in block (i + first_block) % blocks."""

    centres: Floats
    factors: Floats
    """Upper triangular."""
    points: Floats
    """Standard normal, shaped (blocks, vectors, traits, lanes). Their precision is that of the work."""
    first_block: int = 0


def in_whole_vectors(array: Floats, dtype: DTypeLike) -> Floats:
    """Copy what is shaped (traits, persons, points), with zeros that fill eight points and the last vector."""
    traits, persons, points = array.shape
    whole = aligned_empty((traits, persons + -persons % (lanes_of(dtype) // LANES), LANES), dtype)
    whole[:, :persons, :points], whole[:, persons:], whole[..., points:] = array, 0, 0
    return whole


class PointTerms(ABC):
    """The items' likelihood depends on the values through some terms, such as slopes and intercepts."""

    linear: Any
    """The slopes of the terms in the values, as a sparse array shaped (terms, values)."""
    fastest: DTypeLike = np.float64
    """The precision to work in where an error of 1e-6 in a person's log-likelihood does no harm."""

    def arranged(self, responses: Responses) -> Responses:
        """Return the responses as the other methods take them."""
        return responses

    @abstractmethod
    def integrate(self, responses: Responses, values: Floats, precision: Floats, placement: Placement) -> Floats:
        """Sum L(theta) exp(z' z / 2 - theta' precision theta / 2) over each person's points.

        A person's row has the log of that sum, then the posterior means of the gradient in the terms, of the traits,
        of their squares, and of the products of `precision` @ theta, row by row above the diagonal.
        """

    @abstractmethod
    def differentiate(self, responses: Responses, values: Floats, thetas: Floats) -> tuple[Floats, Floats, Floats]:
        """Return for each lane the persons' log-likelihoods, and the gradients in the traits and in the values.

        `thetas` is shaped (traits, persons, 8), as by `in_whole_vectors`, and the first two results follow it.
        `values` has one row or one for each lane.
        """

    def at_points(
        self, responses: Responses, values: Floats, thetas: Floats, dtype: DTypeLike
    ) -> tuple[Floats, Floats]:
        """Return the first two results of `differentiate` for any number of persons, and of points for each."""
        _, persons, count = thetas.shape
        levels, gradients = np.empty(thetas.shape[1:]), np.empty(thetas.shape)
        for first in range(0, count, LANES):
            points, used = slice(first, first + LANES), min(LANES, count - first)
            level, gradient, _ = self.differentiate(responses, values, in_whole_vectors(thetas[..., points], dtype))
            levels[:, points], gradients[..., points] = level[:persons, :used], gradient[:, :persons, :used]
        return levels, gradients

    @abstractmethod
    def derivatives(
        self, responses: Responses, values: Floats, persons: Ints, theta: Floats, rough: bool = False
    ) -> tuple[Floats, Floats, Floats]:
        """As `score.modes.Derivatives` describes. `rough` ones may be off by a percent."""


class CurveTerms(PointTerms):
    """For any item model, through its curves and finite differences. The terms are the values themselves."""

    def __init__(self, bound_model: BoundModel) -> None:
        from scipy.sparse import eye_array

        self.bound_model = bound_model
        self.linear = eye_array(bound_model.size, format="csr")

    def integrate(self, responses: Responses, values: Floats, precision: Floats, placement: Placement) -> Floats:
        centres, factors, points, first_block = placement
        traits = len(precision)
        standard = points.swapaxes(2, 3).reshape(len(points), -1, traits)
        count, (rows, columns), results = standard.shape[1], np.triu_indices(traits, 1), []
        pieces = responses.size * count // RESPONSES_AT_ONCE + 1
        for persons in np.array_split(np.arange(len(responses)), min(pieces, len(responses))):
            z = standard[(persons + first_block) % len(standard)]
            theta = centres[persons, None] + z @ factors[persons].mT
            flat, repeated = theta.reshape(-1, traits), np.repeat(responses[persons], count, axis=0)
            by_item = self.bound_model.log_probabilities(values, flat, repeated)
            precision_theta = theta @ precision
            log_weights = by_item.sum(axis=1).reshape(-1, count) + (z * z - precision_theta * theta).sum(axis=2) / 2
            top = log_weights.max(axis=1, keepdims=True)
            weights = np.exp(log_weights - top)
            mass = weights.sum(axis=1, keepdims=True)
            posterior = (weights / mass)[:, None]
            gradients = np.zeros((len(persons), len(values)))
            for positions, slopes in self._slopes(values, flat, repeated, by_item):
                gradients[:, positions] = (posterior @ slopes.reshape(len(persons), count, -1))[:, 0]
            moments = posterior @ np.dstack(
                [theta, theta**2, precision_theta[..., rows] * precision_theta[..., columns]]
            )
            results.append(np.hstack([top + np.log(mass), gradients, moments[:, 0]]))
        return np.vstack(results)

    def differentiate(self, responses: Responses, values: Floats, thetas: Floats) -> tuple[Floats, Floats, Floats]:
        log_likelihoods, by_theta = np.empty(thetas.shape[1:]), np.empty(thetas.shape)
        by_value = np.zeros((LANES, self.bound_model.size))
        for lane, row in enumerate(np.broadcast_to(values, by_value.shape)):
            theta = thetas[..., lane].T
            by_item = self.bound_model.log_probabilities(row, theta, responses)
            log_likelihoods[:, lane] = by_item.sum(axis=1)
            for trait, nudge in enumerate(STEP * np.eye(theta.shape[1])):
                moved = self.bound_model.log_probabilities(row, theta + nudge, responses)
                by_theta[trait, :, lane] = (moved - by_item).sum(axis=1) / STEP
            for positions, slopes in self._slopes(row, theta, responses, by_item):
                by_value[lane, positions] = slopes.sum(axis=0)
        return log_likelihoods, by_theta, by_value

    def derivatives(
        self, responses: Responses, values: Floats, persons: Ints, theta: Floats, rough: bool = False
    ) -> tuple[Floats, Floats, Floats]:
        return by_differences(self.bound_model, values, responses)(persons, theta)

    def _slopes(
        self, values: Floats, theta: Floats, responses: Responses, by_item: Floats
    ) -> Iterator[tuple[Ints, Floats]]:
        """Yield one value of each item, and the slopes of the log probabilities `by_item` in those values."""
        parts = self.bound_model.parts
        for column in range(max(part.item_set.width for part in parts)):
            having = [part for part in parts if column < part.item_set.width]
            positions = np.concatenate(
                [np.arange(part.span.start + column, part.span.stop, part.item_set.width) for part in having]
            )
            items = np.concatenate([part.items for part in having])
            nudged = values.copy()
            nudged[positions] += STEP
            yield positions, (self.bound_model.log_probabilities(nudged, theta, responses) - by_item)[:, items] / STEP
