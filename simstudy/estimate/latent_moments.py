"""The thresholds and correlations that a model implies for its latent responses, and their slopes.

The moments are of two kinds. Those `across` items are the correlations between the variables of two items. Each is the
inner product of the variables' loadings on independent traits. Those `of_items` belong to one item: they are its
thresholds, and the correlations among its variables.

So the Jacobian D of all moments in all coordinates follows from the slopes of the loadings and of the own moments.
D itself is never formed.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from simstudy.arrays import Floats, sum_by
from simstudy.estimate.parameter_table import FIXED, ParameterTable
from simstudy.estimate.polychoric_kernels import add_by_slots, add_pair_curvature
from simstudy.model.abilities import HasLatentResponses, LatentResponses
from simstudy.model.bound import BoundModel

STEP = 1e-7


def latents_of(bound_model: BoundModel, values: Floats) -> list[LatentResponses]:
    each = ((part.item_set, part.of(values)) for part in bound_model.parts)
    return [item_set.latent_responses(rows) for item_set, rows in each if isinstance(item_set, HasLatentResponses)]


class Arranged(NamedTuple):
    """A number for each moment."""

    across: Floats
    """For the correlations of two items' variables: symmetric, with 0 within items."""
    of_items: Floats
    """For each variable's thresholds, and then for the correlations within items."""


class Layout:
    """A flat row of moments has each variable's thresholds, and then the upper triangle of the correlations."""

    def __init__(self, latents: Sequence[LatentResponses]) -> None:
        self.levels = 1 + max(latent.thresholds.shape[2] for latent in latents)
        shapes = [latent.loadings.shape[:2] for latent in latents]
        ends = np.cumsum([0, *map(math.prod, shapes)])
        self.variables = [np.arange(*ends[part : part + 2]).reshape(shape) for part, shape in enumerate(shapes)]
        """For each part, shaped (items, variables)."""
        self.size = int(ends[-1])
        self.pairs = first, second = np.triu_indices(self.size, 1)
        item = np.concatenate([np.repeat(of_part[:, 0], len(of_part.T)) for of_part in self.variables])
        self.within = np.flatnonzero(item[first] == item[second])
        """The pairs that are own moments."""
        self.owners = np.concatenate([np.repeat(np.arange(self.size), self.levels - 1), first[self.within]])
        """A variable of each own moment's item."""
        self._thresholds = self.size * (self.levels - 1)
        self._of_items = np.concatenate([np.arange(self._thresholds), self._thresholds + self.within])

    def arranged(self, flat: Floats) -> Arranged:
        upper = np.zeros((self.size, self.size))
        upper[self.pairs] = flat[self._thresholds :]
        upper[self.pairs[0][self.within], self.pairs[1][self.within]] = 0.0
        return Arranged(upper + upper.T, flat[self._of_items])

    def flat(self, moments: Arranged) -> Floats:
        flat = np.concatenate([np.empty(self._thresholds), moments.across[self.pairs]])
        flat[self._of_items] = moments.of_items
        return flat

    def standardised(self, latents: Sequence[LatentResponses], correlation: Floats) -> tuple[Floats, Floats]:
        """Return the loadings and the own moments. A stack of the traits' `correlation` gives a stack of each."""
        stack, root = correlation.shape[:-2], np.linalg.cholesky(correlation)
        loadings, thresholds = (np.zeros((*stack, self.size, width)) for width in (root.shape[-1], self.levels - 1))
        within = []
        for variables, latent in zip(self.variables, latents, strict=True):
            raw = (latent.loadings.reshape(variables.size, -1) @ root).reshape(*stack, *latent.loadings.shape)
            covariances = raw @ raw.mT + latent.residuals
            scale = np.diagonal(covariances, axis1=-2, axis2=-1)[..., None] ** -0.5
            loadings[..., variables, :] = scale * raw
            thresholds[..., variables, : latent.thresholds.shape[2]] = scale * latent.thresholds
            upper = ~np.tri(len(variables.T), dtype=bool)
            within.append((scale * covariances * scale.mT)[..., upper].reshape(*stack, -1))
        return loadings, np.concatenate([thresholds.reshape(*stack, -1), *within], axis=-1)


