"""Standard errors, the test of fit and scores of Thurstonian IRT, whose pairs are dependent."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import chdtrc, ndtri

import simstudy
from simstudy.api.generating import read_condition
from simstudy.diagnose import least_squares
from simstudy.errors import InputError
from simstudy.estimate.parameter_table import parameter_table
from simstudy.estimate.polychoric import Influence, polychorics
from simstudy.estimate.uls import LeastSquares
from simstudy.score.information import item_information
from simstudy.score.latent_responses import derivatives, intervals_of, latent_scores
from simstudy.score.modes import by_differences, modal_scores
from simstudy.streams import sobol_normals

SMALL = {"model": "tirt", "traits": 3, "N": 500, "J": 6}
LAVAAN = Path(__file__).parents[1] / "reference" / "lavaan_tirt"
FORMATS = {
    "pairs": {"options": 2},
    "triplets": {"options": 3},
    "picks": {"options": 3, "item_type": "pick"},
    "tetrads": {"options": 4},
    "best and worst": {"options": 4, "item_type": "mole"},
    "pentads": {"options": 5, "J": 3},
    "graded": {"item_type": "graded"},
}


def fitted(conditions, replication=1, **settings):
    data = simstudy.generate(replication=replication, **conditions)
    return data, simstudy.fit(data.responses, "tirt", key=data.key, **settings)


def drawn(**conditions):
    sample = read_condition({"model": "tirt", "J": 6} | conditions, 1).draw(1)
    return sample, [part.item_set.latent_responses(part.of(sample.values)) for part in sample.bound_model.parts]


@pytest.mark.parametrize("count", [2, 4])
def test_influence_is_the_change_from_counting_a_person_again(count):
    rng = np.random.default_rng(1)
    latent = rng.standard_normal((100_000, 3)) + rng.standard_normal((100_000, 1))
    levels = np.digitize(latent, np.linspace(-1, 2, count + 1)[1:-1])
    levels[rng.random(levels.shape) < [0.1, 0.3, 0.5]] = -1

    def moments(rows):
        return np.concatenate([each.ravel() for each in polychorics(rows, count)])

    before, persons = moments(levels), np.arange(8)
    influence = Influence(levels, count, before)
    found = np.vstack([influence.on_thresholds(persons), influence.on_correlations(persons, slice(None))])
    changes = [moments(np.vstack([levels, *[levels[person]] * 20])) - before for person in persons]
    assert (levels[persons] == -1).any()
    assert_allclose(found, np.transpose(changes) / 20, atol=0.02 * np.abs(found).max())


def test_the_test_of_fit_is_close_to_lavaans():
    theirs = json.loads((LAVAAN / "expected.json").read_text())["test"]
    fit = simstudy.fit(LAVAAN / "responses.csv", "tirt", key=LAVAAN / "key.csv")
    assert fit.statistic("m2star_p") == pytest.approx(chdtrc(theirs["df"], theirs["statistic"]), abs=0.05)
    # lavaan's df keep one redundancy for each triplet.
    nominal, df = theirs["df"] - 6, fit.statistic("m2star_df")
    excess = (fit.statistic("m2star") - df) * np.sqrt(nominal / df)
    assert excess == pytest.approx(theirs["statistic"] - theirs["df"], abs=0.5)
    assert fit.statistic("rmsea") == pytest.approx(np.sqrt(excess / (1000 * nominal)))


@pytest.mark.parametrize("gaps", [{}, {"omission_rate": 0.15}, {"booklets": 3, "J": 9, "N": 600}], ids=str)
def test_true_models_give_uniform_p_values_and_intervals_that_cover(gaps):
    deviates, items, scores = [], [], []
    for replication in range(1, 51):
        data, fit = fitted(SMALL | gaps, replication)
        deviates.append(ndtri(chdtrc(fit.statistic("m2star_df"), fit.statistic("m2star"))))
        free = fit.parameters["flag"] != "fixed"
        items.extend(((fit.parameters["estimate"] - data.parameters["true"]) / fit.parameters["se"])[free])
        scores.append((fit.scores["theta1"] - data.truth["theta1"]) / fit.score_errors["theta1"])
    # These limits are four Monte Carlo errors. benchmarks/calibration.py measures the level itself.
    assert abs(np.mean(deviates)) < 0.57
    assert 0.6 < np.std(deviates) < 1.4
    assert 0.92 < np.mean(np.abs(items) < 1.96) < 0.97
    assert 0.93 < np.mean(np.abs(scores) < 1.96) < 0.96


def test_groups_of_persons_stand_for_all_pairs_of_them(monkeypatch):
    conditions = SMALL | {"N": 1000, "J": 9, "booklets": 3, "local_dependence": 0.7, "testlets": 3}
    whole = fitted(conditions)[1].statistic("rmsea")
    monkeypatch.setattr(least_squares, "PERSONS_AT_ONCE", 250)
    assert whole > 0.01
    assert fitted(conditions)[1].statistic("rmsea") == pytest.approx(whole, rel=0.03)


def test_the_test_of_fit_finds_a_statement_on_the_wrong_trait():
    data = simstudy.generate(model="tirt", N=1000, J=10)
    key = data.key.copy()
    key.loc[0, "trait1"] = 5
    assert simstudy.fit(data.responses, "tirt", key=key).statistic("m2star_p") < 0.001


def test_imputed_pairs_give_no_errors_and_no_test():
    fit = fitted(SMALL | {"item_type": "pick", "N": 200})[1]
    assert fit.parameters["se"].isna().all()
    assert "No standard errors: picks" in repr(fit)
    with pytest.raises(InputError, match="imputed"):
        fit.statistic("m2star_p")


@pytest.mark.parametrize(("unused", "merged"), [(1, 2), (5, 4)])
def test_an_unused_grade_leaves_the_other_errors_and_the_scores_as_they_would_be(unused, merged):
    data = simstudy.generate(model="tirt", traits=3, N=500, J=9, item_type="graded")
    responses = data.responses.copy()
    responses.iloc[:, 0] = responses.iloc[:, 0].replace(unused, merged)
    fit = simstudy.fit(responses, "tirt", key=data.key, tolerance=1e-10)
    responses.iloc[:, 0] -= unused == 1
    without = simstudy.fit(responses, "tirt", key=data.key, categories=[4] + [5] * 8, tolerance=1e-10)
    ordinary = fit.parameters["flag"] == ""
    assert (~ordinary).sum() == 1
    assert_allclose(fit.parameters["estimate"][ordinary], without.parameters["estimate"], atol=0.005)
    assert_allclose(fit.parameters["se"][ordinary], without.parameters["se"], rtol=0.01)
    assert_allclose(fit.scores, without.scores, atol=0.01)


@pytest.mark.parametrize(("model", "item_type"), [("tirt", "graded"), ("tirt", "rank"), ("mgppm", "rank")])
def test_pairs_on_two_traits_are_refused_even_with_a_fixed_correlation(model, item_type):
    data = simstudy.generate(model="mgppm", traits=3, N=50, J=6, options=2, item_type=item_type)
    with pytest.raises(InputError, match="rotated"):
        simstudy.fit(data.responses, model, key=data.key.assign(trait1=1, trait2=2), correlation=0)


@pytest.mark.parametrize("name", FORMATS)
def test_scores_match_those_from_the_blocks_curves(name):
    sample, latents = drawn(N=2, omission_rate=0.15, **FORMATS[name])
    bound_model, values, responses = sample.bound_model, sample.values, sample.data.responses
    eap, modes = (latent_scores(bound_model, values, latents, responses, kind) for kind in ("eap", "map"))
    exact = modal_scores(
        bound_model.moments(values), by_differences(bound_model, values, responses), modes.estimate, "map"
    )
    assert_allclose(modes.estimate, exact.estimate, atol=0.01)
    assert_allclose(modes.se, exact.se, rtol=0.03)

    # Importance sampling from a wider normal distribution.
    correlation, z = bound_model.moments(values).correlation, sobol_normals(5, 1024)
    blocks, precision = [intervals_of(latents[0], responses)], np.linalg.inv(correlation)
    covariance = np.linalg.inv(precision + derivatives(blocks, np.arange(2), modes.estimate)[2][0])
    theta = modes.estimate[0] + 1.2 * z @ np.linalg.cholesky(covariance).T
    likelihood = bound_model.log_probabilities(values, theta, np.tile(responses[0], (len(z), 1))).sum(axis=1)
    weights = np.exp(likelihood + (z**2 - theta @ precision * theta).sum(axis=1) / 2)
    mean = np.average(theta, 0, weights)
    assert_allclose(eap.estimate[0], mean, atol=0.02)
    assert_allclose(eap.se[0], np.sqrt(np.average((theta - mean) ** 2, 0, weights)), rtol=0.03)


@pytest.mark.parametrize("name", FORMATS)
def test_information_is_the_variance_of_the_scores_gradient(name):
    sample, latents = drawn(N=2, **FORMATS[name])
    (part,), theta = sample.bound_model.parts, np.array([[0.5, -1.0, 0.0, 1.0, 0.3]])
    chances = part.item_set.curves(part.of(sample.values), theta.T)[0][0, :, 0]
    every = np.full((len(chances), len(part.items)), -1)
    every[:, 0] = np.arange(len(chances))
    blocks = [intervals_of(latents[0], every)]
    logs, gradients, _ = derivatives(blocks, every[:, 0], theta.repeat(len(chances), axis=0))
    assert_allclose(np.exp(logs), chances, atol=0.01)
    information = item_information(sample.bound_model, sample.values, theta.T)[0, 0]
    assert_allclose(information, (gradients.T * chances) @ gradients, atol=0.03 * information.max())


def test_reliability_is_true_unless_the_pairs_are_taken_as_independent():
    conditions = {"model": "tirt", "N": 5000, "J": 5, "options": 4}
    for pairs, low, high in [("dependent", -0.015, 0.015), ("independent", 0.03, 1)]:
        data, fit = fitted(conditions, pairs=pairs)
        true = [np.corrcoef(scores, data.truth[trait])[0, 1] ** 2 for trait, scores in fit.scores.items()]
        assert low < np.mean(fit.statistic("reliability") - true) < high


@pytest.mark.parametrize(
    "conditions",
    [
        {"J": 8, "booklets": 4},
        {"J": 8, "options": {"each": [3, 2, 4, 3, 2, 4, 3, 3]}},
        {"J": 10, "item_type": "graded"},
    ],
    ids=str,
)
def test_slopes_that_are_never_formed_agree_with_differences_of_the_moments(conditions):
    sample = read_condition({"model": "tirt", "N": 300} | conditions, 1).draw(1)
    table = parameter_table(sample.bound_model)
    objective, free = LeastSquares(table, sample.data.responses, sample.values), table.free(sample.values)

    def moments(at):
        return objective.layout.flat(objective.implied(at).moments())

    slopes = np.array([moments(free + nudge) - moments(free - nudge) for nudge in 1e-5 * np.eye(len(free))]) / 2e-5
    implied, residuals = objective.implied(free), np.nan_to_num(objective.observed) - moments(free)
    assert_allclose(objective.at(free).gradient, 300 * slopes @ residuals, atol=1e-3)
    assert_allclose(implied.curvature(), slopes @ slopes.T, atol=1e-5)

    influence, persons = objective.influence(objective.observed), np.arange(300)
    each = np.vstack([influence.on_thresholds(persons), influence.on_correlations(persons, slice(None))])
    products = each.T @ each
    assert_allclose(objective.person_gradients(implied, influence, persons), slopes @ each, atol=1e-6)
    assert_allclose(influence.products(persons), products, atol=1e-5 * products.max())
    assert influence.excess() == pytest.approx(products.sum() - np.trace(products))
