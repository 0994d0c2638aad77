"""A posterior counts as converged only if R-hat, the ESS and the divergences each allow it."""

import numpy as np
import pytest
from scipy import stats

import simstudy
from simstudy.estimate import hmc
from simstudy.estimate.mixing import rhat_and_ess
from simstudy.estimate.sampler_kernels import control_weights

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


def plain_rhat_and_ess(draws):
    """Equations 3, 4, 10, 11, 14 and 15 of Vehtari et al. (2021), for draws shaped (iterations, chains)."""

    def scores(x):
        return stats.norm.ppf((stats.rankdata(x).reshape(x.shape) - 3 / 8) / (x.size + 1 / 4))

    def variances(x):
        return x.var(axis=0, ddof=1).mean(), x.var(axis=0).mean() + x.mean(axis=0).var(ddof=1)

    n = len(draws) // 2
    split = np.hstack([draws[:n], draws[-n:]])
    bulk, folded = scores(split), scores(np.abs(split - np.median(split)))
    rhat = max(np.sqrt(pooled / within) for within, pooled in map(variances, (bulk, folded)))
    (within, pooled), centred = variances(bulk), bulk - bulk.mean(axis=0)
    lagged = np.array([(centred[lag:] * centred[: n - lag]).sum() for lag in range(n // 2 * 2)]) / split.size
    correlations = np.r_[1, 1 - (within - lagged[1:]) / pooled]
    pairs = np.minimum.accumulate(correlations[::2] + correlations[1::2])[: (n - 4) // 2]
    pairs = pairs[pairs > 0]
    time = 2 * pairs.sum() + max(correlations[2 * len(pairs)], 0) - 1
    return rhat, split.size / max(time, 1 / np.log10(split.size))


@pytest.mark.parametrize("shape", [(50, 8, 70), (101, 3, 5)])
@pytest.mark.parametrize("digits", [0, 15])
def test_tied_draws_get_their_mean_rank(shape, digits):
    """Rejected steps repeat a draw. Rounded draws also tie between chains, and on both sides of the median."""
    rng = np.random.default_rng(2)
    draws = rng.standard_normal(shape).round(digits)
    for step in range(1, len(draws)):
        draws[step] = np.where(rng.random(shape[1:]) < np.linspace(0, 0.9, shape[2]), draws[step - 1], draws[step])
    expected = [plain_rhat_and_ess(draws[..., value]) for value in range(shape[2])]
    assert np.transpose(rhat_and_ess(draws)) == pytest.approx(np.array(expected), rel=1e-9)


def test_stuck_chains_have_not_mixed_and_a_constant_is_left_out():
    draws = np.ones((50, 8, 2))
    draws[..., 0] = np.arange(8)
    rhat, ess = rhat_and_ess(draws)
    assert rhat[0] > 100
    assert ess[0] < 20
    assert np.isnan([rhat[1], ess[1]]).all()


def test_control_weights_give_the_intercept_of_a_regression_on_the_controls():
    t, noise, outcome = np.random.default_rng(3).standard_normal((3, 200), np.float32)
    g = noise - t
    design = np.column_stack([np.ones(200), g, 1 + t * g, 2 * t + t * t * g])
    weights = control_weights(2 * np.array([t, 0 * t]), 2 * np.array([g, 0 * g]), np.array([2, 0], np.float32))
    assert weights @ outcome == pytest.approx([np.linalg.lstsq(design, outcome)[0][0], outcome.mean()], abs=1e-6)
