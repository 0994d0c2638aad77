"""Restrictions, and the tests of them."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from simstudy import InputError
from simstudy.api.generating import read_condition
from simstudy.data import Dataset
from simstudy.diagnose.nested import NestedFits, check_nested
from simstudy.diagnose.restriction import Restriction
from simstudy.distributions import Normal
from simstudy.estimate.constraints import Constraints, Held
from simstudy.estimate.grid_likelihood import GridLikelihood
from simstudy.estimate.marginal import MarginalML
from simstudy.estimate.priors import Prior
from simstudy.fields import Field
from simstudy.model.bound import bind
from simstudy.spec.fits import parse_fit
from simstudy.traits.grid import grid_with
from tests.diagnose.test_dif import case

TWO_TRAITS = {"model": "grm", "traits": 2, "options": 3}
ANCHORED = Constraints(anchors=(1, 2, 3))


def drawn(groups=1, **conditions):
    data = read_condition({"N": 400, "J": 6} | conditions, 1).draw(1).data
    if groups == 1:
        return data
    return Dataset(data.responses, data.items, groups=np.arange(len(data.responses)) % 2, group_names=("A", "B"))


def table(data, model, constraints=None, **keys):
    """A fit's table. With the constraints "pooled" it ignores the groups."""
    model = parse_fit(Field.of({"model": model} | keys)).for_items(data.items).model
    if constraints == "pooled":
        return Constraints().table(bind(model, data.items))
    return (constraints or Constraints()).table(bind(model, data.items), data.group_count, data.forms)


def nested(data, smaller, larger, test="lr"):
    method = MarginalML()
    restriction = check_nested(test, (smaller, larger), (method, method), data.outline.forms)
    results = [method.fit(each, data if each.groups > 1 else data.pooled()) for each in (smaller, larger)]
    return NestedFits(restriction, *results, data, method)


def log_likelihood(parameters, data, values):
    likelihood = GridLikelihood(parameters, data if parameters.groups > 1 else data.pooled())
    return likelihood.posterior_moments(values, grid_with(np.full(parameters.bound_model.trait_count, 0.2)))[0].sum()


def fit(model, constraints=None, **keys):
    return lambda data: table(data, model, constraints, **keys)


NESTED = [
    ({"model": "2pl"}, fit("1pl"), fit("2pl"), 5, 0),
    ({"model": "2pl"}, fit("rasch"), fit("2pl"), 5, 0),
    ({"model": "2pl", "groups": 2}, fit("rasch"), fit("2pl", ANCHORED), 11, 0),
    ({"model": "2pl", "groups": 2}, fit("2pl"), fit("2pl", ANCHORED), 6, 0),
    ({"model": "2pl", "groups": 2}, fit("2pl", "pooled"), fit("2pl"), 2, 0),
    ({"model": "2pl"}, fit("2pl", Constraints().holding(Held("a", (1.5,), (1, 2)))), fit("2pl"), 2, 0),
    ({"model": "2pl"}, fit("2.5pl"), fit("3pl"), 6, 0),
    ({"model": "2pl"}, fit("1pl"), fit("3pl"), 11, 6),
    ({"model": "2pl"}, fit("3pl"), fit("4pl"), 6, 6),
    ({"model": "gpcm", "options": 4}, fit("pcm"), fit("gpcm"), 5, 0),
    ({"model": "gpcm", "options": 4}, fit("rsm"), fit("pcm"), 10, 0),
    ({"model": "gpcm", "options": 4}, fit("gpcm"), fit("nrm"), 12, 0),
    (TWO_TRAITS, fit("grm", correlation=0), fit("grm"), 1, 0),
    (TWO_TRAITS, fit("grm", traits=1), fit("grm"), 1, 1),
    ({"model": "sirt-mm"}, fit("sirt-mm"), fit("sirt-mm", gammas=1), 6, 0),
    ({"model": "mrm", "options": 3}, fit("mrm"), fit("mrm-ld"), 6, 6),
    ({"model": "nlm"}, fit("nlm"), fit("nlm-2d"), 1, 1),
]


