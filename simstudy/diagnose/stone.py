"""Stone's (2000) chi-square* of item fit, with its distribution from a parametric bootstrap."""

from dataclasses import replace

import numpy as np

from simstudy.arrays import MISSING, Floats, Responses
from simstudy.diagnose.context import FitContext, Undefined, chi_square_p
from simstudy.estimate.grid_likelihood import GridLikelihood
from simstudy.estimate.integrator import Effort
from simstudy.estimate.patterns import Patterns, stack
from simstudy.estimate.priors import proper_priors
from simstudy.estimate.restarts import find_peak
from simstudy.model.bound import BoundModel
from simstudy.simulate.responses import draw_like
from simstudy.streams import stream_of
from simstudy.traits.normal import NormalTraits

POINTS = np.linspace(-3, 3, 11)


def stone(context: FitContext, samples: int) -> dict[str, Floats]:
    """Each bootstrap sample is refitted, since the statistic is smaller on the data that the items were fitted to.

    The samples come from the likelihood's peak, so that a prior pulls their fits away as it does that of the data.
    With groups, an item's statistic is the sum of theirs.
    """
    bound_model, responses, priors = context.bound_model, context.responses, context.method.priors
    priors = proper_priors(priors, bound_model) if context.estimates.posterior else priors
    _, rng = context.grid, stream_of(responses, "bootstrap")  # A fit that has no grid is refused here.
    if max(item.categories for item in bound_model.items) > len(responses):
        raise Undefined("an item has more categories than there are persons")

    def refitted(data: Responses, start: Floats) -> Floats:
        likelihood = GridLikelihood(context.estimates.parameters, replace(context.fitted_data, stored=data), priors)
        return find_peak(likelihood, Effort(tolerance=1e-2), start).values

    def of_all_groups(data: Responses, values: Floats) -> Floats:
        each = [chi_square_star(bound_model, group.part_of(values), data[group.members]) for group in context.groups]
        return np.sum(each, axis=0)

    values = refitted(responses, context.estimates.values)
    null = []
    for _ in range(samples):
        data = context.fitted_data.joined(
            [draw_like(group.responses, bound_model, group.values, rng) for group in context.at_peak.groups]
        )
        null.append(of_all_groups(data, refitted(data, values)))
    statistic = of_all_groups(responses, values)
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


def chi_square_star(bound_model: BoundModel, values: Floats, responses: Responses) -> Floats:
    """Return each item's sum of (r - e)^2 / e over its categories and the POINTS.

    r adds up the posterior, at that point, of the persons who chose the category, and e is what the curve gives them.
    """
    standard = np.reshape(
        np.meshgrid(*[POINTS] * bound_model.trait_count, indexing="ij"), (bound_model.trait_count, -1)
    )
    spare = -standard.shape[1] % 8  # The kernels take nodes in eights, so a few with no weight are added.
    weights = np.pad(np.exp(-0.5 * (standard**2).sum(axis=0)), (0, spare))
    assert isinstance(bound_model.distribution, NormalTraits)
    nodes = bound_model.distribution.place(values[bound_model.trait_span], np.pad(standard, ((0, 0), (0, spare))))
    patterns, table = (
        Patterns(bound_model, responses),
        stack([of_part for _, of_part in bound_model.tables(values, nodes)]),
    )
    counts, rows = patterns.expected_counts(table, weights)[1], patterns.rows
    expected = np.add.reduceat(counts, rows.first[rows.order])[np.argsort(rows.order)[rows.item]] * table
    return rows.by_item(((counts - expected) ** 2 / (expected + 1e-300)).sum(axis=1))
