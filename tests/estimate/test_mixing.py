"""A posterior counts as converged only if R-hat, the ESS and the divergences each allow it."""

import numpy as np
import pytest

import simstudy
from simstudy.estimate import hmc
from simstudy.estimate.mixing import rhat_and_ess

LENIENT = {"method": "bayes", "rhat": 2, "ess": 0, "max_draws": 400}


@pytest.fixture(scope="module", params=[1, 3], ids=["on a grid", "on own points"])
def fit(request):
    data = simstudy.generate(model="2pl", traits=request.param, N=200, J=9)
    design = {"key": data.key, "traits": 3} if request.param > 1 else {}
    return lambda **settings: simstudy.fit(data.responses, "2pl", **design, **LENIENT | settings)


def test_lenient_limits_are_met(fit):
    assert fit().converged


@pytest.mark.parametrize("limit", [{"rhat": 1.001}, {"ess": 5000}])
def test_each_limit_alone_withholds_convergence(fit, limit):
    stopped = fit(**limit)
    assert stopped.status == "not-converged"
    assert "R-hat" in stopped.message


def test_transitions_that_meet_a_wall_withhold_convergence(fit, monkeypatch):
    start = hmc.Chains.__init__

    def start_with_a_wall(chains, target, *rest):
        def walled(z):
            density, gradient = target(z)
            return density - 1e4 * (z[0] > 0.8), gradient

        start(chains, walled, *rest)

    monkeypatch.setattr(hmc.Chains, "__init__", start_with_a_wall)
    stopped = fit()
    assert stopped.status == "not-converged"
    assert "transitions diverged" in stopped.message


def test_rhat_sees_chains_that_differ_in_place_in_spread_or_over_time():
    draws = np.random.default_rng(1).standard_normal((1000, 4, 4))
    draws[:, 0, 1] += 1.5
    draws[:, 0, 2] *= 4
    draws[500:, :, 3] += 1.5
    rhat = rhat_and_ess(draws)[0]
    assert rhat[0] < 1.005
    assert rhat[1:].min() > 1.1


def test_the_ess_of_an_autoregressive_chain_is_the_known_one():
    """With lag-one correlation r it is n (1 - r) / (1 + r)."""
    draws, correlations = np.random.default_rng(1).standard_normal((10_000, 4, 3)), np.array([0, 0.5, 0.8])
    for step in range(1, len(draws)):
        draws[step] += correlations * draws[step - 1]
    assert rhat_and_ess(draws)[1] == pytest.approx(40_000 * (1 - correlations) / (1 + correlations), rel=0.1)
