"""From a pilot's data file to the sample size."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import simstudy


@pytest.fixture(autouse=True)
def no_figures(monkeypatch):
    monkeypatch.setattr("simstudy.api.fit_figures.save_fit_figures", lambda *_: None)


def test_two_commands_give_the_sample_size_that_the_standard_errors_imply(command):
    simstudy.generate(model="1pl", N=2000, J=6).responses.to_csv("pilot.csv", index=False)
    assert command("fit", "pilot.csv", "--model", "1pl", "--out", "pilot")[0] == 0
    status, output, _ = command("run", "pilot/study.yaml", "--workers", 1, "--replications", 60)
    assert status == 0 and "is the least at which" in output
    variances = (pd.read_csv("pilot/parameters.csv").set_index("parameter")["se"] ** 2).groupby("parameter").mean()
    found = pd.read_csv("results/pilot-sample-size/solution.csv")["value"].item()
    assert found == pytest.approx(2000 * variances.max() / 0.15**2, rel=0.25)


@pytest.mark.parametrize(
    ("model", "conditions", "settings"),
    [
        ("grm", {"options": 3}, {}),
        ({"each": ["2pl", "gpcm"]}, {}, {}),
        ("rasch", {}, {"method": "bayes"}),
        ("2pl", {"groups": {"a": {"items": ["1-5"]}, "b": {}}}, {"group": "group"}),
    ],
    ids=["ordered thresholds", "mixed", "posterior", "forms"],
)
def test_a_redrawn_truth_varies_as_the_pilots_estimates_do(tmp_path, model, conditions, settings):
    fit = simstudy.fit(simstudy.generate(model=model, N=800, J=6, **conditions).responses, model, **settings)
    fit.save(tmp_path / "pilot", redraw=True)
    condition = simstudy.Study.read(tmp_path / "pilot" / "study.yaml").cells[0].condition
    count = fit.estimates.bound_model.trait_span.start
    truths = np.array([condition.draw_items(number)[1][:count] for number in range(1, 301)])
    estimates, errors = fit.estimates.values[:count], np.nan_to_num(fit.estimates.se[:count])
    assert_allclose(truths.std(axis=0), errors, rtol=0.25, atol=1e-9)
    assert (np.abs(truths.mean(axis=0) - estimates) <= 0.3 * errors + 1e-9).all()


@pytest.mark.parametrize("settings", [{}, {"priors": {"d": {"dist": "normal"}}}])
def test_a_pilots_priors_are_not_dropped_in_silence(tmp_path, capsys, settings):
    simstudy.fit(simstudy.generate(model="2pl", N=500, J=6).responses, "2pl", **settings).save(tmp_path / "pilot")
    assert ("has the default priors" in capsys.readouterr().err) == bool(settings)


@pytest.fixture(scope="module")
def pilot(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pilot")
    parameters = simstudy.generate(model="grm", N=9, J=2, options=3).parameters.rename(columns={"true": "estimate"})
    parameters.to_csv(folder / "parameters.csv", index=False)
    draws = parameters.rename(columns={"estimate": "draw1"})
    return {"model": "grm", "N": 9, "parameters": folder / "parameters.csv"}, draws.assign(draw2=draws["draw1"] + 0.1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda draws: draws[:-1], "has no row for d with the index 2 of item 2"),
        (lambda draws: pd.concat([draws, draws[:1]]), "has 7 rows, but the test has 6"),
        (lambda draws: draws.drop(columns="item"), "needs the columns item, parameter and index"),
        (lambda draws: draws.assign(draw2=[1, 1, None, 1, 1, 0]), "is no value of a parameter"),
        (lambda draws: draws.assign(draw2=[1, 0, 1, 1, 1, 0]), "for item 1 in draw 2, which the model's bounds"),
    ],
)
def test_draws_that_do_not_suit_the_test_are_refused(pilot, tmp_path, change, message):
    conditions, draws = pilot
    change(draws).to_csv(tmp_path / "draws.csv", index=False)
    with pytest.raises(simstudy.InputError, match=message):
        simstudy.generate(**conditions, parameter_draws=tmp_path / "draws.csv")


def test_redraw_is_refused_before_anything_is_written_if_there_are_no_errors(pilot, tmp_path):
    fit = simstudy.fit(simstudy.generate(**pilot[0] | {"N": 200}).responses, "grm", known=pilot[0]["parameters"])
    with pytest.raises(simstudy.InputError, match="needs standard errors"):
        fit.save(tmp_path / "out", redraw=True)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("design", "is_told"), [({"items_per_person": 6}, True), ({}, False)])
def test_a_pilots_missing_responses_are_not_dropped_in_silence(tmp_path, capsys, design, is_told):
    groups = {"first": {"items": ["1-8"]} | design, "second": {"items": ["5-12"]} | design}
    data = simstudy.generate(model="2pl", N=1000, J=12, groups=groups).responses
    simstudy.fit(data, "2pl", group="group", dif="none").save(tmp_path / "pilot")
    for text in (capsys.readouterr().err, (tmp_path / "pilot" / "study.yaml").read_text()):
        assert ("of their responses, but in the study none is missing" in text) == is_told
