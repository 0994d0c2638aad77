"""The fit of a Davidian curve, whose likelihood has many peaks."""

import numpy as np

from simstudy.arrays import Floats
from simstudy.estimate.accurate_peak import Peak, climb_to_peak
from simstudy.estimate.curve_search import Curve, CurveSearch
from simstudy.estimate.explorer import ROUGH_TOLERANCE
from simstudy.estimate.extended import without_extension
from simstudy.estimate.grid_likelihood import GridLikelihood
from simstudy.estimate.integrator import Effort
from simstudy.estimate.objective import Point
from simstudy.estimate.on_grid import OnGrid
from simstudy.estimate.parameter_table import Chart, ParameterTable
from simstudy.estimate.restarts import find_peak
from simstudy.model.bound import Part
from simstudy.traits.davidian import Davidian
from simstudy.traits.distribution import Moments
from simstudy.traits.shaped import Shaped

STARTS_A_DEGREE = 20
MARGIN = 1.5
"""A curve that is lower by less than this with the items held may be the highest once they have followed."""
MOST_CLIMBS = 6


class CurveLikelihood(GridLikelihood):
    shape_information: Floats
    """From the search. A likelihood says far less about the shape than known traits would."""

    def trait_information(
        self, chart: Chart, point: Point, values: Floats, parts: list[tuple[Part, Floats, Floats]]
    ) -> Floats:
        distribution, degree = self.bound_model.distribution, len(self.shape_information)
        assert isinstance(distribution, Shaped)
        information = np.eye(distribution.width)
        information[-degree:, -degree:] += self.shape_information
        of_normal = distribution.normal.information(distribution.of_normal(values[self.bound_model.trait_span]))
        information[:-degree, :-degree] += np.diag(of_normal) * self.data.persons
        return information[None]


class OnDavidian(OnGrid):
    """It fits a normal trait, searches among curves with those items held, and climbs from the best curves."""

    @staticmethod
    def objection(parameters: ParameterTable) -> str | None:
        distribution = parameters.bound_model.distribution
        is_davidian = isinstance(distribution, Shaped) and isinstance(distribution.density, Davidian)
        return None if is_davidian else "it is for Davidian curves"

    def highest_peak(self, effort: Effort, start: Floats | None) -> Peak:
        if start is not None:
            return super().highest_peak(effort, start)
        distribution = self.parameters.bound_model.distribution
        assert isinstance(distribution, Shaped)
        assert isinstance(distribution.density, Davidian)
        degree, normal = distribution.density.degree, without_extension(self.parameters)
        likelihood = GridLikelihood(normal, self.data, self.priors)
        values = find_peak(likelihood, effort._replace(tolerance=ROUGH_TOLERANCE)).values
        moves_scale = bool(distribution.normal.width) or not len(normal.held_item_values)
        search = CurveSearch(distribution.density, likelihood.groups[0], values, moves_scale)
        starts = STARTS_A_DEGREE * degree + (effort.restarts or 0)
        curves = search.peaks(starts, MARGIN, self.data.stream("curves"))
        climbs = curves[: 1 if effort.restarts == 0 else MOST_CLIMBS + (effort.restarts or 0)]
        rough = effort._replace(tolerance=ROUGH_TOLERANCE) if len(climbs) > 1 else effort
        peaks = []
        for curve in climbs:
            objective = CurveLikelihood(self.parameters, self.data, self.priors)
            objective.shape_information = curve.information[:degree, :degree]
            peaks.append(climb_to_peak(objective, objective.starting_at(_with_curve(normal, values, curve)), rough))
        best = max(peaks, key=lambda peak: peak.log_posterior)
        if len(climbs) > 1:
            best = climb_to_peak(best.objective, best.optimizer.point.free, effort)
        self.likelihood = best.objective
        return best


def _with_curve(normal: ParameterTable, values: Floats, curve: Curve) -> Floats:
    """Return start values for a curve. The items follow its mean and SD, where the fit holds those of the trait."""
    bound_model, (*shape, shift, log_stretch) = normal.bound_model, curve.point
    held = bound_model.moments(values)
    mean, sd = held.mean + held.sd * shift, held.sd * np.exp(log_stretch)
    estimated = {name.rpartition("_")[2] for name in bound_model.distribution.columns}
    unit = np.ones(1) if "variance" in estimated else sd / held.sd
    origin = np.zeros(1) if "mean" in estimated else mean - held.mean * unit
    moved = bound_model.rescale(values, origin, unit)
    moved[bound_model.trait_span] = bound_model.distribution.values_of(
        Moments((mean - origin) / unit, sd / unit, held.correlation)
    )
    return np.concatenate([np.where(np.isnan(moved), values, moved), shape])
