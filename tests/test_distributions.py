import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from simstudy.distributions import Density, parse_distribution
from simstudy.fields import Field
from simstudy.streams import fingerprint, stream

TWINS = [
    ({"dist": "normal", "mean": 1, "sd": 2}, stats.norm(1, 2)),
    ({"dist": "lognormal", "meanlog": 0.2, "sdlog": 0.3}, stats.lognorm(0.3, scale=np.exp(0.2))),
    ({"dist": "uniform", "low": -3, "high": 1}, stats.uniform(-3, 4)),
    ({"dist": "beta", "shape1": 5, "shape2": 17}, stats.beta(5, 17)),
    ({"dist": "skew-normal", "location": -1.5, "scale": 2, "shape": 6}, stats.skewnorm(6, -1.5, 2)),
]


def sample(written, shape):
    distribution = parse_distribution(Field.of(written))
    return distribution, distribution.draw(np.random.default_rng(1), shape)


@pytest.mark.parametrize(("written", "twin"), TWINS)
def test_distribution_matches_scipy(written, twin):
    distribution, draws = sample(written, (20_000,))
    assert stats.kstest(draws, twin.cdf).pvalue > 0.001
    assert_allclose(distribution.moments(), (twin.mean(), twin.std()))
    if isinstance(distribution, Density):
        x = draws[:20]
        density, slope = distribution.log_density(x)
        assert np.ptp(density - twin.logpdf(x)) < 1e-10
        assert_allclose(slope, (twin.logpdf(x + 1e-6) - twin.logpdf(x - 1e-6)) / 2e-6, atol=1e-5)


def test_lognormal_by_its_mean_and_sd():
    assert_allclose(sample({"dist": "lognormal", "mean": 1.28, "sd": 0.29}, (1,))[0].moments(), (1.28, 0.29))


def test_mixture_moments_match_its_draws():
    components = [{"dist": "normal", "mean": -2}, {"dist": "uniform", "low": 1, "high": 2}]
    mixture, draws = sample({"dist": "mixture", "components": components, "weights": [1, 3]}, (200_000,))
    assert_allclose(mixture.moments(), (draws.mean(), draws.std()), atol=0.01)
    assert mixture.moments()[0] == pytest.approx(0.625)


def test_multivariate_normal_has_its_covariance():
    _, draws = sample({"dist": "mvnormal", "mean": [-2, 1], "sd": [1, 2], "correlation": 0.65}, (200_000, 2))
    assert_allclose(draws.mean(axis=0), [-2, 1], atol=0.02)
    assert_allclose(np.cov(draws.T), [[1, 1.3], [1.3, 4]], atol=0.03)


def test_streams_are_pinned():
    """If this changes, published studies no longer reproduce."""
    assert fingerprint({"N": 1.0, "a": [2]}) == fingerprint({"a": (2.0,), "N": 1}) == "1c4736b517b73dcc292e"
    assert stream("key", 1, "items").standard_normal() == pytest.approx(1.0154992570704642, abs=1e-12)
