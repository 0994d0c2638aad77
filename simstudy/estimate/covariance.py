"""The covariance of a fit's values, kept as that of its coordinates, which may be far fewer."""

from typing import Any, NamedTuple

import numpy as np

from simstudy.arrays import Bools, Floats, Ints
from simstudy.estimate.factor_kernels import mapped_entries
from simstudy.estimate.factors import transformed
from simstudy.estimate.parameter_table import ParameterTable


class Jacobian(NamedTuple):
    """The nonzero derivatives of the values in some coordinates, in the order of the values."""

    value: Ints
    coordinate: Ints
    slope: Floats
    shape: tuple[int, int]

    @classmethod
    def at(cls, parameters: ParameterTable, free: Floats, moving: Bools) -> "Jacobian":
        value, slot, weight = parameters.entries
        kept = np.flatnonzero(moving[slot])
        kept = kept[value[kept].argsort(kind="stable")]
        slope, shape = weight * parameters.stretch(free)[slot], (parameters.size, int(moving.sum()))
        return cls(value[kept], (np.cumsum(moving) - 1)[slot[kept]], slope[kept], shape)

    def rows(self, chosen: Bools) -> Floats:
        rows, kept = np.zeros((np.count_nonzero(chosen), self.shape[1])), chosen[self.value]
        rows[(np.cumsum(chosen) - 1)[self.value[kept]], self.coordinate[kept]] = self.slope[kept]
        return rows


class MappedCovariance:
    """J C J' + diag(added). Like an array, it is indexed by two arrays of positions, and `np.asarray` gives it all."""

    def __init__(self, of_coordinates: Floats, jacobian: Jacobian) -> None:
        self._of_coordinates, self._jacobian = of_coordinates, jacobian
        self._starts = np.searchsorted(jacobian.value, np.arange(jacobian.shape[0] + 1))
        self.added = np.zeros(jacobian.shape[0])

    def __getitem__(self, positions: tuple[Ints, Ints]) -> Floats:
        rows, columns = np.broadcast_arrays(*positions)
        listed = self._starts, self._jacobian.coordinate, self._jacobian.slope
        entries = mapped_entries(self._of_coordinates, *listed, rows.flatten(), columns.flatten())
        return entries.reshape(rows.shape) + (rows == columns) * self.added[rows]

    def __array__(self, *_: Any, **__: Any) -> Floats:
        matrix = transformed(self._of_coordinates, self._jacobian.rows(np.ones(len(self.added), bool)))
        matrix[np.diag_indices(len(matrix))] += self.added
        return matrix


Covariance = Floats | MappedCovariance
