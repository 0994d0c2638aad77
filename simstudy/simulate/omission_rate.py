"""The shift of an intercept that gives a model's own omissions a target rate."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import PCG64, Generator

from simstudy.arrays import Floats
from simstudy.errors import InputError
from simstudy.model.bound import BoundModel
from simstudy.streams import sobol_normals

DRAWS = 4096
PIECES = 16


class EvenNormals(Generator):
    """Gives each column of normal draws another dimension of a Sobol sequence, which makes means far more exact."""

    def __init__(self) -> None:
        super().__init__(PCG64(0))
        self._unused = sobol_normals(64, 2 * DRAWS)

    def standard_normal(self, size: Any) -> Any:  # type: ignore[override]
        if len(size) != 2 or size[0] > len(self._unused) or size[1] > self._unused.shape[1]:
            return super().standard_normal(size)
        drawn, self._unused = self._unused[: size[0], : size[1]], self._unused[:, size[1] :]
        return drawn.copy()


def solve_shift(
    draw_items: Callable[[Generator], tuple[BoundModel, Floats]],
    draw_persons: Callable[[Generator], Floats],
    target: float,
) -> float:
    """The rate is the mean over the distributions of both, each drawn about DRAWS times."""
    from scipy.optimize import brentq

    rng = EvenNormals()
    persons = np.array_split(draw_persons(rng), PIECES)
    bound_model, values = draw_items(rng)
    shifted = bound_model.labels.name == bound_model.model.violation_parameters["omission_rate"]

    def excess(shift: float) -> float:
        omitted = 0.0
        for part in bound_model.parts:
            pieces = np.array_split(np.arange(len(part.items)), PIECES)
            for rows, theta in zip(pieces, persons, strict=True):
                if len(rows):
                    table = part.subset(rows).curves(part.of(values + shift * shifted)[rows], theta.T)[0]
                    omitted += table[:, 0].mean() * len(rows)
        return float(np.log(omitted / len(bound_model.items) / target))

    if excess(15) < 0:
        raise InputError(
            f"is {target:g}, but these persons omit at most {target * np.exp(excess(15)):.2f} of the items."
        )
    return float(brentq(excess, -30, 15, xtol=1e-4))
