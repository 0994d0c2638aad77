"""The Rasch family and the 4PL."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import simstudy
from simstudy.api.generating import read_condition
from simstudy.errors import InputError
from simstudy.estimate.grid_likelihood import GridLikelihood, SummedScoreLikelihood
from simstudy.estimate.parameter_table import parameter_table
from simstudy.estimate.score_groups import ScoreGroups

TOLERANCE = 5e-4


def column(fit, name, of="estimate"):
    return fit.parameters.loc[fit.parameters["parameter"] == name, of].to_numpy()


@pytest.mark.parametrize("model", ["rasch", "pcm", "rsm"])
def test_fits_match_mirt_and_tam(model, reference):
    folder, expected = reference(f"sim_{model}")
    fit = simstudy.fit(folder / "responses.csv", model)
    theirs, their_se, estimates = expected["estimates"], expected["se"], fit.result.estimates
    assert fit.converged
    assert fit.n_parameters == expected["parameters"]
    assert fit.log_likelihood == pytest.approx(expected["log_likelihood"], abs=0.005)
    assert_allclose(column(fit, "theta_variance"), theirs["variance"], atol=TOLERANCE)
    assert_allclose(column(fit, "theta_variance", "se"), their_se["variance"], rtol=0.01)
    assert_allclose(estimates.parameters.derive(estimates.values), np.ravel(theirs["d"]), atol=TOLERANCE)
    if model == "rsm":
        for name, their_name in (("b", "location"), ("tau", "threshold")):
            count = len(theirs[their_name])
            assert_allclose(column(fit, name)[:count], theirs[their_name], atol=TOLERANCE)
            assert_allclose(column(fit, name, "se")[:count], their_se[their_name], rtol=0.01)
    else:
        assert_allclose(column(fit, "b"), np.ravel(theirs["steps"]), atol=TOLERANCE)
        assert_allclose(estimates.derived_se, np.ravel(their_se["d"]), rtol=0.01)


def test_the_rasch_model_is_the_1pl_on_another_scale():
    data = simstudy.generate(model="rasch", N=500, J=8, theta={"dist": "normal", "sd": 1.6}, omission_rate=0.1)
    rasch, one = (simstudy.fit(data.responses, model) for model in ("rasch", "1pl"))
    slope = column(one, "a")[0]
    assert rasch.log_likelihood == pytest.approx(one.log_likelihood, abs=0.002)
    assert_allclose(column(rasch, "theta_variance"), slope**2, atol=0.002)
    assert_allclose(column(rasch, "b"), -column(one, "d"), atol=0.001)
    assert_allclose(rasch.scores, slope * one.scores, atol=0.002)


def test_thresholds_that_do_not_add_up_to_zero_give_the_steps_as_stated():
    sample = read_condition(
        {"model": "rsm", "N": 5, "J": 2, "options": 3, "b": {"each": [0, 1]}, "tau": {"each": [[-1, 2]]}}, 1
    ).draw(1)
    assert_allclose(sample.truth["b"][:, None] + sample.truth["tau"], [[-1, 2], [0, 3]])
    assert_allclose(sample.truth["tau"].sum(axis=1), 0)


def test_thresholds_must_be_the_same_for_all_items():
    with pytest.raises(InputError, match="differs between items, but rsm has one tau for all"):
        simstudy.generate(model="rsm", N=5, J=2, options=3, tau={"each": [[-1, 1], [-2, 2]]})


def test_a_rating_scale_item_needs_no_response_in_every_category():
    responses = simstudy.generate(model="rsm", N=400, J=6).responses.to_numpy().copy()
    responses[responses[:, 0] == 2, 0] = 1
    fit = simstudy.fit(responses, "rsm")
    assert fit.converged
    assert not (fit.parameters["flag"] == "runaway").any()


def test_the_4pl_fits_no_worse_than_the_3pl():
    responses = simstudy.generate(model="3pl", N=1000, J=10).responses
    three, four = (simstudy.fit(responses, model, se=False) for model in ("3pl", "4pl"))
    assert four.converged
    assert four.log_likelihood > three.log_likelihood - 0.01


@pytest.mark.parametrize("booklets", [{}, {"booklets": 3}], ids=["complete", "booklets"])
def test_summed_scores_give_what_a_pass_over_the_persons_does(booklets):
    conditions = {"model": {"each": ["rasch", "pcm", "rsm"]}, "options": 3, "N": 600, "J": 9}
    sample = read_condition(conditions | booklets, 1).draw(1)
    likelihood = GridLikelihood(parameter_table(sample.bound_model), sample.data)
    (group,), (table,), (nodes, weights) = likelihood.groups, likelihood.tables(sample.values), likelihood.grid.standard
    assert isinstance(group.persons, ScoreGroups)
    by_sum, by_person = (
        [*each.expected_counts(table, weights), *each.posterior_means(table, weights, nodes)]
        for each in (group.persons, group.patterns)
    )
    for found, expected in zip(by_sum, by_person, strict=True):
        assert_allclose(found, expected, atol=1e-8)


def test_unequal_fixed_slopes_are_not_integrated_by_summed_score():
    sample = read_condition({"model": "rasch", "N": 500, "J": 6}, 1).draw(1)
    held = np.full(sample.bound_model.size, np.nan)
    held[0] = 2.0
    likelihood = GridLikelihood(parameter_table(sample.bound_model).holding(held), sample.data)
    assert not isinstance(likelihood.groups[0], SummedScoreLikelihood)


def test_the_3pl_is_recovered_on_three_correlated_traits():
    data = simstudy.generate(model="3pl", traits=3, N=2000, J=24, a=2, correlation=0.5)
    prior = {"g": {"dist": "beta", "shape1": 5, "shape2": 17}}
    fit = simstudy.fit(data.responses, "3pl", traits=3, priors=prior, se=False)
    assert fit.converged
    assert_allclose(column(fit, "correlation"), 0.5, atol=0.08)
    assert column(fit, "a").mean() == pytest.approx(2, abs=0.2)


def test_slopes_cannot_be_fixed_anew_and_a_held_variance_needs_no_prior():
    responses = simstudy.generate(model="rasch", N=200, J=5).responses
    with pytest.raises(InputError, match="rasch itself fixes a"):
        simstudy.fit(responses, "rasch", fix={"a": 2})
    assert simstudy.fit(responses, "rasch", method="bayes", theta_variance=1).n_parameters == 5


def test_a_printed_fit_has_the_mean_squares_and_q3_even_if_the_test_is_long():
    fit = simstudy.fit(simstudy.generate(model="rasch", N=200, J=70).responses, "rasch")
    first = next(line for line in repr(fit).splitlines() if line.startswith("item1 "))
    assert first.split()[-2:] == [f"{fit.statistic(name)['item1']:.2f}" for name in ("infit", "outfit")]
    assert f"Q3* {fit.statistic('q3_star'):.3f}" in repr(fit)
