"""A parabola through the values near the answer, and where such curves cross their limits."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, ndtr, ndtri

from simstudy.arrays import Bools, Floats
from simstudy.metrics.intervals import Scale
from simstudy.solve.requirement import Estimate, Requirement, deviance, dispersion

SCORING_STEPS = 50
LONGEST_STEP = 0.5
"""In probits. Near a rate of 0 or 1 a full step overshoots."""
LARGEST_PROBIT = 6.0
TAIL = 0.022
"""On each side. A search stops when its interval happens to be short, which raises this to about 0.025."""
CONTENDING = 3.0
"""A requirement that is met by fewer standard errors than this at the answer might be the one that decides it."""


class LocalCurve(NamedTuple):
    """One requirement along a grid of positions."""

    values: Floats
    """On the metric's scale."""
    margins: Floats
    errors: Floats
    """The standard errors of the margins."""
    p_value: float
    """Of the test that the curve fits."""


def fit_curve(
    requirement: Requirement, estimates: dict[float, Estimate | None], grid: Floats, same_data: bool
) -> LocalCurve:
    """Fit the straightened metric by a polynomial in the position, weighting by replications.

    `estimates` are by position, in order, and None where the row does not exist, as item 12 does not in a test of 10.
    The fit is linear in the working responses y, as L y, so its variances are the diagonal of L V L'. The weights do
    not use the observed errors, which are smallest just where a heavy tail happened to be missed. If the values share
    their data, their correlation is unknown, so each variance is the larger of those under the two extremes.
    """
    known = {position: each for position, each in estimates.items() if each and not each.is_blank}
    straight, errors, p_value = np.full(len(grid), np.nan), np.ones(len(grid)), 1.0
    if known:
        positions, middle = np.array(list(known)), grid.mean()
        terms = _terms(positions)
        design, on_grid = (np.vander(at - middle, terms) for at in (positions, grid))
        fit = _probit_fit if requirement.scale is Scale.RATE else _least_squares_fit
        responses, weights, variances, misfit = fit(requirement, list(known.values()), design)
        smoother = on_grid @ _solver(design, weights)
        straight, errors = smoother @ responses, np.sqrt(smoother**2 @ variances)
        if same_data:
            counts = np.array([each.replications for each in known.values()])
            correlations = np.sqrt(np.minimum.outer(counts, counts) / np.maximum.outer(counts, counts))
            spread = smoother * np.sqrt(variances)
            errors = np.maximum(errors, np.sqrt(np.abs(spread @ correlations * spread).sum(axis=1)))
        if len(known) > terms:
            p_value = float(chdtrc(len(known) - terms, misfit))
    margins = requirement.side * (straight - requirement.straightened(requirement.limit))
    nearest = np.abs(grid[:, None] - list(estimates)).argmin(axis=1)
    margins[np.array([each is None for each in estimates.values()])[nearest]] = np.inf
    margins[np.array([each is not None and each.is_blank for each in estimates.values()])[nearest]] = -np.inf
    return LocalCurve(_on_scale(requirement.scale, straight), margins, errors, p_value)


def _terms(positions: Floats) -> int:
    """A parabola needs a value well inside the others. At an end of the range a line serves."""
    if len(positions) < 3:
        return len(positions)
    shares = (positions - positions[0]) / np.ptp(positions)
    return 3 if (np.abs(shares - 0.5) < 0.3).any() else 2


def _solver(design: Floats, weights: Floats) -> Floats:
    """Return the matrix that gives the weighted least-squares coefficients."""
    return np.linalg.pinv(design * np.sqrt(weights)[:, None]) * np.sqrt(weights)


class _Fit(NamedTuple):
    responses: Floats
    """On the straightened scale. Their weighted least-squares fit is the curve."""
    weights: Floats
    variances: Floats
    misfit: float
    """A chi-square statistic, with as many degrees of freedom as there are values to spare."""


def _least_squares_fit(requirement: Requirement, estimates: list[Estimate], design: Floats) -> _Fit:
    """The statistic of misfit is the weighted sum of squared residuals, scaled to have the right mean."""
    responses = np.array([requirement.straightened(each.value) for each in estimates])
    weights = np.array([each.replications for each in estimates], float)
    variances = np.array([requirement.straightened_error(each) ** 2 for each in estimates])
    spare, residual_maker = len(design) - design.shape[1], np.eye(len(design)) - design @ _solver(design, weights)
    found, expected = weights @ (residual_maker @ responses) ** 2, weights @ residual_maker**2 @ variances
    return _Fit(responses, weights, variances, spare * found / expected if spare else 0.0)


def _probit_fit(requirement: Requirement, estimates: list[Estimate], design: Floats) -> _Fit:
    """Fit a quasi-binomial model by Fisher scoring. The statistic of misfit is its scaled deviance."""
    counts = np.array([each.replications for each in estimates], float)
    observed = np.array([requirement.tempered(each) for each in estimates])
    probits = np.full(len(counts), requirement.straightened(requirement.limit))
    for _ in range(SCORING_STEPS):
        held = np.clip(probits, -LARGEST_PROBIT, LARGEST_PROBIT)
        rates, slopes = ndtr(held), np.exp(-(held**2) / 2) / math.sqrt(2 * math.pi)
        responses, weights = probits + (observed - rates) / slopes, counts * slopes**2 / (rates * (1 - rates))
        step = design @ _solver(design, weights) @ responses - probits
        if np.abs(step).max() < 1e-6:
            break
        probits = probits + step / max(1, np.abs(step).max() / LONGEST_STEP)
    scale = dispersion(estimates)
    return _Fit(responses, weights, scale / weights, float(counts @ deviance(observed, rates)) / scale)


def _on_scale(scale: Scale, straight: Floats) -> Floats:
    if scale is Scale.RATE:
        return ndtr(straight)
    if scale is Scale.SIZE:
        return np.exp(straight)
    return np.tanh(straight) if scale is Scale.CORRELATION else straight


class Crossing(NamedTuple):
    """Places on the grid. An end of the interval is None if it lies beyond the grid."""

    at: int
    low: int | None
    high: int | None
    p_value: float
    """Of the test that all the contending curves fit."""


def find_crossing(curves: Iterable[LocalCurve]) -> Crossing | None:
    """Return where the curves come to meet all their limits, with a 95% interval, or None if they nowhere do.

    The interval holds the places that no test rejects, as Fieller's (1954) does for one line. A place is too high if
    every requirement is clearly met there, which needs no correction (Berger, 1982). It is too low if
    any is clearly missed. The worst of several close ones looks worse than it is, so that test has Bonferroni's
    correction for the number of contenders.
    """
    curves = list(curves)
    z_scores = np.array([curve.margins / curve.errors for curve in curves])
    worst = z_scores.min(axis=0)
    met = worst >= 0
    if not met.any():
        return None
    at = _first(~met[:-1] & met[1:])
    at = 0 if at is None else at + 1
    contending = z_scores[:, at] < CONTENDING
    contenders = max(int(contending.sum()), 1)
    too_low = np.flatnonzero(worst[:at] < ndtri(TAIL / contenders))
    too_high = _first(worst[at:] > -ndtri(TAIL))
    p_value = min((curve.p_value for curve, close in zip(curves, contending, strict=True) if close), default=1.0)
    low = int(too_low[-1]) + 1 if len(too_low) else None
    return Crossing(at, low, None if too_high is None else at + too_high, min(contenders * p_value, 1.0))


def _first(mask: Bools) -> int | None:
    return int(mask.argmax()) if mask.any() else None
