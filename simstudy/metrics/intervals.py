"""95% Monte Carlo intervals of summaries."""

import math
from enum import Enum

from simstudy.arrays import Z_95, Floats


class Scale(Enum):
    """The values that a summary can take."""

    ANY = (-math.inf, math.inf)
    SIZE = (0.0, math.inf)
    CORRELATION = (-1.0, 1.0)
    RATE = (0.0, 1.0)


def wilson(rate: float, mcse: float, replications: int) -> tuple[float, float]:
    """Wilson's (1927) interval, (p + z^2 / 2n +- z sqrt(p (1 - p) / n + z^2 / 4n^2)) / (1 + z^2 / n).

    A replication may hold many dependent trials, so n is their effective number, p (1 - p) / mcse^2. A rate that
    shows no error, such as 0 or 1, counts one trial for each replication.
    """
    trials = rate * (1 - rate) / mcse**2 if mcse > 1e-12 else replications
    centre, shrinkage = rate + Z_95**2 / (2 * trials), 1 + Z_95**2 / trials
    half = Z_95 * math.sqrt(max(rate * (1 - rate), 0) / trials + Z_95**2 / (4 * trials**2))
    return 0.0 if rate <= 0 else (centre - half) / shrinkage, 1.0 if rate >= 1 else (centre + half) / shrinkage


def long_tailed(value: float, mcse: float, influence: Floats, degrees_of_freedom: float) -> tuple[float, float]:
    """Return value +- t mcse, lengthened by z^2 (max + min of the influences) on the side of the longer tail.

    `influence` is each replication's share in the error, so that the squares add up to mcse^2. A run that happens to
    miss the rare extreme replications has both too low a value and too low an error. As Wilson's interval allows for
    z^2 unseen trials, this allows for z^2 unseen replications. It adds next to nothing if the two tails are alike.
    """
    from scipy.special import stdtrit

    half = float(stdtrit(max(degrees_of_freedom, 1), 0.975)) * mcse
    lean = Z_95**2 * float(influence.max(initial=0) + influence.min(initial=0))
    return value - half + min(lean, 0), value + half + max(lean, 0)


def interval(
    scale: Scale, value: float, mcse: float, influence: Floats, replications: int, degrees_of_freedom: float
) -> tuple[float, float]:
    if math.isnan(value) or math.isnan(mcse):
        return math.nan, math.nan
    if scale is Scale.RATE:
        return wilson(value, mcse, replications)
    low, high = long_tailed(value, mcse, influence, degrees_of_freedom)
    return max(low, scale.value[0]), min(high, scale.value[1])


def needs_interval(mcse: float, low: float, high: float) -> bool:
    """Whether to show the interval in place of an error of 0, which would say that a rate of 0 or 1 is certain."""
    return bool(mcse == 0 and high > low)
