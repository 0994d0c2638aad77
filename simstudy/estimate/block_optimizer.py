"""A climb in which each item learns its own curvature, for likelihoods with flat and winding ridges."""

import numpy as np

from simstudy.arrays import Floats
from simstudy.estimate.block_kernels import FIRST_RADIUS, LEAST_INFORMATION, learn, shorten
from simstudy.estimate.objective import Objective
from simstudy.estimate.optimizer import Optimizer
from simstudy.estimate.parameter_table import FIXED

MOST_STEPS = 50
FRESH_AT = (2, 6, 13, 24)
"""The steps of a first approach at which the information is computed again. It changes fastest at the start."""
RECENT, PATIENCE = 5, 4
"""A goal is given up if PATIENCE times the gain of the RECENT steps would not reach it."""


class BlockOptimizer(Optimizer):
    """It can also `approach` a peak by partitioned BFGS (Griewank and Toint, 1982), with a trust radius for each block.

    Items interact little. So one pass over the persons teaches every item something, and one item that overshoots
    does not shorten the steps of the others, as it does in a line search. That is the faster way from afar and along
    ridges. Near a well-rounded peak the interactions are what is left, and `climb` is faster.
    """

    def __init__(self, objective: Objective, free: Floats) -> None:
        super().__init__(objective, free, stale_after=np.inf)
        self._radii, self._steps = np.full(len(objective.blocks), FIRST_RADIUS), 0
        self._learnt = np.empty(0)

    def approach(self, tolerance: float, least_pace: float = 0.0, goal: float = -np.inf) -> None:
        """Climb until g' H^-1 g is below `tolerance`, for MOST_STEPS at most.

        Stop too if the RECENT steps gained less than `least_pace`, or too little to get to the `goal`.
        """
        heights: list[float] = []
        self._pairs = 0
        while len(heights) < MOST_STEPS and np.isfinite(self.point.log_posterior):
            heights.append(self.point.log_posterior)
            pace = heights[-1] - heights[-1 - RECENT] if len(heights) > RECENT else np.inf
            if 0 < pace < max(least_pace, (goal - heights[-1]) / PATIENCE):
                return
            if not self._steps or (least_pace and self._steps in FRESH_AT):
                self.refresh()
                self._learnt = self.information + LEAST_INFORMATION * np.eye(self.information.shape[1])
            self._steps += 1
            step, decrement = self.step(expanding=True, information=self._learnt)
            shorten(step, self.objective.blocks, self._radii)
            if not (decrement > tolerance and step @ step > 1e-20):
                return
            self._try(step)

    def _try(self, step: Floats) -> None:
        before, blocks = self.point, self.objective.blocks
        after = self.objective.at(self.objective.clip(before.free + step))
        move = after.free - before.free
        # A block's share of the gain, by the trapezoid rule. A small loss may be owed to the others' moves.
        gains = np.where(blocks == FIXED, 0.0, (move * (before.gradient + after.gradient) / 2)[blocks]).sum(axis=1)
        gains[(gains < 0) & (gains > -1e-3 * np.abs(gains).max())] = 0.0
        if self.objective.rise(before, after) > 0:
            self.point = after
        elif not gains.min() < 0:
            gains[:] = -1.0
        learn(blocks, move, before.gradient, after.gradient, gains, self._learnt, self._radii)
