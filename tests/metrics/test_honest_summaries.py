"""No default leaves out a fit's worst cases, compares unlike things or shows a number that means nothing."""

import numpy as np
import pytest
from scipy import stats
from summaries import row

import simstudy
from simstudy.metrics import monte_carlo
from simstudy.metrics.intervals import Scale, interval
from simstudy.report.defaults import presentation_of


def rms(errors):
    return np.sqrt(np.mean(errors**2))


def test_every_person_is_scored_so_ml_does_not_beat_eap(run):
    metrics = [{"metric": "rmse", "by": "theta", "bands": [2]}, "true_reliability", "coverage", "mean_se"]
    metrics += [{"metric": "correlation", "parameter": "theta"}]
    fits = [{"scores": name, "label": name} for name in ("eap", "ml")]
    results = run({"model": "2pl", "N": 1000, "J": 10}, fit=fits, metrics=metrics, keep_scores=True)
    scores = results.scores.query("fit == 'ml'")
    high, finite = scores["true"] >= 2, scores["flag"] != "runaway"
    errors = scores["estimate"] - scores["true"]
    eap, ml = (row(results, fit=name, band="theta in [2, inf)") for name in ("eap", "ml"))
    assert ml["value"] == pytest.approx(rms(errors[high])) and ml["value"] > 2 * eap["value"]
    assert ml["value_without_runaways"] == pytest.approx(rms(errors[high & finite]))
    assert (ml["n_runaway"], ml["n_dropped"], eap["n_runaway"]) == ((high & ~finite).sum(), 0, 0)

    reliability, correlation = (row(results, fit="ml", metric=name) for name in ("true_reliability", "correlation"))
    for column in ("value", "value_without_runaways"):
        assert reliability[column] == pytest.approx(correlation[column] ** 2, abs=0.002)
    covered = finite & (errors.abs() <= stats.norm.ppf(0.975) * scores["se"])
    assert row(results, fit="ml", metric="coverage", parameter="theta")["value"] == pytest.approx(covered.mean())
    mean_se = row(results, fit="ml", metric="mean_se", parameter="theta")
    assert np.isnan(mean_se["value"]) and "flatter" in mean_se["note"]
    assert mean_se["value_without_runaways"] == pytest.approx(scores["se"].mean())


def test_runaway_items_count_at_their_bounds_and_both_values_are_shown(run):
    conditions, metrics = {"model": "3pl", "N": [250, 260], "J": 20}, [{"metric": "rmse", "parameter": ["a", "b"]}]
    kept, dropped = (run(conditions, metrics=metrics, **policy) for policy in ({}, {"boundary": "drop"}))
    slopes = kept.estimates.query("parameter == 'a' and N == 250")
    marked, without = (row(results, N=250, parameter="a") for results in (kept, dropped))
    assert marked["value"] == pytest.approx(rms(slopes["estimate"] - slopes["true"]))
    assert marked["n_runaway"] == without["n_dropped"] == (slopes["flag"] == "runaway").sum() > 0
    assert (marked["value_without_runaways"], marked["mcse_without_runaways"]) == (without["value"], without["mcse"])
    assert kept.estimates.query("parameter == 'b'")["estimate"].abs().max() <= 10

    both = [f"{each['value']:.3f} ({each['mcse']:.3f})" for each in (marked, without)]
    table = simstudy.table(kept, metric="rmse")
    assert f"*{both[0]}" in repr(kept) and both[1] in repr(kept) and both[1] in kept._repr_html_()
    assert f"{both[0]}* / {both[1]}" in repr(table) and both[1] in table.latex()
    assert table.frame()["a without runaways"][0] == without["value"]
    for analysis, choice in ((simstudy.margins, ()), (simstudy.contrasts, {"N": 250})):
        ours, theirs = (analysis(results, choice, metric="rmse") for results in (kept, dropped))
        assert ours["value_without_runaways"].tolist() == pytest.approx(theirs["value"].tolist())


def test_estimates_that_a_function_leaves_out_blank_the_value(run):
    def easy_items_only(responses):
        logits = stats.logistic.ppf(responses.mean(axis=0))
        return {"d": np.where(logits > -0.5, logits, np.nan)}

    found = row(run({"model": "2pl", "N": 200, "J": 8}, fit=easy_items_only, metrics=["rmse"]), parameter="d")
    assert np.isnan(found["value"]) and found["value_without_runaways"] > 0 and found["n_runaway"] > 0


