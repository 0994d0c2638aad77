"""What an engine maximises: a height over a form's free coordinates."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from simstudy.arrays import Floats
from simstudy.estimate.parameter_table import FIXED, parameter_table
from simstudy.estimate.priors import LogPrior, Prior
from simstudy.model.bound import BoundModel

STEP = 1e-6


class Point(NamedTuple):
    free: Floats
    log_posterior: float
    """The log-likelihood plus the log prior."""
    gradient: Floats
    kept: tuple[Floats, ...] = ()
    """What the surface needs to find its curvature here."""


class Objective(ABC):
    def __init__(self, bound_model: BoundModel, priors: tuple[Prior, ...], measure: str = "own") -> None:
        self.bound_model = bound_model
        self.coordinates = parameter_table(bound_model)
        self.prior = LogPrior(priors, self.coordinates, measure)
        self.lower, self.upper = self.prior.lower, self.prior.upper
        self.groups = self.coordinates.groups

    @abstractmethod
    def at(self, free: Floats) -> Point: ...

    @abstractmethod
    def curvature(self, point: Point) -> tuple[Floats, Floats]:
        """Return each group's information, shaped (groups, slots, slots), and directions E in rows.

        The groups' inverses plus E'E stand in for the inverse of the whole information.
        """

    def clip(self, free: Floats) -> Floats:
        return np.minimum(np.maximum(free, self.lower), self.upper)

    def starting_at(self, values: Floats) -> Floats:
        return self.clip(self.coordinates.free(self.prior.move_inside(values)))

    def is_proper(self, values: Floats, margin: float = 1e-4) -> bool:
        """Whether the traits' correlations are possible together."""
        return bool(
            np.linalg.eigvalsh(self.bound_model.population.moments(values[self.bound_model.moments])[2])[0] > margin
        )

    def split_curvature(self, information: Floats, noise: float = 0.0) -> tuple[Floats, Floats]:
        """Return `curvature` from a whole matrix, whose eigenvalues may be too low by the factor (1 - noise)^2."""
        used = self.groups != FIXED
        blocks = information[self.groups[:, :, None], self.groups[:, None]] * (used[:, :, None] & used[:, None])
        whitener = np.zeros_like(information)
        for slots, block, own in zip(self.groups, blocks, used, strict=True):
            spectrum, axes = np.linalg.eigh(block[np.ix_(own, own)])
            whitener[np.ix_(slots[own], slots[own])] = axes / np.sqrt(np.maximum(spectrum, 0.1))
        spectrum, axes = np.linalg.eigh(whitener.T @ information @ whitener)
        flat = (spectrum < 0.8 * (1 - noise) ** 2) & (noise < 0.6)
        return blocks, np.ascontiguousarray(
            (whitener @ axes[:, flat] * np.sqrt(1 / np.maximum(spectrum[flat], 0.003) - 1)).T
        )
