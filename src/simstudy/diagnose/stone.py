"""Stone's (2000) chi-square* of item fit, with its distribution from a parametric bootstrap."""

from dataclasses import replace

import numpy as np

from simstudy.arrays import MISSING, Floats, Responses
from simstudy.diagnose.evidence import Evidence, Undefined, chi_square_p
from simstudy.estimate.mml import find_peak
from simstudy.estimate.objective import Objective
from simstudy.estimate.patterns import Patterns, stack
from simstudy.estimate.priors import proper_priors
from simstudy.model.form import Form
from simstudy.simulate.responses import draw_like
from simstudy.streams import stream_of

POINTS = np.linspace(-3, 3, 11)


def stone(evidence: Evidence, samples: int) -> dict[str, Floats]:
    """Each bootstrap sample is refitted, since the statistic is smaller on the data that the items were fitted to.

    The samples come from the likelihood's peak, so that a prior pulls their fits away as it does that of the data.
    """
    form, responses, options = evidence.form, evidence.responses, replace(evidence.options, tolerance=1e-2)
    priors = proper_priors(options.priors, form) if evidence.estimates.posterior else options.priors
    _, rng = evidence.grid, stream_of(responses, "bootstrap")  # A fit that has no grid is refused here.
    if max(item.categories for item in form.items) > len(responses):
        raise Undefined("an item has more categories than there are persons")

    def refitted(data: Responses, start: Floats) -> Floats:
        objective = Objective(form, data, priors)
        return objective.coordinates.values(find_peak(objective, data, options, start)[0].point.free)

    values = refitted(responses, evidence.estimates.values)
    null = []
    for _ in range(samples):
        data = draw_like(responses, form, evidence.peak.values, rng)
        null.append(chi_square_star(form, refitted(data, values), data))
    statistic = chi_square_star(form, values, responses)
    statistic[(responses == MISSING).all(axis=0)] = np.nan
    return {
        "stone": statistic,
        "stone_ratio": statistic / np.mean(null, axis=0),
        "stone_p": _bootstrap_p(statistic, np.array(null)),
    }


def _bootstrap_p(statistic: Floats, null: Floats) -> Floats:
    """Return (1 + samples that reach the statistic) / (1 + samples), for `null` shaped (samples, items).

    Beyond every sample, a scaled chi-square with their mean and variance tells how much smaller p is.
    """
    reached, mean = (null >= statistic).sum(axis=0), null.mean(axis=0)
    counted, scale = (1 + reached) / (1 + len(null)), null.var(axis=0, ddof=1) / (2 * mean)
    return np.where(reached > 0, counted, np.minimum(counted, chi_square_p(statistic / scale, mean / scale)))


def chi_square_star(form: Form, values: Floats, responses: Responses) -> Floats:
    standard = np.reshape(np.meshgrid(*[POINTS] * form.population.traits, indexing="ij"), (form.population.traits, -1))
    spare = -standard.shape[1] % 8  # The kernels take nodes in eights, so a few with no weight are added.
    weights = np.pad(np.exp(-0.5 * (standard**2).sum(axis=0)), (0, spare))
    nodes = form.population.place(values[form.moments], np.pad(standard, ((0, 0), (0, spare))))
    patterns, table = Patterns(form, responses), stack([own for _, own in form.tables(values, nodes)])
    counts, rows = patterns.expected_counts(table, weights)[1], patterns.rows
    expected = np.add.reduceat(counts, rows.first[rows.order])[np.argsort(rows.order)[rows.item]] * table
    return rows.by_item(((counts - expected) ** 2 / (expected + 1e-300)).sum(axis=1))
