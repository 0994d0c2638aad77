"""The constants A and B that take one calibration to the scale of another: theta becomes A theta + B."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from simstudy.arrays import Floats
from simstudy.errors import InputError
from simstudy.linking.subtest import Subtest
from simstudy.model.bound import BoundModel
from simstudy.settings import Choice, Flag, setting

STOCKING_LORD, HAEBARA, MEAN_MEAN, MEAN_SIGMA = "stocking-lord", "haebara", "mean-mean", "mean-sigma"
FIXED_PARAMETER = "fixed-parameter"
NODES = np.linspace(-4, 4, 61)
STEP, TOLERANCE, LONGEST_STEP, MOST_STEPS = 1e-4, 1e-10, 0.5, 200


class Constants(NamedTuple):
    slope: float
    intercept: float

    def applied(self, bound_model: BoundModel, values: Floats) -> Floats:
        """Return the values on the new scale."""
        return bound_model.rescale(values, np.array([-self.intercept / self.slope]), np.array([1 / self.slope]))


@dataclass(frozen=True)
class Link:
    """How the common items link two calibrations. Kolen and Brennan (2014, chapter 6) describe the methods."""

    method: str = setting(
        STOCKING_LORD,
        Choice((STOCKING_LORD, HAEBARA, MEAN_MEAN, MEAN_SIGMA, FIXED_PARAMETER)),
        "The method. Each is described in [Linking](linking.md#the-methods).",
    )
    weights: str = setting(
        "normal",
        Choice(("normal", "uniform")),
        "The weights of the 61 points from -4 to 4 at which curves are matched.",
    )
    symmetric: bool = setting(False, Flag(), "Match the curves on both groups' scales, not only on the reference's.")

    def content(self) -> dict[str, Any]:
        return vars(self) if self.method in (STOCKING_LORD, HAEBARA) else {"method": self.method}

    @property
    def by_moments(self) -> bool:
        return self.method in (MEAN_MEAN, MEAN_SIGMA)

    def check(self, common: BoundModel) -> None:
        """Refuse a method that these common items do not allow."""
        if self.method not in (STOCKING_LORD, HAEBARA) and self != Link(self.method):
            raise InputError(f"weights and symmetric do not apply to the link {self.method}. Leave them out.")
        if self.method == STOCKING_LORD and not all(item.format.has_summed_score(item) for item in common.items):
            raise InputError(f"{STOCKING_LORD} needs items with a summed score. Use link: {HAEBARA}.")
        if self.by_moments:
            for part in common.parts:
                sizes = {each.name: each.size for each in (*part.item_set.parameters, *part.item_set.derived)}
                if sizes.get("a") != 1 or "b" not in sizes:
                    raise InputError(f"{self.method} needs a slope a and difficulties b. Use link: {HAEBARA}.")
            if self.method == MEAN_SIGMA and not common.model.in_logits and len(_named(common, "b")) < 2:
                raise InputError(f"{MEAN_SIGMA} needs two common difficulties, but there is one.")

    def constants(self, common: Subtest, reference: Floats, new: Floats, start: Constants) -> Constants:
        """Return NaN if there are none. A model in logits has its unit already, so its slope A is 1.

        Stocking and Lord (1983) minimise the sum over nodes of w(theta) (T(theta) - T'((theta - B) / A))^2, where T is
        the common items' expected score and ' marks the new scale. Haebara (1980) does so for each category's curve.
        """
        has_free_slope = not common.bound_model.model.in_logits
        if self.by_moments:
            return self._match_moments(common, reference, new, has_free_slope)
        curves = common.true_scores if self.method == STOCKING_LORD else common.category_curves
        root_weights = np.exp(-(NODES**2) / 4) if self.weights == "normal" else 1.0
        of_reference, of_new = curves(reference, NODES), curves(new, NODES)

        def residuals(points: Floats) -> Floats:
            """For each row of (B, log A): the weighted differences between the curves."""
            intercept, slope = points[:, :1], np.exp(points[:, 1:])
            pairs = [(of_reference, new, (NODES - intercept) / slope)]
            if self.symmetric:
                pairs.append((of_new, reference, slope * NODES + intercept))
            found = [
                (curves(values, theta.ravel()).reshape(-1, *theta.shape).swapaxes(0, 1) - target) * root_weights
                for target, values, theta in pairs
            ]
            return np.hstack(found).reshape(len(points), -1)

        first_point = np.array([start.intercept, np.log(start.slope)])
        intercept, log_slope = _least_squares(residuals, first_point, moving=2 if has_free_slope else 1)
        return Constants(np.exp(log_slope), intercept)

    def _match_moments(self, common: Subtest, reference: Floats, new: Floats, has_free_slope: bool) -> Constants:
        """A = mean(a') / mean(a) or SD(b) / SD(b'), and B = mean(b) - A mean(b'), where ' marks the new scale."""
        both = [values[common.positions] for values in (reference, new)]
        difficulties = [_named(common.bound_model, "b", values) for values in both]
        slope = 1.0
        if has_free_slope and self.method == MEAN_SIGMA:
            slope = difficulties[0].std() / difficulties[1].std()
        elif has_free_slope:
            slopes = [np.abs(_named(common.bound_model, "a", values)).mean() for values in both]
            slope = slopes[1] / slopes[0]
        return Constants(slope, difficulties[0].mean() - slope * difficulties[1].mean())


def _named(bound_model: BoundModel, name: str, values: Floats | None = None) -> Floats:
    """Return the values of this name, whether they are estimated or derived."""
    values = np.ones(bound_model.size) if values is None else values
    derived = bound_model.derive(values)
    return np.concatenate([values[bound_model.labels.name == name], derived[bound_model.derived_labels.name == name]])


def _least_squares(residuals: Callable[[Floats], Floats], point: Floats, moving: int) -> Floats:
    """Take Gauss-Newton steps in the first `moving` coordinates, and halve any that does not help."""
    nudges, best, step = STEP * np.eye(moving, len(point)), np.inf, np.zeros(len(point))
    for _ in range(MOST_STEPS):
        found = residuals(point + step + np.vstack([0 * point, nudges, -nudges]))
        if found[0] @ found[0] <= best * (1 + 1e-12):
            point, best = point + step, found[0] @ found[0]
            slopes = (found[1 : 1 + moving] - found[1 + moving :]) / (2 * STEP)
            step[:moving] = -np.linalg.solve(slopes @ slopes.T + 1e-12 * np.eye(moving), slopes @ found[0])
            step /= max(1.0, np.abs(step).max() / LONGEST_STEP)
        else:
            step /= 2
        if np.abs(step).max() < TOLERANCE:
            return point if np.isfinite(best) else point * np.nan
    return point * np.nan
