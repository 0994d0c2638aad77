"""MAP and ML trait scores, by Newton steps from each person's posterior mean."""

from collections.abc import Callable

import numpy as np

from simstudy.arrays import Floats, Responses
from simstudy.estimate.result import Scores
from simstudy.model.form import Form

SCORE_BOUND = 6.0
STEP = 1e-3


def modal_scores(form: Form, values: Floats, responses: Responses, start: Floats, precision: Floats) -> Scores:
    """Maximise each person's likelihood times a centred normal prior. A `precision` of zero gives ML."""
    theta = np.clip(start, -SCORE_BOUND, SCORE_BOUND)
    traits = theta.shape[1]
    variance = np.full_like(theta, np.nan)
    moving = np.arange(len(theta))
    for _ in range(100):
        own = responses[moving]

        def height(points: Floats, own: Responses = own) -> Floats:
            prior = -0.5 * ((points @ precision) * points).sum(axis=1)
            return form.log_probabilities(values, points, own).sum(axis=1) + prior

        level, gradient, information = _derivatives(height, theta[moving])
        spectrum, axes = np.linalg.eigh(information)
        # Absolute eigenvalues give an uphill step where the surface is not concave.
        inverse = (axes / np.maximum(np.abs(spectrum), 1e-9)[:, None]) @ axes.transpose(0, 2, 1)
        variance[moving] = np.where(spectrum[:, :1] > 1e-9, inverse[:, range(traits), range(traits)], np.nan)
        step = (inverse @ gradient[..., None])[..., 0]
        step /= np.maximum(1.0, np.abs(step).max(axis=1, keepdims=True))
        for _ in range(8):
            moved = np.clip(theta[moving] + step, -SCORE_BOUND, SCORE_BOUND)
            overshot = height(moved) < level - 1e-9
            if not overshot.any():
                break
            step[overshot] /= 4
        still_moving = np.abs(moved - theta[moving]).max(axis=1) > 1e-5
        theta[moving] = moved
        moving = moving[still_moving]
        if not len(moving):
            break
    runaway = (np.abs(theta) >= SCORE_BOUND) | np.isnan(variance)
    return Scores(theta, np.sqrt(np.where(runaway, np.nan, variance)), runaway)


def _derivatives(height: Callable[[Floats], Floats], theta: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the height, its gradient and minus its Hessian for every person, by central differences."""
    nudges = STEP * np.eye(theta.shape[1])
    level = height(theta)
    up, down = (np.array([height(theta + sign * nudge) for nudge in nudges]) for sign in (1, -1))
    bend = up + down - 2 * level
    hessian = np.empty((len(theta), len(nudges), len(nudges)))
    for row, nudge in enumerate(nudges):
        hessian[:, row, row] = bend[row]
        for column, other in enumerate(nudges[:row]):
            both = height(theta + nudge + other) + height(theta - nudge - other) - 2 * level
            hessian[:, row, column] = hessian[:, column, row] = (both - bend[row] - bend[column]) / 2
    return level, (up - down).T / (2 * STEP), -hessian / STEP**2
