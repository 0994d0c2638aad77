"""How much each item's own parameters were free to follow the data."""

import numpy as np

from simstudy.arrays import Floats
from simstudy.diagnose.evidence import Evidence
from simstudy.estimate.coordinates import FIXED, coordinates_of
from simstudy.estimate.surface import STEP


def movable_parameters(evidence: Evidence) -> list[Floats]:
    """Count the parameters that each item has to itself, but for those that a bound holds."""
    coordinates, counts = coordinates_of(evidence.form), np.empty(len(evidence.form.items))
    free = coordinates.free(evidence.estimates.values)
    inside = (free > coordinates.lower + 1e-7) & (free < coordinates.upper - 1e-7)
    for part, chart in zip(evidence.form.parts, coordinates.charts, strict=False):
        counts[part.items] = ((chart.slots != FIXED) & ~chart.shared & inside[chart.slots]).sum(axis=1)
    return list(counts)


def item_gradients(evidence: Evidence) -> list[Floats]:
    """Return the gradient of each person's log-likelihood in each item's own parameters: (persons, parameters).

    It is the posterior mean of the gradient of the log probability of their response. Where that is missing, the row
    means nothing.
    """
    form, coordinates, tables = evidence.form, coordinates_of(evidence.form), evidence.tables
    free = coordinates.free(evidence.estimates.values)
    slopes: list[list[Floats]] = [[] for _ in form.items]
    for part, chart in zip(form.parts, coordinates.charts, strict=False):
        for slot, values in coordinates.nudges(chart, free, STEP):
            nudged = evidence.tables_at(values)
            for item in part.items:
                slopes[item].append(
                    (nudged[item] - tables[item]) / (STEP * tables[item] + 1e-300) * ~chart.shared[slot]
                )
    gradients: list[Floats] = [np.empty((len(evidence.responses), len(of_item))) for of_item in slopes]
    for persons, posterior in evidence.posteriors():
        for gradient, of_item, column in zip(gradients, slopes, evidence.responses[persons].T, strict=True):
            for parameter, slope in enumerate(of_item):
                gradient[persons, parameter] = np.vecdot(slope[column], posterior)
    return gradients
