"""Correlated traits keep the distributions that were asked for."""

import numpy as np
import pytest
from scipy import stats

import simstudy

BIMODAL = [{"dist": "normal", "mean": mean, "sd": 0.5} for mean in (-1, 1)]
MARGINS = {
    "skew-normal": ({"shape": 20}, stats.skewnorm(20).cdf),
    "lognormal": ({"sdlog": 0.6}, stats.lognorm(0.6).cdf),
    "uniform": ({"low": -2, "high": 2}, stats.uniform(-2, 4).cdf),
    "beta": ({"shape1": 0.7, "shape2": 3}, stats.beta(0.7, 3).cdf),
    "mixture": ({"components": BIMODAL}, lambda x: (stats.norm.cdf(x, -1, 0.5) + stats.norm.cdf(x, 1, 0.5)) / 2),
}


def traits(theta, correlation):
    truth = simstudy.generate(model="2pl", traits=3, N=50_000, J=6, theta=theta, correlation=correlation).truth
    return np.array([truth[f"theta{number}"] for number in (1, 2, 3)])


@pytest.mark.parametrize("name", MARGINS)
def test_every_margin_and_correlation_is_the_one_asked_for(name):
    arguments, cdf = MARGINS[name]
    theta = traits({"dist": name} | arguments, 0.5)
    assert max(stats.kstest(trait, cdf).statistic for trait in theta) < 0.01
    assert np.corrcoef(theta)[np.triu_indices(3, 1)] == pytest.approx(0.5, abs=0.014)


def test_a_correlation_that_the_shapes_rule_out_is_refused():
    with pytest.raises(simstudy.InputError, match="can correlate only from -0.37"):
        traits({"dist": "lognormal"}, -0.45)