class Implied:
    """The moments at some free coordinates. Only those that are `informed`, by a 1 in place of a 0, have slopes."""

    def __init__(self, layout: Layout, informed: Arranged, parameters: ParameterTable, free: Floats) -> None:
        self._layout, self._informed, self._count = layout, informed, len(free)
        bound_model, values = parameters.bound_model, parameters.values(free)
        latents = latents_of(bound_model, values)
        of_traits = parameters.slots_of(np.arange(parameters.size)[bound_model.trait_span])
        self._trait_slots = of_traits[of_traits != FIXED]
        moved = [parameters.values(free + STEP * (np.arange(len(free)) == slot)) for slot in self._trait_slots]
        correlations = np.array([bound_model.moments(each).correlation for each in (values, *moved)])
        loadings, of_items = layout.standardised(latents, correlations)
        self.loadings, self.of_items = loadings[0], of_items[0]
        self._in_traits = (loadings[1:] - loadings[0]) / STEP, (of_items[1:] - of_items[0]) * (informed.of_items / STEP)

        charts = parameters.charts[: len(latents)]
        self._slots = np.full((layout.size, max(chart.slots.shape[1] for chart in charts)), self._count)
        """A row for each variable. One more than the last coordinate stands for none."""
        self._slopes = np.zeros((*self._slots.shape, self.loadings.shape[1]))
        self._item_slopes = np.zeros((len(self.of_items), self._slots.shape[1]))
        for chart, variables in zip(charts, layout.variables, strict=True):
            self._slots[variables, : chart.slots.shape[1]] = chart.slots[:, None] % (self._count + 1)
            rows = slice(variables[0, 0], variables[-1, -1] + 1)
            moving = informed.of_items * (layout.owners >= rows.start) * (layout.owners < rows.stop) / STEP
            for column, nudged in parameters.nudges(chart, free, STEP):
                loadings, of_items = layout.standardised(latents_of(bound_model, nudged), correlations[0])
                self._slopes[rows, column] = (loadings - self.loadings)[rows] / STEP
                self._item_slopes[:, column] += (of_items - self.of_items) * moving

    def moments(self) -> Arranged:
        return Arranged(
            self.loadings @ self.loadings.T * self._informed.across, self.of_items * self._informed.of_items
        )

    def gradients(self, by_loadings: Floats, of_items: Floats) -> Floats:
        """Return D' r for residuals r, with a column for each of the last axis.

        `by_loadings` is the matrix of residuals across items times the `loadings`, shaped (variables, traits, columns).
        `of_items` has the residuals of the own moments, shaped (moments, columns).
        """
        by_variable, gradients = self._slopes @ by_loadings, np.zeros((self._count + 1, of_items.shape[1]))
        add_by_slots(
            by_variable, self._slots, np.ascontiguousarray(of_items), self._item_slopes, self._layout.owners, gradients
        )
        in_loadings, in_items = self._in_traits
        by_loading = in_loadings.reshape(len(in_items), self.loadings.size)
        gradients[self._trait_slots] += by_loading @ by_loadings.reshape(self.loadings.size, -1) + in_items @ of_items
        return gradients[:-1]

    def curvature(self) -> Floats:
        """Return D' D."""
        loadings, slots, informed = self.loadings, self._slots, self._informed.across
        half = np.zeros((self._count + 1, self._count + 1))
        add_pair_curvature(loadings, self._slopes, slots, informed, half)
        squares = informed @ (loadings[:, :, None] * loadings[:, None]).reshape(len(loadings), -1)
        blocks = self._slopes @ squares.reshape(*loadings.shape, -1) @ self._slopes.mT
        np.add.at(blocks, self._layout.owners, self._item_slopes[:, :, None] * self._item_slopes[:, None])
        np.add.at(half, (slots[:, :, None], slots[:, None]), blocks / 2)
        curvature = half[:-1, :-1] + half[:-1, :-1].T
        if len(self._trait_slots):
            by_loadings = np.empty((*loadings.shape, len(self._trait_slots)))
            for number, slopes in enumerate(self._in_traits[0]):
                changes = np.hstack([slopes, loadings]) @ np.hstack([loadings, slopes]).T
                by_loadings[..., number] = np.multiply(changes, informed, out=changes) @ loadings
            curvature[:, self._trait_slots] = columns = self.gradients(by_loadings, self._in_traits[1].T)
            curvature[self._trait_slots] = columns.T
        return curvature

    def couplings(self, curvature: Floats) -> Floats:
        """Return columns that span what ties the items together in the `curvature`, if every pair is informed."""
        products = (self._slopes[..., None] * self.loadings[:, None, None]).reshape(self._slots.size, -1)
        through_loadings = [sum_by(self._slots.ravel(), column, self._count + 1)[:-1] for column in products.T]
        traits = np.arange(self._count)[:, None] == self._trait_slots
        return np.column_stack([*through_loadings, traits, curvature[:, self._trait_slots]])
