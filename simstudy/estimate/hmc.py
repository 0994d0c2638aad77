"""Hamiltonian Monte Carlo for a target that is close to standard normal.

The standard normal part of the motion is an exact rotation, and only the rest is integrated by kicks (Shahbaba, Lan,
Johnson and Neal, 2014), so a few steps cross the whole posterior. All chains move together.
"""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from simstudy.arrays import Floats
from simstudy.estimate.sampler_kernels import kick_and_rotate, kinetic_energy, standard_normal

Target = Callable[[Floats], tuple[Floats, Floats]]
"""From positions shaped (coordinates, chains) to log densities and their gradients."""
MOST_STEPS = 64
LONGEST_STEP = 0.8
DIVERGENCE = 1000.0
MANY_COORDINATES = 300
"""With fewer, handing the random generator to a kernel takes longer than the kernel saves."""
QUARTER_TURN = (1.25, 1.9)
"""The range of a trajectory's usual length."""
NARROW_TURN = (1.45, 1.72)
"""For a joint target, whose error in energy grows steeply with the length."""
LOBATTO_STEPS = (4, 5, 6, 7)
"""A target that needs more is too far from normal to gain from uneven steps."""


class Trace(NamedTuple):
    """Of the watched coordinates, shaped (iterations, chains, coordinates)."""

    positions: Floats
    gradients: Floats
    divergences: Floats
    """How many in each iteration."""


class Stretch:
    """The symmetric map that multiplies by a factor along each of some orthonormal axes, which are columns."""

    def __init__(self, axes: Floats, factors: Floats) -> None:
        self.axes, self.factors, self._added = axes, factors, axes * (factors - 1)

    def __call__(self, columns: Floats) -> Floats:
        return columns + self._added @ (self.axes.T @ columns)

    def inverse(self) -> "Stretch":
        return Stretch(self.axes, 1 / self.factors)


class State(NamedTuple):
    """Each array has a column for each chain."""

    position: Floats
    density: Floats
    gradient: Floats
    watched_position: Floats
    """This and the next are on the target's scale."""
    watched_gradient: Floats


