"""A climb that reaches the mirror image of a trait is turned the conventional way, by every integrator."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import simstudy

TWO_GROUPS = {"groups": {"a": {}, "b": {"theta": {"dist": "normal", "mean": -0.5, "sd": 1.2}}}}
BIFACTOR = {"structure": "bifactor", "testlets": 4}


@pytest.mark.parametrize(
    ("conditions", "settings", "mirrored"),
    [
        ({"model": "2pl"}, {}, [0]),
        ({"model": "2pl", **TWO_GROUPS}, {"group": "group"}, [0]),
        ({"model": "2pl"}, {"density": "histogram"}, [0]),
        ({"model": "2pl"}, {"density": "davidian"}, [0]),
        ({"model": "grm", "traits": 2, "J": 60}, {}, [1]),
        ({"model": "2pl", **BIFACTOR}, BIFACTOR, [0, 2]),
        ({"model": "2pl", "traits": 3}, {}, [1]),
        ({"model": "grm", "traits": 3, **TWO_GROUPS}, {"group": "group"}, [0, 2]),
        ({"model": "mgppm"}, {}, [2, 4]),
    ],
)
def test_a_climb_from_a_mirror_image_ends_with_the_same_estimates_and_scores(conditions, settings, mirrored):
    data = simstudy.generate(**{"N": 1000, "J": 12} | conditions)
    fit = simstudy.fit(data.responses, conditions["model"], key=data.key, se=False, **settings)
    parameters, values = fit.result.estimates.parameters, fit.result.estimates.values
    signs = np.ones(parameters.bound_model.trait_count)
    signs[mirrored] = -1
    start = parameters.rescale(values, 0 * signs, signs)
    assert np.abs(start - values).max() > 1

    again = fit.settings.method.estimate(parameters, fit.data, start)
    assert_allclose(again.estimates.values, values, atol=0.03)
    assert_allclose(again.scores.estimate, fit.result.scores.estimate, atol=0.05)


def test_a_prior_that_favours_the_mirror_image_keeps_it():
    data = simstudy.generate(model="2pl", traits=3, N=500, J=12)
    usual = simstudy.fit(data.responses, "2pl", key=data.key, se=False)
    prior = {"a": {"dist": "normal", "mean": -1, "sd": 10}}
    fit = simstudy.fit(data.responses, "2pl", key=data.key, se=False, priors=prior)
    parameters, signs = usual.result.estimates.parameters, -np.ones(3)
    start = parameters.rescale(usual.result.estimates.values, 0 * signs, signs)

    again = fit.settings.method.estimate(parameters, fit.data, start)
    assert_allclose(again.estimates.values, start, atol=0.03)
    assert_allclose(again.scores.estimate, -usual.result.scores.estimate, atol=0.05)