@pytest.mark.parametrize(("conditions", "smaller", "larger", "df", "limits"), NESTED)
def test_the_larger_fit_reproduces_the_likelihood_of_the_smaller(conditions, smaller, larger, df, limits):
    data = drawn(N=60, **conditions)
    smaller, larger = smaller(data), larger(data)
    restriction = Restriction(smaller, larger)
    assert (restriction.df, restriction.on_limit.sum()) == (df, limits)
    values = smaller.values(np.clip(np.random.default_rng(5).uniform(0.1, 0.7, smaller.count), smaller.lower, None))
    expected = log_likelihood(smaller, data, values)
    assert log_likelihood(larger, data, restriction.embed(values)) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("conditions", "smaller", "larger", "reason"),
    [
        ({"model": "2pl"}, fit("2pl"), fit("1pl"), "it has 12 parameters, and the other fit has 7"),
        ({"model": "2pl"}, fit("rasch"), fit("1pl"), "it has 7 parameters"),
        ({"model": "2pl"}, fit("1pl"), fit("2.5pl"), "cannot take every response curve"),
        ({"model": "grm"}, fit("pcm"), fit("grm"), "pcm cannot be written as grm"),
        ({"model": "grm"}, fit("grm"), fit("nrm"), "grm cannot be written as nrm"),
        (
            {"model": "2pl", "groups": 2},
            fit("2pl", Constraints(anchors=(1, 2, 3, 4, 5))),
            fit("2pl", Constraints(anchors=(4, 5, 6))),
            "constraint on a",
        ),
        ({"model": "2pl", "groups": 2}, fit("1pl"), fit("2pl", "pooled"), "tells the groups apart"),
        ({"model": "2pl", "groups": 2}, fit("1pl"), fit("2pl", Constraints().stating(theta_mean=0.0)), "theta_mean"),
        (TWO_TRAITS, fit("gpcm", traits=1), fit("grm"), "cannot be written"),
        ({"model": "nrm"}, fit("nrm"), fit("nrm-2d"), "constraint on the traits"),
        ({"model": "2pl", "traits": 3}, fit("2pl", traits=1), fit("2pl"), "1 and 3 traits"),
    ],
)
def test_a_pair_that_is_not_nested_is_refused(conditions, smaller, larger, reason):
    data = drawn(N=60, **conditions)
    with pytest.raises(InputError, match=reason):
        Restriction(smaller(data), larger(data))


def test_a_prior_may_lie_only_on_values_that_are_not_tested():
    data = drawn(model="2pl")
    tables = table(data, "1pl"), table(data, "2pl")
    assert Restriction(*tables, (Prior("d", Normal(0.0, 2.0)),)).df == 5
    with pytest.raises(InputError, match="a prior bears on the values that are tested"):
        Restriction(*tables, (Prior("a", Normal(1.0, 2.0)),))


def test_likelihood_ratio_and_wald_match_mirt():
    data, expected = case("sim_dif")
    fits = nested(data, table(data, "2pl"), table(data, "2pl", Constraints(anchors=(1, 2, 3, 4, 5, 6, 8, 9, 10))))
    in_mirt = expected["all_others_as_anchor"]["items"]
    assert fits.likelihood_ratio()[:2] == pytest.approx((in_mirt["lr"][6], 2), abs=0.005)
    assert fits.wald()[:2] == pytest.approx((in_mirt["wald"][6], 2), rel=0.002)


def test_rasch_and_1pl_are_one_restriction_of_the_2pl():
    data = drawn(model="2pl")
    first, second = (nested(data, table(data, model), table(data, "2pl")) for model in ("rasch", "1pl"))
    assert_allclose([first.likelihood_ratio(), first.wald()], [second.likelihood_ratio(), second.wald()], rtol=1e-3)
    assert_allclose(first.score(), second.score(), rtol=0.03)


def test_the_score_test_has_the_information_of_all_response_patterns():
    data = drawn(model="2pl", N=120)
    fits = nested(data, table(data, "1pl"), table(data, "2pl"))
    values, patterns = fits.restriction.embed(fits.smaller.estimates.values), itertools.product((0, 1), repeat=6)
    every = GridLikelihood(fits.restriction.larger, Dataset(np.array(list(patterns), np.int32), data.items))

    def by_pattern(at):
        return every.posterior_moments(at, grid_with(np.array([0.2])))[0]

    gradients = (
        np.array([by_pattern(values + nudge) - by_pattern(values - nudge) for nudge in 1e-5 * np.eye(12)]) / 2e-5
    )
    information = 120 * (gradients * np.exp(by_pattern(values))) @ gradients.T
    gradient = gradients[:, data.responses @ 2 ** np.arange(6)[::-1]].sum(axis=1)
    assert fits.score().statistic == pytest.approx(gradient @ np.linalg.solve(information, gradient), rel=0.08)


def test_a_null_on_a_limit_gets_a_mixture_of_chi_squares():
    data = drawn(**TWO_TRAITS, correlation=0.8)
    tables = table(data, "grm", traits=1), table(data, "grm")
    fits = nested(data, *tables)
    statistic, _, p = fits.likelihood_ratio()
    assert statistic > 1
    assert (2 * p, fits.likelihood_ratio(mixture=False).p) == pytest.approx([stats.chi2.sf(statistic, 1)] * 2)
    for test in ("wald", "score"):
        with pytest.raises(InputError, match="does not hold its level"):
            nested(data, *tables, test)


def test_the_mixture_for_two_limits_has_the_weights_of_their_correlation():
    """With two estimates that correlate r, both leave their limits with the chance 1/4 + asin(r) / (2 pi)."""
    data = drawn(model="2pl", N=1000, a=1.5, d={"each": [-1.5, -1.5, 0, 0, 1, 1]})
    larger = table(data, "3pl", Constraints().holding(Held("g", (0.0,), (3, 4, 5, 6))))
    weights = nested(data, table(data, "2pl"), larger)._mixture_weights()
    assert_allclose(weights, [0.25, 0.5, 0.25], atol=0.07)


def test_a_larger_fit_that_stopped_below_the_smaller_climbs_on_from_it():
    data = drawn(model="2pl")
    fits = nested(data, table(data, "1pl"), table(data, "2pl"))
    expected = fits.likelihood_ratio()
    fits.larger.log_likelihood -= 100
    assert fits.likelihood_ratio() == pytest.approx(expected, abs=1e-3)
