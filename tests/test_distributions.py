import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

from simstudy.distributions import Density, parse_distribution
from simstudy.errors import InputError
from simstudy.fields import Field
from simstudy.streams import fingerprint, stream

TWINS = [
    ({"dist": "normal", "mean": 1, "sd": 2}, stats.norm(1, 2)),
    ({"dist": "lognormal", "meanlog": 0.2, "sdlog": 0.3}, stats.lognorm(0.3, scale=np.exp(0.2))),
    ({"dist": "uniform", "low": -3, "high": 1}, stats.uniform(-3, 4)),
    ({"dist": "beta", "shape1": 5, "shape2": 17}, stats.beta(5, 17)),
    ({"dist": "skew-normal", "location": -1.5, "scale": 2, "shape": 6}, stats.skewnorm(6, -1.5, 2)),
    ({"dist": "t", "df": 5, "location": 1, "scale": 2}, stats.t(5, 1, 2)),
    ({"dist": "gamma", "shape": 4, "scale": 0.3}, stats.gamma(4, scale=0.3)),
    ({"dist": "gamma", "shape": 4, "rate": 5}, stats.gamma(4, scale=0.2)),
    ({"dist": "chi-square", "df": 3}, stats.chi2(3)),
    ({"dist": "chi-square", "df": 3, "standardised": True}, stats.chi2(3, -3 / 6**0.5, 1 / 6**0.5)),
    ({"dist": "normal", "mean": 1, "sd": 2, "low": 0}, stats.truncnorm(-0.5, np.inf, 1, 2)),
]


def sample(written, shape):
    distribution = parse_distribution(Field.of(written))
    return distribution, distribution.draw(np.random.default_rng(1), shape)


@pytest.mark.parametrize(("written", "twin"), TWINS)
def test_distribution_matches_scipy(written, twin):
    distribution, draws = sample(written, (20_000,))
    assert stats.kstest(draws, twin.cdf).pvalue > 0.001
    assert_allclose(distribution.moments(), (twin.mean(), twin.std()), atol=1e-12)
    assert_allclose(distribution.cdf(draws[:20]), twin.cdf(draws[:20]))
    if isinstance(distribution, Density):
        x = draws[:20]
        density, slope = distribution.log_density(x)
        assert np.ptp(density - twin.logpdf(x)) < 1e-10
        assert_allclose(slope, (twin.logpdf(x + 1e-6) - twin.logpdf(x - 1e-6)) / 2e-6, atol=1e-5)


BIMODAL = [{"dist": "normal", "mean": mean, "sd": 0.5} for mean in (-1, 2)]
CUTS = [
    ({"dist": "lognormal", "sdlog": 0.5, "low": 0.5, "high": 2}, stats.lognorm(0.5).pdf),
    ({"dist": "t", "df": 1, "low": -4, "high": 3}, stats.t(1).pdf),
    ({"dist": "t", "df": 4, "low": 0}, stats.t(4).pdf),
    ({"dist": "gamma", "shape": 2, "low": 7}, stats.gamma(2).pdf),
    ({"dist": "beta", "shape1": 5, "shape2": 17, "high": 0.25}, stats.beta(5, 17).pdf),
    ({"dist": "skew-normal", "shape": 4, "high": 1}, stats.skewnorm(4).pdf),
    ({"dist": "mixture", "components": BIMODAL, "low": -1}, lambda x: stats.norm.pdf(x, [-1, 2], 0.5).mean()),
]


@pytest.mark.parametrize(("written", "density"), CUTS)
def test_any_distribution_can_be_cut_off(written, density):
    distribution, draws = sample(written, (5000, 4))
    low, high = written.get("low", -5), written.get("high", np.inf)
    mass, first, second = (integrate.quad(lambda x, k: x**k * density(x), low, high, (k,))[0] for k in range(3))
    assert_allclose(distribution.moments(), (first / mass, np.sqrt(second / mass - (first / mass) ** 2)), rtol=1e-4)
    assert draws.shape == (5000, 4) and low <= draws.min() and draws.max() <= high
    points = np.quantile(draws, [0.05, 0.3, 0.6, 0.95])
    shares = [integrate.quad(density, low, point)[0] / mass for point in points]
    assert_allclose(distribution.cdf(points), shares, atol=1e-6)
    assert_allclose(shares, [0.05, 0.3, 0.6, 0.95], atol=0.01)


def test_a_normal_with_ends_is_the_truncated_normal():
    """The draws are those from before any other distribution could be cut."""
    cut, draws = sample({"dist": "normal", "mean": 1, "low": 0.5}, (3,))
    assert cut.content() == {"dist": "truncated-normal", "mean": 1, "sd": 1, "low": 0.5, "high": 41}
    assert cut == sample({"dist": "truncated-normal", "mean": 1, "low": 0.5}, (1,))[0]
    assert_allclose(draws, stats.truncnorm(-0.5, 40, 1).ppf(np.random.default_rng(1).random(3)))
    assert cut.support == (0.5, np.inf)


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ({"dist": "gamma", "shape": 2, "low": 3, "high": 1}, "high leaves less than 0.1%"),
        ({"dist": "lognormal", "high": 0}, "high leaves less than 0.1%"),
        ({"dist": "gamma", "shape": 2, "scale": 1, "rate": 1}, "rate sets the same thing as scale"),
        ({"dist": "t", "df": 2, "standardised": True}, "needs an SD"),
        ({"dist": "t", "df": 2, "low": 0, "standardised": True}, "needs an SD"),
        ({"dist": "mvnormal", "mean": [0, 0], "low": 0}, "low is not a setting here"),
        ({"dist": "mixture", "components": [{"dist": "mvnormal", "mean": [0, 0]}]}, "of one variable"),
    ],
)
def test_what_describes_no_distribution_is_refused(written, message):
    with pytest.raises(InputError, match=message):
        parse_distribution(Field.of(written))


def test_a_bernoulli_stays_0_or_1_when_it_comes_from_a_normal():
    coin, draws = sample({"dist": "bernoulli", "p": 0.3}, (20_000,))
    for values in (draws, coin.from_normal(np.random.default_rng(2).standard_normal(20_000))):
        assert set(values) == {0, 1}
        assert_allclose((values.mean(), values.std()), coin.moments(), atol=0.01)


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