def test_a_function_that_gives_no_scores_gets_no_results_for_scores(run):
    def missing_as_wrong(responses):
        fit = simstudy.fit(np.nan_to_num(responses), "2pl", se=False).parameters
        return {name: fit["estimate"][fit["parameter"] == name].to_numpy() for name in "ad"}

    conditions = {"model": "2pl", "N": 300, "J": 8, "omission_rate": 0.15}
    results = run(conditions, 3, fit=missing_as_wrong, metrics=["bias", "rise", "true_reliability", "reliability"])
    of_scores = results.summary[
        results.summary["metric"].str.contains("reliab") | (results.summary["parameter"] == "theta")
    ]
    assert len(of_scores) == 3 and of_scores["value"].isna().all()
    assert "did not return a score" in row(results, metric="bias", parameter="theta")["note"]
    assert row(results, metric="bias", parameter="d")["value"] < -0.2 and row(results, metric="rise")["value"] > 0.05


def test_each_metric_of_a_printed_row_has_its_own_count(run):
    def generate(rng):
        return rng.normal(size=3)

    def analyse(data):
        return {"always": data[0], "sometimes": data[1] if data[2] > 0 else np.nan, "p": 0.5 if data[2] > 0 else np.nan}

    def always(returned):
        return returned["always"]

    results = run({"generate": generate}, 40, fit=analyse, metrics=["rejection_rate", always])
    count = row(results, metric="rejection_rate")["n_used"]
    assert 0 < count < 40 and f"n={count}" in repr(results) and "40/40" in repr(results)


@pytest.mark.parametrize(
    "conditions",
    [
        {"model": "mrm-ld", "options": 4, "a_star": 1},
        {"model": "2pl", "a": {"each": [1.5, -1, 1, -1.5]}},
        {"model": "2pl", "traits": 2, "design": {"each": [[1], [-1], [2], [-2]]}},
    ],
    ids=["options", "listed", "design"],
)
def test_errors_of_keyed_slopes_are_taken_in_the_keyed_direction(run, conditions):
    metrics = [{"metric": ["bias", "correlation"], "parameter": "a", "direction": way} for way in ("keyed", "signed")]
    fit = {"model": "mrm", "method": "mml"} if conditions["model"] == "mrm-ld" else "generating"
    results = run(conditions | {"N": 500, "J": 12}, fit=fit, metrics=metrics)
    slopes = results.estimates.query("parameter == 'a'")
    sizes = slopes.assign(true=slopes["true"].abs(), estimate=slopes["estimate"] * np.sign(slopes["true"]))
    for frame, detail in ((sizes, ""), (slopes, "direction=signed")):
        bias, correlation = (row(results, metric=name, detail=detail)["value"] for name in ("bias", "correlation"))
        assert bias == pytest.approx((frame["estimate"] - frame["true"]).mean())
        within = [np.corrcoef(each["true"], each["estimate"])[0, 1] for _, each in frame.groupby("replication")]
        assert correlation == pytest.approx(np.mean(within)) or np.ptp(frame["true"]) == 0
    if conditions["model"] == "mrm-ld":
        assert row(results, metric="bias", detail="")["value"] == pytest.approx(-0.11, abs=0.03)


def test_bias_of_values_that_add_up_to_zero_is_given_by_index_only(run):
    metrics = ["bias", {"metric": "bias", "parameter": "lambda", "by": "index"}]
    results = run({"model": "nlm", "N": 500, "J": 8}, 3, metrics=metrics)
    summary = results.summary.query("parameter == 'lambda'")
    whole, parts = summary[summary["index"].isna()].iloc[0], summary[summary["index"].notna()]
    assert np.isnan(whole["value"]) and "add up to zero" in whole["note"]
    slopes = results.estimates.query("parameter == 'lambda'")
    expected = (slopes["estimate"] - slopes["true"]).groupby(slopes["index"]).mean()
    assert parts["value"].tolist() == pytest.approx(expected.tolist())
    assert np.isfinite(row(results, parameter="d")["value"])


def test_relative_bias_is_blank_where_true_values_lie_near_zero(run):
    metrics = [{"metric": "relative_bias", "parameter": ["a", "d", "theta"]}]
    drawn = run({"model": "2pl", "N": 200, "J": 6}, 3, metrics=metrics)
    assert [row(drawn, parameter=name)["note"] for name in ("a", "d", "theta")] == ["", *["true values lie near 0"] * 2]
    given = run({"model": "2pl", "N": 200, "J": 6, "d": {"each": [-1, 1]}}, 3, metrics=metrics)
    assert np.isfinite(row(given, parameter="d")["value"])


