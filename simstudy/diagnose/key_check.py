"""Whether estimated slopes have the directions that the key gives them."""

import numpy as np

from simstudy.arrays import Z_95, Floats, Ints
from simstudy.diagnose.context import FitContext, Undefined
from simstudy.estimate.result import Estimates

KEY_VERDICTS = ("agrees", "ambiguous", "contradicts")


def key_verdicts(estimates: Estimates) -> Ints:
    """Return each value's place in KEY_VERDICTS from 1, by its 95% interval, and 0 if it is unkeyed or fixed."""
    signs, half = np.where(estimates.labels.fixed, 0, estimates.labels.sign), Z_95 * estimates.se
    lower, upper = (
        estimates.posterior[1:3] if estimates.posterior else (estimates.values - half, estimates.values + half)
    )
    direction = (lower > 0).astype(int) - (upper < 0)
    return np.where(signs == 0, 0, 2 - direction * signs).astype(int)


def key_shares(context: FitContext) -> dict[str, Floats]:
    counts = np.bincount(key_verdicts(context.estimates), minlength=4)[1:]
    if not counts.any() or np.isnan(context.estimates.se).all():
        raise Undefined("it needs keyed slopes with standard errors")
    return {"key_agreement": counts[0] / counts.sum(), "key_contradiction": counts[2] / counts.sum()}
