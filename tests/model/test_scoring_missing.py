"""Scoring rules that give a missing response a score."""

import math

import numpy as np
import pytest
from summaries import row

import simstudy

OMITTING = {"model": "2pl", "N": 400, "J": 9, "omission_rate": 0.15}


def by_isnan(response):
    return 0 if math.isnan(response) else response


def by_conversion(response):
    return np.nan_to_num(response)


def by_a_comparison(response):
    return 1 if response == 1 else 0


def reversing(response):
    return response == 0


def keeping_it_missing(response):
    return None if np.isnan(response) else 1 - response


def log_likelihood(responses, model="2pl"):
    return simstudy.fit(responses, model, se=False).log_likelihood


def fitted(run, conditions, fit):
    return run(conditions, 1, fit=fit, metrics=["bias"]).replications["log_likelihood"].item()


@pytest.mark.parametrize("scoring", ["omit-as-incorrect", by_isnan, by_conversion, by_a_comparison])
def test_a_missing_response_is_scored_as_wrong(run, scoring):
    expected = log_likelihood(np.nan_to_num(simstudy.generate(**OMITTING).responses))
    assert fitted(run, OMITTING, {"scoring": scoring}) == pytest.approx(expected)


@pytest.mark.parametrize("scoring", [reversing, keeping_it_missing])
def test_a_rule_that_does_not_score_a_missing_response_leaves_it_missing(run, scoring):
    expected = log_likelihood(simstudy.generate(**OMITTING).responses)
    assert fitted(run, OMITTING, {"scoring": scoring}) == pytest.approx(expected)


@pytest.mark.parametrize("model", ["1pl", "3pl", "grm"])
def test_omit_as_incorrect_suits_any_scored_items(run, model):
    conditions = OMITTING | {"model": model}
    expected = log_likelihood(np.nan_to_num(simstudy.generate(**conditions).responses), model)
    assert fitted(run, conditions, {"scoring": "omit-as-incorrect"}) == pytest.approx(expected)


def test_items_outside_a_booklet_are_not_omissions(run):
    conditions = OMITTING | {"booklets": 3}
    given = ~np.isnan(simstudy.generate(**conditions | {"omission_rate": 0}).responses)
    expected = log_likelihood(np.where(given, np.nan_to_num(simstudy.generate(**conditions).responses), np.nan))
    assert fitted(run, conditions, {"scoring": "omit-as-incorrect"}) == pytest.approx(expected)


def test_the_scored_fit_is_compared_with_the_truth_but_its_likelihood_with_no_other(run):
    fits = [{"label": "ignored"}, {"scoring": "omit-as-incorrect", "label": "wrong"}]
    results = run(OMITTING, 3, fit=fits, metrics=["bias", "selected_aic"])
    assert row(results, fit="wrong", parameter="d")["value"] < -0.2
    assert "same coding" in row(results, fit="wrong", metric="selected_aic")["note"]


@pytest.mark.parametrize("scoring", ["omit-as-incorrect", by_isnan])
def test_scoring_does_not_take_right_and_wrong_for_two_options_to_guess_among(run, scoring):
    conditions, fit = OMITTING | {"N": 200}, {"model": "2.5pl", "scoring": scoring}
    expected = log_likelihood(np.nan_to_num(simstudy.generate(**conditions).responses), "2.5pl")
    assert fitted(run, conditions, fit) == pytest.approx(expected)
