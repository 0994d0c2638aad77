"""lz, lz*, infit and outfit."""

import numpy as np
import pytest
from known_items import drawn, reference_case
from numpy.testing import assert_allclose

from simstudy.arrays import MISSING
from simstudy.data import Dataset
from simstudy.diagnose.catalogue import Diagnosis
from simstudy.diagnose.context import Undefined
from simstudy.estimate.adaptive_test import Adaptive
from simstudy.estimate.marginal import MarginalML
from simstudy.estimate.parameter_table import parameter_table
from simstudy.model.scoring import code_items
from simstudy.score.adaptive.rules import AdaptiveTest

OF_PERSONS = {"lz": "lz", "lz_star": "lz_star", "infit_person": "infit", "outfit_person": "outfit"}


def diagnosed(bound_model, values, responses, method=MarginalML()):  # noqa: B008
    """Items whose values are NaN are estimated."""
    items, data = bound_model.items, Dataset(responses, bound_model.items)
    result = method.fit(parameter_table(bound_model).holding(values), data)
    return Diagnosis(result, data, method, items, code_items(items, bound_model.model, None, None, None)), result


@pytest.mark.parametrize("model", ["2pl", "3pl", "grm"])
@pytest.mark.parametrize(("kind", "at"), [("wle", "wle"), ("ml", "ml"), ("map", "map"), ("eap", "wle")])
def test_the_statistics_match_the_reference(reference, model, kind, at):
    *test, expected = reference_case(reference, f"sim_scores_{model}", model)
    diagnosis, _ = diagnosed(*test, MarginalML(scores=kind))
    for name, column in OF_PERSONS.items():
        assert_allclose(diagnosis.find(name), np.array(expected[at][column], float), atol=5e-4)
    for name in ("infit", "outfit") if at == "wle" else ():
        assert_allclose(diagnosis.find(name), expected["item_fit_at_wle"][name], atol=5e-4)


def test_a_missing_response_counts_as_if_the_test_lacked_the_item():
    bound_model, values, responses = drawn(model="gpcm", options=3, N=30, J=8)
    responses[:, 6:], responses[0, 4:] = MISSING, MISSING
    whole, _ = diagnosed(bound_model, values, responses)
    shorter, _ = diagnosed(drawn(model="gpcm", options=3, N=1, J=6)[0], values[:18], responses[:, :6].copy())
    for name in (*OF_PERSONS, "lz_star_p"):
        assert_allclose(whole.find(name), shorter.find(name), atol=1e-4)
    assert_allclose(whole.find("outfit"), [*shorter.find("outfit"), np.nan, np.nan], atol=1e-4)
    assert np.isnan(whole.find("lz_star_p")).tolist() == [True] + [False] * 29


@pytest.mark.parametrize("model", ["2pl", "3pl", "grm"])
@pytest.mark.parametrize("gaps", [{}, {"omission_rate": 0.3, "omission_slope": -1}], ids=["complete", "missing"])
@pytest.mark.parametrize("known", [True, False])
def test_lz_star_holds_its_level(model, gaps, known):
    bound_model, values, responses = drawn(model=model, N=10_000, J=30, **gaps)
    p_values = diagnosed(bound_model, values if known else values * np.nan, responses)[0].find("lz_star_p")
    p_values = p_values[~np.isnan(p_values)]
    assert 0.035 < np.mean(p_values < 0.05) < 0.056
    assert 0.004 < np.mean(p_values < 0.01) < 0.013


def test_after_an_adaptive_test_only_the_given_items_count():
    bound_model, values, responses = drawn(model="2pl", N=20, J=40)
    adaptive, result = diagnosed(bound_model, values, responses, Adaptive(test=AdaptiveTest(max_items=10)))
    fixed, _ = diagnosed(bound_model, values, result.administered.seen(responses))
    assert_allclose(adaptive.find("lz_star"), fixed.find("lz_star"))
    with pytest.raises(Undefined, match="adaptive test"):
        adaptive.find("s_x2")


@pytest.mark.parametrize(
    ("conditions", "name", "reason"),
    [({"model": "2pl", "traits": 2}, "lz_star", "one trait"), ({"model": "nrm"}, "infit", "no scores")],
)
def test_a_statistic_that_does_not_exist_is_blank(conditions, name, reason):
    with pytest.raises(Undefined, match=reason):
        diagnosed(*drawn(N=10, J=6, **conditions))[0].find(name)
