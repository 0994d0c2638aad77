"""Fits of more traits than the papers have, and to a tighter tolerance than usual."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import simstudy
from simstudy.api.generating import read_condition
from simstudy.estimate.adaptive_qmc import AdaptiveQMC
from simstudy.estimate.parameter_table import parameter_table


def test_sixteen_traits_are_recovered_with_honest_errors():
    data = simstudy.generate(model="2pl", traits=16, N=600, J=80, a=1.5, omission_rate=0.05)
    fit = simstudy.fit(data.responses, "2pl", key=data.key)
    correlations = fit.parameters.query("parameter == 'correlation'")
    errors = (correlations["estimate"] - 0.35) / correlations["se"]
    assert fit.converged
    assert len(errors) == 120
    assert 0.75 < np.sqrt((errors**2).mean()) < 1.3


def test_a_tolerance_below_the_rounding_of_single_precision_is_reached():
    data = simstudy.generate(model="grm", traits=3, N=300, J=9)
    usual, tight = (simstudy.fit(data.responses, "grm", key=data.key, tolerance=each) for each in (1e-6, 1e-10))
    assert tight.converged
    assert (abs(tight.parameters["estimate"] - usual.parameters["estimate"]) < 0.05 * usual.parameters["se"]).all()


def test_points_are_centred_on_the_posterior_means():
    sample = read_condition({"model": "mgppm", "N": 100, "J": 15, "a": 2}, 1).draw(1)
    objective = AdaptiveQMC(parameter_table(sample.bound_model), sample.data.responses)
    objective.points = 2048
    objective.centre(sample.values)
    means = objective.persons(sample.values).means
    assert_allclose(objective.centres, means, atol=0.1)
    assert np.std(objective.centres - means) < np.std(objective.modes - means) / 4


@pytest.mark.parametrize(("keying", "replication", "iterations"), [("mixed", 33, 40), ("same", 1, 100)])
def test_an_early_step_does_not_strand_a_climb_beside_singular_correlations(keying, replication, iterations):
    study = simstudy.Study.read("forced-choice/recovery")
    cell = next(cell for cell in study.cells if list(cell.levels.values()) == ["triplet", keying, "low"])
    data = simstudy.Generated.of(cell.condition.draw(replication))
    fit = simstudy.fit(data.responses, "mgppm", key=data.key, se=False, max_iterations=iterations)
    assert fit.converged
    assert fit.parameters.query("parameter == 'correlation'")["estimate"].between(0, 0.8).all()
