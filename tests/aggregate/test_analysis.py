"""Margins, contrasts, ANOVA and agreement, each against a direct computation from the records."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from report_helpers import CROSSED, failing, rewritten, run, series_of
from scipy import stats

import simstudy
from simstudy import InputError
from simstudy.aggregate.anova import effects
from simstudy.aggregate.finding import Finding, correlation

CELL = ["N", "J"]


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return run(CROSSED, tmp_path_factory.mktemp("crossed"))


def slope_errors(results, fit):
    rows = results.estimates.query("parameter == 'a' and fit == @fit and status == 'converged' and flag == ''")
    return (rows["estimate"] - rows["true"]).set_axis(pd.MultiIndex.from_frame(rows[[*CELL, "replication"]]))


def per_data_set(errors):
    return errors.groupby([*CELL, "replication"]).mean()


def test_a_margin_weights_cells_alike_and_adds_their_variances(results):
    cells = results.summary.query("metric == 'rmse' and parameter == 'a' and fit == '2pl'").groupby("N")
    found = simstudy.margins(results, "N", metric="rmse", parameter="a", fit="2pl")
    assert_allclose(found["value"], cells["value"].mean())
    assert_allclose(found["mcse"], cells["mcse"].apply(np.linalg.norm) / 2)


def test_fits_are_contrasted_by_paired_differences(results):
    aic = results.replications.pivot(index=[*CELL, "replication"], columns="fit", values="aic")
    differences = (aic["1pl"] - aic["2pl"]).groupby(CELL)
    found = simstudy.contrasts(results, "2pl", metric="aic")
    assert_allclose(found[["value", "mcse", "lowest", "highest"]], differences.agg(["mean", "sem", "min", "max"]))


def test_a_contrast_uses_the_replications_in_which_both_fits_converged(results, tmp_path):
    broken = rewritten(results, tmp_path / "broken", failing(series_of(results, "1pl"), {2, 5, 11}))
    aic = results.replications.query("replication not in (2, 5, 11)")
    aic = aic.pivot(index=[*CELL, "replication"], columns="fit", values="aic")
    found = simstudy.contrasts(broken, "1pl", metric="aic")
    assert_allclose(found[["value", "mcse"]], (aic["2pl"] - aic["1pl"]).groupby(CELL).agg(["mean", "sem"]))
    assert (found["n_used"] == 9).all()


def test_levels_are_contrasted_as_independent_samples(results):
    small, large = results.summary.query("metric == 'rmse' and parameter == 'd' and fit == '2pl' and J == 10").iloc
    choice = {"metric": "rmse", "parameter": "d", "fit": "2pl", "where": {"J": 10}}
    found = simstudy.contrasts(results, {"N": 150}, contrast="percent", **choice).iloc[0]
    ratio = large.value / small.value
    assert found.value == pytest.approx(100 * (ratio - 1))
    assert found.mcse == pytest.approx(100 * ratio * np.hypot(large.mcse / large.value, small.mcse / small.value))


def test_the_error_of_a_paired_percent_change_is_the_jackknifes(results):
    squares = [per_data_set(slope_errors(results, fit) ** 2).loc[400, 10].to_numpy() for fit in ("1pl", "2pl")]
    without = [
        100 * (np.sqrt(np.delete(squares[0], r).mean() / np.delete(squares[1], r).mean()) - 1) for r in range(12)
    ]
    choice = {"metric": "rmse", "parameter": "a", "where": {"N": 400, "J": 10}}
    found = simstudy.contrasts(results, "2pl", contrast="percent", **choice).iloc[0]
    assert found.mcse == pytest.approx(np.sqrt(11 * np.var(without)), rel=0.1)


def test_likelihoods_of_other_data_or_codings_are_not_contrasted(results, tmp_path):
    assert simstudy.contrasts(results, {"N": 150}, metric="aic")["value"].isna().all()
    fits = ["generating", {"model": "2pl", "scoring": "first-attempt", "label": "first"}]
    spec = {"replications": 2, "conditions": {"model": "sirt-mm", "N": 200, "J": 5}, "fit": fits, "metrics": "aic"}
    found = simstudy.contrasts(run(spec, tmp_path), "first", metric="aic").iloc[0]
    assert np.isnan(found.value) and "coding" in found.note


def test_two_results_are_correlated_over_data_sets(results):
    lowest = results.scores.query("fit == '2pl' and N == 400").sort_values("true").groupby([*CELL, "replication"])
    lowest = lowest.head(134).assign(square=lambda rows: (rows["estimate"] - rows["true"]) ** 2)
    of_traits = np.sqrt(lowest.groupby([*CELL, "replication"])["square"].mean())
    of_slopes = np.sqrt(per_data_set(slope_errors(results, "2pl") ** 2)).loc[[400]]
    choice = {"metric": "rmse", "fit": "2pl", "band": "theta group 1 of 3", "where": {"N": 400}}
    found = simstudy.contrasts(results, {"parameter": "a"}, by=[], contrast="correlation", **choice)
    assert_allclose(found["value"], np.corrcoef(of_traits, of_slopes)[0, 1])


def test_agreement_is_the_mean_correlation_of_scores(results):
    scores = results.scores.pivot(index=[*CELL, "replication", "person"], columns="fit", values="estimate")
    within = scores.groupby([*CELL, "replication"]).apply(lambda of: of["1pl"].corr(of["2pl"])).groupby(CELL)
    for found in (results.summary.query("metric == 'agreement'"), simstudy.agreement(results, "2pl")):
        assert_allclose(found[["value", "mcse"]], within.agg(["mean", "sem"]))


def test_agreement_needs_the_scores():
    with pytest.raises(InputError, match="keep_scores"):
        simstudy.Study.read(CROSSED | {"keep_scores": False})


def residual_squares(values, *terms):
    design = np.hstack([np.ones((len(values), 1)), *(pd.get_dummies(term).to_numpy(float) for term in terms)])
    return np.sum((values - design @ np.linalg.lstsq(design, values)[0]) ** 2)


def test_anova_has_type_two_sums_of_squares_in_an_unbalanced_design(results, tmp_path):
    first_cell = {fit.series for fit in results.manifest.cells[0].fits}
    broken = rewritten(results, tmp_path / "broken", failing(first_cell, {1, 2, 3, 4, 5}))
    bias = per_data_set(slope_errors(broken, "2pl"))
    values, n, j = bias.to_numpy(), *(bias.index.get_level_values(name) for name in CELL)
    error, additive = residual_squares(values, n + j), residual_squares(values, n, j)
    squares = np.array(
        [residual_squares(values, j) - additive, residual_squares(values, n) - additive, additive - error]
    )
    found = simstudy.anova(broken, "bias", parameter="a", fit="2pl")
    assert found["effect"].tolist() == ["N", "J", "N x J"]
    assert_allclose(found["partial_eta_squared"], squares / (squares + error))
    assert_allclose(found["p_value"], stats.f.sf(squares / error * (len(values) - 4), 1, len(values) - 4))


def made_up(levels, values):
    labels = dict(zip("ABC", levels, strict=False))
    return Finding(labels, values.mean(), 0.1, len(values), len(values), 0, "", {str(levels): values * 0}, values)


def test_anova_of_a_design_that_varies_one_factor_at_a_time():
    rng = np.random.default_rng(1)
    design = [(a, b, c) for a in range(3) for b, c in [(0, 0), (1, 0), (2, 0), (0, 1)]]
    cells = [made_up(levels, sum(levels) + rng.normal(size=5)) for levels in design]
    found = {effect.effect: effect for effect in effects(cells, "ABC", 2)}
    assert {name: effect.df for name, effect in found.items()} == {"A": 2, "B": 2, "C": 1, "A x B": 4, "A x C": 2}
    values, (a, b, c) = np.concatenate([cell.by_replication for cell in cells]), np.repeat(design, 5, axis=0).T
    assert found["B"].sum_of_squares == pytest.approx(
        residual_squares(values, 10 * a + c) - residual_squares(values, 10 * a + c, b)
    )


def test_errors_of_effect_sizes_and_correlations_match_their_spread():
    rng = np.random.default_rng(2)
    found = []
    for _ in range(300):
        cells = [made_up((a, b), 0.8 * a + rng.normal(size=40)) for a in range(2) for b in range(2)]
        others = [made_up(tuple(cell.labels.values()), cell.by_replication + rng.normal(size=40)) for cell in cells]
        effect, related = next(effects(cells, "AB", 1)), correlation(cells, others)
        found.append([(effect.partial_eta_squared, related.value), (effect.mcse, related.mcse)])
    values, errors = np.transpose(found, (1, 0, 2))
    assert_allclose(errors.mean(axis=0), values.std(axis=0), rtol=0.12)


def test_cells_that_share_their_data_get_paired_errors_and_no_f_test():
    rng = np.random.default_rng(3)
    found = []
    for _ in range(300):
        of_data = rng.normal(size=40)
        cells = [made_up((a,), 0.8 * a + of_data + 0.2 * rng.normal(size=40)) for a in range(2)]
        effect = next(effects([replace(cell, shares={"same": of_data * 0}) for cell in cells], "A", 1))
        found.append((effect.partial_eta_squared, effect.mcse))
    values, errors = np.transpose(found)
    assert errors.mean() == pytest.approx(values.std(), rel=0.15)
    assert np.isnan([effect.f_statistic, effect.p_value]).all()
