"""Estimates of several groups are compared with the truth on the reference group's scale, and each counts once."""

import numpy as np
import pandas as pd
import pytest
from summaries import row

import simstudy
from simstudy.metrics.misfit import misfit
from simstudy.metrics.rescaling import rescaled

REFERENCE = {"theta": {"dist": "normal", "mean": 1, "sd": 2}}
FOCAL = {"theta": {"dist": "normal", "mean": -1, "sd": 3}}
IMPACT = {"model": "2pl", "J": 8, "a": 0.6, "groups": {"men": REFERENCE, "women": FOCAL}}
DIF = IMPACT | {"groups": {"men": REFERENCE, "women": FOCAL | {"shift": {"items": [8], "d": 0.8}}}}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    spec = {
        "replications": 4,
        "conditions": DIF | {"N": [1000, 4000]},
        "fit": [{"label": "equal"}, {"label": "free", "anchors": ["1-6"]}, {"label": "pooled", "groups": "ignore"}],
        "metrics": [
            {"metric": ["bias", "rmse", "coverage", "rise"]},
            {"metric": "rmse", "parameter": "d", "by": "item"},
            {"metric": "rmse", "parameter": "theta", "average": "by-parameter"},
            {"metric": "bias", "by": "theta", "bands": [1]},
        ],
        "keep_scores": True,
    }
    return simstudy.run(spec, tmp_path_factory.mktemp("groups") / "out", workers=1, quiet=True)


def overall(results, **labels):
    summary = results.summary
    chosen = summary[summary["item"].isna() & (summary["band"] == "") & (summary["N"] == 4000)]
    for key, label in labels.items():
        chosen = chosen[chosen[key] == label]
    return chosen.iloc[0]


def test_an_item_that_is_equal_in_all_groups_has_one_estimate(study):
    first = study.estimates.query("N == 4000 and replication == 1 and parameter in ['d', 'b']")
    groups = first.groupby(["fit", "parameter", "item"])["group"].agg(list)
    for name in ("d", "b"):
        assert list(groups["equal"][name]) == list(groups["pooled"][name]) == [[""]] * 8
        assert list(groups["free"][name]) == [[""]] * 6 + [["men", "women"]] * 2
    last = first.query("fit == 'free' and item == 8 and parameter == 'd'").set_index("group")["true"]
    assert last["women"] - last["men"] == pytest.approx(0.8)


def test_every_fit_is_compared_on_the_reference_groups_scale(study):
    estimates, scores = study.estimates.query("N == 4000"), study.scores.query("N == 4000")
    assert np.allclose(estimates.query("parameter == 'a'")["true"], 1.2)
    moments = (
        estimates.query("fit == 'free' and item == 0").groupby(["parameter", "group"])[["true", "estimate"]].mean()
    )
    assert list(moments["true"]) == pytest.approx([0, -1, 1, 2.25])
    assert list(moments["estimate"]) == pytest.approx([0, -1, 1, 2.25], abs=0.12)
    true = scores.groupby(["fit", "group"])["true"].agg(["mean", "std"])
    assert np.allclose(true, np.tile([[0, 1], [-1, 1.5]], (3, 1)), atol=0.04)
    # Left on the pooled scale, the slopes would be 0.4 too high and the scores 0.5.
    assert abs(overall(study, fit="pooled", parameter="a", metric="bias")["value"]) < 0.06
    assert abs(overall(study, fit="pooled", parameter="theta", metric="bias", group="")["value"]) < 0.03
    assert overall(study, fit="pooled", parameter="theta", metric="bias", group="women")["value"] > 0.05


