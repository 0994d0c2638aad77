"""Conditional bias and RMSE at each point of a grid, on the grid's own scale."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import simstudy

POINTS = [-2, 0, 1, 4]
CONDITIONS = {
    "model": "2pl",
    "N": 1200,
    "J": 30,
    "a": 1,
    "b": {"grid": {"low": -3, "high": 5}},
    "theta": {"grid": POINTS},
}


def test_errors_at_each_point_are_in_the_units_of_the_grid(tmp_path):
    metrics = [
        {"metric": ["bias", "rmse"], "by": "theta"},
        {"metric": "rmse", "by": "theta", "at": [4, 0], "average": "by-parameter"},
        {"metric": "bias", "parameter": "a"},
    ]
    spec = {"replications": 1, "conditions": CONDITIONS, "metrics": metrics}
    summary = simstudy.run(spec, tmp_path, workers=1, quiet=True).summary
    data = simstudy.generate(**CONDITIONS)
    fitted, true = simstudy.fit(data.responses, "2pl"), data.truth["theta"]
    errors = np.mean(POINTS) + np.std(POINTS) * fitted.scores["theta"].to_numpy() - true
    rows = summary.set_index(["metric", "average", "band"])["value"].sort_index()
    for point in POINTS:
        at_point = errors[true == point]
        assert rows["bias", "pooled", f"theta = {point}"] == pytest.approx(at_point.mean(), abs=1e-5)
        assert rows["rmse", "pooled", f"theta = {point}"] == pytest.approx(np.sqrt(np.mean(at_point**2)), abs=1e-5)
    assert_allclose(rows["rmse", "by-parameter"], [np.abs(errors[true == point]).mean() for point in (0, 4)], atol=1e-5)
    slopes = fitted.parameters.query("parameter == 'a'")["estimate"] / np.std(POINTS)
    assert_allclose(summary.query("parameter == 'a'")["value"], slopes.mean() - 1, atol=1e-5)


def test_a_point_that_no_grid_has_is_refused():
    with pytest.raises(simstudy.InputError, match="at is 3, but must be points of a grid"):
        simstudy.Study.read({"conditions": CONDITIONS, "metrics": {"metric": "bias", "by": "theta", "at": 3}})


def test_one_trait_divides_the_full_scores_of_all_traits_into_bands(tmp_path):
    metric = {"metric": "median_absolute_error", "average": "pooled", "by": "theta1", "bands": [0]}
    spec = {"replications": 2, "conditions": {"model": "2pl", "traits": 2, "N": 200, "J": 10}, "metrics": metric}
    results = simstudy.run(spec, tmp_path, workers=1, quiet=True)
    scores = results.scores
    is_high = scores.groupby(["replication", "person"])["true"].transform("first") >= 0
    expected = (scores["estimate"] - scores["true"]).abs().groupby(is_high).median()
    assert_allclose(results.summary["value"], expected)
