"""Estimates that the data determine have standard errors, and a model that they cannot determine is refused."""

from pathlib import Path

import pytest

import simstudy


def test_an_unused_lowest_grade_keeps_the_slopes_errors():
    slopes = simstudy.fit(Path(__file__).parents[1] / "data/awkward" / "unused_grades.csv", "grm").parameters.query(
        "parameter == 'a'"
    )
    assert (slopes["se"].min(), slopes["se"].max()) == pytest.approx((0.21, 0.38), abs=0.006)


@pytest.mark.parametrize("model", ["grm", "gpcm", "nrm", "3pl"])
def test_only_runaways_lack_an_error_in_small_samples(model, tmp_path):
    conditions = {"model": model, "N": 50, "J": 10} | ({} if model == "3pl" else {"options": 7})
    spec = {"replications": 20, "conditions": conditions, "metrics": ["coverage"]}
    estimates = simstudy.run(spec, tmp_path, workers=1, quiet=True).estimates.query("status == 'converged'")
    assert (estimates["flag"] == "runaway").any()
    assert estimates.query("flag == ''")["se"].notna().all()


def test_traits_with_the_same_items_are_refused_at_a_fixed_correlation_too():
    def study(*designs):
        conditions = {"model": "2pl", "N": 500, "J": 12, "design": {"each": designs}, "correlation": 0}
        return simstudy.Study.read({"conditions": conditions, "fit": {"correlation": 0}})

    assert study([1, 2], [1], [2]).cells
    with pytest.raises(simstudy.InputError, match="cannot identify trait 1"):
        study([1, 2])
