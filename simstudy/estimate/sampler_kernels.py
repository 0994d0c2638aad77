"""The elementwise steps of the sampler, of its map to the values and of its summary."""

import numpy as np

from simstudy.arrays import Bools, Floats
from simstudy.compiled import inlined, kernel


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
def follow_splines(
    places: Floats, pieces: Floats, ranges: Floats, is_sd: Bools, mapped: Floats, slopes: Floats
) -> Floats:
    """Map `places` on the splines, shaped (chains, coordinates), into bounded ranges. Return the log Jacobians.

    `pieces` are the cubics of the logit, shaped (coordinates, pieces, 4). `ranges` has a row for each coordinate: its
    lower end, its width and its warped mode. The last columns of `mapped` get the warped values less their modes, and
    then the values. `slopes` gets the derivatives of those two and of the log Jacobian.
    """
    chains, count = places.shape
    first, log_jacobians = mapped.shape[1] - 2 * count, np.zeros(chains)
    for chain in range(chains):
        product = 1.0
        for at in range(count):
            place = places[chain, at]
            piece = int(min(place, pieces.shape[1] - 1)) if place > 0 else 0
            t, c1, c2, c3 = place - piece, pieces[at, piece, 1], pieces[at, piece, 2], pieces[at, piece, 3]
            slope = c1 + t * (2 * c2 + 3 * t * c3)
            share = 1 / (1 + np.exp(-(pieces[at, piece, 0] + t * (c1 + t * (c2 + t * c3)))))
            value, growth = ranges[at, 0] + ranges[at, 1] * share, share * (1 - share) * slope
            mapped[chain, first + at] = (np.log1p(value * value) if is_sd[at] else value) - ranges[at, 2]
            mapped[chain, first + count + at] = value
            slopes[0, chain, at] = ranges[at, 1] * growth * (2 * value / (1 + value * value) if is_sd[at] else 1.0)
            slopes[1, chain, at] = ranges[at, 1] * growth
            slopes[2, chain, at] = (1 - 2 * share) * slope + (2 * c2 + 6 * t * c3) / slope
            product *= growth
            if not 1e-100 < product < 1e100:
                log_jacobians[chain] += np.log(product)
                product = 1.0
        log_jacobians[chain] += np.log(product)
    return log_jacobians


@kernel
def pull_through_splines(by_mapped: Floats, slopes: Floats) -> Floats:
    """Return the gradient in the places of `follow_splines`, with that of the log Jacobian."""
    _, chains, count = slopes.shape
    first, by_place = by_mapped.shape[1] - 2 * count, slopes[2].copy()
    for chain in range(chains):
        for at in range(count):
            by_place[chain, at] += by_mapped[chain, first + at] * slopes[0, chain, at]
            by_place[chain, at] += by_mapped[chain, first + count + at] * slopes[1, chain, at]
    return by_place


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