class Chains:
    """Only the first `watched` coordinates are recorded and have their centre and scale adapted."""

    def __init__(self, target: Target, size: int, watched: int, count: int, rng: Generator) -> None:
        self._target, self._watched, self._rng = target, watched, rng
        self._normal = partial(standard_normal, rng) if size > MANY_COORDINATES else rng.standard_normal
        self._centre = np.zeros((watched, 1))
        self._scale: Stretch | None = None
        self.is_joint = size > watched
        """Whether there are thousands of further coordinates, each slightly skewed, whose errors add up."""
        self.step, self.acceptance = (0.4, 0.9) if self.is_joint else (LONGEST_STEP, 0.75)
        self.length = 1.0
        """Of a trajectory, relative to the quarter turn that gives independent draws from a normal target."""
        start = rng.standard_normal((size, count))
        start[:watched] /= 2
        self._state = self._at(start)
        for _ in range(30):
            if np.isfinite(self._state.density).all():
                break
            start[:, ~np.isfinite(self._state.density)] /= 2
            self._state = self._at(start)

    def warm_up(self) -> None:
        """A target that proves easy gets little."""
        self.adapt(self.run(4, tuning=True), rescale=False)
        self.run(3, tuning=True)
        if self.step < 0.7:
            self.adapt(self.run(5, tuning=True), rescale=False)
            self.run(5, tuning=True)
        for iterations in (25, 50):
            if self.step < (0.25 if self.is_joint else 0.4):
                self.adapt(self.run(iterations, tuning=True), rescale=True)
                self.run(10, tuning=True)

    def run(self, iterations: int, tuning: bool = False) -> Trace:
        positions, gradients = np.empty((2, iterations, self._state.position.shape[1], self._watched))
        divergences, log_steps = np.zeros(iterations), []
        for iteration in range(iterations):
            errors = self._move()
            divergences[iteration] = (errors > DIVERGENCE).sum()
            positions[iteration], gradients[iteration] = self._state.watched_position.T, self._state.watched_gradient.T
            if tuning:
                gap = np.exp(-np.maximum(errors, 0)).mean() - self.acceptance
                self.step = min(max(self.step * math.exp(gap / (1 + iteration / 8)), 1 / MOST_STEPS), LONGEST_STEP)
                log_steps.append(math.log(self.step))
        if tuning:
            self.step = math.exp(np.mean(log_steps[iterations // 2 :]))
        return Trace(positions, gradients, divergences)

    def adapt(self, trace: Trace, rescale: bool) -> None:
        """Centre and scale by draws and gradients together, which is exact for a normal target.

        Such a target's gradient is linear in the position. So the centre is where each coordinate's regression on its
        gradient gives a gradient of 0.
        """
        draws, gradients = (each[len(each) // 4 :].reshape(-1, self._watched) for each in trace[:2])
        moved, pulled = draws - draws.mean(axis=0), gradients - gradients.mean(axis=0)
        shrunk = (moved * pulled).sum(axis=0) / ((pulled * pulled).sum(axis=0) + 1e-9)
        self._centre = (draws.mean(axis=0) - shrunk * gradients.mean(axis=0))[:, None]
        position = self._state.position.copy()
        position[: self._watched] = self._state.watched_position - self._centre
        if rescale:
            self._scale = _matching_stretch(moved, pulled)
        if self._scale is not None:
            position[: self._watched] = self._scale.inverse()(position[: self._watched])
        self._state = self._at(position)

    def _at(self, position: Floats) -> State:
        watched, scale = self._watched, self._scale
        placed = self._centre + (scale(position[:watched]) if scale else position[:watched])
        density, gradient = self._target(
            placed if watched == len(position) else np.vstack([placed, position[watched:]])
        )
        gradient = np.ascontiguousarray(gradient)
        of_watched = gradient[:watched].copy() if scale else gradient[:watched]
        if scale:
            gradient[:watched] = scale(of_watched)
        return State(position, density, gradient, placed, of_watched)

    def _move(self) -> Floats:
        """Make one transition, and return each chain's error in energy."""
        state = self._state
        shortest, longest = NARROW_TURN if self.is_joint and self.length == 1 else QUARTER_TURN
        length = self._rng.uniform(shortest, longest * self.length)
        steps = math.ceil(length / self.step - 0.4)
        if self.is_joint and steps in LOBATTO_STEPS and length <= QUARTER_TURN[1]:
            angles, kicks = ((length * each).tolist() for each in _lobatto_rule(steps))
        else:
            outer, inner = _kick_weights(length / steps, steps)
            angles, kicks = [length / steps] * steps, [outer, *[inner] * (steps - 1), outer]
        momentum = self._normal(state.position.shape)
        energy = kinetic_energy(state.position, state.gradient, momentum, 0.0) - state.density
        for kick, angle in zip(kicks, angles, strict=False):
            state = self._at(kick_and_rotate(state.position, state.gradient, momentum, kick, angle))
        errors = kinetic_energy(state.position, state.gradient, momentum, kicks[-1]) - state.density - energy
        errors[~np.isfinite(errors)] = np.inf
        for chain in np.flatnonzero(errors >= self._rng.standard_exponential(len(errors))).tolist():
            for proposed, kept in zip(state, self._state, strict=True):
                proposed[..., chain] = kept[..., chain]
        self._state = state
        return errors


def _matching_stretch(draws: Floats, gradients: Floats) -> Stretch:
    """Return the stretch under which centred draws and gradients, in rows, have equal covariances.

    Outside the space that they span nothing is known, so nothing is stretched. A slight stretch is likely noise.
    """
    size = draws.shape[1]
    basis = np.linalg.qr(np.vstack([draws, gradients]).T)[0] if 2 * len(draws) < size else np.eye(size)
    spread, pull = (
        each.T @ each + (10 + size / 10) * np.eye(basis.shape[1]) for each in (draws @ basis, gradients @ basis)
    )
    root = np.linalg.cholesky(pull)
    spectrum, axes = np.linalg.eigh(root.T @ spread @ root)
    half = np.linalg.solve(root.T, axes * spectrum**0.25)
    variances, axes = np.linalg.eigh(half @ half.T)
    clear = np.abs(np.log(variances)) > 0.3
    return Stretch(basis @ axes[:, clear], np.sqrt(variances[clear]))


@cache
def _lobatto_rule(steps: int) -> tuple[Floats, Floats]:
    """Return the steps and kicks of a trajectory of length 1, by the nodes and weights of Gauss-Lobatto quadrature.

    To first order in the target's departure from normal, the error has the order 2 `steps` (Laskar and Robutel, 2001).
    """
    legendre = np.polynomial.Legendre.basis(steps)
    nodes = np.r_[-1, legendre.deriv().roots(), 1]
    return np.diff(nodes) / 2, 1 / (steps * (steps + 1) * legendre(nodes) ** 2)


def _kick_weights(step: float, steps: int) -> tuple[float, float]:
    """Return the lengths of the first and last kick, and of those between.

    Along the rotation, a cubic term of the log density has the frequencies 1 and 3. With two or three steps the
    weights are those that integrate both exactly. Any weights keep the trajectory reversible and its volume.
    """
    half = step * steps / 2
    if steps not in (2, 3) or 2 * half > QUARTER_TURN[1]:
        return step / 2, step
    outer_1, outer_3 = 2 * math.cos(half), 2 * math.cos(3 * half)
    inner_1, inner_3 = ((steps - 1) * math.cos(frequency * (half - step)) for frequency in (1, 3))
    exact_1, exact_3 = 2 * math.sin(half), 2 * math.sin(3 * half) / 3
    determinant = outer_1 * inner_3 - outer_3 * inner_1
    return (exact_1 * inner_3 - exact_3 * inner_1) / determinant, (outer_1 * exact_3 - outer_3 * exact_1) / determinant