def test_rows_by_group_match_the_estimates_and_scores(study):
    for table, key, name in [(study.estimates, "parameter", "d"), (study.scores, "trait", "theta")]:
        chosen = table[(table["N"] == 4000) & (table["fit"] == "free") & (table[key] == name)]
        squares = (chosen["estimate"] - chosen["true"]) ** 2
        for group in ("", "men", "women"):
            expected = np.sqrt(squares[(chosen["group"] == group) | (group == "")].mean())
            found = overall(study, fit="free", parameter=name, metric="rmse", group=group, average="pooled")
            assert found["value"] == pytest.approx(expected)
    low = study.scores.query("N == 4000 and fit == 'free' and group == 'women' and true < 0")
    labels = {"N": 4000, "fit": "free", "group": "women", "band": "theta in [-inf, 1)"}
    assert row(study, **labels)["value"] == pytest.approx((low["estimate"] - low["true"]).mean())
    assert set(study.summary.query("parameter == 'theta_mean'")["group"]) == {"women"}


def test_rise_shows_the_curve_that_an_equal_fit_misses(study):
    def rise(fit, group):
        return overall(study, fit=fit, metric="rise", group=group)["value"]

    assert rise("equal", "women") > 0.05 and rise("free", "women") < 0.03
    assert rise("free", "") < rise("equal", "")


def test_tables_contrasts_and_checks_choose_groups(study, tmp_path):
    choice = {"metric": "rmse", "parameter": "theta", "average": "pooled", "fit": "free"}
    women, men, both = (overall(study, group=group, **choice)["value"] for group in ("women", "men", ""))
    choice["where"] = {"N": 4000}
    assert list(simstudy.table(study, rows="group", **choice).frame()["value"]) == pytest.approx([men, women])
    assert list(simstudy.table(study, **choice).frame()["value"]) == pytest.approx([both])
    contrast = simstudy.contrasts(study, {"group": "men"}, group="women", **choice)
    assert contrast["value"].item() == pytest.approx(women - men)
    stated = {"N": 4000, "fit": "free", "parameter": "theta", "metric": "rmse", "group": ["women", "", "men"]}
    pd.DataFrame(stated | {"value": [round(women, 3), round(both, 3), women]}).to_csv(tmp_path / "x.csv", index=False)
    checked = simstudy.check(study, tmp_path / "x.csv")
    assert list(checked.verdicts["value"]) == pytest.approx([women, both, men])
    assert "women" in str(study) and "women" in str(simstudy.table(study, "rmse-by-group"))


def test_an_item_outside_the_reference_groups_form_belongs_to_those_who_took_it(run):
    groups = {"old": {"items": ["1-6"]}, "new": {"items": ["4-9"], "shift": {"items": [6, 9], "d": 1}}}
    conditions = {"model": "2pl", "N": 600, "J": 9, "d": 0, "groups": groups}
    results = run(conditions, 1, fit={"anchors": ["4-5"]}, metrics=[{"metric": "rise", "by": "item"}])
    intercepts = results.estimates.query("parameter == 'd'").sort_values(["item", "group"])
    assert list(intercepts["item"]) == [1, 2, 3, 4, 5, 6, 6, 7, 8, 9]
    assert list(intercepts["true"]) == [0, 0, 0, 0, 0, 1, 0, 0, 0, 1]
    assert list(results.summary.query("group != ''")["item"]) == [6, 6]


def test_a_users_estimator_pools_the_groups_unless_it_asks_for_them(run):
    def slopes(responses):
        return {"a": simstudy.fit(responses, "2pl", se=False).parameters.query("parameter == 'a'")["estimate"]}

    def of_reference(responses, group):
        return slopes(responses[group == 0])

    fits = [{"function": function} for function in (slopes, of_reference)]
    results = run(IMPACT | {"N": 10_000}, 1, fit=fits, metrics=[{"metric": "bias", "parameter": "a"}])
    assert list(results.summary["value"]) == pytest.approx([0, 0], abs=0.07)


def test_rescaled_errors_are_those_of_a_fit_on_that_scale():
    responses = simstudy.generate(model="grm", N=500, J=5).responses
    moved = rescaled(simstudy.fit(responses, "grm").result.estimates, np.array([-0.5]), np.array([0.5]))
    direct = simstudy.fit(responses, "grm", theta_mean=1, theta_variance=4).result.estimates
    for name in ("values", "se", "derived_se"):
        assert getattr(moved, name) == pytest.approx(getattr(direct, name), rel=0.01, abs=0.002)


