"""The free coordinates in which engines move, and their map to a form's parameter values."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simstudy.arrays import Bools, Floats, Ints, sum_by
from simstudy.model.bound import BoundModel, Span, fixed_mask
from simstudy.model.contract import Parameter, Parameterised

FIXED = -1
SMALLEST_GAP = 1e-8
Bounds = tuple[float, float, bool, bool, bool]
"""Lower and upper, whether each is natural, and whether the coordinate is a latent SD."""


@dataclass(frozen=True, eq=False)
class Chart:
    """One block's values are free[slots] @ basis.T, where a FIXED slot counts as zero."""

    part: Span[Parameterised]
    basis: Floats
    slots: Ints
    shared: Bools
    groups: slice
    """This block's rows in `Coordinates.groups`."""


class ParameterTable:
    """Constraints become bounds: ordered intercepts, for one, are a first value and positive gaps.

    The map is linear, except that a latent SD s has the coordinate log(1 + s^2).
    """

    def __init__(self, bound_model: BoundModel) -> None:
        self.bound_model = bound_model
        self._bounds: list[Bounds] = []
        self._shared: dict[str, int] = {}
        self.charts: list[Chart] = []
        for part in bound_model.spans:
            self.charts.append(self._chart(part))
        self.count = len(self._bounds)
        bounds = np.array(self._bounds).T.copy()
        self.natural_lower, self.natural_upper, is_sd = bounds[2:].astype(bool)
        self.latent_sds = np.flatnonzero(is_sd)
        self.lower, self.upper = self.warp(bounds[0]), self.warp(bounds[1])
        self.groups = self._groups()
        """Coordinates that are updated together, padded with FIXED: each item's own, then each shared one."""
        self._forward = self._entries([chart.basis for chart in self.charts])
        self._backward = self._entries([np.linalg.pinv(chart.basis).T.round(12) for chart in self.charts])
        self._uses = np.bincount(np.concatenate([c.slots[c.slots != FIXED] for c in self.charts]))
        value, free, weight = self._forward
        self._identity = len(value) == bound_model.size and bool((value == free).all() and (weight == 1).all())

    def values(self, free: Floats) -> Floats:
        linear = self.unwarp(free)
        if self._identity:
            return linear
        value, slot, weight = self._forward
        return sum_by(value, linear[slot] * weight, self.bound_model.size)

    def gradient(self, by_value: Floats, free: Floats) -> Floats:
        value, slot, weight = self._forward
        gradient = by_value if self._identity else sum_by(slot, by_value[value] * weight, self.count)
        return gradient * self.stretch(free) if len(self.latent_sds) else gradient

    def free(self, values: Floats) -> Floats:
        """Invert `values`. Items that disagree on a shared value give their mean."""
        if self._identity:
            return self.warp(values)
        value, slot, weight = self._backward
        return self.warp(sum_by(slot, values[value] * weight, self.count) / self._uses)

    def warp(self, linear: Floats) -> Floats:
        if not len(self.latent_sds):
            return linear
        free = linear.copy()
        free[self.latent_sds] = np.log1p(linear[self.latent_sds] ** 2)
        return free

    def unwarp(self, free: Floats) -> Floats:
        if not len(self.latent_sds):
            return free
        linear = free.copy()
        linear[self.latent_sds] = np.sqrt(np.expm1(free[self.latent_sds]))
        return linear

    def stretch(self, free: Floats) -> Floats:
        """Return the derivative of `unwarp`."""
        stretch, variance = np.ones(self.count), np.expm1(free[self.latent_sds])
        stretch[self.latent_sds] = (1 + variance) / (2 * np.sqrt(variance))
        return stretch

    def linear_map(self) -> Floats:
        """From unwarped coordinates, shaped (values, coordinates)."""
        value, slot, weight = self._forward
        matrix = np.zeros((self.bound_model.size, self.count))
        matrix[value, slot] = weight
        return matrix

    def nudges(self, chart: Chart, free: Floats, step: float) -> Iterator[tuple[int, Floats]]:
        """Move each of a chart's slots in turn, in all of its items at once, and yield it with the values."""
        for slot, own in enumerate(chart.slots.T):
            if own.max() != FIXED:
                nudged = free.copy()
                nudged[own[own != FIXED]] += step
                yield slot, self.values(nudged)

    def own_slots(self, positions: Ints) -> Ints:
        """Return the coordinate that each of these values equals, or FIXED if it is a mix of several."""
        value, slot, weight = self._forward
        alone = (np.bincount(value)[value] == 1) & (weight == 1)
        slots = np.full(self.bound_model.size, FIXED)
        slots[value[alone]] = slot[alone]
        return slots[positions]

    def _chart(self, part: Span[Parameterised]) -> Chart:
        bases, slots, shared = [], [], []
        for parameter in part.item_set.parameters:
            basis, bounds = _basis(parameter)
            bases.append(basis)
            slots.append(~fixed_mask(parameter, len(part.items))[:, : len(bounds)])
            shared += [(parameter, bound) for bound in bounds]
        is_free = np.hstack(slots)
        numbers = np.full(is_free.shape, FIXED)
        for item, column in np.argwhere(is_free).tolist():
            numbers[item, column] = self._allocate(*shared[column])
        is_shared = np.array([parameter.constraint == "shared" for parameter, _ in shared])
        first = self.charts[-1].groups.stop if self.charts else 0
        return Chart(part, _block_diagonal(bases), numbers, is_shared, slice(first, first + len(part.items)))

    def _allocate(self, parameter: Parameter, bounds: Bounds) -> int:
        slot = len(self._bounds)
        if parameter.constraint == "shared":
            slot = self._shared.setdefault(parameter.name, slot)
        if slot == len(self._bounds):
            self._bounds.append(bounds)
        return slot

    def _groups(self) -> Ints:
        items = self.charts[-1].groups.stop
        groups = np.full((items + len(self._shared), max(c.slots.shape[1] for c in self.charts)), FIXED)
        for chart in self.charts:
            groups[chart.groups, : chart.slots.shape[1]] = np.where(chart.shared, FIXED, chart.slots)
        groups[items:, 0] = list(self._shared.values())
        return groups

    def _entries(self, matrices: Sequence[NDArray[Any]]) -> tuple[Ints, Ints, Floats]:
        """List the nonzero (value, coordinate, weight) of a map that applies one matrix to each item."""
        pieces = []
        for chart, matrix in zip(self.charts, matrices, strict=True):
            row, column = np.nonzero(matrix)
            slot = chart.slots[:, column]
            value = chart.part.span.start + np.arange(len(slot))[:, None] * len(matrix) + row
            weight = np.broadcast_to(matrix[row, column], slot.shape)
            pieces.append([array[slot != FIXED] for array in (value, slot, weight)])
        value, slot, weight = (np.concatenate(arrays) for arrays in zip(*pieces, strict=True))
        return value, slot, weight


@lru_cache(maxsize=64)
def parameter_table(bound_model: BoundModel) -> ParameterTable:
    return ParameterTable(bound_model)


def _basis(parameter: Parameter) -> tuple[Floats, list[Bounds]]:
    low, high = parameter.bounds
    bounds = (low, high, *parameter.natural, parameter.constraint == "latent-sd")
    if parameter.constraint == "decreasing":
        basis = -np.tri(parameter.size)
        basis[:, 0] = 1
        return basis, [bounds] + [(SMALLEST_GAP, high - low, True, False, False)] * (parameter.size - 1)
    if parameter.constraint == "sum-zero":  # The coordinates are differences from the last value.
        return (np.eye(parameter.size) - 1 / parameter.size)[:, :-1], [bounds] * (parameter.size - 1)
    return np.eye(parameter.size), [bounds] * parameter.size


def _block_diagonal(matrices: list[Floats]) -> Floats:
    whole = np.zeros(np.sum([matrix.shape for matrix in matrices], axis=0))
    row = column = 0
    for matrix in matrices:
        whole[row : row + matrix.shape[0], column : column + matrix.shape[1]] = matrix
        row, column = row + matrix.shape[0], column + matrix.shape[1]
    return whole
