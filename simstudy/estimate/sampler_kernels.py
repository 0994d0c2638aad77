"""The elementwise steps of the sampler and of its summary."""

import numpy as np
from numpy.random import Generator

from simstudy.arrays import Floats
from simstudy.compiled import inlined, kernel


@kernel
def standard_normal(rng: Generator, shape: tuple[int, ...]) -> Floats:
    """These are NumPy's numbers, in a quarter of its time."""
    return rng.standard_normal(shape)


@kernel
def kick_and_rotate(position: Floats, gradient: Floats, momentum: Floats, kick: float, angle: float) -> Floats:
    """Return the new position, and change `momentum`. The kick is by the gradient less that of a standard normal."""
    cos, sin, moved = np.cos(angle), np.sin(angle), np.empty(position.shape)
    for at in range(position.size):
        kicked = momentum.flat[at] + kick * (gradient.flat[at] + position.flat[at])
        moved.flat[at] = cos * position.flat[at] + sin * kicked
        momentum.flat[at] = cos * kicked - sin * position.flat[at]
    return moved


@kernel
def kinetic_energy(position: Floats, gradient: Floats, momentum: Floats, kick: float) -> Floats:
    """Return that of each chain after a kick. The arrays are shaped (coordinates, chains)."""
    energy = np.zeros(position.shape[1])
    for row in range(position.shape[0]):
        for chain in range(position.shape[1]):
            energy[chain] += 0.5 * (momentum[row, chain] + kick * (gradient[row, chain] + position[row, chain])) ** 2
    return energy


@kernel
def control_weights(places: Floats, gradients: Floats, lengths: Floats) -> Floats:
    """Return weights of the draws that add up to 1, and under which g, 1 + t g and 2 t + t^2 g have a mean of 0.

    t and g are `places` and `gradients` over `lengths`. They and the weights are shaped (values, draws). A weighted
    mean is the intercept of a regression on the three.
    """
    count = places.shape[1]
    weights, controls, offsets = np.full(places.shape, 1 / count), np.empty((3, count)), np.empty(3)
    for value in range(len(places)):
        scale = 1 / lengths[value] if lengths[value] else 0.0
        for draw in range(count):
            t, g = places[value, draw] * scale, gradients[value, draw] * scale
            controls[0, draw], controls[1, draw], controls[2, draw] = g, 1 + t * g, t * (2 + t * g)
        # Each control is centred and freed of the earlier ones, so that it can be regressed on by itself.
        for one in range(3):
            offsets[one] = _mean(controls, one)
            for draw in range(count):
                controls[one, draw] -= offsets[one]
        for one in range(3):
            squares = _product(controls, one, one) + 1e-6
            for later in range(one + 1, 3):
                share = _product(controls, one, later) / squares
                offsets[later] -= share * offsets[one]
                for draw in range(count):
                    controls[later, draw] -= share * controls[one, draw]
            share = offsets[one] / squares
            for draw in range(count):
                weights[value, draw] -= share * controls[one, draw]
    return weights


@inlined
def _mean(rows: Floats, row: int) -> float:
    total = 0.0
    for at in range(rows.shape[1]):
        total += rows[row, at]
    return total / rows.shape[1]


@inlined
def _product(rows: Floats, one: int, other: int) -> float:
    total = 0.0
    for at in range(rows.shape[1]):
        total += rows[one, at] * rows[other, at]
    return total
