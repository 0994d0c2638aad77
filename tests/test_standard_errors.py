"""A runaway estimate leaves the other standard errors alone."""

from pathlib import Path

import pytest

import simstudy


def test_an_unused_lowest_grade_keeps_the_slopes_errors():
    slopes = simstudy.fit(Path(__file__).parent / "data/awkward" / "unused_grades.csv", "grm").parameters.query(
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
