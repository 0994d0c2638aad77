"""Stone's (2000) chi-square* of item fit, with its distribution from a parametric bootstrap."""

from dataclasses import replace

import numpy as np

from simstudy.arrays import Floats, Responses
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
    """Each bootstrap sample is refitted, since the statistic is smaller on the data that the items were fitted to."""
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
        data = draw_like(responses, form, values, rng)
        null.append(chi_square_star(form, refitted(data, values), data))
    statistic, mean, variance = (
        chi_square_star(form, values, responses),
        np.mean(null, axis=0),
        np.var(null, axis=0, ddof=1),
    )
    scale = variance / (2 * mean)
    return {
        "stone": statistic,
        "stone_ratio": statistic / mean,
        "stone_p": chi_square_p(statistic / scale, mean / scale),
    }


def chi_square_star(form: Form, values: Floats, responses: Responses) -> Floats:
    standard = np.reshape(np.meshgrid(*[POINTS] * form.population.traits, indexing="ij"), (form.population.traits, -1))
    spare = -standard.shape[1] % 8  # The kernels take nodes in eights, so a few with no weight are added.
    weights = np.pad(np.exp(-0.5 * (standard**2).sum(axis=0)), (0, spare))
    nodes = form.population.place(values[form.moments], np.pad(standard, ((0, 0), (0, spare))))
    patterns, table = Patterns(form, responses), stack([own for _, own in form.tables(values, nodes)])
    counts, rows = patterns.expected_counts(table, weights)[1], patterns.rows
    expected = np.add.reduceat(counts, rows.first[rows.order])[np.argsort(rows.order)[rows.item]] * table
    return rows.by_item(((counts - expected) ** 2 / (expected + 1e-300)).sum(axis=1))
