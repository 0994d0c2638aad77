"""The free coordinates in which engines move, and their linear map to a form's parameter values."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from simstudy.arrays import Bools, Floats, Ints, sum_by
from simstudy.model.contract import Parameter
from simstudy.model.form import Form, Part, fixed_mask

FIXED = -1
SMALLEST_GAP = 1e-8


@dataclass(frozen=True, eq=False)
class Chart:
    """One block's values are free[slots] @ basis.T, where a FIXED slot counts as zero."""

    part: Part
    basis: Floats
    slots: Ints
    shared: Bools
    groups: slice
    """This block's rows in `Coordinates.groups`."""


class Coordinates:
    """Constraints become bounds: ordered intercepts, for one, are a first value and positive gaps."""

    def __init__(self, form: Form) -> None:
        self.form = form
        self._bounds: list[tuple[float, float, bool]] = []
        self._shared: dict[str, int] = {}
        self.charts: list[Chart] = []
        for part in form.parts:
            self.charts.append(self._chart(part))
        self.count = len(self._bounds)
        self.lower, self.upper, natural = np.array(self._bounds).T.copy()
        self.natural_lower = natural.astype(bool)
        self.groups = self._groups()
        """Coordinates that are updated together, padded with FIXED: each item's own, then each shared one."""
        self._forward = self._entries([chart.basis for chart in self.charts])
        self._backward = self._entries([np.linalg.pinv(chart.basis).T.round(12) for chart in self.charts])
        self._uses = np.bincount(np.concatenate([c.slots[c.slots != FIXED] for c in self.charts]))
        value, free, weight = self._forward
        self._identity = len(value) == form.size and bool((value == free).all() and (weight == 1).all())

    def values(self, free: Floats) -> Floats:
        if self._identity:
            return free
        value, slot, weight = self._forward
        return sum_by(value, free[slot] * weight, self.form.size)

    def gradient(self, by_value: Floats) -> Floats:
        if self._identity:
            return by_value
        value, slot, weight = self._forward
        return sum_by(slot, by_value[value] * weight, self.count)

    def free(self, values: Floats) -> Floats:
        """Invert `values`. Items that disagree on a shared value give their mean."""
        if self._identity:
            return values
        value, slot, weight = self._backward
        return sum_by(slot, values[value] * weight, self.count) / self._uses

    def jacobian(self) -> Floats:
        """Shaped (values, coordinates)."""
        value, slot, weight = self._forward
        jacobian = np.zeros((self.form.size, self.count))
        jacobian[value, slot] = weight
        return jacobian

    def own_slots(self, positions: Ints) -> Ints:
        """Return the coordinate that each of these values equals, or FIXED if it is a mix of several."""
        value, slot, weight = self._forward
        alone = (np.bincount(value)[value] == 1) & (weight == 1)
        slots = np.full(self.form.size, FIXED)
        slots[value[alone]] = slot[alone]
        return slots[positions]

    def _chart(self, part: Part) -> Chart:
        bases, slots, shared = [], [], []
        for parameter in part.block.parameters:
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

    def _allocate(self, parameter: Parameter, bounds: tuple[float, float, bool]) -> int:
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
def coordinates_of(form: Form) -> Coordinates:
    return Coordinates(form)


def _basis(parameter: Parameter) -> tuple[Floats, list[tuple[float, float, bool]]]:
    low, high = parameter.bounds
    bounds = (low, high, parameter.natural_lower_bound)
    if parameter.constraint == "decreasing":
        basis = -np.tri(parameter.size)
        basis[:, 0] = 1
        return basis, [bounds] + [(SMALLEST_GAP, high - low, True)] * (parameter.size - 1)
    return np.eye(parameter.size), [bounds] * parameter.size


def _block_diagonal(matrices: list[Floats]) -> Floats:
    whole = np.zeros(np.sum([matrix.shape for matrix in matrices], axis=0))
    row = column = 0
    for matrix in matrices:
        whole[row : row + matrix.shape[0], column : column + matrix.shape[1]] = matrix
        row, column = row + matrix.shape[0], column + matrix.shape[1]
    return whole
