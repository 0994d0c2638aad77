"""Criteria from posterior draws. WAIC and LOO are marginal, with a person as the unit; DIC is conditional."""

import math

import numpy as np

from simstudy.arrays import Floats, Ints
from simstudy.diagnose.context import FitContext, GroupContext, Undefined
from simstudy.estimate.batches import Batches
from simstudy.estimate.grid_target import posterior_scores
from simstudy.estimate.patterns import SINGLE, Patterns, Rows
from simstudy.model.scoring import RULES, Coding, scored

MOST_DRAWS = 1000
DIC_DRAWS = 400


def predictive_criteria(context: FitContext, scoring: str | None) -> dict[str, Floats]:
    log_likelihoods = np.vstack([person_log_likelihoods(group, scoring) for group in context.groups])
    return waic(log_likelihoods) | psis_loo(log_likelihoods)


def person_log_likelihoods(group: GroupContext, scoring: str | None) -> Floats:
    """Shaped (persons, draws). With a `scoring`, they are those of the scores rather than of the responses."""
    draws, weights = group.part_of(group.fit.posterior.thinned(MOST_DRAWS)), group.fit.grid.weights
    if scoring is None:
        patterns, table_at = group.likelihood.patterns, group.table_on_grid
    else:
        coding = _further_coding(group.fit, scoring)
        rows = Rows([(np.array([number]), item.categories) for number, item in enumerate(coding.items)])
        patterns = Patterns(rows, coding.responses(group.responses))

        def table_at(values: Floats) -> Floats:
            return np.vstack(list(map(np.matmul, coding.mergings, group.tables_at(values))))

    nothing = np.empty((0, len(weights)))
    return np.column_stack([patterns.posterior_means(table_at(draw), weights, nothing)[0] for draw in draws])


def _further_coding(context: FitContext, scoring: str) -> Coding:
    """Return the way from the fit's categories to those of `scoring`."""
    if any(item.format not in RULES[scoring].formats for item in context.uncoded):
        raise Undefined(f"scoring {scoring} does not apply to these items")
    wanted, lookups = scored(context.uncoded, scoring), []
    for of_fit, other in zip(context.coding.lookups, wanted.lookups, strict=True):
        lookup: Ints = np.zeros(of_fit.max() + 1, int)
        lookup[of_fit] = other
        if (lookup[of_fit] != other).any():
            raise Undefined(f"the fit's own scoring merges responses that scoring {scoring} tells apart")
        lookups.append(lookup)
    return Coding(wanted.items, tuple(lookups))


def waic(log_likelihoods: Floats) -> dict[str, Floats]:
    """WAIC = -2 (sum_i log mean_s L_is - sum_i var_s log L_is), for persons i and draws s (Watanabe, 2010)."""
    penalty = log_likelihoods.var(axis=1, ddof=1).sum()
    return {
        "waic": -2 * ((_log_sum(log_likelihoods) - math.log(log_likelihoods.shape[1])).sum() - penalty),
        "p_waic": penalty,
    }


def psis_loo(log_likelihoods: Floats) -> dict[str, Floats]:
    """Leave-one-out by Pareto-smoothed importance sampling (Vehtari, Simpson, Gelman, Yao and Gabry, 2024)."""
    # A person who answered only fixed items has one likelihood in all draws, which needs no weights.
    varies = np.ptp(log_likelihoods, axis=1) > 1e-9
    of_constant = log_likelihoods[~varies, 0].sum()
    log_likelihoods = -np.sort(-log_likelihoods[varies], axis=1)
    weights = log_likelihoods[:, -1:] - log_likelihoods
    count = math.ceil(min(log_likelihoods.shape[1] / 5, 3 * math.sqrt(log_likelihoods.shape[1])))
    cut = np.exp(weights[:, -count - 1, None])
    pieces = np.array_split(np.exp(weights[:, -count:]) - cut, len(log_likelihoods) // 200 + 1)
    shape, scale = np.hstack([_fit_pareto(piece) for piece in pieces])[..., None]
    quantiles = scale * np.expm1(-shape * np.log1p(-(np.arange(count) + 0.5) / count)) / shape
    weights[:, -count:] = np.where(np.isfinite(quantiles), np.minimum(np.log(quantiles + cut), 0), weights[:, -count:])
    return {
        "loo": -2 * ((_log_sum(weights + log_likelihoods) - _log_sum(weights)).sum() + of_constant),
        "pareto_k": np.fmax.reduce(shape[:, 0]),
    }


def _fit_pareto(excess: Floats) -> Floats:
    """Return shapes and scales for rising rows, by Zhang and Stephens (2009) with a weak prior on the shape."""
    count = excess.shape[1]
    points = 30 + math.isqrt(count)
    steps = 1 - np.sqrt(points / (np.arange(points) + 0.5))
    rates = 1 / excess[:, -1:] + steps / (3 * excess[:, int(count / 4 + 0.5) - 1, None])
    shapes = np.log1p(-rates[..., None] * excess[:, None]).mean(axis=2)
    profile = count * (np.log(-rates / shapes) - shapes - 1)
    rate = (rates * np.exp(profile - _log_sum(profile)[:, None])).sum(axis=1)
    shape = np.log1p(-rate[:, None] * excess).mean(axis=1)
    return np.array([(count * shape + 5) / (count + 10), -shape / rate])


def _log_sum(logs: Floats) -> Floats:
    """Return log(sum(exp(logs))) of each row, without overflow."""
    top = logs.max(axis=1)
    return top + np.log(np.exp(logs - top[:, None]).sum(axis=1))


def dic(context: FitContext) -> dict[str, Floats]:
    """DIC = 2 mean(D) - D(posterior means), for the deviance D given the traits (Spiegelhalter et al., 2002).

    The mean deviance over persons' posteriors is exact at each draw: it is that of the expected counts.
    """
    draws, weights = context.posterior.thinned(DIC_DRAWS), context.grid.weights
    is_eap = context.method.scores == "eap"
    scores = context.scores if is_eap else posterior_scores(Batches(context.objective), context.estimates)
    deviance = at_means = np.zeros(())
    for group in context.groups:
        for draw in group.part_of(draws):
            table = group.table_on_grid(draw)
            counts = group.likelihood.patterns.expected_counts(table, weights, SINGLE)[1]
            deviance = deviance - 2 * np.vdot(counts, np.log(table + 1e-300)) / len(draws)
        means = scores.estimate[group.members]
        at_means = at_means - 2 * context.bound_model.log_probabilities(group.values, means, group.responses).sum()
    return {"dic": 2 * deviance - at_means, "p_dic": deviance - at_means}
