"""Under a scaling constant D, everything is what it is in logits with slopes and intercepts divided by D."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import simstudy

D = 1.7


def by_name(table, column="estimate"):
    return {name: rows[column].to_numpy() for name, rows in table.groupby("parameter")}


def test_responses_follow_the_curve_as_papers_write_it():
    a, b = np.array([0.6, 1.2]), np.array([-0.5, 1.0])
    data = simstudy.generate(model="3pl", D=D, N=40_000, J=2, a=a, b=b, g=0.2, theta={"grid": [-1, 1.5]})
    for point in (-1, 1.5):
        shares = data.responses[data.truth["theta"] == point].mean()
        assert_allclose(shares, 0.2 + 0.8 * expit(D * a * (point - b)), atol=0.012)
    assert_allclose([data.truth["a"], data.truth["d"]], [a, -a * b])


@pytest.mark.parametrize(
    "conditions",
    [
        {"model": "1pl"},
        {"model": "3pl", "a": 2, "g": 0.15},
        {"model": "grm", "options": 3},
        {"model": "gpcm", "options": 3, "traits": 3},
        {"model": {"each": ["2pl", "grm"]}},
    ],
    ids=str,
)
def test_a_fit_is_the_one_in_logits_restated(conditions):
    data = simstudy.generate(N=1000, J=9, **conditions)
    logits, scaled = (
        simstudy.fit(data.responses, conditions["model"], key=data.key, tolerance=1e-9, **metric)
        for metric in ({}, {"D": D})
    )
    # Three traits are integrated on points that are placed along the way, so the two differ by that error.
    error = 0.01 if "traits" in conditions else 1e-4
    assert scaled.converged and scaled.log_likelihood == pytest.approx(logits.log_likelihood, abs=error)
    assert scaled.n_parameters == logits.n_parameters and by_name(scaled.parameters)["D"] == D
    for column in ("estimate", "se"):
        restated = by_name(scaled.parameters, column)
        for name, values in by_name(logits.parameters, column).items():
            assert_allclose(restated[name] * (D if name in "ad" else 1), values, rtol=5e-3, atol=2e-3)
    assert np.abs(scaled.scores - logits.scores).to_numpy().mean() < 1e-3


def test_priors_and_fixed_values_are_on_the_stated_metric():
    responses = simstudy.generate(model="2pl", N=200, J=6).responses
    logits, scaled = (
        simstudy.fit(
            responses,
            "2pl",
            D=constant,
            priors={"a": {"dist": "gamma", "shape": 20, "rate": 10 * constant, "high": 2.5 / constant}},
            fix={"items": [1], "d": 1 / constant},
        ).parameters
        for constant in (1, D)
    )
    assert_allclose(scaled["estimate"][:-1] * D, logits["estimate"], atol=1e-3)
    with pytest.raises(simstudy.InputError, match="fix.D is the scaling constant"):
        simstudy.fit(responses, "2pl", fix={"D": D})


def test_each_fit_is_compared_with_the_truth_on_its_metric(tmp_path):
    spec = {
        "replications": 3,
        "conditions": {"model": "gpcm", "options": 3, "D": [D], "d": {"each": [[0.5, 0]]}, "a": 0.8, "N": 3000, "J": 6},
        "fit": ["gpcm", {"model": "gpcm", "D": 1, "where": {"D": D}}, "nrm"],
        "metrics": [{"metric": ["bias", "rmse"], "parameter": ["a", "d"]}],
    }
    summary = simstudy.run(spec, tmp_path, workers=1, quiet=True).summary.set_index(["fit", "metric"])["value"]
    assert np.abs(summary[:, "bias"]).max() < 0.06
    assert_allclose(summary["gpcm D=1"], D * summary["gpcm"], atol=1e-3)


def test_a_table_tells_its_metric(tmp_path):
    responses = simstudy.generate(model="2pl", N=500, J=5).responses
    scaled, logits = (simstudy.fit(responses, "2pl", D=constant) for constant in (D, 1))
    wide = pd.DataFrame({"a": [1, 2], "d": [0, 1], "D": D})
    assert "D" in repr(scaled).split()
    assert_allclose(simstudy.generate(model="2pl", N=5, D=D, parameters=wide).truth["a"], [1, 2])
    again = simstudy.generate(model="2pl", N=5, D=D, parameters=scaled.parameters)
    assert_allclose(again.parameters["true"], scaled.parameters["estimate"])
    for given in ({"parameters": scaled.parameters}, {"parameters": again.parameters}, {"a": wide}):
        with pytest.raises(simstudy.InputError, match="scaling constant 1.7, but the model has 1. Set D: 1.7"):
            simstudy.generate(model="2pl", N=5, **given)
    with pytest.raises(simstudy.InputError, match="with no row D, so it is in logits"):
        simstudy.generate(model="2pl", N=5, D=D, parameters=logits.parameters)
    with pytest.raises(simstudy.InputError, match="rasch is in logits"):
        simstudy.generate(model="rasch", N=5, parameters=wide.assign(a=1))


def test_known_items_are_on_the_stated_metric():
    data = simstudy.generate(model="2pl", N=100, J=8, D=D)
    in_logits = data.parameters[:-1].assign(true=lambda table: D * table["true"])
    scaled = simstudy.fit(data.responses, "2pl", D=D, known=data.parameters, scores="wle")
    assert_allclose(scaled.score_table, simstudy.fit(data.responses, "2pl", known=in_logits, scores="wle").score_table)
    with pytest.raises(simstudy.InputError, match="known has the scaling constant 1.7"):
        simstudy.fit(data.responses, "2pl", known=data.parameters)


def test_the_study_of_a_saved_fit_keeps_the_metric(tmp_path, monkeypatch):
    monkeypatch.setattr("simstudy.api.fit_figures.save_fit_figures", lambda *_: None)
    responses = simstudy.generate(model="2pl", N=800, J=6, groups={"first": {}, "second": {}}).responses
    simstudy.fit(responses, "2pl", D=D, group="group").save(tmp_path / "fit")
    assert simstudy.Study.read(tmp_path / "fit" / "study.yaml").cells[0].condition.content()["D"] == D
