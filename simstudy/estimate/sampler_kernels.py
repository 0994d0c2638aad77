"""The elementwise steps of the sampler, of its map to the values and of its diagnostics."""

import numpy as np

from simstudy.arrays import Bools, Floats, Ints
from simstudy.compiled import kernel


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
def place_scores(draws: Floats, order: Ints, scores: Floats) -> Floats:
    """Give each row's draws the rising `scores` by their rank, and then by their distance from the row's median.

    `order` sorts each row, whose length is even.
    """
    rows, count = draws.shape
    placed = np.empty((2, rows, count))
    for row in range(rows):
        below, above = count // 2 - 1, count // 2
        twice_median = draws[row, order[row, below]] + draws[row, order[row, above]]
        for rank in range(count):
            placed[0, row, order[row, rank]] = scores[rank]
            lower, upper = order[row, max(below, 0)], order[row, min(above, count - 1)]
            downwards = (above == count) | ((below >= 0) & (draws[row, lower] + draws[row, upper] > twice_median))
            placed[1, row, lower if downwards else upper] = scores[rank]
            below, above = below - downwards, above + 1 - downwards
    return placed
