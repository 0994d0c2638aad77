"""The weights of a mixture of known components that have the highest likelihood."""

import numpy as np

from simstudy.arrays import Floats, Ints

MOST_STEPS = 50
LAST_GAIN = 1e-3
"""A Newton step that promises less leaves about the square of this to gain."""
RIDGE = 1e-8
SMALLEST_SLOPE = 1e-6


def best_weights(likelihoods: Floats, weights: Floats, constraints: Floats) -> Floats:
    """Maximise the sum of log(likelihoods @ w) over w >= 0, with constraints @ w as it is at the start, `weights`.

    `likelihoods` is shaped (persons, components), and neighbouring components are alike. The method is Wang's (2007)
    constrained Newton method.
    """
    mixed, weights = likelihoods @ weights, weights.copy()
    for _ in range(MOST_STEPS):
        gradient = (1 / mixed) @ likelihoods
        if not np.isfinite(gradient @ gradient):
            break
        chosen = _candidates(gradient, weights, constraints)
        ratios = likelihoods.take(chosen, axis=1)
        ratios *= 1 / mixed[:, None]
        step = _newton_step(gradient[chosen], ratios.T @ ratios, weights[chosen], constraints[:, chosen])
        slope, changes, length = gradient[chosen] @ step, ratios @ step, 1.0
        while length > 1e-6 and not np.log1p(length * changes).sum() >= length * slope / 4 - 1e-9:
            length /= 2
        weights[chosen], mixed = np.maximum(weights[chosen] + length * step, 0), mixed * (1 + length * changes)
        if slope / 2 < LAST_GAIN:
            break
    return weights


def _candidates(gradient: Floats, weights: Floats, constraints: Floats) -> Ints:
    """Return the components that have weight, those where more would gain the most, and the neighbours of both."""
    weighted = constraints * weights
    multipliers = np.linalg.solve(weighted @ constraints.T + 1e-12 * np.eye(len(constraints)), weighted @ gradient)
    rises = np.diff(gradient - multipliers @ constraints, prepend=-np.inf, append=-np.inf) > 0
    return np.convolve((weights > 0) | (rises[:-1] & ~rises[1:]), np.ones(3), "same").nonzero()[0]


def _newton_step(gradient: Floats, information: Floats, weights: Floats, constraints: Floats) -> Floats:
    """Maximise g's - s'H s / 2 with weights + s >= 0 and constraints @ s = 0, by a primal active-set method."""
    count, extra = len(weights), len(constraints)
    system = np.zeros((count + extra, count + extra))
    system[:count, :count] = information + np.diag(RIDGE * (np.diag(information) + 1))
    system[count:, :count], system[:count, count:] = constraints, constraints.T
    system[count:, count:] = -1e-14 * np.eye(extra)
    moving, new = np.concatenate([weights > 0, np.ones(extra, bool)]), weights.copy()
    slopes = np.concatenate([gradient, np.zeros(extra)])
    for _ in range(10 * count):
        rows = moving.nonzero()[0]
        solution = np.linalg.solve(system[rows[:, None], rows], slopes[rows])
        support, move = rows[:-extra], solution[:-extra]
        room = np.where(move < 0, new[support] / np.maximum(-move, 1e-300), np.inf)
        length = min(room.min(), 1.0)
        new[support] += length * move
        slopes -= length * solution @ system[rows]
        if length < 1:
            moving[support[room.argmin()]] = new[support[room.argmin()]] = 0
            continue
        entering = int(np.where(moving, -np.inf, slopes).argmax())
        if moving[entering] or slopes[entering] < SMALLEST_SLOPE:
            break
        moving[entering] = True
    return new - weights
