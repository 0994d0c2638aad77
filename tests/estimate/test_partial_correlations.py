"""The sampler's map to correlation matrices, with three or more traits."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import simstudy
from simstudy.api.generating import read_condition
from simstudy.distributions.multivariate import Lkj
from simstudy.distributions.univariate import Normal
from simstudy.estimate.grouped_qmc import qmc_objective
from simstudy.estimate.parameter_table import ParameterTable, parameter_table
from simstudy.estimate.partial_correlations import PartialWhitening, lkj_shape
from simstudy.estimate.priors import Prior

TRAITS, ETA = 4, 3.0
SAMPLE = read_condition({"model": "2pl", "traits": TRAITS, "N": 20, "J": 8, "correlation": 0.8}, 1).draw(1)
SIZE, PAIRS = SAMPLE.bound_model.size, np.flatnonzero(SAMPLE.bound_model.labels.name == "correlation")


def two_groups(differing):
    sharing = np.zeros((2, SIZE), int)
    sharing[1, differing] = 1
    return ParameterTable(SAMPLE.bound_model, sharing, np.full((2, SIZE), np.nan))


@pytest.mark.parametrize(("differing", "matrices"), [([], 1), (PAIRS, 2)])
def test_the_jacobian_and_the_gradient_match_differences(differing, matrices):
    parameters, rng = two_groups(differing), np.random.default_rng(1)
    objective = qmc_objective(parameters, SAMPLE.data, (Prior("correlation", Lkj(ETA)),))
    count, mode = parameters.count, parameters.free(np.tile(SAMPLE.values, 2))
    whitening = PartialWhitening(objective, mode, np.zeros(count), 20 * np.eye(count), ETA)
    points, nudges = rng.standard_normal((5, count)), 1e-6 * np.eye(count)
    weights = rng.standard_normal(parameters.size)
    values, log_jacobians, pullback = whitening(points)
    gradients, expected = pullback(np.tile(weights, (len(points), 1))), []
    for z, row, gradient in zip(points, values, gradients, strict=True):
        (up, of_up, _), (down, of_down, _) = whitening(z + nudges), whitening(z - nudges)
        assert_allclose(gradient, ((up - down) @ weights + of_up - of_down) / 2e-6, atol=1e-5)
        correlations = [SAMPLE.bound_model.moments(each).correlation for each in parameters.by_group(row)[:matrices]]
        assert np.linalg.eigvalsh(correlations).min() > 0
        volume = np.linalg.slogdet([parameters.free(each) for each in up - down])[1]
        expected.append(volume + (ETA - 1) * np.linalg.slogdet(correlations)[1].sum())
    assert np.ptp(log_jacobians - expected) < 1e-5 and np.ptp(expected) > 1


def test_only_whole_matrices_under_lkj_priors_are_mapped():
    parameters, held = parameter_table(SAMPLE.bound_model), np.full(SIZE, np.nan)
    held[PAIRS[0]] = 0.3
    assert lkj_shape(parameters, ()) == 1 and lkj_shape(parameters, (Prior("correlation", Lkj(ETA)),)) == ETA
    assert lkj_shape(parameters, (Prior("correlation", Normal(0, 1)),)) is None
    assert lkj_shape(parameters.holding(held), ()) is None
    assert lkj_shape(two_groups(PAIRS[:2]), ()) is None


def test_nearly_singular_correlations_are_sampled_in_few_draws():
    data = simstudy.generate(model="2pl", traits=3, N=300, J=18, correlation=0.95)
    fit = simstudy.fit(data.responses, "2pl", key=data.key, method="bayes", max_draws=1000)
    assert fit.converged
    assert fit.result.estimates.values[-3:].min() > 0.8
