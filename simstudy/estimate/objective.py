"""What an estimator maximises: a log posterior over a parameter table's free coordinates."""

import copy
from abc import ABC, abstractmethod
from typing import Any, NamedTuple, Self

import numpy as np

from simstudy.arrays import Bools, Floats
from simstudy.estimate.parameter_table import FIXED, ParameterTable
from simstudy.estimate.priors import LogPrior, Prior

STEP = 1e-6


class Point(NamedTuple):
    free: Floats
    log_posterior: float
    """The log-likelihood plus the log prior."""
    gradient: Floats
    kept: Any = ()
    """What the objective needs to find its curvature here."""


class Objective(ABC):
    rounding = 0.0
    """The share of the log posterior that single precision may hide."""

    def __init__(self, parameters: ParameterTable, priors: tuple[Prior, ...], measure: str = "stated") -> None:
        self.parameters, self.bound_model = parameters, parameters.bound_model
        self.prior = LogPrior(priors, self.parameters, measure)
        self.lower, self.upper = self.prior.lower, self.prior.upper
        self.blocks = self.parameters.blocks.slots

    def under(self, parameters: ParameterTable, priors: tuple[Prior, ...]) -> Self:
        """Return the objective of the same data and fixed values, with other values equal."""
        other = copy.copy(self)
        Objective.__init__(other, parameters, priors, self.prior.measure)
        return other

    @abstractmethod
    def at(self, free: Floats) -> Point: ...

    @abstractmethod
    def curvature(self, point: Point) -> tuple[Floats, Floats]:
        """Return each block's information, shaped (blocks, slots, slots), and directions E in rows.

        The blocks' inverses plus E'E stand in for the inverse of the whole information.
        """

    def rise(self, before: Point, after: Point) -> float:
        """If rounding may hide it, it is found from the gradients by the trapezoid rule (Hager and Zhang, 2005)."""
        rise = after.log_posterior - before.log_posterior
        if abs(rise) < self.rounding * abs(before.log_posterior):
            return float((after.free - before.free) @ (before.gradient + after.gradient)) / 2
        return rise

    def clip(self, free: Floats) -> Floats:
        return np.minimum(np.maximum(free, self.lower), self.upper)

    def starting_at(self, values: Floats) -> Floats:
        """Return the free coordinates of start values, moved within the bounds and the priors' supports."""
        return self.clip(self.parameters.free(self.prior.move_inside(values)))

    def is_proper(self, values: Floats, margin: float = 1e-4) -> bool:
        """Whether the traits' correlations are possible together."""
        return self.smallest_eigenvalue(values) > margin

    def smallest_eigenvalue(self, values: Floats) -> float:
        """Of the traits' correlations, in any group."""
        correlations = [self.bound_model.moments(row).correlation for row in self.parameters.by_group(values)]
        return float(np.linalg.eigvalsh(correlations).min())

    def first_length(self, free: Floats, step: Floats) -> float:
        """Return the share of a step that a line search tries first."""
        return 1.0

    def reflect_points(self, signs: Floats) -> None:
        """Mirror the points of integration in each trait whose sign is -1. A grid is its own mirror image."""
        return

    def split_curvature(
        self, information: Floats, noise: float = 0.0, among: Bools | None = None, couplings: Floats | None = None
    ) -> tuple[Floats, Floats]:
        """Return `curvature` from a whole matrix, whose eigenvalues may be too low by the factor (1 - noise)^2.

        The directions lie `among` some coordinates, which make up whole blocks, or else among all. If a few columns
        of `couplings` span what lies outside the blocks, the directions are sought only there.
        """
        used, (rows, columns) = self.blocks != FIXED, (self.blocks[:, :, None], self.blocks[:, None])
        blocks = information[rows, columns] * (used[:, :, None] & used[:, None])
        spectrum, axes = np.linalg.eigh(blocks)
        whitener = np.zeros(np.add(information.shape, 1))  # FIXED slots write to the last row and column.
        whitener[rows, columns] = axes / np.sqrt(np.maximum(spectrum, 0.1))[:, None] @ axes.mT
        whitener = whitener[:-1, :-1] if among is None else whitener[:-1, :-1][:, among]
        if couplings is not None:
            whitener = whitener @ np.linalg.qr(whitener.T @ couplings)[0]
        spectrum, axes = np.linalg.eigh(whitener.T @ information @ whitener)
        flat = spectrum < 0.8 * (1 - noise) ** 2
        return blocks, np.ascontiguousarray(
            (whitener @ axes[:, flat] * np.sqrt(1 / np.maximum(spectrum[flat], 0.003) - 1)).T
        )