SCALES = {
    "held moments": ("2pl", {"theta_mean": 2, "theta_variance": 4}),
    "a marker item": ("2pl", {"fix": {"items": [1], "a": 1, "d": 0}, "theta_mean": "free", "theta_variance": "free"}),
    "held slopes": ("1pl", {"model": "2pl", "fix": {"a": 2}, "theta_variance": "free"}),
    "logits": ("1pl", {"model": "rasch"}),
}


@pytest.mark.parametrize(("model", "fit"), SCALES.values(), ids=SCALES)
def test_the_truth_takes_the_scale_that_a_fit_sets(run, model, fit):
    conditions = {"model": model, "N": 20_000, "J": 8, "a": 0.7, "theta": {"dist": "normal", "mean": 0.5, "sd": 2}}
    results = run(conditions, 1, fit=fit, metrics=["bias", "rise"])
    estimates = results.estimates
    assert estimates["true"].notna().all()
    assert np.allclose(estimates["estimate"], estimates["true"], atol=0.12, rtol=0.05)
    assert abs(row(results, parameter="theta")["value"]) < 0.05 and row(results, metric="rise")["value"] < 0.01
    assert "origin and unit" in row(results, parameter="theta")["note"]


NO_IMPACT = IMPACT | {"groups": {"men": {}, "women": {}}}
MISFITS = [
    (IMPACT, {}, [], 0),
    (IMPACT, {"groups": "ignore"}, [], 1),
    (NO_IMPACT, {"groups": "ignore"}, [], 0),
    (IMPACT, {"theta_variance": 1}, [], 1),
    (IMPACT, {"theta_mean": "equal"}, [], 1),
    (DIF, {}, [8], 1),
    (DIF, {"anchors": ["1-7"]}, [], 0),
    (DIF, {"differ": {"a": [8]}}, [8], 1),
    (DIF, {"differ": {"d": [8]}}, [], 0),
    (IMPACT | {"groups": {"men": {}, "women": {"careless": 0.1}}}, {}, list(range(1, 9)), 1),
    ({"model": "3pl", "J": 8, "g": {"each": [0.2, 0.3], "counts": [7, 1]}}, {"fix": {"g": 0.2}}, [8], 1),
    ({"model": "1pl", "J": 8, "a": 1.5}, {"model": "rasch"}, [], 0),
]


@pytest.mark.parametrize(("conditions", "fit", "items", "whole"), MISFITS)
def test_constraints_that_the_truth_breaks_are_misfit(conditions, fit, items, whole):
    cell = simstudy.Study.read({"conditions": conditions | {"N": 400}, "fit": fit or "generating"}).cells[0]
    sample, fit = cell.condition.draw(1), cell.fits[0].fit
    false = misfit(sample, cell.condition, fit.estimate(sample.data).estimates, fit.coding(sample.data.items))
    assert (list(np.flatnonzero(false["items"]) + 1), false["fit"]) == (items, whole)


def test_a_study_without_groups_may_have_a_factor_called_group(run):
    group = {"levels": {"small": {"N": 100}, "large": {"N": 200}}}
    results = run({"model": "2pl", "J": 5, "group": group}, 2, metrics=[{"metric": "rmse", "parameter": "a"}])
    assert list(results.summary["group"]) == ["small", "large"]
    assert list(simstudy.table(results, metric="rmse").frame()["group"]) == ["small", "large"]
    averaged = simstudy.table(results, metric="rmse", rows=[]).frame()["value"]
    assert averaged.item() == pytest.approx(results.summary["value"].mean())
    with pytest.raises(simstudy.InputError, match="factor called group"):
        simstudy.Study.read({"conditions": IMPACT | {"group": group}})
