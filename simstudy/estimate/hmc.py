"""Hamiltonian Monte Carlo for a target that is close to standard normal.

The standard normal part of the motion is an exact rotation, and only the rest is integrated by kicks (Shahbaba, Lan,
Johnson and Neal, 2014), so a few steps cross the whole posterior. All chains move together.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from simstudy.arrays import Floats

Target = Callable[[Floats], tuple[Floats, Floats]]
"""From positions shaped (coordinates, chains) to log densities and their gradients."""
MOST_STEPS = 64
DIVERGENCE = 1000.0


class Trace(NamedTuple):
    """Of the watched coordinates, shaped (iterations, chains, coordinates)."""

    positions: Floats
    gradients: Floats
    divergences: Floats
    """How many in each iteration."""


class Chains:
    """Only the first `watched` coordinates are recorded and have their centre and scale adapted."""

    def __init__(self, target: Target, size: int, watched: int, count: int, rng: Generator) -> None:
        self._target, self._watched, self._rng = target, watched, rng
        self._centre = np.zeros((watched, 1))
        self._scale: Floats | None = None
        self.step, self.acceptance = 0.6 if size == watched else 0.25, 0.75
        self.length = 1.0
        """Of a trajectory, relative to the quarter turn that gives independent draws from a normal target."""
        start = rng.standard_normal((size, count))
        start[:watched] /= 2
        self._state = self._at(start)
        for _ in range(30):
            if np.isfinite(self._state[1]).all():
                break
            start[:, ~np.isfinite(self._state[1])] /= 2
            self._state = self._at(start)

    def warm_up(self) -> None:
        """A target that proves easy gets little."""
        self.adapt(self.run(10, tuning=True), rescale=False)
        self.run(5, tuning=True)
        for iterations in (25, 50):
            if self.step < 0.4:
                self.adapt(self.run(iterations, tuning=True), rescale=True)
                self.run(10, tuning=True)

    def run(self, iterations: int, tuning: bool = False) -> Trace:
        positions, gradients = np.empty((2, iterations, self._state[0].shape[1], self._watched))
        divergences, log_steps = np.zeros(iterations), []
        for iteration in range(iterations):
            errors = self._move()
            divergences[iteration] = (errors > DIVERGENCE).sum()
            positions[iteration], gradients[iteration] = self._state[3].T, self._state[4].T
            if tuning:
                gap = np.exp(-np.maximum(errors, 0)).mean() - self.acceptance
                self.step = min(max(self.step * math.exp(gap / (1 + iteration / 8)), 1 / MOST_STEPS), 0.8)
                log_steps.append(math.log(self.step))
        if tuning:
            self.step = math.exp(np.mean(log_steps[iterations // 2 :]))
        return Trace(positions, gradients, divergences)

    def adapt(self, trace: Trace, rescale: bool) -> None:
        """Centre and scale by draws and gradients together, which is exact for a normal target."""
        draws, gradients = (each[len(each) // 4 :].reshape(-1, self._watched) for each in trace[:2])
        moved, pulled = draws - draws.mean(axis=0), gradients - gradients.mean(axis=0)
        shrunk = (moved * pulled).sum(axis=0) / ((pulled * pulled).sum(axis=0) + 1e-9)
        self._centre = (draws.mean(axis=0) - shrunk * gradients.mean(axis=0))[:, None]
        position = self._state[0].copy()
        position[: self._watched] = self._state[3] - self._centre
        if rescale:
            spread, pull = ((each.T @ each + 10 * np.eye(self._watched)) for each in (moved, pulled))
            root, inverse = _power(pull, 0.5), _power(pull, -0.5)
            self._scale = np.linalg.cholesky(inverse @ _power(root @ spread @ root, 0.5) @ inverse)
        if self._scale is not None:
            position[: self._watched] = np.linalg.solve(self._scale, position[: self._watched])
        self._state = self._at(position)

    def _at(self, position: Floats) -> list[Floats]:
        """Return the position, log density and kick, then the watched position and gradient on the target's scale."""
        watched, placed = self._watched, position.copy()
        placed[:watched] = self._centre + (
            position[:watched] if self._scale is None else self._scale @ position[:watched]
        )
        density, gradient = self._target(placed)
        kick = gradient + position
        if self._scale is not None:
            kick[:watched] = self._scale.T @ gradient[:watched] + position[:watched]
        return [position, density, kick, placed[:watched], gradient[:watched]]

    def _move(self) -> Floats:
        """Make one transition, and return each chain's error in energy."""
        state = self._state
        length = self._rng.uniform(1.25, 1.9 * self.length)
        steps = math.ceil(length / self.step - 0.3)
        step = length / steps
        cos, sin = math.cos(step), math.sin(step)
        momentum = self._rng.standard_normal(state[0].shape)
        energy = 0.5 * np.einsum("pc,pc->c", momentum, momentum) - state[1]
        for number in range(steps):
            momentum += (step if number else step / 2) * state[2]
            position = state[0]
            state = self._at(cos * position + sin * momentum)
            momentum *= cos
            momentum -= sin * position
        momentum += step / 2 * state[2]
        errors = 0.5 * np.einsum("pc,pc->c", momentum, momentum) - state[1] - energy
        errors[~np.isfinite(errors)] = np.inf
        accepted = errors < self._rng.standard_exponential(len(errors))
        self._state = (
            state if accepted.all() else [np.where(accepted, *both) for both in zip(state, self._state, strict=True)]
        )
        return errors


def _power(matrix: Floats, power: float) -> Floats:
    spectrum, axes = np.linalg.eigh(matrix)
    return (axes * spectrum**power) @ axes.T
