"""Coordinates in which the posterior of a sequential item is nearly straight."""

from collections.abc import Callable

import numpy as np

from simstudy.arrays import Floats
from simstudy.model.links import softmax
from simstudy.model.ridge_kernels import anchors_at, bend

SLOPE_ERRORS = np.array([1.5, 0.7])
"""Roughly, for one person, those of the slopes of the first option's share on the step's trait and on the other."""


class FirstOptionRidge:
    """A person gets past the first option by passing the step and then not choosing it.

    The second chance is nearly logistic too, with a logit that is the other options' mean less the first one's. Only
    a, d and that logit are bent. The columns of `values` are a, d, the options' slopes and their intercepts.
    """

    def __init__(self, values: Floats, low: Floats, high: Floats, persons: int, same_trait: bool) -> None:
        items, options = len(values), values.shape[1] // 2 - 1
        others = values[:, 3 + options :]
        shares = softmax(others.copy())
        self._read, self._write = np.zeros((items, values.shape[1], 4)), np.zeros((4, values.shape[1]))
        self._read[:, :2, :2] = self._write[:2, :2] = np.eye(2)
        for column, first in ((2, 2), (3, 2 + options)):
            self._read[:, first : first + options, column] = np.column_stack([-np.ones(items), shares])
            self._write[column, first : first + options] = 1 / options - (np.arange(options) == 0)
        self._offset = np.zeros((items, 4))
        self._offset[:, 3] = -(shares * np.log(shares + 1e-300)).sum(axis=1)
        self._anchors = anchors_at(self._points(values[None])[0], low[:, 0], high[:, 0])
        self._noise = np.empty(0) if same_trait else SLOPE_ERRORS / np.sqrt(persons)

    def __call__(self, values: Floats) -> tuple[Floats, Floats, Callable[[Floats], Floats]]:
        points = self._points(values)
        bent, slopes = bend(points, self._anchors, self._noise)

        def pullback(by_value: Floats) -> Floats:
            by_bent = by_value @ self._write.T
            by_point = np.einsum("cjpb,cjb->cjp", slopes[..., :4], by_bent) + slopes[..., 4] - by_bent
            return by_value + (by_point.swapaxes(0, 1) @ self._read.mT).swapaxes(0, 1)

        return values + (bent[..., :4] - points) @ self._write, bent[..., 4].sum(axis=1), pullback

    def _points(self, values: Floats) -> Floats:
        return np.add((values.swapaxes(0, 1) @ self._read).swapaxes(0, 1), self._offset, order="C")
