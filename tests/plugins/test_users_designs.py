"""Users' models whose items say which traits they measure."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import simstudy
from simstudy.api import contract

NONCOMPENSATORY = Path(__file__).parents[2] / "studies" / "examples" / "noncompensatory.py"
DESIGN = [1, 1, 1, 2, 2, -2, 3, 3, 3, [1, -3]]


class Compensatory:
    parameters = {  # noqa: RUF012
        "a": {"each": "trait", "default": {"dist": "lognormal", "sdlog": 0.2}, "bounds": [-10, 10], "like": "2pl:a"},
        "d": {"default": {"dist": "normal"}, "like": "2pl:d"},
    }

    @staticmethod
    def probabilities(theta, a, d):
        right = expit((a * theta).sum(axis=0) + d)
        return [1 - right, right]


class WithDerivatives(Compensatory):
    @staticmethod
    def derivatives(theta, a, d):
        change = np.prod(Compensatory.probabilities(theta, a, d), axis=0)
        return {"a": [[-change * trait, change * trait] for trait in theta], "d": [-change, change]}


def test_an_item_gets_the_traits_of_its_design_as_they_are_keyed():
    sample = contract.subject(model=NONCOMPENSATORY, J=10, design=DESIGN).draw(1)
    (a1, a2), (b1, b2) = sample.truth["a"][9], sample.truth["b"][9]
    tables = sample.bound_model.item_tables(sample.values, np.array([[0.3], [-1.0], [0.8]]))
    assert tables[9][1, 0] == pytest.approx(expit(a1 * (0.3 - b1)) * expit(a2 * (-0.8 - b2)))
    assert tables[5][1, 0] == pytest.approx(expit(sample.truth["a"][5, 0] * (1.0 - sample.truth["b"][5, 0])))


@pytest.mark.parametrize("model", [NONCOMPENSATORY, WithDerivatives], ids=["noncompensatory", "compensatory"])
@pytest.mark.parametrize("check", ["probabilities", "derivatives", "rescaling", "constraints", "frequencies"])
def test_it_keeps_the_contract_with_three_traits(model, check):
    assert contract.CHECKS[check](contract.subject(model=model, J=10, design=DESIGN)) > 0


def test_a_users_2pl_with_three_traits_gives_the_built_in_answer():
    data = simstudy.generate(model="2pl", N=200, J=10, design=DESIGN, a=1.5)
    users, built_in = (simstudy.fit(data.responses, model, key=data.key, se=False) for model in (Compensatory, "2pl"))
    assert users.converged and list(users.scores) == ["theta1", "theta2", "theta3"]
    assert users.log_likelihood == pytest.approx(built_in.log_likelihood, abs=0.05)
    is_slope = built_in.parameters["parameter"] == "a"
    expected = built_in.parameters["estimate"].mask(is_slope, abs)  # The user's model reverses the trait instead.
    assert_allclose(users.parameters["estimate"], expected, atol=0.06)
    assert_allclose(users.scores, built_in.scores, atol=0.05)


@pytest.mark.parametrize(("design", "compared"), [([1, 2], True), ([1, 2, -1, 2], False)])
def test_its_slopes_meet_the_built_in_truth_unless_an_item_is_reversed(tmp_path, design, compared):
    conditions = {"model": "2pl", "N": 400, "J": 8, "design": {"each": design}, "theta": {"dist": "normal", "sd": 1.3}}
    fits = ["2pl", {"model": Compensatory, "label": "users"}]
    study = {"replications": 1, "conditions": conditions, "fit": fits, "metrics": "rmse"}
    rmse = simstudy.run(study, tmp_path, workers=1).summary.set_index(["fit", "parameter"])["value"]
    assert rmse["users", "d"] == pytest.approx(rmse["2pl", "d"], abs=1e-3)
    assert rmse["users", "a"] == pytest.approx(rmse["2pl", "a"] if compared else np.nan, abs=1e-3, nan_ok=True)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (", axis=0", ", axis=1", "which are on axis 0"),
        ("(theta, a, b)", "(theta, eta, a, b)", "all of an item's traits come in theta"),
        ('"bounds": [-6, 6]', '"constraint": "sum-zero"', "does not apply with each: trait"),
    ],
)
def test_a_faulty_model_is_explained(tmp_path, old, new, message):
    (tmp_path / "m.py").write_text(NONCOMPENSATORY.read_text().replace(old, new))
    with pytest.raises(simstudy.InputError, match=message):
        simstudy.generate(model=tmp_path / "m.py", N=10, J=10, design=DESIGN)
