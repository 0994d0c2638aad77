"""Maximise an objective within bounds, by L-BFGS preconditioned with the EM step."""

import math

import numpy as np

from simstudy.arrays import Floats
from simstudy.estimate.objective import Objective, Point
from simstudy.estimate.optimizer_kernels import differs_by, propose

MEMORY = 30
STALE_AFTER = 0.25
"""The information is computed again once any coordinate has moved this far."""


class Optimizer:
    """Keeps what it has learnt about the curvature, so that it can go on after the grid is refined."""

    def __init__(self, objective: Objective, free: Floats, stale_after: float = STALE_AFTER) -> None:
        self.objective, self.stale_after = objective, stale_after
        self.iterations = 0
        self._moves, self._changes = np.empty((2, MEMORY, len(free)))
        self.point = self._refreshed_at = objective.at(free)
        self.information, self._expansion = objective.curvature(self.point)
        self._pairs = 0

    def start_again(self, point: Point) -> None:
        self.point = point
        self._pairs = 0
        self.refresh()

    def go_on_with(self, objective: Objective) -> None:
        """Take a nearly equal objective, such as that on another grid."""
        self.objective, self.point = objective, objective.at(self.point.free)

    def climb(self, tolerance: float, most_iterations: int) -> bool:
        """Climb until g' H^-1 g, twice the log posterior still to gain, is below `tolerance`. Return whether it is."""
        expanding = True
        while math.isfinite(self.point.log_posterior):
            step, decrement = self.step(expanding)
            if decrement < tolerance:
                return True
            if self.iterations >= most_iterations:
                break
            self.iterations += 1
            if self._search(step):
                expanding = True
            elif expanding:
                # A plain EM step, with nothing remembered, always leads uphill.
                expanding = False
                self.start_again(self.point)
            else:
                break
        return False

    def step(self, expanding: bool, information: Floats | None = None) -> tuple[Floats, float]:
        """Return the next step and g' H^-1 g, from its own `information` or another.

        It includes the parameter expansion if `expanding`.
        """
        point, objective = self.point, self.objective
        return propose(
            point.free,
            point.gradient,
            objective.lower,
            objective.upper,
            self.information if information is None else information,
            objective.blocks,
            self._expansion if expanding else self._expansion[:0],
            self._moves[: self._pairs],
            self._changes[: self._pairs],
        )

    def _search(self, step: Floats) -> bool:
        """Backtrack along `step` until the log posterior rises enough."""
        start, objective = self.point, self.objective
        slope = float(start.gradient.dot(step))
        length = objective.first_length(start.free, step)
        while slope > 0 and length > 1e-7:
            point = objective.at(objective.clip(start.free + length * step))
            rise = objective.rise(start, point)
            if rise > 1e-4 * length * slope - 1e-13 * abs(start.log_posterior):
                self._move_to(point)
                if differs_by(point.free, self._refreshed_at.free, self.stale_after):
                    self.refresh()
                return True
            parabola = slope * length / (2 * (slope * length - rise)) if np.isfinite(rise) else 0.3
            length *= max(parabola, 0.1)
        return False

    def _move_to(self, point: Point) -> None:
        if self._pairs == MEMORY:
            self._moves[:-1], self._changes[:-1] = self._moves[1:], self._changes[1:]
            self._pairs -= 1
        np.subtract(point.free, self.point.free, out=self._moves[self._pairs])
        np.subtract(self.point.gradient, point.gradient, out=self._changes[self._pairs])
        self._pairs += 1
        self.point = point

    def refresh(self) -> None:
        """Compute the information again, unless it is that of the present point."""
        if self.point is not self._refreshed_at:
            self.information, self._expansion = self.objective.curvature(self.point)
            self._refreshed_at = self.point
