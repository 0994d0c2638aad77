"""A map along the ridge of a product of two logistic curves, logistic(a eta + d) logistic(b theta + e).

Data fix the sum of the two curves' hazards, and the mean of their slopes, far better than either curve. The map is one
to one, and turns straight lines into curves along which those stay about the same. A point is (a, d, b, e).
"""

import math

import numpy as np

from simstudy.arrays import Floats
from simstudy.compiled import inlined, kernel

FLATTENING = 0.35
"""The mean of logistic(a theta + d) over a standard normal theta is near logistic(d / sqrt(1 + FLATTENING a^2))."""
STEP = 1e-6


@inlined
def _log_logistic(x: float) -> float:
    return min(x, 0.0) - math.log1p(math.exp(-abs(x)))


@inlined
def _along_mean_slope(
    mean: float, gap: float, first: float, second: float, low: float, width: float, x: float
) -> float:
    """Solve first (low + width logistic(x)) + second (x - gap) = mean for x, by Newton's method within a bracket."""
    below, above = gap + (mean - first * (low + width)) / second, gap + (mean - first * low) / second
    for _ in range(200):
        if not below <= x <= above:
            x = (below + above) / 2
        share = 1 / (1 + math.exp(-x))
        excess = first * (low + width * share) + second * (x - gap) - mean
        below, above = (below, x) if excess > 0 else (x, above)
        step = excess / (first * width * share * (1 - share) + second)
        x -= min(max(step, -2.0), 2.0) if abs(x) < 20 else step
        if not abs(step) > 1e-8 * (1 + abs(x)):
            return x
    return np.nan


@inlined
def _bend(point: Floats, anchor: Floats, noise: Floats, start: float, bent: Floats) -> float:
    """Fill in the bent point and the log Jacobian, less a constant. Return a's logit, a `start` for points nearby."""
    a, d, b, e = point
    _, anchor_d, _, anchor_e, low, width, log_total, split, anchor_first, anchor_second = anchor
    log_total, split = log_total - (d - anchor_d + e - anchor_e) / 2, split + (e - anchor_e) - (d - anchor_d)
    log_share = _log_logistic(split)
    hazard, other_hazard = math.exp(log_total + log_share), math.exp(log_total + log_share - split)
    first, second = -math.expm1(-hazard), -math.expm1(-other_hazard)

    share = (a - low) / width
    x, growth = math.log(share / (1 - share)), share * (1 - share)
    if len(noise):
        stretch = math.sqrt((anchor_second**2 + noise[1] ** 2) / (second**2 + noise[1] ** 2))
        x += math.log((anchor_first**2 + noise[0] ** 2) / (first**2 + noise[0] ** 2)) / 2
        share, b = 1 / (1 + math.exp(-x)), b * stretch
    else:
        mean, gap = anchor_first * a + anchor_second * b, x - b
        x = _along_mean_slope(mean, gap, first, second, low, width, x if np.isnan(start) else start)
        share, b = 1 / (1 + math.exp(-x)), x - gap
        stretch = (anchor_first * width * growth + anchor_second) / (first * width * share * (1 - share) + second)
    a = low + width * share

    scale, other_scale = math.sqrt(1 + FLATTENING * a * a), math.sqrt(1 + FLATTENING * b * b)
    bent[0], bent[1] = a, -(hazard + math.log(first)) * scale
    bent[2], bent[3] = b, -(other_hazard + math.log(second)) * other_scale
    bent[4] = math.log(
        hazard / first * other_hazard / second * scale * other_scale * stretch * share * (1 - share) / growth
    )
    return x


def anchors_at(points: Floats, low: Floats, high: Floats) -> Floats:
    """Return for each item what `bend` needs to keep one point in place, and a between `low` and `high`."""
    hazards = np.logaddexp(0, -points[:, 1::2] / np.sqrt(1 + FLATTENING * points[:, ::2] ** 2))
    levels = np.log([hazards.sum(axis=1), hazards[:, 0] / hazards[:, 1]])
    return np.column_stack([points, low, high - low, *levels, -np.expm1(-hazards)])


@kernel
def bend(points: Floats, anchors: Floats, noise: Floats) -> tuple[Floats, Floats]:
    """Return the bent points followed by their log Jacobians, and the derivatives of those five in each of the four.

    `points` are shaped (chains, items, 4). If the two curves have the same trait, `noise` is empty. Otherwise data fix
    each slope times its curve's chance of failing, and `noise` has the errors of those two products.
    """
    chains, items, _ = points.shape
    bent, slopes, nudged = np.empty((chains, items, 5)), np.empty((chains, items, 4, 5)), np.empty(4)
    for chain in range(chains):
        for item in range(items):
            start = _bend(points[chain, item], anchors[item], noise, np.nan, bent[chain, item])
            for column in range(4):
                for other in range(4):
                    nudged[other] = points[chain, item, other]
                step = (
                    STEP
                    if column
                    else STEP * min(nudged[0] - anchors[item, 4], anchors[item, 4] + anchors[item, 5] - nudged[0])
                )
                nudged[column] += step
                _bend(nudged, anchors[item], noise, start, slopes[chain, item, column])
                for other in range(5):
                    slopes[chain, item, column, other] = (
                        slopes[chain, item, column, other] - bent[chain, item, other]
                    ) / step
    return bent, slopes