@pytest.mark.parametrize("average", ["pooled", "by-parameter"])
def test_bands_are_cut_on_the_generating_scale_and_a_rescaled_truth_is_said_to_be_so(run, average):
    metrics = [{"metric": "bias", "by": "theta", "bands": [-1, 0, 1, 2], "average": average}]
    conditions = {"model": "2pl", "N": 200, "J": 10, "theta": {"each": [-2, -1, 0, 1, 2]}}
    results = run(conditions, 3, metrics=metrics, keep_scores=True)
    scores = results.scores
    expected = (scores["estimate"] - scores["true"]).groupby(scores["true"]).mean()
    assert results.summary["value"].tolist() == pytest.approx(expected.tolist())
    assert results.summary["note"].str.contains("rescaled").all()
    assert "rescaled" in repr(results) and "rescaled" in repr(simstudy.table(results, metric="bias"))


def test_a_function_with_a_seed_inside_is_refused(run):
    def generate(rng):
        return np.random.default_rng(1).normal(size=5)

    def step(responses):
        return np.random.default_rng(1).integers(2, size=responses.shape)

    def analyse(data):
        return {"mean": data.mean()}

    with pytest.raises(simstudy.InputError, match="same data in each"):
        run({"generate": generate}, fit=analyse)
    with pytest.raises(simstudy.InputError, match="same data in each"):
        run({"model": "2pl", "N": 50, "J": 5, "step": step})


def test_a_rate_of_zero_is_uncertain_and_does_not_meet_a_target_early(run):
    def generate(rng):
        return rng.random()

    def rare(data):
        return {"p": 0.0 if data < 0.005 else 1.0}

    def never(data):
        return {"p": 1.0}

    few = run({"generate": generate}, 50, fit=never, metrics=["rejection_rate"])
    found = row(few, metric="rejection_rate")
    exact = stats.binomtest(0, 50).proportion_ci(method="wilson")
    assert (found["ci_low"], found["ci_high"]) == pytest.approx(tuple(exact))
    assert "0.000 [0.000, 0.071]" in repr(few) and "[0.000, 0.071]" in repr(
        simstudy.table(few, metric="rejection_rate")
    )
    precision = {"mcse": 0.002, "max_replications": 5000}
    grown = run({"generate": generate}, 50, fit=rare, metrics=["rejection_rate"], precision=precision)
    assert 650 < row(grown, metric="rejection_rate")["n_used"] < 5000


def test_a_difference_of_two_rates_without_errors_is_uncertain(run):
    results = run({"model": "2pl", "N": [300, 400], "J": 5}, metrics=["convergence_rate"])
    difference = simstudy.contrasts(results, {"N": 300}).iloc[0]
    assert difference["ci_low"] < -0.25 and difference["value"] == 0 and difference["ci_high"] > 0.25


@pytest.mark.parametrize(
    ("population", "least"),
    [(stats.norm(), 0.94), (stats.lognorm(1.3), 0.93), (stats.pareto(2.2), 0.92)],
    ids=["normal", "lognormal", "pareto"],
)
def test_intervals_cover_with_long_tails_too(population, least):
    covered = []
    for values in population.rvs((2000, 100), random_state=1):
        mean = monte_carlo.mean(values)
        low, high = interval(Scale.ANY, mean.value, mean.mcse, mean.shares, 100, 99)
        covered.append(low < population.mean() < high)
    assert least < np.mean(covered) < 0.98


def test_default_figures_keep_generating_models_apart(run):
    conditions = {"model": ["2pl", "3pl", "1pl"], "N": [200, 400], "J": 8, "local_dependence": [0, 1]}
    results = run(conditions, 2, fit=["2pl", "1pl"], metrics=[{"metric": "rejection_rate", "test": "m2"}])
    default = presentation_of(simstudy.api.analysis.findings_of(results)).figures[0]
    assert {default.x, *default.facets} >= {"model", "local_dependence"}
    asked = simstudy.figure(results, metric="rejection_rate", x="N")
    assert [axes.get_title() for axes in asked.axes[:3]] == ["2pl data", "3pl data", "1pl data"]
